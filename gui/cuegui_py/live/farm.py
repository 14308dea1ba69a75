"""The farm's jobs, hosts and cards, kept up to date from its watch stream."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

from PySide6.QtCore import QObject, Signal

import cuefarm
from cuegui_py.live.cards import Cards
from cuegui_py.live.clock import every
from cuegui_py.live.threads import Stream, Workers

_T = TypeVar("_T")

RECENT = timedelta(days=1)
"""How far back finished jobs are known without asking."""

_TICK_MS = 80
_DELIVERY_MS = 10
_SILENCE_SECONDS = 5.0
"""How long a silence means trouble.

The stream speaks every second, so this notices a frozen server long before gRPC does.
"""
_SHOWING_SECONDS = 0.3
"""How long the stream's thread rests after a snapshot, so the UI thread can take it in alone."""
_FORGETTING_MS = 600_000
_CALL_THREADS = 6
_FILE_THREADS = 3


@dataclass(slots=True)
class Touched:
    """The keys of what has just changed or gone."""

    everything: bool = False
    is_snapshot: bool = False
    jobs: set[str] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)
    cards: set[str] = field(default_factory=set)
    history: list[cuefarm.HistoryEntry] = field(default_factory=list)


class Totals(NamedTuple):
    """The capacity and bookings of the connected hosts, and the frames of unfinished jobs."""

    hosts_up: int
    cores: float
    cores_booked: float
    gpus: int
    gpus_booked: float
    running: int
    waiting: int


