"""Lists a job's pictures and thumbnails, and counts the bad ones.

What comes of comparing pictures is worked out whenever it is asked for, so it is never out of date
after a retry or an edit. Only the counts are stored.
"""

import itertools
import operator
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from cuebot_py.core.jobs import Layer
from cuebot_py.pictures.black import suggests_matte
from cuebot_py.pictures.comparison import compare
from cuebot_py.pictures.series import Indices, Series
from cuebot_py.store import tables as t
from cuebot_py.store.frame_queries import load_job, of_layer
from cuebot_py.store.queries import among, fetch
from cuebot_py.store.rows import Row
from cuefarm.model.pictures import PROBLEMS, SIGNATURE_BYTES, PictureInfo, Thumbnail, is_picture
from cuefarm.values.paths import joined
from cuefarm.values.ranges import FrameRange

_THUMBNAILS_PER_PAGE = 200
_PICTURES = t.pictures.c
_SAME = sa.and_(*(key == _PICTURES[key.name] for key in t.thumbnails.primary_key))
_FRAME = operator.attrgetter("frame")
_LISTED = "output", "frame", "path", "attempt", "host", "problem", "detail", "width", "height"
_RECORD = np.dtype(
    [
        *((name, ">i4") for name in ("output", "frame", "width", "height")),
        *((name, ">f8") for name in ("mean", "peak")),
        *((name, "?") for name in ("is_matte", "has_problem")),
        ("signature", "u1", SIGNATURE_BYTES),
    ]
)
# As packed records, since making a Python object of every value would hold up the loop's thread.
_RECORDS = f"""
    SELECT string_agg(
        int4send(output) || int4send(frame) || int4send(coalesce(width, 0))
        || int4send(coalesce(height, 0)) || float8send(coalesce(mean, 0))
        || float8send(coalesce(peak, 0)) || boolsend(is_matte IS TRUE)
        || boolsend(problem IS NOT NULL)
        || coalesce(signature, decode(repeat('00', {SIGNATURE_BYTES}), 'hex')),
        ''
    )
    FROM (
        SELECT *, row_number() OVER () / 2000 AS portion FROM pictures
        WHERE job_id = %s AND layer_index = %s AND (signature IS NOT NULL OR problem IS NOT NULL)
    ) numbered
    GROUP BY portion
"""

_Findings = dict[tuple[int, int], dict[str, str]]
"""By output and frame, each bad picture's problems from the comparison, with words about each."""


class ThumbnailPage(NamedTuple):
    """As many frames of one output as have their thumbnails read and sent together."""

    layer: Layer
    output: int
    frames: list[int]


class Uncounted(NamedTuple):
    """A layer whose pictures have changed since its bad ones were counted."""

    job_id: str
    layer_index: int
    changed_at: datetime


def list_pictures(
    connection: sa.Connection, layers: Collection[Layer], frames: FrameRange | None, only_bad: bool
) -> Iterator[PictureInfo]:
    """Reads everything before it returns, and makes the records as they are asked for."""
    read = []
    for layer in _with_pictures(connection, layers):
        findings, wanted = _findings(connection, layer), _wanted(layer, frames)
        query = sa.select(*_PICTURES[_LISTED]).where(*of_layer(t.pictures, layer))
        if only_bad or frames:
            numbers = {frame for _, frame in findings} if only_bad else wanted.tolist()
            query = query.where(among(_PICTURES.frame, numbers))
        rows = fetch(connection, query.order_by(_PICTURES.output, _PICTURES.frame))
        is_wanted = np.isin([row["frame"] for row in rows], wanted).tolist()
        read.append((layer, findings, [row for row, x in zip(rows, is_wanted, strict=True) if x]))
    pictures = (_picture(layer, row, findings) for layer, findings, rows in read for row in rows)
    return (each for each in pictures if each.problems or not only_bad)


def thumbnail_pages(
    connection: sa.Connection, layers: Collection[Layer], frames: FrameRange | None
) -> list[ThumbnailPage]:
    pages, stored = [], t.thumbnails.c
    for layer in _with_pictures(connection, layers):
        wanted = _wanted(layer, frames)
        query = sa.select(stored.output, sa.func.array_agg(stored.frame)).group_by(stored.output)
        query = query.where(*of_layer(t.thumbnails, layer), stored.jpeg.is_not(None))
        if frames:
            query = query.where(among(stored.frame, wanted.tolist()))
        for output, listed in connection.execute(query.order_by(stored.output)):
            numbers = np.intersect1d(listed, wanted).tolist()
            for first in range(0, len(numbers), _THUMBNAILS_PER_PAGE):
                some = numbers[first : first + _THUMBNAILS_PER_PAGE]
                pages.append(ThumbnailPage(layer, output, some))
    return pages


