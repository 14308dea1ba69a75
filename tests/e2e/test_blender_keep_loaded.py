import os
import re
import signal
from pathlib import Path

import psutil
import pytest
from PIL import Image, ImageChops

import cuefarm
from tests.support.waiting import until

SMALL = """
render.engine = 'CYCLES'; scene.cycles.samples = 2; scene.cycles.use_denoising = False
render.resolution_x, render.resolution_y = 64, 48; render.filepath = '//out/'; scene.frame_end = 6
cube = scene.objects['Cube']
"""
# Each of these changes something that Cycles keeps from one frame to the next.
CHANGING = """
def animate(owner, name, *values):
    for frame, value in enumerate(values, 1):
        setattr(owner, name, value); owner.keyframe_insert(name, frame=frame)
scene.cycles.use_animated_seed = True
animate(cube, 'location', (0, 0, 0), (0, 1, 0), (0, 1, 0), (0, 1, 0), (0, -1, 1))
animate(bpy.data.lights[0], 'energy', 1000, 1000, 1000, 4000)
cube.modifiers.new('wave', 'WAVE')
cube.modifiers.new('hair', 'PARTICLE_SYSTEM').particle_system.settings.type = 'HAIR'
cube.particle_systems[0].settings.count = 30
bpy.ops.mesh.primitive_monkey_add(location=(2, -2, 0))
animate(bpy.context.object, 'hide_render', True, False, True, False)
for frame in range(1, 7):
    image = bpy.data.images.new('i', 2, 2); image.generated_color = frame / 6, frame % 2, 0, 1
    image.filepath_raw = f'{FOLDER}/paint{frame}.png'; image.file_format = 'PNG'; image.save()
tree = cube.active_material.node_tree
paint = tree.nodes.new('ShaderNodeTexImage')
paint.image = bpy.data.images.load(f'{FOLDER}/paint1.png'); paint.image.source = 'SEQUENCE'
paint.image_user.frame_duration = 6
tree.links.new(paint.outputs[0], tree.nodes['Principled BSDF'].inputs[0])
close = scene.camera.copy(); close.location *= 0.7; scene.collection.objects.link(close)
scene.timeline_markers.new('a', frame=1).camera = scene.camera
scene.timeline_markers.new('b', frame=5).camera = close
"""
# It holds the first attempt at frame 3 inside Blender, where no signal reaches Python.
STALL = """
import bpy, os, time
def stall(scene, *_):
    print('Blender is process', os.getpid(), 'in', bpy.app.tempdir, flush=True)
    while (os.environ['CUE_IFRAME'], os.environ['CUE_ATTEMPT']) == ('3', '1'):
        time.sleep(1)
bpy.app.handlers.render_pre.append(stall)
"""


@pytest.fixture
def scene(studio, blender):
    def save(code=""):
        (folder := studio.folder / "plan é $x").mkdir()
        path = folder / "shot.blend"
        blender.run(
            f"FOLDER = {str(folder)!r}{SMALL}{code}\n"
            f"bpy.ops.wm.save_as_mainfile(filepath={str(path)!r})",
            "--factory-startup",
        )
        return path

    studio.add_agent("a", "--cores", "2")
    return save


def log(job, frame, attempt=-1):
    attempts = job.attempts(frames=frame)
    path = Path(attempts[attempt].log_path) if attempts else None
    return path.read_text() if path and path.exists() else ""


def blender_of(job, frame, attempt=-1):
    """The process that rendered a frame, and its temporary folder."""
    found = re.search(r"^Blender is process (\d+) in (.*)", log(job, frame, attempt), re.M)
    return found and (int(found[1]), Path(found[2]))


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("blur", [False, True])
def test_one_blender_gives_the_pixels_of_cold_frames_in_any_order(studio, blender, scene, blur):
    path = scene(f"{CHANGING}render.use_motion_blur = {blur}")
    job = cuefarm.Job("shot", cwd=path.parent)
    job.add_blender("cold", path, program=blender.path, output="cold/")
    options = {"keep_loaded": True, "frames": "6,2,3,1,5,4"}
    job.add_blender("shuffled", path, program=blender.path, output="shuffled/", **options)
    options = {"keep_loaded": True, "frames": "1-5x2,2-6x2", "chunk": 3}
    job.add_blender("chunks", path, program=blender.path, output="chunks/", **options)
    submitted = studio.farm.submit(job)
    assert submitted.wait().state == "succeeded"

    cold = [Image.open(each).convert("RGB") for each in sorted(path.parent.glob("cold/*"))]
    assert len({each.tobytes() for each in cold}) == 6
    for layer in ("shuffled", "chunks"):
        pictures = [Image.open(each) for each in sorted(path.parent.glob(f"{layer}/*"))]
        for ours, theirs in zip(pictures, cold, strict=True):
            assert not ImageChops.difference(ours.convert("RGB"), theirs).getbbox(), ours.filename


@pytest.mark.parametrize("trouble", ["crash", "kill"])
def test_a_crash_or_a_kill_costs_one_frame_and_leaves_nothing(studio, blender, scene, trouble):
    options = "--keep-loaded", "--retries", "1", "--blender", blender.path
    studio.cli("blender", scene(), *options, "--", "--python-expr", STALL)
    job = studio.farm.job("shot")
    first, _ = until(lambda: blender_of(job, 3))
    if trouble == "crash":
        os.kill(first, signal.SIGKILL)
    else:
        job.kill(frames=3)
        until(lambda: not is_running(first))
        job.retry(frames=3)
    assert job.wait().state == "succeeded"

    assert [len(job.attempts(frames=frame)) for frame in range(1, 7)] == [1, 1, 2, 1, 1, 1]
    assert {blender_of(job, frame, 0)[0] for frame in (1, 2, 3)} == {first}
    last, temporary = blender_of(job, 6)
    assert last != first
    assert not is_running(last)
    assert blender.is_wheel or not temporary.exists()  # the wheel's command line never tidies up
    for frame in range(1, 7):
        assert re.findall(r"Saved: .*(\d{4})\.png", log(job, frame)) == [f"{frame:04}"]


def test_a_scene_that_cannot_be_opened_or_written_fails_with_blenders_words(studio, blender, scene):
    path = scene()
    options = "--keep-loaded", "--retries", "0", "--frames", "1", "--blender", blender.path
    spoil = "import os; 'CUE_ENV' in os.environ and 1 / 0"
    studio.cli("blender", path, "--name", "unopened", *options, "--", "--python-expr", spoil)
    (path.parent / "out/0001.png").mkdir(parents=True)
    studio.cli("blender", path, "--name", "unwritten", *options)
    unopened, unwritten = map(studio.farm.job, ("unopened", "unwritten"))
    assert unopened.wait().state == unwritten.wait().state == "failed"
    assert "its setup exited" in unopened.attempts()[0].reason
    assert "ZeroDivisionError" in log(unopened, 1)
    assert "cannot save" in log(unwritten, 1)


def test_it_cannot_have_another_setup(studio, blender, scene):
    with pytest.raises(cuefarm.InvalidInput, match="it can have no other"):
        cuefarm.Job("j").add_blender(
            "a", scene(), program=blender.path, keep_loaded=True, setup="true"
        )
