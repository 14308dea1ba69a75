"""The add-on, installed from its zip, against a real farm. Debian's Blender has a real window."""

import signal

import pytest

from tests.support.blender import EACH_BLENDER, Blender
from tests.support.open_blender import OpenBlender
from tests.support.pictures import mean_colour
from tests.support.studio import Studio
from tests.support.waiting import until

RED_SKY = """
render = scene.render; render.engine = 'CYCLES'; render.filepath = '//out/beauty.####'
render.resolution_x = render.resolution_y = 32
scene.cycles.samples = 1; scene.cycles.use_denoising = False
scene.frame_end = 2; scene.view_settings.view_transform = 'Standard'
scene.world.node_tree.nodes['Background'].inputs[0].default_value = 1, 0, 0, 1
"""
BLUE_SKY = "scene.world.node_tree.nodes['Background'].inputs[0].default_value = 0, 0, 1, 1"
MISSING_TEXTURE = """
tree = bpy.data.materials['Material'].node_tree; node = tree.nodes.new('ShaderNodeTexImage')
node.image = bpy.data.images.new('wood', 4, 4)
node.image.source = 'FILE'; node.image.filepath = '//wood.png'
tree.links.new(node.outputs[0], tree.nodes['Principled BSDF'].inputs[0])
"""
UNSAVED_PAINTING = """
image = bpy.data.images.new('mural', 4, 4); image.use_fake_user = True; image.pixels[0] = 1
"""


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with Studio(tmp_path_factory.mktemp("farm")) as started:
        started.add_agent()
        started.cli("blender-addon")
        yield started


@pytest.fixture(scope="module", params=EACH_BLENDER)
def opened(request, studio, tmp_path_factory):
    blender = Blender(request.param)
    env = studio.env | {"CUEFARM_BLENDER": blender.path}
    with OpenBlender(blender, tmp_path_factory.mktemp("artist"), env) as opened:
        module = opened.install(studio.folder / "cuefarm_blender.zip")
        assert module == "bl_ext.user_default." * blender.is_wheel + "cuefarm_blender"
        opened.sees("First save the file")
        yield opened


@pytest.fixture
def blender(opened, tmp_path):
    """An open Blender, with a small scene that is saved in the test's folder."""
    (folder := tmp_path / "plan é").mkdir()
    opened.do("bpy.ops.wm.read_homefile(load_ui=False)")
    opened.do(f"{RED_SKY}bpy.ops.wm.save_as_mainfile(filepath={str(folder / 'shot.blend')!r})")
    if opened.has_window:
        opened.do("show_panel()")
    return opened


def newest_job(studio):
    return studio.farm.job(studio.farm.jobs(all=True)[-1].id)


def red_pixels(picture):
    colours = picture.convert("RGB").getcolors(1 << 24)
    return sum(count for count, (red, *others) in colours if red > 200 and max(others) < 40)


def test_one_button_renders_the_scene_as_it_stood_and_shows_the_wait_and_the_picture(
    studio, blender, tmp_path
):
    studio.farm.host("a").lock()
    blender.edit("scene.cuefarm.priority, scene.cuefarm.keep_loaded, scene.frame_end = 70, True, 3")
    blender.sees("[Save and Submit]")
    blender.do("bpy.ops.cuefarm.submit()")
    shown = blender.sees("Waiting: shot", "0 of 3 frames", "3 frames wait.", "locked")
    assert (newest_job(studio).info().priority, "is queued" in shown) == (70, False)

    blender.do(f"{BLUE_SKY}; bpy.ops.wm.save_mainfile()")
    blender.do("bpy.ops.wm.save_as_mainfile(filepath=bpy.path.abspath('//shot_v2.blend'))")
    studio.farm.host("a").unlock()
    blender.sees("Finished: shot", "3 of 3 frames", "beauty.0003.png")
    red, _, blue = mean_colour(tmp_path / "plan é/out/beauty.0003.png")
    assert red > 2 * blue
    assert "slot is already set up" in "".join(newest_job(studio).log(frame=3))
    if blender.has_window:
        until(lambda: red_pixels(blender.screenshot()) > 500)
    blender.do("bpy.ops.cuefarm.dismiss()")
    blender.disable_and_enable()
    blender.do("addon('registration').tick()")
    assert ": shot" not in blender.panel()