class LiveFarm(QObject):
    """The GUI's copy of the farm, and its way to make calls off the UI thread."""

    changed = Signal(Touched)
    ticked = Signal()
    connection_changed = Signal()
    """Emitted when it has connected, or its trouble is new or over."""
    commanded = Signal()
    """Emitted when a command from this window has been answered."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.farm: cuefarm.Farm | None = None
        self.jobs: dict[str, cuefarm.JobInfo] = {}
        self.hosts: dict[str, cuefarm.HostInfo] = {}
        self.cards = Cards(self.hosts)
        self.trouble: cuefarm.Error | None = None
        self.heard_at: datetime | None = None
        """When the stream last spoke, or None until the first snapshot."""
        self.keeps_old_jobs = False
        self._heard = 0.0
        self._connected: list[cuefarm.Farm] = []
        self._stream: Stream[cuefarm.Changes] | None = None
        self._for_calls, self._for_files = Workers(_CALL_THREADS), Workers(_FILE_THREADS)
        every(_TICK_MS, self, self._tick)
        every(_DELIVERY_MS, self, self._for_calls.deliver)
        every(_TICK_MS, self, self._for_files.deliver)
        every(_FORGETTING_MS, self, self._forget_old_jobs)

    @property
    def is_current(self) -> bool:
        return self.heard_at is not None and self.trouble is None

    def totals(self) -> Totals:
        hosts_up = gpus = running = waiting = 0
        cores = cores_booked = gpus_booked = 0.0
        for host in self.hosts.values():
            if host.state in ("up", "quarantined"):
                hosts_up, gpus, gpus_booked = (
                    hosts_up + 1,
                    gpus + host.gpus,
                    gpus_booked + host.gpus_booked,
                )
                cores, cores_booked = cores + host.cores, cores_booked + host.cores_booked
        for job in self.jobs.values():
            if job.state in ("running", "queued", "paused"):
                running += job.frames["running"] - job.frames_parked
                waiting += 0 if job.state == "paused" or job.parked else job.frames["waiting"]
        return Totals(hosts_up, cores, cores_booked, gpus, gpus_booked, running, waiting)

    def follow(self, connect: Callable[[], cuefarm.Farm]) -> None:
        """Drops the present farm and watches another. `connect` is tried until it works."""
        self._hang_up()
        self.heard_at, self._heard = None, time.monotonic()
        self._clear()
        self.changed.emit(Touched(everything=True))
        self._set_trouble(None, True)
        connected: list[cuefarm.Farm] = []

        def source() -> Iterator[cuefarm.Changes]:
            if not connected:
                connected.append(connect())
            return _with_recent_jobs(connected[0])

        self._connected, self._stream = connected, Stream(source)

    def close(self) -> None:
        self._hang_up()
        self._for_calls.stop()
        self._for_files.stop()

    def work(
        self,
        owner: QObject,
        work: Callable[[], _T],
        then: Callable[[_T], object],
        failed: Callable[[cuefarm.Error], object],
    ) -> None:
        """Does slow work on a thread, and calls `then` or `failed` on the UI thread.

        The threads are apart from those of `ask`, so that a stuck mount delays no command.
        """
        self._for_files.start(owner, work, then, failed)

    def ask(
        self,
        owner: QObject,
        question: Callable[[cuefarm.Farm], _T],
        then: Callable[[_T], object],
        failed: Callable[[cuefarm.Error], object],
    ) -> None:
        """Calls the farm on a thread, and calls `then` or `failed` on the UI thread.

        It fails unless it can be sent soon, so that no command is sent long after its click.
        """
        farm, deadline = self.farm, time.monotonic() + _SILENCE_SECONDS
        if not (farm and self.is_current):
            failed(cuefarm.Unreachable("The farm is not connected. Try again when it is back."))
            return

        def send() -> _T:
            if time.monotonic() > deadline:
                raise cuefarm.Unreachable("The farm is slow to answer, so this was not sent.")
            return question(farm)

        self._for_calls.start(owner, send, then, failed)

    def add_old_jobs(self, jobs: list[cuefarm.JobInfo]) -> None:
        """Adds finished jobs from a listing. Known ones stay, since the stream's word is newer."""
        self.jobs |= {job.id: job for job in jobs if job.finished and job.id not in self.jobs}
        self.changed.emit(Touched(everything=True))

    def _hang_up(self) -> None:
        if self._stream:
            self._stream.stop()
            for farm in self._connected:
                farm.close()
        self.farm = self._stream = None

    def _tick(self) -> None:
        if not self._stream:
            return
        touched, trouble = Touched(), self.trouble
        for item in self._stream.take():
            if isinstance(item, cuefarm.Error):
                trouble = item
            else:
                trouble, self.farm = None, self._connected[0]
                self.heard_at, self._heard = datetime.now(UTC), time.monotonic()
                self._apply(item, touched)
        if not trouble and self.heard_at and time.monotonic() - self._heard > _SILENCE_SECONDS:
            trouble = cuefarm.Unreachable("The farm has stopped answering.")
        if not trouble:
            touched.cards |= self.cards.review(touched.cards)
        self._set_trouble(trouble, touched.is_snapshot)
        if touched != Touched():
            self.changed.emit(touched)
        self.ticked.emit()

    def _apply(self, changes: cuefarm.Changes, touched: Touched) -> None:
        if changes.snapshot:
            touched.everything = touched.is_snapshot = True
            self._clear()
        else:
            touched.jobs.update(job.id for job in changes.jobs)
            touched.hosts.update(host.name for host in changes.hosts)
            touched.cards.update([g.uuid for g in changes.gpus], [r.uuid for r in changes.readings])
        self.jobs |= {job.id: job for job in changes.jobs}
        for host in changes.hosts:
            earlier, self.hosts[host.name] = self.hosts.get(host.name), host
            if earlier and earlier.state != host.state:
                touched.cards.update(self.cards.by_host.get(host.name, ()))
            if host.state == "removed":
                del self.hosts[host.name]
                self.cards.remove_host(host.name)
        self.cards.update(changes.gpus, changes.readings)
        touched.history += changes.history

    def _clear(self) -> None:
        self.jobs.clear()
        self.hosts.clear()
        self.cards.clear()

    def _set_trouble(self, trouble: cuefarm.Error | None, is_news: bool) -> None:
        earlier, self.trouble = self.trouble, trouble
        if is_news or str(earlier) != str(trouble):
            self.connection_changed.emit()

    def _forget_old_jobs(self) -> None:
        limit = datetime.now(UTC) - RECENT
        old = {id for id, job in self.jobs.items() if job.finished_at and job.finished_at < limit}
        if old and not self.keeps_old_jobs:
            for id in old:
                del self.jobs[id]
            self.changed.emit(Touched(jobs=old))


def _with_recent_jobs(farm: cuefarm.Farm) -> Iterator[cuefarm.Changes]:
    """Yields the farm's changes, with recently finished jobs added to each snapshot.

    A failed job counts as finished, and is the one that a wrangler most wants to see.
    """
    for changes in farm.watch(readings=True, reconnect=False):
        if changes.snapshot:
            recent = farm.jobs(finished_since=datetime.now(UTC) - RECENT)
            changes = replace(changes, jobs=tuple(recent))
        yield changes
        if changes.snapshot:
            time.sleep(_SHOWING_SECONDS)
