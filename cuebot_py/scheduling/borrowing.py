"""Decides at each tick which hosts to ask the providers for, and which to give back.

It looks at the queues as the last placement left them, so it sees only frames that no host took.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cuebot_py.core import loans
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import HostState
from cuebot_py.core.providers import NO_PROVIDER, Loan, LoanPhase, Provider
from cuebot_py.scheduling.caps import is_capped
from cuebot_py.scheduling.demand import Batch, Demand, Supply, still_waiting
from cuebot_py.scheduling.fit import first_lasting_misfit, suited_hosts
from cuebot_py.scheduling.prospects import BAR_SECONDS, Prospects
from cuebot_py.scheduling.queues import Queues, Ticket
from cuebot_py.scheduling.table import Table
from cuebot_py.scheduling.wording import Case, describe
from cuefarm.values.units import format_duration

MOST_AT_ONCE = 16
"""How many of a provider's start commands may run together."""
REJOIN_SECONDS = 10
"""After a takeover, the hosts have so long to connect again before they are missed."""

# These bound one review. What it leaves out is seen by a later one.
_MOST_BATCHES = 200
_MOST_NEW_SHAPES = 40
_MOST_DOUBTED = 10


class Borrowing:
    """The rule that grows and shrinks the pools which have providers."""

    def __init__(self, table: Table, queues: Queues) -> None:
        self.prospects = Prospects()
        self._table, self._queues = table, queues
        self._lacking: dict[str, int] = {}
        """By pool, how many more hosts the last review found to be needed."""
        self._saw_all = True

    def review(self, farm: Farm, new_token: Callable[[], str], is_placed: bool) -> None:
        """Asks for hosts and gives them back. `is_placed` says that placement is not behind."""
        is_rejoining = farm.clock < REJOIN_SECONDS and any(
            host.state is HostState.SILENT for host in farm.hosts.values()
        )
        if not is_rejoining:
            _drain_surplus(farm)
            if is_placed:
                self._grow(farm, new_token)
            _shrink(farm, knows_demand=is_placed)
        loans.follow_up(farm)

    def _grow(self, farm: Farm, new_token: Callable[[], str]) -> None:
        coming = {pool: _coming(farm, pool) for pool in farm.providers}
        supplies = [
            Supply(provider, len(coming[pool]), addable(farm, provider))
            for pool, provider in farm.providers.items()
        ]
        earlier, self._lacking = self._lacking, {}
        for loan in farm.loans.values():
            loan.is_passed_over = False
        if not any(len(supply.free) for supply in supplies):
            return
        self.prospects.refresh(farm)
        demand, self._saw_all = Demand(farm), True
        pools = {supply.provider.pool for supply in supplies if len(supply.free)}
        batches = [*itertools.islice(self._batches(farm, demand, pools), _MOST_BATCHES)]
        self._saw_all &= len(batches) < _MOST_BATCHES
        demand.pack(batches, supplies)
        for supply in supplies:
            pool = supply.provider.pool
            for loan in coming[pool][: supply.needed if self._saw_all else None]:
                if loan.phase is LoanPhase.STARTING:
                    loan.needed_at = farm.clock
            for loan in coming[pool][: supply.needed]:
                loan.is_passed_over = loan.phase is LoanPhase.JOINED
            if any(loan.phase is LoanPhase.JOINED for loan in coming[pool]):
                self._bar_what_does_not_run(farm, pool, batches)
            # Two reviews must agree, since a frame may wait a moment for room that is being freed.
            self._lacking[pool] = max(supply.needed - supply.coming, 0)
            for _ in range(min(self._lacking[pool], earlier.get(pool, 0))):
                loans.ask(farm, supply.provider, new_token())

    def _batches(self, farm: Farm, demand: Demand, pools: set[str]) -> Iterator[Batch]:
        """Yields the waiting frames that could start in these pools, in each show's order."""
        new_shapes = 0
        heads = itertools.zip_longest(*self._queues.heads_by_show.values())
        for head in filter(None, itertools.chain.from_iterable(heads)):
            new_shapes += not self.prospects.knows(head.shape)
            if new_shapes > _MOST_NEW_SHAPES:
                self._saw_all = False
                return
            uses = self.prospects.uses(head.shape)
            if not pools.isdisjoint(uses) and demand.is_free(head.job, head.shape, uses, False):
                yield from self._batches_of(farm, demand, head.queue)

    def _batches_of(self, farm: Farm, demand: Demand, queue: list[Ticket]) -> Iterator[Batch]:
        """Yields one batch for each job of a queue that has rules of its own, then the rest."""
        shape, bars = queue[0].shape, self.prospects.bars
        uses = self.prospects.uses(shape)
        seconds = min(farm.track_records[pool].seconds_to_join or 0 for pool in uses)
        plain, plain_frames = None, 0
        for ticket in queue:
            job, frames = ticket.job, 0
            for layer in ticket.layers:
                frames += still_waiting(farm, layer, seconds)
            if not (is_capped(job.spec) or job in bars):
                plain, plain_frames = plain or job, plain_frames + frames
            elif frames and demand.is_free(
                job, shape, own := self.prospects.uses(shape, job), True
            ):
                yield Batch(job, shape, frames, own)
        if plain and plain_frames:
            yield Batch(plain, shape, plain_frames, uses)

    def _bar_what_does_not_run(self, farm: Farm, pool: str, batches: Sequence[Batch]) -> None:
        """Asks for no more hosts for frames that should fit the pool's, and that none will take.

        Otherwise the farm would pay for one idle host after another.
        """
        rows, joined = self._table.rows, loans.of_pool(farm, pool, LoanPhase.JOINED)
        # The table is as the last placement left it, so a host that has just joined is not up yet.
        view = self._table.view([rows[loan.host] for loan in joined if loan.host in rows])
        if not len(view := view.take(view.hosts.up.nonzero()[0])):
            return
        names = {self._table.hosts[row].name for row in view.hosts.row}
        for job, shape, *_ in [each for each in batches if pool in each.uses][:_MOST_DOUBTED]:
            tickets = self._queues.by_show[job.spec.show][shape]
            layer = next(ticket.layers[0] for ticket in tickets if ticket.job is job)
            if not suited_hosts(shape, view).any():
                case = Case(farm, {}, layer, shape, one := view.take(np.arange(1)))
                misfit = first_lasting_misfit(shape, one)
                assert misfit
                reason, remedy = describe(misfit, case), "Correct the providers file"
                self.prospects.bar(farm, pool, shape, reason)
            elif names <= layer.refusals.keys():
                reason = f"they refuse it, as {layer.refusals[min(names)]}"
                remedy = "Mend the hosts"
                self.prospects.bar(farm, pool, job, reason)
            else:
                continue
            text = (
                f"The hosts that pool {pool!r} has borrowed cannot run layer {layer.spec.name!r} "
                f"of job {job.spec.name!r}: {reason}. No more are asked for such frames for "
                f"{format_duration(BAR_SECONDS)}. {remedy}, and restart the server."
            )
            farm.record("alert", text, job_id=job.id)


