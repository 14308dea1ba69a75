"""Wrappers, metadata, later starts, filters, and commands on several jobs."""

import csv
import json

import pytest

import cuefarm
from tests.support.waiting import until


def submit(studio, name, **fields):
    job = cuefarm.Job(name, **fields)
    job.add_layer("main", "true")
    return studio.farm.submit(job)


def test_a_wrapper_goes_before_each_command_and_comes_from_a_service(studio, tmp_path):
    studio.add_agent("a")
    studio.farm.service("s").set(wrapper=["env", "SAID=it's {gpus}"], gpus=1)
    assert studio.farm.service("s").info().wrapper == ("env", "SAID=it's {gpus}")
    commands = {key: f'echo {key} "$SAID" >> said' for key in ("setup", "teardown")}
    line = 'echo {frame} "$SAID" >> said'
    job = studio.submit(line, cwd=tmp_path, service="s", gpus=0, **commands)
    assert job.wait().state == "succeeded"
    job.edit(wrapper="env 'SAID=a b'")
    job.retry(frames=1)
    assert job.wait().state == "succeeded"
    assert (tmp_path / "said").read_text().splitlines() == [
        f"{who} {said}" for said in ("it's ", "a b") for who in ("setup", 1, "teardown")
    ]


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [("env 'A", "not closed"), (["x", "{frame}"], "token for a frame"), ([""], "no program")],
)
def test_a_wrapper_that_cannot_run_is_refused(wrapper, message):
    with pytest.raises(cuefarm.InvalidInput, match=message):
        cuefarm.Job("j").add_layer("a", "x", wrapper=wrapper)


def test_a_job_starts_nothing_before_its_time_even_after_a_restart(studio):
    studio.add_agent("a")
    late = submit(studio, "late", start_at="+2h")
    studio.server.kill()
    studio.server.start()
    until(lambda: studio.host_state() == "up")
    assert submit(studio, "other").wait().state == "succeeded"
    assert (late.info().state, late.attempts()) == ("queued", [])
    assert [wait.kind for wait in late.why()] == ["start_at"]
    assert "queued, until 20" in studio.cli("jobs").stdout
    late.edit(start_at="+2s")
    assert late.wait().state == "succeeded"
    assert late.attempts()[0].started_at >= late.info().start_at


def test_a_start_that_has_passed_is_pointed_out(studio):
    with pytest.warns(cuefarm.MistakeWarning, match="has passed"):
        submit(studio, "j", start_at="2020-01-05 09:00")


def test_jobs_are_filtered_and_shown(studio):
    submit(studio, "a", show="dune", shot="1", metadata={"task": "light", "take": 2})
    submit(studio, "b", show="dune", shot="2", metadata={"task": "light"}, paused=True)
    submit(studio, "c", show="tron", shot="1", user="ann").kill()

    def names(*options):
        return "".join(each["name"] for each in studio.json("jobs", *options))

    assert names("--metadata", "task=light") == "ab"
    assert names("--metadata", "task=light", "--metadata", "take=2") == "a"
    assert names("--shot", "1") == "a"
    assert names("--shot", "1", "--all") == "ac"
    assert names("--state", "paused", "--state", "killed") == "bc"
    assert names("--user", "ann", "--show", "dune", "--all") == ""
    assert [each.name for each in studio.farm.jobs(state="killed")] == ["c"]
    shown = json.loads(studio.cli("info", "a", "--json").stdout)
    assert shown["metadata"] == {"task": "light", "take": "2"}
    assert [each["command"] for each in shown["layers"]] == [["true"]]
    assert "take=2 task=light" in studio.cli("info", "a").stdout


def test_several_jobs_change_together_or_not_at_all(studio):
    jobs = [submit(studio, name) for name in "ab"]
    studio.submit("true", name="c")
    studio.cli("pause", "a", "typo", "b", status=1)
    assert {job.info().state for job in jobs} == {"queued"}
    studio.cli("edit", "a", "b", "--priority", "70")
    studio.cli("kill", "a", "b", "a")
    assert {(job.info().state, job.info().priority) for job in jobs} == {("killed", 70)}
    studio.add_agent("a")
    studio.cli("wait", "a", "c", status=1)
    assert studio.farm.job("c").info().state == "succeeded"


