"""The placement policies. Each is a list of costs, of which a later one breaks an earlier's ties.

`target-load` and `risk-balance` take their formulas from Trimaran's TargetLoadPacking and
LoadVariationRiskBalancing, in the Kubernetes scheduler-plugins project.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cuefarm.records import PoolInfo

Costs = tuple[float, ...]
Load = tuple[float, float]
"""A card's, in percent, and its standard deviation."""


class Option(NamedTuple):
    """Some cards of one host, or none. A card's figures are summed."""

    crowded: int
    loss: float
    size_class: int
    card_room: int
    card_load: float
    added_load: float
    """What the frame would bring."""
    weighed: Sequence[Load]
    """The cards whose mean load counts: all of the host's, or only these."""
    host_room: int
    host_cards: int
    millicores_free: int
    millicores: int


def costs(policy: str, pool: PoolInfo, option: Option) -> Costs:
    # In whole percent, so that noise leaves a tie to be broken by what follows.
    load = round(option.card_load)
    if policy == "spread":
        of_cards = (
            (-option.host_room / option.host_cards, -option.card_room) if option.weighed else ()
        )
        return option.crowded, *of_cards, load, -option.millicores_free / option.millicores
    # Small cards first, and idle cards' hosts last, keep the scarce ones for those in need.
    tight = option.loss, option.size_class, option.host_room, option.card_room
    if policy == "pack" or not option.weighed:
        return option.crowded, *tight, load, option.millicores_free
    mean, deviation = _with_frame(option)
    if policy == "target-load":
        score = target_load_score(mean, pool.target_load)
    else:
        score = risk_score(mean, deviation, pool.risk_margin)
    return option.crowded, -round(score), load, *tight, option.millicores_free


def target_load_score(load: float, target: float) -> float:
    """Rises to 100 at the target, then drops to the target's value and falls to 0."""
    if load <= target:
        return target + (100 - target) * load / target
    return max(target * (100 - load) / (100 - target), 0)


def risk_score(load: float, deviation: float, margin: float) -> float:
    """Unlike Trimaran's, it goes on falling above full load, so that busy cards still differ."""
    return 100 - (load + min(margin * deviation, 100)) / 2


def _with_frame(option: Option) -> Load:
    loads, deviations = zip(*option.weighed, strict=True)
    return (sum(loads) + option.added_load) / len(loads), math.hypot(*deviations) / len(loads)
