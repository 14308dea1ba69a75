"""Joins NVML's readings to what the keeper knows of the frames."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from cuefarm.model.agent_messages import CardReading
from rqd_py.gpus.monitor import Monitor
from rqd_py.gpus.tenants import (
    Occupancy,
    are_legible,
    eviction,
    intruders_on,
    tenants_of,
    unbooked_mib,
)
from rqd_py.keeper.messages import CardSample, Eviction, Meter
from rqd_py.keeper.platforms import machine

_SETTLE_SECONDS = 3.0
"""How long nothing is evicted from a card after a frame has left it.

The driver goes on counting that frame's memory for a moment.
"""


class CardWatch:
    """Works out each card's unbooked memory and intruders, and which frame must leave it."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._cards: list[Occupancy] = []
        self._tenants: dict[str, dict[str, Meter]] = {}
        self._intruders: dict[str, tuple[str, ...]] = {}
        self._settled_at: dict[str, float] = {}
        self._booked: Collection[str] = ()
        self._resting_mib: dict[str, int] = {}
        """What each card had in use when no frame was on it, such as a desktop's."""
        self._unbooked: dict[str, tuple[int, int]] = {}
        """Each card's last two figures of unbooked memory, of which the lower is reported.

        One alone is too high if a process came or went between looks.
        """

    @property
    def readings(self) -> dict[str, CardReading]:
        return {
            uuid: replace(
                reading,
                memory_unbooked_mib=min(self._unbooked.get(uuid, ()), default=None),
                intruders=self._intruders.get(uuid, ()),
            )
            for uuid, reading in self._monitor.readings.items()
        }

    def samples(self, booked: Collection[str]) -> list[CardSample]:
        """Turns the last poll into samples, which the keeper answers with meters for `review`."""
        monitor = self._monitor
        for uuid, reading in monitor.readings.items():
            if uuid not in booked and uuid not in self._booked:  # a frame's memory may linger
                self._resting_mib[uuid] = reading.memory_used_mib or 0
        self._booked = booked
        samples = [
            CardSample(
                uuid,
                [[pid, mib or 0] for pid, mib in used.items()],
                are_legible(used),
                self._busy(uuid),
                self._sole_tenant_mib(uuid),
            )
            for uuid, used in monitor.processes.items()
        ]
        legible = {
            s.uuid for s in samples if s.legible and None not in monitor.processes[s.uuid].values()
        }
        self._cards = [
            Occupancy(
                offer.uuid,
                offer.index,
                offer.memory_mib - offer.reserved_mib,
                used,
                offer.uuid in legible,
            )
            for device in monitor.devices.values()
            for offer in device.offers
            if (used := monitor.readings.get(offer.uuid, CardReading()).memory_used_mib) is not None
        ]
        return samples

    def review(self, meters: Mapping[str, Meter]) -> list[Eviction]:
        """Compares the cards with the frames' meters, and returns the evictions that are due."""
        for card in self._cards:
            latest = unbooked_mib(card, meters)
            self._unbooked[card.uuid] = self._unbooked.get(card.uuid, (latest,))[-1], latest
            tenants = tenants_of(card, meters)
            if self._tenants.get(card.uuid, {}).keys() - tenants.keys():
                self._settled_at[card.uuid] = time.monotonic() + _SETTLE_SECONDS
            self._tenants[card.uuid] = tenants
            self._intruders[card.uuid] = intruders_on(card, meters)
        settled = (c for c in self._cards if self._settled_at.get(c.uuid, 0) < time.monotonic())
        return [found for card in settled if (found := eviction(card, meters))]

    def _sole_tenant_mib(self, uuid: str) -> int:
        """Returns what stands in for a frame's memory where nothing counts it by process."""
        is_hidden = machine.NVML_HIDES_MEMORY and None in self._monitor.processes[uuid].values()
        if not is_hidden or len(self._tenants.get(uuid, {})) != 1:
            return 0
        used = self._monitor.readings[uuid].memory_used_mib or 0
        return max(used - self._resting_mib.get(uuid, 0), 0)

    def _busy(self, uuid: str) -> float | None:
        """Returns each frame's part of the card's utilisation, from 0 to 1.

        It is divided evenly. Only a keeper that does not take `CardWork` goes by it.
        """
        utilization = self._monitor.readings[uuid].utilization
        users = sum(uuid in meter.on_cards for meter in self._tenants.get(uuid, {}).values())
        return None if utilization is None else utilization / 100 / max(users, 1)
