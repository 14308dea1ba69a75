"""The farm's state in memory, and the record of what one step has changed and ordered.

Whatever changes the state notes it in `changes`, from which one step's rows are written, and
whatever must happen outside goes into `effects`, which wait for the commit.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from cuebot_py.core.booked_totals import BookedTotals
from cuebot_py.core.decisions import Mask
from cuebot_py.core.dependencies import Dependencies
from cuebot_py.core.events import Receipt
from cuebot_py.core.hosts import Host, HostState
from cuebot_py.core.jobs import Attempt, FrameState, Job, Layer, Rule, Tries
from cuebot_py.core.providers import Loan, Provider, ProviderCall, TrackRecord
from cuefarm.errors import Error, no_such
from cuefarm.model.agent_messages import DEFAULT_POOL, Orders
from cuefarm.model.needs import Needs
from cuefarm.model.pictures import Inspection
from cuefarm.model.records.reports import FarmSample, HistoryEntry
from cuefarm.model.records.settings import FarmSettings, LimitInfo, PoolInfo, TokenInfo
from cuefarm.model.settings import FARM, PARSERS, HostSettings, Subscription
from cuefarm.model.spec import DependencySpec
from cuefarm.model.targets import EVENTS, JOB_EVENTS, TARGET, Target, farm_webhook


@dataclass(slots=True)
class Strike:
    """A quick failure of a frame, which may be its host's fault."""

    layer: Layer
    position: int
    at: float
    forgiven: bool = False


class Renumbering(NamedTuple):
    """How the saved rows of a layer must move, after an edit of its frames."""

    layer: Layer
    left: list[int]
    """The old positions whose frames have moved or gone."""
    positions: dict[int, int]
    """By number, the new position of each frame that has attempts, and has moved or come back."""


class Inspected(NamedTuple):
    """A picture of an attempt that has ended, and what its host found."""

    attempt: Attempt
    path: str
    inspection: Inspection


class SeatReading(NamedTuple):
    """What a limit's command last said, and how many seats that leaves for the farm."""

    free: int | None
    usable: int
    trouble: str | None


@dataclass(slots=True)
class Changes:
    """What one step has changed, from which its rows are written.

    The dictionaries serve as ordered sets.
    """

    submitted: list[Job] = field(default_factory=list)
    specs: dict[Layer, None] = field(default_factory=dict)
    renumberings: list[Renumbering] = field(default_factory=list)
    rules: dict[Rule, None] = field(default_factory=dict)
    jobs: dict[Job, None] = field(default_factory=dict)
    layers: dict[Layer, None] = field(default_factory=dict)
    decisions: dict[Layer, None] = field(default_factory=dict)
    frames: dict[tuple[Layer, int], None] = field(default_factory=dict)
    attempts: dict[Attempt, None] = field(default_factory=dict)
    pictures: dict[tuple[Layer, int, int], Inspected] = field(default_factory=dict)
    """By layer, output and frame. They are saved, and not kept in memory."""
    hosts: dict[Host, None] = field(default_factory=dict)
    cards: dict[str, None] = field(default_factory=dict)
    dropped_cards: list[str] = field(default_factory=list)
    loans: dict[str, Loan] = field(default_factory=dict)
    """By token."""
    measured: dict[Host, None] = field(default_factory=dict)
    """Hosts whose cards have more or less memory in outside use, which needs no row."""
    loaded: dict[Host, None] = field(default_factory=dict)
    """Hosts with new readings of load, which need no row either."""
    settings: dict[tuple[str, str], None] = field(default_factory=dict)
    seats_read: bool = False
    """Whether a limit has a new reading, which needs no row."""
    history: list[HistoryEntry] = field(default_factory=list)
    outbox: list[tuple[str, HistoryEntry]] = field(default_factory=list)
    """The entries that targets are to be told of, each with a target's name."""
    tokens: dict[str, TokenInfo] = field(default_factory=dict)
    receipts: list[Receipt] = field(default_factory=list)
    expired_receipts: list[str] = field(default_factory=list)
    sample: FarmSample | None = None


@dataclass(slots=True)
class Effects:
    """What one step wants done outside, once its rows are committed."""

    orders: dict[int, Orders] = field(default_factory=dict)
    """The orders to send, by stream id."""
    dismissals: dict[int, Error] = field(default_factory=dict)
    """The streams to end, each with the error that its agent is given."""
    notices: list[tuple[str, str]] = field(default_factory=list)
    """For the server's log: a host, and what is to be said of it."""
    provider_calls: list[ProviderCall] = field(default_factory=list)


