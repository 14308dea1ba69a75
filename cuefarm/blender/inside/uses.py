"""Finds what a scene's render uses, so that a fault in anything else does not refuse it."""

from collections.abc import Iterator
from typing import Any

import bpy

from cuefarm.blender.inside.nodes import (
    compositor_trees,
    draws_objects,
    live_nodes,
    picture_strips,
    strips_in,
)


class Uses:
    """The data-blocks, nodes, sockets, modifiers and strips that a scene's pictures depend on."""

    def __init__(self, scene: Any) -> None:
        self.parts: dict[Any, bool] = {}
        """Each with whether it is seen. Of a parent or a cutter, only the shape counts."""
        self._engine = scene.render.engine
        self._shades = (
            self._engine != "BLENDER_WORKBENCH" or scene.display.shading.color_type == "TEXTURE"
        )
        layers = [each for each in scene.view_layers if each.use]
        self._is_overridden = self._engine == "CYCLES" and all(
            each.material_override for each in layers or scene.view_layers
        )
        ahead = [(scene, True)]
        while ahead:
            part, is_seen = ahead.pop()
            if part is not None and (part not in self.parts or is_seen > self.parts[part]):
                self.parts[part] = is_seen
                ahead += ((each, is_seen) for each in self._within(part, is_seen))
                ahead += ((each, not _is_shape(each)) for each in _pointed_to_by(part))

    def of_type(self, name: str) -> list[Any]:
        kind = getattr(bpy.types, name, ())
        return [part for part in self.parts if isinstance(part, kind)]

    def _within(self, part: Any, is_seen: bool) -> Iterator[Any]:
        """Yields what is seen if the part is."""
        types = bpy.types
        if isinstance(part, types.Scene):
            yield from _of_scene(part)
        elif isinstance(part, types.Collection):
            yield from (each for each in (*part.children, *part.objects) if _is_shown(each))
        elif isinstance(part, types.Object):
            yield from _of_object(part)
            yield from _materials_of(part) if is_seen and not self._is_overridden else ()
        elif isinstance(part, types.ParticleSettings):
            yield part.instance_object if part.render_type == "OBJECT" else None
            yield part.instance_collection if part.render_type == "COLLECTION" else None
            yield from (slot.texture for slot in part.texture_slots if slot)
        elif isinstance(part, types.ParticleSystemModifier):
            yield part.particle_system.settings
        elif isinstance(part, types.NodesModifier) and part.node_group:
            yield from live_nodes(part.node_group)
            yield from (v for v in modifier_inputs(part).values() if isinstance(v, types.ID))
        elif isinstance(part, types.Node):
            yield from (each for each in part.inputs if each.enabled and not each.is_linked)
        elif isinstance(part, types.NodeSocket):
            value = getattr(part, "default_value", None)
            yield value if isinstance(value, types.ID) else None
        elif getattr(part, "type", None) == "META" and hasattr(part, "channel"):
            yield from _shown_strips(part, strips_in(part))
        elif isinstance(part, types.Material) and (style := part.grease_pencil):
            yield style.stroke_image if style.stroke_style == "TEXTURE" else None
            yield style.fill_image if style.fill_style == "TEXTURE" else None
        elif getattr(part, "node_tree", None) and part.use_nodes and self._shades:
            yield from live_nodes(part.node_tree, self._engine)


def modifier_inputs(modifier: Any) -> dict[str, Any]:
    """Returns the values that a Geometry Nodes modifier gives its group, by their keys."""
    if not hasattr(modifier, "properties"):
        return dict(modifier.items())
    inputs = modifier.properties.inputs  # from Blender 5.2
    keys = [each.identifier for each in inputs.bl_rna.properties]
    return {key: getattr(getattr(inputs, key), "value", None) for key in keys}


def _of_scene(scene: Any) -> Iterator[Any]:
    if strips := picture_strips(scene):
        yield from _shown_strips(scene.sequence_editor, strips)
    if not strips or draws_objects(scene):
        for tree in compositor_trees(scene):
            yield tree
            yield from live_nodes(tree)
    if draws_objects(scene):
        yield from (scene.world, scene.camera, *(each.camera for each in scene.timeline_markers))
        for layer in (each for each in scene.view_layers if each.use):
            yield from (layer.material_override, getattr(layer, "world_override", None))
            yield from _of_layer(layer.layer_collection)
        yield scene.background_set and scene.background_set.collection


def _of_layer(layer: Any) -> Iterator[Any]:
    collection = layer.collection
    if collection.hide_render:
        return
    if not layer.exclude:
        is_empty = not (collection.objects or collection.children)  # as one of a lost library is
        yield collection if is_empty else None
        yield from filter(_is_shown, collection.objects)
    for child in layer.children:
        yield from _of_layer(child)


def _of_object(thing: Any) -> Iterator[Any]:
    if thing.type != "EMPTY":  # an empty's image is only a guide for the artist
        yield thing.data
    if thing.instance_type == "COLLECTION":
        yield thing.instance_collection
    yield from (each for each in thing.modifiers if each.show_render)
    yield from (each for each in thing.constraints if not each.mute)
    if animation := thing.animation_data:
        yield animation.action
        tracks = (each for each in animation.nla_tracks if animation.use_nla and not each.mute)
        yield from (strip.action for track in tracks for strip in track.strips if not strip.mute)


def _materials_of(thing: Any) -> list[Any]:
    slots = thing.material_slots
    if len(slots) > 1 and thing.type == "MESH" and not thing.modifiers:
        indices = [0] * len(thing.data.polygons)
        thing.data.polygons.foreach_get("material_index", indices)
        slots = [slots[min(index, len(slots) - 1)] for index in set(indices)]
    return [slot.material for slot in slots]


def _shown_strips(holder: Any, strips: Any) -> list[Any]:
    return [each for each in strips if not (each.mute or holder.channels[each.channel].mute)]


def _pointed_to_by(part: Any) -> Iterator[Any]:
    """Yields the data-blocks that a part's settings name."""
    if isinstance(part, bpy.types.Object):
        yield part.parent
    elif isinstance(part, bpy.types.Texture):
        yield getattr(part, "image", None)
    elif not isinstance(part, (bpy.types.ID, bpy.types.NodeSocket)):
        for each in part.bl_rna.properties:
            value = getattr(part, each.identifier) if each.type == "POINTER" else None
            yield value if isinstance(value, bpy.types.ID) else None


def _is_shape(block: Any) -> bool:
    return isinstance(block, (bpy.types.Object, bpy.types.Collection))


def _is_shown(thing: Any) -> bool:
    """Returns whether an object or a collection is rendered, in any frame."""
    return not thing.hide_render or is_animated(thing, "hide_render")


def is_animated(thing: Any, setting: str) -> bool:
    if not (animation := getattr(thing, "animation_data", None)):
        return False
    curves = [*animation.drivers, *(_curves_of(animation.action) if animation.action else ())]
    return any(curve.data_path == setting for curve in curves)


def _curves_of(action: Any) -> Any:
    if hasattr(action, "fcurves"):  # until Blender 5
        return action.fcurves
    strips = (strip for layer in action.layers for strip in layer.strips)
    return [curve for strip in strips for bag in strip.channelbags for curve in bag.fcurves]
