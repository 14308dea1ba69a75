"""The placement policies. Each is a list of costs, of which a later one breaks an earlier's ties.

`target-load` and `risk-balance` take their formulas from Trimaran's TargetLoadPacking and
LoadVariationRiskBalancing, in the Kubernetes scheduler-plugins project.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuebot_py.scheduling.options import Options
from cuebot_py.scheduling.packing import Mix, room
from cuebot_py.scheduling.table import Reals
from cuefarm.records import PoolInfo

Cost = Callable[[Options], NDArray[Any]]

_SIZE_STEP = 1.15
_CROWDED = 4
"""One part in this."""


def target_load_score(load: Reals, target: float) -> Reals:
    """Rises to 100 at the target, then drops to the target's value and falls to 0."""
    below = target + (100 - target) * load / target
    above = target * (100 - load) / (100 - target)
    return np.where(load <= target, below, np.maximum(above, 0))


def risk_score(load: Reals, deviation: Reals, margin: float) -> Reals:
    """Unlike Trimaran's, it goes on falling above full load, so that busy cards still differ."""
    return 100 - (load + np.minimum(margin * deviation, 100)) / 2


@dataclass(frozen=True, slots=True)
class Judge:
    pool: PoolInfo
    mix: Mix
    by_host: bool
    """Whether loads are those of whole hosts, or only of the cards that the frame would get."""

    def costs(self, policy: str, on_cards: bool) -> Iterator[Cost]:
        if on_cards:
            yield _crowded
        if policy == "spread":
            if on_cards:
                yield from (_minus(_share_of_host_free), _minus(_card_room), self._card_load)
            yield _minus(_share_of_cores_free)
            return
        if on_cards and policy == "target-load":
            yield from (_minus(self._target_load), self._card_load)
        elif on_cards and policy == "risk-balance":
            yield from (_minus(self._risk), self._card_load)
        # Small cards first, and idle cards' hosts last, keep the scarce ones for those in need.
        yield from (self.mix.loss, _card_memory, _host_room, _card_room, self._card_load)
        yield _cores_free

    def _card_load(self, options: Options) -> Reals:
        """In whole percent, so that noise leaves a tie to be broken by what follows."""
        load, _ = options.view.table.loads(options.view)
        total: Reals = load[options.cards, options.hosts].sum(axis=0)
        return total.round()

    def _target_load(self, options: Options) -> Reals:
        return target_load_score(self._with_frame(options)[0], self.pool.target_load).round()

    def _risk(self, options: Options) -> Reals:
        return risk_score(*self._with_frame(options), self.pool.risk_margin).round()

    def _with_frame(self, options: Options) -> tuple[Reals, Reals]:
        """The mean load once the frame runs, and its deviation."""
        view, added = options.view, options.milli() / 10 * len(options.cards)
        load, deviation = view.table.loads(view)
        if self.by_host:
            count = view.cards.present.sum(axis=0)[options.hosts]
            load, deviation = load[:, options.hosts], deviation[:, options.hosts]
        else:
            count, chosen = len(options.cards), (options.cards, options.hosts)
            load, deviation = load[chosen], deviation[chosen]
        return (load.sum(axis=0) + added) / count, np.sqrt((deviation**2).sum(axis=0)) / count


def _minus(cost: Cost) -> Cost:
    return lambda options: -cost(options)


def _card_memory(options: Options) -> Any:
    """In steps from the smallest, since cards that are sold as one size differ a little."""
    sizes = options.view.cards.memory_mib[options.cards, options.hosts].sum(axis=0) + 1
    return np.log(sizes / sizes.min()) // np.log(_SIZE_STEP)


def _crowded(options: Options) -> Any:
    """A program outside the farm has a good part of the card, and may want more."""
    cards, chosen = options.view.cards, (options.cards, options.hosts)
    return (cards.memory_unbooked[chosen] * _CROWDED > cards.memory_mib[chosen]).sum(axis=0)


def _card_room(options: Options) -> Any:
    return room(options.view)[options.cards, options.hosts].sum(axis=0)


def _host_room(options: Options) -> Any:
    return room(options.view).sum(axis=0)[options.hosts]


def _share_of_host_free(options: Options) -> Any:
    return _host_room(options) / options.view.cards.present.sum(axis=0)[options.hosts]


def _cores_free(options: Options) -> Any:
    return options.view.hosts.millicores_free[options.hosts]


def _share_of_cores_free(options: Options) -> Any:
    return _cores_free(options) / options.view.hosts.millicores[options.hosts]
