"""Plays the queue forward once, with one draw of run times. Times are in seconds from now."""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.forecast.backlog import Bundle
from cuebot_py.forecast.capacity import Closure, Kind
from cuebot_py.forecast.line import Line
from cuebot_py.forecast.pieces import Group, PlayedJob, PlayedTicket, Run
from cuebot_py.forecast.scenario import Draw, Scenario
from cuebot_py.scheduling import shares
from cuebot_py.scheduling.preemption import may_preempt
from cuebot_py.scheduling.reservations import most_drains
from cuebot_py.scheduling.uses import Use
from cuefarm.model.settings import BY_PARKING, Subscription
from cuefarm.model.spec import JobSpec

_SLACK = 1e-6
_LOOKS_PER_WAIT = 30
"""How often it looks for a ticket that is overtaken, in the time that one waits before a drain."""


@dataclass(frozen=True, slots=True)
class Change:
    """What is different in a what-if."""

    specs: dict[Job, JobSpec] = field(default_factory=dict)
    seats: dict[str, int] = field(default_factory=dict)
    shows: dict[str, dict[str, Subscription]] = field(default_factory=dict)
    hosts: dict[Kind, int] = field(default_factory=dict)
    """The hosts that are added."""


class Play:
    """One way that the night could go."""

    def __init__(self, scenario: Scenario, draw: Draw, change: Change) -> None:
        farm, backlog = scenario.farm, scenario.backlog
        self.now = 0.0
        self.starts = 0
        self.line = Line(farm, scenario.shapes, change.seats, change.shows)
        self.jobs = {job: PlayedJob(job, change.specs.get(job, job.spec)) for job in scenario.jobs}
        self._scenario, self._farm, self._backlog = scenario, farm, backlog
        self._work, self._longest = draw.work[:], draw.longest[:]
        self._blockers = backlog.blockers[:]
        self._events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._serials = itertools.count()
        self._woken: dict[int, None] = {}
        """The shapes that may now start on groups which have room already."""
        self._shapes_with = defaultdict[str, dict[int, None]](dict)
        """By limit."""
        for index, shape in enumerate(scenario.shapes):
            for name in shape.limits:
                self._shapes_with[name][index] = None
        self._drained: dict[PlayedTicket, Group] = {}
        self._next_look = 0.0
        self._most_drains = math.ceil(most_drains(farm) / scenario.width)
        self._preempting = {name for name, pool in farm.pools.items() if pool.preempt}
        self._groups_for = defaultdict[int, list[tuple[Group, Use]]](list)
        self._hosts_for = Counter[int]()
        self._tickets = dict[Layer, PlayedTicket]()
        self._set_up(draw, change)

    def run(self, until: float = math.inf, job: Job | None = None) -> None:
        """Plays until nothing more happens, the time is reached, or the job has finished."""
        events, awaited = self._events, self.jobs[job] if job else None
        while events and events[0][0] <= until and not (awaited and awaited.end < math.inf):
            self.now, _, handle, subject = heapq.heappop(events)
            handle(subject)
            self._wake_all()

    def _set_up(self, draw: Draw, change: Change) -> None:
        scenario = self._scenario
        groups = [
            self._add_group(kind, len(hosts), slowness)
            for (kind, hosts), slowness in zip(scenario.groups, draw.of_groups, strict=True)
        ]
        for group in groups:
            for closure in group.kind.closures:
                self._at(closure.start, self._close, (group, closure))
        for kind, added in change.hosts.items():
            usual = [draw.of_hardware[each] for each in kind.hardware]
            groups += [self._add_group(kind, hosts, usual) for hosts in scenario.split(added)]
        for layer, index in sorted(scenario.shape_of.items(), key=lambda each: each[0].turn):
            job = self.jobs[layer.job]
            self._tickets[layer] = self.line.ticket_for(job, index, scenario.shapes[index], layer)
        for job in self.jobs.values():
            job.bundles_left = job.job.counts[FrameState.HELD]  # which never end
        for node, bundle in self._backlog.bundles.items():
            ticket = self._tickets[bundle.layer]
            ticket.job.bundles_left += 1
            if not (self._blockers[node] or bundle.attempts):
                heapq.heappush(ticket.ready, bundle)
        for node, index, use in scenario.seated:
            bundle = self._backlog.bundles[node]
            self._book(bundle, groups[index], use, frames := len(bundle.attempts), frames, 1)
        for early, node in self._backlog.starts.items():
            start_at = self.jobs[early].spec.start_at or self._farm.now
            self._at((start_at - self._farm.now).total_seconds(), self._free_followers, node)
        self._at(0, self._begin, groups)

    def _add_group(self, kind: Kind, hosts: int, slowness: Sequence[float]) -> Group:
        group = Group(kind, hosts, slowness, [each + _SLACK for each in kind.size])
        self._hosts_for.update(dict.fromkeys(kind.uses, hosts))
        for shape, use in kind.uses.items():
            self._groups_for[shape].append((group, use))
        return group

    def _at(self, time: float, handle: Callable[[Any], None], subject: object) -> None:
        heapq.heappush(self._events, (max(time, 0), next(self._serials), handle, subject))

    def _begin(self, groups: list[Group]) -> None:
        for job in self.jobs.values():
            self._requeue(job)
        for group in sorted(groups, key=lambda x: (x.kind.card_mib, x.free[2], x.free[0])):
            self._fill(group)

    def _requeue(self, job: PlayedJob) -> None:
        for ticket in job.tickets.values():
            if self.line.update(ticket):
                ticket.since, self._woken[ticket.index] = self.now, None

    def _wake(self, shape: int) -> None:
        """Starts bundles of a shape wherever there is room, or where they may preempt others."""
        line, closed = self.line, set[Kind]()
        if not line.may_start(shape, self._scenario.shapes[shape]):
            return
        groups = [group for group, use in self._groups_for[shape] if group.fits(use)]
        # As the policy `pack` does, it takes small cards and full hosts first.
        on_cards = self._scenario.shapes[shape].gpus > 0
        groups.sort(key=lambda x: (on_cards and x.kind.card_mib, x.free[2], x.free[0]))
        for group in groups:
            if not line.may_start(shape, self._scenario.shapes[shape]):
                return
            if group.kind not in closed and line.first(group, [shape]):
                self._fill(group)
            elif line.by_host.isdisjoint(self._scenario.shapes[shape].limits):
                closed.add(group.kind)
        for group, _ in self._groups_for[shape] if self._preempting else ():
            if group.kind.pool in self._preempting:
                self._preempt(group, shape)

    def _wake_all(self) -> None:
        while self._woken:
            self._wake(self._woken.popitem()[0])

    def _fill(self, group: Group) -> None:
        line, all_shapes, free = self.line, self._scenario.shapes, group.free
        # This is `Group.fits` written out, since most of a play's time would go on calling it.
        while shapes := [
            x
            for x, use in group.kind.uses.items()
            if free[2] >= use[2] and free[0] >= use[0] and free[1] >= use[1] and line.queues[x]
            if not all_shapes[x].limits or line.may_start(x, all_shapes[x])
        ]:
            ticket, kept_for = self.line.first(group, shapes), group.kept_for
            if kept_for and self._could_start(kept_for, group):
                if kept_for.index in shapes:
                    ticket = kept_for
                elif not (ticket and ticket.job.spec.rush):
                    return
            elif kept_for:
                self._end_drain(kept_for)
            if not ticket:
                return
            self._start(ticket, group)

    def _could_start(self, ticket: PlayedTicket, group: Group) -> bool:
        return ticket.rank is not None and self.line.allowed(ticket, group) > 0

    def _start(self, ticket: PlayedTicket, group: Group) -> None:
        use = group.kind.uses[ticket.index]
        allowed = min(self.line.allowed(ticket, group), self._hosts_for[ticket.index])
        # Where hosts of a kind are too few for a group, the frames would spread over others too.
        width, pace = int(min(group.hosts, allowed)), min(self._scenario.width, allowed)
        slowness = group.slowness[ticket.shape.gpus > 0]
        self._book(heapq.heappop(ticket.ready), group, use, width, max(width, pace), slowness)
        ticket.since = self.now
        self.starts += 1
        self._requeue(ticket.job)
        if ticket in self._drained:
            self._end_drain(ticket)
        if self.now >= self._next_look and len(self._drained) < self._most_drains:
            wait = self._farm.own_settings.reserve_after_seconds * self._scenario.width
            self._next_look = self.now + wait / _LOOKS_PER_WAIT
            self._drain_if_overtaken(group, use)

    def _book(
        self, bundle: Bundle, group: Group, use: Use, width: int, pace: float, slowness: float
    ) -> None:
        """Books `width` frames for a bundle, whose frames end as if `pace` ran at once."""
        ticket, now = self._tickets[bundle.layer], self.now
        work, longest = self._work[bundle.node] * slowness, self._longest[bundle.node] * slowness
        release, end = now + work / width, now + max(longest, work / pace)
        group.runs[run := Run(bundle, ticket, group, use, width, now, release, end)] = None
        group.take(use, width / group.hosts)
        self.line.book(ticket, group, use, width)
        if end == release:
            self._at(end, self._end_and_release, run)
        else:
            self._at(end, self._end, run)
            self._at(release, self._release, run)

    def _end_and_release(self, run: Run) -> None:
        self._end(run)
        self._release(run)

    def _end(self, run: Run) -> None:
        if not run.is_evicted:
            job = run.ticket.job
            job.bundles_left -= 1
            if not job.bundles_left:
                job.end = self.now
            self._free_followers(run.bundle.node)

    def _free_followers(self, ended: int) -> None:
        for node in self._backlog.followers[ended]:
            self._blockers[node] -= 1
            if self._blockers[node] == 0:
                if bundle := self._backlog.bundles.get(node):
                    self._make_ready(bundle)
                else:
                    self._free_followers(node)

    def _make_ready(self, bundle: Bundle) -> None:
        heapq.heappush((ticket := self._tickets[bundle.layer]).ready, bundle)
        if ticket.rank is None:
            self._requeue(ticket.job)

    def _release(self, run: Run) -> None:
        if not run.is_evicted:
            self._unbook(run)
            if run.ticket.is_bounded:  # so other hosts may have had room all along
                self._wake_all()
            self._fill(run.group)

    def _unbook(self, run: Run) -> None:
        ticket, group, line = run.ticket, run.group, self.line
        del group.runs[run]
        group.take(run.use, -run.width / group.hosts)
        line.book(ticket, group, run.use, -run.width)
        self._requeue(ticket.job)
        for name in ticket.shape.limits:
            self._woken |= self._shapes_with[name]
        if (show := ticket.job.spec.show) in line.with_ceilings:
            self._woken |= {index: None for index, shows in enumerate(line.queues) if show in shows}

    def _evict(self, run: Run, keeps_work: bool) -> None:
        """Takes a bundle off its hosts, and has it wait again. One that has ended is left to."""
        if run.end > self.now:
            node, run.is_evicted = run.bundle.node, True
            left = (
                (run.release - self.now) / (run.release - run.start)
                if run.release > run.start
                else 1
            )
            if keeps_work:
                self._work[node] *= left
                self._longest[node] *= left
            elif run.start == 0 and run.bundle.attempts:
                ages = [attempt.seconds_run(self._farm.now) for attempt in run.bundle.attempts]
                self._work[node] += sum(ages)
                self._longest[node] += max(ages)
            self._unbook(run)
            self._make_ready(run.bundle)
            self._woken[run.ticket.index] = None

    def _close(self, closing: tuple[Group, Closure]) -> None:
        group, closure = closing
        group.take(closure.room, 1)
        for run in reversed([*group.runs]):
            if any(free < 0 < used for free, used in zip(group.free, run.use, strict=False)):
                self._evict(run, keeps_work=False)
        if closure.end < math.inf:
            self._at(closure.end, self._open, closing)

    def _open(self, closing: tuple[Group, Closure]) -> None:
        group, closure = closing
        group.take(closure.room, -1)
        self._fill(group)

    def _drain_if_overtaken(self, group: Group, started: Use) -> None:
        """Keeps a group for a ticket that has waited long, if a smaller frame has just got it."""
        # The dispatcher would drain one host for it, and this drains a whole group.
        ripe = self.now - self._farm.own_settings.reserve_after_seconds * group.hosts
        for shape, use in () if group.kept_for else group.kind.uses.items():
            if started[0] < use[0] or started[1] < use[1] or started[2] < use[2]:
                for ticket in self.line.heads(shape):
                    is_due = ticket.since <= ripe and ticket not in self._drained
                    if is_due and self._could_start(ticket, group):
                        group.kept_for, self._drained[ticket] = ticket, group
                        return

    def _end_drain(self, ticket: PlayedTicket) -> None:
        group = self._drained.pop(ticket)
        group.kept_for = None
        self._at(self.now, self._fill, group)

    def _preempt(self, group: Group, shape: int) -> None:
        """Evicts borrowers for rush jobs and for shows below their guarantees, youngest first."""
        kind, line, use = group.kind, self.line, group.kind.uses[shape]
        while (ticket := line.first(group, [shape])) and (
            ticket.job.spec.rush or line.is_owed(ticket, kind.pool)
        ):
            victims, after = [], replace(group, free=group.free[:])
            for run in reversed(group.runs):
                if not after.fits(use) and run.end > self.now and self._may_evict(ticket, run):
                    victims.append(run)
                    after.take(run.use, -run.width / group.hosts)
            if not after.fits(use):
                return
            for run in victims:
                self._evict(run, keeps_work=self._farm.pools[kind.pool].preempt_by == BY_PARKING)
            self._start(ticket, group)

    def _may_evict(self, ticket: PlayedTicket, run: Run) -> bool:
        theirs, on_cards = run.ticket.job.spec, run.use.gpu_milli > 0
        # A run that has just started is spared, so that two shows cannot evict each other for ever.
        return (
            may_preempt(ticket.job.spec, theirs)
            and (run.start < self.now or bool(run.bundle.attempts and not self.now))
            and shares.excess(self.line.books, theirs.show, run.group.kind.pool, on_cards) > 0
        )
