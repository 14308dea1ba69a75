"""`cuefarm blender`."""

from pathlib import Path
from typing import Any

import click

from cuefarm.blender.layers import add_movie, add_render, cautions
from cuefarm.blender.scene import read_scene
from cuefarm.cli.completion import file_names
from cuefarm.cli.output import say
from cuefarm.cli.repeats import range_option
from cuefarm.cli.submitting import (
    EndsInWords,
    job_from,
    job_options,
    submission_options,
    submit_job,
)


@click.command(cls=EndsInWords)
@click.argument("scene", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@range_option(help="[default: the scene's]")
@click.option(
    "--output",
    metavar="PATH",
    shell_complete=file_names,
    help="Such as out/beauty.####.  [default: the scene's]",
)
@click.option("--movie", is_flag=True, help="Then make an .mp4 beside the pictures.")
@click.option(
    "--blender",
    "program",
    metavar="PATH",
    default="blender",
    envvar="CUEFARM_BLENDER",
    show_envvar=True,
    help="The program, both here and on the hosts.",
)
@job_options
@submission_options
@click.argument("blender_options", nargs=-1)
def blender(
    scene: Path,
    output: str | None,
    movie: bool,
    program: str,
    blender_options: tuple[str, ...],
    wait: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Render a Blender scene, and print the job's id.

    Cycles renders on the booked cards. Without any, a frame takes all of a host's cores, or
    --cores. Every host must see the scene and its output folder.

    \b
      cuefarm blender shot.blend --gpus 1
      cuefarm blender shot.blend --frames 1-48 --output renders/ --movie --wait
      cuefarm blender shot.blend --gpu-memory 20G -- --scene Night --enable-autoexec
    """
    job, fields = job_from(options, scene.stem)
    program = str(Path(program).absolute()) if "/" in program else program
    facts = read_scene(program, scene.absolute(), blender_options, output, job.env)
    render = add_render(job, program, facts, blender_options, fields)
    say(f"Frames {render._spec.frames} go to {facts.output.for_blender}")
    if movie or facts.is_movie:
        say(f"The movie goes to {add_movie(job, program, facts, render, fields)}")
    for caution in cautions(facts, fields):
        say(caution)
    submit_job(job, wait, dry_run)
