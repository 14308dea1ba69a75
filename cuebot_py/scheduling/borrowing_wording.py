"""Words what the providers can do for a waiting layer."""

from typing import NamedTuple

from cuebot_py.core import loans
from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Layer
from cuebot_py.core.providers import LoanPhase, Provider
from cuebot_py.scheduling.caps import Counted, cap_conditions
from cuebot_py.scheduling.demand import still_waiting
from cuebot_py.scheduling.fit import Misfit, first_lasting_misfit
from cuebot_py.scheduling.prospects import Prospects
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.wording import Case, describe
from cuefarm.values.units import counted, format_duration

STARTING, PROVIDER = "host_starting", "provider"
"""The kinds of a wait for hosts that are on their way, and for a provider that sends none now."""

_NAMED = 3


class Outlook(NamedTuple):
    """What one provider can do for a layer."""

    text: str
    kind: str | None = None
    """The kind of the layer's wait for this provider, or None if its hosts do not fit."""


def outlooks(farm: Farm, prospects: Prospects, layer: Layer, shape: Shape) -> list[Outlook]:
    """Returns one for each provider of a pool that the layer may use, the most hopeful first."""
    if not farm.providers:
        return []
    prospects.refresh(farm)
    found = [
        _outlook(farm, prospects, provider, layer, shape)
        for pool, provider in farm.providers.items()
        if shape.pool in (None, pool)
    ]
    return sorted(found, key=lambda each: (each.kind != STARTING, not each.kind))[:_NAMED]


def _outlook(
    farm: Farm, prospects: Prospects, provider: Provider, layer: Layer, shape: Shape
) -> Outlook:
    pool, job = provider.pool, layer.job
    view, none = prospects.view(pool), f"Pool {pool!r} borrows no host for it"
    case = Case(farm, {}, layer, shape, view)
    if misfit := first_lasting_misfit(shape, view):
        if misfit in (Misfit.GPU_MODEL, Misfit.GPU_MEMORY) and not provider.cards[0][0]:
            return Outlook(f"{none}: its provider does not state the cards' model and memory.")
        return Outlook(f"{none}: {describe(misfit, case)}.")
    if not provider.max_hosts:
        return Outlook(f"{none}: its max_hosts is 0.")
    if bar := prospects.bars_on(shape, job).get(pool):
        left = format_duration(bar.until - farm.clock)
        return Outlook(f"{none} for another {left}, going by those that came: {bar.reason}.")
    for misfit, allowed in cap_conditions(farm, job, shape, view, Counted.now(farm, job)):
        if not allowed.all():
            return Outlook(f"{none} now: {describe(misfit, case)}.", misfit.name.lower())
    record = farm.track_records[pool]
    failing = f"The provider of pool {pool!r} has failed: {record.trouble}."
    if starting := loans.of_pool(farm, pool, LoanPhase.STARTING):
        waited = max((farm.now - min(loan.asked_at for loan in starting)).total_seconds(), 0)
        are = "are on their" if starting[1:] else "is on its"
        text = (
            f"{counted(len(starting), 'host')} of pool {pool!r} {are} way, "
            f"{'the first ' if starting[1:] else ''}asked for {format_duration(waited)} ago."
        )
        if reason := next(filter(None, (loan.queued_for for loan in starting)), None):
            text += f" The provider's queue gives the reason {reason}."
        return Outlook(f"{text} {failing}" if record.failures else text, STARTING)
    if len(own := loans.of_pool(farm, pool)) >= provider.max_hosts:
        stuck = sum(bool(loan.trouble) for loan in own)
        among = f", counting {stuck} that could not be stopped" if stuck else ""
        text = f"Pool {pool!r} has borrowed its max_hosts of {provider.max_hosts}{among}."
    elif record.failures:
        left = format_duration(max(record.rests_until - farm.clock, 1))
        text = f"{failing} It is tried again in {left}."
    elif layer.running and not still_waiting(farm, layer, record.seconds_to_join or 0):
        text = f"{none}, since its frames should all have started before one could join."
    else:
        text = f"Pool {pool!r} can borrow hosts for it."
    return Outlook(text, PROVIDER)
