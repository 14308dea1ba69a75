"""Reads jobs and frames a page at a time. A cursor says where the next page begins."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import sqlalchemy as sa

from cuebot_py.core.jobs import FrameState, Layer
from cuebot_py.store import tables as t
from cuebot_py.store.frame_queries import Selection, frames_at, present_states
from cuebot_py.store.queries import among, jobs_with, listed
from cuefarm.model.agent_messages import Readings
from cuefarm.model.job_filter import JobFilter
from cuefarm.model.records.frames import FrameInfo
from cuefarm.model.records.jobs import JobInfo

_T = TypeVar("_T")

_FILTERED = {
    "user": t.jobs.c.owner,
    "show": t.jobs.c.show,
    "shot": t.jobs.c.shot,
    "state": t.job_progress.c.state,
}
_SEARCHED = t.jobs.c["name", "show", "shot", "owner"]


@dataclass(frozen=True, slots=True)
class Page(Generic[_T]):
    """A part of a listing."""

    items: Sequence[_T]
    next: int | None
    """The cursor of the next page, if there is one."""


@dataclass(frozen=True, slots=True)
class JobSearch:
    """Which jobs to list, and in which order."""

    filter: JobFilter
    words: str = ""
    """Each must be in the job's name, show, shot or user, in any letter case."""
    include_finished: bool = False
    newest_first: bool = False


def page_of(items: Sequence[_T], cursor: int | None, limit: int) -> Page[_T]:
    """Cuts a page out of a whole listing."""
    end = (cursor or 0) + limit
    return Page(items[end - limit : end], end if end < len(items) else None)


def page_of_jobs(
    connection: sa.Connection, search: JobSearch, cursor: int | None, limit: int
) -> Page[JobInfo]:
    """The cursor is a job's place in the order of submission, so new jobs shift no page."""
    chosen, place = search.filter, t.jobs.c.sequence
    query = sa.select(t.jobs.c.id, place).join_from(t.jobs, t.job_progress)
    query = query.where(
        listed(search.include_finished or chosen.names_finished_state, None),
        *(among(_FILTERED[key], values) for key, values in chosen.allowed.items()),
    )
    if chosen.metadata:
        query = query.where(t.jobs.c.metadata.contains(chosen.metadata))
    for word in search.words.split():
        query = query.where(sa.func.concat_ws(" ", *_SEARCHED).icontains(word, autoescape=True))
    if cursor is not None:
        query = query.where(place <= cursor if search.newest_first else place >= cursor)
    query = query.order_by(place.desc() if search.newest_first else place).limit(limit + 1)
    found = connection.execute(query).all()
    jobs = jobs_with(connection, [each.id for each in found[:limit]])
    following = found[limit].sequence if found[limit:] else None
    return Page(jobs[::-1] if search.newest_first else jobs, following)


def page_of_frames(
    connection: sa.Connection,
    selected: Selection,
    words: Collection[str],
    readings: Mapping[str, Readings],
    states: Sequence[bytes] | None,
    cursor: int | None,
    limit: int,
) -> Page[FrameInfo]:
    """Lists those of the selected frames that are in one of these states, or with none, all.

    The cursor counts every selected frame, so a frame that changes its state shifts no page.
    """
    states = present_states(connection, selected, states)
    codes = [state for state in FrameState if not words or state.word in words]
    on_page: dict[Layer, list[int]] = {}
    passed, room, following = 0, limit, None
    for layer, listing in selected.items():
        positions = np.asarray(listing, np.int64)
        its_states = np.frombuffer(states[layer.index], np.uint8)[positions]
        places = np.flatnonzero(np.isin(its_states, codes))
        places = places[places + passed >= (cursor or 0)]
        if taken := positions[places[:room]].tolist():
            on_page[layer] = taken
        if len(places) > room:
            following = passed + int(places[room])
            break
        passed, room = passed + len(positions), room - len(taken)
    return Page(list(frames_at(connection, on_page, readings, states)), following)
