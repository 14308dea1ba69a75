"""Finds the simulations that a frame cannot show without a bake.

A host jumps straight to its frame, and Blender then simulates one step where it needs them all.
Nor does a chunk help, since a render begins each frame afresh.
"""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import bpy

from cuefarm.blender.inside.paths import path_of
from cuefarm.blender.inside.uses import Uses, is_animated


class Simulation(NamedTuple):
    """A simulation whose frames are not stored."""

    what: str
    holder: Any
    """Its modifier, or for rigid bodies the scene."""
    cache: Any
    """Its point cache, its fluid domain's settings or its simulation zone's bake."""


def unbaked_simulations(uses: Uses, frames: list[int]) -> Iterator[Simulation]:
    for what, holder, cache in _point_caches(uses):
        if not _has_points(cache, holder, _simulated(frames, cache.frame_start, cache.frame_end)):
            yield Simulation(what, holder, cache)
    for modifier in uses.of_type("FluidModifier"):
        domain = modifier.domain_settings
        if modifier.fluid_type == "DOMAIN" and not _has_fluid(domain, frames):
            what = f"the fluid of {modifier.id_data.name!r}"
            yield Simulation(what, modifier, domain)
    for modifier in uses.of_type("NodesModifier"):
        for bake in modifier.bakes if hasattr(modifier, "bake_directory") else ():
            start, end = _zone_range(bake)
            is_zone = bake.node in uses.parts and bake.node.type == "SIMULATION_OUTPUT"
            if is_zone and not _has_zone(modifier, bake, _simulated(frames, start, end)):
                what = f"the simulation zone of {modifier.id_data.name!r}"
                yield Simulation(what, modifier, bake)


def _simulated(frames: list[int], start: int, end: int) -> set[int]:
    """Returns the stored frames that a render reads. The first needs no simulating."""
    return {min(frame, end) for frame in frames if min(frame, end) > start}


def _point_caches(uses: Uses) -> Iterator[tuple[str, Any, Any]]:
    for modifier in uses.of_type("Modifier"):
        name = repr(modifier.id_data.name)
        if modifier.type in ("CLOTH", "SOFT_BODY"):
            kind = modifier.type.lower().replace("_", " ")
            yield f"the {kind} of {name}", modifier, modifier.point_cache
        elif modifier.type == "PARTICLE_SYSTEM" and _depends_on_steps(modifier.particle_system):
            yield f"the particle system of {name}", modifier, modifier.particle_system.point_cache
        elif modifier.type == "DYNAMIC_PAINT" and modifier.canvas_settings:
            for surface in modifier.canvas_settings.canvas_surfaces:
                if surface.is_active and surface.surface_format == "VERTEX":
                    yield f"the dynamic paint of {name}", modifier, surface.point_cache
    for scene in uses.of_type("Scene"):
        world = scene.rigidbody_world
        bodies = (
            world.collection.all_objects if world and world.enabled and world.collection else ()
        )
        if moving := [each.name for each in bodies if each in uses.parts and _falls(each)]:
            others = f" and {len(moving) - 1} more" if moving[1:] else ""
            yield f"the rigid body {moving[0]!r}{others}", scene, world.point_cache


def _falls(thing: Any) -> bool:
    body = thing.rigid_body
    return bool(
        body
        and body.type == "ACTIVE"
        and (thing.animation_data or (body.enabled and not body.kinematic))
    )


def _depends_on_steps(system: Any) -> bool:
    """Returns whether particles need a bake. Under steady gravity alone, one long step is exact."""
    settings = system.settings
    if settings.type == "HAIR":
        return bool(system.use_hair_dynamics)
    if settings.physics_type != "NEWTON":
        return settings.physics_type in ("BOIDS", "FLUID") and settings.type == "EMITTER"
    emitter = system.id_data
    return bool(
        any(_pushes(each) for each in bpy.context.scene.objects)
        or is_animated(bpy.context.scene, "gravity")
        or settings.drag_factor
        or settings.damping
        or settings.brownian_factor
        or settings.integrator in ("EULER", "VERLET")
        or settings.use_dynamic_rotation
        or emitter.animation_data
        or emitter.parent
        or emitter.constraints
        or emitter.rigid_body
        or getattr(emitter.data, "shape_keys", None)
        or any(
            each.type in ("ARMATURE", "CLOTH", "SOFT_BODY", "WAVE") for each in emitter.modifiers
        )
    )


def _pushes(thing: Any) -> bool:
    fields = [thing.field, *(each.settings.force_field_1 for each in thing.particle_systems)]
    return any(field and field.type != "NONE" for field in fields) or any(
        each.type == "COLLISION" for each in thing.modifiers
    )


