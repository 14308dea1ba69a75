"""The panel in the Render properties. Drawing it only reads what the timer has gathered."""

from typing import Any

import bpy

from . import picture, settings
from .job import Job
from .job_list import job_list
from .paragraphs import paragraph
from .submission import Submission, submission_of

_FINDINGS_SHOWN = 8
_JOBS_SHOWN = 5
_REASONS_SHOWN = 3
_SHORT_ID = 8
_REDRAW_SECONDS = 0.1


class _InRenderProperties:
    """Where a panel goes."""

    bl_space_type = "PROPERTIES"
    bl_region_type = "WINDOW"
    bl_context = "render"


class Main(_InRenderProperties, bpy.types.Panel):
    """The choices, the buttons, the findings and the jobs."""

    bl_idname = "CUEFARM_PT_main"
    bl_label = "Cuefarm"

    def draw(self, context: Any) -> None:
        submission = submission_of(context.scene)
        _draw_choices(self.layout.column(), context.scene)
        _draw_buttons(self.layout, context, submission)
        _draw_findings(self.layout, context, submission)
        for index, job in enumerate(job_list.jobs[:_JOBS_SHOWN]):
            _draw_job(self.layout.box(), context, job, is_first=not index)
        _draw_rest(self.layout, len(job_list.jobs) - _JOBS_SHOWN)


class Options(_InRenderProperties, bpy.types.Panel):
    """The choices that are seldom changed."""

    bl_idname = "CUEFARM_PT_options"
    bl_parent_id = Main.bl_idname
    bl_label = "Options"
    bl_options = {"DEFAULT_CLOSED"}  # noqa: RUF012 (Blender wants a set)

    def draw(self, context: Any) -> None:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        for name in ("show", "scripts"):
            self.layout.prop(context.scene.cuefarm, name)
        button = self.layout.operator("preferences.addon_show", text="Preferences")
        button.module = __package__


def redraw() -> None:
    """Has the panel drawn twice, since Blender moves Options only at the draw after a change."""
    _tag_areas()
    if not bpy.app.timers.is_registered(_tag_areas):
        bpy.app.timers.register(_tag_areas, first_interval=_REDRAW_SECONDS)


def _tag_areas() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "PROPERTIES":
                area.tag_redraw()


def _draw_choices(layout: Any, scene: Any) -> None:
    chosen, device = scene.cuefarm, settings.device_of(scene)
    layout.use_property_split, layout.use_property_decorate = True, False
    layout.prop(chosen, "range")
    if chosen.range == "CUSTOM":
        layout.prop(chosen, "frames")
    layout.prop(chosen, "device")
    if device == "GPU":
        layout.prop(chosen, "gpus")
    if device != "CPU":
        layout.prop(chosen, "gpu_memory")
        layout.prop(chosen, "gpu_model")
    layout.prop(chosen, "priority")
    boxes = layout.grid_flow(row_major=True, columns=2, even_columns=True)
    boxes.use_property_split = False
    for name in settings.TICK_BOXES:
        boxes.prop(chosen, name)


def _draw_buttons(layout: Any, context: Any, submission: Submission) -> None:
    if not bpy.data.filepath:
        paragraph(layout, context, "First save the file where the farm's hosts can see it.", "INFO")
        layout.operator("wm.save_as_mainfile", text="Save As...", icon="FILE_TICK")
        return
    saving = "Save and " if bpy.data.is_dirty else ""
    buttons = layout.column(align=True)
    buttons.operator("cuefarm.check", text=f"{saving}Check")
    tall = buttons.row(align=True)
    tall.scale_y = 1.5
    tall.operator("cuefarm.submit", text=f"{saving}Submit", icon="RENDER_ANIMATION")
    if submission.busy:
        layout.label(text=submission.busy, icon="SORTTIME")
    elif not context.scene.cuefarm.snapshot:
        text = "With no snapshot, whatever you save reaches the frames that start later."
        paragraph(layout, context, text, "INFO")


