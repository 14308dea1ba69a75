"""Edits jobs and settings, with values that are turned into the text that the service takes."""

from collections.abc import Mapping

from cuebot_py.service.service import Service
from cuebot_py.store import queries
from cuefarm.errors import Refused
from cuefarm.model.settings import setting_texts


async def edit_job(service: Service, job_id: str, layer: str | None, **edits: object) -> None:
    await service.commands.edit_job(job_id, layer, setting_texts(edits))


async def configure(service: Service, kind: str, name: str, settings: Mapping[str, object]) -> None:
    await service.commands.change_settings(kind, name, setting_texts(settings))


async def require_new(service: Service, kind: str, name: str) -> None:
    """Refuses a name that is taken, since OpenCue's clients expect creating not to overwrite."""
    rows = await service.queries.search(queries.settings_rows, kind)
    if any(row["name"] == name for row in rows):
        raise Refused(f"There is a {kind} {name!r} already. Change that one instead.")
