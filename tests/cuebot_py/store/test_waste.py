"""`cuefarm waste`, over attempts in a real database."""

import shlex
from dataclasses import replace
from datetime import date

import pytest

from cuebot_py.core.events import KillFrames, RemoveHost
from cuebot_py.store.waste import list_waste
from cuebot_py.store.writer import Writer
from cuefarm.model.agent_messages import Outcome, Usage
from tests.support.rig import Rig, inventory

HOUR = 3600


@pytest.fixture
def farm(database):
    (writer := Writer(database, "test")).lead()
    rig = Rig(writer, check=False)
    rig.join(cores=64, cards=[("Big One", 80)])
    rig.join("b", cards=[("Small One", 24)])
    rig.lock("b")

    def ran(name, duty, gib, hours=1, flags=(), **fields):
        """Runs one frame of a job, and leaves the others paused."""
        job = rig.submit("x {frame}", name=name, frames="1-50", **{"gpus": 1} | fields)
        rig.pause(job)
        rig.pass_time(hours * HOUR)
        seconds, mib = hours * HOUR, gib and gib * 1024
        rig.finish(usage=Usage(seconds, None, None, mib, flags, duty and duty * seconds))
        return job

    def waste(by="layer", since=None):
        with database.connect() as connection:
            return list_waste(connection, by, since)

    rig.ran, rig.waste = ran, waste
    return rig


def test_layers_are_ranked_each_with_the_command_that_mends_it(farm):
    idle = farm.ran("idle", 0.2, 10, hours=5)
    farm.ran("light", 0.95, 8, hours=2)
    farm.ran("cpu", 0, None, hours=3, flags=("unused_gpu",))
    farm.ran("full", 0.99, 70)
    farm.ran("unmeasured", None, None)
    rows = farm.waste()
    assert [(r.job, r.gpu_hours_booked, r.gpu_hours_wasted) for r in rows] == [
        ("idle", 5, 4),
        ("cpu", 3, 3),
        ("light", 2, pytest.approx(0.1)),
        ("full", 1, pytest.approx(0.01)),
    ]
    commands = [shlex.split(row.advice.split("`")[1]) for row in rows[:3]]
    assert commands[0] == ["cuefarm", "edit", idle[:8], "--layer", "main", "--gpu-share", "auto"]
    assert [each[5:] for each in commands[1:]] == [["--gpus", "0"], ["--gpu-model", "Small One"]]
    assert rows[3].advice is None


def test_advice_changes_once_it_is_taken_or_the_job_has_finished(farm):
    mended, over = (farm.ran(name, 0.2, 10) for name in ("mended", "over"))
    farm.edit(mended, gpu_share="auto")
    farm.wrangle(KillFrames, over)
    assert [row.advice and row.advice.partition(": ")[2] for row in farm.waste()] == [
        None,
        "next time, submit it with `--gpu-share auto`.",
    ]


def test_it_says_when_cores_would_run_out_first(farm):
    farm.ran("wide", 0.2, 10, cores=32)
    assert "has the cores for only 2 to a card" in farm.waste()[0].advice


def test_groups_add_up_and_name_their_worst_layer(farm):
    farm.ran("one", 0.5, 10, hours=2, user="ann", show="dune")
    farm.ran("two", 0.25, 10, hours=4, user="ann", show="moon")
    farm.ran("three", 0.5, 10, hours=24, user="bob", show="moon")
    bob, ann = farm.waste("user")
    assert (bob.user, ann.show, ann.job, ann.gpu_hours_wasted) == ("bob", None, None, 4)
    assert ann.advice.startswith("Layer 'main' of job 'two': It used 25%")
    by_show = [(row.show, row.gpu_hours_wasted) for row in farm.waste("show")]
    assert by_show == [("moon", 15), ("dune", 1)]
    assert [row.job for row in farm.waste("job", date(2030, 1, 2))] == ["three"]


