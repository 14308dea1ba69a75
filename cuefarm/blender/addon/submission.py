"""Checks and submits a scene, and keeps its last findings."""

from pathlib import Path
from typing import Any, NamedTuple

import bpy

from . import calls, notes, settings
from .job_list import job_list

_WAIT_WARNING = "is queued, but cannot start"
"""Such a warning would soon be out of date, and the job's own box says what it waits for."""


class Finding(NamedTuple):
    """Something that the check found, or a reason that it could not be made."""

    level: str
    text: str
    forceable: bool = False


class Submission:
    """The last check or submission of one scene of one file."""

    def __init__(self) -> None:
        self.busy: str | None = None
        """What is being done, in words."""
        self.findings: list[Finding] = []
        self.is_checked = False
        """The last call ran to its end, and submitted nothing."""

    @property
    def may_force(self) -> bool:
        errors = [finding for finding in self.findings if finding.level == "error"]
        return self.is_checked and bool(errors) and all(error.forceable for error in errors)

    def send(self, scene: Any, *, dry_run: bool = False, force: bool = False) -> None:
        """Saves the file if it has changed, and starts to check or to submit it."""
        self.findings, self.is_checked = [] if force else _unsaved_images(), False
        # The check still runs, so that nobody forces a scene before seeing all that is wrong.
        dry_run = dry_run or bool(self.findings)
        try:
            arguments = settings.arguments(scene, dry_run=dry_run, force=force)
            _save()
        except ValueError as error:
            self.findings = [Finding("error", str(error))]
            return
        self.busy = "Checking the scene..." if dry_run else "Checking and submitting..."
        folder = Path(bpy.data.filepath).parent
        if dry_run:
            calls.order(arguments, self._take, folder)
        else:
            job_list.awaited.add(path := notes.new_path(bpy.data.filepath))
            calls.order(arguments, lambda answer: self._take_job(answer, path), folder, path)

    def _take(self, answer: calls.Answer) -> None:
        self.busy = None
        if not isinstance(answer.data, dict):
            self.findings.append(Finding("error", answer.error or "cuefarm printed no answer."))
            return
        found = [
            Finding(each["level"], each["text"], each["forceable"])
            for each in answer.data["findings"]
            if _WAIT_WARNING not in each["text"]
        ]
        if answer.data["id"]:  # what was forced is a mere warning now
            found = [finding._replace(level="warning") for finding in found]
        elif answer.error and not found:
            found = [Finding("error", answer.error)]
        self.findings = sorted([*self.findings, *found], key=lambda each: each.level != "error")
        self.is_checked = not answer.data["id"]

    def _take_job(self, answer: calls.Answer, path: Path) -> None:
        job_list.awaited.discard(path)
        if (note := notes.read(path)) and note.job_id:
            job_list.add(note)
        elif submission_of(bpy.context.scene) is self or not note:
            notes.remove(path)  # the artist is here to read the findings
        self._take(answer)


_by_scene: dict[tuple[str, str], Submission] = {}


def submission_of(scene: Any) -> Submission:
    return _by_scene.setdefault((bpy.data.filepath, scene.name), Submission())


def forget_all() -> None:
    _by_scene.clear()


def _save() -> None:
    if bpy.data.is_dirty or not Path(bpy.data.filepath).exists():
        try:
            bpy.ops.wm.save_mainfile()
        except RuntimeError as error:
            said = str(error).strip().removeprefix("Error: ").rstrip(".")
            raise ValueError(f"The file cannot be saved: {said}. Use Save As.") from None


def _unsaved_images() -> list[Finding]:
    """Finds painting that saving the file would leave out, and that no check of the file sees."""
    return [
        Finding(
            "error",
            f"Image {image.name!r} has changes that are not saved, so the farm would render "
            "without them. Save or pack the image.",
            forceable=True,
        )
        for image in bpy.data.images
        if image.is_dirty and image.users and image.type not in ("RENDER_RESULT", "COMPOSITING")
    ]
