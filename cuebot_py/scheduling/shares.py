"""How shows stand against their guarantees. A GPU frame goes by GPUs, and any other by cores."""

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
    """What it has borrowed there. Below 0, what it is still owed."""
    return farm.booked.of_shows[show][pool].of(on_cards) - guarantee(farm, show, pool, on_cards)


def guaranteed_pools(farm: Farm) -> list[str]:
    shares = (each for subscriptions in farm.shows.values() for each in subscriptions.items())
    return sorted({pool for pool, share in shares if share.millicores or share.gpu_milli})


def serving_order(farm: Farm, show: str, pool: str | None, on_cards: bool) -> float:
    """The lowest is served first: in a pool by how much of its guarantee it lacks, and with no
    pool by what it has borrowed, in proportion to its guarantees."""
    if pool is not None:
        return excess(farm, show, pool, on_cards) / guarantee(farm, show, pool, on_cards)
    if not any(farm.shows.values()):
        return sum([each.of(on_cards) for each in farm.booked.of_shows[show].values()]) / MILLI
    borrowed = sum(
        max(excess(farm, show, each, on_cards), 0) for each in [*farm.booked.of_shows[show]]
    )
    return borrowed / (guaranteed(farm, show, on_cards) or _smallest_guarantee(farm, on_cards))


def place_in_line(farm: Farm, show: str, on_cards: bool) -> float:
    """Over all pools. It is below 0 for a show that is owed something."""
    owed = (p for p in farm.shows.get(show, ()) if excess(farm, show, p, on_cards) < 0)
    return min(serving_order(farm, show, pool, on_cards) for pool in [*owed, None])


def is_below_ceiling(farm: Farm, show: str, pool: str, shape: Shape) -> bool:
    share, booked = subscription(farm, show, pool), farm.booked.of_shows[show][pool]
    return booked.has_room(*shape.least, share.max_millicores, share.max_gpu_milli)


def guaranteed(farm: Farm, show: str, on_cards: bool) -> int:
    return sum(guarantee(farm, show, pool, on_cards) for pool in farm.shows.get(show, ()))


def _smallest_guarantee(farm: Farm, on_cards: bool) -> int:
    """A show without one borrows as that show does."""
    return min(filter(None, (guaranteed(farm, s, on_cards) for s in farm.shows)), default=MILLI)
