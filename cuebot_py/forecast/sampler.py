"""Learns from the times that frames have taken, and draws the times of others.

The logarithm of a frame's time is the sum of its layer's level at that part of the range, the
slowness of its host, and luck. A level wanders along the range, as a random walk, about the
ups and downs of an earlier job's if there was one. Hosts of one hardware are nearly alike. Luck is
mostly small, and now and then makes a straggler. A frame that still runs counts as taking at least
its age, or the quick ones that end first would set the level.

It is a Gibbs sampler over all layers at once. Each state that it passes through is one way that
things could be, so the plays differ by what is not known as well as by luck.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

PARTS = 16
"""How many parts of a range have a level of their own."""

# The kinds of luck: none to speak of, a straggler, a far straggler, and a frame with little to do.
_OFFSETS = np.array([0, 0.6, 1.5, -1.5])
_WIDTHS = np.array([0, 0.4, 0.7, 1.2])
_SEEN_BEFORE = np.array([19, 0.6, 0.2, 0.2])
"""What is believed of those kinds at first, as if so many frames of each had been seen."""
_USUAL_SPREAD = 0.2
_LEAST_SPREAD = 0.005
_DRIFTS = np.array([0.02, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6])
"""The standard deviations that a level's change over a whole range may have."""
_DRIFTS_SEEN_BEFORE = np.array([[0.5, 0.5, 1, 1.5, 1.5, 0.7, 0.3], [1, 1.5, 1.5, 1, 0.5, 0.3, 0.2]])
_HARDWARE_SPREAD = 0.3
_HOST_SPREAD = 0.12
_VERSION_SPREAD = 0.35
"""How much a layer may differ from the same layer of an earlier job."""
_VERSIONS_TRIED = 8

_Z = np.linspace(-6, 36, 2000)
_RARITY = np.array([-math.log(math.erfc(z / math.sqrt(2)) / 2) for z in _Z])
"""Minus the logarithm of the chance that a standard normal value is above each of `_Z`."""


class Frames(NamedTuple):
    """Some frames: the index of each one's layer, its part of the range, and its host."""

    layers: Indices
    parts: Indices
    hosts: Indices


