"""--bake, --snapshot, --camera and --view-layer give the pixels that Blender itself would."""

import shutil

import pytest
from PIL import Image

import cuefarm
from tests.support.waiting import until

SIMULATIONS = """
scene.frame_end, render.filepath = 8, '//out/a'
add_cloth('Flag', x=-3)
add_cloth('OnDisk', x=-2).use_disk_cache = True
add_cube('Brick', x=2); bpy.ops.rigidbody.object_add()
cube.modifiers.new('Collision', 'COLLISION'); add_particles('Rain')
if bpy.app.binary_path:  # a wheel's fluid solver does not run
    add_fluid('Pool')
if bpy.app.version >= (4, 1):
    add_zone('Zone', x=3)
"""
OUT_OF_SIGHT = """
scene.frame_end, scene.gravity[2] = 4, -200
cube.modifiers.new('Cloth', 'CLOTH')
add_cloth('Flag', x=2)
(hidden := bpy.data.collections.new('Hidden')).objects.link(flag := bpy.context.object)
bpy.data.collections['Collection'].objects.unlink(flag); scene.collection.children.link(hidden)
zone = add_zone('Zone', x=-2) if IS_5 else None
for frame in range(1, 5):
    scene.frame_set(frame)
render.filepath = '//played'; bpy.ops.render.render(write_still=True); render.filepath = '//a'
scene.frame_set(1); scene.gravity[2] = -200  # which drops what was played
hidden.hide_viewport = True
scene.view_layers.new('Final'); scene.view_layers[0].use = False
scene.view_layers[0].layer_collection.children['Hidden'].exclude = True
if zone:
    zone.id_data.hide_viewport = True
bpy.context.view_layer.objects.active = cube; bpy.ops.object.mode_set(mode='EDIT')
"""
ASSETS = """
scene.frame_end = 8
write_picture('wood.png'); paint(cube, image_at('//wood.png'))
link_cube('props.blend', 'Chair')
(cache := add_cloth('Flag', x=2)).use_disk_cache = True; bake(cache)
if bpy.app.version >= (4, 1):
    zone = add_zone('Zone', x=-2)
    zone.bake_target, zone.bake_directory = 'DISK', '//blendcache_shot/z'
    bpy.ops.object.simulation_nodes_cache_bake(selected=True)
file_output('//passes/', 'depth')
render.filepath = '//out/{blend_name}_' if IS_5 else '//out/shot_'
"""
TWO_OF_EACH = """
add_camera('Side', (9, -6, 5))
scene.timeline_markers.new('cut', frame=1).camera = scene.camera
sky = scene.view_layers.new('Sky')
(props := bpy.data.collections.new('Props')).objects.link(cube)
bpy.data.collections['Collection'].objects.unlink(cube); scene.collection.children.link(props)
sky.layer_collection.children['Props'].exclude = True
file_output('//passes/', 'all'); file_output('//passes/', 'sky', layer='Sky')
"""
TURNTABLE = """
scene.frame_end = 4
turn = cube.driver_add('rotation_euler', 2).driver
(end := turn.variables.new()).name, turn.expression = 'end', 'frame / end'
end.targets[0].id_type = 'SCENE'
end.targets[0].id, end.targets[0].data_path = scene, 'frame_end'
"""
MOVED = """
scene.frame_end, render.use_overwrite = 2, False
file_output('//passes/', 'depth')
if IS_5:
    file_output('{blend_dir}/more/', 'depth')
    Path('rock.obj').write_text('v 0 0 0')
    add_import('Rock', '//rock.obj')
    add_import('Bush', '//bush.obj', is_input=True); Path('bush.obj').write_text('v 0 0 0')
    zone = add_zone('Zone', x=-2)
    zone.bake_target, zone.bake_directory = 'DISK', '//blendcache_shot/z'
    bpy.ops.object.simulation_nodes_cache_bake(selected=True)
bpy.ops.render.render(animation=True); os.rename('a0002.png', 'own.png')
os.remove('passes/depth0002.png')
"""


