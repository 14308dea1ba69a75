"""The check before submission. One scene holds many cases, since Blender is slow to start."""

import json
import re
import tempfile
from pathlib import Path

import pytest

import cuefarm
from tests.support.blender import EACH_BLENDER
from tests.support.pictures import mean_colour

MISSING_FILES = """
scene.frame_end = 3
if bpy.app.build_options.alembic:
    bpy.ops.wm.alembic_export(filepath='crowd.abc', end=1)
paint(cube, image_at('//wood.png'))
write_picture('flip.0001.png'); write_picture('flip.0003.png')
paint(add_cube('Book'), image_at('//flip.0001.png', 'SEQUENCE')).image_user.frame_duration = 3
write_picture('skin.1001.png')
(tiles := image_at('//skin.<UDIM>.png', 'TILED')).tiles.new(1002)
paint(add_cube('Body'), tiles)
paint(add_cube('Screen'), image_at('//news.mp4', 'MOVIE'))

tree = scene.world.node_tree
(sky := tree.nodes.new('ShaderNodeTexEnvironment')).image = image_at('//sky.hdr')
tree.links.new(sky.outputs[0], tree.nodes['Background'].inputs[0])
(lamp := bpy.data.lights['Light']).use_nodes = True
ies = lamp.node_tree.nodes.new('ShaderNodeTexIES')
ies.mode, ies.filepath = 'EXTERNAL', '//lamp.ies'
lamp.node_tree.links.new(ies.outputs[0], lamp.node_tree.nodes['Emission'].inputs[1])

(bumps := bpy.data.textures.new('bumps', 'IMAGE')).image = image_at('//bumps.png')
cube.modifiers.new('Displace', 'DISPLACE').texture = bumps
cube.modifiers.new('Cache', 'MESH_CACHE').filepath = '//walk.mdd'
bpy.ops.object.volume_add(); bpy.context.object.data.filepath = '//smoke.vdb'
bpy.data.materials.create_gpencil_data(ink := bpy.data.materials.new('ink'))
ink.grease_pencil.fill_style, ink.grease_pencil.fill_image = 'TEXTURE', image_at('//ink.png')
ink.grease_pencil.show_fill = True
(bpy.ops.object.grease_pencil_add if IS_5 else bpy.ops.object.gpencil_add)()
bpy.context.object.data.materials.append(ink)
bpy.ops.object.text_add()
fonts = Path(bpy.utils.system_resource('DATAFILES'), 'fonts')
font = bpy.data.fonts.load(str(next(each for each in fonts.iterdir() if 'Mono' in each.name)))
bpy.context.object.data.font, font.filepath = font, '//title.ttf'
if bpy.app.build_options.alembic:
    bpy.ops.cachefile.open(filepath=os.path.abspath('crowd.abc')); os.remove('crowd.abc')
    cube.modifiers.new('Crowd', 'MESH_SEQUENCE_CACHE').cache_file = bpy.data.cache_files[0]
else:
    cube.modifiers.new('Crowd', 'MESH_CACHE').filepath = '//crowd.abc'
if bpy.app.version >= (4, 5):
    add_import('Rock', '//rock.obj'); add_import('Tree', '//tree.obj', is_input=True)

link_cube('props.blend', 'Chair'); os.remove('props.blend')
link_cube('set.blend', 'Wall'); bpy.data.libraries.write(os.path.abspath('other.blend'), set())
os.replace('other.blend', 'set.blend')
cube.keyframe_insert('location'); (walk := cube.animation_data.action).name = 'Walk'
bpy.data.libraries.write(os.path.abspath('moves.blend'), {walk}); bpy.data.actions.remove(walk)
with bpy.data.libraries.load('//moves.blend', link=True, relative=True) as (_, wanted):
    wanted.actions = ['Walk']
cube.animation_data.nla_tracks.new().strips.new('Walk', 1, wanted.actions[0])
os.remove('moves.blend')

paint(leaf := add_cube('Leaf'), image_at('//leaf.png'))
(plant := bpy.data.collections.new('Plant')).objects.link(leaf)
bpy.data.collections['Collection'].objects.unlink(leaf)
bpy.ops.object.collection_instance_add(collection='Plant')
paint(late := add_cube('Late'), image_at('//late.png'))
late.keyframe_insert('hide_render', frame=3)
late.hide_render = True; late.keyframe_insert('hide_render', frame=1)

over = composite('AlphaOver')
(plate := compositor().nodes.new('CompositorNodeImage')).image = image_at('//plate.exr')
pictures = [each for each in over.inputs if each.type == 'RGBA']
compositor().links.new(plate.outputs[0], pictures[0])
compositor().links.new(compositor().nodes['Render Layers'].outputs[0], pictures[1])
"""

