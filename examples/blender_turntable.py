"""Renders a turntable with Blender's Cycles on the farm.

    python examples/blender_turntable.py renders

The folder must be one that every host sees. `blender_scene.py`, beside this file, builds the scene.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import cuefarm


def main() -> int:
    parser = argparse.ArgumentParser(description="Render a turntable on the farm.")
    parser.add_argument("folder", type=Path, help="for the scene and the pictures")
    folder = parser.parse_args().folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    scene = folder / "turntable.blend"
    builder = Path(__file__).with_name("blender_scene.py")
    blender = ["blender", "--background", "--factory-startup", "--python-exit-code", "1"]
    subprocess.run([*blender, "--python", builder, "--", scene], check=True, stdout=sys.stderr)

    job = cuefarm.Job("turntable", show="examples", cwd=folder)
    job.add_layer(
        "beauty",
        [*blender, scene, "-o", folder / "beauty.####", "-s", "{start}", "-e", "{end}", "-a"],
        frames="1-24",
        chunk=2,
        memory="1G",
    )
    with cuefarm.connect() as farm:
        submitted = farm.submit(job)
        result = submitted.wait(progress=True)
        for frame in submitted.frames():
            print(f"{frame.chunk}: {frame.state} on {frame.host}, {frame.max_memory_mib} MiB")
    return 0 if result.state == "succeeded" else 1


if __name__ == "__main__":
    sys.exit(main())
