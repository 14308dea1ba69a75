"""Turns saved rows back into a farm.

Counts and bookings are rebuilt by the code that live events use.
"""

import base64
import functools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import NamedTuple, TypeVar

import numpy as np

from cuebot_py.core import attempts
from cuebot_py.core.card_lessons import CardLesson
from cuebot_py.core.decisions import UNDECIDED, Decisions
from cuebot_py.core.events import Receipt
from cuebot_py.core.farm import Farm
from cuebot_py.core.gates import Gate, gates_for
from cuebot_py.core.hosts import Booking, Card, Claim, Host, HostState, Stock
from cuebot_py.core.jobs import Attempt, FrameState, Job, Lessons, Rule, Tries
from cuebot_py.core.ordering import rank_layers
from cuebot_py.core.parking_state import NEVER_PARKED, Parking
from cuebot_py.core.providers import Loan, LoanPhase
from cuebot_py.store.rows import CARD_COLUMNS, HOST_COLUMNS, LOAN_COLUMNS, Row, Rows
from cuefarm.errors import InvalidInput, NotFound
from cuefarm.model.agent_messages import Reclaim
from cuefarm.model.spec import DependencySpec, JobSpec, LayerSpec
from cuefarm.model.tasks import TaskParameter, Tasks
from cuefarm.values.ranges import FrameRange

FRAME_GROUPS = "frame groups"
"""Rows that may stand in for those of `frames`, for a reader that needs only the states."""

_T = TypeVar("_T")
_WAITING = bytes([FrameState.WAITING])


def restore_farm(saved: Rows, last_sequence: int, last_entry: int) -> Farm:
    """Builds a farm from the rows of its settings, hosts, receipts, open attempts and jobs."""
    farm = Farm()
    farm.last_sequence, farm.last_entry = last_sequence, last_entry
    for row in saved["settings"]:
        farm.configure(row["kind"], row["name"], row["settings"])
    _restore_hosts(farm, saved)
    enter_jobs(farm, load_jobs(saved, {}))
    _restore_attempts(farm, saved)
    farm.receipts = {row["request_id"]: from_row(Receipt, row) for row in saved["receipts"]}
    farm.receipt_clocks = dict.fromkeys(farm.receipts, farm.clock)
    return farm


class Loaded(NamedTuple):
    """Saved jobs that are ready to enter a farm, with the gates of their rules."""

    jobs: dict[str, Job]
    gates: list[Gate]


def load_jobs(saved: Rows, present: Mapping[str, Job]) -> Loaded:
    """Builds the saved jobs that are not `present`. It can run off the loop.

    The rows must include every job that these depend on.
    """
    jobs = {id: job for id, job in jobs_from(saved).items() if id not in present}
    known, gates = {**present, **jobs}, []
    for job in sorted((job for job in jobs.values() if job.rules), key=lambda job: job.sequence):
        its_own = []
        for rule in job.rules:
            # The frames that a finished job waited for may have been edited away since.
            with suppress(InvalidInput, NotFound):
                its_own += gates_for([rule], known)
        rank_layers(job, its_own)
        gates += its_own
    return Loaded(jobs, gates)


def enter_jobs(farm: Farm, loaded: Loaded) -> None:
    """Adds loaded jobs to the farm, but for any that were submitted while they were being read."""
    jobs = {id: job for id, job in loaded.jobs.items() if id not in farm.jobs}
    farm.jobs |= jobs
    farm.dependencies.add(gate for gate in loaded.gates if gate.rule.job.id in jobs)
    for job in sorted(jobs.values(), key=lambda job: job.sequence):
        farm.note_job(job)  # which is how the scheduler learns of it
    farm.settle()


def jobs_from(saved: Rows) -> dict[str, Job]:
    """Builds jobs from their rows, by id, without adding them to any farm."""
    layers = defaultdict(list)
    for row in sorted(saved["layers"], key=lambda row: row["layer_index"]):
        layers[row["job_id"]].append(row)
    progress = {row["job_id"]: row for row in saved["job_progress"]}
    jobs = {row["id"]: _job(row | progress[row["id"]], layers[row["id"]]) for row in saved["jobs"]}
    for row in saved["layer_progress"]:
        layer = jobs[row["job_id"]].layers[row["layer_index"]]
        layer.paused, layer.parked = row["paused"], row["parked"]
        layer.lessons, layer.waiting_since = lessons_from(row["lessons"]), row["waiting_since"]
    for row in saved.get("decisions", ()):
        layer = jobs[row["job_id"]].layers[row["layer_index"]]
        layer.decisions = decisions_from(row)
        layer.set_states(layer.decisions.states.replace(bytes([UNDECIDED]), _WAITING))
    for row in saved.get(FRAME_GROUPS, ()):
        layer = jobs[row["job_id"]].layers[row["layer_index"]]
        positions = layer.decisions.not_overridden(np.array(row["positions"]), row["decisions"])
        layer.codes[positions] = FrameState.of(row["state"])
        layer.set_states(layer.states)
    for row in saved.get("frames", ()):
        layer, position = jobs[row["job_id"]].layers[row["layer_index"]], row["position"]
        if not layer.decisions.overrides(position, row["decisions"]):
            layer.set_state(position, FrameState.of(row["state"]))
        layer.tries[position] = from_row(Tries, row)
    for row in sorted(saved["dependencies"], key=lambda row: row["number"]):
        job = jobs[row["job_id"]]
        job.rules.append(Rule(job, row["number"], from_row(DependencySpec, row), row["state"]))
    return jobs


