"""Listing, making and releasing depends. One's id is made as a layer's is, from its number."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from cuebot_py.opencue import searches
from cuebot_py.opencue.calls import Fields, Unsupported, serves
from cuebot_py.opencue.frames import frame_of
from cuebot_py.opencue.jobs import job_id_of
from cuebot_py.opencue.layers import part_of
from cuebot_py.service.service import Service
from cuebot_py.store import queries, reports
from cuefarm.errors import NotFound
from cuefarm.model.records.jobs import DependencyInfo
from cuefarm.model.spec import DependencySpec
from cuefarm.opencue.depends import Side, rule_between, type_of
from cuefarm.opencue.names import part_id, split_part_id
from cuefarm.values.ranges import FrameRange

_KINDS = ("Job", "Layer", "Frame")
_TARGETS = ("INTERNAL", "EXTERNAL", "ANY_TARGET")
_End = tuple[str, Side]
"""With its job's id."""


@serves("Job.GetDepends")
async def get_depends(service: Service, request: Any) -> Fields:
    job_id = await job_id_of(service, request.job)
    both = await service.queries.search(_involving, job_id)
    return {"depends": {"depends": [message for _, _, message in both]}}


@serves("Depend.GetDepend")
async def get_depend(service: Service, request: Any) -> Fields:
    return {"depend": (await _find(service, request.id))[2]}


@serves("Depend.Satisfy")
async def satisfy(service: Service, request: Any) -> None:
    job_id, rule, _ = await _find(service, request.depend.id)
    await service.commands.release_dependency(job_id, rule.number)


@serves("Layer.CreateFrameByFrameDependency")
async def create_frame_by_frame(service: Service, request: Any) -> Fields:
    ends = (
        await _end(service, "Layer", request.layer),
        await _end(service, "Layer", request.depend_layer),
    )
    return await _create(service, *ends, "each_frame")


@serves("Frame.MarkAsWaiting")
async def mark_as_waiting(service: Service, request: Any) -> None:
    await _exempt(service, request.frame, _TARGETS.index("ANY_TARGET"))


@serves("Frame.DropDepends")
async def drop_frames_depends(service: Service, request: Any) -> None:
    await _exempt(service, request.frame, request.target)


def _is_aimed_at(target: int, is_external: bool) -> bool:
    """Returns whether a request's target takes in a depend on another job, or on the same."""
    return target in map(_TARGETS.index, (_TARGETS[is_external], "ANY_TARGET"))


async def _exempt(service: Service, frame: Any, target: int) -> None:
    """Frees one frame from its dependencies.

    Each rule that holds the frame back gives way to the same rule for all the other frames.
    """
    layer, position = await frame_of(service, frame)
    job, own = layer.job, set(layer.chunks[position or 0])
    if layer.spec.sequential and _is_aimed_at(target, False):
        raise Unsupported("a frame of a sequential layer")
    for rule in job.rules:
        spec = rule.spec
        if rule.state != "active" or spec.layer not in (None, layer.spec.name):
            continue
        if not _is_aimed_at(target, spec.on_job is not None):
            continue
        frames = FrameRange.parse(spec.frames) if spec.frames else layer.chunks.frames
        if len(others := [n for n in frames if n not in own]) < len(frames):
            names = (each.spec.name for each in job.layers_named(spec.layer) if each is not layer)
            kept = [replace(spec, layer=name) for name in names]
            if others:
                kept += [replace(spec, layer=layer.spec.name, frames=str(FrameRange.of(others)))]
            await _add(service, job.id, kept)
            await service.commands.release_dependency(job.id, rule.number, drop=True)


def _serve_kind(kind: str) -> None:
    own = kind.lower()

    @serves(f"{kind}.GetWhatThisDependsOn")
    async def awaited(service: Service, request: Any) -> Fields:
        job_id, side = await _end(service, kind, getattr(request, own))
        rules = await service.queries.search(_rules_of, job_id)
        found = [m for _, rule, m in rules if _covers(side, rule.layer, rule.frames)]
        return {"depends": {"depends": found}}

    @serves(f"{kind}.GetWhatDependsOnThis")
    async def awaiting(service: Service, request: Any) -> Fields:
        job_id, side = await _end(service, kind, getattr(request, own))
        found = [
            message
            for _, rule, message in await service.queries.search(_involving, job_id)
            if rule.on_job_id == job_id and _covers(side, rule.on_layer, rule.on_frames)
        ]
        return {"depends": {"depends": found}}

    async def drop(service: Service, request: Any) -> None:
        job_id, side = await _end(service, kind, getattr(request, own))
        for _, rule, _ in await service.queries.search(_rules_of, job_id):
            is_its_own = side.layer in (None, rule.layer)
            if is_its_own and _is_aimed_at(request.target, rule.on_job_id != job_id):
                await service.commands.release_dependency(job_id, rule.number, drop=True)

    if kind != "Frame":  # a rule is about many frames, so one frame is exempted from it instead
        serves(f"{kind}.DropDepends")(drop)
    for other in _KINDS:
        serves(f"{kind}.CreateDependencyOn{other}")(_creator(kind, other))


