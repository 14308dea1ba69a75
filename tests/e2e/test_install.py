"""The product as it reaches a user: built, installed elsewhere, and run from there."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from tests.support.needs import need_program
from tests.support.paths import ROOT
from tests.support.pictures import mean_colour
from tests.support.postgres import free_port
from tests.support.studio import Studio
from tests.support.web import Api

pytestmark = pytest.mark.e2e


def run(*command, **options):
    return subprocess.run(command, check=True, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    folder, git = tmp_path_factory.mktemp("repository"), need_program("git")
    listing = [git, "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        run(git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, repository)
    return next(folder.glob("*.whl"))


def install(folder, *requirements):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "-q", *requirements)
    return folder / "venv/bin/cuefarm"


def floors(*extras):
    """The lowest version that is declared of each dependency, and of those of these extras."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    of_extras = (each for extra in extras for each in project["optional-dependencies"][extra])
    declared = [each for each in (*project["dependencies"], *of_extras) if "cuefarm" not in each]
    by_name = dict(each.split(">=", 1) for each in declared)  # an extra may raise a floor
    return [f"{name}=={version}" for name, version in by_name.items()]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install_and_leaves_nothing_behind(
    source, repository, wheel, tmp_path
):
    url = wheel.as_uri() if source == "wheel" else f"git+file://localhost{repository}"
    cuefarm = install(tmp_path, "-c", ROOT / "constraints.txt", f"cuefarm[demo] @ {url}")
    (scratch := tmp_path / "scratch").mkdir()
    run(cuefarm, "demo", "--frames", "3", cwd=tmp_path, env=os.environ | {"TMPDIR": str(scratch)})

    colours = {mean_colour(path) for path in (tmp_path / "cuefarm-demo").glob("*.png")}
    assert len(colours) == 3
    assert all(red > green > blue > 10 for red, green, blue in colours)
    assert list(scratch.iterdir()) == []
    running = [process.info for process in psutil.process_iter(["cmdline", "cwd"])]
    assert not [info for info in running if str(tmp_path) in str(info)]


def test_the_plain_install_works_at_its_declared_floors_and_names_missing_extras(
    wheel, studio, tmp_path
):
    cuefarm = install(tmp_path, wheel, *floors())
    studio.add_agent()
    run(cuefarm, "run", "--wait", "--frames", "1-5x2", "--", "true", env=studio.env)
    (tmp_path / "job.yaml").write_text("name: filed\nlayers: [{name: a, command: [echo, {frame}]}]")
    run(cuefarm, "submit", tmp_path / "job.yaml", "--wait", env=studio.env)
    run(cuefarm, "completion", "bash")
    run(cuefarm, "blender-addon", tmp_path / "addon.zip")
    with zipfile.ZipFile(tmp_path / "addon.zip") as addon:
        sources = {path.name for path in ROOT.glob("cuefarm/blender/addon/*.py")}
        names = {Path(name).name for name in addon.namelist()}
        assert names == {*sources, "blender_manifest.toml", "command.txt"}
        assert addon.read("cuefarm_blender/command.txt") == bytes(cuefarm)
    for listing in (["jobs", "--all"], ["frames", "true"], ["hosts"], ["--help"]):
        run(cuefarm, *listing, env=studio.env)
    for extra in ("server", "agent", "demo", "gui"):
        done = subprocess.run([cuefarm, extra], env=studio.env, capture_output=True, text=True)
        assert re.fullmatch(rf".*pip install 'cuefarm\[{extra}\]'\n", done.stderr)


def test_a_farm_at_the_declared_floors_of_its_extras_runs_a_frame(wheel, make_driver, tmp_path):
    cuefarm = install(tmp_path, wheel, *floors("server", "gui", "plot"))
    agent = install(tmp_path / "host", wheel, *floors("agent"))
    python = cuefarm.with_name("python")
    options = "--metrics", f"127.0.0.1:{(port := free_port())}"
    options += "--http", f"127.0.0.1:{(http_port := free_port())}"
    with Studio(tmp_path, *options, program=[cuefarm]) as studio:
        studio.add_agent(driver=make_driver(1), program=[agent])
        frame = "run", "--wait", "--gpus", "1", "--", "echo $CUDA_VISIBLE_DEVICES > card"
        studio.cli(*frame, program=[cuefarm])
        assert (tmp_path / "card").read_text().strip() == studio.farm.gpus()[0].uuid
        for listing in (["jobs", "--all"], ["logs", "echo"], ["gpus"], ["usage"], ["history"]):
            assert studio.cli(*listing, program=[cuefarm]).stdout
        with closing(HTTPConnection("127.0.0.1", port)) as metrics:
            metrics.request("GET", "/metrics")
            assert b"cuefarm_" in metrics.getresponse().read()
        with Api(f"http://127.0.0.1:{http_port}/", studio.token) as api:
            assert api.patch("jobs/echo", json={"priority": 7}).json()["priority"] == 7
            assert api.get('/page/live?views=[{"kind":"farm"}]', stream=True).ok
            for file in ROOT.glob("cuebot_py/web/page/static/*"):
                assert api.get(f"/static/{file.name}").content == file.read_bytes()
    # These have no part in a frame, so they are only loaded.
    run(python, "-c", "import cuebot_py.planning.plot, cuegui_py.app, rattler", cwd=tmp_path)
    run(python, "-m", "pip", "install", "-q", *floors("agent", "demo"))
    run(cuefarm, "demo", "--frames", "1", cwd=tmp_path)


def test_the_stubs_are_what_the_pinned_generator_makes(tmp_path):
    make = [need_program("make"), "stubs", f"STUBS_OUT={tmp_path}", f"STUBS_VENV={tmp_path}/venv"]
    run(*make, f"PYTHON={sys.executable}", cwd=ROOT)
    generated = {path.name: path.read_text() for path in tmp_path.glob("cuefarm/wire/*")}
    assert generated == {path.name: path.read_text() for path in ROOT.glob("cuefarm/wire/*_pb2*")}


def test_postgresql_is_fetched_from_conda_forge_and_its_major_version_is_kept(tmp_path):
    with tempfile.TemporaryDirectory() as cache:
        Path(cache).chmod(0o755)  # for the account that root runs PostgreSQL as
        with Studio(tmp_path, env={"CUEFARM_POSTGRES": "conda", "CUEFARM_CACHE": cache}) as studio:
            studio.add_agent()
            assert studio.run(["true"])[0].state == "succeeded"
            studio.server.stop()
            del studio.server.env["CUEFARM_POSTGRES"]
            studio.server.start()
            assert studio.farm.job("job").info().state == "succeeded"
            assert (tmp_path / "server/postgres/cluster/PG_VERSION").read_text() == "17\n"
