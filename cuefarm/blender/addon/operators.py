"""What the panel's buttons do. A class's docstring is its button's tip."""

from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from .job import Job
from .job_list import job_list
from .panel import redraw
from .submission import submission_of


class _OnScene:
    """An operator that sends the scene to `cuefarm blender`."""

    @classmethod
    def poll(cls: Any, context: Any) -> bool:
        if not bpy.data.filepath:
            cls.poll_message_set("Save the file where the farm's hosts can see it")
            return False
        return not submission_of(context.scene).busy


class Check(_OnScene, bpy.types.Operator):
    """Save the file, and look for what would spoil the render. Nothing is submitted"""

    bl_idname = "cuefarm.check"
    bl_label = "Check for the Farm"

    def execute(self, context: Any) -> set[str]:
        submission_of(context.scene).send(context.scene, dry_run=True)
        redraw()
        return {"FINISHED"}


class Submit(_OnScene, bpy.types.Operator):
    """Save the file, check it, and render it on the farm"""

    bl_idname = "cuefarm.submit"
    bl_label = "Submit to the Farm"

    force: BoolProperty(name="Despite the Check", options={"SKIP_SAVE", "HIDDEN"})

    def execute(self, context: Any) -> set[str]:
        submission_of(context.scene).send(context.scene, force=self.force)
        redraw()
        return {"FINISHED"}


class _OnJob:
    """An operator that acts on one of the panel's jobs: the first, unless it is given a note."""

    note: StringProperty(name="Note", options={"SKIP_SAVE", "HIDDEN"})

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(job_list.jobs)

    def execute(self, context: Any) -> set[str]:
        named = (job for job in job_list.jobs if self.note in ("", job.note.path.name))
        if not (job := next(named, None)):
            return {"CANCELLED"}
        self.act(job)
        redraw()
        return {"FINISHED"}

    def act(self, job: Job) -> None:
        raise NotImplementedError


class Stop(_OnJob, bpy.types.Operator):
    """Stop the job. Its finished frames stay, and Retry renders the others"""

    bl_idname = "cuefarm.stop"
    bl_label = "Stop the Farm's Job"

    def invoke(self, context: Any, event: Any) -> Any:
        return context.window_manager.invoke_confirm(self, event)

    def act(self, job: Job) -> None:
        job.order("kill")


class Retry(_OnJob, bpy.types.Operator):
    """Render the failed and stopped frames again. If you have mended the scene, submit it anew"""

    bl_idname = "cuefarm.retry"
    bl_label = "Retry the Farm's Job"

    def act(self, job: Job) -> None:
        job.order("retry")


class Dismiss(_OnJob, bpy.types.Operator):
    """Take the job off this panel. It stays on the farm"""

    bl_idname = "cuefarm.dismiss"
    bl_label = "Dismiss the Farm's Job"

    def act(self, job: Job) -> None:
        job_list.dismiss(job)


CLASSES = Check, Submit, Stop, Retry, Dismiss
