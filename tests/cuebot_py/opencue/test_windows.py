"""OpenCue's unmodified windows, offscreen. Each leaves a screenshot in the test's folder."""

import getpass

import pytest

from tests.cuefarm.opencue.test_job_spec import job, layer, spec
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def window(opencue, program, *awaited):
    return opencue.script("windows.py", program, opencue.studio.folder / f"{program}.png", *awaited)


def test_cuesubmit_submits(opencue):
    opencue.studio.cli("show", "set", "film")
    opencue.studio.add_agent()
    window(opencue, "cuesubmit", "Job Name: film-s01-nobody_turntable")
    submitted = opencue.studio.farm.job("film-s01-nobody_turntable")
    assert submitted.wait(60).frames["succeeded"] == 3
    assert "submitted 2" in "".join(submitted.log(frame=2))


def test_cuetopia_and_cuecommander_show_jobs_frames_logs_and_hosts(opencue):
    opencue.studio.add_agent("render01", "--gpus", "RTX:24G*2")
    command = "echo sampling #FRAME#; [ #IFRAME# = 1 ] || sleep 600"
    beauty = layer("beauty", cmd=command, range="1-6", gpus=1, cores="2.0")
    submitted = opencue.submit(spec(job(beauty), user=getpass.getuser()))
    until(lambda: [f.state for f in submitted.frames()][:3] == ["succeeded", "running", "running"])

    shown = window(opencue, "cuetopia", submitted.name, "6 beauty WAITING", "sampling 0001-beauty")
    assert "2 beauty RUNNING 2.00 1 render01/2.00/1" in shown
    shown = window(opencue, "cuecommander", submitted.name, "render01")
    assert "16.00 12.00 2 0 48.0G 0K" in shown
