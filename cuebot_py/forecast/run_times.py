"""Gathers what is known of each layer's run times, and draws how long its frames will take."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host
from cuebot_py.core.jobs import Attempt, Layer
from cuebot_py.forecast.sampler import PARTS, Floats, Frames, Indices, Sampler
from cuebot_py.store.run_queries import WHOLE, Runs, is_sampled
from cuefarm.values.units import MAX_SECONDS

_LEAST_SECONDS = 0.001
_TELLING_PROGRESS = 0.1
"""Below this, a frame's progress says more of its loading than of its length."""
_PROGRESS_SPREAD = 0.25
_GUESSED_SECONDS = 600
"""For a frame on a farm where none has finished."""
_SETTLING_WORK = 600_000
"""The sweeps before the first draw, times the frames that are learned from."""


def hardware_of(host: Host, on_cards: bool) -> Hashable:
    """Returns what hosts share if they should be as fast: their cards, or else their size."""
    models = tuple(sorted({card.model for card in host.cards.values() if not card.missing}))
    return models if on_cards else (host.millicores.offered, memory_class(host), models)


def memory_class(host: Host) -> int:
    """Returns a number that hosts of one nominal memory share, though they differ a little."""
    return round(math.log2(host.memory_mib.offered + 1) * 4)


def parts_of(layer: Layer, positions: Indices) -> Indices:
    return positions * PARTS // len(layer.chunks)