def test_what_auto_has_saved_is_shown(farm):
    job = farm.ran("auto", 0.2, 10, gpus=None, gpu_share="auto")
    farm.pause(job, False)
    farm.pause(job)
    farm.pass_time(HOUR * 1.2)
    while farm.running:
        farm.finish(usage=Usage(HOUR * 1.2, max_gpu_memory_mib=10240, gpu_seconds=HOUR * 0.2))
    [row] = farm.waste()
    assert (row.gpu_hours_saved, row.advice) == (pytest.approx(6 - 1.2), None)
    farm.edit(job, gpus=1)
    assert farm.waste()[0].gpu_hours_saved == row.gpu_hours_saved


def test_what_a_stated_share_saved_is_not_put_down_to_auto(farm):
    job = farm.ran("stated", 0.2, 10, gpus=0.5)
    farm.pause(job, False)
    farm.pause(job)
    farm.pass_time(HOUR)
    while farm.running:
        farm.finish(usage=Usage(HOUR, max_gpu_memory_mib=10240, gpu_seconds=HOUR * 0.2))
    farm.edit(job, gpu_share="auto")
    assert farm.waste()[0].gpu_hours_saved == 0


def options(row):
    """The options of the command that a row advises, as fields for an edit."""
    words = shlex.split(row.advice.split("`")[1])[5:]
    pairs = zip(words[::2], words[1::2], strict=True)
    return {option[2:].replace("-", "_"): value for option, value in pairs}


@pytest.mark.parametrize(
    ("duty", "fields", "hosts"),
    [(0.2, {}, "aaaaab"), (0.2, {"gpu_share": "auto"}, "aaaaab"), (0.95, {}, "b")],
)
def test_advice_lowers_a_gpu_memory_that_would_defeat_it(farm, duty, fields, hosts):
    job = farm.ran("generous", duty, 10, gpu_memory="60G", **fields)
    farm.edit(job, **options(farm.waste()[0]))
    farm.lock("b", False)
    farm.pause(job, False)
    assert "".join(sorted(farm.hosts_used())) == hosts


@pytest.mark.parametrize(
    "fields", [{"gpus": 2}, {"tags": "fast"}, {"pool": "big"}, {"cores": 32}, {"gpus": 0.25}]
)
def test_a_smaller_card_is_not_advised_where_the_layer_would_not_fit(farm, fields):
    farm.join(cores=64, cards=[("Big One", 80)] * 2, tags=["fast"])
    farm.configure("big")
    farm.configure("a", "host", pool="big")
    farm.ran("busy", 1.9, 10, **fields)
    assert farm.waste()[0].advice is None


def test_a_card_that_was_removed_or_only_declared_is_not_advised(farm):
    farm.leave("b")
    farm.command(RemoveHost, "b")
    offering = inventory("c", cards=[("MI100", 32)])
    farm.join("c", offering=replace(offering, cards=(replace(offering.cards[0], declared=True),)))
    farm.lock("c")
    farm.ran("busy", 0.95, 10)
    assert farm.waste()[0].advice is None


def test_a_layer_is_not_sent_back_to_a_card_that_it_ran_out_of(farm):
    farm.lock("b", False)
    job = farm.submit("x {frame}", frames="1-50", gpu_share="auto")
    farm.pause(job)
    launches = dict(farm.running.values())
    usage = Usage(HOUR, max_gpu_memory_mib=1024, gpu_seconds=HOUR)
    farm.finish(launches["b"], Outcome.FAILED, out_of_gpu_memory=True, usage=usage)
    farm.finish(launches["a"], usage=usage)
    assert farm.waste()[0].advice is None


def test_frames_that_failed_before_they_opened_their_card_are_not_told_to_take_none(farm):
    farm.pause(farm.submit(gpus=1))
    farm.finish(outcome=Outcome.FAILED, usage=Usage(HOUR, flags=("unused_gpu",), gpu_seconds=0))
    assert farm.waste()[0].advice is None
