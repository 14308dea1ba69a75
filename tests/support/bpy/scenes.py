"""The parts of the tests' scenes. It runs in Blender, before the code that makes a scene."""

import os
from pathlib import Path

import bpy

IS_5 = bpy.app.version >= (5,)


def begin(path):
    """Saves a small Cycles scene of a cube under a red sky, and returns the scene and the cube."""
    bpy.ops.wm.read_factory_settings()
    bpy.context.preferences.filepaths.save_version = 0
    scene = bpy.context.scene
    render = scene.render
    render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
    render.resolution_x, render.resolution_y, render.filepath = 65, 48, "//a"
    scene.frame_end = 1
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = 1, 0, 0, 1
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    os.chdir(Path(path).parent)
    bpy.ops.wm.save_as_mainfile(filepath=path)
    return scene, scene.objects["Cube"]


def add_cube(name, x=0):
    bpy.ops.mesh.primitive_cube_add(size=0.8, location=(x, 0, 2))
    bpy.context.object.name = name
    return bpy.context.object


def add_camera(name, location):
    camera = bpy.context.scene.camera.copy()
    camera.name, camera.location = name, location
    bpy.context.scene.collection.objects.link(camera)
    return camera


def write_picture(name):
    """Writes a green picture beside the scene."""
    image = bpy.data.images.new("new", 4, 4)
    image.generated_color = 0, 1, 0, 1
    image.filepath_raw = f"//{name}"
    image.save()
    bpy.data.images.remove(image)


def image_at(path, source="FILE"):
    image = bpy.data.images.new(Path(path).name, 4, 4, tiled=source == "TILED")
    image.source, image.filepath = source, path
    return image


def paint(thing, image):
    """Makes an object glow with an image, and returns the image's node."""
    material = bpy.data.materials.new("paint")
    material.use_nodes = True
    thing.data.materials.clear()
    thing.data.materials.append(material)
    tree = material.node_tree
    node = tree.nodes.new("ShaderNodeTexImage")
    node.image = image
    tree.links.new(node.outputs[0], tree.nodes["Material Output"].inputs[0])
    return node


def link_cube(library, name):
    """Saves a cube in a library, and returns it as linked from there."""
    cube = add_cube(name)
    bpy.data.libraries.write(str(Path(library).absolute()), {cube})
    bpy.data.objects.remove(cube)
    with bpy.data.libraries.load(f"//{library}", link=True, relative=True) as (_, wanted):
        wanted.objects = [name]
    bpy.context.scene.collection.objects.link(wanted.objects[0])
    return wanted.objects[0]


def add_cloth(name, x=0):
    """Returns the cache of a new cube of cloth, which falls."""
    cache = add_cube(name, x).modifiers.new("Cloth", "CLOTH").point_cache
    cache.frame_end = 12
    return cache


def bake(cache):
    with bpy.context.temp_override(point_cache=cache):
        bpy.ops.ptcache.bake(bake=True)


def add_particles(name, x=0):
    emitter = add_cube(name, x)
    settings = emitter.modifiers.new("Particles", "PARTICLE_SYSTEM").particle_system.settings
    settings.count, settings.frame_end, settings.particle_size = 20, 5, 0.2
    settings.render_type, settings.instance_object = "OBJECT", bpy.data.objects["Cube"]
    return settings


def add_fluid(name):
    source = add_cube("Source").modifiers.new("Fluid", "FLUID")
    source.fluid_type = "FLOW"
    source.flow_settings.flow_type, source.id_data.hide_render = "LIQUID", True
    (thing := add_cube(name)).scale = 3, 3, 3
    modifier = thing.modifiers.new("Fluid", "FLUID")
    modifier.fluid_type = "DOMAIN"
    domain = modifier.domain_settings
    domain.domain_type, domain.resolution_max, domain.cache_directory = "LIQUID", 12, "//fluid"
    domain.use_mesh, domain.cache_frame_end = True, 12
    return domain


def geometry_tree():
    tree = bpy.data.node_groups.new("nodes", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    return tree


def add_import(name, path, is_input=False):
    """Adds an object whose nodes read an OBJ file, which the node or the modifier names."""
    tree = geometry_tree()
    node = tree.nodes.new("GeometryNodeImportOBJ")
    tree.links.new(node.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    if is_input:
        socket = tree.interface.new_socket("Path", socket_type="NodeSocketString")
        socket.default_value = path
        tree.links.new(tree.nodes.new("NodeGroupInput").outputs["Path"], node.inputs[0])
    else:
        node.inputs[0].default_value = path
    add_cube(name).modifiers.new("Import", "NODES").node_group = tree


def add_zone(name, x=0):
    """Returns the modifier of a new cube that a simulation zone lowers in each frame."""
    tree = geometry_tree()
    kinds = ("SimulationInput", "SetPosition", "SimulationOutput")
    first, move, last = (tree.nodes.new(f"GeometryNode{kind}") for kind in kinds)
    first.pair_with_output(last)
    move.inputs["Offset"].default_value = 0, 0, -0.1
    chain = [tree.nodes.new("NodeGroupInput"), first, move, last, tree.nodes.new("NodeGroupOutput")]
    for index, node in enumerate(chain[1:]):
        tree.links.new(chain[index].outputs["Geometry"], node.inputs["Geometry"])
    modifier = add_cube(name, x).modifiers.new("Zone", "NODES")
    modifier.node_group = tree
    return modifier


def compositor():
    """Returns the compositor's tree, which passes the render through until it is changed."""
    scene = bpy.context.scene
    if not IS_5:
        scene.use_nodes = True
        return scene.node_tree
    if not scene.compositing_node_group:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("c", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        layers, end = tree.nodes.new("CompositorNodeRLayers"), tree.nodes.new("NodeGroupOutput")
        end.name = "Composite"
        tree.links.new(layers.outputs[0], end.inputs[0])
    return scene.compositing_node_group


def composite(kind):
    """Makes a new node the compositor's result, and returns it."""
    tree = compositor()
    node = tree.nodes.new(f"CompositorNode{kind}")
    tree.links.new(node.outputs[0], tree.nodes["Composite"].inputs[0])
    return node


def file_output(folder, *names, kind="PNG", layer=None):
    """Returns a new File Output node, with a linked input of each name and one that is not."""
    tree = compositor()
    node, layers = (tree.nodes.new(f"CompositorNode{each}") for each in ("OutputFile", "RLayers"))
    layers.layer = layer or layers.layer
    if IS_5:
        node.directory, node.file_name = folder, ""
        node.format.media_type = "MULTI_LAYER_IMAGE" if "MULTI" in kind else "IMAGE"
    else:
        node.base_path = folder
        node.file_slots.clear()
    node.format.file_format = kind
    for name in (*names, "unlinked"):
        node.file_output_items.new("RGBA", name) if IS_5 else node.file_slots.new(name)
    for socket in node.inputs[: len(names)]:
        tree.links.new(layers.outputs[0], socket)
    return node


def strips():
    editor = bpy.context.scene.sequence_editor_create()
    return editor.strips if hasattr(editor, "strips") else editor.sequences
