"""The files that a job lists and checks are those that Blender writes."""

from pathlib import Path

import pytest
from PIL import Image

import cuefarm
from tests.support.blender import EACH_BLENDER
from tests.support.pictures import mean_colour

STEREO = "render.use_multiview = True; render.filepath = '//out/beauty.####'\n"
NODES = """
file_output('//passes/', 'depth')
file_output('//passes/', 'deep/mist.##.v1', kind='OPEN_EXR')
file_output('//layers/all_', 'one', 'two', kind='OPEN_EXR_MULTILAYER')
file_output('//muted/', 'depth').mute = True
"""
CUT = """
scene.frame_end = 3
scene.timeline_markers.new('wide', frame=1).camera = scene.camera
scene.timeline_markers.new('close', frame=2).camera = add_camera('Close', (4, -4, 3))
render.filepath = '//{camera_name}/{blend_name} {{x}}_####'
file_output('//passes/{camera_name}', 'depth')
"""
TELL_DEVICE = (
    "import bpy; bpy.app.handlers.render_init.append("
    "lambda scene, *_: print('On', scene.render.compositor_device))"
)
SCENES = {
    "stereo": STEREO + NODES,
    "lone_view": STEREO + "render.views['right'].use = False" + NODES,
    "nodes": "render.image_settings.file_format = 'OPEN_EXR'\n"
    "render.image_settings.use_preview = True" + NODES,
    "only_nodes": "if hasattr(render, 'save_output'): render.save_output = False" + NODES,
    "cut": CUT,
    "blocked": "file_output('//passes/', 'depth')",
    "kept": "scene.frame_end = 4; render.use_overwrite = False",
    "kept_exr": """
        scene.frame_end = 2; render.use_overwrite = False
        if IS_5: render.image_settings.media_type = 'MULTI_LAYER_IMAGE'
        render.image_settings.file_format = 'OPEN_EXR_MULTILAYER'
        bpy.ops.render.render(animation=True)
    """,
    "on_card": """
        tree, invert = compositor(), composite('Invert')
        tree.links.new(tree.nodes['Render Layers'].outputs[0], invert.inputs['Color'])
        if hasattr(render, 'compositor_device'): render.compositor_device = 'GPU'
    """,
    "plate_on_card": """
        write_picture('plate.png'); composite('Image').image = image_at('//plate.png')
        compositor().nodes.remove(compositor().nodes['Render Layers'])
        render.engine = 'BLENDER_WORKBENCH'
        if hasattr(render, 'compositor_device'): render.compositor_device = 'GPU'
    """,
    "movie": "scene.frame_end = 2",
}


@pytest.fixture
def render(blender, shared):
    """Returns the job that has rendered a scene."""

    def run(path, ends="succeeded", **options):
        job = cuefarm.Job(path.parent.name)
        job.add_blender("render", path, program=blender.path, retries=0, **options)
        job = shared.farm.submit(job)
        assert job.wait(90).state == ends, [each.reason for each in job.frames()]
        return job

    return run


def files_beside(scene):
    return {each for each in scene.parent.rglob("*") if each.is_file()} - {scene}


def listed_by(job):
    return {Path(each.path) for each in job.outputs()}


@pytest.mark.parametrize(("name", "count"), [("stereo", 8), ("lone_view", 4), ("nodes", 5)])
def test_the_outputs_are_the_files_that_were_written(scenes, render, name, count):
    listed = listed_by(render(scenes[name]))
    assert (listed, len(listed)) == (files_beside(scenes[name]), count)


@pytest.mark.parametrize("blender", EACH_BLENDER[1:], indirect=True)
def test_a_scene_whose_output_is_off_has_only_its_nodes_files(scenes, render):
    listed = listed_by(render(scenes["only_nodes"]))
    assert (listed, len(listed)) == (files_beside(scenes["only_nodes"]), 3)


@pytest.mark.parametrize("blender", EACH_BLENDER[1:], indirect=True)
def test_a_template_follows_the_camera(blender, scenes, shared):
    job = cuefarm.Job("cut", cwd=(folder := scenes["cut"].parent))
    shots = job.add_blender("render", "shot.blend", program=blender.path, movie=True, snapshot=True)
    job.add_layer("count", "ls */*.png > pictures.txt", after=shots)
    job = shared.farm.submit(job)
    assert job.wait(90).state == "succeeded"
    pictures = ["Camera/shot {x}_0001.png", "Close/shot {x}_0002.png", "Close/shot {x}_0003.png"]
    assert (folder / "pictures.txt").read_text().splitlines() == pictures
    passes = [
        f"passes/{name}.png" for name in ("Camera/depth0001", "Close/depth0002", "Close/depth0003")
    ]
    assert listed_by(job) == {folder / name for name in (*pictures, *passes, "Camera/shot.mp4")}


