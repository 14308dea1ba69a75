"""Failures, history, usage, the watch stream and the webhook."""

import csv
import getpass
import json
import queue
import socket
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import cuefarm
from tests.support.studio import Studio, gated
from tests.support.waiting import number_in, until


def test_the_files_of_chosen_frames_are_listed(shared):
    job = shared.submit("true", frames="1-3", outputs="/out/a.{frame:02}.exr")
    listed = shared.json("outputs", job.id, "--frames", "2")
    assert listed == [{"layer": "main", "frame": 2, "path": "/out/a.02.exr"}]
    assert shared.cli("outputs", job.id).stdout.count(".exr") == 3
    job.wait(60)


def test_dead_frames_are_grouped_by_cause_and_one_group_is_retried(shared, tmp_path):
    command = (
        "test {frame} != 3 || kill -SEGV $$; "
        "test -e wood.tx || { echo Frame {frame}: cannot open wood.tx; echo bye; exit 1; }"
    )
    job = shared.submit(command, cwd=tmp_path, frames="1-6", retries=0)
    job.wait(60)
    texture, crash = job.failures()
    assert (texture.cause, texture.frames) == ("Frame #: cannot open wood.tx", "1-2,4-6")
    assert (crash.cause, crash.count) == ("signal 11 (Segmentation fault)", 1)
    assert "5 of 6" in shared.cli("failures", job.id).stdout
    (tmp_path / "wood.tx").touch()
    assert "Retrying 5 frames" in shared.cli("retry", job.id, "--cause", texture.id).stderr
    assert (job.wait(60).frames["dead"], job.failures()) == (1, [crash])
    shared.cli("done", job.id)
    assert job.info().state == "succeeded"


def test_frames_that_depend_are_listed_as_such_before_and_after_the_job_fails(shared, tmp_path):
    job = cuefarm.Job("steps", cwd=tmp_path)
    first = job.add_layer("a", gated("test {frame} = 1"), frames="1-2", retries=0)
    job.add_layer("b", "true", frames="1-2", after=first.each_frame())
    submitted = shared.farm.submit(job)
    assert [frame.state for frame in submitted.frames()] == ["running"] * 2 + ["depend"] * 2
    (tmp_path / "open").touch()
    assert submitted.wait(60).frames["depend"] == 1
    assert [frame.state for frame in submitted.frames(layer="b")] == ["succeeded", "depend"]
    assert "cuefarm depend satisfy" in shared.cli("why", submitted.id).stdout
    cycle = shared.cli("depend", "add", submitted.id, "--layer", "a", "--on-layer", "b", status=2)
    assert "cycle" in cycle.stderr

    copy = shared.farm.job(shared.cli("resubmit", submitted.id).stdout.strip())
    assert copy.wait(60).frames == submitted.info().frames
    assert [(d["on_layer"], d["when"]) for d in shared.json("depend", "list", copy.id)] == [
        ("a", "each_frame")
    ]
    copy.drop()
    assert (copy.wait(60).frames["succeeded"], copy.dependencies()) == (3, [])


def test_a_layer_that_can_never_fit_is_warned_of_and_a_dry_run_stores_nothing(shared, tmp_path):
    (path := tmp_path / "job.json").write_text(
        json.dumps({"name": "dry", "layers": [{"name": "a", "command": "x", "cores": 99}]})
    )
    assert "With 16 cores" in shared.cli("submit", path, "--dry-run", status=1).stderr
    assert "dry" not in [job.name for job in shared.farm.jobs(all=True)]
    assert "can never fit" in shared.cli("submit", path).stderr
    with pytest.warns(cuefarm.NeverFitsWarning, match="the most is 16"):
        shared.farm.job("dry").resubmit().kill()
    shared.farm.job("dry").kill()


def test_the_history_says_who_did_what(shared):
    job = shared.submit(["true"], tags="nowhere")
    shared.cli("edit", job.id, "--priority", "70", env={"LOGNAME": "zoë"})
    job.comment("Waiting for the client.")
    job.kill()
    entries = [(each["kind"], each["user"]) for each in shared.json("history", job.id)]
    me = getpass.getuser()
    assert entries == [
        ("command", me),
        ("command", "zoë"),
        ("comment", me),
        ("command", me),
        ("job_finished", None),
    ]
    assert ("Set priority to 70" in job.history()[1].text, job.info().priority) == (True, 70)
    shared.cli("comment", "--host", "a", "New fan.")
    assert shared.farm.host("a").history()[-1].text == "New fan."


def test_a_watch_gives_a_snapshot_then_changes_and_loses_no_history_in_an_outage(studio):
    waiting, stream = studio.submit(["true"]), studio.farm.watch()
    first = next(stream)
    assert (first.snapshot, [job.id for job in first.jobs]) == (True, [waiting.id])
    studio.add_agent("a", "--gpus", "RTX:24G")
    done = next(c for c in stream if any(job.state == "succeeded" for job in c.jobs))
    assert (done.snapshot, [host.name for host in done.hosts]) == (False, ["a"])
    studio.server.kill()
    studio.server.start()
    waiting.comment("Made while nobody was watching.")
    again = next(changes for changes in stream if changes.snapshot)
    assert (again.jobs, [entry.kind for entry in again.history]) == ((), ["comment"])