def thumbnails_on(connection: sa.Connection, page: ThumbnailPage) -> list[Thumbnail]:
    layer, stored = page.layer, t.thumbnails.c
    query = sa.select(stored.frame, _PICTURES.path, stored.jpeg).join_from(
        t.thumbnails, t.pictures, _SAME
    )
    for table in (t.thumbnails, t.pictures):
        chosen = table.c.output == page.output, among(table.c.frame, page.frames)
        query = query.where(*of_layer(table, layer), *chosen)
    rows = connection.execute(query.where(stored.jpeg.is_not(None)).order_by(stored.frame))
    return [
        Thumbnail(layer.spec.name, frame, _full(layer, path), jpeg) for frame, path, jpeg in rows
    ]


def thumbnail_of(
    connection: sa.Connection, job_id: str, layer: str, frame: int, path: str | None
) -> bytes | None:
    """Returns a frame's first thumbnail, or that of one path. It does not load the job."""
    stored = t.thumbnails.c
    query = sa.select(stored.jpeg, t.jobs.c.cwd, _PICTURES.path).order_by(stored.output)
    query = query.select_from(t.thumbnails.join(t.layers).join(t.jobs).join(t.pictures, _SAME))
    query = query.where(stored.job_id == job_id, t.layers.c.name == layer, stored.frame == frame)
    rows = connection.execute(query.where(stored.jpeg.is_not(None)))
    return next((x.jpeg for x in rows if path in (None, joined(x.cwd, x.path))), None)


def first_thumbnails(connection: sa.Connection, job_ids: Collection[str]) -> dict[str, Row]:
    """Returns the layer and the frame of each job's first thumbnail, if it has any."""
    stored = t.thumbnails.c
    first = sa.select(t.layers.c.name.label("layer"), stored.frame).join_from(
        t.thumbnails, t.layers
    )
    first = first.where(stored.job_id == t.jobs.c.id, stored.jpeg.is_not(None))
    found = first.order_by(*t.thumbnails.primary_key).limit(1).lateral()
    query = (
        sa.select(t.jobs.c.id, found)
        .join_from(t.jobs, found, sa.true())
        .where(among(t.jobs.c.id, job_ids))
    )
    return {row.pop("id"): row for row in fetch(connection, query)}