def _draw_findings(layout: Any, context: Any, submission: Submission) -> None:
    if not submission.findings:
        if submission.is_checked:
            layout.label(text="The last check found nothing wrong.", icon="CHECKMARK")
        return
    box = layout.box()
    for finding in submission.findings[:_FINDINGS_SHOWN]:
        paragraph(box, context, finding.text, "CANCEL" if finding.level == "error" else "ERROR")
    _draw_rest(box, len(submission.findings) - _FINDINGS_SHOWN)
    if submission.may_force:
        box.operator("cuefarm.submit", text="Submit Anyway").force = True


def _draw_rest(layout: Any, count: int) -> None:
    if count > 0:
        layout.label(text=f"and {count} more", icon="BLANK1")


def _draw_job(box: Any, context: Any, job: Job, is_first: bool) -> None:
    job.is_on_screen = True
    state, icon = _state(job)
    box.label(text=f"{state}: {job.note.name}", icon=icon, translate=False)
    if job.progress:
        _draw_bar(box, context.scene, job, is_first)
    _draw_job_buttons(box.row(), job)
    for trouble in dict.fromkeys(filter(None, (job.refusal, job.trouble))):
        paragraph(box, context, trouble, "UNLINKED")
    if not job.trouble:  # or else it is out of date
        _draw_news(box, context, job)
    if is_first:
        _draw_picture(box, context, job)


def _draw_job_buttons(row: Any, job: Job) -> None:
    name = row.row()
    name.active = False
    name.label(text=job.id[:_SHORT_ID], translate=False)
    buttons, note = row.row(align=True), job.note.path.name
    buttons.alignment = "RIGHT"
    if job.progress and job.progress.dead:
        buttons.operator("cuefarm.retry", text="Retry").note = note
    if not job.has_ended:
        buttons.operator("cuefarm.stop", text="Stop").note = note
    if job.has_ended or job.trouble:
        buttons.operator("cuefarm.dismiss", text="Dismiss").note = note


def _draw_news(box: Any, context: Any, job: Job) -> None:
    if job.progress and job.progress.activities:
        lines = box.column(align=True)
        for activity in job.progress.activities:
            paragraph(lines, context, activity, "DOT")
    news = (job.failures, "CANCEL"), (job.bad_pictures or [], "ERROR"), (job.waits, "TIME")
    for reasons, icon in news:
        for reason in reasons[:_REASONS_SHOWN]:
            paragraph(box, context, reason, icon)
        _draw_rest(box, len(reasons) - _REASONS_SHOWN)


def _state(job: Job) -> tuple[str, str]:
    """Returns a word for how a job stands, and its icon."""
    if not job.id:
        return "Not submitted", "CANCEL"
    if job.trouble:
        return "No news", "QUESTION"
    if not job.progress:
        return "Submitted", "TIME"
    if not job.progress.has_ended:
        return ("Rendering", "RENDER_STILL") if job.progress.is_running else ("Waiting", "TIME")
    if job.has_succeeded:
        return "Finished", "CHECKMARK"
    if job.was_stopped:
        return "Stopped", "PAUSE"
    return ("Failed", "CANCEL") if job.failures else ("Ended", "TIME")  # until the cause is known


def _draw_bar(layout: Any, scene: Any, job: Job, is_first: bool) -> None:
    assert job.progress
    text = f"{job.progress.done} of {job.progress.total} frames"
    percent = int(100 * job.progress.fraction)  # rounded down, so that 100 means the end
    if bpy.app.version >= (4, 0):
        layout.progress(factor=percent / 100, text=f"{text}, {percent}%")
    elif is_first:
        settings.shown_progress[scene.name] = percent
        layout.prop(scene.cuefarm, "progress", text=text, slider=True)
    else:
        layout.label(text=f"{text}, {percent}%", icon="BLANK1")


def _draw_picture(layout: Any, context: Any, job: Job) -> None:
    if job.picture:
        path, written_at = job.picture
        layout.template_icon(icon_value=picture.icon_of(path, written_at), scale=10)
        row = layout.row()
        row.label(text=path.name, icon="IMAGE_DATA", translate=False)
        row.operator("wm.path_open", text="", icon="FILE_FOLDER").filepath = str(path.parent)
    elif job.unseen:
        text = f"This machine does not see {job.unseen}. Write to a folder that the hosts share."
        paragraph(layout, context, text, "IMAGE_DATA")


CLASSES = Main, Options
