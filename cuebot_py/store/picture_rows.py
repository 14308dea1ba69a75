"""Turns the pictures that a step was told of into rows."""

from dataclasses import fields
from typing import Any

from cuebot_py.core.farm import Farm
from cuefarm.model.pictures import Statistics

_STATISTICS = [each.name for each in fields(Statistics)]


def picture_rows(farm: Farm) -> dict[str, list[dict[str, Any]]]:
    pictures, thumbnails = [], []
    for (layer, output, frame), (attempt, path, found) in farm.changes.pictures.items():
        key = {"job_id": layer.job.id, "layer_index": layer.index, "output": output, "frame": frame}
        row: dict[str, Any] = key | {
            "path": path,
            "attempt": attempt.number,
            "host": attempt.host.name,
        }
        row |= {"problem": found.problem, "detail": found.detail}
        row |= {name: getattr(found.statistics, name, None) for name in _STATISTICS}
        pictures.append(row | {"signature": _bytea(row["signature"])})
        thumbnails.append(key | {"jpeg": _bytea(found.thumbnail)})
    layers = [layer for layer, _, _ in farm.changes.pictures]
    layers += [each.layer for each in farm.changes.renumberings if each.layer.spec.outputs]
    uncounted = [
        {"job_id": layer.job.id, "layer_index": layer.index, "changed_at": farm.now}
        for layer in dict.fromkeys(layers)
    ]
    return {"pictures": pictures, "thumbnails": thumbnails, "uncounted_pictures": uncounted}


def _bytea(data: bytes | None) -> str | None:
    """Writes bytes as PostgreSQL reads them from text, since rows travel as JSON."""
    return f"\\x{data.hex()}" if data else None
