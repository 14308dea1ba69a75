"""The pipeline example, and every block of code in the guides, against a real farm."""

import ast
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from PIL import Image

from tests.support.paths import ROOT
from tests.support.studio import Studio

pytestmark = pytest.mark.e2e


def test_the_pipeline_runs_in_order_and_denoises_while_it_still_renders(studio):
    studio.add_agent("a", "--cores", "3")
    example = [sys.executable, ROOT / "examples/pipeline.py", studio.folder / "out"]
    subprocess.run(example, env=studio.env, check=True)
    frames = studio.farm.job("fountain").frames()
    assert {frame.attempts for frame in frames} == {1}
    start = {(f.layer, f.frame): f.started_at for f in frames}
    end = {(f.layer, f.frame): f.started_at + timedelta(seconds=f.run_seconds) for f in frames}
    for n in range(1, 13):
        chunk = "render", n - (n + 1) % 2
        assert n == 1 or end["simulate", n - 1] <= start["simulate", n]
        assert end["simulate", n] <= start[chunk] < end[chunk] <= start["denoise", n]
        assert end["denoise", n] <= start["movie", 1] < start["clean", 1]
    assert start["denoise", 1] < start["render", 11]
    with Image.open(studio.folder / "out/fountain.gif") as movie:
        assert movie.n_frames == 12
    assert not list(studio.folder.glob("out/drops.*"))


@pytest.mark.parametrize("guide", ["artists.md", "wranglers.md", "job-files.md", "openjd.md"])
def test_a_guides_examples_run(studio, guide):
    studio.add_agent("render01", "--gpus", "RTX 4090:24G*2")
    studio.add_agent("desk07", "--gpus", "RTX 4090:24G")
    follow(studio, guide)


def test_the_readmes_examples_run_on_the_cards_that_it_pretends(studio):
    page = (ROOT / "README.md").read_text()
    studio.add_agent("desk", "--gpus", re.findall(r"add --gpus '(.*)'", page)[0])
    run_blocks(studio, page.partition("Then run your own frames")[2])
    assert re.search(r"frame 3 sees GPU \d", "".join(studio.farm.job("echo").log(frame=3)))
    assert studio.farm.job("lighting").info().state == "succeeded"


def test_the_house_rules_do_what_their_page_says(tmp_path):
    page = (ROOT / "docs/house-rules.md").read_text()
    (tmp_path / "rules.py").write_text(re.findall(r"^(# rules.py\n.*?)^```", page, re.M | re.S)[0])
    with Studio(tmp_path, "--policy", tmp_path / "rules.py") as studio:
        run_blocks(studio, page)


def test_the_pipeline_pages_examples_run_and_its_container_gets_only_the_booked_cards(studio):
    (podman := studio.folder / "bin/podman").parent.mkdir()
    podman.write_text('#!/bin/sh\necho "called with $*"')
    podman.chmod(0o755)
    studio.env["PATH"] = f"{podman.parent}:{studio.env['PATH']}"
    studio.add_agent("render01", "--gpus", "RTX 4090:24G*3")
    follow(studio, "pipeline.md")
    job = studio.submit(["work"], cwd=studio.folder, gpus=2, wrapper="./in-podman image")
    assert job.wait().state == "succeeded"
    [called] = re.findall("called with .*", "".join(job.log()))
    assert re.findall(r"gpu=(\d)", called) == [str(n) for n in job.frames()[0].gpu_indices]
    assert called.endswith(" image work")


