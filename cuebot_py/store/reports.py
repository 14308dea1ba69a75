"""Answers queries about history, usage, settings, shows, limits and dependencies."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from cuebot_py.core.samples import SAMPLES_KEPT_FOR
from cuebot_py.store import tables as t
from cuebot_py.store.host_queries import list_hosts
from cuebot_py.store.queries import fetch, find_job, needs_row, settings_rows
from cuebot_py.store.restore import from_row
from cuebot_py.store.rows import Row
from cuefarm.model.agent_messages import DEFAULT_POOL
from cuefarm.model.records.jobs import DependencyInfo
from cuefarm.model.records.reports import FarmSample, HistoryEntry, UsageInfo
from cuefarm.model.records.settings import FarmSettings, LimitInfo, PoolInfo, ServiceInfo, ShowInfo
from cuefarm.model.settings import (
    FARM,
    Subscription,
    parse_farm,
    parse_limit,
    parse_pool,
    parse_service,
    parse_show,
    without_secret,
)
from cuefarm.values.units import MILLI, whole_units

USAGE_GROUPS = {
    "show": ("show",),
    "shot": ("show", "shot"),
    "job": ("job", "job_id"),
    "user": ("user",),
    "day": ("day",),
    "provider": ("provider",),
}
"""What usage can be grouped by, with the columns of each. Two shows may have a shot of one name."""

_HOURS = t.USAGE_HOURS
_TOTALS = ("show", "owner", "day", "provider", *_HOURS)
_ATTEMPT_DAYS = sa.table("attempt_days", sa.column("id"), *map(sa.column, _TOTALS))
_USAGE = sa.union_all(
    sa.select(*_ATTEMPT_DAYS.c[_TOTALS]), sa.select(*t.pruned_usage.c[_TOTALS])
).subquery()
_USAGE_BY_JOB = sa.union_all(
    sa.select(*_ATTEMPT_DAYS.c[_TOTALS], t.jobs.c.shot, t.jobs.c.name.label("job"))
    .add_columns(t.attempts.c.job_id)
    .join_from(_ATTEMPT_DAYS, t.attempts, _ATTEMPT_DAYS.c.id == t.attempts.c.id)
    .join(t.jobs, t.jobs.c.id == t.attempts.c.job_id),
    sa.select(*t.pruned_usage.c[_TOTALS], sa.null(), sa.null(), sa.null()),
).subquery()
_LOAN_DAYS = (
    sa.text("""
    SELECT pool AS provider, midnight::date AS day,
        extract(epoch FROM least(ended, midnight + interval '1 day') - greatest(began, midnight))
            ::float8 / 3600 AS hours
    FROM loans,
        LATERAL (
            SELECT joined_at AT TIME ZONE 'UTC' AS began,
                greatest(coalesce(stopped_at, now()), joined_at) AT TIME ZONE 'UTC' AS ended
        ) span,
        generate_series(date_trunc('day', began), ended, interval '1 day') midnight
