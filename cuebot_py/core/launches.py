"""What an agent is told in order to run an attempt: its command, environment and log."""

import math

from cuebot_py.core.jobs import Attempt
from cuefarm.link import Launch
from cuefarm.records import SHORT_ID
from cuefarm.templates import expand
from cuefarm.units import MILLI

_KIB_PER_MIB = 1024


def launch_of(attempt: Attempt) -> Launch:
    layer, job = attempt.layer.spec, attempt.layer.job.spec
    command = expand(layer.command, attempt.layer.chunks[attempt.position], layer.gpus)
    stated_cores, fraction = divmod(layer.millicores or 0, MILLI)
    return Launch(
        attempt_id=attempt.id,
        command=("/bin/sh", "-c", *command) if layer.shell else command,
        env=job.env | layer.env | _identity(attempt) | _resources(attempt),
        user=job.user,
        cwd=job.cwd,
        cwd_stated=job.cwd_stated,
        pinned_cores=0 if fraction else stated_cores,
        log_name=log_name(attempt),
    )


def log_name(attempt: Attempt) -> str:
    layer, job = attempt.layer, attempt.layer.job
    folder = f"{job.spec.show}/{job.spec.name}-{job.id[:SHORT_ID]}"
    frame = layer.chunks.number(attempt.position)
    return f"{folder}/{layer.spec.name}.{frame:04}.{attempt.number}.log"


def _identity(attempt: Attempt) -> dict[str, str]:
    layer, job = attempt.layer, attempt.layer.job
    return {
        "CUE_JOB": job.spec.name,
        "CUE_JOB_ID": job.id,
        "CUE_LAYER": layer.spec.name,
        "CUE_IFRAME": str(layer.chunks.number(attempt.position)),
        "CUE_SHOW": job.spec.show,
        "CUE_SHOT": job.spec.shot or "",
        "CUE_USER": job.spec.user,
        "CUE_ATTEMPT": str(attempt.number),
    }


def _resources(attempt: Attempt) -> dict[str, str]:
    booking = attempt.booking
    claims = booking.claims
    cards = [attempt.host.cards[claim.card_uuid] for claim in claims]
    # A declared card's real UUID is not known.
    visible = [str(card.index) if card.declared else card.uuid for card in cards]
    smallest_claim = min((claim.memory_mib for claim in claims), default=0)
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(visible),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUE_GPU_CORES": ",".join(str(card.index) for card in cards),
        "CUE_GPUS": str(len(claims)),
        "CUE_GPU_SHARE": f"{claims[0].gpu_milli / MILLI if claims else 0:g}",
        "CUE_GPU_MEMORY": str((attempt.layer.spec.gpu_memory_mib or smallest_claim) * _KIB_PER_MIB),
        "CUE_MEMORY": str(booking.memory_mib * _KIB_PER_MIB),
        "CUE_THREADS": str(math.ceil(booking.millicores / MILLI)),
    }
