"""Listings of jobs, hosts, cards and settings. They read commits, and never wait for a step."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from cuebot_py.store import tables as t
from cuebot_py.store.restore import from_row
from cuebot_py.store.rows import Row, Rows
from cuefarm.errors import NotFound, Refused, no_such, suggestion
from cuefarm.link import CardReading, Readings
from cuefarm.records import (
    FRAME_STATES,
    SHORT_ID,
    GpuInfo,
    HostInfo,
    JobInfo,
    PoolInfo,
    ServiceInfo,
)
from cuefarm.settings import parse_pool, parse_service
from cuefarm.units import MILLI

_ID_DIGITS = 32
_CANDIDATES = 5
_JOBS = t.jobs.join(t.job_progress)
_UNFINISHED = t.job_progress.c.finished_at.is_(None)


def fetch(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    return [dict(row) for row in connection.execute(query).mappings()]


def job_rows(
    connection: sa.Connection, ids: Sequence[str] | sa.Select[Any], *, frames: bool = True
) -> Rows:
    """What `jobs_from` takes."""
    tables = [t.job_progress, t.layers, t.layer_progress, *([t.frames] if frames else [])]
    keys = [t.jobs.c.id, *(table.c.job_id for table in tables)]
    return {k.table.name: fetch(connection, k.table.select().where(k.in_(ids))) for k in keys}


def settings_rows(connection: sa.Connection, kind: str | None = None) -> list[Row]:
    query = t.settings.select().where(t.settings.c.settings.is_not(None)).order_by("name")
    return fetch(connection, query if kind is None else query.where(t.settings.c.kind == kind))


def find_job(connection: sa.Connection, id_or_name: str) -> str:
    """The id. A name means the one unfinished job that has it, else the newest."""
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


def get_job(connection: sa.Connection, id_or_name: str) -> JobInfo:
    return _jobs(connection, t.jobs.c.id == find_job(connection, id_or_name))[0]


def list_jobs(connection: sa.Connection, include_finished: bool) -> list[JobInfo]:
    return _jobs(connection, sa.true() if include_finished else _UNFINISHED)


def list_hosts(connection: sa.Connection, name: str | None) -> list[HostInfo]:
    cards = defaultdict(list)
    for card in _cards(connection, name):
        cards[card["host"]].append(card)
    query = t.hosts.select().order_by(t.hosts.c.name)
    rows = fetch(connection, query if name is None else query.where(t.hosts.c.name == name))
    if name is not None and not rows:
        raise no_such("host", name, connection.scalars(sa.select(t.hosts.c.name)))
    return [_host(row, cards[row["name"]]) for row in rows]


def list_gpus(
    connection: sa.Connection,
    host: str | None,
    readings: Mapping[str, Readings],
    loads: Mapping[str, tuple[int, str]],
) -> list[GpuInfo]:
    """`loads` has each card's, with its source."""
    if host is not None:
        list_hosts(connection, host)  # raises NotFound
    return [
        _gpu(row, readings.get(row["host"]) or Readings(), *loads.get(row["uuid"], (None, None)))
        for row in _cards(connection, host)
    ]


def list_pools(connection: sa.Connection) -> list[PoolInfo]:
    return [parse_pool(row["name"], row["settings"]) for row in settings_rows(connection, "pool")]


def list_services(connection: sa.Connection) -> list[ServiceInfo]:
    return [_service(row) for row in settings_rows(connection, "service")]


def _service(row: Row) -> ServiceInfo:
    needs = parse_service(row["settings"])
    derived = {
        "cores": needs.millicores and needs.millicores / MILLI,
        "gpus": needs.cards,
        "gpu_share": needs.gpu_milli and needs.gpu_milli / MILLI,
    }
    return from_row(ServiceInfo, row | asdict(needs) | derived)


def _jobs(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[JobInfo]:
    counts = sa.select(sa.func.jsonb_agg(t.layer_progress.c.counts)).where(
        t.layer_progress.c.job_id == t.jobs.c.id
    )
    query = sa.select(
        *t.jobs.c["id", "name", "show", "shot", "submitted_at"],
        *t.job_progress.c["state", "priority", "finished_at"],
        t.jobs.c.owner.label("user"),
        counts.scalar_subquery().label("frames"),
    )
    rows = fetch(connection, query.select_from(_JOBS).where(condition).order_by(t.jobs.c.sequence))
    for row in rows:
        total = sum(map(Counter, row["frames"]), Counter[str]())
        row["frames"] = {state: total[state] for state in FRAME_STATES}
    return [from_row(JobInfo, row) for row in rows]


def _cards(connection: sa.Connection, host: str | None) -> list[Row]:
    query = t.cards.select().order_by(*t.cards.c["host", "missing", "index", "uuid"])
    return fetch(connection, query if host is None else query.where(t.cards.c.host == host))


def _host(row: Row, cards: list[Row]) -> HostInfo:
    return HostInfo(
        name=row["name"],
        pool=row["pool"],
        state=row["state"],
        locked=row["locked"],
        cores=row["millicores_total"] / MILLI,
        cores_booked=row["millicores_booked"] / MILLI,
        memory_mib=row["memory_mib_total"],
        memory_booked_mib=row["memory_mib_booked"],
        gpus=sum(1 for card in cards if card["tenants"] or not card["missing"]),
        gpus_booked=sum(card["gpu_milli_booked"] for card in cards) / MILLI,
        tags=tuple(row["tags"]),
    )


def _gpu(row: Row, readings: Readings, load: int | None, load_source: str | None) -> GpuInfo:
    states = {"quarantined": row["fault"], "missing": row["missing"], "locked": row["locked"]}
    derived = {
        "state": next(filter(states.get, states), "ok"),
        "sharing": _sharing(row),
        "load": load,
        "load_source": load_source,
        "share_booked": row["gpu_milli_booked"] / MILLI,
        "memory_mib": row["memory_mib_total"] or None,
        "memory_booked_mib": row["memory_mib_booked"],
    }
    return from_row(GpuInfo, row | derived | asdict(readings.cards.get(row["uuid"], CardReading())))


def _sharing(row: Row) -> str | None:
    if not row["tenants"]:
        return None
    if row["tenants"] == 1 and row["gpu_milli_booked"] == MILLI:
        return "exclusive"
    return "enforced" if row["capped_tenants"] == row["tenants"] else "booked"