def test_usage_is_summed_by_job_and_by_shot(studio):
    studio.add_agent("a")
    for name, show in (("a", "dune"), ("b", "dune"), ("c", "tron")):
        submit(studio, name, show=show, shot="1").wait()
    by_job, by_shot = studio.farm.usage("job"), studio.farm.usage("shot")
    assert [each.job for each in by_job] == ["a", "b", "c"]
    assert [(each.show, each.shot) for each in by_shot] == [("dune", "1"), ("tron", "1")]
    hours = [each.core_hours_booked for each in by_job]
    assert by_shot[0].core_hours_booked == pytest.approx(sum(hours[:2]), abs=2e-6)
    rows = csv.DictReader(studio.cli("usage", "--by", "job", "--csv").stdout.splitlines())
    assert [row["job"] for row in rows] == ["a", "b", "c"]
    assert "job" not in studio.cli("usage", "--csv").stdout


def test_a_layers_command_variables_and_frames_are_edited_as_it_runs(studio, tmp_path):
    studio.add_agent("a")
    line = "echo {frame} > ran.{frame}; test {frame} = 2 || exec sleep 1000"
    job = studio.submit(line, cwd=tmp_path, frames="2-3", env={"A": "a", "B": "b"})
    until(lambda: [each.state for each in job.frames()] == ["succeeded", "running"])
    next(watch := job.watch())
    new = "--command", "echo $A$B$C > ran.{frame}", "--env", "B=none", "--env", "C=secret"
    studio.cli("edit", "job", "--frames", "1-2", "--frames", "4", *new)
    again = next(each for each in watch if each.snapshot)
    assert sorted(frame for each in again.states for frame in each.frames) == [1, 2, 4]
    assert job.wait(60).state == "succeeded"
    assert [(tmp_path / f"ran.{n}").read_text() for n in (1, 2, 4)] == [
        "asecret\n",
        "2\n",
        "asecret\n",
    ]
    assert (3, "stopped") in [(each.frame, each.outcome) for each in job.attempts()]
    assert not any("secret" in each.text for each in job.history())

    job.edit(frames=range(4, 6), command=["sh", "-c", 'echo "$0" > ran.{frame}', "it's"])
    assert job.wait(60).state == "succeeded"
    assert (tmp_path / "ran.5").read_text() == "it's\n"


def test_an_edit_is_warned_of_the_mistakes_that_a_submission_is(studio):
    studio.submit("true")
    said = studio.cli("edit", "job", "--env", "PATH=$PATH:/opt", "--command", "x | tee log").stderr
    assert "env 'PATH' names itself" in said
    assert "pipeline that ends in `tee`" in said


def test_only_its_owner_or_an_admin_changes_what_a_job_runs(studio):
    job = studio.submit("true", user="ann")
    with (
        cuefarm.connect(config=studio.config_for("ann", "artist")) as ann,
        cuefarm.connect(config=studio.config_for("wes", "wrangler")) as wes,
    ):
        for fields in ({"command": "id"}, {"env": {"A": "b"}}, {"wrapper": "env"}):
            ann.job(job.id).edit(**fields)
            with pytest.raises(cuefarm.Error, match="of a job of ann"):
                wes.job(job.id).edit(**fields)
        with pytest.raises(cuefarm.Error, match="Ask an admin"):
            wes.service("s").set(wrapper="env")
        wes.job(job.id).edit(frames="1-2")


def test_the_options_of_submit_override_its_file(studio, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("{name: j, show: a, metadata: {k: v}, layers: [{name: l, command: 'true'}]}")
    studio.cli("submit", path, "--show", "b", "--max-gpus", "2", "--metadata", "more=w")
    job = studio.farm.job("j").info()
    assert (job.show, job.max_gpus, job.metadata) == ("b", 2, {"k": "v", "more": "w"})
