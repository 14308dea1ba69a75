import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.support.needs import need_program
from tests.support.parking import await_line, log_of, park, unpark
from tests.support.paths import ROOT
from tests.support.pictures import mean_colour
from tests.support.waiting import until

EXAMPLE = ROOT / "examples" / "blender_turntable.py"


pytestmark = pytest.mark.e2e


def blender(code, *arguments):
    command = [need_program("blender"), "-b", *arguments, "--python-exit-code", "1"]
    code = f"import bpy; scene = bpy.context.scene; render = scene.render\n{code}"
    return subprocess.check_output([*command, "--python-expr", code], text=True)


@pytest.fixture
def scene(studio):
    """Saves a small Cycles scene whose sky is red, with more set by the code given."""

    def save(code=""):
        (path := studio.folder / "plan é" / "shot.blend").parent.mkdir(exist_ok=True)
        blender(
            "render.engine = 'CYCLES'; "
            "scene.cycles.samples = 1; scene.cycles.use_denoising = False;"
            "render.resolution_x, render.resolution_y = 65, 48; scene.frame_end = 1;"
            "scene.world.use_nodes = False; scene.world.color = 1, 0, 0; render.filepath = '//a';"
            f"{code}\nbpy.ops.wm.save_as_mainfile(filepath={str(path)!r})",
            "--factory-startup",
        )
        return path

    return save


def watch(movie):
    """Its length, size and rate, and its last picture's colour."""
    said = blender(
        f"strip = scene.sequence_editor_create().sequences.new_movie('m', {str(movie)!r}, 1, 1)\n"
        "first = strip.elements[0]; scene.frame_current = strip.frame_duration\n"
        "print('\\nMOVIE', strip.frame_duration, first.orig_width, first.orig_height, strip.fps)\n"
        "render.resolution_x, render.resolution_y = 66, 48\n"
        f"render.filepath = {f'{movie}.png'!r}; bpy.ops.render.render(write_still=True)",
        "--factory-startup",
    )
    return said.partition("MOVIE ")[2].splitlines()[0], mean_colour(f"{movie}.png")


def test_one_line_renders_the_scenes_range_to_its_output_and_makes_a_movie(studio, scene):
    path = scene(
        "scene.frame_start, scene.frame_end, scene.frame_step = 8, 12, 2; render.fps = 25;"
        "render.filepath = '//out/{frame} ###_v1'; render.use_overwrite = False"
    )
    (out := path.with_name("out")).mkdir()
    (out / "{frame} 010_v1.png").write_text("left by a failed attempt")
    studio.add_agent("a", "--cores", "2")
    studio.cli("blender", path, "--chunk", "2", "--movie", "--no-parkable", "--wait")
    assert [layer.parkable for layer in studio.farm.job("shot").layers()] == [False, False]

    pictures = [out / f"{{frame}} {frame:03}_v1.png" for frame in (8, 10, 12)]
    listed = [Path(each.path) for each in studio.farm.job("shot").outputs()]
    assert listed == [*pictures, out / "{frame}_v1.mp4"]
    assert set(out.iterdir()) == set(listed)
    facts, colour = watch(out / "{frame}_v1.mp4")
    assert facts == "3 66 48 25.0"
    for red, green, _ in (colour, *map(mean_colour, pictures)):
        assert red > 2 * green


@pytest.mark.parametrize(
    ("code", "options", "files"),
    [
        (
            "render.image_settings.file_format = 'FFMPEG'; render.filepath = '//a.mkv'",
            [],
            "a.mp4 a_0001.png",
        ),
        (
            "render.image_settings.file_format = 'OPEN_EXR_MULTILAYER'",
            ["--movie"],
            "a.mp4 a0001.exr",
        ),
        ("render.use_multiview = True", ["--movie"], "a.mp4 a0001_L.png a0001_R.png"),
        (
            "",
            ["--movie", "--frames", "0", "--output", "plan é/b{frame}", "--", "-F", "JPEG"],
            "b.0.mp4 b0.jpg",
        ),
        (
            "scene.timeline_markers.new('m').camera = scene.camera; scene.camera = None",
            ["--movie", "--output", "plan é"],
            "0001.png shot.mp4",
        ),
    ],
)
def test_other_kinds_of_output(studio, scene, code, options, files):
    studio.add_agent("a", "--cores", "2")
    studio.cli("blender", (path := scene(code)), "--wait", *options)
    written = sorted(each.name for each in path.parent.iterdir())
    assert written == sorted([*files.split(), "shot.blend"])
    facts, (red, green, _) = watch(next(path.parent.glob("*.mp4")))
    assert (facts, red > 2 * green) == ("1 66 48 24.0", True)


def test_a_movie_of_exr_files_has_the_scenes_exposure(studio, scene):
    studio.add_agent("a", "--cores", "2")
    path, reds = scene("scene.view_settings.exposure = -3"), []
    for name in ("PNG", "OPEN_EXR"):
        studio.cli("blender", path, "--movie", "--wait", "--", "-F", name)
        reds.append(watch(path.with_name("a.mp4"))[1][0])
    assert reds[1] == pytest.approx(reds[0], rel=0.05)


