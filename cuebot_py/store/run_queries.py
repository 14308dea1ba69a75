"""Reads what a forecast starts from: a copy of the farm, and how long frames have taken."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Layer
from cuebot_py.store import tables as t
from cuebot_py.store.queries import among, fetch
from cuebot_py.store.restore import FRAME_GROUPS, restore_farm
from cuebot_py.store.rows import Rows
from cuebot_py.store.writer import farm_rows

WHOLE = 65_536
_SCATTER = 40_503
"""`WHOLE` over the golden ratio, which spreads a sample evenly and follows no step of a range."""
_SAMPLED_IN_ALL = 30_000
_FEWEST, _MOST = 20, 400
"""How many of one layer's finished frames are read."""
_WASTED = ("failed", "lost", "evicted")


class Runs(NamedTuple):
    """The attempts that have ended on a sample of a layer's frames."""

    frames: Sequence[int]
    seconds: Sequence[float]
    hosts: Sequence[str]
    """Of each success: its frame's number, how long it had its booking, and where."""
    failures: int = 0
    failed_seconds: float = 0
    part: int = WHOLE
    """How much of the layer the sample is, out of `WHOLE`."""
    earlier_chunk: int | None = None
    """If they are from a like layer of an earlier job, its chunk."""
    earlier: "Runs | None" = None
    """Beside a layer's own, those of such a layer, which show the heavy parts of the range."""


def is_sampled(position: Any, part: Any) -> Any:
    """Returns whether a frame is in its layer's sample, for numbers or for SQL."""
    return position * _SCATTER % WHOLE < part


def read_farm(connection: sa.Connection) -> Farm:
    """Reads a farm whose frames have their states, but no counts of their attempts."""
    saved: Rows = farm_rows(connection, frames=False) | {"receipts": []}
    ids = [row["id"] for row in saved["jobs"]]
    alike = t.frames.c["job_id", "layer_index", "state", "decisions"]
    groups = sa.select(*alike, sa.func.array_agg(t.frames.c.position).label("positions"))
    saved[FRAME_GROUPS] = fetch(connection, groups.where(among(alike[0], ids)).group_by(*alike))
    saved["decisions"] = fetch(
        connection, t.decisions.select().where(among(t.decisions.c.job_id, ids))
    )
    return restore_farm(saved, 0, 0)


def read_runs(connection: sa.Connection, layers: Collection[Layer]) -> dict[Layer, Runs]:
    """Reads each layer's runs, and an earlier job's. Where none has succeeded, those stand in."""
    own = {
        x: _Source(x.job.id, x.index, x.lessons.successes) for x in layers if x.lessons.successes
    }
    earlier = _earlier(connection, layers)
    sources = [*own.values(), *earlier.values()]
    most = min(max(_SAMPLED_IN_ALL // (len(sources) or 1), _FEWEST), _MOST)
    parts = {each[:2]: min(WHOLE * most // each.successes + 1, WHOLE) for each in sources}
    found = _sample(connection, parts)
    runs = {
        layer: found[source[:2]]._replace(earlier_chunk=source.chunk)
        for layer, source in earlier.items()
        if source[:2] in found
    }
    return runs | {
        layer: found[source[:2]]._replace(earlier=runs.get(layer))
        for layer, source in own.items()
        if source[:2] in found
    }


class _Source(NamedTuple):
    """The layer whose runs are read."""

    job_id: str
    layer_index: int
    successes: int
    chunk: int | None = None


def _earlier(connection: sa.Connection, layers: Collection[Layer]) -> dict[Layer, _Source]:
    """Finds for each layer the newest of its show, shot and name in another job that has run.

    Where a job has no shot its name stands in, or all of a show's loose jobs would be alike.
    """
    jobs, successes = t.jobs.c, t.layer_progress.c.lessons["successes"].as_integer()
    likeness = jobs.show, sa.func.coalesce(jobs.shot, jobs.name), t.layers.c.name
    keys = {x: (x.job.spec.show, x.job.spec.shot or x.job.spec.name, x.spec.name) for x in layers}
    # One that has finished comes first, since it has seen its whole range.
    order = t.job_progress.c.finished_at.is_(None), jobs.sequence.desc()
    place = sa.func.row_number().over(partition_by=likeness, order_by=order).label("place")
    alike = (
        sa.select(place, *likeness, jobs.id, t.layers.c.layer_index, successes, t.layers.c.chunk)
        .select_from(t.jobs.join(t.job_progress).join(t.layers).join(t.layer_progress))
        .where(successes > 0, among(likeness[1], {key[1] for key in keys.values()}))
        .subquery()
    )
    firsts = connection.execute(sa.select(*alike.c[1:]).where(alike.c.place == 1))
    found = {tuple(row[:3]): _Source(*row[3:]) for row in firsts}
    return {x: found[key] for x, key in keys.items() if key in found and found[key][0] != x.job.id}


def _sample(
    connection: sa.Connection, parts: dict[tuple[str, int], int]
) -> dict[tuple[str, int], Runs]:
    if not parts:
        return {}
    a = t.attempts.c
    columns = [*zip(*parts, strict=True), parts.values()]
    types = a.job_id.type, sa.Integer(), sa.Integer()
    arrays = (sa.cast([*x], sa.ARRAY(kind)) for x, kind in zip(columns, types, strict=True))
    wanted = sa.func.unnest(*arrays).table_valued("job_id", "layer_index", "part").render_derived()
    seconds = sa.func.date_part("epoch", a.ended_at - a.started_at) - sa.func.coalesce(
        a.parked_seconds, 0
    )
    # A success has a reason only if something was odd, as when it was skipped.
    is_good, is_wasted = (a.outcome == "succeeded") & a.reason.is_(None), a.outcome.in_(_WASTED)
    key = a.job_id, a.layer_index, wanted.c.part
    query = (
        sa.select(*key)
        .add_columns(*(sa.func.array_agg(x).filter(is_good) for x in (a.frame, seconds, a.host)))
        .add_columns(sa.func.count().filter(is_wasted), sa.func.sum(seconds).filter(is_wasted))
        .where(a.job_id == wanted.c.job_id, a.layer_index == wanted.c.layer_index, a.position >= 0)
        .where(is_sampled(sa.cast(a.position, sa.BigInteger), wanted.c.part))
        .group_by(*key)
    )
    return {
        (job_id, index): Runs(frames, times, hosts, failures, wasted or 0, part)
        for job_id, index, part, frames, times, hosts, failures, wasted in connection.execute(query)
        if frames
    }
