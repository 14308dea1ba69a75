"""`cuefarm demo --gui`, as a whole."""

import os
import re
import signal
import subprocess

import psutil
import pytest

import cuefarm
from tests.support.studio import CUEFARM, run_cli
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def test_the_demo_has_labelled_hosts_with_troubles_and_ends_with_its_window(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    env = os.environ | {"QT_QPA_PLATFORM": "offscreen", "TMPDIR": str(scratch)}
    env["XDG_CONFIG_HOME"] = str(tmp_path)
    command = [*CUEFARM, "demo", "--gui", "--frames", "99"]
    with (tmp_path / "log").open("w") as log:
        demo = subprocess.Popen(command, env=env, cwd=tmp_path, stderr=log)
    try:
        [config] = until(lambda: list(scratch.glob("*/client.toml")))
        with cuefarm.connect(config=config, timeout=30) as farm:
            until(lambda: any(job.state == "failed" for job in farm.jobs(all=True)))
            cards = until(lambda: [gpu for gpu in farm.gpus() if gpu.intruders] and farm.gpus())
            until(lambda: any(job.frames_parked for job in farm.jobs()))
            until(lambda: any(gpu.sharing == "enforced" for gpu in farm.gpus()))
            until(lambda: farm.job("demo").info().frames["succeeded"])
        simulated = [gpu for gpu in cards if gpu.host != "this-machine"]
        assert {(gpu.host[:4], gpu.model.split()[0]) for gpu in simulated} == {
            ("sim-", "Simulated")
        }
        family = psutil.Process(demo.pid).children(recursive=True)
        [window] = [
            each for each in psutil.Process(demo.pid).children() if each.cmdline()[-1] == "gui"
        ]
        window.send_signal(signal.SIGTERM)
        assert demo.wait(60) == 0
    finally:
        demo.terminate()
        demo.wait()
    assert (psutil.wait_procs(family, 30)[1], list(scratch.iterdir())) == ([], [])
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert (tmp_path / "cuefarm/gui.ini").exists()


def test_without_a_screen_the_gui_says_so_before_a_farm_is_started():
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    assert "There is no screen" in run_cli("gui", status=1, env=env).stderr
    assert run_cli("demo", "--gui", status=1, env=env).stderr.startswith("cuefarm: There is no scr")


def test_a_library_that_qt_cannot_load_is_named_with_the_packages_to_install(tmp_path):
    (tmp_path / "libxcb-cursor.so.0").touch()
    env = os.environ | {"QT_QPA_PLATFORM": "xcb", "LD_LIBRARY_PATH": str(tmp_path)}
    said = run_cli("gui", status=1, env=env).stderr
    assert re.fullmatch(r"cuefarm: Qt cannot load \(.*\.so.*apt install .*libxcb-cursor0.*\n", said)
