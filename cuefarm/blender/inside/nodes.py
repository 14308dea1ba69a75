"""Finds the nodes and the strips that take part in a render."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

_ENDS = ("COMPOSITE", "OUTPUT_FILE", "OUTPUT_AOV", "OUTPUT_LINESTYLE", "OUTPUT")
"""The types of node at which a tree ends, beside a shader's output and a group's."""


def live_nodes(tree: Any, engine: str = "CYCLES") -> Iterator[Any]:
    """Yields the nodes that lead to an output and are not muted, with those inside groups."""
    ends = [
        node
        for node in tree.nodes
        if node.type in _ENDS
        or (node.type == "GROUP_OUTPUT" and node.is_active_output)
        or (node.type == "GROUP" and any(file_outputs_in(node.node_tree)))
    ]
    if tree.type == "SHADER":
        ends += filter(None, [tree.get_output_node("CYCLES" if engine == "CYCLES" else "EEVEE")])
    for node in with_sources(tree, ends):
        yield node
        if node.type == "GROUP" and node.node_tree:
            yield from live_nodes(node.node_tree, engine)


def with_sources(tree: Any, nodes: Iterable[Any]) -> Iterator[Any]:
    """Yields these nodes of a tree and all that feed them, apart from muted ones."""
    sources = defaultdict(list)
    for link in tree.links:
        if is_working(link):
            sources[link.to_socket].append(link.from_node)
    ahead, seen = list(nodes), set()
    while ahead:
        if (node := ahead.pop()) in seen:
            continue
        seen.add(node)
        inputs = [link.from_socket for link in node.internal_links] if node.mute else node.inputs
        ahead += (source for socket in inputs for source in sources[socket])
        if not node.mute:
            yield node


def is_working(link: Any) -> bool:
    return bool(link.from_socket.enabled and link.to_socket.enabled and not link.is_muted)


def file_outputs_in(tree: Any) -> Iterator[Any]:
    if tree and tree.type == "COMPOSITING":
        for node in (each for each in tree.nodes if not each.mute):
            if node.type == "OUTPUT_FILE":
                yield node
            elif node.type == "GROUP":
                yield from file_outputs_in(node.node_tree)


def compositor_trees(scene: Any) -> list[Any]:
    if hasattr(scene, "compositor_effects"):  # from Blender 5.3
        trees = [each.node_group for each in scene.compositor_effects if each.enable_for_render]
    elif hasattr(scene, "compositing_node_group"):  # from Blender 5
        trees = [scene.compositing_node_group]
    else:
        trees = [scene.node_tree] if scene.use_nodes else []
    return [tree for tree in trees if tree and scene.render.use_compositing]


def layer_readers(scene: Any) -> list[Any]:
    """Returns the compositor's Render Layers nodes that read this scene."""
    nodes = (node for tree in compositor_trees(scene) for node in live_nodes(tree))
    return [node for node in nodes if reads_layer(node, scene)]


def reads_layer(node: Any, scene: Any) -> bool:
    return bool(node.type == "R_LAYERS" and not node.mute and node.scene in (scene, None))


def results_of(tree: Any) -> list[Any]:
    """Returns the compositor's nodes that give the scene's own picture."""
    return [node for node in tree.nodes if node.type in ("COMPOSITE", "GROUP_OUTPUT")]


def picture_strips(scene: Any) -> list[Any]:
    """Returns the sequencer's strips. If there are any, they are rendered in the scene's place."""
    if not (scene.sequence_editor and scene.render.use_sequencer):
        return []
    return [strip for strip in strips_in(scene.sequence_editor) if strip.type != "SOUND"]


def strips_in(holder: Any) -> Any:
    return holder.strips if hasattr(holder, "strips") else holder.sequences  # from Blender 4.4


def draws_objects(scene: Any) -> bool:
    """Returns whether the scene's own objects are rendered, which takes a camera and a layer."""
    if strips := picture_strips(scene):
        return any(strip.type == "SCENE" and strip.scene == scene for strip in strips)
    trees = compositor_trees(scene)
    if layer_readers(scene) or not any(map(results_of, trees)):
        return True
    # From Blender 5.3, the first tree's own input is the render.
    return any(node.type == "GROUP_INPUT" for node in with_sources(trees[0], results_of(trees[0])))