def _has_points(cache: Any, holder: Any, needed: set[int]) -> bool:
    """Returns whether a point cache has the frames, from a bake or from playing them through."""
    if not needed:
        return True
    is_kept = cache.is_baked or not (cache.is_outdated or cache.is_frame_skip)
    if cache.use_external or cache.use_disk_cache:
        stored = _frames_on_disk(cache, holder.id_data)
        if cache.use_external:
            return bool(stored)
        # Without a bake, a frame is right only if all before it were simulated too.
        wanted = needed if cache.is_baked else set(range(cache.frame_start + 1, max(needed) + 1))
        is_stored = wanted <= stored if cache.frame_step == 1 else max([0, *stored]) >= max(needed)
        return bool(is_kept and is_stored)
    count = int([*re.findall(r"\d+", cache.info), 0][0])  # as in "12 frames in memory"
    return bool(cache.is_baked or (is_kept and cache.frame_start + count > max(needed)))


def _frames_on_disk(cache: Any, owner: Any) -> set[int]:
    if cache.use_external:
        folder, name = path_of(cache.filepath, owner), glob.escape(cache.name) + "*"
    else:
        in_library = owner.library and cache.use_library_path
        blend = path_of(owner.library.filepath, owner.library) if in_library else bpy.data.filepath
        beside, file_name = os.path.split(os.path.splitext(blend)[0])
        folder = os.path.join(beside, f"blendcache_{file_name}")
        # Without a name of its own, a cache takes its owner's, in hexadecimal.
        name = glob.escape(cache.name) or re.sub("..", r"*\g<0>", owner.name.encode().hex().upper())
    return _numbers_in(folder, f"{name}_*.bphys", r"_(\d{6})(?:_\d+)?\.bphys$")


def _has_fluid(domain: Any, frames: list[int]) -> bool:
    shifted = [frame - domain.cache_frame_offset for frame in frames]
    needed = _simulated(shifted, domain.cache_frame_start, domain.cache_frame_end)
    is_mesh = domain.domain_type == "LIQUID" and domain.use_mesh
    folder = os.path.join(
        path_of(domain.cache_directory, domain.id_data), "mesh" if is_mesh else "data"
    )
    return needed <= _numbers_in(folder, "*", r"_(\d+)\.[\w.]+$")


def _zone_range(bake: Any) -> tuple[int, int]:
    scene = bpy.context.scene
    if bake.use_custom_simulation_frame_range:
        return bake.frame_start, bake.frame_end
    if scene.use_custom_simulation_range:
        return scene.simulation_frame_start, scene.simulation_frame_end
    return scene.frame_start, scene.frame_end


def _has_zone(modifier: Any, bake: Any, needed: set[int]) -> bool:
    def has_them(folder: str) -> bool:
        meta = os.path.join(path_of(folder, modifier.id_data), "meta")
        return needed <= _numbers_in(meta, "*.json", r"(\d+)_\d+\.json$")

    saved = bake.use_custom_path, bake.directory
    if has_them(bake.directory if saved[0] else f"{modifier.bake_directory}/{bake.bake_id}"):
        return True
    if not hasattr(bake, "bake_target"):  # before Blender 4.3, no bake is packed
        return False
    # Blender tells of a packed bake only by unpacking it.
    with tempfile.TemporaryDirectory() as scratch:
        bake.use_custom_path, bake.directory = True, scratch
        unpack = bpy.ops.object.geometry_node_bake_unpack_single
        call_on_zone(unpack, modifier, bake, method="USE_ORIGINAL")
        found = has_them(scratch)
        if found:
            call_on_zone(bpy.ops.object.geometry_node_bake_pack_single, modifier, bake)
    bake.use_custom_path, bake.directory = saved
    return found


def call_on_zone(operator: Any, modifier: Any, bake: Any, **more: str) -> None:
    """Runs an operator on a simulation zone.

    It wants some active object that is neither hidden nor linked, although it acts on another.
    """
    uid, stand_in = modifier.id_data.session_uid, bpy.data.objects.new("stand-in", None)
    with bpy.context.temp_override(object=stand_in, active_object=stand_in):
        operator(session_uid=uid, modifier_name=modifier.name, bake_id=bake.bake_id, **more)
    bpy.data.objects.remove(stand_in)


def _numbers_in(folder: str, names: str, number: str) -> set[int]:
    paths = glob.glob(os.path.join(glob.escape(folder), names))
    return {int(found[1]) for path in paths if (found := re.search(number, path))}
