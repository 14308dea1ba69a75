"""OpenCue's searches, and the figures that its messages have and the native records lack."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from cuebot_py.store import tables as t
from cuebot_py.store.attempt_queries import ATTEMPT_COLUMNS
from cuebot_py.store.queries import among, fetch, jobs_where
from cuebot_py.store.rows import Row
from cuefarm.errors import InvalidInput, NotFound
from cuefarm.model.records.jobs import JobInfo
from cuefarm.values.checks import check_text
from cuefarm.values.units import MILLI

_Condition = sa.ColumnElement[bool]
_PROGRESS, _ATTEMPTS = t.job_progress.c, t.attempts.c
_LATER = t.jobs.alias("later").c
_SUPERSEDED = sa.exists().where(_LATER.name == t.jobs.c.name, _LATER.sequence > t.jobs.c.sequence)
PENDING = _PROGRESS.finished_at.is_(None) | (
    t.jobs.c.opencue & (_PROGRESS.state == "failed") & ~_SUPERSEDED
)
"""Dead frames keep a job of OpenCue's in its clients' lists, until its name is used again."""
_CARDS = sa.select(sa.func.count()).where(t.claims.c.attempt_id == _ATTEMPTS.id).scalar_subquery()
_COMMENT = t.history.c.kind == "comment"


class FoundJob(NamedTuple):
    """A job, with what OpenCue's message says of it besides."""

    info: JobInfo
    is_pending: bool
    is_paused: bool
    layers: int
    has_comment: bool
    opencue: bool
    log_root: str
    spent: Row


def find_jobs(connection: sa.Connection, condition: _Condition) -> list[FoundJob]:
    infos = {job.id: job for job in jobs_where(connection, condition)}
    of_job = _ATTEMPTS.job_id == t.jobs.c.id
    commonest_root = sa.select(sa.func.mode().within_group(t.hosts.c.log_root))
    query = sa.select(
        t.jobs.c.id,
        PENDING,
        _PROGRESS.paused,
        sa.select(sa.func.count()).where(t.layers.c.job_id == t.jobs.c.id).scalar_subquery(),
        sa.exists().where(t.history.c.job_id == t.jobs.c.id, _COMMENT),
        t.jobs.c.opencue,
        sa.func.coalesce(
            sa.select(_ATTEMPTS.log_root).where(of_job).limit(1).scalar_subquery(),
            commonest_root.scalar_subquery(),
            "",
        ),
    )
    query = query.join_from(t.jobs, t.job_progress).where(among(t.jobs.c.id, infos))
    spent = spent_by(connection, _ATTEMPTS.job_id, infos)
    return [
        FoundJob._make([infos[id], *rest, spent.get(id, {})])
        for id, *rest in connection.execute(query.order_by(*t.jobs.c["name", "sequence"]))
    ]


def jobs_matching(connection: sa.Connection, criteria: Any) -> _Condition:
    jobs = t.jobs.c
    exact = {"ids": sa.cast(jobs.id, sa.Text), "users": jobs.owner}
    exact |= {"shots": jobs.shot, "shows": jobs.show}
    return sa.and_(
        sa.true() if criteria.include_finished else PENDING,
        *(_any_of(column, getattr(criteria, field)) for field, column in exact.items()),
        _names_like(connection, jobs.name, criteria.jobs, criteria),
    )


def pending_jobs_of(connection: sa.Connection, show: str) -> list[FoundJob]:
    return find_jobs(connection, PENDING & (t.jobs.c.show == check_text(show, "show")))


def pending_job(connection: sa.Connection, name: str) -> str | None:
    """Returns the id of the newest pending job of this name."""
    names = check_text(name, "job"), name.lower()
    query = sa.select(t.jobs.c.id).join_from(t.jobs, t.job_progress)
    query = query.where(PENDING, t.jobs.c.name.in_(names)).order_by(t.jobs.c.sequence.desc())
    id: str | None = connection.scalar(query.limit(1))
    return id


def require_pending_job(connection: sa.Connection, name: str) -> str:
    if id := pending_job(connection, name):
        return id
    raise NotFound(f"There is no pending job {name!r}.")


def host_names(connection: sa.Connection, criteria: Any) -> set[str]:
    name = t.hosts.c.name
    matching = _names_like(connection, name, criteria.hosts, criteria)
    return set(connection.scalars(sa.select(name).where(matching)))


def commented_hosts(connection: sa.Connection) -> set[str]:
    named = t.history.c.host.is_not(None)
    return set(connection.scalars(sa.select(t.history.c.host).where(named, _COMMENT).distinct()))


def card_memory(connection: sa.Connection) -> dict[str, tuple[int, int]]:
    """Returns each host's GPU memory, in all and booked."""
    sums = map(sa.func.sum, t.cards.c["memory_mib_offered", "memory_mib_booked"])
    query = sa.select(t.cards.c.host, *sums).where(~t.cards.c.missing).group_by(t.cards.c.host)
    return {host: (total, booked) for host, total, booked in connection.execute(query)}


def running_attempts(connection: sa.Connection, criteria: Any) -> list[Row]:
    columns = {
        "hosts": _ATTEMPTS.host,
        "jobs": t.jobs.c.name,
        "layers": t.layers.c.name,
        "shows": t.jobs.c.show,
    }
    card_mib = sa.select(sa.func.sum(t.claims.c.memory_mib))
    query = sa.select(
        *ATTEMPT_COLUMNS,
        *_ATTEMPTS["job_id", "layer_index", "position", "frame", "millicores", "memory_mib"],
        *(_ATTEMPTS.pool, t.jobs.c.show, t.layers.c.service),
        *(t.jobs.c.name.label("job"), t.layers.c.name.label("layer")),
        card_mib.where(t.claims.c.attempt_id == _ATTEMPTS.id).scalar_subquery().label("card_mib"),
    ).select_from(t.attempts.join(t.layers).join(t.jobs))
    wanted = (_any_of(column, getattr(criteria, field)) for field, column in columns.items())
    query = query.where(_ATTEMPTS.ended_at.is_(None), *wanted)
    return fetch(connection, query.order_by(_ATTEMPTS.host, _ATTEMPTS.started_at))


