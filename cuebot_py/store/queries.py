"""Listings of jobs, hosts and cards. They read commits, and never wait for a step."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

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
)
from cuefarm.units import MILLI, whole_units

_ID_DIGITS = 32
_CANDIDATES = 5
_IN_THOUSANDTHS = {
    "cores_booked": "millicores_held",
    "gpus_booked": "gpu_milli_held",
    "max_cores": "max_millicores",
    "max_gpus": "max_gpu_milli",
}
_JOBS = t.jobs.join(t.job_progress)
_PRESENT = t.hosts.c.state != "removed"
_UNFINISHED = t.job_progress.c.finished_at.is_(None)


class Live(NamedTuple):
    """What only the dispatcher's memory has."""

    readings: Mapping[str, Readings]
    """By host."""
    loads: Mapping[str, tuple[int, str]]
    """By card, with its source."""


def fetch(connection: sa.Connection, query: sa.Executable) -> list[Row]:
    return [dict(row) for row in connection.execute(query).mappings()]


def job_rows(
    connection: sa.Connection, ids: Sequence[str] | sa.Select[Any], *, frames: bool = True
) -> Rows:
    """What `jobs_from` takes."""
    tables = [
        t.job_progress,
        t.layers,
        t.layer_progress,
        t.dependencies,
        *([t.frames] if frames else []),
    ]
    keys = [t.jobs.c.id, *(table.c.job_id for table in tables)]
    return {k.table.name: fetch(connection, k.table.select().where(k.in_(ids))) for k in keys}


def settings_rows(connection: sa.Connection, kind: str | None = None) -> list[Row]:
    query = t.settings.select().where(t.settings.c.settings.is_not(None)).order_by("name")
    return fetch(connection, query if kind is None else query.where(t.settings.c.kind == kind))


def last_entry(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(t.history.c.number))) or 0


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


def jobs_with(connection: sa.Connection, ids: Collection[str]) -> list[JobInfo]:
    listed = sa.cast(sa.literal(list(ids), sa.ARRAY(sa.Text)), sa.ARRAY(sa.Uuid))
    return _jobs(connection, t.jobs.c.id == sa.any_(listed)) if ids else []


def list_hosts(connection: sa.Connection, name: str | None) -> list[HostInfo]:
    return _present(connection, name, None)[0]


def list_gpus(connection: sa.Connection, host: str | None, live: Live) -> list[GpuInfo]:
    return _present(connection, host, live)[1]


def hosts_and_gpus(
    connection: sa.Connection, names: Collection[str] | None, live: Live | None
) -> tuple[list[HostInfo], list[GpuInfo]]:
    """Hosts that were removed are there only if they are named. Cards are there with `live`."""
    wanted = _PRESENT
    if names is not None:
        wanted = t.hosts.c.name == sa.any_(sa.literal(list(names), sa.ARRAY(sa.Text)))
    rows = fetch(connection, t.hosts.select().where(wanted).order_by(t.hosts.c.name))
    query = t.cards.select().join(t.hosts).where(wanted, _PRESENT)
    cards = defaultdict(list)
    for card in fetch(connection, query.order_by(*t.cards.c["missing", "index", "uuid"])):
        cards[card["host"]].append(card)
    gpus = [_gpu(card, row, live) for row in rows for card in cards[row["name"]] if live]
    return [_host(row, cards[row["name"]]) for row in rows], gpus


def _present(
    connection: sa.Connection, name: str | None, live: Live | None
) -> tuple[list[HostInfo], list[GpuInfo]]:
    hosts, gpus = hosts_and_gpus(connection, None if name is None else [name], live)
    if name is not None and not any(host.state != "removed" for host in hosts):
        raise no_such("host", name, connection.scalars(sa.select(t.hosts.c.name).where(_PRESENT)))
    return hosts, gpus


def _jobs(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[JobInfo]:
    counts = sa.select(sa.func.jsonb_agg(t.layer_progress.c.counts)).where(
        t.layer_progress.c.job_id == t.jobs.c.id
    )
    query = sa.select(
        *t.jobs.c["id", "name", "show", "shot", "submitted_at"],
        t.job_progress,
        t.jobs.c.owner.label("user"),
        counts.scalar_subquery().label("frames"),
    )
    rows = fetch(connection, query.select_from(_JOBS).where(condition).order_by(t.jobs.c.sequence))
    for row in rows:
        total = sum(map(Counter, row["frames"]), Counter[str]())
        row["frames"] = {state: total[state] for state in FRAME_STATES}
        for name, column in _IN_THOUSANDTHS.items():
            row[name] = whole_units(row[column])
    return [from_row(JobInfo, row) for row in rows]


def _reclaims(host: Row) -> list[Row]:
    return [each for each in (host["reclaim"], host["agent_reclaim"]) if each]


def _host(row: Row, cards: list[Row]) -> HostInfo:
    return HostInfo(
        name=row["name"],
        pool=row["pool"],
        state="quarantined" if row["fault"] and row["state"] == "up" else row["state"],
        locked=row["locked"],
        draining=row["locked"] and row["millicores_booked"] > 0,
        fault=row["fault"],
        reclaimed="; ".join(each["reason"] for each in _reclaims(row)) or None,
        cores=row["millicores_total"] / MILLI,
        cores_booked=row["millicores_booked"] / MILLI,
        memory_mib=row["memory_mib_total"],
        memory_booked_mib=row["memory_mib_booked"],
        gpus=sum(1 for card in cards if card["tenants"] or not card["missing"]),
        gpus_booked=sum(card["gpu_milli_booked"] for card in cards) / MILLI,
        tags=tuple(row["tags"]),
    )


def _gpu(row: Row, host: Row, live: Live) -> GpuInfo:
    readings = live.readings.get(row["host"]) or Readings()
    load, load_source = live.loads.get(row["uuid"], (None, None))
    states = {
        "quarantined": row["fault"],
        "missing": row["missing"],
        "locked": row["locked"] or any(row["uuid"] in each["cards"] for each in _reclaims(host)),
    }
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