def _creator(kind: str, other: str) -> Callable[[Service, Any], Awaitable[Fields]]:
    prefix = "" if kind != other else "on_" if kind == "Job" else "depend_on_"

    async def create(service: Service, request: Any) -> Fields:
        waiter = await _end(service, kind, getattr(request, kind.lower()))
        awaited = await _end(service, other, getattr(request, prefix + other.lower()))
        return await _create(service, waiter, awaited, "all")

    return create


for _kind in _KINDS:
    _serve_kind(_kind)


async def _end(service: Service, kind: str, message: Any) -> _End:
    if kind == "Job":
        return await job_id_of(service, message), Side()
    layer, position = await (frame_of if kind == "Frame" else part_of)(service, message)
    frame = None if position is None else layer.chunks.number(position)
    return layer.job.id, Side(layer.spec.name, frame)


async def _create(service: Service, waiter: _End, awaited: _End, when: str) -> Fields:
    rule = replace(rule_between(waiter[1], *awaited), when=when)
    await _add(service, waiter[0], [rule])
    *_, newest = (
        message
        for _, made, message in await service.queries.search(_rules_of, waiter[0])
        if (made.layer, made.on_job_id, made.on_layer, made.when)
        == (rule.layer, awaited[0], rule.on_layer, when)
    )
    return {"depend": newest}


async def _add(service: Service, job_id: str, rules: list[DependencySpec]) -> None:
    if rules:
        await service.commands.add_dependencies(job_id, rules)


async def _find(service: Service, id: str) -> tuple[str, DependencyInfo, Fields]:
    start, _, number = split_part_id(id)
    for found in await service.queries.search(lambda c: _rules_of(c, queries.find_job(c, start))):
        if found[1].number == number:
            return found
    raise NotFound(f"No depend has the id {id!r}.")


def _covers(side: Side, layer: str | None, frames: str | None) -> bool:
    """Returns whether a rule's end has anything to do with this job, layer or frame."""
    if side.layer is None or layer is None:
        return True
    has_frame = side.frame is None or frames is None or side.frame in FrameRange.parse(frames)
    return layer == side.layer and has_frame


def _involving(connection: sa.Connection, job_id: str) -> list[tuple[str, DependencyInfo, Fields]]:
    others = (_rules_of(connection, id) for id in searches.awaiting_jobs(connection, job_id))
    theirs = [found for rules in others for found in rules if found[1].on_job_id == job_id]
    return _rules_of(connection, job_id) + theirs


def _rules_of(connection: sa.Connection, job_id: str) -> list[tuple[str, DependencyInfo, Fields]]:
    job = queries.get_job(connection, job_id)
    rules = reports.list_dependencies(connection, job_id)
    awaited = {
        each.id: each for each in queries.jobs_with(connection, {r.on_job_id for r in rules})
    }
    return [
        (job_id, rule, _depend(job.id, job.name, rule, awaited[rule.on_job_id].state))
        for rule in rules
    ]


def _depend(job_id: str, job: str, rule: DependencyInfo, awaited_state: str) -> Fields:
    ends = rule.layer, rule.frames, None, rule.on_layer, rule.on_frames
    return {
        "id": part_id(job_id, -1, rule.number),
        "type": type_of(DependencySpec(*ends, rule.when, rule.offset)),
        "target": _TARGETS[rule.on_job_id != job_id],
        "any_frame": rule.when == "any_frame",
        "active": not rule.satisfied and awaited_state != "succeeded",
        "depend_er_job": job,
        "depend_er_layer": rule.layer,
        "depend_er_frame": rule.frames and f"{rule.frames.zfill(4)}-{rule.layer}",
        "depend_on_job": rule.on_job,
        "depend_on_layer": rule.on_layer,
        "depend_on_frame": rule.on_frames and f"{rule.on_frames.zfill(4)}-{rule.on_layer}",
    }
