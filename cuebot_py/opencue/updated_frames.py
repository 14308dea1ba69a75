"""The frames that have changed since CueGUI last asked.

The farm stores no time for a frame's change, so each call compares the job's states with those
that the last call saw. The first call about a job gives all its frames.
"""

import itertools
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa

from cuebot_py.core.chunks import Positions
from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, serves
from cuebot_py.opencue.frame_search import messages
from cuebot_py.opencue.frames import LARGEST_PAGE, live_of
from cuebot_py.opencue.jobs import job_id_of, job_with
from cuebot_py.opencue.layers import Part
from cuebot_py.service.service import Service
from cuebot_py.store import frame_queries

_FIELDS = """
    id state retry_count exit_status start_time stop_time max_rss used_memory last_resource
    max_gpu_memory used_gpu_memory
"""
_JOBS_KEPT = 500
_SLACK_SECONDS = 5
"""An attempt's time is its step's, which is committed later."""


class _Sightings:
    """The state of each frame of one layer, and when it was first seen in it."""

    def __init__(self, states: bytes, now: int) -> None:
        self._states = np.frombuffer(states, np.uint8)
        self._times = np.full(len(states), now, np.uint32)

    def changed_since(self, moment: int, states: bytes, now: int) -> Positions:
        earlier, self._states = self._states, np.frombuffer(states, np.uint8)
        if len(earlier) == len(states):
            self._times[earlier != self._states] = now
        else:  # the layer's frames have been edited
            self._times = np.full(len(states), now, np.uint32)
        return np.flatnonzero(self._times >= moment)


_sightings: dict[str, list[_Sightings]] = {}
"""By job, the one last asked about last."""


@serves("Job.GetUpdatedFrames")
async def get_updated_frames(service: Service, request: Any) -> Fields:
    job_id, now = await job_id_of(service, request.job), int(time.time())
    # Before the frames, since a client that hears of the job's end asks no more.
    state, live = (await job_with(service, job_id))["state"], live_of(service, job_id)
    states = live.states or await service.queries.search(frame_queries.stored_states, job_id)
    since = max(min(request.last_check, now) - _SLACK_SECONDS, 0)
    changed = _changed(job_id, states, since, now)
    names = {layer.name for layer in request.layer_filter.layers}

    def read(connection: sa.Connection) -> list[Fields]:
        layers = frame_queries.load_job(connection, job_id).layers
        ran = searches.ran_since(connection, job_id, datetime.fromtimestamp(since, UTC))
        moved = (
            (index, int(position))
            for index, positions in enumerate(changed)
            for position in positions[:LARGEST_PAGE]
        )
        parts = (Part(layers[index], position) for index, position in itertools.chain(ran, moved))
        wanted = dict.fromkeys(part for part in parts if not names or part.layer.spec.name in names)
        frames = messages(connection, [*wanted][:LARGEST_PAGE], live)
        return [{key: frame.get(key) for key in _FIELDS.split()} for frame in frames]

    frames = await service.queries.search(read)
    return {"state": state, "server_time": now, "updated_frames": {"updated_frames": frames}}


def _changed(job_id: str, states: Sequence[bytes], since: int, now: int) -> list[Positions]:
    """Returns the positions in each layer of the frames that have changed since then."""
    layers = _sightings.pop(job_id, None) or [_Sightings(each, now) for each in states]
    _sightings[job_id] = layers
    if len(_sightings) > _JOBS_KEPT:
        del _sightings[next(iter(_sightings))]
    return [layer.changed_since(since, its, now) for layer, its in zip(layers, states, strict=True)]
