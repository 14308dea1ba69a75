"""Parking through the window, on a host that only pretends to run frames."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import cuefarm
from cuegui_py.live.frames import Frames
from tests.cuegui_py.wrangler import column
from tests.support.scripted_host import ScriptedHost


@pytest.fixture
def me(studio, open_window):
    with ScriptedHost(studio, cards=[24, 24]):
        yield open_window(studio)


@pytest.fixture
def job(studio, me):
    job = studio.submit("render {frame}", name="shot", frames="1-3", gpus=1)
    me.open_job(job)
    me.row(me.jobs, Running="2")
    return job


def test_a_job_is_parked_and_shown_so_until_it_is_unparked(me, job):
    frames, layers = me.panel.frames.table, me.panel.layers.table
    me.press(me.jobs, "Z")
    assert "cannot be parked" in me.dialog().message.text()
    me.agree()
    me.hears("Parking 2 frames of shot.")
    me.row(me.jobs, State="parked", Progress="2 parked, 1 waiting", Running="", GPUs="")
    me.until(lambda: column(frames, "State") == ["parked", "parked", "waiting"])
    assert column(frames, "Host · GPUs") == ["a", "a", ""]
    me.row(layers, State="parked", Progress="2 parked, 1 waiting")
    me.panel.frame.tabs.setCurrentWidget(me.panel.frame.attempts_tab)
    me.row(me.panel.frame.attempts, State="parked", GPUs="")
    me.press(me.jobs, "P")
    me.row(me.jobs, State="paused", **{"Why it waits or failed": "It is paused, and parked too."})
    me.press(me.jobs, "Shift+Z")
    me.agree()
    me.hears("Unparking 2 frames of shot.")
    me.until(lambda: column(frames, "State") == ["running", "running", "waiting"])


def test_a_frame_is_parked_found_by_its_state_and_killed(me, job):
    frames = me.panel.frames.table
    me.click(frames, Frame="2", State="running")
    me.press(frames, "Z")
    me.agree()
    me.until(lambda: column(frames, "State") == ["running", "parked", "running"])
    me.row(me.jobs, State="running", Progress="2 running, 1 parked")
    me.row(me.jobs, **{"Why it waits or failed": "Some of it is parked."})
    me.panel.frames.state.setCurrentText("parked")
    me.until(lambda: column(frames, "Frame") == ["2"])
    me.press(frames, "Shift+Z")
    me.agree()
    me.hears("Unparking 1 frame.")
    me.press(frames, "K")  # it is still parked, since frame 3 has its card
    assert "thrown away: 1 parked" in me.dialog().message.text()
    me.agree()
    me.until(lambda: column(frames, "Frame") == [])
    assert job.frames()[1].state == "dead"


def test_a_layer_that_was_made_unparkable_is_requeued(me, job):
    me.panel.tabs.setCurrentWidget(me.panel.layers)
    me.press(layers := me.panel.layers.table, "F2")
    assert me.dialog().fields.values()["parkable"] == "yes"
    me.agree(parkable="no")
    me.press(layers, "Z")
    me.agree()
    me.row(layers, State="parked", Progress="3 waiting")
    me.press(layers, "Shift+Z")
    me.agree()
    me.row(layers, State="running")


def test_a_pool_is_told_to_preempt_by_parking(studio, me):
    me.window.show_page(page := me.window.farm)
    page.parts.setCurrentWidget(page.settings["Pools"])
    pools = page.settings["Pools"].table
    me.click(pools, Preempts="no")
    me.press(pools, "F2")
    me.agree(preempt="park")
    me.row(pools, Preempts="park")
    assert studio.farm.pool("default").info().preempt_by == "park"


def test_a_frames_time_stands_still_while_it_is_parked_and_leaves_that_out_afterwards():
    frames = Frames(["main"], [cuefarm.FramesInState("main", "running", (1,))])
    began = datetime.now(UTC) - timedelta(hours=5)
    info = cuefarm.FrameInfo("main", 1, "1", "running", 1, started_at=began, run_seconds=60)
    assert frames.update((), [parked := replace(info, parked=True, parked_seconds=3600)])
    assert (frames[0].seconds, frames.seconds()[0]) == (60, 60)
    assert not frames.update((), [parked])
    assert frames.update((), [replace(parked, parked=False)])
    assert [frames[0].seconds, frames.seconds()[0]] == pytest.approx([4 * 3600] * 2, abs=100)
