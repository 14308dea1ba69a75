"""Ranks where booked GPU-hours went unused."""

from collections import defaultdict
from dataclasses import fields
from datetime import UTC, date, datetime, time

import sqlalchemy as sa

from cuebot_py.core.hosts import HostState
from cuebot_py.core.waste_advice import CardSet, LayerUse, advice_for
from cuebot_py.store import tables as t
from cuebot_py.store.queries import fetch
from cuebot_py.store.restore import from_row, lessons_from
from cuebot_py.store.rows import Row
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.needs import Needs
from cuefarm.model.records.reports import WasteInfo
from cuefarm.values.units import MILLI

WASTE_GROUPS = {
    "layer": ("show", "user", "job_id", "job", "layer"),
    "job": ("show", "user", "job_id", "job"),
    "user": ("user",),
    "show": ("show",),
}
"""What waste can be grouped by, with the keys that such a group has."""

_SECONDS = ("booked", "used", "wasted", "saved")


def list_waste(connection: sa.Connection, by: str, since: date | None) -> list[WasteInfo]:
    """Lists the groups, the most wasteful first. Only measured attempts that have ended count."""
    card_sets = [from_row(CardSet, row) for row in fetch(connection, _card_sets())]
    groups: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in fetch(connection, _by_layer(since)):
        lessons = lessons_from(row["lessons"])
        row["saved_seconds"] = sum(each.saved_seconds for each in lessons.cards.values())
        row["wasted_seconds"] = max(row["booked_seconds"] - row["used_seconds"], 0)
        use = from_row(LayerUse, row | {"lessons": lessons, "needs": from_row(Needs, row)})
        row["advice"] = advice_for(use, card_sets)
        groups[tuple(row[key] for key in WASTE_GROUPS[by])].append(row)
    found = [_record(rows, by) for rows in groups.values()]
    return sorted(found, key=lambda each: -each.gpu_hours_wasted)


def _record(rows: list[Row], by: str) -> WasteInfo:
    names = {
        key: rows[0][key] if key in WASTE_GROUPS[by] else None for key in WASTE_GROUPS["layer"]
    }
    hours = {
        f"gpu_hours_{what}": round(sum(row[f"{what}_seconds"] for row in rows) / 3600, 6)
        for what in _SECONDS
    }
    advised = (row for row in rows if row["advice"])
    worst = max(advised, key=lambda row: row["wasted_seconds"], default=None)
    advice = worst and worst["advice"]
    if worst and by != "layer":
        advice = f"Layer {worst['layer']!r} of job {worst['job']!r}: {advice}"
    return from_row(WasteInfo, names | hours | {"advice": advice})


def _card_sets() -> sa.Executable:
    """Selects each distinct `CardSet`. A declared card is left out, as it may not run CUDA."""
    cards, hosts = t.cards.c, t.hosts.c
    card_mib = cards.memory_mib_offered.label("card_mib")
    return (
        sa.select(cards.model, card_mib, sa.func.count().label("count"), hosts.pool, hosts.tags)
        .add_columns(hosts.millicores_offered.label("millicores"))
        .add_columns(hosts.memory_mib_offered.label("memory_mib"))
        .select_from(t.cards.join(t.hosts))
        .where(~cards.missing, ~cards.declared, hosts.state != HostState.REMOVED.value)
        .group_by(hosts.name, cards.model, card_mib)
        .distinct()
    )


def _by_layer(since: date | None) -> sa.Executable:
    """Selects the fields of `LayerUse` and the names of each layer that has had cards."""
    attempts, claims, cards = t.attempts.c, t.claims.c, t.cards.c
    of_attempt = (
        sa.select(
            claims.attempt_id,
            sa.func.count().label("count"),
            sa.func.sum(claims.weight_milli).label("milli"),
            sa.func.max(cards.memory_mib_offered).label("card_mib"),
        )
        .outerjoin(t.cards, cards.uuid == claims.card_uuid)
        .group_by(claims.attempt_id)
        .subquery()
    )
    booked = attempts.run_seconds * of_attempt.c.milli / MILLI
    peak = sa.func.max(attempts.max_gpu_memory_mib // of_attempt.c["count"])
    is_unused = sa.literal("unused_gpu") == sa.any_(attempts.flags)
    needs_none = is_unused & (attempts.outcome == Outcome.SUCCEEDED.value)
    began = datetime.combine(since or date.min, time(), UTC)
    sums = (
        sa.select(
            attempts.job_id,
            attempts.layer_index,
            sa.cast(sa.func.sum(booked), sa.Double).label("booked_seconds"),
            sa.func.sum(attempts.gpu_seconds).label("used_seconds"),
            sa.func.coalesce(peak, 0).label("peak_mib"),
            sa.func.coalesce(sa.func.max(of_attempt.c.card_mib), 0).label("card_mib"),
            (peak.is_(None) & sa.func.bool_or(needs_none)).label("never_opened"),
        )
        .join(of_attempt, of_attempt.c.attempt_id == attempts.id)
        .where(attempts.ended_at >= began, attempts.gpu_seconds.is_not(None), booked > 0)
        .group_by(attempts.job_id, attempts.layer_index)
        .subquery()
    )
    layers = t.layers.c
    is_of_layer = (sums.c.job_id == layers.job_id) & (sums.c.layer_index == layers.layer_index)
    return (
        sa.select(sums, layers.pool, t.layer_progress.c.lessons)
        .add_columns(*(layers[each.name] for each in fields(Needs)))
        .add_columns(t.jobs.c.show, t.jobs.c.owner.label("user"), t.jobs.c.name.label("job"))
        .add_columns(layers.name.label("layer"))
        .add_columns(t.job_progress.c.finished_at.is_not(None).label("is_finished"))
        .select_from(t.layers.join(t.layer_progress).join(t.jobs).join(t.job_progress))
        .join(sums, is_of_layer)
        .order_by(t.jobs.c.sequence, layers.layer_index)
    )
