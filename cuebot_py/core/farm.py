"""The farm's state, and the life of an attempt, from booking to result.

Whatever changes the state notes it in `changes`, from which one step's rows are written, and
whatever must happen outside goes into `effects`, which wait for the commit.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from cuebot_py.core.events import Receipt
from cuebot_py.core.hosts import Booking, Host
from cuebot_py.core.jobs import Attempt, FrameState, Job, Layer, Tries
from cuebot_py.core.launches import launch_of
from cuebot_py.core.mps import can_cap
from cuefarm.errors import Error
from cuefarm.link import DEFAULT_POOL, Orders, Outcome, Result, Shortage
from cuefarm.needs import Needs
from cuefarm.records import PoolInfo
from cuefarm.settings import parse_pool, parse_service

FREE_LOSSES = 10
"""Lost attempts spend no retry, up to this many: the frame itself may be what fells its hosts."""

_GROWTH = 1.25
_MOST_OF_A_CARD = 0.9


@dataclass(slots=True)
class Changes:
    """The dictionaries serve as ordered sets."""

    submitted: list[Job] = field(default_factory=list)
    jobs: dict[Job, None] = field(default_factory=dict)
    layers: dict[Layer, None] = field(default_factory=dict)
    frames: dict[tuple[Layer, int], None] = field(default_factory=dict)
    attempts: dict[Attempt, None] = field(default_factory=dict)
    hosts: dict[Host, None] = field(default_factory=dict)
    cards: dict[str, None] = field(default_factory=dict)
    measured: dict[Host, None] = field(default_factory=dict)
    """Hosts with new readings, which need no row."""
    settings: dict[tuple[str, str], None] = field(default_factory=dict)
    receipts: list[Receipt] = field(default_factory=list)
    expired_receipts: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Effects:
    orders: dict[int, Orders] = field(default_factory=dict)
    """By link, as is `dismissals`."""
    dismissals: dict[int, Error] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """For the server's log."""