def lessons_from(stored: Row) -> Lessons:
    cards = {model: from_json(CardLesson, each) for model, each in stored.get("cards", {}).items()}
    return from_json(Lessons, stored | {"cards": cards})


def decisions_from(row: Row) -> Decisions:
    return Decisions(row["count"], bytearray(zlib.decompress(base64.b64decode(row["states"]))))


def from_row(cls: type[_T], row: Row) -> _T:
    """Builds a dataclass from the columns that are named as its fields are."""
    return cls(**_values(row, _field_names(cls)))  # type: ignore[arg-type]


def from_json(cls: type[_T], stored: Row) -> _T:
    """Builds a dataclass from a JSON column that an earlier or a later release may have written.

    Keys that are not its fields are passed over, and missing ones take their defaults.
    """
    return cls(**_values(stored, stored.keys() & _field_names(cls)))  # type: ignore[arg-type]


@functools.cache
def _field_names(cls: type) -> list[str]:
    return [field.name for field in fields(cls)]


def _values(row: Row, columns: Iterable[str]) -> Row:
    return {name: tuple(v) if isinstance(v := row[name], list) else v for name in columns}


def _job(row: Row, layers: list[Row]) -> Job:
    specs = [from_row(LayerSpec, layer | {"tasks": _tasks(layer["tasks"])}) for layer in layers]
    frames = [FrameRange.parse(spec.frames) for spec in specs]
    spec = from_row(JobSpec, row | {"user": row["owner"], "layers": specs, "dependencies": ()})
    job = Job(row["id"], row["sequence"], spec, frames, row["submitted_at"])
    job.killed, job.finished_at = row["killed"], row["finished_at"]
    job.has_failed = row["has_failed"]
    job.expected_at, job.is_late, job.is_stuck = row["expected_at"], row["late"], row["stuck"]
    for layer, stored in zip(job.layers, layers, strict=True):
        layer.range_edits, layer.dropped = stored["range_edits"], dict(stored["dropped"])
    return job


def _tasks(stored: Row | None) -> Tasks | None:
    if stored is None:
        return None
    return Tasks(tuple(from_row(TaskParameter, each) for each in stored["parameters"]))


def _stock(name: str, row: Row) -> Stock:
    return Stock(row[f"{name}_offered"], row[f"{name}_total"])


def _restore_hosts(farm: Farm, saved: Rows) -> None:
    for row in sorted(saved["hosts"], key=lambda row: row["name"]):
        host = Host(
            **_values(row, HOST_COLUMNS),
            state=HostState(row["state"]),
            reclaim=row["reclaim"] and from_json(Reclaim, row["reclaim"]),
            agent_reclaim=row["agent_reclaim"] and from_json(Reclaim, row["agent_reclaim"]),
            millicores=_stock("millicores", row),
            memory_mib=_stock("memory_mib", row),
        )
        if host.state is HostState.UP:
            host.state = HostState.SILENT  # until it has said what it is running
        farm.hosts[host.name] = host
        farm.note_host(host)  # which is also how the scheduler learns of it
    for row in saved["cards"]:
        host = farm.hosts[row["host"]]
        farm.card_hosts[row["uuid"]] = host
        stocks = {name: _stock(name, row) for name in ("gpu_milli", "memory_mib")}
        host.cards[row["uuid"]] = Card(**_values(row | stocks, [*CARD_COLUMNS, *stocks]))
    for row in sorted(saved.get("loans", ()), key=lambda row: row["host"]):
        farm.loans[row["host"]] = Loan(**_values(row, LOAN_COLUMNS), phase=LoanPhase(row["phase"]))


def _restore_attempts(farm: Farm, saved: Rows) -> None:
    claims = defaultdict(list)
    for row in sorted(saved["claims"], key=lambda row: row["card_index"]):
        claims[row["attempt_id"]].append(from_row(Claim, row))
    for row in sorted(saved["attempts"], key=lambda row: row["started_at"]):
        attempt = Attempt(
            layer=farm.jobs[row["job_id"]].layers[row["layer_index"]],
            position=row["position"],
            number=row["number"],
            host=farm.hosts[row["host"]],
            booking=Booking(
                row["millicores"], row["memory_mib"], tuple(claims[row["id"]]), row["capped"]
            ),
            started_at=row["started_at"],
            log_root=row["log_root"],
            pool=row["pool"],
            verdict=FrameState.of(row["verdict"]) if row["verdict"] else None,
            recall=row["recall"],
            parking=_parking(row) if row["parking"] else NEVER_PARKED,
        )
        attempt.id = row["id"]  # its frame may have moved since
        attempts.book(farm, attempt)


def _parking(row: Row) -> Parking:
    times = {"parked_at": row["parked_at"], "earlier_seconds": row["parked_seconds"]}
    return from_json(Parking, row["parking"] | times)
