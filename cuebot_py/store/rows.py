"""Turns a step's changes into rows.

It is pure, like its inverse in restore.py, so simulations use both.
"""

import base64
import operator
import zlib
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

from cuebot_py.core.farm import Farm, Renumbering
from cuebot_py.core.hosts import Card, Host, Stock
from cuebot_py.core.jobs import Attempt, Job, Layer, Lessons, Rule
from cuebot_py.core.parking_state import Parking
from cuebot_py.core.samples import SAMPLE_SECONDS, SAMPLES_KEPT_FOR
from cuebot_py.store.picture_rows import picture_rows
from cuefarm.model.agent_messages import Usage
from cuefarm.model.records.reports import FarmSample, HistoryEntry
from cuefarm.model.spec import LayerSpec

Row = dict[str, Any]
Rows = dict[str, list[Row]]
"""Lists of rows, by the name of their table."""

HOST_COLUMNS = (
    "name", "identity", "boot", "locked", "pool", "tags", "agent_pool", "agent_tags", "fault",
    "reclaimed_until", "log_root", "os", "capabilities", "drained_for",
)  # fmt: skip
CARD_COLUMNS = (
    "uuid", "index", "model", "declared", "mig", "shareable", "distances", "nics", "missing",
    "locked", "fault", "reported_fault",
)  # fmt: skip
"""The fields of a card, as above of a host, that are saved and restored as they are."""
LOAN_COLUMNS = (
    "token", "host", "pool", "gpus", "asked_at", "is_confirmed", "joined_at", "stopped_at",
    "trouble",
)  # fmt: skip
DROPPED_CARDS = "dropped cards"
"""Among a step's rows, the keys of the cards that must first be deleted."""
RENUMBERINGS = "renumberings"
"""Among a step's rows, those that are no table's. They say how saved rows must first move."""


def changed_rows(farm: Farm) -> Rows:
    """Returns the rows of all that has changed, in an order that the constraints accept.

    Tables come before those that refer to them, an attempt's end before its successor, and a
    card's release before its next claim.
    """
    changes = farm.changes
    card_hosts = ((farm.card_hosts[uuid], uuid) for uuid in changes.cards)
    # Being told to stop changes no claim.
    rebooked = (
        x for x in changes.attempts if x.result or x.started_at == farm.now or x.parking.moves
    )
    claims = (row for attempt in rebooked if attempt.booking.claims for row in _claims(attempt))
    rows = {
        RENUMBERINGS: [_renumbering(each) for each in changes.renumberings],
        "jobs": [_job(job) for job in changes.submitted],
        "job_progress": [_job_progress(job) for job in changes.jobs],
        "layers": [_layer(layer) for layer in changes.specs],
        "layer_progress": [_layer_progress(layer) for layer in changes.layers],
        "dependencies": [_rule(rule) for rule in changes.rules],
        "decisions": [_decisions(layer) for layer in changes.decisions],
        "frames": [_frame(*frame) for frame in changes.frames],
        "settings": [_settings(farm, *key) for key in changes.settings],
        "hosts": [_host(host) for host in changes.hosts],
        "cards": [_card(host, host.cards[uuid]) for host, uuid in card_hosts],
        "attempts": [_attempt(attempt) for attempt in changes.attempts],
        "claims": sorted(claims, key=lambda row: not row["released"]),
        "history": [asdict(entry) for entry in changes.history],
        "outbox": [_notification(*each) for each in changes.outbox],
        "tokens": [{"digest": digest} | flat(info) for digest, info in changes.tokens.items()],
        "samples": [_sample(changes.sample)] if changes.sample else [],
        "receipts": [asdict(receipt) for receipt in changes.receipts],
    }
    if changes.pictures or changes.renumberings:
        rows |= picture_rows(farm)
    if changes.loans:
        rows["loans"] = [_OF_LOAN(x) | {"phase": x.phase.value} for x in changes.loans.values()]
        rows[DROPPED_CARDS] = [{"uuid": uuid} for uuid in changes.dropped_cards]
    return {table: listed for table, listed in rows.items() if listed}