""")
    .columns(sa.column("provider"), sa.column("day"), sa.column("hours"))
    .subquery()
)
_OPEN = t.attempts.c.ended_at.is_(None)


def list_pools(connection: sa.Connection) -> list[PoolInfo]:
    return [parse_pool(row["name"], row["settings"]) for row in settings_rows(connection, "pool")]


def list_services(connection: sa.Connection) -> list[ServiceInfo]:
    services = []
    for row in settings_rows(connection, "service"):
        needs = parse_service(row["name"], row["settings"])
        services.append(from_row(ServiceInfo, row | needs_row(needs)))
    return services


def get_settings(connection: sa.Connection) -> FarmSettings:
    stored = {row["name"]: row["settings"] for row in settings_rows(connection, FARM)}
    settings = parse_farm(FARM, stored.get(FARM, {}))
    return replace(settings, webhook=settings.webhook and without_secret(settings.webhook))


def list_shows(connection: sa.Connection) -> list[ShowInfo]:
    of_attempt = t.claims.c.attempt_id == t.attempts.c.id
    gpu_milli = sa.select(sa.func.sum(t.claims.c.weight_milli)).where(of_attempt).scalar_subquery()
    sums = sa.func.sum(t.attempts.c.millicores), sa.func.coalesce(sa.func.sum(gpu_milli), 0)
    query = (
        sa.select(t.jobs.c.show, t.attempts.c.pool, *sums)
        .join_from(t.attempts, t.jobs, t.attempts.c.job_id == t.jobs.c.id)
        .where(_OPEN, t.attempts.c.parked_at.is_(None))
        .group_by(t.jobs.c.show, t.attempts.c.pool)
    )
    booked: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for show, pool, *amounts in connection.execute(query):
        booked[show][pool] = [int(amount) / MILLI for amount in amounts]
    shows = []
    for row in settings_rows(connection, "show"):
        name, shares = row["name"], parse_show(row["name"], row["settings"])
        for pool in sorted({*shares, *booked[name]}) or [DEFAULT_POOL]:
            share = shares.get(pool, Subscription())
            sizes = share.millicores / MILLI, share.gpu_milli / MILLI
            ceilings = whole_units(share.max_millicores), whole_units(share.max_gpu_milli)
            shows.append(ShowInfo(name, pool, *sizes, *ceilings, *booked[name].get(pool, [0, 0])))
    return shows


def list_limits(connection: sa.Connection) -> list[LimitInfo]:
    limits = []
    for row in settings_rows(connection, "limit"):
        limit = parse_limit(row["name"], row["settings"])
        seat = t.attempts.c.host.distinct() if limit.per == "host" else t.attempts.c.id
        naming = sa.literal(limit.name) == sa.any_(t.layers.c.limits)
        query = sa.select(sa.func.count(seat)).join_from(t.attempts, t.layers).where(_OPEN, naming)
        limits.append(replace(limit, seats_used=connection.scalar(query) or 0))
    return limits


def list_dependencies(connection: sa.Connection, id_or_name: str) -> list[DependencyInfo]:
    rules = t.dependencies.c
    query = (
        sa.select(t.dependencies, t.jobs.c.id.label("on_job_id"), t.jobs.c.name)
        .join(t.jobs, t.jobs.c.id == sa.func.coalesce(rules.on_job, rules.job_id))
        .where(rules.job_id == find_job(connection, id_or_name), rules.state != "dropped")
        .order_by(rules.number)
    )
    return [
        from_row(DependencyInfo, r | {"on_job": r["name"], "satisfied": r["state"] == "satisfied"})
        for r in fetch(connection, query)
    ]


def list_history(
    connection: sa.Connection, job: str | None, host: str | None, count: int
) -> list[HistoryEntry]:
    query = t.history.select().order_by(t.history.c.number.desc()).limit(count)
    if job is not None:
        query = query.where(t.history.c.job_id == find_job(connection, job))
    if host is not None:
        query = query.where(t.history.c.host == list_hosts(connection, host)[0].name)
    return [from_row(HistoryEntry, row) for row in reversed(fetch(connection, query))]


def history_after(connection: sa.Connection, number: int, count: int) -> list[HistoryEntry]:
    query = t.history.select().where(t.history.c.number > number).order_by(t.history.c.number)
    return [from_row(HistoryEntry, row) for row in fetch(connection, query.limit(count))]


def list_usage(
    connection: sa.Connection, by: Collection[str], since: date | None, until: date | None
) -> list[UsageInfo]:
    usage, days = _USAGE_BY_JOB if {"shot", "job"} & {*by} else _USAGE, (since, until)
    names = [*{name: None for each, its in USAGE_GROUPS.items() if each in by for name in its}]
    sums: dict[str, Any] = {name: sa.func.sum(usage.c[name]) for name in _HOURS}
    for unit in ("core", "gpu"):
        borrowed = sums[f"{unit}_hours_booked"].filter(usage.c.provider != "")
        sums[f"{unit}_hours_borrowed"] = sa.func.coalesce(borrowed, 0.0)
    rows = _summed(connection, usage, names, sums, *days)
    if {*names} <= {"provider", "day"}:  # a host's idle time belongs to no show, user or job
        whole = {"host_hours_borrowed": sa.func.sum(_LOAN_DAYS.c.hours)}
        of_hosts = _summed(connection, _LOAN_DAYS, names, whole, *days)
        idle = {name: None if "used" in name else 0.0 for name in sums}
        rows = {
            key: idle | {"host_hours_borrowed": 0.0} | rows.get(key, {}) | of_hosts.get(key, {})
            for key in sorted(rows | of_hosts)
        }
    records = []
    for row in rows.values():
        row = {"show": None, "user": None, **row, "day": row.get("day") and str(row["day"])}
        row |= {name: round(hours, 6) for name, hours in row.items() if isinstance(hours, float)}
        row["provider"] = row.get("provider") or None
        records.append(UsageInfo(**row))
    return records


def _summed(
    connection: sa.Connection,
    source: sa.Subquery,
    names: Sequence[str],
    sums: Mapping[str, Any],
    since: date | None,
    until: date | None,
) -> dict[tuple[Any, ...], Row]:
    """Returns these sums over some days, in order, by the values of the columns that are named."""
    groups = [source.c["owner" if name == "user" else name].label(name) for name in names]
    query = sa.select(*groups, *(each.label(name) for name, each in sums.items()))
    query = query.where(source.c.day.between(since or date.min, until or date.max))
    query = query.group_by(*groups).order_by(*groups).having(sa.func.count() > 0)
    return {tuple(row[name] for name in names): row for row in fetch(connection, query)}


def list_samples(connection: sa.Connection, after: datetime | None) -> list[FarmSample]:
    at = t.samples.c.at
    query = t.samples.select().where(at > sa.func.now() - SAMPLES_KEPT_FOR).order_by(at)
    rows = fetch(connection, query if after is None else query.where(at > after))
    return [from_row(FarmSample, row) for row in rows]
