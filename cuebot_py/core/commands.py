"""What artists and wranglers can do. A command that is refused has changed nothing."""

import itertools
from dataclasses import replace
from datetime import timedelta

from cuebot_py.core.cards import clear_card, lock_card
from cuebot_py.core.events import (
    ChangeSettings,
    ClearGpu,
    Command,
    DeleteSettings,
    EatFrames,
    FramesCommand,
    KillFrames,
    LockGpu,
    LockHost,
    PauseJob,
    Receipt,
    RetryFrames,
    SubmitJob,
)
from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import FrameState, Job, Layer
from cuebot_py.core.services import with_service
from cuebot_py.core.settings import change_settings, delete_settings
from cuefarm.errors import Refused, no_such
from cuefarm.spec import JobSpec, naming_layer

RECEIPT_LIFE = timedelta(hours=1)

_UNFINISHED = {FrameState.WAITING, FrameState.RUNNING}
# The state that frames get; which of them, when none is named; and which, when they are named.
_RULES: dict[type[FramesCommand], tuple[FrameState, set[FrameState], set[FrameState]]] = {
    KillFrames: (FrameState.DEAD, _UNFINISHED, _UNFINISHED),
    RetryFrames: (FrameState.WAITING, {FrameState.DEAD}, {*FrameState} - {FrameState.WAITING}),
    EatFrames: (FrameState.EATEN, {FrameState.DEAD}, _UNFINISHED | {FrameState.DEAD}),
}


def obey(farm: Farm, command: Command) -> Receipt:
    if earlier := farm.receipts.get(command.request_id):
        return earlier
    job_id, frames = None, 0
    match command:
        case SubmitJob():
            job_id = _submit(farm, command)
        case PauseJob():
            _pause(farm, command)
        case FramesCommand():
            frames = _wrangle(farm, command)
        case LockHost():
            _lock(farm, command)
        case LockGpu():
            lock_card(farm, command)
        case ClearGpu():
            clear_card(farm, command)
        case ChangeSettings():
            change_settings(farm, command)
        case DeleteSettings():
            delete_settings(farm, command)
    receipt = Receipt(command.request_id, farm.now, job_id, frames)
    farm.receipts[receipt.request_id] = receipt
    farm.changes.receipts.append(receipt)
    return receipt


def expire_receipts(farm: Farm) -> None:
    cutoff = farm.now - RECEIPT_LIFE
    for receipt in list(
        itertools.takewhile(lambda r: r.issued_at < cutoff, farm.receipts.values())
    ):
        del farm.receipts[receipt.request_id]
        farm.changes.expired_receipts.append(receipt.request_id)


def _submit(farm: Farm, command: SubmitJob) -> str:
    spec = _resolved(farm, command.spec)
    farm.last_sequence += 1
    job = Job(command.new_id, farm.last_sequence, spec, command.frames, farm.now)
    farm.jobs[job.id] = job
    farm.changes.submitted.append(job)
    _note_job(farm, job)
    return job.id


def _resolved(farm: Farm, spec: JobSpec) -> JobSpec:
    layers = []
    for layer in spec.layers:
        if layer.pool is not None and layer.pool not in farm.pools:
            raise no_such("pool", layer.pool, farm.pools)
        with naming_layer(layer.name):
            layers.append(with_service(layer, farm.services))
    return replace(spec, layers=tuple(layers))


def _pause(farm: Farm, command: PauseJob) -> None:
    job = farm.jobs[command.job_id]
    layers = job.layers_named(command.layer)
    if command.layer is None:
        job.paused = command.paused
    elif job.paused and not command.paused:
        raise Refused(f"The whole of job {job.spec.name!r} is paused. Resume it without a layer.")
    # Resuming a job means all of it.
    if command.layer is not None or not command.paused:
        for layer in layers:
            layer.paused = command.paused
    _note_job(farm, job)


def _wrangle(farm: Farm, command: FramesCommand) -> int:
    job = farm.jobs[command.job_id]
    state, by_default, if_named = _RULES[type(command)]
    if command.frames is None:
        layers = job.layers_named(command.layer)
        count = sum(_move_all(farm, layer, by_default, state) for layer in layers)
    else:
        found = job.positions(command.layer, command.frames)
        count = sum(_move(farm, layer, found[layer], if_named, state) for layer in found)
    if state is FrameState.DEAD and count and command.layer is None and command.frames is None:
        job.killed = True
    elif state is FrameState.WAITING and count:
        job.killed, job.finished_at = False, None
    farm.changes.jobs[job] = None
    return count


def _move_all(farm: Farm, layer: Layer, old: set[FrameState], new: FrameState) -> int:
    count = _move(farm, layer, layer.touched_in(old | {FrameState.RUNNING}), old, new)
    if layer.untouched in old:
        count += layer.set_untouched(new)
        farm.note_layer(layer)
    return count


def _move(
    farm: Farm, layer: Layer, positions: list[int], old: set[FrameState], new: FrameState
) -> int:
    chosen = [position for position in positions if _intended_state(layer, position) in old]
    for position in chosen:
        farm.impose(layer, position, new)
    return len(chosen)


def _intended_state(layer: Layer, position: int) -> FrameState:
    """So that a kill followed at once by a retry means the same as with a pause between them."""
    attempt = layer.running.get(position)
    return attempt.verdict if attempt and attempt.verdict is not None else layer.state(position)


def _lock(farm: Farm, command: LockHost) -> None:
    host = farm.hosts.get(command.host)
    if not host:
        raise no_such("host", command.host, farm.hosts)
    host.locked = command.locked
    farm.changes.hosts[host] = None


def _note_job(farm: Farm, job: Job) -> None:
    for layer in job.layers:
        farm.note_layer(layer)
