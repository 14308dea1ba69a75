"""The farm's changes as rows. Pure, like its inverse in restore.py, so simulations use both."""

from dataclasses import asdict
from typing import Any

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Card, Host, Stock
from cuebot_py.core.jobs import Attempt, Job, Layer
from cuebot_py.core.launches import log_name
from cuefarm.link import Usage

Row = dict[str, Any]
Rows = dict[str, list[Row]]
"""By table."""

CARD_COLUMNS = (
    "uuid", "index", "model", "declared", "mig", "shareable", "distances", "nics", "missing",
    "locked", "fault", "reported_fault",
)  # fmt: skip
"""The fields of a card that are saved and restored as they are."""


def changed_rows(farm: Farm) -> Rows:
    """Tables come before those that refer to them, and an attempt's end before its successor."""
    changes = farm.changes
    card_hosts = ((farm.card_hosts[uuid], uuid) for uuid in changes.cards)
    rows = {
        "jobs": [_job(job) for job in changes.submitted],
        "job_progress": [_job_progress(job) for job in changes.jobs],
        "layers": [_layer(layer) for job in changes.submitted for layer in job.layers],
        "layer_progress": [_layer_progress(layer) for layer in changes.layers],
        "frames": [_frame(*frame) for frame in changes.frames],
        "settings": [_settings(farm, *key) for key in changes.settings],
        "hosts": [_host(host) for host in changes.hosts],
        "cards": [_card(host, host.cards[uuid]) for host, uuid in card_hosts],
        "attempts": [_attempt(attempt) for attempt in changes.attempts],
        "claims": [row for attempt in changes.attempts for row in _claims(attempt)],
        "receipts": [asdict(receipt) for receipt in changes.receipts],
    }
    return {table: listed for table, listed in rows.items() if listed}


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
    }


def _job_progress(job: Job) -> Row:
    return {
        "job_id": job.id,
        "state": job.state,
        "priority": job.spec.priority,
        "paused": job.paused,
        "killed": job.killed,
        "finished_at": job.finished_at,
    }


def _layer_key(layer: Layer) -> Row:
    return {"job_id": layer.job.id, "layer_index": layer.index}


def _layer(layer: Layer) -> Row:
    # The runs are what counts, so that a new release of the range parser cannot renumber frames.
    runs = [[run.start, run.stop, run.step] for run in layer.chunks.frames.runs]
    return _layer_key(layer) | asdict(layer.spec) | {"runs": runs}


def _layer_progress(layer: Layer) -> Row:
    return _layer_key(layer) | {
        "paused": layer.paused,
        "untouched": layer.untouched.word,
        "counts": {state.word: count for state, count in layer.counts.items()},
        "raised_gpu_memory_mib": layer.raised_gpu_memory_mib,
        "outgrew_sharing": layer.outgrew_sharing,
    }


def _frame(layer: Layer, position: int) -> Row:
    tries = layer.tries[position]
    return _layer_key(layer) | {
        "position": position,
        "state": layer.state(position).word,
        "attempts": tries.attempts,
        "failures": tries.failures,
        "losses": tries.losses,
    }


def _settings(farm: Farm, kind: str, name: str) -> Row:
    return {"kind": kind, "name": name, "settings": farm.settings.get((kind, name))}


def _stock(name: str, stock: Stock) -> Row:
    return {
        f"{name}_offered": stock.offered,
        f"{name}_total": stock.total,
        f"{name}_booked": stock.booked,
    }


def _host(host: Host) -> Row:
    return {
        "name": host.name,
        "identity": host.identity,
        "state": host.state.value,
        "locked": host.locked,
        "pool": host.pool,
        "tags": host.tags,
        "log_root": host.log_root,
        **_stock("millicores", host.millicores),
        **_stock("memory_mib", host.memory_mib),
    }


def _card(host: Host, card: Card) -> Row:
    return {
        "host": host.name,
        **{name: getattr(card, name) for name in (*CARD_COLUMNS, "tenants", "capped_tenants")},
        **_stock("gpu_milli", card.gpu_milli),
        **_stock("memory_mib", card.memory_mib),
    }


def _attempt(attempt: Attempt) -> Row:
    result = attempt.result
    return _layer_key(attempt.layer) | {
        "id": attempt.id,
        "position": attempt.position,
        "frame": attempt.layer.chunks.number(attempt.position),
        "number": attempt.number,
        "host": attempt.host.name,
        "millicores": attempt.booking.millicores,
        "memory_mib": attempt.booking.memory_mib,
        "capped": attempt.booking.capped,
        "log_root": attempt.log_root,
        "log_name": log_name(attempt),
        "started_at": attempt.started_at,
        "verdict": None if attempt.verdict is None else attempt.verdict.word,
        "recall": attempt.recall,
        "ended_at": attempt.ended_at,
        "outcome": result and result.outcome.value,
        "exit_code": result and result.exit_code,
        "reason": result and result.reason,
        "log_tail": result and result.log_tail,
        **asdict(result.usage if result else Usage()),
    }


def _claims(attempt: Attempt) -> list[Row]:
    shared = {"attempt_id": attempt.id, "released": attempt.result is not None}
    return [
        shared | asdict(claim) | {"exclusive": claim.exclusive} for claim in attempt.booking.claims
    ]