UNBAKED = """
scene.frame_end = 12
lost = add_cloth('Lost'); lost.use_disk_cache = True; bake(lost)
import shutil; shutil.rmtree('blendcache_shot')
add_cloth('Flag')
add_cloth('Skipped').use_disk_cache = True; scene.frame_set(1); scene.frame_set(12)
add_cube('Jelly').modifiers.new('Soft', 'SOFT_BODY')
add_cube('Brick'); bpy.ops.rigidbody.object_add()
cube.modifiers.new('Collision', 'COLLISION'); add_particles('Rain')
add_particles('Mane').type = 'HAIR'; bpy.context.object.particle_systems[0].use_hair_dynamics = True
add_cube('Canvas').modifiers.new('Paint', 'DYNAMIC_PAINT')
bpy.ops.dpaint.type_toggle(type='CANVAS')
if bpy.app.binary_path:  # a wheel's fluid solver does not run
    add_fluid('Pool')
if bpy.app.version >= (4, 1):
    add_zone('Zone')
bpy.context.view_layer.objects.active = None
"""

HARMLESS = """
scene.frame_end = 12
write_picture('packed.png')
(packed := bpy.data.images.load('//packed.png')).pack(); os.remove('packed.png')
tree = paint(cube, packed).id_data
tree.nodes.new('ShaderNodeTexImage').image = image_at('//unlinked.png')
image_at('//unused.png').use_fake_user = True
paint(hidden := add_cube('Hidden'), image_at('//hidden.png')); hidden.hide_render = True
paint(add_cube('Muted'), image_at('//muted.png')).mute = True
paint(spare := add_cube('Spare'), image_at('//spare.png'))
spare.data.materials.append(cube.data.materials[0])
for face in spare.data.polygons:
    face.material_index = 1
paint(cutter := add_cube('Cutter'), image_at('//cutter.png')); cutter.hide_render = True
cube.modifiers.new('Cut', 'BOOLEAN').object = cutter
bpy.ops.object.empty_add(type='IMAGE'); bpy.context.object.data = image_at('//guide.png')
scene.camera.data.background_images.new().image = image_at('//backdrop.png')
strips().new_sound('music', '//music.wav', 1, 1)
write_picture('held.0001.png')
paint(add_cube('Held'), image_at('//held.0001.png', 'SEQUENCE')).image_user.frame_duration = 1
link_cube('props.blend', 'Chair')
off = bpy.data.collections.new('Off'); scene.collection.children.link(off)
off.objects.link(gone := link_cube('gone.blend', 'Gone')); scene.collection.objects.unlink(gone)
bpy.context.view_layer.layer_collection.children['Off'].exclude = True; os.remove('gone.blend')

bake(add_cloth('InMemory'))
(on_disk := add_cloth('OnDisk')).use_disk_cache = True; bake(on_disk)
add_cloth('Off'); bpy.context.object.modifiers[0].show_render = False
(later := add_cloth('Later')).frame_end = 30; later.frame_start = 20
add_particles('Fur').type = 'HAIR'
add_particles('Sparks')
add_cube('Floor'); bpy.ops.rigidbody.object_add(type='PASSIVE')
if bpy.app.version >= (4, 1):
    add_zone('Zone'); bpy.ops.object.simulation_nodes_cache_bake(selected=True)
"""

