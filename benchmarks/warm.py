"""A Blender scene that takes longer to load than to render, with and without --keep-loaded."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import click

import cuefarm
from benchmarks.harness import Bench, bench, report, timed

_FRAMES, _COLD_FRAMES, _TURNS = 48, 6, 3
"""Every cold frame costs the same, so a few are enough."""
_PROGRAM = os.environ.get("CUEFARM_BLENDER", "blender")
_SCENE = """
import bpy
scene = bpy.context.scene
render = scene.render
render.engine, scene.cycles.samples, scene.cycles.use_denoising = 'CYCLES', 8, False
render.resolution_x, render.resolution_y = 320, 180
render.use_persistent_data, render.filepath = True, '//out/'
bpy.ops.mesh.primitive_grid_add(x_subdivisions=1000, y_subdivisions=1000, size=20)
hills = bpy.context.object.modifiers.new('hills', 'DISPLACE')
hills.texture = bpy.data.textures.new('hills', 'CLOUDS')
for frame, side in ((1, 0), ({frames}, 3)):
    scene.camera.location.y += side
    scene.camera.keyframe_insert('location', frame=frame)
scene.frame_end = {frames}
bpy.ops.wm.save_as_mainfile(filepath={path!r})
"""


def warm() -> None:
    """Takes the three ways by turns, so that the machine's drift cancels."""
    click.echo("A camera's move over a landscape of 2 million triangles, in Cycles on the CPU")
    if not shutil.which(_PROGRAM):
        click.echo("  Blender is not installed, so this is not measured.")
        return
    cold, kept, alone = list[float](), list[float](), list[float]()
    with bench() as ours:
        ours.add_agent()
        scene = ours.folder / "land.blend"
        making = _SCENE.format(frames=_FRAMES, path=str(scene))
        _blender("--factory-startup", "--python-expr", making)
        for _ in range(_TURNS):
            cold.append(_farm_rate(ours, scene, _COLD_FRAMES, keep_loaded=False))
            kept.append(_farm_rate(ours, scene, _FRAMES, keep_loaded=True))
            alone.append(_FRAMES * 3600 / timed(partial(_blender, scene, "-a")))
    unit = "frames an hour"
    report("With --keep-loaded", unit, kept)
    report("Cold frames", unit, cold, kept, "--keep-loaded")
    report("One Blender with persistent data, and no farm", unit, alone, kept, "--keep-loaded")


def _farm_rate(ours: Bench, scene: Path, frames: int, keep_loaded: bool) -> float:
    """Returns the frames an hour from the submission to the job's end."""
    job = cuefarm.Job("land", cwd=scene.parent)
    job.add_blender("render", scene, frames=f"1-{frames}", keep_loaded=keep_loaded)

    def render() -> None:
        if ours.farm.submit(job).wait().state != "succeeded":
            raise click.ClickException("The scene did not render.")

    return frames * 3600 / timed(render)


def _blender(*arguments: str | Path) -> None:
    command = [_PROGRAM, "-b", "--python-exit-code", "1", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