class RunTimes:
    """Draws run times. `advance` moves on to another truth about the layers and the hardware."""

    def __init__(
        self,
        farm: Farm,
        layers: Sequence[Layer],
        runs: Mapping[Layer, Runs],
        running: Sequence[Attempt],
        progress: Mapping[str, float],
    ) -> None:
        self._luck = np.random.default_rng(0)  # so that a farm in one state has one forecast
        kinds: dict[Hashable, int] = {}
        keys = [(name, on_cards) for name in farm.hosts for on_cards in (False, True)]
        self.hosts = {key: index for index, key in enumerate(keys)}
        """An index for each host's cores, and one for its cards."""
        self.hardware = [
            kinds.setdefault(hardware_of(farm.hosts[name], on_cards), len(kinds))
            for name, on_cards in keys
        ]
        """By that index."""
        told = {x: p for x in running if (p := progress.get(x.id, 0)) >= _TELLING_PROGRESS}
        telling = dict.fromkeys(attempt.layer for attempt in told)
        runs = {x: its for x, its in runs.items() if not (its.earlier_chunk and x in telling)}
        self.timed = dict.fromkeys(runs) | telling
        """The layers that have times to go by. The others' are guessed."""
        self.borrowed = {x: None for x, its_runs in runs.items() if its_runs.earlier_chunk}
        """Those of them that go by an earlier job's."""
        self.indices = {x: index for index, x in enumerate(self.timed | dict.fromkeys(layers))}

        self._ages = np.array([max(x.seconds_run(farm.now), _LEAST_SECONDS) for x in running])
        self._sizes = np.array([len(x.layer.chunks[x.position]) for x in running])
        self._progress = np.array([told.get(x, 0.0) for x in running])
        self._running = self._frames_of(running)
        self._borrowed = np.array([self.indices[layer] for layer in self.borrowed], np.int64)
        self._is_borrowing = np.isin(self._running.layers, self._borrowed)
        self._sampler = self._learn(runs, running)
        self._guesses = self._guess()
        self._failures = np.array([_failures_of(x, runs.get(x)) for x in self.indices]).reshape(
            -1, 4
        )
        self._guessed = self._failing = np.zeros(0)

    def advance(self) -> tuple[Floats, Floats]:
        """Moves on to the next truth, and returns how long each host and each hardware takes."""
        for _ in range(self._sweeps_between):
            self._sampler.sweep()
        running = Frames(*(each[self._is_borrowing] for each in self._running))
        ages = np.log(self._ages / self._sizes)[self._is_borrowing]
        self._sampler.draw_versions(self._borrowed, running, ages)
        self._guessed = self._luck.normal(*self._guesses)
        self._failing = self._luck.beta(self._failures[:, 0] + 0.05, self._failures[:, 1] + 5)
        return np.exp(self._sampler.slowness), np.exp(self._sampler.of_hardware)

    def of_unstarted(self, layers: Indices, parts: Indices) -> Floats:
        """Draws the seconds of single frames, with their failures. Hosts are left to allow for."""
        is_timed = layers < len(self.timed)
        logs = self._guessed[layers]
        logs[is_timed] = self._sampler.logs_of(layers[is_timed], parts[is_timed])
        failures = self._luck.geometric(1 - self._failing[layers]) - 1
        _, _, cost, retries = self._failures[layers].T
        return np.asarray(_seconds(logs) * (1 + np.minimum(failures, retries) * cost))

    def of_running(self) -> Floats:
        """Draws the seconds that each running attempt's frame still needs."""
        layers, ages, progress = self._running.layers, self._ages, self._progress
        is_timed, least = layers < len(self.timed), np.log(ages / self._sizes)
        logs = np.maximum(self._guessed[layers], least + self._luck.exponential(0.3, len(ages)))
        timed = Frames(*(each[is_timed] for each in self._running))
        logs[is_timed] = self._sampler.logs_above(timed, least[is_timed])
        by_progress = ages * (1 / progress.clip(_TELLING_PROGRESS) - 1)
        by_progress *= self._luck.lognormal(0, _PROGRESS_SPREAD, len(ages))
        left = np.where(progress, by_progress, (_seconds(logs) * self._sizes - ages).clip(0))
        fails = self._luck.random(len(ages)) < self._failing[layers] * left / (left + ages)
        # A frame that fails does so halfway through what is left, and starts again.
        return np.asarray(np.where(fails, left / 2 + left + ages, left))

    def _frames_of(self, attempts: Sequence[Attempt]) -> Frames:
        figures = [
            (
                self.indices[x.layer],
                x.position * PARTS // len(x.layer.chunks),
                self.hosts[x.host.name, bool(x.booking.claims)],
            )
            for x in attempts
        ]
        return Frames(*np.array(figures, np.int64).reshape(-1, 3).T)

    def _learn(self, runs: Mapping[Layer, Runs], running: Sequence[Attempt]) -> Sampler:
        """Returns a sampler that has settled, on the finished frames and the running ones."""
        # Frames that run for long are more often seen running, so both kinds are sampled alike.
        parts = [x.part if (x := runs.get(each.layer)) else WHOLE for each in running]
        counts = is_sampled(np.array([x.position for x in running], np.int64), np.array(parts))
        counts &= (self._running.layers < len(self.timed)) & ~self._is_borrowing
        whole = self._ages / np.where(self._progress, self._progress, 1) / self._sizes
        columns = [[each[counts] for each in (*self._running, np.log(whole), self._progress == 0)]]
        earlier, of_runs = [-1] * len(self.timed), [(self.indices[x], x, runs[x]) for x in runs]
        for index, layer, its_runs in of_runs[:]:
            if its_runs.earlier:
                earlier[index] = len(earlier)
                of_runs.append((len(earlier), layer, its_runs.earlier))
                earlier.append(-1)
        for index, layer, its_runs in of_runs:
            positions, seconds = _per_frame(layer, its_runs)
            on_cards, count = layer.spec.cards > 0, len(positions)
            hosts = np.array([self.hosts[host, on_cards] for host in its_runs.hosts])
            seen = np.full(count, index), parts_of(layer, positions), hosts
            columns.append([*seen, np.log(seconds.clip(_LEAST_SECONDS)), np.zeros(count, bool)])
        *frames, logs, is_running = map(np.concatenate, zip(*columns, strict=True))
        hardware = np.array(self.hardware, np.int64)
        sampler = Sampler(
            Frames(*frames), logs, is_running, np.array(earlier, np.int64), hardware, self._luck
        )
        sweeps = min(max(_SETTLING_WORK // (len(logs) + PARTS * len(self.timed) + 1), 10), 60)
        self._sweeps_between = max(sweeps // 20, 1)
        for _ in range(sweeps):
            sampler.sweep()
        return sampler

    def _guess(self) -> tuple[Floats, Floats]:
        """Returns the mean and the spread of a guess for each layer, from its nearest kin."""
        kin = defaultdict[Hashable, list[float]](list)
        for layer, centre in zip(self.timed, self._sampler.centres.tolist(), strict=False):
            for key, _ in _kin_of(layer):
                kin[key].append(centre)
        means = {None: math.log(_GUESSED_SECONDS)} | {x: statistics.fmean(kin[x]) for x in kin}
        guesses = [
            next((means[key], spread) for key, spread in _kin_of(layer) if key in means)
            for layer in self.indices
        ]
        centres, spreads = np.array(guesses).reshape(-1, 2).T
        # Frames that still run show that the layer's are no quicker than that.
        np.maximum.at(centres, self._running.layers, np.log(self._ages / self._sizes))
        return centres, spreads


def _kin_of(layer: Layer) -> list[tuple[Hashable, float]]:
    """Returns keys that a layer shares with others, nearest first, and how far such layers differ.

    They are its sweep, its name in other jobs, its job, and the whole farm.
    """
    spec = layer.spec
    sweep = [((layer.job, spec.group), 0.4)] if spec.group else []
    return [*sweep, ((spec.name, spec.cards > 0), 0.7), (layer.job, 1.0), (None, 1.0)]


def _per_frame(layer: Layer, runs: Runs) -> tuple[Indices, Floats]:
    """Returns the layer's positions that are nearest to the runs, and their seconds per frame."""
    numbers = layer.chunks.numbers()
    order = np.argsort(numbers, kind="stable")
    positions = order[np.searchsorted(numbers[order], runs.frames).clip(max=len(order) - 1)]
    return positions, np.array(runs.seconds) / (
        runs.earlier_chunk or layer.chunks.sizes()[positions]
    )


def _failures_of(layer: Layer, runs: Runs | None) -> tuple[float, float, float, float]:
    """Returns the failures, the successes, a failure's time over a success's, and the retries."""
    if not (runs and runs.failures):
        return 0, len(runs.frames) if runs else 0, 0.5, layer.spec.retries
    usual = max(statistics.fmean(runs.seconds), _LEAST_SECONDS)
    cost = max(runs.failed_seconds, 0) / runs.failures / usual
    return runs.failures, len(runs.frames), cost, max(layer.spec.retries, 1)


def _seconds(logs: Floats) -> Floats:
    return np.asarray(np.exp(logs.clip(max=math.log(MAX_SECONDS))))
