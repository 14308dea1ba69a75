"""The placement policies. Each is a list of costs, of which a later one breaks an earlier's ties.

`target-load` and `risk-balance` take their formulas from Trimaran's TargetLoadPacking and
LoadVariationRiskBalancing, in the Kubernetes scheduler-plugins project.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cuebot_py.scheduling.table import Amounts, CardState, Load
from cuefarm.model.records import PoolInfo

Costs = tuple[float, ...]


class Choice(NamedTuple):
    """Some cards of one host, or none. A card's figures are summed."""

    states: tuple[CardState, ...]
    crowded: int
    size_class: int
    card_room: int
    added_load: float
    """What the frame would bring."""
    host_room: int
    host_cards: int


class Option(NamedTuple):
    cards: Choice
    loss: float
    """Of the host's worth to the mix."""
    host: Amounts


def costs(
    policy: str, pool: PoolInfo, option: Option, card_load: float, weighed: Sequence[Load]
) -> Costs:
    """`weighed` are the cards whose mean load counts: all of the host's, or only the chosen."""
    cards, loss, host = option
    # In whole percent, so that noise leaves a tie to be broken by what follows.
    load = round(card_load)
    if policy == "spread":
        of_cards = (-cards.host_room / cards.host_cards, -cards.card_room) if cards.states else ()
        return cards.crowded, *of_cards, load, -host.millicores_free / host.millicores
    # Small cards first, and idle cards' hosts last, keep the scarce ones for those in need.
    tight = loss, cards.size_class, cards.host_room, cards.card_room
    if policy == "pack" or not cards.states:
        return cards.crowded, *tight, load, host.millicores_free
    mean, deviation = _with_frame(weighed, cards.added_load)
    if policy == "target-load":
        score = target_load_score(mean, pool.target_load)
    else:
        score = risk_score(mean, deviation, pool.risk_margin)
    return cards.crowded, -round(score), load, *tight, host.millicores_free


def target_load_score(load: float, target: float) -> float:
    """Rises to 100 at the target, then drops to the target's value and falls to 0."""
    if load <= target:
        return target + (100 - target) * load / target
    return max(target * (100 - load) / (100 - target), 0)


def risk_score(load: float, deviation: float, margin: float) -> float:
    """Unlike Trimaran's, it goes on falling above full load, so that busy cards still differ."""
    return 100 - (load + min(margin * deviation, 100)) / 2


def _with_frame(cards: Sequence[Load], added: float) -> Load:
    loads, deviations = zip(*cards, strict=True)
    return (sum(loads) + added) / len(loads), math.hypot(*deviations) / len(loads)
