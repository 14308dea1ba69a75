"""Compares what shows have booked with their guarantees and ceilings.

A GPU frame is measured in GPUs (`on_cards`), and any other in cores.
"""

from cuebot_py.core.farm import Farm
from cuebot_py.scheduling.shape import Shape
from cuefarm.model.settings import Subscription
from cuefarm.values.units import MILLI

_NO_SUBSCRIPTION = Subscription()


def subscription(farm: Farm, show: str, pool: str) -> Subscription:
    return farm.shows.get(show, {}).get(pool, _NO_SUBSCRIPTION)


def guarantee(farm: Farm, show: str, pool: str, on_cards: bool) -> int:
    share = subscription(farm, show, pool)
    return share.gpu_milli if on_cards else share.millicores


def excess(farm: Farm, show: str, pool: str, on_cards: bool) -> int:
    """Returns what the show has borrowed in the pool. Below 0, that is what it is still owed."""
    return farm.booked.of_shows[show][pool].of(on_cards) - guarantee(farm, show, pool, on_cards)


def guaranteed_pools(farm: Farm) -> list[str]:
    shares = (each for subscriptions in farm.shows.values() for each in subscriptions.items())
    return sorted({pool for pool, share in shares if share.millicores or share.gpu_milli})


def serving_order(farm: Farm, show: str, pool: str | None, on_cards: bool) -> float:
    """Returns a show's sort key, of which the lowest is served first.

    In a pool it goes by how much of its guarantee the show lacks. With no pool it goes by what the
    show has borrowed, in proportion to its guarantees.
    """
    if pool is not None:
        return excess(farm, show, pool, on_cards) / guarantee(farm, show, pool, on_cards)
    if not any(farm.shows.values()):
        return sum([each.of(on_cards) for each in farm.booked.of_shows[show].values()]) / MILLI
    borrowed = sum(
        max(excess(farm, show, each, on_cards), 0) for each in [*farm.booked.of_shows[show]]
    )
    return borrowed / (guaranteed(farm, show, on_cards) or _smallest_guarantee(farm, on_cards))


def best_serving_order(farm: Farm, show: str, on_cards: bool) -> float:
    """Returns the show's lowest serving order over all pools, below 0 if it is owed something."""
    owed = (p for p in farm.shows.get(show, ()) if excess(farm, show, p, on_cards) < 0)
    return min(serving_order(farm, show, pool, on_cards) for pool in [*owed, None])


def is_below_ceiling(farm: Farm, show: str, pool: str, shape: Shape) -> bool:
    share, booked = subscription(farm, show, pool), farm.booked.of_shows[show][pool]
    return booked.has_room(*shape.least, share.max_millicores, share.max_gpu_milli)


def guaranteed(farm: Farm, show: str, on_cards: bool) -> int:
    """Returns the sum of the show's guarantees over all pools."""
    return sum(guarantee(farm, show, pool, on_cards) for pool in farm.shows.get(show, ()))


def _smallest_guarantee(farm: Farm, on_cards: bool) -> int:
    """Returns the smallest total guarantee of any show, by which a show without one borrows."""
    return min(filter(None, (guaranteed(farm, s, on_cards) for s in farm.shows)), default=MILLI)