SCENES = {
    "missing": MISSING_FILES,
    "unbaked": UNBAKED,
    "harmless": HARMLESS,
    "cloth": """
        scene.frame_end = 3; add_cloth('Flag')
        add_particles('Sparks'); scene.keyframe_insert('gravity')
    """,
    "magenta": "paint(cube, image_at('//wood.png'))",
    "green": "write_picture('wood.png'); paint(cube, image_at('//wood.png'))",
    "flip": """
        scene.frame_end = 2; write_picture('flip.1.png'); write_picture('flip.2.png')
        paint(cube, image_at('//flip.1.png', 'SEQUENCE')).image_user.frame_duration = 2
    """,
    "clay": """
        paint(cube, image_at('//wood.png'))
        scene.view_layers[0].material_override = bpy.data.materials.new('clay')
    """,
    "no_camera": "compositor(); scene.camera = None",
    "no_layer": "scene.view_layers[0].use = False",
    "only_compositor": """
        write_picture('plate.png'); composite('Image').image = image_at('//plate.png')
        compositor().nodes.remove(compositor().nodes['Render Layers'])
        bpy.data.objects.remove(scene.camera); scene.view_layers[0].use = False
    """,
    "edit": """
        bpy.data.objects.remove(scene.camera); paint(cube, image_at('//wood.png'))
        strips().new_image('title', '//title.png', 1, 1)
        strips().new_image('later', '//later.png', 1, 50)
    """,
    "output_off": "if hasattr(render, 'save_output'): render.save_output = False",
}


@pytest.fixture
def check(blender, shared):
    """Returns the findings about a scene, having checked the exit status."""

    def findings(path, *options, status):
        command = ["blender", path, "--blender", blender.path, "--dry-run", "--json", *options]
        return json.loads(shared.cli(*command, status=status).stdout)["findings"]

    return findings


def test_each_missing_file_is_named_and_a_snapshot_has_the_same_paths(blender, scenes, check):
    findings = check(path := scenes["missing"], status=2)
    assert {(each["level"], each["forceable"]) for each in findings} == {("error", True)}
    named = [
        re.search(rf"{re.escape(str(path.parent))}/([\w.]*\w)", each["text"])[1]
        for each in findings
    ]
    wanted = (
        "bumps.png crowd.abc flip.0002.png ink.png lamp.ies late.png leaf.png news.mp4 plate.exr "
        "moves.blend props.blend set.blend skin.1002.png sky.hdr smoke.vdb title.ttf walk.mdd "
        "wood.png"
    )
    assert sorted(named) == sorted(wanted.split() + ["rock.obj", "tree.obj"] * blender.is_wheel)

    cuefarm.Job("copied").add_blender("a", path, program=blender.path, snapshot=True, force=True)
    [copy] = path.parent.glob(".cuefarm/*/shot.blend")
    assert check(copy, status=2) == findings


def test_only_the_strips_of_an_edit_are_checked(scenes, check):
    [strip] = check(scenes["edit"], status=2)
    assert "title.png" in strip["text"]


def test_each_unbaked_simulation_is_named_in_one_refusal(blender, scenes, shared):
    before = shared.farm.jobs(all=True)
    said = shared.cli("blender", scenes["unbaked"], "--blender", blender.path, status=2).stderr
    wanted = {"Lost", "Flag", "Skipped", "Jelly", "Brick", "Rain", "Mane", "Canvas"}
    wanted.add("Zone" if blender.is_wheel else "Pool")
    assert set(re.findall(r"'(\w+)' is not baked", said)) == wanted
    assert "--bake" in said
    assert "--force" in said
    assert len(shared.farm.jobs(all=True)) == len(before)


def test_what_renders_rightly_is_not_refused(scenes, check):
    for name in ("harmless", "only_compositor", "clay"):
        assert check(scenes[name], status=0) == []
    assert check(scenes["cloth"], "--frames", "1", status=0) == []


