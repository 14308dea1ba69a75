"""`cuefarm info`."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict

import click

from cuefarm.cli.listings import job_state
from cuefarm.cli.options import job_argument
from cuefarm.cli.output import if_known, jsonable
from cuefarm.client.farm import connect
from cuefarm.model.records.jobs import JobInfo, LayerInfo, frame_counts
from cuefarm.model.tasks import parameters_text
from cuefarm.values.display import inert
from cuefarm.values.times import format_time
from cuefarm.values.units import format_duration, format_size

_Facts = Mapping[str, object]


@click.command()
@job_argument
@click.option("--json", "as_json", is_flag=True, help="Print an object, with its layers.")
def info(job: str, as_json: bool) -> None:
    """Show a job and each of its layers: what was asked, and how far it has come.

    \b
      cuefarm info lighting
    """
    with connect() as farm:
        found = farm.job(job)
        record, layers = found.info(), found.layers()
    if as_json:
        click.echo(json.dumps(asdict(record) | {"layers": layers}, default=jsonable, indent=2))
        return
    sections = [(f"Job {record.name}", _of_job(record))]
    sections += [(f"Layer {each.name}", _of_layer(each)) for each in layers]
    click.echo("\n\n".join("\n".join(_lines(*each)) for each in sections))


def _lines(title: str, facts: _Facts) -> Iterator[str]:
    """Yields a section, without the facts that have no value."""
    yield click.style(inert(title), bold=True)
    for name, value in facts.items():
        if value:
            yield inert(f"  {name:<11}  {value}")


def _of_job(job: JobInfo) -> _Facts:
    return {
        "id": job.id,
        "state": job_state(job),
        "frames": frame_counts(job),
        "pictures": job.bad_pictures and f"{job.bad_pictures:,} bad; see `cuefarm pictures`",
        "show": job.show,
        "shot": job.shot,
        "user": job.user,
        "priority": f"{job.priority}{', rush' if job.rush else ''}",
        "booked": _amounts(job.cores_booked or None, job.gpus_booked or None),
        "at most": _amounts(job.max_cores, job.max_gpus),
        "submitted": format_time(job.submitted_at),
        "start_at": if_known(format_time, job.start_at),
        "expected": if_known(format_time, job.expected_at),
        "due": job.due and f"{format_time(job.due)}{', late' * job.late}",
        "finished": if_known(format_time, job.finished_at),
        "metadata": parameters_text(job.metadata),
        "notify": ", ".join(job.notify),
    }


def _of_layer(layer: LayerInfo) -> _Facts:
    counts = ", ".join(f"{count:,} {state}" for state, count in layer.frames.items() if count)
    share = "memory" if layer.gpu_share == 0 else layer.gpu_share
    return {
        "command": shlex.join(layer.command) if layer.command[1:] else layer.command[0],
        "wrapper": shlex.join(layer.wrapper),
        "sweep": parameters_text(layer.parameters),
        "range": f"{layer.range}, in chunks of {layer.chunk}" if layer.chunk > 1 else layer.range,
        "frames": f"{counts}{', paused' * layer.paused}{', parked' * layer.parked}",
        "mean time": if_known(format_duration, layer.mean_seconds),
        "cores": "all" if layer.whole_host else if_known("{:g}".format, layer.cores),
        "memory": if_known(format_size, layer.memory_mib),
        "gpus": layer.gpus,
        "gpu_share": "auto" if layer.gpu_share_auto else share,
        "gpu_memory": if_known(format_size, layer.gpu_memory_mib),
        "gpu_model": ", ".join(layer.gpu_models),
        "gpu_link": layer.gpu_link,
        "service": layer.service,
        "os": layer.os,
        "pool": layer.pool,
        "tags": ", ".join(layer.tags),
        "limits": ", ".join(layer.limits),
        "retries": str(layer.retries),
        "timeout": if_known(format_duration, layer.timeout_seconds),
        "log_timeout": if_known(format_duration, layer.log_timeout_seconds),
        "outputs": ", ".join(layer.outputs),
        "pictures": layer.check_pictures and f"checked, to {layer.check_pictures}",
    }


def _amounts(cores: float | None, gpus: float | None) -> str:
    amounts = {"cores": cores, "GPUs": gpus}
    return ", ".join(f"{n:g} {unit}" for unit, n in amounts.items() if n is not None)