def test_a_black_picture_is_pointed_out(blender):
    blender.edit("scene.frame_end, scene.render.film_transparent = 1, True")
    blender.edit("scene.camera.data.clip_end = 1")
    blender.do("bpy.ops.cuefarm.submit()")
    blender.sees("Finished: shot", "Check beauty.0001.png", "black")
    blender.do("bpy.ops.cuefarm.dismiss()")


def test_all_findings_are_shown_before_a_scene_can_be_forced_and_a_job_can_be_stopped(
    studio, blender
):
    before = len(studio.farm.jobs(all=True))
    blender.edit(MISSING_TEXTURE + UNSAVED_PAINTING)
    blender.do(
        "chosen = scene.cuefarm; chosen.range, chosen.frames = 'CUSTOM', '5-9x2'\n"
        "chosen.device, chosen.gpus, chosen.gpu_memory = 'GPU', 2, 20\n"
        "chosen.gpu_model = '*4090*'; bpy.ops.cuefarm.submit()"
    )
    blender.sees("wood.png", "'mural' has changes", "[Submit Anyway]")
    assert len(studio.farm.jobs(all=True)) == before

    blender.do("bpy.ops.cuefarm.submit(force=True)")
    assert "Anyway" not in blender.sees("Waiting: shot", "3 frames wait.", "GPU")
    [layer] = newest_job(studio).layers()
    assert (layer.gpus, layer.gpu_memory_mib, layer.gpu_models) == (2, 20 << 10, ("*4090*",))
    assert [frame.frame for frame in newest_job(studio).frames()] == [5, 7, 9]
    blender.prefer(config="/no/client.toml")
    assert "frames wait" not in blender.sees("No news: shot", "/no/client.toml", "[Dismiss]")
    blender.prefer(config="")
    blender.do("bpy.ops.cuefarm.stop()")
    blender.sees("Stopped: shot", "[Retry]")


def test_a_failure_shows_its_cause_and_can_be_retried(studio, blender, tmp_path):
    studio.farm.host("a").lock()
    blender.prefer(options="--retries 0")
    blender.do("scene.cuefarm.range = 'CURRENT'; bpy.ops.cuefarm.submit()")
    blender.prefer(options="")
    blender.sees("Waiting: shot")
    (obstacle := tmp_path / "plan é/out/beauty.0001.png").mkdir(parents=True)
    studio.farm.host("a").unlock()
    blender.sees("Failed: shot", "Frame 1 failed:", "beauty.0001.png")
    obstacle.rmdir()
    blender.do("bpy.ops.cuefarm.retry()")
    assert "failed" not in blender.sees("Finished: shot", "1 of 1 frames")


def test_blender_goes_on_while_the_farm_does_not_answer_and_a_submission_outlasts_the_add_on(
    studio, blender
):
    blender.edit("scene.frame_end = 1; scene.render.use_multiview = True")
    path = blender.do("bpy.data.filepath")
    studio.server.signal(signal.SIGSTOP)
    try:
        blender.do("bpy.ops.cuefarm.submit()")
        assert "Checking and submitting" in blender.panel()
        blender.do("bpy.ops.wm.read_homefile(load_ui=False)")
        blender.disable_and_enable()
    finally:
        studio.server.signal(signal.SIGCONT)
    blender.do(f"bpy.ops.wm.open_mainfile(filepath={path!r}, load_ui=False)")
    blender.sees("Finished: shot", "beauty.0001_L.png")


def test_a_refusal_cannot_always_be_forced_and_is_kept_for_an_artist_who_has_left(blender):
    blender.edit("scene.cuefarm.show = 'a/b'")
    blender.do("bpy.ops.cuefarm.submit()")
    assert "Anyway" not in blender.sees("'a/b'")
    assert "Not submitted" not in blender.panel()
    blender.do("bpy.ops.cuefarm.submit()")
    blender.disable_and_enable()
    blender.sees("Not submitted: shot", "'a/b'")


@pytest.mark.parametrize(
    ("preference", "value", "remedy"),
    [
        ("command", "/no/cuefarm", "choose the command in the add-on's preferences"),
        ("options", "--no-such", "No such option"),
        ("options", "'open", "quote that is not closed"),
    ],
)
def test_a_wrong_preference_is_explained(blender, preference, value, remedy):
    blender.prefer(**{preference: value})
    blender.do("bpy.ops.cuefarm.submit()")
    blender.prefer(**{preference: ""})
    assert "Anyway" not in blender.sees(remedy)
