"""The commands that list jobs, frames, outputs, hosts and cards."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import click

from cuefarm.cli.layers import Layers, checked_layers, where_found
from cuefarm.cli.options import frames_option, given, job_argument, layers_option
from cuefarm.cli.output import if_known, json_option, print_records, say, say_gpu_lessons
from cuefarm.cli.repeats import pairs_option
from cuefarm.client.farm import connect
from cuefarm.model.records.frames import FrameInfo, Output
from cuefarm.model.records.hosts import GpuInfo, HostInfo, loan_note, shown_state
from cuefarm.model.records.jobs import JOB_STATES, SHORT_ID, JobInfo, frames_at_work, frames_done
from cuefarm.model.tasks import parameters_text
from cuefarm.values.times import format_time
from cuefarm.values.units import counted, format_duration, format_size

_FLAGS = {"unbooked_gpu": "used a GPU that it did not book", "unused_gpu": "never used its GPU"}
_SHARING = {"booked": "booked only"}
_NO_HOST = "The farm has no host. Start `cuefarm agent` on one."


@click.command()
@click.option("--all", "everything", is_flag=True, help="Finished jobs too.")
@click.option(
    "--user",
    multiple=True,
    metavar="NAME",
    help="Only this user's. Repeat a filter for any of several.",
)
@click.option("--show", multiple=True, metavar="NAME", help="Only this show's.")
@click.option("--shot", multiple=True, metavar="NAME", help="Only this shot's.")
@click.option(
    "--state", multiple=True, type=click.Choice(JOB_STATES), help="Only those in this state."
)
@pairs_option("--metadata", help="Only those that have this, and each other that is given.")
@json_option
def jobs(everything: bool, as_json: bool, metadata: dict[str, str] | None, **filters: Any) -> None:
    """List the unfinished jobs, oldest first.

    \b
      cuefarm jobs --all --json
      cuefarm jobs --show dune --state failed --metadata task=lighting
    """
    filters = given(filters)
    everything |= "state" in filters
    if_none = "There is no job." if everything else "No job is unfinished. --all shows the others."
    if filters or metadata:
        if_none = "No job matches." if everything else "No unfinished job matches. Try --all."
    since = None if everything or as_json else datetime.now(UTC) - timedelta(days=1)
    with connect() as farm:
        listed = farm.jobs(all=everything, finished_since=since, metadata=metadata, **filters)
    print_records(
        [job for job in listed if not (since and job.finished)], as_json, _job_row, if_none
    )
    if since and (failed := sum(job.state == "failed" for job in listed)):
        say(f"{counted(failed, 'job')} failed in the last day. --all shows finished jobs too.")


@click.command()
@job_argument
@layers_option
@frames_option
@json_option
def frames(job: str, layers: Layers, frames: str | None, as_json: bool) -> None:
    """List a job's frames, with what their latest attempts used.

    \b
      cuefarm frames lighting --layer beauty --frames 1001-1010
    """
    with connect() as farm:
        checked_layers(found := farm.job(job), layers)
        by_layer = where_found(layers, lambda layer: found.frames(layer=layer, frames=frames))
        shown = [frame for listed in by_layer for frame in listed]
        has_tasks = any(frame.parameters for frame in shown)
        print_records(shown, as_json, partial(_frame_row, has_tasks), "")
        if not as_json and (on_cards := {frame.layer for frame in shown if frame.gpus}):
            say_gpu_lessons(layer for layer in found.layers() if layer.name in on_cards)


@click.command()
@job_argument
@layers_option
@frames_option
@json_option
def outputs(job: str, layers: Layers, frames: str | None, as_json: bool) -> None:
    """List the files that a job's frames should write. They need not exist yet.

    \b
      cuefarm outputs lighting --layer beauty --frames 1001
    """
    with connect() as farm:
        checked_layers(found := farm.job(job), layers)
        by_layer = where_found(layers, lambda layer: found.outputs(layer=layer, frames=frames))
        shown = [output for listed in by_layer for output in listed]
    print_records(shown, as_json, _output_row, "None is known. Give the layers `outputs`.")


@click.command()
@json_option
def hosts(as_json: bool) -> None:
    """List the hosts, with how much of each is booked.

    \b
      cuefarm hosts --json
    """
    with connect() as farm:
        print_records(farm.hosts(), as_json, _host_row, _NO_HOST)


@click.command()
@json_option
def gpus(as_json: bool) -> None:
    """List every card, with its booking and its load.

    SHARES is "enforced" where every frame on the card is capped, and says by what. It is
    "booked only" where nothing keeps a frame from using more than its share.

    \b
      cuefarm gpus --json
    """
    with connect() as farm:
        print_records(listed := farm.gpus(), as_json, _gpu_row, "No host has a GPU.")
    for gpu in listed:
        if gpu.fault and not as_json:
            say(f"GPU {gpu.index} of {gpu.host} is quarantined: {gpu.fault}.")


def _output_row(output: Output) -> dict[str, object]:
    return {"LAYER": output.layer, ">FRAME": output.frame, "PATH": output.path}


def _job_row(job: JobInfo) -> dict[str, object]:
    parked = f" (+{job.frames_parked} parked)" if job.frames_parked else ""
    return {
        "ID": job.id[:SHORT_ID],
        "NAME": job.name,
        "SHOW": job.show,
        "USER": job.user,
        "STATE": f"{job_state(job)}{', late' * job.late}",
        ">PRIORITY": job.priority,
        ">DONE": f"{frames_done(job.frames)}/{sum(job.frames.values())}",
        ">RUNNING": f"{frames_at_work(job)}{parked}",
        ">DEAD": job.frames["dead"],
        ">CORES": f"{job.cores_booked:g}",
        ">GPUS": f"{job.gpus_booked:g}",
        ">LEFT": if_known(_time_left, job.expected_at),
        "SUBMITTED": format_time(job.submitted_at),
    }


def job_state(job: JobInfo) -> str:
    if job.state == "queued" and job.start_at and job.start_at > datetime.now(UTC):
        return f"queued, until {format_time(job.start_at)}"
    if job.finished or not job.parked:
        return job.state
    return "paused, parked" if job.state == "paused" else "parked"


def _time_left(expected_at: datetime) -> str:
    seconds = (expected_at - datetime.now(UTC)).total_seconds()
    return format_duration(seconds) if seconds > 0 else "overdue"


def _frame_row(has_tasks: bool, frame: FrameInfo) -> dict[str, object]:
    is_parked = frame.parked and frame.state == "running"
    parking = frame.parked_seconds and f"parked for {format_duration(frame.parked_seconds)}"
    progress = (
        None if frame.state == "succeeded" else if_known("{:.0%} done".format, frame.progress)
    )
    notes = [
        progress,
        None if frame.state == "succeeded" else frame.status,
        frame.reason,
        *(_FLAGS.get(flag, flag) for flag in frame.flags),
        parking or None,
    ]
    return {
        "LAYER": frame.layer,
        ">FRAME": frame.chunk,
        **({"PARAMETERS": parameters_text(frame.parameters)} if has_tasks else {}),
        "STATE": "parked" if is_parked else frame.state,
        ">ATTEMPTS": frame.attempts,
        "HOST": frame.host,
        "GPUS": None if is_parked else ",".join(map(str, frame.gpu_indices)) or None,
        ">TIME": if_known(format_duration, frame.run_seconds),
        ">CPU TIME": if_known(format_duration, frame.cpu_seconds),
        ">MEMORY": if_known(format_size, frame.max_memory_mib),
        ">GPU MEMORY": if_known(format_size, frame.max_gpu_memory_mib),
        ">GPU BUSY": if_known("{:.0%}".format, frame.gpu_duty),
        ">EXIT": frame.exit_code,
        "NOTE": "; ".join(filter(None, notes)),
    }


def _host_row(host: HostInfo) -> dict[str, object]:
    lock = host.locked and ("draining" if host.draining else "locked")
    return {
        "NAME": host.name,
        "POOL": host.pool,
        "STATE": f"{shown_state(host)}, {lock}" if lock else shown_state(host),
        ">CORES": f"{host.cores_booked:g}/{host.cores:g}",
        ">MEMORY": f"{format_size(host.memory_booked_mib)}/{format_size(host.memory_mib)}",
        ">GPUS": f"{host.gpus_booked:g}/{host.gpus}",
        "OS": host.os,
        "TAGS": ",".join(host.tags),
        "NOTE": "; ".join(filter(None, [host.fault, host.reclaimed, loan_note(host)])),
    }


def _sharing(gpu: GpuInfo) -> str | None:
    if gpu.sharing == "enforced" and gpu.cap_method:
        return f"enforced by {gpu.cap_method}"
    return gpu.sharing and _SHARING.get(gpu.sharing, gpu.sharing)


def _gpu_row(gpu: GpuInfo) -> dict[str, object]:
    return {
        "HOST": gpu.host,
        ">GPU": gpu.index,
        "MODEL": gpu.model,
        "STATE": f"{gpu.state}, declared" if gpu.declared else gpu.state,
        ">BOOKED": f"{gpu.share_booked:.0%}",
        ">FRAMES": gpu.tenants,
        "SHARES": _sharing(gpu),
        ">LOAD": if_known("{}%".format, gpu.utilization),
        ">MEMORY": if_known(format_size, gpu.memory_mib),
        ">USED": if_known(format_size, gpu.memory_used_mib),
        ">TEMP": if_known("{}C".format, gpu.temperature_c),
        ">POWER": if_known("{}W".format, gpu.power_w),
        "UUID": None if gpu.declared else gpu.uuid,
    }