class Farm:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self.hosts: dict[str, Host] = {}
        self.attempts: dict[str, Attempt] = {}
        """The open ones."""
        self.card_hosts: dict[str, Host] = {}
        self.links: dict[int, Host] = {}
        self.settings: dict[tuple[str, str], dict[str, str]] = {}
        """By kind and name, as they were typed. The next two are what they mean."""
        self.pools: dict[str, PoolInfo] = {}
        self.services: dict[str, Needs] = {}
        self.receipts: dict[str, Receipt] = {}
        """Oldest first."""
        self.refused_at: dict[tuple[Layer, str], float] = {}
        """By layer and host, on `clock`."""
        self.last_sequence = 0
        self.clock = 0.0
        """The seconds for which this dispatcher has been listening."""
        self.now = datetime.min.replace(tzinfo=UTC)
        self.changes = Changes()
        self.effects = Effects()
        self.configure("pool", DEFAULT_POOL, {})

    def configure(self, kind: str, name: str, settings: dict[str, str] | None) -> None:
        """None deletes. Settings that are not valid raise, and change nothing."""
        if settings is None:
            del self.settings[kind, name], (self.pools if kind == "pool" else self.services)[name]
        else:
            if kind == "pool":
                self.pools[name] = parse_pool(name, settings)
            else:
                self.services[name] = parse_service(settings)
            self.settings[kind, name] = settings
        self.changes.settings[kind, name] = None

    def orders_for(self, host: Host) -> Orders:
        """What is ordered for a host that is away is dropped. Its next hello makes up for it."""
        if host.link is None:
            return Orders()
        return self.effects.orders.setdefault(host.link, Orders())

    def attempts_on(self, host: Host) -> list[Attempt]:
        return [self.attempts[id] for id in sorted(host.attempt_ids)]

    def note_layer(self, layer: Layer) -> None:
        self.changes.layers[layer] = None
        self.changes.jobs[layer.job] = None

    def set_frame(self, layer: Layer, position: int, state: FrameState) -> Tries:
        self.changes.frames[layer, position] = None
        self.note_layer(layer)
        return layer.set_state(position, state)

    def impose(self, layer: Layer, position: int, state: FrameState) -> None:
        """A wrangler's decision. A running frame keeps its resources until its host confirms."""
        if attempt := layer.running.get(position):
            attempt.verdict = state
            self._stop(attempt)
        else:
            tries = self.set_frame(layer, position, state)
            tries.failures = tries.losses = 0

    def recall(self, attempt: Attempt, reason: str) -> None:
        attempt.recall = reason
        self._stop(attempt)

    def start_attempt(self, layer: Layer, host: Host, booking: Booking) -> None:
        neighbours = map(self.attempts.__getitem__, host.attempt_ids)
        if can_cap(host, self.pools[host.pool], booking, layer.job.spec.user, neighbours):
            booking = replace(booking, capped=True)
        position = layer.next_waiting()
        tries = self.set_frame(layer, position, FrameState.RUNNING)
        tries.attempts += 1
        attempt = Attempt(layer, position, tries.attempts, host, booking, self.now, host.log_root)
        self.open_attempt(attempt)
        self._note_attempt(attempt)
        for claim in booking.claims:
            host.cards[claim.card_uuid].load.placed[attempt.id] = self.clock, claim.gpu_milli
        self.orders_for(host).launches.append(launch_of(attempt))

    def open_attempt(self, attempt: Attempt) -> None:
        self.attempts[attempt.id] = attempt
        attempt.layer.running[attempt.position] = attempt
        attempt.host.attempt_ids.add(attempt.id)
        attempt.host.book(attempt.booking)

    def end_attempt(self, attempt: Attempt, result: Result) -> None:
        layer, position = attempt.layer, attempt.position
        if attempt.recall and result.outcome not in (Outcome.SUCCEEDED, Outcome.LOST):
            result = replace(result, outcome=Outcome.LOST, reason=attempt.recall)
        attempt.result, attempt.ended_at = result, self.now
        del self.attempts[attempt.id], layer.running[position]
        attempt.host.attempt_ids.remove(attempt.id)
        attempt.host.release(attempt.booking)
        for claim in attempt.booking.claims:
            attempt.host.cards[claim.card_uuid].load.placed.pop(attempt.id, None)
        if result.shortage and attempt.booking.claims:
            self._raise_gpu_memory(attempt, result.shortage)
        self._note_attempt(attempt)
        if attempt.verdict is not None:
            self.impose(layer, position, attempt.verdict)
        elif result.outcome is Outcome.SUCCEEDED:
            self.set_frame(layer, position, FrameState.SUCCEEDED)
        elif result.outcome is Outcome.REFUSED:
            layer.refusals[attempt.host.name] = result.reason or "it gave no reason"
            self.refused_at[layer, attempt.host.name] = self.clock
            self.set_frame(layer, position, FrameState.WAITING)
        else:
            tries = layer.tries[position]
            if result.outcome is Outcome.FAILED or tries.losses >= FREE_LOSSES:
                tries.failures += 1
            else:
                tries.losses += 1
            spent = tries.failures > layer.spec.retries
            self.set_frame(layer, position, FrameState.DEAD if spent else FrameState.WAITING)

    def retire_finished_jobs(self) -> None:
        """They leave memory, and are loaded again if a command names them."""
        for job in self.changes.jobs:
            if job.finished:
                job.finished_at = job.finished_at or self.now
                del self.jobs[job.id]
            else:
                job.finished_at = None

    def _raise_gpu_memory(self, attempt: Attempt, shortage: Shortage) -> None:
        """For the whole layer, whose other frames are likely to need as much."""
        layer, host = attempt.layer, attempt.host
        cards = (host.cards[claim.card_uuid] for claim in attempt.booking.claims)
        allowed = (card.allocatable_mib(self.pools[host.pool]) for card in cards)
        most = int(min(shortage.room_mib, *allowed) * _MOST_OF_A_CARD)
        wanted = int(shortage.used_mib * _GROWTH)
        layer.outgrew_sharing |= wanted > most
        layer.raised_gpu_memory_mib = max(layer.raised_gpu_memory_mib, min(wanted, most))

    def _stop(self, attempt: Attempt) -> None:
        self.changes.attempts[attempt] = None
        self.orders_for(attempt.host).stops.append(attempt.id)

    def _note_attempt(self, attempt: Attempt) -> None:
        self.changes.attempts[attempt] = None
        self.changes.hosts[attempt.host] = None
        self.changes.cards.update((claim.card_uuid, None) for claim in attempt.booking.claims)
