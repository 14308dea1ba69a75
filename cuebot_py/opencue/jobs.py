"""Launching, finding and editing jobs."""

import asyncio
from typing import Any

from cuebot_py.core.jobs import job_log_folder
from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, serves
from cuebot_py.opencue.editing import edit_job
from cuebot_py.opencue.searches import FoundJob
from cuebot_py.opencue.units import FACILITY, epoch, frame_counts
from cuebot_py.service.service import Service
from cuebot_py.store import queries
from cuefarm.errors import InvalidInput, pruned
from cuefarm.opencue.job_spec import alone, read_spec, with_job_ids
from cuefarm.values.checks import check_text
from cuefarm.values.units import MAX_CAP

_EDITS = {
    "Job.SetPriority": ("priority", "val"),
    "Job.SetMaxCores": ("max_cores", "val"),
    "Job.SetMaxGpus": ("max_gpus", "val"),
    "Job.SetMinCores": ("min_cores", "val"),
    "Job.SetMinGpus": ("min_gpus", "val"),
    "Job.SetMaxRetries": ("retries", "max_retries"),
    "Job.SetAutoEat": ("auto_eat", "value"),
}
"""The native field, and the request's."""


@serves("Cue.GetSystemStats")
async def get_system_stats(service: Service, request: Any) -> None:
    """Clients call it to find a live server. Its figures are those of Cuebot's thread pools."""


@serves("Job.LaunchSpec")
async def launch_spec(service: Service, request: Any) -> Fields:
    return {"names": [name for name, _ in await _launch(service, request.spec)]}


@serves("Job.LaunchSpecAndWait")
async def launch_spec_and_wait(service: Service, request: Any) -> Fields:
    launched = await _launch(service, request.spec)
    return {"jobs": {"jobs": [await job_with(service, id) for _, id in launched]}}


@serves("Job.IsJobPending")
async def is_job_pending(service: Service, request: Any) -> Fields:
    return {"value": bool(await service.queries.search(searches.pending_job, request.name))}


@serves("Job.FindJob")
async def find_job(service: Service, request: Any) -> Fields:
    id = await service.queries.search(searches.require_pending_job, request.name)
    return {"job": await job_with(service, id)}


@serves("Job.GetJob")
async def get_job(service: Service, request: Any) -> Fields:
    """PyOutline's test mode gives a name as the id."""
    return {"job": await job_with(service, await job_id_of(service, request))}


@serves("Job.GetCurrent")
async def get_current(service: Service, request: Any) -> Fields:
    return await get_job(service, request.job)


@serves("Job.GetJobs")
async def get_jobs(service: Service, request: Any) -> Fields:
    found = await service.queries.search(
        lambda c: searches.find_jobs(c, searches.jobs_matching(c, request.r))
    )
    return {"jobs": {"jobs": [*map(job_message, found)]}}


@serves("Job.GetJobNames")
async def get_job_names(service: Service, request: Any) -> Fields:
    found = await service.queries.search(
        lambda c: queries.jobs_where(c, searches.jobs_matching(c, request.r))
    )
    return {"names": sorted(job.name for job in found)}


@serves("Job.Pause")
async def pause(service: Service, request: Any) -> None:
    await service.commands.pause_job(request.job.id, paused=True)


@serves("Job.Resume")
async def resume(service: Service, request: Any) -> None:
    await service.commands.pause_job(request.job.id, paused=False)


@serves("Job.Kill")
async def kill(service: Service, request: Any) -> None:
    await service.commands.kill_frames(request.job.id)


@serves("Job.ShutdownIfCompleted")
async def shutdown_if_completed(service: Service, request: Any) -> None:
    """Changes nothing, since a job ends in the same commit as its last frame."""
    await job_id_of(service, request.job)


def _serve_edit(call: str, key: str, field: str) -> None:
    @serves(call)
    async def edit(service: Service, request: Any) -> None:
        value = getattr(request, field)
        if isinstance(value, float):
            value = round(value, 2)
        await edit_job(service, request.job.id, None, **{key: value})


for _call, _fields in _EDITS.items():
    _serve_edit(_call, *_fields)


async def job_id_of(service: Service, job: Any) -> str:
    return await service.queries.search(queries.find_job, check_text(job.id, "job"))


async def job_with(service: Service, id: str) -> Fields:
    for found in await service.queries.search(searches.find_jobs, queries.with_ids([id])):
        return job_message(found)
    raise pruned(id)


async def _launch(service: Service, text: str) -> list[tuple[str, str]]:
    """Submits a spec's jobs, and returns each one's name on the farm, and its id."""
    services = [each.name for each in await service.queries.list_services()]
    pools = [each.name for each in await service.queries.list_pools()]
    try:
        specs = await asyncio.to_thread(read_spec, text, services, pools)
    except InvalidInput as error:
        raise InvalidInput(f"The job spec is not valid: {error}") from None
    for spec in specs if len(specs) > 1 else ():  # so that a fault in the last leaves none behind
        await service.commands.check_job(alone(spec, specs))
    ids: dict[str, str] = {}
    launched: list[tuple[str, str]] = []
    for spec in specs:
        receipt = await service.commands.submit_job(with_job_ids(spec, ids))
        assert receipt.job_id
        ids[spec.name] = receipt.job_id
        launched.append((receipt.job_name or spec.name, receipt.job_id))
    return launched


def job_message(found: FoundJob) -> Fields:
    job, counts = found.info, frame_counts(found.info.frames)
    folder = job_log_folder(job, job.id, found.opencue)
    left = counts["pending_frames"] * found.spent.get("avg_core_sec", 0)
    return {
        "id": job.id,
        "state": "PENDING" if found.is_pending else "FINISHED",
        "name": job.name,
        "shot": job.shot,
        "show": job.show,
        "user": job.user,
        "group": job.show,
        "facility": FACILITY,
        "priority": job.priority,
        "min_cores": job.min_cores,
        "min_gpus": job.min_gpus,
        "max_cores": MAX_CAP if job.max_cores is None else job.max_cores,
        "max_gpus": MAX_CAP if job.max_gpus is None else job.max_gpus,
        "log_dir": f"{found.log_root}/{folder}",
        "is_paused": found.is_paused,
        "has_comment": found.has_comment,
        "auto_eat": job.auto_eat,
        "start_time": epoch(job.submitted_at),
        "stop_time": 0 if found.is_pending else epoch(job.finished_at),
        "job_stats": counts
        | found.spent
        | {"total_layers": found.layers, "remaining_core_sec": left},
    }
