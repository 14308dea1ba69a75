"""The placement policies. Each is a list of costs, of which a later one breaks an earlier's ties.

`target-load` and `risk-balance` take their formulas from Trimaran's TargetLoadPacking and
LoadVariationRiskBalancing, in the Kubernetes scheduler-plugins project.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cuebot_py.scheduling.table import Amounts, CardState, Load
from cuefarm.model.records.settings import PoolInfo

Costs = tuple[float, ...]


class Choice(NamedTuple):
    """The cards, if any, that a frame would take on one host, with their figures summed."""

    states: tuple[CardState, ...]
    crowded: int
    size_class: int
    card_room: int
    added_load: float
    """The load that the frame would add, in percent of a card."""
    host_room: int
    host_cards: int


class Option(NamedTuple):
    """One way to place a frame on a host."""

    cards: Choice
    loss: float
    """How much the host's worth to the mix would fall."""
    host: Amounts


def costs(
    policy: str, pool: PoolInfo, option: Option, card_load: float, weighed: Sequence[Load]
) -> Costs:
    """Returns an option's costs under a policy. The lowest wins.

    `weighed` are the cards whose mean load counts: all of the host's, or only the chosen.
    """
    cards, loss, host = option
    # In whole percent, so that noise leaves a tie to be broken by what follows.
    load = round(card_load)
    if policy == "spread":
        of_cards = (-cards.host_room / cards.host_cards, -cards.card_room) if cards.states else ()
        return cards.crowded, *of_cards, load, -host.millicores_free / host.millicores
    # Taking small cards and full hosts first keeps large cards and idle hosts for larger frames.
    tight = loss, cards.size_class, cards.host_room, cards.card_room
    if policy == "pack" or not cards.states:
        return cards.crowded, *tight, load, host.millicores_free
    mean, deviation = _with_frame(weighed, cards.added_load)
    if policy == "target-load":
        score = target_load_score(mean, pool.target_load)
    else:
        assert policy == "risk-balance", f"The policy {policy!r} has no costs."
        score = risk_score(mean, deviation, pool.risk_margin)
    return cards.crowded, -round(score), load, *tight, host.millicores_free


def target_load_score(load: float, target: float) -> float:
    """Scores a load: rising to 100 at the target, then falling from the target's value to 0."""
    if load <= target:
        return target + (100 - target) * load / target
    return max(target * (100 - load) / (100 - target), 0)


def risk_score(load: float, deviation: float, margin: float) -> float:
    """Scores a load and its deviation, higher where there is less risk of overload.

    Unlike Trimaran's, it goes on falling above full load, so that busy cards still differ.
    """
    return 100 - (load + min(margin * deviation, 100)) / 2


def _with_frame(cards: Sequence[Load], added: float) -> Load:
    """Returns the cards' mean load and its deviation, once the frame's load is added."""
    loads, deviations = zip(*cards, strict=True)
    return (sum(loads) + added) / len(loads), math.hypot(*deviations) / len(loads)
