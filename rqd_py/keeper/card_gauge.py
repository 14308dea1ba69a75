"""Adds up each frame's own part of its cards' busy time and energy, and notes its GPU memory.

The driver says how busy a card was in its last sample period, and roughly whose work that was. The
first figure is the more exact, so the second only divides it.
"""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from rqd_py.keeper import mps_control
from rqd_py.keeper.messages import CardSample, CardWork, Meter
from rqd_py.keeper.platforms import machine

_LAG_SECONDS = 1 / 6 - 0.1
"""How far the count is behind the truth.

A reading tells of the last whole sample period, whose middle is on average 1/6 s ago. It is counted
for the 0.2 s since the reading before, whose middle is 0.1 s ago.
"""
_GAP_SECONDS = 5.0
"""One reading stands for no longer than this. Longer gaps come from an agent that was away."""
_NEAR_CAP = 0.95
_NEAR_END_SECONDS = 5.0


class _Rate(NamedTuple):
    """What a frame was using of one card at a reading."""

    busy: float | None = None
    watts: float | None = None
    is_guessed: bool = False
    """Whether the card's figures were divided evenly, for lack of samples of its processes."""


class CardGauge:
    """Keeps the GPU figures in one frame's meter."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.is_capped = False
        self._near_cap_at: float | None = None
        self.start()
        self._pids: dict[str, set[int]] = {}
        """Its processes in each card's last reading. A sample can name one that has since ended."""
        self._rates: dict[str, _Rate] = {}
        self._counted_to: dict[str, float] = {}
        self._guessed_seconds = 0.0
        self._lacks_samples = False

    def start(self) -> None:
        self._from = time.monotonic() + _LAG_SECONDS

    def note_samples(self, samples: list[CardSample], members: Collection[int]) -> None:
        """Notes which of all the host's cards the frame is on, and its memory there."""
        meter, now = self.meter, time.monotonic()
        meter.on_cards = {}
        for sample in samples:
            if held := [mib for pid, mib in sample.processes if pid in members]:
                by_card = sample.sole_tenant_mib if sample.uuid in meter.claims else 0
                meter.on_cards[sample.uuid] = sum(held) or by_card
            if sample.legible and sample.uuid in meter.claims and not meter.paused:
                meter.samples[sample.uuid] = meter.samples.get(sample.uuid, 0) + 1
                if sample.busy is not None and sample.uuid not in self._pids:
                    self._rates[sample.uuid] = _Rate(sample.busy if held else 0, None, True)
                    self._count(sample.uuid, now)
        self.note_memory(meter.on_cards)

    def recognise(self, work: CardWork, members: Collection[int]) -> set[int]:
        """Returns the frame's processes in this reading and the last, whose work it may show."""
        known = self._pids.get(work.uuid, set())
        self._pids[work.uuid] = {pid for pid in work.pids if pid in members or pid in known}
        return self._pids[work.uuid] | known

    def note_memory(self, by_card: Mapping[str, int]) -> None:
        meter = self.meter
        meter.cards_used = sorted({*meter.cards_used, *by_card})
        if used := sum(by_card.values()):
            meter.max_gpu_memory_mib = max(meter.max_gpu_memory_mib or 0, used)
        caps = meter.claims.items() if self.is_capped else ()
        if any(by_card.get(uuid, 0) >= cap * _NEAR_CAP > 0 for uuid, cap in caps):
            self._near_cap_at = time.monotonic()

    def note_rate(self, work: CardWork, rate: _Rate) -> None:
        self._lacks_samples |= work.weights is None
        self._rates[work.uuid] = rate
        self._count(work.uuid, work.at)

    def skip(self, seconds: float) -> None:
        """Leaves out a time in which the frame was paused, and which has just ended."""
        self._from += seconds
        self._counted_to = {uuid: at + seconds for uuid, at in self._counted_to.items()}

    def finish(self, ended_at: float) -> None:
        """Counts the frame's last moments, which no reading has covered, at its latest rates."""
        for uuid in self._rates:
            self._count(uuid, ended_at + _LAG_SECONDS)
        if self._near_cap_at is not None:
            self.meter.ended_near_cap = ended_at - self._near_cap_at < _NEAR_END_SECONDS

    def _count(self, uuid: str, until: float) -> None:
        meter, rate = self.meter, self._rates[uuid]
        since = self._counted_to.get(uuid, self._from)
        seconds, self._counted_to[uuid] = max(until - since, 0), max(until, since)
        if seconds > _GAP_SECONDS and since - self._from > _GAP_SECONDS:
            counted = (since - self._from) * len(self._rates)
            totals = meter.gpu_seconds, meter.gpu_joules
            busy, watts = (None if total is None else total / counted for total in totals)
            rate = _Rate(busy, watts, rate.is_guessed)
        if rate.watts is not None:
            meter.gpu_joules = (meter.gpu_joules or 0) + rate.watts * seconds
        if rate.busy is not None:
            meter.gpu_seconds = (meter.gpu_seconds or 0) + rate.busy * seconds
            self._guessed_seconds += rate.busy * seconds * rate.is_guessed
            by_card = self._lacks_samples or self._guessed_seconds > meter.gpu_seconds / 2
            meter.gpu_time_source = "card" if by_card else "process"


def divide_work(readings: list[CardWork], frames: Mapping[CardGauge, Collection[int]]) -> None:
    """Gives each frame its part of one poll's readings. `frames` has each one's processes."""
    memory: dict[CardGauge, dict[str, int]] = {gauge: {} for gauge in frames}
    for work in readings:
        owned = {gauge: gauge.recognise(work, members) for gauge, members in frames.items()}
        for gauge, pids in owned.items():
            if held := [mib for pid, mib in work.processes if pid in pids]:
                memory[gauge][work.uuid] = sum(held)
        tenants = [gauge for gauge in frames if work.uuid in gauge.meter.claims]
        parts, is_guessed = _parts(work, owned)
        for gauge in tenants:
            if work.legible or owned[gauge]:
                gauge.note_rate(work, _rate(work, parts[gauge], len(tenants), is_guessed))
    for gauge, by_card in memory.items():
        gauge.note_memory(by_card)


def _parts(
    work: CardWork, owned: Mapping[CardGauge, set[int]]
) -> tuple[dict[CardGauge, float], bool]:
    """Returns each frame's part of the card's work, and whether that is only an even division.

    What programs outside the farm did is nobody's part.
    """
    weights = {pid: weight for pid, weight in work.weights or ()}  # noqa: C416
    strangers = weights.keys() - {pid for pids in owned.values() for pid in pids}
    # A site's MPS server may be named in place of all its clients.
    if weights and not any(mps_control.is_mps(machine.name_of(pid)) for pid in strangers):
        whole = sum(weights.values())
        return {
            gauge: sum(weights.get(pid, 0) for pid in pids) / whole for gauge, pids in owned.items()
        }, False
    users = sum(map(bool, owned.values()))
    return {gauge: 1 / users if pids else 0 for gauge, pids in owned.items()}, True


def _rate(work: CardWork, part: float, tenants: int, is_guessed: bool) -> _Rate:
    """Power follows the work while the card is busy, and is divided evenly while it is not."""
    busy = work.busy or 0
    return _Rate(
        None if work.busy is None else busy * part,
        None if work.watts is None else work.watts * (busy * part + (1 - busy) / tenants),
        is_guessed,
    )
