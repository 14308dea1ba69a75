"""What an agent is told in order to run an attempt: its command, environment and log."""

import hashlib
import math

from cuebot_py.core.hosts import Card
from cuebot_py.core.jobs import Attempt, Layer
from cuebot_py.core.mps import mps_variables
from cuebot_py.core.opencue_frames import log_link, opencue_variables
from cuebot_py.core.pictures import picture_files
from cuefarm.model.agent_messages import CUDA_VARIABLE, FRAME_VARIABLES, Launch, SlotPlan, StepTask
from cuefarm.model.capabilities import FAIL_PATTERN, PICTURES
from cuefarm.model.pictures import PictureCheck
from cuefarm.model.records.settings import PoolInfo
from cuefarm.model.spec import SHELL, WINDOWS, LayerSpec
from cuefarm.model.systems import as_run_on, merged_env
from cuefarm.values.templates import expand, expand_for_each, with_tokens_as_words
from cuefarm.values.units import MILLI

_KIB_PER_MIB = 1024
_SIZES = ("CUE_MEMORY", "CUE_GPU_MEMORY", "CUE_GPU_SHARE")
_NO_CARD = "-1"
"""Other vendors' runtimes may take an empty list as no restriction, and Windows drops it."""


def launch_of(attempt: Attempt, pool: PoolInfo) -> Launch:
    layer, job = attempt.layer.spec, attempt.layer.job.spec
    chunk, cards = attempt.layer.chunks[attempt.position], len(attempt.booking.claims)
    command = (*SHELL, *layer.command) if layer.shell else layer.command
    stated_cores, fraction = divmod(attempt.booking.millicores if layer.millicores else 0, MILLI)
    resources = _resources(attempt) | mps_variables(attempt, pool)
    # With =, mlx5_1 does not match mlx5_10.
    defaults = {"NCCL_IB_HCA": f"={nics}"} if (nics := resources.get("CUE_RDMA_NICS")) else {}
    if job.opencue:
        of_host, of_frame = opencue_variables(attempt)
        defaults, resources = defaults | of_host, resources | of_frame
    outputs = tuple(outputs_of(attempt.layer, attempt.position) if layer.sends_outputs else ())
    env = merged_env(attempt.host.os, defaults, job.env, layer.env, _identity(attempt), resources)
    searches_logs = FAIL_PATTERN in attempt.host.capabilities
    return Launch(
        attempt_id=attempt.id,
        command=_to_run(command, layer, chunk, cards, attempt.host.os),
        env=env,
        user=job.user,
        cwd=job.cwd,
        cwd_stated=job.cwd_stated,
        pinned_cores=0 if fraction else stated_cores,
        log_name=attempt.log_name,
        claims={claim.card_uuid: claim.memory_mib for claim in attempt.booking.claims},
        memory_mib=attempt.booking.memory_mib,
        timeout_seconds=layer.timeout_seconds,
        log_timeout_seconds=layer.log_timeout_seconds,
        required_files=outputs if layer.needs_outputs else (),
        log_link=log_link(attempt) if job.opencue else "",
        fresh_files=layer.fresh_outputs,
        cap_gpu_memory=attempt.booking.capped and bool(attempt.host.cap_method),
        progress_pattern=layer.progress_pattern or "",
        fail_pattern=(layer.fail_pattern or "") if searches_logs else "",
        # A later attempt may find what an earlier one left half written, or a wrangler wants anew.
        skipping_files=outputs if layer.skip_existing and attempt.number == 1 else (),
        slot=_slot_plan(attempt, env) if layer.runs_in_slots else None,
        step=StepTask(layer.openjd, attempt.layer.parameters_at(attempt.position))
        if layer.openjd
        else None,
        pictures=_picture_check(attempt) if layer.check_pictures else None,
    )


def outputs_of(layer: Layer, position: int) -> dict[str, int]:
    """Returns the paths that a chunk should write, each with a frame that it belongs to."""
    chunk, spec = layer.chunks[position], layer.spec
    paths = expand_for_each(spec.outputs, chunk, spec.cards)
    return {path: frame for frame, its_own in zip(chunk, paths, strict=True) for path in its_own}


def _picture_check(attempt: Attempt) -> PictureCheck | None:
    if PICTURES in attempt.host.capabilities and (files := picture_files(attempt)):
        return PictureCheck(files, fails=attempt.layer.spec.check_pictures == "fail")
    return None


