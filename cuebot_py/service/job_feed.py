"""What one watcher of a job's frames has been sent, and so what to send it next.

States go as lists of frame numbers, so that killing 100,000 frames is one small message. The
figures of frames that have run follow in portions, those of changed frames first.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sqlalchemy as sa

from cuebot_py.core.jobs import FrameState, Job
from cuebot_py.dispatch.watchers import Changed
from cuebot_py.store import frame_queries, queries
from cuefarm.errors import pruned
from cuefarm.model.agent_messages import Readings
from cuefarm.model.records.changes import FramesInState, JobChanges
from cuefarm.model.records.jobs import LayerInfo

_PORTION = 1000
_RUNNING_PORTION = 200
"""Running frames whose usage is sent again, in turn, each time that it is due."""
_NO_STATE = 255

_Place = tuple[int, int]


class JobFeed:
    """Works out what one watcher of a job has yet to be told of its layers and frames."""

    def __init__(self, connection: sa.Connection, job_id: str) -> None:
        self._begin(connection, job_id)

    def _begin(self, connection: sa.Connection, job_id: str) -> None:
        self._job: Job = frame_queries.load_job(connection, job_id)
        self._edits = sum(layer.range_edits for layer in self._job.layers)
        self._numbers = [layer.chunks.numbers() for layer in self._job.layers]
        self._states: Sequence[bytes] = [bytes([_NO_STATE]) * len(each) for each in self._numbers]
        self._layers: dict[str, LayerInfo] = {}
        self._owed: deque[_Place] = deque(frame_queries.attempted(connection, job_id))
        self._running: Iterator[_Place] = iter(())

    @property
    def owes(self) -> bool:
        return bool(self._owed)

    def next(
        self,
        connection: sa.Connection,
        changed: Changed,
        usage_is_due: bool,
        readings: Mapping[str, Readings],
        states: Sequence[bytes] | None,
    ) -> tuple[JobChanges, Iterator[FramesInState]]:
        """Returns the watcher's next message, and apart from it the message's `states`.

        Those may name ten million frames, so they are made one at a time.

        `states` has each layer's, if the job is in memory.
        """
        job_id = self._job.id
        if not (found := queries.jobs_with(connection, [job_id])):
            raise pruned(job_id)
        if changed.jobs and self._edits != frame_queries.range_edits(connection, job_id):
            self._begin(connection, job_id)
        layers, earlier, snapshot = [], self._states, not self._layers
        if snapshot or changed.jobs:
            listed = frame_queries.list_layers(connection, job_id)
            layers = [each for each in listed if self._layers.get(each.name) != each]
            self._layers = {each.name: each for each in listed}
            self._states = frame_queries.present_states(connection, self._job.layers, states)
        self._owed.extendleft((i, at) for i, at in changed.frames if at < len(self._numbers[i]))
        # A snapshot is not kept waiting for figures.
        places = {
            self._owed.popleft() for _ in range(min(len(self._owed), 0 if snapshot else _PORTION))
        }
        if usage_is_due:
            places.update(self._next_running())
        selected = defaultdict(list)
        for index, position in sorted(places):
            selected[self._job.layers[index]].append(position)
        frames = frame_queries.frames_at(connection, selected, readings, self._states)
        ran = tuple(frame for frame in frames if frame.attempts)
        specs = (layer.spec for layer in self._job.layers if snapshot)
        tasks = {spec.name: spec.tasks for spec in specs if spec.tasks}
        changes = JobChanges(snapshot, found[0], tuple(layers), (), ran, tasks)
        return changes, self._moves(earlier, self._states)

    def _moves(self, earlier: Sequence[bytes], states: Sequence[bytes]) -> Iterator[FramesInState]:
        for layer, numbers, old, new in zip(
            self._job.layers, self._numbers, earlier, states, strict=True
        ):
            if old != new:
                codes = np.frombuffer(new, np.uint8)
                moved = codes != np.frombuffer(old, np.uint8)
                for code in np.flatnonzero(np.bincount(codes[moved])).tolist():
                    frames = tuple(numbers[moved & (codes == code)].tolist())
                    yield FramesInState(layer.spec.name, FrameState(code).word, frames)

    def _next_running(self) -> list[_Place]:
        if places := list(itertools.islice(self._running, _RUNNING_PORTION)):
            return places
        self._running = (
            (index, position)
            for index, states in enumerate(self._states)
            for position in np.flatnonzero(
                np.frombuffer(states, np.uint8) == FrameState.RUNNING
            ).tolist()
        )
        return list(itertools.islice(self._running, _RUNNING_PORTION))