def test_usage_has_what_was_booked_beside_what_was_used(studio, make_driver):
    driver = make_driver(1)
    studio.add_agent(driver=driver)
    job = studio.submit(gated(), show="dune", gpus=1, cores=4)
    driver.cards[0].utilization = 50
    for mib in (100, 200, 300):
        driver.cards[0].compute = {number_in(studio.folder / "pid.1"): mib}
        driver.apply()
        until(lambda mib=mib: job.frames()[0].max_gpu_memory_mib == mib)
    (studio.folder / "open").touch()
    job.wait(60)
    [row] = csv.DictReader(studio.cli("usage", "--by", "show", "--csv").stdout.splitlines())
    [used] = studio.farm.usage("show")
    assert (row["show"], row["user"], float(row["gpu_hours_booked"])) == (
        "dune",
        "",
        used.gpu_hours_booked,
    )
    assert used.core_hours_booked == pytest.approx(4 * used.gpu_hours_booked, abs=1e-5)
    assert 0 < used.gpu_hours_used <= used.gpu_hours_booked / 2 + 1e-6
    assert studio.json("usage", "--until", "2001-01-01") == []
    assert "not a day" in studio.cli("usage", "--since", "01/02/2030", status=2).stderr


def test_the_webhook_hears_of_jobs_and_quarantines_and_a_dead_one_holds_nothing_up(
    tmp_path, make_driver
):
    posts = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with (
        Studio(tmp_path, env={"no_proxy": "127.0.0.1"}) as studio,
        HTTPServer(("127.0.0.1", 0), Handler) as hook,
        socket.create_server(("127.0.0.1", 0)) as mute,
    ):
        threading.Thread(target=hook.serve_forever).start()
        try:
            studio.add_agent(driver=(driver := make_driver(1)))
            studio.farm.configure(webhook=f"http://127.0.0.1:{hook.server_port}/secret")
            studio.run(["false"], name="<!channel>")
            assert "'&lt;!channel&gt;'" in (text := posts.get(timeout=60)["text"])
            assert "failed, with 1 of 1 frames dead" in text
            driver.xids.append((0, 79))
            driver.apply()
            assert posts.get(timeout=60)["kind"] == "quarantine"
        finally:
            hook.shutdown()
        assert "secret" not in studio.cli("settings").stdout + studio.cli("history").stdout
        studio.farm.configure(webhook=f"http://127.0.0.1:{mute.getsockname()[1]}/")
        assert [studio.run(["true"])[0].state for _ in range(5)] == ["succeeded"] * 5


def test_a_jobs_watch_gives_every_frames_state_and_then_only_what_changes(shared):
    draft = cuefarm.Job("watched", paused=True, cwd=shared.folder)
    first = draft.add_layer("first", "echo {frames}", frames="9-1", chunk=4, outputs="{frame}.exr")
    draft.add_layer("rest", ["true"], frames="1-50000", tags="nowhere", after=first)
    job = shared.farm.submit(draft)
    snapshot = next(stream := job.watch())
    assert [(s.layer, s.state, s.frames[:3], len(s.frames)) for s in snapshot.states] == [
        ("first", "waiting", (9, 5, 1), 3),
        ("rest", "depend", (1, 2, 3), 50_000),
    ]
    job.resume()
    states, exits = {}, {}
    while list(exits.values()) != [0] * 3 or ("rest", 50_000) not in states:
        changes = next(stream)
        states |= {(s.layer, frame): s.state for s in changes.states for frame in s.frames}
        exits |= {frame.frame: frame.exit_code for frame in changes.frames}
    assert (states["first", 5], states["rest", 50_000]) == ("succeeded", "waiting")
    job.eat(layer="rest", frames=7)
    changes = next(changes for changes in stream if changes.states)
    assert (changes.snapshot, changes.states) == (
        False,
        (cuefarm.FramesInState("rest", "eaten", (7,)),),
    )
    job.kill()  # after which it leaves the dispatcher's memory
    assert len(next(c for c in stream if c.states).states[0].frames) == 49_999

    assert [(a.frame, a.outcome) for a in job.attempts(frames=3)] == [(5, "succeeded")]
    paths = [each.path for each in job.outputs(frames=3)]
    assert paths == [str(shared.folder / f"{frame}.exr") for frame in (5, 4, 3, 2)]
    whole = job.read_log("first", 5, 1)
    part = job.read_log("first", 5, 1, offset=3, length=5)
    assert (part.data, part.size, part.ended) == (whole.data[3:8], len(whole.data), True)
    ended = job.info().finished_at
    assert job.id in [each.id for each in shared.farm.jobs(finished_since=ended - timedelta(0, 1))]
    assert job.id not in [
        each.id for each in shared.farm.jobs(finished_since=ended + timedelta(0, 1))
    ]