@pytest.fixture(scope="module")
def scenes(blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    codes = {"simulations": SIMULATIONS, "assets": ASSETS, "two": TWO_OF_EACH}
    codes["out_of_sight"] = OUT_OF_SIGHT
    return blender.save(folder, **codes, **{"turntable {y}": TURNTABLE, "moved é": MOVED})


def pixels(path):
    with Image.open(path) as picture:
        return picture.tobytes()


def own_render(blender, scene, frame, code=""):
    """Returns the pixels that Blender gives a frame, with no farm."""
    path = scene.parents[1] / "own.png"
    blender.run(
        f"{code}\nscene.frame_set({frame}); render.use_compositing = False\n"
        f"render.filepath = {str(path)!r}; bpy.ops.render.render(write_still=True)",
        scene,
    )
    return pixels(path)


def test_bake_gives_the_pixels_of_the_baked_scene(blender, scenes, shared):
    path = scenes["simulations"]
    saved = path.read_bytes()
    command = ["blender", path, "--blender", blender.path, "--frames", "8", "--retries", "0"]
    job = shared.farm.job(shared.cli(*command, "--bake", "--wait").stdout.strip())
    assert [layer.name for layer in job.layers()] == ["bake", "render"]
    assert path.read_bytes() == saved
    assert [each.name for each in path.parent.glob("[!.]*/**/*0008*")] == ["a0008.png"]

    baked = pixels(path.parent / "out/a0008.png")
    assert baked == own_render(blender, path, 8, "for frame in range(1, 8): scene.frame_set(frame)")
    assert baked != own_render(blender, path, 8)


def test_bake_moves_what_the_viewport_does_not_show(blender, scenes, shared):
    path = scenes["out_of_sight"]
    shared.cli("blender", path, "--blender", blender.path, "--frames", "4", "--bake", "--wait")
    assert pixels(path.with_name("a0004.png")) == pixels(path.with_name("played.png"))


def test_a_snapshot_renders_the_scene_as_it_was_and_goes_with_its_job(blender, scenes, studio):
    path, wanted = scenes["assets"], own_render(blender, scenes["assets"], 8)
    command = ["blender", path, "--blender", blender.path, "--frames", "8", "--snapshot"]
    job = studio.farm.job(studio.cli(*command).stdout.strip())
    path.write_text("saved since")
    shutil.rmtree(path.with_name("blendcache_shot"))
    studio.add_agent("a", "--cores", "2")
    assert job.wait(60).state == "succeeded"
    written = [path.parent / "out/shot_0008.png", path.parent / "passes/depth0008.png"]
    assert [each.path for each in job.outputs()] == [*map(str, written)]
    assert pixels(written[0]) == wanted

    [copy] = path.with_name(".cuefarm").iterdir()
    studio.cli("settings", "--retention", "1s")
    until(lambda: not copy.exists())


def test_a_snapshot_renders_on_a_host_that_mounts_it_elsewhere(blender, scenes, studio):
    here, there = scenes["moved é"].parent, studio.folder / "mount"
    command = ["blender", scenes["moved é"], "--blender", blender.path, "--snapshot", "--chunk=2"]
    job = studio.farm.job(studio.cli(*command, "--retries", "0").stdout.strip())
    shutil.move(here, there)
    kept = (there / "a0001.png").stat().st_mtime_ns
    studio.add_agent("a", "--cores", "2", "--map-path", f"{here}={there}")
    assert job.wait(60).state == "succeeded", "".join(job.log())
    assert not here.exists()
    assert (there / "a0001.png").stat().st_mtime_ns == kept
    assert pixels(there / "a0002.png") == pixels(there / "own.png")


def test_a_driver_finds_the_scenes_own_range(blender, scenes, shared):
    path = scenes["turntable {y}"]  # and a relative output is no template, whatever its folder
    job = cuefarm.Job("turntable", cwd=path.parent)
    for name, is_kept in (("cold", False), ("loaded", True)):
        options = {"frames": 2, "output": f"{name}/#", "keep_loaded": is_kept}
        job.add_blender(name, path, program=blender.path, **options)
    assert shared.farm.submit(job).wait(60).state == "succeeded"
    wanted = own_render(blender, path, 2)
    assert [pixels(each) == wanted for each in path.parent.glob("*/*.png")] == [True, True]


def test_camera_overrides_the_markers(blender, scenes, shared):
    path = scenes["two"]
    shared.cli("blender", path, "--blender", blender.path, "--camera", "Side", "--wait")
    code = "scene.timeline_markers.clear(); scene.camera = scene.objects['Side']"
    assert pixels(path.with_name("a0001.png")) == own_render(blender, path, 1, code)


def test_view_layer_renders_that_layer_alone(blender, scenes, shared):
    path = scenes["two"]
    shutil.rmtree(path.with_name("passes"), ignore_errors=True)
    job = cuefarm.Job("sky")
    job.add_blender("sky", path, program=blender.path, view_layer="Sky")
    assert shared.farm.submit(job).wait(60).state == "succeeded"
    code = "scene.view_layers[0].use = False"
    assert pixels(path.with_name("a0001.png")) == own_render(blender, path, 1, code)
    assert [each.name for each in path.with_name("passes").iterdir()] == ["sky0001.png"]


def test_unknown_names_are_refused(blender, scenes, shared):
    options = ["--blender", blender.path, "--camera", "Cube", "--view-layer", "Skye", "--force"]
    said = shared.cli("blender", scenes["two"], *options, status=2).stderr
    assert "no camera 'Cube'" in said
    assert "no view layer 'Skye'" in said


def test_a_job_file_has_a_scene_among_its_layers(blender, scenes, shared):
    folder = scenes["two"].parent
    (folder / "job.yaml").write_text(f"""
        name: whole
        cwd: {folder}
        layers:
          - name: beauty
            blender: shot.blend
            program: {blender.path}
            output: from_file/b.##
            bake: true
          - name: publish
            command: cp from_file/b.01.png published.png
            after: beauty
    """)
    job = shared.farm.job(shared.cli("submit", folder / "job.yaml", "--wait").stdout.strip())
    assert [layer.name for layer in job.layers()] == ["beauty-bake", "beauty", "publish"]
    assert (folder / "published.png").exists()