def test_rez_and_micromamba_pass_on_the_booked_card_and_leave_the_command_as_it_is(studio):
    folder = studio.folder
    subprocess.run([sys.executable, "-m", "venv", folder / "rez"], check=True)
    subprocess.run([folder / "rez/bin/pip", "install", "--quiet", "rez"], check=True)
    (package := folder / "packages/houdini/20").mkdir(parents=True)
    (package / "package.py").write_text(
        "name, version = 'houdini', '20'\ndef commands():\n    env.FROM = 'rez'\n"
    )
    (state := folder / "conda/conda-meta/state").parent.mkdir(parents=True)
    state.write_text('{"env_vars": {"FROM": "conda"}}')
    page = (ROOT / "docs/pipeline.md").read_text()
    scripts = re.findall(r"^cat > in-rez.*?(?=^```)", page, re.M | re.S)[0]
    subprocess.run(["sh", "-ec", scripts], cwd=folder, check=True)
    studio.env["PATH"] = f"{folder}/rez/bin:{studio.env['PATH']}"
    studio.add_agent("render01", "--gpus", "RTX 4090:24G*2")
    wrappers = {"rez": "./in-rez houdini-20"}
    if shutil.which("micromamba"):
        wrappers["conda"] = f"micromamba run --prefix {folder}/conda"
    for name, wrapper in wrappers.items():
        env = {"REZ_PACKAGES_PATH": folder / "packages"}
        line = "own=kept; echo $FROM $own $CUDA_VISIBLE_DEVICES > said"
        job = studio.submit(line, cwd=folder, gpus=1, wrapper=wrapper, env=env)
        assert job.wait().state == "succeeded"
        assert (folder / "said").read_text() == f"{name} kept {job.frames()[0].gpu_indices[0]}\n"


def test_the_recipes_hand_each_renderer_its_frames_and_cards(studio):
    (programs := studio.folder / "bin").mkdir()
    for name in ("husk", "Render", "nuke"):
        (programs / name).write_text('#!/bin/sh\necho "called on [$REDSHIFT_GPUDEVICES] $*"')
        (programs / name).chmod(0o755)
    studio.env["PATH"] = f"{programs}:{studio.env['PATH']}"
    studio.add_agent("render01", "--cores", "8", "--gpus", "RTX 4090:24G*2")
    follow(studio, "renderers.md")
    for name, called in {
        "karma": "[] --engine xpu --threads 8 --frame 1003 --frame-count 1",
        "arnold": "[] -r arnold -ai:device 1 -ai:threads 4 -s 1003 -e 1004 -b 1",
        "arnold-cpu": "[] -r arnold -ai:threads 8 -s 1003 -e 1004 -b 1",
        "redshift": "[0,1] -r redshift -s 1003 -e 1004 -b 1",
        "comp": "[] -m 2 -X Write1 -F 1003-1004x1",
    }.items():
        assert studio.farm.job(name).wait().state == "succeeded"
        [layer] = studio.farm.job(name).layers()
        assert (layer.whole_host or layer.cores > 1, layer.memory_mib > 1024) == (True, True)
        assert f"called on {called}" in "".join(studio.farm.job(name).log(frame=1003))


def follow(studio, guide):
    run_blocks(studio, (ROOT / "docs" / guide).read_text())


def run_blocks(studio, page):
    env = studio.env | {"PATH": f"{Path(sys.executable).parent}:{studio.env['PATH']}"}
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S)
    assert len(blocks) > 1
    for language, code in blocks:
        if language == "yaml":  # its first line is a comment with its name
            (studio.folder / code.split()[1]).write_text(code)
        elif language != "text":
            command = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language]
            subprocess.run([*command, code], env=env, cwd=studio.folder, check=True, timeout=120)


def test_the_script_for_an_older_python_submits_and_needs_nothing_newer(studio):
    section = (ROOT / "docs/submitting.md").read_text().partition("## From an older Python")[2]
    code = re.findall(r"^```python\n(.*?)^```", section, re.M | re.S)[0]
    ast.parse(code, feature_version=(3, 9))
    env = studio.env | {"PATH": f"{Path(sys.executable).parent}:{studio.env['PATH']}"}
    script = [sys.executable, "-S", "-c", f"{code}print(job_id)"]  # -S hides the client
    job_id = subprocess.check_output(script, env=env, cwd=studio.folder, text=True).strip()
    assert [layer.range for layer in studio.farm.job(job_id).layers()] == ["1-4"]