class Sampler:
    """One possible truth about the layers and the hardware, which `sweep` replaces by the next."""

    def __init__(
        self,
        seen: Frames,
        logs: Floats,
        is_running: NDArray[np.bool_],
        earlier: Indices,
        hardware: Indices,
        luck: np.random.Generator,
    ) -> None:
        """Each layer needs a frame that is not running.

        `earlier` has the layer whose ups and downs each layer follows, or -1. `hardware` has each
        host's.
        """
        layers, self._earlier = len(earlier), earlier
        self._seen, self._logs, self._luck = seen, logs, luck
        self._running, self._layers, ended = np.flatnonzero(is_running), layers, ~is_running
        self.centres = self._by_layer(logs * ended) / self._by_layer(ended)
        """The mean of each layer's finished frames."""
        self.slowness, self._hardware = np.zeros(len(hardware)), hardware
        self.of_hardware = np.zeros(hardware.max(initial=-1) + 1)
        """The slowness of a usual host of each hardware."""
        self._levels = np.repeat(self.centres[:, None], PARTS, axis=1)
        self._versions = np.zeros(layers)
        self._spreads = np.full(layers, _USUAL_SPREAD)
        self._chances = np.tile(_SEEN_BEFORE / _SEEN_BEFORE.sum(), (layers, 1))
        self._drifts_seen = np.zeros((2, len(_DRIFTS)))
        """How many layers have each drift: of those that follow no other, and of the rest."""

    def sweep(self) -> None:
        seen, running, logs = self._seen, self._running, self._logs.copy()
        means = self._levels[seen.layers, seen.parts] + self.slowness[seen.hosts]
        widths = np.hypot(self._spreads[:, None], _WIDTHS)[seen.layers]
        scores = ((logs - means)[:, None] - _OFFSETS) / widths
        kinds = self._choose(np.log(self._chances[seen.layers] / widths) - scores**2 / 2)
        of_running = Frames(*(each[running] for each in seen))
        logs[running], kinds[running] = self._above(of_running, logs[running])
        weights = widths[np.arange(len(kinds)), kinds] ** -2
        rest = logs - _OFFSETS[kinds] - means

        self._draw_luck(kinds, rest)
        rest += self.slowness[seen.hosts]
        self._draw_slowness(rest, weights)
        rest += self._levels[seen.layers, seen.parts] - self.slowness[seen.hosts]
        self._draw_levels(rest, weights)

    def draw_versions(self, borrowed: Indices, running: Frames, ages: Floats) -> None:
        """Draws how these layers differ from the earlier ones that were seen in their place.

        Only the logarithms of their running frames' ages say anything of that.
        """
        tried = self._luck.normal(0, _VERSION_SPREAD, (_VERSIONS_TRIED, len(borrowed)))
        log_odds = np.zeros_like(tried)
        for row, versions in enumerate(tried):
            self._versions[borrowed] = versions
            chances = self._chances[running.layers] * np.exp(-self._rarities(running, ages)[2])
            logs = np.log(chances.sum(axis=1) + 1e-300)
            log_odds[row] = np.bincount(running.layers, logs, self._layers)[borrowed]
        self._versions[borrowed] = tried[self._choose(log_odds.T), np.arange(len(borrowed))]

    def logs_of(self, layers: Indices, parts: Indices) -> Floats:
        """Draws frames that have yet to start. The slowness of their hosts is left to add."""
        passed = self._chances.cumsum(axis=1)[layers, :-1] < self._luck.random((len(layers), 1))
        kinds = passed.sum(axis=1)
        means = self._levels[layers, parts] + self._versions[layers] + _OFFSETS[kinds]
        return np.asarray(self._luck.normal(means, np.hypot(self._spreads[layers], _WIDTHS[kinds])))

    def logs_above(self, frames: Frames, ages: Floats) -> Floats:
        """Draws frames that are running, given the logarithms of their ages."""
        return self._above(frames, ages)[0]

    def _above(self, frames: Frames, least: Floats) -> tuple[Floats, Indices]:
        means, widths, rarities = self._rarities(frames, least)
        kinds = self._choose(np.log(self._chances[frames.layers]) - rarities)
        chosen = np.arange(len(kinds)), kinds
        scores = np.interp(rarities[chosen] + self._luck.exponential(size=len(kinds)), _RARITY, _Z)
        return np.maximum(means + _OFFSETS[kinds] + widths[chosen] * scores, least), kinds

    def _rarities(self, frames: Frames, least: Floats) -> tuple[Floats, Floats, Floats]:
        """Returns the frames' means and, by kind of luck, their widths and how rare `least` is."""
        layers, parts, hosts = frames
        means = self._levels[layers, parts] + self._versions[layers] + self.slowness[hosts]
        widths = np.hypot(self._spreads[layers, None], _WIDTHS)
        return means, widths, np.interp(((least - means)[:, None] - _OFFSETS) / widths, _Z, _RARITY)

    def _effects(
        self, indices: Indices, values: Floats, weights: Floats, count: int, spread: float
    ) -> Floats:
        """Draws what the values of each index have in common, which is believed to be near 0."""
        precisions = np.bincount(indices, weights, count) + spread**-2
        means = np.bincount(indices, values * weights, count) / precisions
        return self._luck.normal(means, precisions**-0.5)

    def _draw_slowness(self, values: Floats, weights: Floats) -> None:
        """Draws each hardware's from the means of its hosts, and then how each host differs."""
        hosts, hardware, count = self._seen.hosts, self._hardware, len(self._hardware)
        precisions = np.bincount(hosts, weights, count) + 1e-12
        means = np.bincount(hosts, values * weights, count) / precisions
        trust = 1 / (1 / precisions + _HOST_SPREAD**2)
        kinds = len(self.of_hardware)
        self.of_hardware = self._effects(hardware, means, trust, kinds, _HARDWARE_SPREAD)
        usual = self.of_hardware[hardware]
        self.slowness = usual + self._effects(
            hosts, values - usual[hosts], weights, count, _HOST_SPREAD
        )

    def _draw_luck(self, kinds: Indices, rest: Floats) -> None:
        """Draws each layer's spread and its chances of each kind, which lean on the farm's."""
        counts = np.stack([self._by_layer(kinds == kind) for kind in range(len(_OFFSETS))], axis=1)
        usual = self._luck.dirichlet(_SEEN_BEFORE + counts.sum(axis=0)) * _SEEN_BEFORE.sum()
        chances = self._luck.gamma(2 * usual + counts) + 1e-9
        self._chances = chances / chances.sum(axis=1, keepdims=True)
        typical = np.exp(np.log([*self._spreads, _USUAL_SPREAD]).mean())
        squares = self._by_layer((kinds == 0) * rest**2) + 2 * typical**2
        variances = squares / self._luck.chisquare(counts[:, 0] + 2)
        self._spreads = np.sqrt(variances).clip(_LEAST_SPREAD, 1)

    def _draw_levels(self, values: Floats, weights: Floats) -> None:
        """Runs a Kalman filter along the ranges for each drift, chooses one, and samples back."""
        layers, follows = self._layers, (self._earlier >= 0).astype(int)
        shapes = self._levels[self._earlier] * follows[:, None]
        shapes -= shapes.mean(axis=1, keepdims=True)
        values = values - shapes[self._seen.layers, self._seen.parts]
        cells = self._seen.parts * layers + self._seen.layers
        precisions = np.bincount(cells, weights, PARTS * layers).reshape(PARTS, -1, 1) + 1e-12
        sums = np.bincount(cells, values * weights, PARTS * layers).reshape(PARTS, -1, 1)
        steps = _DRIFTS**2 / PARTS
        means, variances = np.empty((2, PARTS, layers, len(_DRIFTS)))
        mean, variance = self.centres[:, None], np.full(len(_DRIFTS), 4.0)
        misfit = np.zeros((layers, len(_DRIFTS)))
        for part in range(PARTS):
            surprise = sums[part] / precisions[part] - mean
            doubt = variance + 1 / precisions[part]
            misfit += surprise**2 / doubt + np.log(doubt)
            gain = variance / doubt
            mean = means[part] = mean + gain * surprise
            variances[part] = gain / precisions[part]
            variance = variances[part] + steps
        usual = self._luck.gamma(_DRIFTS_SEEN_BEFORE + self._drifts_seen) + 1e-9
        drifts = self._choose(np.log(usual[follows]) - misfit / 2)
        self._drifts_seen[:] = 0
        np.add.at(self._drifts_seen, (follows, drifts), 1)

        chosen = slice(None), np.arange(layers), drifts
        means, variances = means[chosen], variances[chosen]
        pulls = variances / (variances + steps[drifts])
        pulls[-1] = 0
        drawn = self._luck.normal(means * (1 - pulls), np.sqrt(variances * (1 - pulls)))
        for part in reversed(range(PARTS - 1)):
            drawn[part] += pulls[part] * drawn[part + 1]
        self._levels = drawn.T + shapes

    def _choose(self, log_odds: Floats) -> Indices:
        """Chooses a column of each row."""
        chosen: Indices = (log_odds + self._luck.gumbel(size=log_odds.shape)).argmax(axis=1)
        return chosen

    def _by_layer(self, values: Floats | NDArray[np.bool_]) -> Floats:
        return np.bincount(self._seen.layers, values, self._layers).astype(float)
