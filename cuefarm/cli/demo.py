"""`cuefarm demo`."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from cuefarm.authoring.job import Job
from cuefarm.cli.daemons import needs_extra, require_screen
from cuefarm.cli.demo_studio import CAPPING_GROUP, HOSTS, SLOW_HOST, DemoStudio
from cuefarm.cli.local import LocalFarm, local_farm
from cuefarm.cli.output import say
from cuefarm.client.farm import Farm
from cuefarm.errors import Error, InvalidInput, NeverFitsWarning
from cuefarm.model.agent_messages import DEFAULT_POOL
from cuefarm.values.units import counted

_HOST = "this-machine"
_TOP_UP_SECONDS = 5
_STOP_SECONDS = 30
_PLAYER = """<!doctype html>
<title>Cuefarm demo</title>
<body style="margin:0; height:100vh; display:grid; place-items:center; background:#111">
<img id="picture" src="frame.0001.png" width="512">
<script>
  let shown = 0;
  setInterval(() => {
    picture.src = `frame.${String(shown++ %% %d + 1).padStart(4, "0")}.png`;
  }, 100);
</script>
"""


@click.command()
@click.option(
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default="cuefarm-demo",
    help="Where the pictures go.",
)
@click.option("--frames", "count", type=click.IntRange(1, 9999), default=16, help="How many.")
@click.option("--gui", is_flag=True, help="Add simulated GPU hosts, and open the GUI on them.")
def demo(output: Path, count: int, gui: bool) -> None:
    """Start a farm, render a short animation on it, and stop it again.

    With --gui the farm runs until the window is closed.

    \b
      cuefarm demo --frames 48 --output loop
    """
    modules = {"demo": "mitsuba", "gui": "PySide6"} if gui else {"demo": "mitsuba"}
    for extra, module in modules.items():
        with needs_extra(extra):
            if not importlib.util.find_spec(module):
                raise ModuleNotFoundError(name=module)
    if gui:
        require_screen()
    output = output.absolute()
    try:
        output.mkdir(parents=True, exist_ok=True)
        (output / "index.html").write_text(_PLAYER % count)
    except OSError as error:
        raise InvalidInput(f"Cannot write in {output}: {error.strerror}. Give --output.") from None
    with demo_farm() as local:
        say(f"To follow it in a browser, open {local.farm.web()}")
        if gui:
            _show_off(local, render_job(local.farm, output, count))
        else:
            _render(local.farm, render_job(local.farm, output, count))
    if not gui:
        say(f"The farm has stopped. It rendered {counted(count, 'picture')} into {output}")
        say(f"To see them move, open {output / 'index.html'}")


@contextmanager
def demo_farm() -> Iterator[LocalFarm]:
    options = ["--name", _HOST, "--pass-env", "LD_LIBRARY_PATH,PYTHONPATH,DRJIT_*"]
    with (
        tempfile.TemporaryDirectory(prefix="cuefarm-demo-") as data,
        local_farm(Path(data), "127.0.0.1:0", options, ["--http", "127.0.0.1:0"]) as local,
    ):
        yield local


def render_job(farm: Farm, output: Path, count: int) -> Job:
    import pwd  # not on Windows, which still lists this command

    gpus = 1 if farm.gpus() else 0
    say(f"Rendering with Mitsuba, {'a GPU' if gpus else 'a core'} for each frame.")
    job = Job("demo", cwd=output, user=pwd.getpwuid(0).pw_name if os.geteuid() == 0 else "demo")
    script, picture = Path(__file__).with_name("demo_scene.py"), "frame.{frame:04}.png"
    command = [sys.executable, "-P", str(script), "{frame}", str(count), picture]
    job.add_layer(
        "render",
        command,
        frames=f"1-{count}",
        cores=1,
        gpus=gpus,
        retries=0,
        pool=DEFAULT_POOL,
        outputs=picture,
    )
    return job


def add_simulated_hosts(local: LocalFarm) -> DemoStudio:
    groups = [str(word) for group in HOSTS for word in ("--group", *group)]
    options = "--report-interval", "2", "--slow", SLOW_HOST, "--capping", CAPPING_GROUP
    local.start([*groups, *options], module="rqd_py.simulated")
    local.wait_until(lambda: len(local.farm.hosts()) > sum(group[1] for group in HOSTS))
    studio = DemoStudio(local.farm)
    with warnings.catch_warnings(action="ignore", category=NeverFitsWarning):
        studio.open()
    return studio


def _render(farm: Farm, job: Job) -> None:
    submitted = farm.submit(job)
    try:
        if submitted.wait(progress=True).state != "succeeded":
            say("".join(submitted.log()))
            raise Error("The demo's render failed. A frame's log is above.")
    except KeyboardInterrupt:
        _stop_real_frames(farm)
        raise


def _show_off(local: LocalFarm, job: Job) -> None:
    job.max_cores = 1  # so that the window stays smooth on a small machine
    window = local.start(["gui"], is_vital=False)
    try:
        local.farm.submit(job)
        studio = add_simulated_hosts(local)
        say("Hosts and shows named sim- are simulated. Close the window to stop the farm.")
        while window.poll() is None:
            studio.keep_busy()
            with suppress(subprocess.TimeoutExpired):
                window.wait(_TOP_UP_SECONDS)
    finally:
        _stop_real_frames(local.farm)
    if window.returncode:
        raise Error("The window failed, and said why above. `cuefarm gui` alone shows only that.")


def _stop_real_frames(farm: Farm) -> None:
    """Stops the frames of the real host, which would outlive its agent."""
    (host := farm.host(_HOST)).drain(now=True)
    deadline = time.monotonic() + _STOP_SECONDS
    while host.info().draining and time.monotonic() < deadline:
        time.sleep(0.1)