def sample_pictures(
    connection: sa.Connection, layer: Layer, first: int, last: int, most: int
) -> tuple[list[PictureInfo], int]:
    """Returns one picture of each of some frames, and how many frames there were to choose from.

    Bad frames may fill half of the sample, and the rest are spread evenly from `first` to `last`.
    """
    query = sa.select(sa.func.array_agg(_PICTURES.frame)).where(*of_layer(t.pictures, layer))
    stored = connection.scalar(query.where(_PICTURES.frame.between(first, last)))
    own = _wanted(layer, None)
    numbers = np.intersect1d(stored or [], own).astype(np.int64)
    findings = _findings(connection, layer) if len(numbers) else {}
    chosen = numbers
    if len(numbers) > most:
        bad = np.intersect1d([frame for _, frame in findings], numbers)[: most // 2]
        # A stride that only doubles keeps the sample, and so a browser's cache, as frames finish.
        places, spread = np.searchsorted(own, numbers), np.arange(len(numbers))
        while len(spread) > most - len(bad):
            places //= 2
            spread = np.unique(places, return_index=True)[1]
        chosen = np.union1d(bad, numbers[spread]).astype(np.int64)
    query = sa.select(*_PICTURES[_LISTED]).where(*of_layer(t.pictures, layer))
    query = query.where(among(_PICTURES.frame, chosen.tolist()))
    rows = fetch(connection, query.order_by(_PICTURES.frame, _PICTURES.output))
    of_frames = itertools.groupby((_picture(layer, row, findings) for row in rows), _FRAME)
    return [max(its, key=lambda x: bool(x.problems)) for _, its in of_frames], len(numbers)


def uncounted(connection: sa.Connection) -> list[Uncounted]:
    return [Uncounted(*row) for row in connection.execute(t.uncounted_pictures.select())]


def count_bad(connection: sa.Connection, layer: Layer) -> int:
    return len(_findings(connection, layer))


def current_counts(connection: sa.Connection, job_ids: Collection[str]) -> Counter[str]:
    """Returns these jobs' bad pictures, without the lag. A job that has no count is left out."""
    waiting, stored = t.uncounted_pictures.c, t.picture_counts.c
    # In this order, a count that is saved meanwhile is not missed.
    behind = sa.select(waiting.job_id, waiting.layer_index).where(among(waiting.job_id, job_ids))
    changed = connection.execute(behind).all()
    saved = connection.execute(t.picture_counts.select().where(among(stored.job_id, job_ids)))
    counts = {(job_id, index): bad for job_id, index, bad in saved}
    jobs = {job_id: load_job(connection, job_id) for job_id in {job_id for job_id, _ in changed}}
    for job_id, index in changed:
        counts[job_id, index] = count_bad(connection, jobs[job_id].layers[index])
    totals = Counter[str]()
    for (job_id, _), bad in counts.items():
        totals[job_id] += bad
    return totals


def save_counts(connection: sa.Connection, job_id: str, counts: dict[Uncounted, int]) -> bool:
    """Stores the counts of some of a job's layers, and returns whether any has changed."""
    waiting, stored = t.uncounted_pictures.c, t.picture_counts.c
    # A job that was pruned meanwhile has none left, and a layer that has changed again stays.
    left = set(connection.scalars(sa.select(waiting.layer_index).where(waiting.job_id == job_id)))
    counted = sa.tuple_(*waiting).in_(list(counts))
    connection.execute(t.uncounted_pictures.delete().where(counted))
    old = sa.select(stored.layer_index, stored.bad).where(stored.job_id == job_id)
    before = {index: bad for index, bad in connection.execute(old)}  # noqa: C416 (they are rows)
    rows = [
        {"job_id": job_id, "layer_index": each.layer_index, "bad": bad}
        for each, bad in counts.items()
        if each.layer_index in left and bad != before.get(each.layer_index, 0)
    ]
    if rows:
        new = insert(t.picture_counts).values(rows)
        keys = [*t.picture_counts.primary_key]
        connection.execute(
            new.on_conflict_do_update(index_elements=keys, set_={"bad": new.excluded.bad})
        )
        # Rewriting this row gives the job a new version, so that listings read it again.
        progress = t.job_progress.update().where(t.job_progress.c.job_id == job_id)
        connection.execute(progress.values(state=t.job_progress.c.state))
    return bool(rows)


def _with_pictures(connection: sa.Connection, layers: Collection[Layer]) -> list[Layer]:
    """Returns those of one job's layers that have any, in one query however many they are."""
    stored = t.layers.c
    has_any = sa.exists().where(
        _PICTURES.job_id == stored.job_id, _PICTURES.layer_index == stored.layer_index
    )
    of_job = among(stored.job_id, {layer.job.id for layer in layers})
    indices = set(connection.scalars(sa.select(stored.layer_index).where(of_job, has_any)))
    return [layer for layer in layers if layer.index in indices]


def _findings(connection: sa.Connection, layer: Layer) -> _Findings:
    """Compares a layer's pictures. Those in which only the host found a problem are entered too."""
    numbers, records = _wanted(layer, None), _records(connection, layer)
    order = np.lexsort((records["frame"], records["output"]))
    order = order[np.isin(records["frame"][order], numbers)]  # an edit may have taken some out
    findings: _Findings = {}
    outputs = records["output"][order]
    for output in np.unique(outputs).tolist():
        its_own = order[outputs == output]
        has_problem = records["has_problem"][its_own]
        bad = records["frame"][its_own[has_problem]]
        findings |= {(output, frame): {} for frame in bad.tolist()}
        places = np.setdiff1d(numbers, bad, assume_unique=True)
        series = _series(records[its_own[~has_problem]], places)
        found = compare(series, _may_be_empty(layer, output))
        findings |= {(output, frame): problems for frame, problems in found.items()}
    return findings


def _records(connection: sa.Connection, layer: Layer) -> Any:
    portions = connection.exec_driver_sql(_RECORDS, (layer.job.id, layer.index))
    arrays = [np.frombuffer(each, _RECORD) for (each,) in portions]
    return np.concatenate(arrays) if arrays else np.zeros(0, _RECORD)


def _series(records: Any, places: Indices) -> Series:
    frames, widths, heights = (records[x].astype(np.int64) for x in ("frame", "width", "height"))
    return Series(
        frames=frames,
        places=np.searchsorted(places, frames),
        widths=widths,
        heights=heights,
        means=records["mean"].astype(float),
        peaks=records["peak"].astype(float),
        mattes=records["is_matte"],
        signatures=records["signature"],
        length=len(places),
    )


def _may_be_empty(layer: Layer, output: int) -> bool:
    """Returns whether an output is named like a matte, or comes after the layer's main picture."""
    outputs = layer.spec.outputs
    name = PurePosixPath(outputs[output]).name
    return any(map(is_picture, outputs[:output])) or suggests_matte(layer.spec.name, name)


def _wanted(layer: Layer, frames: FrameRange | None) -> Indices:
    """Returns the layer's frames in ascending order, or those of them that are named."""
    own = layer.chunks.ascending_frames()
    return own if frames is None else np.intersect1d(own, frames.numbers, assume_unique=True)


def _picture(layer: Layer, row: Row, findings: _Findings) -> PictureInfo:
    found = findings.get((row["output"], row["frame"]), {})
    return PictureInfo(
        layer=layer.spec.name,
        frame=row["frame"],
        path=_full(layer, row["path"]),
        output=layer.spec.outputs[row["output"]],
        problems=tuple(each for each in PROBLEMS if each in found or each == row["problem"]),
        checked=bool(row["problem"]) or row["width"] is not None,
        detail=row["detail"] or "; ".join(found.values()) or None,
        width=row["width"],
        height=row["height"],
        attempt=row["attempt"],
        host=row["host"],
    )


def _full(layer: Layer, path: str) -> str:
    return joined(layer.job.spec.cwd, path)