def test_cloth_and_particles_under_changing_gravity_need_a_bake_even_in_a_chunk(scenes, check):
    findings = check(scenes["cloth"], "--chunk", "3", status=2)
    assert set(re.findall(r"'(\w+)' is not baked", " ".join(x["text"] for x in findings))) == {
        "Flag",
        "Sparks",
    }


def test_a_scene_that_gives_no_picture_is_refused(blender, scenes, check):
    cases = [("no_camera", "no active camera", False), ("no_layer", "would be black", True)]
    cases += [("output_off", "would write nothing", False)] * blender.is_wheel
    for name, words, is_forceable in cases:
        [finding] = check(scenes[name], "--force", status=0 if is_forceable else 2)
        assert (finding["level"], finding["forceable"]) == ("error", is_forceable)
        assert words in finding["text"]


@pytest.mark.parametrize("blender", EACH_BLENDER[1:], indirect=True)
def test_a_wrong_template_is_refused_with_its_remedy(scenes, check):
    [finding] = check(scenes["green"], "--output", "/show/plan {y}/a", status=2)
    assert "double them" in finding["text"]


def test_a_blender_that_the_check_does_not_understand_may_still_render(scenes, check):
    unknown = "import bpy; del bpy.path.abspath"
    [finding] = check(scenes["magenta"], "--", "--python-expr", unknown, status=0)
    assert (finding["level"], "could not be checked" in finding["text"]) == ("warning", True)


def test_force_renders_without_the_file(blender, scenes, shared):
    shared.cli("blender", scenes["magenta"], "--blender", blender.path, "--force", "--wait")
    assert scenes["magenta"].with_name("a0001.png").exists()


def test_a_file_that_earlier_work_makes_is_only_warned_of(blender, scenes, shared):
    folder = scenes["magenta"].parent
    job = cuefarm.Job("textured", cwd=folder)
    make = job.add_layer("make", ["cp", scenes["green"].with_name("wood.png"), "."])
    with pytest.warns(cuefarm.MistakeWarning, match="wood.png"):
        job.add_blender("beauty", "shot.blend", program=blender.path, output="b#", after=make)
    try:
        assert shared.farm.submit(job).wait(60).state == "succeeded"
    finally:
        (folder / "wood.png").unlink()
    _, green, blue = mean_colour(folder / "b1.png")
    assert green > blue


def test_a_frame_fails_on_a_host_that_lacks_a_file(blender, scenes, shared):
    job = cuefarm.Job("unseen")
    job.add_blender("beauty", scenes["green"], program=blender.path, retries=0)
    hidden = (wood := scenes["green"].with_name("wood.png")).rename(wood.with_name("hidden.png"))
    try:
        job = shared.farm.submit(job)
        assert job.wait(60).state == "failed"
    finally:
        hidden.rename(wood)
    assert f"this host cannot read {wood}" in "".join(job.log())


def test_a_frame_fails_on_a_host_that_lacks_its_file_of_a_sequence(blender, scenes, shared):
    job, path = cuefarm.Job("gap"), scenes["flip"]
    job.add_blender("beauty", path, program=blender.path, retries=0, keep_loaded=True)
    (lost := path.with_name("flip.2.png")).unlink()
    job = shared.farm.submit(job)
    job.wait(60)
    assert [frame.state for frame in job.frames()] == ["succeeded", "dead"]
    assert f"this host cannot read {lost}" in "".join(job.log(frame=2))


def test_paths_that_hosts_are_unlikely_to_see_are_warned_of(blender, tmp_path, check):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as local:
        paths = blender.save(
            tmp_path,
            local=f"""
                write_picture('wood.png'); import shutil; shutil.move('wood.png', {local!r})
                paint(cube, image_at('{local}/wood.png')); file_output({local!r}, 'depth')
            """,
        )
        passes, reads = check(paths["local"], status=0)
    assert (passes["level"], reads["level"]) == ("warning", "warning")
    assert "It writes to /var/tmp, which each host has for itself" in passes["text"]
    assert f"It reads {Path(local, 'wood.png')}" in reads["text"]
