"""Sums the farm and its layers up, so that what the web page is sent is small at any size."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from cuebot_py.core.jobs import UNSTARTED, FrameState, Layer
from cuebot_py.store import tables as t
from cuebot_py.store.frame_queries import present_states
from cuebot_py.store.queries import fetch, listed
from cuebot_py.store.rows import Row
from cuefarm.values.units import MILLI

_MOST_CELLS = 500
_CELL_SIZES = [step * 10**power for power in range(5) for step in (1, 2, 5)]
_MOST_TELLING = [
    FrameState.DEAD,
    FrameState.HELD,
    FrameState.RUNNING,
    FrameState.WAITING,
    FrameState.STRANDED,
    FrameState.DEPEND,
    FrameState.EATEN,
    FrameState.SUCCEEDED,
]
_RANKS = np.array([_MOST_TELLING.index(state) for state in FrameState], np.uint8)


def frame_map(
    connection: sa.Connection,
    layer: Layer,
    first: int,
    last: int,
    states: Sequence[bytes] | None,
) -> Row:
    """Returns a layer's frames from `first` to `last`, as cells that each stand for `size` chunks.

    A cell is its lowest frame, its highest, and the most telling state among them. `telling` is
    the frame whose log someone most likely wants, if any has run.
    """
    codes = np.frombuffer(present_states(connection, [layer], states)[layer.index], np.uint8)
    lowest, highest = layer.chunks.bounds()
    order = np.argsort(lowest, kind="stable")
    # Chunks may interleave. Cells must not, or choosing one would show its neighbours' frames too.
    highest[order[:-1]] = np.minimum(highest[order[:-1]], lowest[order[1:]] - 1)
    chosen = order[(lowest[order] >= first) & (lowest[order] <= last)]
    numbers, ranks = lowest[chosen], _RANKS[codes[chosen]]
    size = next(each for each in _CELL_SIZES if each * _MOST_CELLS >= len(numbers))
    starts = np.arange(0, len(numbers), size)
    ends = np.minimum(starts + size, len(numbers)) - 1
    words = [_MOST_TELLING[rank].word for rank in np.minimum.reduceat(ranks, starts).tolist()]
    cells = list(zip(numbers[starts].tolist(), highest[chosen[ends]].tolist(), words, strict=True))
    have_run = np.flatnonzero(~np.isin(codes[chosen], [*UNSTARTED]))
    telling = int(numbers[have_run[ranks[have_run].argmin()]]) if len(have_run) else None
    return {"size": size, "cells": cells, "telling": telling}


def cards_by_model(connection: sa.Connection) -> list[Row]:
    """Counts each model's cards, those that can be given frames, and how many are booked."""
    card, host = t.cards.c, t.hosts.c
    in_service = sa.and_(
        host.state == "up", ~host.locked, host.fault.is_(None), ~card.locked, card.fault.is_(None)
    )
    query = (
        sa.select(card.model, sa.func.count().label("cards"))
        .add_columns(sa.func.count().filter(in_service).label("in_service"))
        .add_columns(_whole(card.gpu_milli_booked).label("booked"))
        .join_from(t.cards, t.hosts)
        .where(host.state != "removed", ~card.missing)
    )
    return fetch(connection, query.group_by(card.model).order_by(sa.desc("cards"), card.model))


def queue_by_show(connection: sa.Connection) -> list[Row]:
    """Counts each show's unfinished jobs, their frames, and what they have booked."""
    job, layer = t.job_progress.c, t.layer_progress.c

    def frames(*states: str) -> sa.ColumnElement[int]:
        counts = (sa.func.coalesce(layer.counts[each].as_integer(), 0) for each in states)
        of_job = sa.select(sa.func.sum(sum(counts))).where(layer.job_id == job.job_id)
        return sa.cast(sa.func.sum(of_job.scalar_subquery()), sa.BigInteger)

    query = (
        sa.select(t.jobs.c.show, sa.func.count().label("jobs"))
        .add_columns(sa.func.count().filter(job.late).label("late"))
        .add_columns(frames("running").label("running"))
        .add_columns(frames("waiting", "depend").label("waiting"))
        .add_columns(_whole(job.gpu_milli_held).label("gpus"))
        .add_columns(_whole(job.millicores_held).label("cores"))
        .join_from(t.jobs, t.job_progress)
        .where(listed(include_finished=False, since=None))
    )
    return fetch(connection, query.group_by(t.jobs.c.show).order_by(t.jobs.c.show))


def _whole(thousandths: sa.ColumnElement[int]) -> sa.ColumnElement[float]:
    return sa.cast(sa.func.sum(thousandths), sa.Double) / MILLI
