"""`cuefarm demo`."""

import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import click

from cuefarm.cli.daemons import needs_extra
from cuefarm.cli.local import local_farm
from cuefarm.cli.output import say
from cuefarm.client import Farm
from cuefarm.errors import Error, InvalidInput
from cuefarm.job import Job
from cuefarm.units import counted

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
def demo(output: Path, count: int) -> None:
    """Start a farm, render a short animation on it, and stop it again."""
    with needs_extra("demo"):
        if not importlib.util.find_spec("mitsuba"):
            raise ModuleNotFoundError(name="mitsuba")
    output = output.absolute()
    try:
        output.mkdir(parents=True, exist_ok=True)
        (output / "index.html").write_text(_PLAYER % count)
    except OSError as error:
        raise InvalidInput(f"Cannot write in {output}: {error.strerror}. Give --output.") from None
    agent_options = ["--pass-env", "LD_LIBRARY_PATH,PYTHONPATH,DRJIT_*"]
    with (
        tempfile.TemporaryDirectory(prefix="cuefarm-demo-") as data,
        local_farm(Path(data), "127.0.0.1:0", agent_options) as local,
    ):
        _render(local.farm, output, count)
    say(f"The farm has stopped. It rendered {counted(count, 'picture')} into {output}")
    say(f"To see them move, open {output / 'index.html'}")


def _render(farm: Farm, output: Path, count: int) -> None:
    import pwd  # not on Windows, which still lists this command

    gpus = 1 if farm.gpus() else 0
    say(f"Rendering with Mitsuba, {'a GPU' if gpus else 'a core'} for each frame.")
    job = Job("demo", cwd=output, user=pwd.getpwuid(0).pw_name if os.geteuid() == 0 else "demo")
    script = Path(__file__).with_name("demo_scene.py")
    command = [sys.executable, "-P", str(script), "{frame}", str(count), "frame.{frame:04}.png"]
    job.add_layer("render", command, frames=f"1-{count}", cores=1, gpus=gpus, retries=0)
    submitted = farm.submit(job)
    try:
        if submitted.wait(progress=True).state != "succeeded":
            say("".join(submitted.log()))
            raise Error("The demo's render failed. A frame's log is above.")
    except KeyboardInterrupt:
        submitted.kill()  # frames would outlive the agent
        submitted.wait(timeout=30)
        raise
