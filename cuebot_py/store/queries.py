"""Lists jobs, and has what all listings share. They read commits, and never wait for a step."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import aggregate_order_by

from cuebot_py.store import tables as t
from cuebot_py.store.restore import from_row
from cuebot_py.store.rows import Row, Rows
from cuefarm.errors import NotFound, Refused, suggestion
from cuefarm.model.needs import AUTO_SHARE, Needs
from cuefarm.model.records.jobs import FRAME_STATES, SHORT_ID, JobInfo
from cuefarm.values.units import whole_units

_ID_DIGITS = 32
_CANDIDATES = 5
_PORTION = 2000
"""Rows decoded at once, during which no other thread runs."""
_IN_THOUSANDTHS = {
    "cores_booked": "millicores_held",
    "gpus_booked": "gpu_milli_held",
    "max_cores": "max_millicores",
    "max_gpus": "max_gpu_milli",
    "min_cores": "min_millicores",
    "min_gpus": "min_gpu_milli",
}
_JOBS = t.jobs.join(t.job_progress)
_UNFINISHED = t.job_progress.c.finished_at.is_(None)
_JOB_INFOS = (
    sa.select(
        *t.jobs.c["id", "name", "show", "shot", "submitted_at", "metadata"],
        t.job_progress,
        t.jobs.c.owner.label("user"),
        sa.select(sa.func.jsonb_agg(t.layer_progress.c.counts))
        .where(t.layer_progress.c.job_id == t.jobs.c.id)
        .label("frames"),
        sa.select(sa.func.coalesce(sa.func.sum(t.picture_counts.c.bad), 0))
        .where(t.picture_counts.c.job_id == t.jobs.c.id)
        .label("bad_pictures"),
        sa.select(sa.func.max(t.layers.c.chunk) > 1)
        .where(t.layers.c.job_id == t.jobs.c.id)
        .label("chunked"),
    )
    .select_from(_JOBS)
    .order_by(t.jobs.c.sequence)
)


def among(column: sa.ColumnElement[Any], values: Collection[object]) -> sa.ColumnElement[bool]:
    """Returns `column IN values` as one parameter, however many values there are."""
    # Unlike `sa.any_`, this makes no cycle, which would keep the values until a collection.
    return column == sa.func.any(sa.literal(list(values), sa.ARRAY(column.type)))


def fetch(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    result = connection.execute(query)
    names = list(result.keys())
    return [
        dict(zip(names, row, strict=True)) for part in result.partitions(_PORTION) for row in part
    ]


def job_rows(
    connection: sa.Connection, ids: Sequence[str] | sa.Select[Any], *, frames: bool = True
) -> Rows:
    """Reads the rows from which `jobs_from` rebuilds these jobs."""
    tables = [
        t.job_progress,
        t.layers,
        t.layer_progress,
        t.dependencies,
        *([t.decisions, t.frames] if frames else []),
    ]
    keys = [t.jobs.c.id, *(table.c.job_id for table in tables)]
    return {k.table.name: fetch(connection, k.table.select().where(k.in_(ids))) for k in keys}


def settings_rows(connection: sa.Connection, kind: str | None = None) -> list[Row]:
    query = t.settings.select().where(t.settings.c.settings.is_not(None)).order_by("name")
    return fetch(connection, query if kind is None else query.where(t.settings.c.kind == kind))


def needs_row(needs: Needs) -> Row:
    """Returns the needs as a row, with cores and GPUs in the whole units that records use."""
    return asdict(needs) | {
        "cores": whole_units(needs.millicores),
        "gpus": needs.cards,
        "gpu_share": None if needs.gpu_milli == AUTO_SHARE else whole_units(needs.gpu_milli),
        "gpu_share_auto": needs.gpu_milli == AUTO_SHARE,
    }


def last_entry(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(t.history.c.number))) or 0


def find_job(connection: sa.Connection, id_or_name: str) -> str:
    """Returns the id of the job that a name, an id or the start of an id means.

    A name means the one unfinished job that has it, else the newest.
    """
    newest_first = sa.select(t.jobs.c.id).select_from(_JOBS).order_by(t.jobs.c.sequence.desc())
    named = newest_first.where(t.jobs.c.name == id_or_name)
    searches = [named.where(_UNFINISHED).limit(_CANDIDATES), named.limit(1)]
    digits = id_or_name.lower().replace("-", "")
    if re.fullmatch(rf"[0-9a-f]{{{SHORT_ID},{_ID_DIGITS}}}", digits):
        low, high = (digits.ljust(_ID_DIGITS, filler) for filler in "0f")
        searches.insert(0, newest_first.where(t.jobs.c.id.between(low, high)).limit(_CANDIDATES))
    for search in searches:
        ids: Sequence[str] = connection.scalars(search).all()
        if len(ids) > 1:
            raise Refused(f"Several jobs match {id_or_name!r}. Give an id: {', '.join(ids)}.")
        if ids:
            return ids[0]
    recent = connection.scalars(newest_first.with_only_columns(t.jobs.c.name).limit(500))
    remedy = suggestion(id_or_name, recent, "`cuefarm jobs --all` lists them.")
    raise NotFound(f"There is no job {id_or_name!r}. {remedy}")


def owner_of(connection: sa.Connection, job_id: str) -> str | None:
    owner: str | None = connection.scalar(sa.select(t.jobs.c.owner).where(t.jobs.c.id == job_id))
    return owner


def get_job(connection: sa.Connection, id_or_name: str) -> JobInfo:
    return jobs_where(connection, t.jobs.c.id == find_job(connection, id_or_name))[0]


def listed(include_finished: bool, since: datetime | None) -> sa.ColumnElement[bool]:
    """Returns the condition for jobs to list: all, or those unfinished or finished since then."""
    lately = sa.false() if since is None else t.job_progress.c.finished_at >= since
    return sa.true() if include_finished else _UNFINISHED | lately


def with_ids(ids: Collection[str]) -> sa.ColumnElement[bool]:
    return among(t.jobs.c.id, ids)


def job_versions(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> dict[str, str]:
    """Returns a version for each job by its id, oldest job first.

    Whatever changes a job rewrites its progress row, which gives it a new version.
    """
    # The epoch is part of it, since a database that has lost commits reuses transaction numbers.
    epoch = sa.select(t.leader.c.epoch).scalar_subquery()
    pair = sa.func.concat(t.jobs.c.id, " ", epoch, ".", sa.literal_column("job_progress.xmin"))
    # They come as one text, since ten thousand rows would cost more than the rest of a listing.
    text = sa.func.string_agg(pair, aggregate_order_by(sa.literal(" "), t.jobs.c.sequence))
    words = (connection.scalar(sa.select(text).select_from(_JOBS).where(condition)) or "").split()
    return dict(zip(words[::2], words[1::2], strict=True))


def jobs_with(connection: sa.Connection, ids: Collection[str]) -> list[JobInfo]:
    return jobs_where(connection, with_ids(ids)) if ids else []


def jobs_where(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[JobInfo]:
    rows = fetch(connection, _JOB_INFOS.where(condition))
    for row in rows:
        total = dict.fromkeys(FRAME_STATES, 0)
        for of_layer in row["frames"]:
            for state, count in of_layer.items():
                total[state] += count
        row["frames"] = total
        if row["finished_at"] and row["due"]:
            row["late"] = row["finished_at"] > row["due"]
        elif row["paused"] or row["parked"]:  # which its forecast may not yet know
            row["expected_at"] = None
        for name, column in _IN_THOUSANDTHS.items():
            row[name] = whole_units(row[column])
    return [from_row(JobInfo, row) for row in rows]
