"""Lists hosts and their cards."""

from collections.abc import Collection, Iterator, Mapping

import sqlalchemy as sa

from cuebot_py.core.live import LiveCard
from cuebot_py.store import tables as t
from cuebot_py.store.queries import among, fetch
from cuebot_py.store.rows import Row
from cuefarm.errors import no_such
from cuefarm.model.records.hosts import GpuInfo, HostInfo
from cuefarm.values.units import MILLI

_ROWS_AT_ONCE = 2000
_PRESENT = t.hosts.c.state != "removed"
_OF_HOST = t.cards.c.host == t.hosts.c.name
_ITS_LOAN = (t.loans.c.host == t.hosts.c.name) & t.loans.c.stopped_at.is_(None)
_HOSTS = sa.select(
    t.hosts,
    sa.select(sa.func.count())
    .where(_OF_HOST, (t.cards.c.tenants > 0) | ~t.cards.c.missing)
    .scalar_subquery()
    .label("gpus"),
    sa.select(sa.func.coalesce(sa.func.sum(t.cards.c.gpu_milli_booked), 0))
    .where(_OF_HOST)
    .scalar_subquery()
    .label("gpu_milli_booked"),
    sa.select(sa.func.count())
    .where(t.attempts.c.host == t.hosts.c.name, t.attempts.c.ended_at.is_(None))
    .scalar_subquery()
    .label("frames"),
    t.loans.c.phase,
    t.loans.c.trouble,
    t.loans.c.gpus.label("gpus_asked_for"),
)
_HOSTS = _HOSTS.outerjoin_from(t.hosts, t.loans, _ITS_LOAN).order_by(t.hosts.c.name)
_CARDS = (
    sa.select(t.cards, t.hosts.c.reclaim, t.hosts.c.agent_reclaim)
    .join_from(t.cards, t.hosts)
    .where(_PRESENT)
    .order_by(*t.cards.c["host", "missing", "index", "uuid"])
)


def list_hosts(connection: sa.Connection, name: str | None) -> list[HostInfo]:
    query = _HOSTS.where(_PRESENT, sa.true() if name is None else t.hosts.c.name == name)
    hosts = list(map(_host, fetch(connection, query)))
    if name is not None and not hosts:
        raise no_such("host", name, connection.scalars(sa.select(t.hosts.c.name).where(_PRESENT)))
    return hosts


def hosts_with(connection: sa.Connection, names: Collection[str]) -> list[HostInfo]:
    """Lists the hosts with these names, even those that were removed."""
    query = _HOSTS.where(among(t.hosts.c.name, names))
    return list(map(_host, fetch(connection, query))) if names else []


def list_gpus(
    connection: sa.Connection, host: str | None, live: Mapping[str, LiveCard]
) -> list[GpuInfo]:
    query = _CARDS
    if host is not None:
        query = query.where(t.cards.c.host == list_hosts(connection, host)[0].name)
    return [_gpu(row, live) for row in fetch(connection, query)]


def each_gpu(connection: sa.Connection, live: Mapping[str, LiveCard]) -> Iterator[GpuInfo]:
    """Yields all the farm's cards, without ever holding the rows of many."""
    with connection.execute(_CARDS.execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
        for row in rows:
            yield _gpu(row._asdict(), live)


def gpus_with(
    connection: sa.Connection, uuids: Collection[str], live: Mapping[str, LiveCard]
) -> list[GpuInfo]:
    query = _CARDS.where(among(t.cards.c.uuid, uuids))
    return [_gpu(row, live) for row in fetch(connection, query)] if uuids else []


def _reclaims(row: Row) -> list[Row]:
    return [each for each in (row["reclaim"], row["agent_reclaim"]) if each]


def _host(row: Row) -> HostInfo:
    return HostInfo(
        name=row["name"],
        pool=row["pool"],
        state="quarantined" if row["fault"] and row["state"] == "up" else row["state"],
        locked=row["locked"],
        draining=row["locked"] and row["frames"] > 0,
        fault=row["fault"],
        reclaimed="; ".join(each["reason"] for each in _reclaims(row)) or None,
        cores=row["millicores_total"] / MILLI,
        cores_booked=row["millicores_booked"] / MILLI,
        memory_mib=row["memory_mib_total"],
        memory_booked_mib=row["memory_mib_booked"],
        gpus=row["gpus_asked_for" if row["phase"] == "starting" else "gpus"],
        gpus_booked=row["gpu_milli_booked"] / MILLI,
        tags=tuple(row["tags"]),
        frames=row["frames"],
        agent_tags=tuple(row["agent_tags"]),
        loan=row["phase"],
        loan_trouble=row["trouble"],
        os=row["os"],
    )


def _gpu(row: Row, live: Mapping[str, LiveCard]) -> GpuInfo:
    now = live.get(row["uuid"]) or LiveCard()
    states = {
        "quarantined": row["fault"],
        "missing": row["missing"],
        "locked": row["locked"] or any(row["uuid"] in each["cards"] for each in _reclaims(row)),
    }
    return GpuInfo(
        host=row["host"],
        index=row["index"],
        uuid=row["uuid"],
        model=row["model"],
        state=next(filter(states.get, states), "ok"),
        declared=row["declared"],
        mig=row["mig"],
        locked=row["locked"],
        fault=row["fault"],
        nics=tuple(row["nics"]),
        tenants=row["tenants"],
        sharing=_sharing(row),
        share_booked=row["gpu_milli_booked"] / MILLI,
        memory_mib=row["memory_mib_total"] or None,
        memory_booked_mib=row["memory_mib_booked"],
        memory_used_mib=now.reading.memory_used_mib,
        utilization=now.reading.utilization,
        temperature_c=now.reading.temperature_c,
        power_w=now.reading.power_w,
        memory_unbooked_mib=now.reading.memory_unbooked_mib,
        load=now.load,
        load_source=now.load_source,
        frames=now.frames,
        intruders=now.intruders,
        cap_method=now.cap_method,
    )


def _sharing(row: Row) -> str | None:
    if not row["tenants"]:
        return None
    if row["tenants"] == 1 and row["gpu_milli_booked"] == MILLI:
        return "exclusive"
    return "enforced" if row["capped_tenants"] == row["tenants"] else "booked"