def flat(record: Any) -> Row:
    """Does what `asdict` does, at a tenth of the cost, for a slotted class that nests no other."""
    return {name: getattr(record, name) for name in record.__slots__}


def _copier(columns: tuple[str, ...], *stocks: str) -> Callable[[object], Row]:
    """Returns a function that copies these fields, and the three figures of each stock."""
    paths = [*columns, *(f"{stock}.{figure.name}" for stock in stocks for figure in fields(Stock))]
    names, values = [path.replace(".", "_") for path in paths], operator.attrgetter(*paths)
    return lambda record: dict(zip(names, values(record), strict=False))


_OF_HOST = _copier(HOST_COLUMNS, "millicores", "memory_mib")
_OF_CARD = _copier((*CARD_COLUMNS, "tenants", "capped_tenants"), "gpu_milli", "memory_mib")
_OF_LOAN = _copier(LOAN_COLUMNS)
_OF_USAGE = _copier(Usage.__slots__)
_NO_USAGE = flat(Usage())
_NO_PARKING = dict.fromkeys(("parked_at", "parked_seconds", "parking"))
_NO_LESSONS = Lessons()
_LAYER_FIELDS = [each.name for each in fields(LayerSpec)]


def _job(job: Job) -> Row:
    spec = job.spec
    return {
        "id": job.id,
        "sequence": job.sequence,
        "name": spec.name,
        "show": spec.show,
        "shot": spec.shot,
        "owner": spec.user,
        "env": spec.env,
        "cwd": spec.cwd,
        "cwd_stated": spec.cwd_stated,
        "submitted_at": job.submitted_at,
        "opencue": spec.opencue,
        "owned_folders": spec.owned_folders,
        "metadata": spec.metadata,
    }


def _job_progress(job: Job) -> Row:
    return {
        "job_id": job.id,
        "state": job.state,
        "priority": job.spec.priority,
        "paused": job.paused,
        "killed": job.killed,
        "max_millicores": job.spec.max_millicores,
        "max_gpu_milli": job.spec.max_gpu_milli,
        "min_millicores": job.spec.min_millicores,
        "min_gpu_milli": job.spec.min_gpu_milli,
        "start_at": job.spec.start_at,
        "notify": job.spec.notify,
        "has_failed": job.has_failed,
        "due": job.spec.due,
        "rush": job.spec.rush,
        "auto_eat": job.spec.auto_eat,
        "millicores_held": job.booked.millicores,
        "gpu_milli_held": job.booked.gpu_milli,
        "expected_at": job.expected_at,
        "late": job.is_late,
        "stuck": job.is_stuck,
        "finished_at": job.finished_at,
        "parked": all(layer.parked for layer in job.layers),
        "frames_parked": job.frames_parked,
    }


def _layer_key(layer: Layer) -> Row:
    return {"job_id": layer.job.id, "layer_index": layer.index}


def _layer(layer: Layer) -> Row:
    edits = {"range_edits": layer.range_edits, "dropped": [*map(list, layer.dropped.items())]}
    return _layer_key(layer) | {name: getattr(layer.spec, name) for name in _LAYER_FIELDS} | edits


def _renumbering(moved: Renumbering) -> Row:
    moves = {"frames": [*moved.positions], "positions": [*moved.positions.values()]}
    return _layer_key(moved.layer) | {"left": moved.left} | moves


def _layer_progress(layer: Layer) -> Row:
    # What is zero is left out, since thousands of these rows may be saved in one step.
    counts: dict[str, int] = {}
    for state, count in layer.counts.items():
        if count:
            counts[state.word] = counts.get(state.word, 0) + count
    lessons = {} if layer.lessons == _NO_LESSONS else flat(layer.lessons)
    if lessons:
        lessons["cards"] = {model: flat(each) for model, each in layer.lessons.cards.items()}
    waits = {"paused": layer.paused, "parked": layer.parked, "waiting_since": layer.waiting_since}
    return _layer_key(layer) | waits | {"counts": counts, "lessons": lessons}


