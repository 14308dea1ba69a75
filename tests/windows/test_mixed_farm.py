"""Jobs that cross between the systems, from the client, the GUI and Blender on each."""

import gzip
import json
import sys

import pytest

from tests.support.blender import Blender
from tests.support.paths import ROOT
from tests.support.pictures import landscape, mean_colour, write_picture
from tests.support.waiting import until
from tests.windows import wine
from tests.windows.conftest import SHARE
from tests.windows.wine import PYTHON

BLENDER = r"C:\Blender\blender.exe"
PROGRAMS = ROOT / "tests/windows/programs"
GREEN_CUBE = """
write_picture('green.png')
paint(cube, image_at(os.path.abspath('green.png')))
cube.scale = 3, 3, 3
"""
LINKED_CUBE = "link_cube('lib.blend', 'Far').library.filepath = os.path.abspath('lib.blend')\n"


@pytest.fixture(scope="module", autouse=True)
def agents(site):
    rules = f"S:={site.show}", f"{SHARE}={site.show}"
    logs = "--log-root", str(site.show / "logs")
    site.studio.add_agent("node", "--cores", "1", *logs, *(f"--map-path={x}" for x in rules))
    rules = f"{sys.executable}={PYTHON}", f"{ROOT}=R:", f"{Blender('program').path}={BLENDER}"
    options = "--cores", "1", "--gpus", "none", "--log-root", r"S:\logs"
    with site.agent("desk", *options, *(f"--map-path={x}" for x in rules)) as desk:
        yield desk


def test_one_job_runs_on_both_systems(site, folder):
    command = [sys.executable, PROGRAMS / "frame.py", "gate", f"write={folder}/{{frame}}.txt"]
    outputs = {"outputs": f"{folder}/{{frame}}.txt", "check_outputs": True}
    job = site.studio.submit(command, cwd=folder, frames="1-2", os="any", **outputs)
    until(lambda: len([*folder.glob("started.*")]) == 2)
    (folder / "open").touch()
    assert job.wait(60).state == "succeeded"
    assert {path.read_text() for path in folder.glob("?.txt")} == {"linux", "win32"}
    assert {x.name: x.os for x in site.farm.hosts()} == {"desk": "windows", "node": "linux"}
    assert all(frame.log_path.startswith(f"{site.show}/logs/") for frame in job.frames())

    def on_windows(listing, key):
        return [each[key] for each in json.loads(site.cuefarm(listing, job.id, "--json").stdout)]

    assert on_windows("outputs", "path") == [rf"S:\{folder.name}\{n}.txt" for n in (1, 2)]
    assert all(x.startswith("S:\\logs\\default\\") for x in on_windows("frames", "log_path"))


def test_a_job_from_windows_runs_on_linux_whatever_its_case_and_slashes(site, folder):
    (folder / "a.txt").write_text("found\n")
    paths = rf"s:/{folder.name}\a.txt", rf"\\NAS\My Show\{folder.name}\a.txt", "a.txt"
    words = "sh", "-c", 'cat "$@"; echo $0', "*.txt %OS% ~", *paths
    id = site.cuefarm("run", "--wait", "--", *words, cwd=folder).stdout.strip()
    log = site.cuefarm("logs", id).stdout
    assert "on node" in log
    assert "found\n" * 3 + "a.txt %OS% ~\n" in log


def test_a_job_file_as_notepad_saves_it_is_submitted_from_windows(site, folder):
    text = "name: notes\nlayers:\n- name: a\n  os: Windows\n  command: echo %OS% in %CD%\n"
    (folder / "job.yaml").write_text(text.replace("\n", "\r\n"), "utf-16")
    id = site.cuefarm("submit", "job.yaml", "--wait", cwd=folder).stdout.strip()
    assert f"Windows_NT in S:\\{folder.name}" in "".join(site.farm.job(id).log())
    assert {"agent", "server", "demo", "gui"} <= {*site.cuefarm("--help").stdout.split()}


def test_the_gui_on_windows_shows_a_linux_frames_log_and_picture(site, folder):
    write_picture(folder / "a.1.exr", landscape())
    site.studio.submit("echo made", name="shown", cwd=folder, outputs="a.{frame}.exr").wait(60)
    done = wine.run(
        PYTHON, r"R:\tests\windows\programs\wrangler.py", "shown", env=site.env, cwd=folder
    )
    shown = json.loads(done.stdout)
    assert ("made" in shown["log"], shown["width"]) == (True, 96)
    assert shown["systems"] == ["windows", "linux"]


def save_scene(folder, code):
    """Saves with the older Blender, so that both can read it. Under Wine it must be compressed."""
    [scene] = Blender("program").save(folder, shot=code).values()
    for path in scene.parent.glob("*.blend"):
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    return scene


def is_green(path):
    red, green, _ = mean_colour(path)
    return green > red


def test_a_scene_from_linux_renders_on_windows_with_its_absolute_paths(site, folder):
    passes = "file_output(os.path.abspath('passes') + '/', 'colour')"
    scene = save_scene(folder, GREEN_CUBE + LINKED_CUBE + passes)
    options = "--os", "windows", "--blender", Blender("program").path, "--retries", "0"
    job = site.farm.job(site.studio.cli("blender", scene, *options).stdout.strip())
    assert job.wait(120).state == "succeeded", "".join(job.log())
    assert (job.frames()[0].host, is_green(scene.with_name("a0001.png"))) == ("desk", True)
    assert len([*scene.parent.glob("passes/*.png")]) == 1


def test_the_add_on_on_windows_submits_a_scene_that_renders_on_linux(site):
    texture = r"bpy.data.images['green.png'].filepath = r's:\addon\shot\green.png'"
    save_scene(site.folder("addon"), GREEN_CUBE + texture)
    site.cuefarm("blender-addon", r"S:\addon\cuefarm.zip")
    artist = "--python", r"R:\tests\windows\programs\artist.py", "--", r"S:\addon\cuefarm.zip"
    env = site.env | {"BLENDER_USER_RESOURCES": r"S:\addon\blender"}
    done = wine.run(
        BLENDER, "--python-exit-code", "1", r"S:\addon\shot\shot.blend", *artist, env=env
    )
    assert r"The panel shows S:\addon\pictures\0001.png" in done.stdout
    assert is_green(site.show / "addon/pictures/0001.png")
    assert site.farm.job(site.farm.jobs(all=True)[-1].id).frames()[0].host == "node"
