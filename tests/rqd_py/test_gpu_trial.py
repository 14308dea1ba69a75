"""`cuefarm doctor --gpu-trial`, on scripted cards and on whatever real ones the machine has."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from tests.support import nvml
from tests.support.mps import FakeMps
from tests.support.needs import need_real_cards
from tests.support.studio import CUEFARM, processes_of, run_cli
from tests.support.waiting import until

ALONE = ["pinning", "memory", "busy time", "energy", "parking", "tenants"]
CAPPED = ["cap", "full cap", "kill", "capped busy time", "capped parking"]
TRIAL = ["doctor", "--gpu-trial", "--json", *nvml.PASS_DRIVER]


@pytest.fixture
def env(tmp_path):
    (tmp_path / "tmp").mkdir()
    own = {"CUEFARM_CONFIG": str(tmp_path / "none"), "TMPDIR": str(tmp_path / "tmp")}
    yield os.environ | own
    assert (processes_of(str(tmp_path)), os.listdir(tmp_path / "tmp")) == ([], [])  # noqa: PTH208


def trial(env, *options, status=0):
    data = ["--data", f"{env['TMPDIR']}/../data"]
    done = subprocess.run(
        [*CUEFARM, *TRIAL, *data, *options], env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    return {each["subject"]: (each["state"], each["detail"]) for each in json.loads(done.stdout)}


def states(findings, index):
    prefix = f"GPU {index} "
    return {s.removeprefix(prefix): f[0] for s, f in findings.items() if s.startswith(prefix)}


def test_idle_cards_are_proved_and_a_busy_one_is_left_alone(env, make_driver, tmp_path):
    driver = make_driver(3)
    driver.cards[1].compute = {1: 100}
    driver.cards[2].failures = {"samples": nvml.NOT_SUPPORTED}
    driver.apply()
    findings = trial(env | driver.env | FakeMps(tmp_path / "mps").env)
    assert states(findings, 0) == dict.fromkeys(ALONE + CAPPED, "ok")
    assert states(findings, 1) == {"trial": "note"}
    assert "does not say whose work" in findings["GPU 2 tenants"][1]
    assert f"driver {nvml.DRIVER_VERSION}" in findings["Versions"][1]


@pytest.mark.e2e
def test_a_leaky_cap_a_false_reading_and_spoilt_memory_are_problems(env, make_driver, tmp_path):
    driver = make_driver(2)
    driver.cards[0].more["ignores_caps"] = 1
    driver.cards[0].failures = {"checkpoint": nvml.CUDA_UNSUPPORTED}
    driver.cards[1].period_seconds = 1e9
    driver.cards[1].more["spoils_memory"] = 1
    driver.apply()
    findings = trial(env | driver.env | FakeMps(tmp_path / "mps").env, status=1)
    assert (states(findings, 0)["cap"], states(findings, 1)["busy time"]) == ("problem",) * 2
    assert [states(findings, index)["parking"] for index in (0, 1)] == ["problem"] * 2
    assert "does not support" in findings["GPU 0 parking"][1]
    assert "memory is not as it left it" in findings["GPU 1 parking"][1]


@pytest.mark.e2e
def test_parking_is_not_tried_with_a_driver_that_is_too_old(env, tmp_path):
    driver = nvml.FakeDriver(nvml.compile_library(tmp_path, before_570=True), tmp_path / "old", 1)
    findings = trial(env | driver.env)
    assert findings["Trial of parking"] == ("note", "not tried, as the driver is older than 570")
    assert "only CPU frames" in findings["Parking"][1]
    assert "parking" not in states(findings, 0)


def test_it_says_why_it_could_try_nothing(env, make_driver):
    driver = make_driver(1)
    driver.cards[0].utilization = 60
    driver.apply()
    assert "no card is idle" in trial(env | driver.env, status=1)["Trial"][1]
    driver.cards[0].utilization, driver.cards[0].memory_mib = 0, 600
    driver.apply()
    assert "out of memory" in trial(env | driver.env, status=1)["GPU 0 trial"][1]
    refusal = run_cli("doctor", "--gpu-trial", "--gpus", "none", status=2, env=env)
    assert "Drop it, or --gpus" in refusal.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_trial_leaves_nothing_behind(env, make_driver, tmp_path, number):
    command = [*CUEFARM, *TRIAL, "--data", tmp_path]
    with psutil.Popen(command, env=env | make_driver(1).env, stderr=subprocess.PIPE) as doctor:
        until(lambda: processes_of(str(tmp_path)))
        doctor.send_signal(number)
        assert b"Traceback" not in doctor.communicate()[1]


@pytest.mark.gpu
def test_real_cards_pass_the_trial(env):
    need_real_cards()
    assert any(subject.endswith("tenants") for subject in trial(env))


@pytest.mark.gpu
def test_a_real_card_is_emptied_by_parking_and_the_memory_comes_back_intact(env):
    need_real_cards()
    if "Trial of parking" in (findings := trial(env)):
        pytest.skip(findings["Trial of parking"][1])
    assert "memory intact" in next(
        f[1] for name, f in findings.items() if name.endswith(" parking")
    )