def _decisions(layer: Layer) -> Row:
    packed = base64.b64encode(zlib.compress(layer.decisions.states, level=1)).decode()
    return _layer_key(layer) | {"count": layer.decisions.count, "states": packed}


def _rule(rule: Rule) -> Row:
    return {"job_id": rule.job.id, "number": rule.number, "state": rule.state} | flat(rule.spec)


def _frame(layer: Layer, position: int) -> Row:
    tries = layer.tries[position]
    return {
        "job_id": layer.job.id,
        "layer_index": layer.index,
        "position": position,
        "state": layer.state(position).stored,
        "attempts": tries.attempts,
        "failures": tries.failures,
        "losses": tries.losses,
        "failed_on": tries.failed_on,
        "decisions": tries.decisions,
    }


def _sample(sample: FarmSample) -> Row:
    seconds = sample.at.timestamp() % SAMPLES_KEPT_FOR.total_seconds()
    return {"place": int(seconds // SAMPLE_SECONDS)} | flat(sample)


def _settings(farm: Farm, kind: str, name: str) -> Row:
    return {"kind": kind, "name": name, "settings": farm.settings.get((kind, name))}


def _notification(target: str, entry: HistoryEntry) -> Row:
    return flat(entry) | {"target": target, "job": None, "refusals": 0}


def _host(host: Host) -> Row:
    return _OF_HOST(host) | {
        "state": host.state.value,
        "reclaim": host.reclaim and asdict(host.reclaim),
        "agent_reclaim": host.agent_reclaim and asdict(host.agent_reclaim),
    }


def _card(host: Host, card: Card) -> Row:
    return _OF_CARD(card) | {"host": host.name}


def _attempt(attempt: Attempt) -> Row:
    result = attempt.result
    return {
        "job_id": attempt.layer.job.id,
        "layer_index": attempt.layer.index,
        "id": attempt.id,
        "position": attempt.position,
        "frame": attempt.frame,
        "number": attempt.number,
        "parameters": (tasks := attempt.layer.spec.tasks) and tasks.at(attempt.position),
        "host": attempt.host.name,
        "millicores": attempt.booking.millicores,
        "memory_mib": attempt.booking.memory_mib,
        "capped": attempt.booking.capped,
        "pool": attempt.pool,
        "log_root": attempt.log_root,
        "log_name": attempt.log_name,
        "started_at": attempt.started_at,
        "verdict": None if attempt.verdict is None else attempt.verdict.word,
        "recall": attempt.recall,
        "ended_at": attempt.ended_at,
        "outcome": result and result.outcome.value,
        "exit_code": result and result.exit_code,
        "reason": result and result.reason,
        "log_tail": result and result.log_tail,
        **(_OF_USAGE(result.usage) if result else _NO_USAGE),
        **(_parking(attempt.parking) if attempt.parking.moves else _NO_PARKING),
    }


def _parking(parking: Parking) -> Row:
    rest = flat(parking)
    times = {"parked_at": rest.pop("parked_at"), "parked_seconds": rest.pop("earlier_seconds")}
    return times | {"parking": rest}


def _claims(attempt: Attempt) -> list[Row]:
    return [
        {
            "attempt_id": attempt.id,
            "card_uuid": claim.card_uuid,
            "card_index": claim.card_index,
            "gpu_milli": claim.gpu_milli,
            "memory_mib": claim.memory_mib,
            "weight_milli": claim.weight_milli,
            "exclusive": claim.exclusive,
            "released": attempt.result is not None or attempt.parking.is_parked,
        }
        for claim in attempt.booking.claims
    ]
