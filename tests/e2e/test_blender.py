import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need_program
from tests.support.pictures import mean_colour

EXAMPLE = Path(__file__).parents[2] / "examples" / "blender_turntable.py"


@pytest.mark.e2e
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