class Farm:
    """Everything that the dispatcher keeps in memory: jobs, hosts, open attempts and settings.

    The rules are functions in the other modules of this package, which take the farm and change it.
    """

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        """The unfinished jobs, and those that they depend on."""
        self.hosts: dict[str, Host] = {}
        self.attempts: dict[str, Attempt] = {}
        """The attempts that have not ended."""
        self.idle_slots: dict[Layer, dict[Attempt, float]] = {}
        """The ended attempts whose slots await placement, each with when it ended, on `clock`."""
        self.card_hosts: dict[str, Host] = {}
        self.hosts_by_stream: dict[int, Host] = {}
        self.loans: dict[str, Loan] = {}
        """The loans that have not ended, by their hosts' names."""
        self.providers: dict[str, Provider] = {}
        self.track_records: dict[str, TrackRecord] = {}
        """Both go by pool, and are not stored."""
        self.dependencies = Dependencies()
        self.booked = BookedTotals()
        self.settings: dict[tuple[str, str], dict[str, str]] = {}
        """The settings as they were typed, by kind and name. Their parsed forms follow."""
        self._meanings: dict[str, dict[str, Any]] = {kind: {} for kind in PARSERS}
        self.pools: dict[str, PoolInfo] = self._meanings["pool"]
        self.services: dict[str, Needs] = self._meanings["service"]
        self.shows: dict[str, dict[str, Subscription]] = self._meanings["show"]
        self.limits: dict[str, LimitInfo] = self._meanings["limit"]
        self.targets: dict[str, Target] = self._meanings[TARGET]
        self.seat_readings: dict[str, SeatReading] = {}
        """For the limits that have a command. They are not stored."""
        self.host_settings: dict[str, HostSettings] = self._meanings["host"]
        self.receipts: dict[str, Receipt] = {}
        self.receipt_clocks: dict[str, float] = {}
        """When each was issued or loaded, on `clock`. Oldest first."""
        self.mass_silence = 0
        """How many hosts are silent, while requeueing is paused because of it. Not stored."""
        self.mending_since = 0.0
        """When one of them last returned, on `clock`."""
        self.refused_at: dict[tuple[Layer, str], float] = {}
        """When each host last refused each layer, on `clock`."""
        self.streaks: dict[Host, list[Strike]] = {}
        """Each host's quick failures since its last success. They are not stored."""
        self._lingering: dict[Job, None] = {}
        """The finished jobs that an unfinished request has kept in memory."""
        self._dropped: list[Job] = []
        """The jobs that the last step dropped, and still needed whole to make their rows."""
        self.last_sequence = 0
        self.last_entry = 0
        self.clock = 0.0
        """The seconds for which this dispatcher has been listening."""
        self.now = datetime.min.replace(tzinfo=UTC)
        self.changes = Changes()
        self.effects = Effects()
        self.configure("pool", DEFAULT_POOL, {})
        self.configure(FARM, FARM, {})

    @property
    def own_settings(self) -> FarmSettings:
        settings: FarmSettings = self._meanings[FARM][FARM]
        return settings

    @property
    def size(self) -> int:
        """The number of its hosts, cards, jobs and open attempts, which its memory follows."""
        return len(self.hosts) + len(self.card_hosts) + len(self.jobs) + len(self.attempts)

    def configure(self, kind: str, name: str, settings: dict[str, str] | None) -> None:
        """Sets the settings of a pool, show or the like, or with None deletes it.

        Settings that are not valid raise, and change nothing.
        """
        if settings is None:
            del self.settings[kind, name], self._meanings[kind][name]
        else:
            self._meanings[kind][name] = PARSERS[kind](name, settings)
            self.settings[kind, name] = settings
        self.changes.settings[kind, name] = None

    def require(self, kind: str, name: str | None) -> None:
        """Raises `NotFound` unless there is a pool, show or the like of this name."""
        if name is not None and name not in self._meanings[kind]:
            raise no_such(kind, name, self._meanings[kind])

    def usable_seats(self, limit: LimitInfo) -> int:
        reading = self.seat_readings.get(limit.name)
        return min(limit.seats, reading.usable) if reading else limit.seats

    def host_named(self, name: str) -> Host:
        if (host := self.hosts.get(name)) and host.state is not HostState.REMOVED:
            return host
        present = (each.name for each in self.hosts.values() if each.state is not HostState.REMOVED)
        raise no_such("host", name, present)

    def record(
        self,
        kind: str,
        text: str,
        user: str = "",
        job_id: str | None = None,
        host: str | None = None,
    ) -> None:
        """Adds an entry to the farm's history, and to the outbox of each target that wants it."""
        self.last_entry += 1
        entry = HistoryEntry(self.last_entry, self.now, kind, user or None, job_id, host, text)
        self.changes.history.append(entry)
        if kind in EVENTS:
            self.changes.outbox += [(name, entry) for name in self._targets_of(entry)]

    def _targets_of(self, entry: HistoryEntry) -> list[str]:
        job = self.jobs.get(entry.job_id or "") if entry.kind in JOB_EVENTS else None
        named, url = job.spec.notify if job else (), self.own_settings.webhook
        targets = [*self.targets.values(), *([farm_webhook(url)] if url else [])]
        return [each.name for each in targets if entry.kind in each.events or each.name in named]

    def notice(self, host: Host, text: str) -> None:
        """Has the server's log say something of a host, once the step is committed."""
        self.effects.notices.append((host.name, f"Host {host.name} {text}."))

    def orders_for(self, host: Host) -> Orders:
        """Returns this step's orders for a host, for the caller to add to.

        What is ordered for a host that is away is dropped, and its next hello makes up for that.
        """
        if host.stream_id is None:
            return Orders()
        orders = self.effects.orders
        return orders.get(host.stream_id) or orders.setdefault(host.stream_id, Orders())

    def attempts_on(self, host: Host) -> list[Attempt]:
        return [self.attempts[id] for id in sorted(host.attempt_ids)]

    def jobs_awaited_by(self, specs: Iterable[DependencySpec]) -> dict[str, Job]:
        """Returns those of the awaited jobs that are in memory, for work that is off the loop."""
        return {id: self.jobs[id] for id in {spec.on_job for spec in specs} if id in self.jobs}

    def note_job(self, job: Job) -> None:
        job.is_early = job.is_early_at(self.now)
        self.changes.layers |= dict.fromkeys(job.layers)
        self.changes.jobs[job] = None

    def note_layer(self, layer: Layer) -> None:
        self.changes.layers[layer] = None
        self.changes.jobs[layer.job] = None

    def note_host(self, host: Host) -> None:
        self.changes.hosts[host] = None

    def note_cards(self, uuids: Iterable[str]) -> None:
        for uuid in uuids:
            self.changes.cards[uuid] = None

    def set_frame(self, layer: Layer, position: int, state: FrameState) -> Tries:
        self.changes.frames[layer, position] = None
        self.note_layer(layer)
        return layer.set_state(position, state)

    def decide(self, layer: Layer, chosen: Mask, state: FrameState) -> None:
        self.changes.decisions[layer] = None
        self.note_layer(layer)
        layer.decide(chosen, state)

    def settle(self) -> None:
        """Blocks or releases the frames that depend on what has changed."""
        for layer in self.dependencies.settle(self.changes.layers):
            self.note_layer(layer)

    def keep_off(self, layer: Layer, host: Host, reason: str) -> None:
        """Keeps the layer off a host, for `REFUSAL_SECONDS` or until the host joins again."""
        layer.refusals[host.name], self.refused_at[layer, host.name] = reason, self.clock
        self.note_layer(layer)

    def retire_finished_jobs(self, is_needed: Callable[[Job], bool]) -> None:
        """Dates the jobs that have finished, and drops from memory those that nothing needs."""
        while self._dropped:
            self._dropped.pop().undo_cycles()
        finished, self._lingering = [job for job in self._lingering if job.finished], {}
        for job in self.changes.jobs:
            if not job.finished:
                job.finished_at = None
                continue
            finished.append(job)
            if not job.finished_at:
                job.finished_at, job.has_failed = self.now, False
                job.expected_at, job.is_late, job.is_stuck = None, False, False
                self.record("job_finished", _last_words(job), job_id=job.id)
        struck = {s.layer.job for each in self.streaks.values() for s in each} if finished else ()
        while finished:
            job = finished.pop()
            if self.jobs.get(job.id) is not job or job in struck:
                continue
            if is_needed(job):
                self._lingering[job] = None
            elif not self.dependencies.is_awaited(job):
                del self.jobs[job.id]
                self.dependencies.remove(job)
                self._dropped.append(job)
                awaited = filter(None, map(self.jobs.get, sorted(job.awaited_ids)))
                finished += [each for each in awaited if each.finished]


def told_job(job: Job) -> str:
    """Names a job at the start of a sentence, for readers who may not know it."""
    return f"Job {job.spec.name!r} of {job.spec.user}, in show {job.spec.show},"


def _last_words(job: Job) -> str:
    total, dead = sum(job.counts.values()), job.counts[FrameState.DEAD]
    ending = {"failed": f"failed, with {dead} of {total} frames dead", "killed": "was killed"}
    return f"{told_job(job)} {ending.get(job.state, job.state)}."
