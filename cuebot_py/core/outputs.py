"""Adds to the outputs of a layer that is already on the farm."""

from dataclasses import replace

from cuebot_py.core.events import AddOutput, Done
from cuebot_py.core.farm import Farm
from cuefarm.errors import Refused
from cuefarm.model.spec import MAX_COMMAND_BYTES
from cuefarm.values.templates import longest_bytes

MAX_OUTPUTS = 2000


def add_output(farm: Farm, command: AddOutput) -> Done:
    job = farm.jobs[command.job_id]
    [layer] = job.layers_named(command.layer)
    if command.path not in layer.spec.outputs:
        outputs = (*layer.spec.outputs, command.path)
        if layer.spec.needs_outputs or layer.spec.check_pictures:
            raise Refused(
                f"Layer {command.layer!r} checks its outputs, so another could fail every frame. "
                "Name it when the job is submitted."
            )
        if (
            len(outputs) > MAX_OUTPUTS
            or longest_bytes(outputs, layer.spec.chunk) > MAX_COMMAND_BYTES
        ):
            raise Refused(
                f"A layer can have {MAX_OUTPUTS:,} outputs, of {MAX_COMMAND_BYTES:,} bytes in all. "
                "Give one pattern for all its frames."
            )
        layer.spec = replace(layer.spec, outputs=outputs)
        job.spec = replace(job.spec, layers=tuple(each.spec for each in job.layers))
        farm.changes.specs[layer] = None
        farm.note_job(job)
    return Done(f"Added the output {command.path[:200]} to layer {command.layer!r}.", job.id)
