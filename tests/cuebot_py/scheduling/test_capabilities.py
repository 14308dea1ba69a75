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