def test_a_render_that_is_parked_twice_has_the_same_pixels(studio, scene):
    studio.add_agent("a", "--cores", "2")
    path = scene(
        "scene.cycles.samples = 1000; scene.cycles.use_adaptive_sampling = False;"
        "render.resolution_x, render.resolution_y = 160, 120"
    )
    studio.cli("blender", path, "--wait")
    (picture := path.with_name("a0001.png")).rename(unbroken := path.with_name("unbroken.png"))
    job = studio.farm.job(studio.cli("blender", path).stdout.strip())
    await_line(job, "Sample 1/")
    until(lambda: 0 < (job.frames()[0].progress or 0) < 1)
    for _ in range(2):
        park(job)
        assert not picture.exists()
        unpark(job)
        worked = job.frames()[0].cpu_seconds or 0
        until(lambda worked=worked: (job.frames()[0].cpu_seconds or 0) > worked + 0.1)
    assert (job.wait(60).state, len(job.attempts())) == ("succeeded", 1)
    assert log_of(job).partition("Sample 1000/")[0].count("The frame is parked") == 2
    with Image.open(picture) as parked, Image.open(unbroken) as wanted:
        assert len(set(wanted.tobytes())) > 20
        assert parked.tobytes() == wanted.tobytes()


TWO_CARDS = """
import _cycles, bpy, os
cards = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if os.environ.get("OBEY") else "01"
found = [(f"RTX {n}", "CUDA", f"CUDA_{n}", False) for n in cards] + [("Xeon", "CPU", "CPU", False)]
_cycles.available_devices = lambda kind: found if kind == "CUDA" else []
def tell(scene, *_):
    devices = bpy.context.preferences.addons["cycles"].preferences.devices
    print("Using", scene.cycles.device, [each.name for each in devices if each.use])
bpy.app.handlers.render_init.append(tell)
"""


def test_cycles_is_given_the_booked_cards_or_the_frame_fails(studio, scene):
    """The cards are made up, beneath Cycles' own preferences, so the CPU does the rendering."""
    studio.add_agent("a", "--gpus", "RTX:24G*2")
    studio.cli("gpu", "lock", "a", "0")
    command = ["blender", scene(), "--gpus", "1", "--retries", "0", "--wait"]
    studio.cli(*command, "--env", "OBEY=1", "--", "--python-expr", TWO_CARDS)
    assert "Using GPU ['RTX 1']" in "".join(studio.farm.job("shot").log())
    assert "2 with CUDA" in studio.cli(*command, "--", "--python-expr", TWO_CARDS, status=1).stderr
    assert "0 with CUDA" in studio.cli(*command, status=1).stderr


def test_a_scene_that_cannot_render_is_refused_before_it_is_submitted(studio, scene):
    studio.add_agent()
    path = scene()
    for options, status, words in (
        ([path, "--frames", "-1-5"], 2, "frames 0 to"),
        ([path, "--", "-S", "Night"], 2, "Can't find scene"),
        ([path, "--", "-a"], 2, "Choose frames with --frames"),
        ([path, "--blender", "/no/blender"], 1, "Give --blender PATH"),
        ([path, "--", "-P", "missing.py"], 2, "could not be opened"),
        ([path, "--", "-F", "JPG"], 2, "not known"),
        ([path, "--output", "b.####.exr"], 2, "would write .*b.####.png"),
        ([path, "--output", "b.mp4"], 2, "add --movie"),
        ([__file__], 2, "File format is not supported"),
    ):
        assert re.search(words, studio.cli("blender", *options, status=status).stderr)
    for code, words in (
        ("scene.camera = None", "no active camera"),
        ("render.filepath = 'C:/renders/a'", "a path of Windows"),
        (
            "render.image_settings.file_format = 'OPEN_EXR_MULTILAYER';"
            "render.use_multiview = True; render.image_settings.views_format = 'MULTIVIEW'",
            "several views",
        ),
        ("bpy.data.texts.new('rig.py').use_module = True", "--enable-autoexec"),
    ):
        assert words in studio.cli("blender", scene(code), "--movie", status=2).stderr
    for choice in ("--enable-autoexec", "--disable-autoexec"):
        assert "is valid" in studio.cli("blender", path, "--dry-run", "--", choice).stderr
    assert studio.farm.jobs(all=True) == []


def test_the_example_renders_24_frames_with_cycles_on_two_agents(studio):
    need_program("blender")
    for name in ("a", "b"):
        studio.add_agent(name, "--cores", "1")
    folder = studio.folder / "renders"
    subprocess.run([sys.executable, EXAMPLE, folder], env=studio.env, check=True)

    colours = [mean_colour(folder / f"beauty.{frame:04}.png") for frame in range(1, 25)]
    assert len(set(colours)) == 24
    assert all(red > blue > 10 for red, _, blue in colours)
    job = studio.farm.job("turntable")
    assert {(frame.host, frame.attempts) for frame in job.frames()} == {("a", 1), ("b", 1)}
    assert "Sample 16/16" in "".join(job.log())
    studio.assert_nothing_booked()


def test_json_has_the_id_and_the_findings_however_it_ends(studio, scene):
    studio.add_agent("a", "--cores", "2")
    path = scene()
    report = studio.json("blender", path, "--dry-run", "--snapshot")
    assert report == {
        "id": None,
        "frames": "1-1",
        "output": f"{path.parent}/a####.png",
        "findings": [],
    }
    assert studio.json("blender", path, "--snapshot", "--wait")["id"] == studio.farm.job("shot").id
    for options, words in ((["--camera", "Camra"], "'Camera'?"), (["--", "-a"], "--frames")):
        report = json.loads(studio.cli("blender", path, "--json", *options, status=2).stdout)
        [finding] = report["findings"]
        assert (report["id"], finding["level"], finding["forceable"]) == (None, "error", False)
        assert words in finding["text"]
