"""Bakes the simulations that the job's frames need, and saves the scene, which is a copy."""

import os
import sys
from typing import Any

import bpy

from cuefarm.blender.inside.choices import apply_choices
from cuefarm.blender.inside.folders import map_folders
from cuefarm.blender.inside.frames import asked_frames
from cuefarm.blender.inside.simulations import Simulation, call_on_zone, unbaked_simulations
from cuefarm.blender.inside.uses import Uses


def bakeable(scene: Any, frames: list[int]) -> list[Simulation]:
    """Returns the unbaked simulations, apart from linked ones, whose bake could not be saved."""
    unbaked = unbaked_simulations(Uses(scene), frames)
    return [each for each in unbaked if not each.holder.id_data.library]


def bake_points(caches: list[Any], last: int) -> None:
    """Bakes point caches in one pass, since one simulation may act on another."""
    for cache in caches:
        cache.frame_end = min(cache.frame_end, last)
        with bpy.context.temp_override(point_cache=cache):
            bpy.ops.ptcache.free_bake()
    bpy.ops.ptcache.bake_all(bake=True)


def bake_fluid(domain: Any, last: int) -> None:
    domain.cache_frame_end = min(domain.cache_frame_end, last - domain.cache_frame_offset)
    with bpy.context.temp_override(object=domain.id_data, active_object=domain.id_data):
        bpy.ops.fluid.bake_all()


def layer_showing(simulations: list[Simulation], scene: Any) -> Any:
    """Returns the view layer to bake in, after showing the simulations' collections.

    Blender bakes what its viewport shows, and may call the rest baked too.
    """
    things = {each.holder.id_data for each in simulations}
    for collection in scene.collection.children_recursive:
        collection.hide_viewport &= things.isdisjoint(collection.all_objects)
    layers = [each for each in scene.view_layers if each.use] or scene.view_layers
    return max(layers, key=lambda layer: len(things.intersection(layer.objects)))


def set_up(simulation: Simulation, folder: str) -> None:
    """Shows a simulation, since Blender bakes no other, and keeps it out of the artist's caches."""
    holder, cache = simulation.holder, simulation.cache
    if isinstance(holder, bpy.types.Modifier):
        holder.show_viewport, holder.id_data.hide_viewport = True, False
    if isinstance(holder, bpy.types.FluidModifier):
        cache.cache_directory, cache.cache_type = folder, "ALL"
    elif isinstance(holder, bpy.types.NodesModifier):
        cache.use_custom_path, cache.directory = True, folder
        if hasattr(cache, "bake_target"):  # from Blender 4.3
            cache.bake_target = "DISK"
    else:
        cache.use_external = False


mapped = map_folders()
scene = bpy.context.scene
apply_choices(scene)
if bpy.ops.object.mode_set.poll():  # a mesh that was saved in Edit Mode would bake without moving
    bpy.ops.object.mode_set(mode="OBJECT")
frames = asked_frames(scene)
last = max(frames) + 1  # motion blur looks ahead
simulations = bakeable(scene, frames)
for number, each in enumerate(simulations):
    print(f"Cuefarm: baking {each.what}.")
    # An attempt takes new folders, since the one before may have left its own half written.
    set_up(each, f"//bake_{os.environ['CUE_ATTEMPT']}_{number}")
with bpy.context.temp_override(view_layer=layer_showing(simulations, scene)):
    if caches := [each.cache for each in simulations if hasattr(each.cache, "use_disk_cache")]:
        bake_points(caches, last)
    for each in simulations:
        if isinstance(each.holder, bpy.types.FluidModifier):
            bake_fluid(each.cache, last)
        elif isinstance(each.holder, bpy.types.NodesModifier):
            call_on_zone(bpy.ops.object.geometry_node_bake_single, each.holder, each.cache)
for each in bakeable(scene, frames):
    sys.exit(f"Error: Blender did not bake {each.what}. Bake it in Blender, and save the scene.")
for holder, key, as_submitted in mapped:  # since the hosts that render map them for themselves
    setattr(holder, key, as_submitted)
bpy.context.preferences.filepaths.save_version = 0
bpy.ops.wm.save_mainfile()
