"""Lists the files outside the scene that its render reads."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import bpy

from cuefarm.blender.inside.nodes import live_nodes
from cuefarm.blender.inside.paths import path_of
from cuefarm.blender.inside.uses import Uses, modifier_inputs


def needed_files(uses: Uses, frames: list[int]) -> list[dict[str, Any]]:
    """Returns each need: what has it, its first file, and those of its files that are missing."""
    return [*files_read(uses, frames), *_libraries(uses)]


def files_read(uses: Uses, frames: list[int]) -> list[dict[str, Any]]:
    """Returns the needs other than libraries, which Blender has done with once a scene is open."""
    needs: dict[tuple[str, str], list[str]] = {}
    for part in uses.parts:
        for what, block, stored in _files_of(part, frames):
            paths = [path_of(path, block) for path in dict.fromkeys(stored) if path]
            if paths:
                missing = [path for path in paths if not os.path.exists(path)]
                needs.setdefault((what, paths[0]), []).extend(missing)
    return [
        {"what": what, "path": path, "missing": sorted(set(missing))}
        for (what, path), missing in needs.items()
    ]


def _libraries(uses: Uses) -> Iterator[dict[str, Any]]:
    blocks = uses.of_type("ID")
    for library in dict.fromkeys(block.library for block in blocks if block.library):
        path = path_of(library.filepath, bpy.context.scene)
        if lost := _lost_from(library, path, [each for each in blocks if each.library == library]):
            yield {"what": f"linked {lost[0]!r}", "path": path, "missing": [path]}
        elif not library.packed_file:
            yield {"what": "library", "path": path, "missing": []}


def _lost_from(library: Any, path: str, blocks: list[Any]) -> list[str]:
    """Returns the names of those of a library's data-blocks that Blender could not load."""
    if hasattr(blocks[0], "is_missing"):  # which Blender 3.4 lacks
        return [block.name for block in blocks if block.is_missing]
    if library.packed_file:
        return []
    try:
        with bpy.data.libraries.load(path) as (contents, _):
            names = {name for kind in dir(contents) for name in getattr(contents, kind)}
    except OSError:
        names = set()
    return [block.name for block in blocks if not (block.name in names or block.is_embedded_data)]


def is_import_path(socket: Any) -> bool:
    """Returns whether a socket names the file of one of Geometry Nodes' Import nodes."""
    is_path = socket.bl_rna.identifier == "NodeSocketStringFilePath"
    return bool(is_path and socket.node.bl_idname.startswith("GeometryNodeImport"))


def import_inputs(modifier: Any) -> dict[str, str]:
    """Returns those inputs of a Geometry Nodes modifier that name a file for an Import node."""
    nodes = live_nodes(modifier.node_group) if modifier.node_group else ()
    if not any(is_import_path(socket) for node in nodes for socket in node.inputs):
        return {}
    return {
        key: value
        for key, value in modifier_inputs(modifier).items()
        if isinstance(value, str) and re.search(r"/.*\.(csv|obj|ply|stl|txt|vdb)$", value, re.I)
    }