def bookings_of(
    connection: sa.Connection, job_id: str, index: int, frames: Sequence[int]
) -> dict[int, Row]:
    """Returns the cores, memory and end of these frames' latest attempts, by frame number."""
    query = (
        sa.select(*_ATTEMPTS["frame", "millicores", "memory_mib", "ended_at"])
        .where(_ATTEMPTS.job_id == job_id, _ATTEMPTS.layer_index == index)
        .where(among(_ATTEMPTS.frame, frames))
        .order_by(_ATTEMPTS.number)
    )
    return {row["frame"]: row for row in fetch(connection, query)}


def ran_since(connection: sa.Connection, job_id: str, moment: datetime) -> list[tuple[int, int]]:
    """Returns the layer's index and the position of each frame that has run since then."""
    lately = _ATTEMPTS.ended_at.is_(None) | (_ATTEMPTS.ended_at >= moment)
    query = sa.select(*_ATTEMPTS["layer_index", "position"])
    return list(
        connection.execute(
            query.where(_ATTEMPTS.job_id == job_id, lately, _ATTEMPTS.position >= 0)
        ).tuples()
    )


def seats_taken(connection: sa.Connection) -> list[Row]:
    """Counts the frames that each host runs under each limit."""
    limit = sa.func.unnest(t.layers.c.limits).label("limit")
    booked = sa.select(_ATTEMPTS.host, limit).join_from(t.attempts, t.layers)
    each = booked.where(_ATTEMPTS.ended_at.is_(None)).subquery()
    return fetch(connection, sa.select(each, sa.func.count().label("frames")).group_by(*each.c))


def awaiting_jobs(connection: sa.Connection, job_id: str) -> list[str]:
    rules = t.dependencies.c
    query = sa.select(rules.job_id).where(rules.on_job == job_id, rules.state != "dropped")
    return list(connection.scalars(query.distinct()))


def spent_by(
    connection: sa.Connection, key: sa.Column[Any], jobs: Collection[str]
) -> dict[Any, Row]:
    """Returns what these jobs' attempts came to, in the fields that jobs' and layers' statistics
    share.
    """
    seconds = _ATTEMPTS.run_seconds
    is_booked = _ATTEMPTS.ended_at.is_(None) & _ATTEMPTS.parked_at.is_(None)
    cores = _ATTEMPTS.millicores / float(MILLI)
    ends = {"rendered": _ATTEMPTS.outcome == "succeeded", "failed": _ATTEMPTS.outcome == "failed"}
    figures: dict[str, Any] = {
        "avg_frame_sec": sa.func.avg(seconds).filter(ends["rendered"]),
        "high_frame_sec": sa.func.max(seconds).filter(ends["rendered"]),
        "avg_core_sec": sa.func.avg(seconds * cores).filter(ends["rendered"]),
        "total_core_sec": sa.func.sum(seconds * cores),
        "total_gpu_sec": sa.func.sum(seconds * _CARDS),
        "max_rss": sa.func.max(sa.cast(_ATTEMPTS.max_memory_mib, sa.BigInteger)) * 1024,
        "max_gpu_memory": sa.func.max(sa.cast(_ATTEMPTS.max_gpu_memory_mib, sa.BigInteger)) * 1024,
        "reserved_cores": sa.func.sum(cores).filter(is_booked),
        "reserved_gpus": sa.func.sum(_CARDS).filter(is_booked),
    }
    for end, condition in ends.items():
        figures[f"{end}_frame_count"] = sa.func.count().filter(condition)
        figures[f"{end}_core_sec"] = sa.func.sum(seconds * cores).filter(condition)
        figures[f"{end}_gpu_sec"] = sa.func.sum(seconds * _CARDS).filter(condition)
    query = sa.select(key, *figures.values()).where(among(_ATTEMPTS.job_id, jobs)).group_by(key)
    return {
        found: {
            name: float(value or 0) if name.startswith("reserved") else round(value or 0)
            for name, value in zip(figures, values, strict=True)
        }
        for found, *values in connection.execute(query)
    }


def _any_of(column: sa.ColumnElement[Any], values: Iterable[str]) -> _Condition:
    texts = [check_text(each, "a search") for each in values]
    return among(column, texts) if texts else sa.true()


def _names_like(
    connection: sa.Connection, column: sa.Column[Any], names: Iterable[str], criteria: Any
) -> _Condition:
    """Makes the condition on names.

    PostgreSQL does the matching, since a pattern could keep Python's engine busy for hours.
    """
    patterns = [check_text(each, "regex") for each in criteria.regex]
    for pattern in patterns:
        try:
            connection.execute(sa.select(sa.literal("").regexp_match(pattern)))
        except sa.exc.DataError:
            raise InvalidInput(f"{pattern!r} is not a regular expression. Correct it.") from None
    parts = [column.like(f"%{check_text(each, 'substr')}%") for each in criteria.substr]
    matches = [column.regexp_match(pattern) for pattern in patterns]
    return sa.and_(_any_of(column, names), *(sa.or_(*each) for each in (parts, matches) if each))