def addable(farm: Farm, provider: Provider) -> int:
    """Returns how many more hosts a provider may be asked for now."""
    record, own = farm.track_records[provider.pool], loans.of_pool(farm, provider.pool)
    starting = [loan for loan in own if loan.phase is LoanPhase.STARTING]
    at_once = MOST_AT_ONCE - sum(loan.is_in_call for loan in starting)
    if record.failures:
        is_being_tried = starting or any(loan.is_passed_over for loan in own)
        at_once = 0 if is_being_tried or farm.clock < record.rests_until else 1
    return max(min(at_once, provider.max_hosts - len(own)), 0)


def _coming(farm: Farm, pool: str) -> list[Loan]:
    """Returns the loans whose hosts are empty or on their way, and not locked, nearest first."""
    own = loans.of_pool(farm, pool, LoanPhase.STARTING, LoanPhase.JOINED)
    empty = (x for x in own if not (farm.hosts[x.host].attempt_ids or farm.hosts[x.host].locked))
    return sorted(empty, key=lambda x: (x.phase is LoanPhase.STARTING, x.asked_at, x.host))


def _drain_surplus(farm: Farm) -> None:
    """Locks the newest hosts beyond a lowered `max_hosts`, which a long queue would never free."""
    for pool, provider in farm.providers.items():
        own = loans.of_pool(farm, pool, LoanPhase.STARTING, LoanPhase.JOINED)
        unlocked = [loan for loan in own if not farm.hosts[loan.host].locked]
        for loan in sorted(unlocked, key=lambda x: (x.asked_at, x.host))[provider.max_hosts :]:
            farm.hosts[loan.host].locked = True
            farm.note_host(farm.hosts[loan.host])
            text = f"Locked host {loan.host}, since pool {pool!r} has more than its max_hosts."
            farm.record("loan", text, host=loan.host)


def _shrink(farm: Farm, knows_demand: bool) -> None:
    """Gives back the hosts that have no attempt, and that nothing has needed for their `idle`.

    One that took none of the frames that waited for it is a failure, since the next may not either.
    """
    for loan in farm.loans.values():
        provider, host = farm.providers.get(loan.pool), farm.hosts[loan.host]
        seconds = provider.idle_seconds if provider else 0
        is_useless = loan.is_passed_over and loan.phase is LoanPhase.JOINED
        is_due = farm.clock - loan.needed_at > seconds or (is_useless and host.fault)
        if host.attempt_ids or not is_due:
            continue
        if is_useless:
            cause = "it was quarantined" if host.fault else "it took none of the waiting frames"
            loans.give_up(farm, loan, cause)
        elif loan.phase is LoanPhase.JOINED:
            loans.note_proof(farm, loan)
            idle = f"it was idle for {format_duration(seconds)}"
            loans.give_back(farm, loan, idle if provider else NO_PROVIDER)
        elif loan.phase is LoanPhase.STARTING and loan.is_confirmed and knows_demand:
            loans.give_back(farm, loan, "no frame needs it any more")
