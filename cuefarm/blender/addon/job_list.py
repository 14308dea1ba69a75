"""The jobs that the panel shows: those submitted from the open file's folder, by any Blender."""

import time
from pathlib import Path

import bpy

from . import notes
from .job import Job

_LOOK_SECONDS = 2.0


class JobList:
    """The jobs that have notes. The open file's own come first, and of those the newest."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.awaited: set[Path] = set()
        """The notes of this Blender's submissions that are under way."""
        self._blend = ""
        self._due_at = 0.0

    def look_if_due(self) -> bool:
        """Brings the list up to date with the notes, and returns whether it has changed."""
        if bpy.data.filepath == self._blend and time.monotonic() < self._due_at:
            return False
        self._blend, self._due_at = bpy.data.filepath, time.monotonic() + _LOOK_SECONDS
        before, self.jobs = self.jobs, []
        known = {job.note.path: job for job in before}
        for path in notes.paths_beside(self._blend) if self._blend else ():
            if path in known:
                self.jobs.append(known[path])
            elif path not in self.awaited and (note := notes.read(path)):
                self.jobs.append(Job(note))
        self.jobs.sort(key=lambda job: job.note.name != notes.name_of(self._blend))
        return self.jobs != before

    def add(self, note: notes.Note) -> None:
        """Takes in a new job, in the place of those of which there is nothing more to learn."""
        for job in list(self.jobs):
            is_replaced = job.has_ended and job.note.name == note.name
            if job.note.path.parent == note.path.parent and (is_replaced or job.has_succeeded):
                self.dismiss(job)
        self._due_at = 0.0

    def dismiss(self, job: Job) -> None:
        notes.remove(job.note.path)
        self.jobs.remove(job)

    def clear(self) -> None:
        self.jobs, self.awaited, self._blend = [], set(), ""


job_list = JobList()
