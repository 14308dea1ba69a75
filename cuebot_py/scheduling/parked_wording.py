"""Explains why a layer's parked frames have not gone on."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from cuebot_py.core.attempts import Phase, phase_of
from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Attempt, Layer
from cuebot_py.scheduling.fit import Misfit
from cuebot_py.scheduling.scheduler import Scheduler
from cuefarm.model.records.jobs import SHORT_ID, Wait

_NAMED_HOSTS = 3
_UNTIL = {
    None: "its turn, which is now",
    Misfit.AWAY: "its host to be connected",
    Misfit.STRAYS: "frames from before an outage to be stopped",
    Misfit.RECLAIMED: "its host's owner to lend it again",
    Misfit.GPUS_OUT: "its cards, which are locked, quarantined or missing",
    Misfit.CORES: "its host to offer as many cores as before",
    Misfit.GPU_MEMORY_BUSY: "programs outside the farm to free its cards' memory",
    Misfit.JOB_CAP: "room under the job's cap",
    Misfit.CEILING: "room under its show's ceiling",
    Misfit.RESERVED: "the frame that its host was cleared for",
    Misfit.GPUS_BUSY: "other frames to leave its cards",
    Misfit.CORES_BUSY: "other frames to free its cores",
}


def parked_waits(farm: Farm, scheduler: Scheduler, layer: Layer) -> Iterator[Wait]:
    """Yields a wait for each thing that some of the layer's parked frames wait for."""
    groups: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in layer.running.values() if layer.job.frames_parked else ():
        if phase_of(attempt) is Phase.PARKED and attempt.parking.by_hand:
            groups[unpark_command(layer)].append(attempt)
        elif phase_of(attempt) is Phase.PARKED:
            groups[_UNTIL[scheduler.unparking.misfit(farm, attempt)]].append(attempt)
    for until, listed in groups.items():
        hosts = sorted({attempt.host.name for attempt in listed})
        where = ", ".join(hosts[:_NAMED_HOSTS]) + (", ..." if hosts[_NAMED_HOSTS:] else "")
        reason = f"It is parked on {where}, since {listed[0].parking.reason}. It waits for {until}."
        yield Wait(layer.spec.name, len(listed), reason, summary="Parked.", kind="parked")


def unpark_command(layer: Layer) -> str:
    job = layer.job
    which = f" --layer {shlex.quote(layer.spec.name)}" if job.layers[1:] else ""
    return f"`cuefarm unpark {job.id[:SHORT_ID]}{which}`"
