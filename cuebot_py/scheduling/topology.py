"""Finds which of a host's cards are best connected to each other."""

import functools
import itertools
from collections.abc import Iterable, Sequence

from cuebot_py.core.hosts import Card
from cuefarm.model.needs import FAR

_Distances = tuple[tuple[int, ...], ...]


def tightest_distance(cards: Sequence[Card], allowed: Iterable[object], count: int) -> int:
    """Returns the distance between the two furthest cards of the best set of `count`.

    `allowed` has a flag for each card.
    """
    candidates = list(itertools.compress(cards, allowed))
    if not any(card.distances for card in candidates):
        return FAR
    return _best(_distances(candidates), count)[0]


def best_connected(cards: Sequence[Card], count: int) -> Sequence[int]:
    """Returns the positions of the `count` cards that are closest to each other.

    Of sets that are as close, it prefers one that splits no group, and then the first.
    """
    if not any(card.distances for card in cards):
        return range(count)
    return _best(_distances(cards), count)[-1]


def _distances(cards: Sequence[Card]) -> _Distances:
    return _matrix(tuple((card.index, card.distances) for card in cards))


@functools.lru_cache(maxsize=4096)
def _matrix(cards: tuple[tuple[int, tuple[int, ...]], ...]) -> _Distances:
    return tuple(
        tuple(known[index] if index < len(known) else FAR for index, _ in cards)
        for _, known in cards
    )


@functools.lru_cache(maxsize=4096)
def _best(distances: _Distances, count: int) -> tuple[int, int, int, tuple[int, ...]]:
    """Returns the best set's costs, its greatest distance first, and then the set itself.

    It grows a set from every pair, since trying every set would be too slow for 16 cards.
    """
    everyone = range(len(distances))

    def grown(seed: tuple[int, ...]) -> tuple[int, ...]:
        chosen = list(seed)

        def reach(card: int) -> tuple[int, int]:
            steps = [distances[card][other] for other in chosen]
            return max(steps), sum(steps)

        while len(chosen) < count:
            chosen.append(min((card for card in everyone if card not in chosen), key=reach))
        return tuple(sorted(chosen))

    def cost(chosen: tuple[int, ...]) -> tuple[int, int, int, tuple[int, ...]]:
        within = [distances[a][b] for a, b in itertools.combinations(chosen, 2)]
        to_others = sum(distances[a][b] for a in chosen for b in everyone if b not in chosen)
        return max(within, default=0), sum(within), -to_others, chosen

    return min(map(cost, map(grown, itertools.combinations(everyone, min(count, 2)))))
