"""`gpu_share="auto"` and `cuefarm waste`, with real processes on a scripted card."""

import shlex

import pytest

from rqd_py.gpus import exercise
from tests.support.nvml import PASS_DRIVER
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::cuefarm.NoFrameWarning")

LIGHT = exercise.command(mib=1000, idle=2.4, work=0.3)


def test_a_wrangler_follows_the_advice_of_waste_and_frames_then_share(studio, make_driver):
    studio.add_agent("a", *PASS_DRIVER, driver=make_driver(1))
    job = studio.submit(LIGHT, frames="1-200", gpus=1, cores=0.5)
    [row] = until(lambda: [row for row in studio.json("waste") if row["advice"]])
    assert row["gpu_hours_wasted"] > row["gpu_hours_used"]
    assert studio.farm.gpus()[0].tenants <= 1

    studio.cli(*shlex.split(row["advice"].split("`")[1])[1:])
    until(lambda: studio.farm.gpus()[0].tenants > 1)
    until(lambda: studio.farm.waste()[0].gpu_hours_saved > 0)
    [layer] = job.layers()
    assert (layer.gpu_share_auto, layer.gpu_share <= 0.5) == (True, True)
    for command in ("why", "frames"):
        done = studio.cli(command, "job")
        assert "On NVIDIA RTX 4090, " in done.stdout + done.stderr
    assert "gpu_share auto has saved" in studio.cli("waste", "--by", "user").stderr
    assert "layer, job, user" in studio.cli("waste", "--by", "host", status=2).stderr
    job.kill()