def _files_of(part: Any, frames: list[int]) -> Iterator[tuple[str, Any, Iterable[str]]]:
    """Yields what needs files, the data-block that stores their paths, and the paths."""
    types, owner, kind = bpy.types, part.id_data, part.bl_rna.identifier
    if getattr(part, "packed_file", None):
        return
    if isinstance(part, types.Image) and part.source in ("FILE", "MOVIE", "TILED"):
        yield f"image {part.name!r}", part, _tiles(part)
    elif (image := getattr(part, "image", None)) and getattr(image, "source", "") == "SEQUENCE":
        user = getattr(part, "image_user", part)
        if hasattr(user, "frame_duration") and not image.packed_file:
            numbers = (_image_frame(user, frame) for frame in frames)
            yield f"image {image.name!r}", image, _numbered(image.filepath, numbers)
    elif isinstance(part, types.Volume):
        numbers = (_volume_frame(part, frame) for frame in frames)
        paths = _numbered(part.filepath, numbers) if part.is_sequence else [part.filepath]
        yield f"volume {part.name!r}", part, paths
    elif isinstance(part, types.CacheFile):
        times = [part.frame] if part.override_frame else frames
        paths = _numbered(part.filepath, map(int, times)) if part.is_sequence else [part.filepath]
        layers = [layer.filepath for layer in part.layers if not layer.hide_layer]
        yield f"cache {part.name!r}", part, [*paths, *layers]
    elif isinstance(part, (types.TextCurve, types.VectorFont)):
        for font in _fonts(part):
            if font and not font.packed_file and font.filepath != "<builtin>":
                yield f"font {font.name!r}", font, [font.filepath]
    elif isinstance(part, types.MovieClip):
        yield f"clip {part.name!r}", part, [part.filepath]
    elif kind in ("ShaderNodeTexIES", "ShaderNodeScript") and part.mode == "EXTERNAL":
        yield f"node {part.name!r}", owner, [part.filepath]
    elif is_import_path(part):
        yield f"node {part.node.name!r}", owner, [part.default_value]
    elif isinstance(part, types.Modifier):
        yield f"modifier {part.name!r} of {owner.name!r}", owner, _modifier_files(part)
    elif kind in ("ImageSequence", "ImageStrip"):
        elements = (part.strip_elem_from_frame(frame) for frame in _shown_in(part, frames))
        paths = [os.path.join(part.directory, each.filename) for each in elements if each]
        yield f"strip {part.name!r}", owner, paths
    elif kind in ("MovieSequence", "MovieStrip") and _shown_in(part, frames):
        yield f"strip {part.name!r}", owner, [part.filepath]


def _tiles(image: Any) -> list[str]:
    if image.source != "TILED":
        return [image.filepath]
    return [
        image.filepath.replace("<UDIM>", str(tile.number)).replace(
            "<UVTILE>", f"u{(tile.number - 1001) % 10 + 1}_v{(tile.number - 1001) // 10 + 1}"
        )
        for tile in image.tiles
    ]


def _numbered(path: str, numbers: Iterable[Any]) -> list[str]:
    """Returns the path with each number, other than None, in place of its name's last."""
    stem, extension = os.path.splitext(path)
    if not (found := re.fullmatch(r"(.*?)(\d+)([^\d/\\]*)", stem)):
        return [path]
    head, digits, tail = found.groups()
    return [f"{head}{n:0{len(digits)}}{tail}{extension}" for n in numbers if n is not None]


def _image_frame(user: Any, frame: int) -> int:
    length, place = user.frame_duration, frame - user.frame_start + 1
    if user.use_cyclic and length:
        place = place % length or length
    return int(min(max(place, 0), length) + user.frame_offset)


def _volume_frame(volume: Any, frame: int) -> Any:
    """Returns the number of the volume's file for a frame, or None if it then has none."""
    length, place, mode = volume.frame_duration, frame - volume.frame_start, volume.sequence_mode
    if not length or (mode == "CLIP" and not 0 <= place < length):
        return None
    if mode == "REPEAT":
        place %= length
    elif mode == "PING_PONG":
        period = max(2 * length - 2, 1)
        place = min(place % period, -place % period)
    return min(max(place, 0), length - 1) + 1 + volume.frame_offset


def _fonts(part: Any) -> list[Any]:
    if isinstance(part, bpy.types.VectorFont):
        return [part]
    styles = {(each.use_bold, each.use_italic) for each in part.body_format}
    fonts = part.font, part.font_italic, part.font_bold, part.font_bold_italic
    return [fonts[2 * bold + italic] for bold, italic in styles or [(False, False)]]


def _modifier_files(modifier: Any) -> list[str]:
    kind = modifier.type
    if kind == "NODES":
        return list(import_inputs(modifier).values())
    if kind == "FLUID" and modifier.fluid_type == "DOMAIN":  # without the folder, it is unbaked
        folder = modifier.domain_settings.cache_directory
        return [folder] if os.path.isdir(path_of(folder, modifier.id_data)) else []
    reads_a_file = (
        kind == "MESH_CACHE"
        or (kind == "MULTIRES" and modifier.is_external)
        or (kind == "OCEAN" and modifier.is_cached)
    )
    return [modifier.filepath] if reads_a_file else []


def _shown_in(strip: Any, frames: list[int]) -> list[int]:
    return [frame for frame in frames if strip.frame_final_start <= frame < strip.frame_final_end]