def test_a_frame_fails_if_a_node_cannot_write(scenes, render):
    scenes["blocked"].with_name("passes").write_text("not a folder")
    [frame] = render(scenes["blocked"], ends="failed").frames()
    assert "fail_pattern matched" in frame.reason


@pytest.mark.parametrize("options", [{"chunk": 4}, {"keep_loaded": True}], ids=["cold", "loaded"])
def test_whole_pictures_are_kept_if_overwrite_is_off(scenes, render, options):
    path = scenes["kept"]
    whole, empty, broken, new = (path.with_name(f"a000{frame}.png") for frame in (1, 2, 3, 4))
    Image.new("RGB", (4, 4), "blue").save(whole)
    empty.write_bytes(b"")
    new.unlink(missing_ok=True)
    broken.write_bytes(whole.read_bytes()[:-20])
    job = render(path, **options)
    assert mean_colour(whole) == (0, 0, 255)
    assert mean_colour(empty) == mean_colour(broken) == mean_colour(new)
    job.retry(frames=1)
    assert job.wait(60).state == "succeeded"
    assert mean_colour(whole) == mean_colour(new)


def test_a_broken_exr_is_rendered_again(scenes, render):
    whole, broken = (scenes["kept_exr"].with_name(f"a000{frame}.exr") for frame in (1, 2))
    written, half = whole.stat().st_mtime_ns, broken.stat().st_size * 3 // 4
    broken.write_bytes(broken.read_bytes()[:half])
    render(scenes["kept_exr"], chunk=2)
    assert (whole.stat().st_mtime_ns, broken.stat().st_size > half) == (written, True)


@pytest.mark.parametrize("blender", EACH_BLENDER[1:], indirect=True)
def test_the_compositor_uses_no_card_that_was_not_booked(scenes, render):
    job = render(scenes["on_card"], arguments=["--python-expr", TELL_DEVICE])
    assert "On CPU" in "".join(job.log())
    red, green, _ = mean_colour(scenes["on_card"].with_name("a0001.png"))
    assert green > red


@pytest.mark.parametrize("blender", EACH_BLENDER[1:], indirect=True)
def test_the_compositor_uses_no_card_on_a_host_without_egl(blender, scenes, studio):
    studio.add_agent("a", "--gpus", "RTX:24G")
    command = ["blender", scenes["plate_on_card"], "--blender", blender.path, "--gpus", "1"]
    command += ["--env", "__EGL_VENDOR_LIBRARY_FILENAMES=none", "--wait"]
    studio.cli(*command, "--", "--python-expr", TELL_DEVICE)
    assert "On CPU" in "".join(studio.farm.job("shot").log())


def test_the_movie_follows_its_frames(blender, scenes, studio):
    studio.add_agent("a", "--cores", "2", "--tags", "bl", "--gpus", "RTX:24G")
    studio.cli("service", "set", "bl", "--tags", "bl", "--cores", "2")
    command = ["blender", scenes["movie"], "--blender", blender.path]
    studio.cli(*command, "--movie", "--service", "bl", "--chunk", "2", "--wait")
    job, movie = studio.farm.job("shot"), scenes["movie"].with_name("a.mp4")
    made = movie.stat().st_mtime_ns
    studio.cli("retry", job.id, "--layer", "render", "--frames", "2")
    assert job.wait(60).state == "succeeded"
    assert (
        movie.stat().st_mtime_ns > scenes["movie"].with_name("a0002.png").stat().st_mtime_ns > made
    )

    assert (
        f"{movie} will be out of date" in studio.cli(*command, "--frames", "2", "--dry-run").stderr
    )
    studio.cli("service", "set", "bl", "--tags", "bl", "--gpus", "1")
    again = studio.cli(*command, "--movie", "--service", "bl", "--paused")
    assert "out of date" not in again.stderr
    layers = studio.farm.job(again.stdout.strip()).layers()
    assert [(each.tags, each.gpus) for each in layers] == [(("bl",), 1), (("bl",), 0)]