def _to_run(
    command: tuple[str, ...], layer: LayerSpec, chunk: list[int], cards: int, system: str
) -> tuple[str, ...]:
    """Returns one of a layer's commands behind its wrapper, with the tokens filled in."""
    words = with_tokens_as_words(as_run_on(system, command), bool(cards), min(chunk) < 0)
    return expand(layer.wrapper + words, chunk, cards)


def _slot_plan(attempt: Attempt, env: dict[str, str]) -> SlotPlan:
    """Returns an attempt's slot, with a key that covers all that its setup could depend on.

    Sizes that the farm is still learning are left out, unless a cap holds the slot to them.
    """
    layer, booking, system = attempt.layer.spec, attempt.booking, attempt.host.os
    cards, chunk = len(booking.claims), attempt.layer.chunks[attempt.position]
    setup, teardown = (
        _to_run(words, layer, chunk, cards, system) if words else ()
        for words in (layer.setup, layer.teardown)
    )
    if layer.openjd:
        setup = expand(layer.wrapper, chunk, cards)
    lasting = sorted(pair for pair in env.items() if pair[0] not in (*FRAME_VARIABLES, *_SIZES))
    stated = layer.millicores, layer.memory_mib, layer.gpu_milli, layer.gpu_memory_mib
    caps = [claim.memory_mib for claim in booking.claims if booking.capped]
    key = hashlib.sha256(repr((setup, teardown, lasting, stated, caps)).encode()).hexdigest()
    nothing = as_run_on(system, (*SHELL, "rem" if system == WINDOWS else ":"))
    return SlotPlan(key, setup if layer.openjd else setup or nothing, teardown)


def _identity(attempt: Attempt) -> dict[str, str]:
    layer, job = attempt.layer, attempt.layer.job
    return {
        "CUE_JOB": job.spec.name,
        "CUE_JOB_ID": job.id,
        "CUE_LAYER": layer.spec.name,
        "CUE_IFRAME": str(attempt.frame),
        "CUE_SHOW": job.spec.show,
        "CUE_SHOT": job.spec.shot or "",
        "CUE_USER": job.spec.user,
        "CUE_ATTEMPT": str(attempt.number),
    }


def _resources(attempt: Attempt) -> dict[str, str]:
    booking, variable = attempt.booking, attempt.host.gpu_variable
    cards, visible, indices, nics = [], [], [], set[str]()
    for claim in booking.claims:
        cards.append(card := attempt.host.cards[claim.card_uuid])
        indices.append(str(card.index))
        # A declared card's real UUID is not known.
        visible.append(indices[-1] if card.declared else card.uuid)
        nics.update(card.nics)
    share, gpu_memory_mib = _share_and_memory(attempt, cards) if cards else (0, 0)
    no_cuda = _NO_CARD if attempt.host.os == WINDOWS else ""
    resources = {
        CUDA_VARIABLE: no_cuda,
        variable: ",".join(visible) or (no_cuda if variable == CUDA_VARIABLE else _NO_CARD),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUE_GPU_CORES": ",".join(indices),
        "CUE_GPUS": str(len(cards)),
        "CUE_GPU_SHARE": f"{share / MILLI:g}",
        "CUE_GPU_MEMORY": str(gpu_memory_mib * _KIB_PER_MIB),
        "CUE_MEMORY": str(booking.memory_mib * _KIB_PER_MIB),
        "CUE_THREADS": str(math.ceil(booking.millicores / MILLI)),
    }
    if nics:
        resources["CUE_RDMA_NICS"] = ",".join(sorted(nics))
    return resources


def _share_and_memory(attempt: Attempt, cards: list[Card]) -> tuple[int, int]:
    """Returns the compute and the memory that an attempt may count on, on each of its cards."""
    least = attempt.booking.least_claim
    if least.exclusive:
        free = min([max(card.usable_mib - card.unbooked_mib, 0) for card in cards])
        memory_mib = attempt.layer.spec.gpu_memory_mib or free
    else:
        memory_mib = min([claim.memory_mib for claim in attempt.booking.claims])
    limits = [card.usable_mib for card in cards if card.reserved_mib]
    return least.gpu_milli, min([memory_mib, *limits])
