"""Keeps the events that targets have yet to be told of.

A row is saved in its event's transaction, and has all that a message needs. So no crash comes
between the two, and pruning the job or the history takes nothing from it.
"""

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from cuebot_py.store import tables as t
from cuebot_py.store.queries import among, fetch, jobs_with, settings_rows
from cuebot_py.store.restore import from_row
from cuebot_py.store.rows import Row, Rows
from cuefarm.model.records.reports import HistoryEntry
from cuefarm.model.settings import FARM, parse_farm
from cuefarm.model.targets import (
    FARM_WEBHOOK,
    TARGET,
    Target,
    TargetInfo,
    farm_webhook,
    parse_target,
)

_ROW = t.outbox.c
_REFUSALS_IN_A_TURN = 3


class Notification(NamedTuple):
    """An event that one target is to be told of."""

    entry: HistoryEntry
    job: dict[str, Any] | None
    """The job as it was then, as `--json` prints it."""
    is_set_aside: bool = False
    """Whether its receiver has refused it so often that later events go first."""


COMPLETED_TABLES = "outbox", "settings"
"""`complete` has work only in a step that has rows for one of these."""


def complete(connection: sa.Connection, rows: Rows) -> None:
    """Finishes a step's transaction: new rows get their jobs, and deleted targets lose theirs."""
    new = [x for x in rows.get("outbox", ()) if x["job_id"] and x["target"] != FARM_WEBHOOK]
    if new:
        jobs = {job.id: asdict(job) for job in jobs_with(connection, {x["job_id"] for x in new})}
        key = (_ROW.target == sa.bindparam("to")) & (_ROW.number == sa.bindparam("entry"))
        values = [
            {"to": x["target"], "entry": x["number"], "job": jobs.get(x["job_id"])} for x in new
        ]
        connection.execute(t.outbox.update().where(key), values)
    for name, target in targets_in(rows.get("settings", ())).items():
        if target is None:
            connection.execute(t.outbox.delete().where(_ROW.target == name))


def targets_in(settings: Collection[Row]) -> dict[str, Target | None]:
    """Returns the targets that some rows of settings define, with None for those that are gone."""
    targets: dict[str, Target | None] = {}
    for row in settings:
        name, typed = row["name"], row["settings"]
        if row["kind"] == TARGET:
            targets[name] = parse_target(name, typed) if typed else None
        elif row["kind"] == FARM:
            url = parse_farm(name, typed).webhook
            targets[FARM_WEBHOOK] = farm_webhook(url) if url else None
    return targets


def read_targets(connection: sa.Connection) -> dict[str, Target]:
    rows = settings_rows(connection, TARGET) + settings_rows(connection, FARM)
    return {name: target for name, target in targets_in(rows).items() if target}


def list_targets(connection: sa.Connection) -> list[TargetInfo]:
    query = sa.select(_ROW.target, sa.func.count(), sa.func.min(_ROW.at)).group_by(_ROW.target)
    backlogs = {name: backlog for name, *backlog in connection.execute(query)}
    return [
        TargetInfo(name, target.kind, target.address, target.events, *backlogs.get(name, ()))
        for name, target in read_targets(connection).items()
    ]


def waiting(connection: sa.Connection, target: str, most: int) -> list[Notification]:
    """Returns a target's oldest events. Those that keep being refused take turns, at the back."""
    turn = _ROW.refusals // _REFUSALS_IN_A_TURN
    query = t.outbox.select().where(_ROW.target == target).order_by(turn, _ROW.number).limit(most)
    return [
        Notification(from_row(HistoryEntry, x), x["job"], x["refusals"] >= _REFUSALS_IN_A_TURN)
        for x in fetch(connection, query)
    ]


def remove(connection: sa.Connection, target: str, numbers: Collection[int]) -> None:
    connection.execute(t.outbox.delete().where(_ROW.target == target, among(_ROW.number, numbers)))


def count_refusal(connection: sa.Connection, target: str, number: int) -> None:
    refused = t.outbox.update().where(_ROW.target == target, _ROW.number == number)
    connection.execute(refused.values(refusals=_ROW.refusals + 1))


def give_up(connection: sa.Connection, target: str, before: datetime) -> int:
    """Deletes a target's events from before then, and returns how many there were."""
    old = t.outbox.delete().where(_ROW.target == target, _ROW.at < before)
    return connection.execute(old).rowcount
