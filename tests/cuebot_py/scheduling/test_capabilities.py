"""Frames go only to hosts whose system and agent can run them."""

import pytest

from tests.support.rig import Rig


def test_an_agent_that_names_no_system_runs_frames():
    rig = Rig()
    rig.join("old", os=None, can=())
    rig.submit()
    assert rig.hosts_used() == ["old"]


def test_a_host_of_another_system_gets_no_frame():
    rig = Rig()
    rig.join("desk", os="windows")
    [wait] = rig.why(rig.submit())
    assert rig.hosts_used() == []
    assert wait.kind == "os"
    assert "Linux" in wait.reason


@pytest.mark.parametrize(
    ("wanted", "used"), [("linux", ["node"]), ("windows", ["desk"]), ("any", ["desk", "node"])]
)
def test_a_layer_runs_on_the_systems_that_it_names(wanted, used):
    rig = Rig()
    rig.join("desk", cores=1, os="windows")
    rig.join("node", cores=1)
    rig.join("laptop", cores=1, os="macos")
    rig.submit(frames="1-3", os=wanted)
    rig.restart()
    assert sorted(rig.hosts_used()) == used


def test_a_layer_for_windows_waits_until_it_is_edited():
    rig = Rig()
    rig.join("node")
    [wait] = rig.why(job := rig.submit(os="windows"))
    assert (wait.kind, wait.never_fits) == ("os", True)
    assert "only on Windows" in wait.reason
    rig.edit(job, os="any")
    assert rig.hosts_used() == ["node"]


def test_each_system_gives_a_line_to_its_own_shell():
    rig = Rig()
    rig.join("desk", cores=1, os="windows", can=["slots"])
    rig.join("node", cores=1, can=["slots"])
    rig.submit(command="echo {frame}\n", teardown="echo bye", frames="7,8", os="any")
    by_shell = {launch.command[0]: launch for launch in rig.launched}
    windows, linux = by_shell["cmd.exe"], by_shell["/bin/sh"]
    assert windows.command[-1] in ("echo 7", "echo 8")
    assert windows.slot.setup[0] == windows.slot.teardown[0] == "cmd.exe"
    assert linux.slot.teardown == ("/bin/sh", "-c", "echo bye")
    assert [each.env["CUDA_VISIBLE_DEVICES"] for each in (windows, linux)] == ["-1", ""]


def test_on_windows_no_spelling_of_a_variable_overrides_the_farms():
    rig = Rig()
    rig.join("desk", cores=1, os="windows")
    rig.join("node", cores=1)
    rig.submit(frames="1-2", os="any", env={"Cuda_Visible_Devices": "0"})
    found = {
        launch.env["CUDA_VISIBLE_DEVICES"]: launch.env.get("Cuda_Visible_Devices")
        for launch in rig.launched
    }
    assert found == {"-1": None, "": "0"}


def test_a_frame_waits_for_a_host_with_its_capability():
    rig = Rig()
    rig.join("old", can=("other",))
    [wait] = rig.why(rig.submit(outputs="a.exr", fresh_outputs=True))
    assert wait.kind == "capability"
    assert "fresh-outputs" in wait.reason
    rig.restart()
    rig.join("new", can=("other", "fresh-outputs"))
    assert rig.hosts_used() == ["new"]
    assert (rig.launched[0].required_files, rig.launched[0].fresh_files) == (("a.exr",), True)


def test_an_older_agent_gets_a_frame_only_if_it_would_give_the_same_result():
    rig = Rig()
    rig.join("old")
    rig.submit(name="fails", fail_pattern="ERROR")
    rig.submit(name="skips", outputs="a.exr", skip_existing=True)
    rig.submit(name="shows", progress_pattern="(.*)%")
    assert rig.count("CUE_JOB") == {"shows": 1}


@pytest.mark.parametrize(("can", "is_sent"), [((), False), (["fail-pattern"], True)])
def test_a_fail_pattern_that_applies_where_possible_runs_on_any_host(can, is_sent):
    rig = Rig()
    rig.join(can=can)
    rig.submit(fail_pattern="(?#where possible)ERROR")
    assert [bool(launch.fail_pattern) for launch in rig.launched] == [is_sent]


@pytest.mark.parametrize("now", [{}, {"os": "windows", "can": ["fresh-outputs"]}])
def test_a_launch_is_not_sent_again_to_an_agent_that_can_no_longer_run_it(now):
    rig = Rig()
    rig.join(can=["fresh-outputs"])
    job = rig.submit(outputs="a.exr", fresh_outputs=True)
    rig.join(knows=[], **now)
    assert (len(rig.launched), rig.states(job)) == (1, ["waiting"])
