"""`cuefarm forecast`, `due` and the late alert, with real processes."""

from datetime import UTC, datetime, timedelta

import psutil
import pytest

import cuefarm
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::cuefarm.NoFrameWarning")


def shot(studio, name, frames, shot="sh010", **fields):
    job = cuefarm.Job(name, shot=shot, cwd=studio.folder, **fields)
    job.add_layer("main", "sleep 0.2", frames=frames, cores=8)
    return studio.farm.submit(job)


def seconds_to(moment):
    return (moment - datetime.now(UTC)).total_seconds()


def test_a_wrangler_learns_what_will_be_late_and_what_would_save_it(studio):
    studio.add_agent()
    shot(studio, "v1", "1-6").wait(60)
    assert "has finished" in studio.cli("forecast", "v1").stderr
    ahead = shot(studio, "ahead", "1-20000", priority=70)
    late = shot(studio, "v2", "1-100", due="+10m")
    shot(studio, "other", "1-5", shot="sh020")
    ahead.eat(frames="19001-20000")

    rows = {row["name"]: row for row in studio.json("forecast")}
    assert {"id", "finish_p50", "finish_p90", "due", "on_time"} <= rows["v2"].keys()
    assert (rows["v2"]["on_time"], rows["other"]["finish_p50"]) == (0, None)
    assert 1000 < seconds_to(datetime.fromisoformat(rows["v2"]["finish_p50"])) < 20_000
    assert "--priority 71` would save it" in studio.cli("forecast", "v2").stderr
    assert "saved" in studio.cli("forecast", "v2", "--priority", "71").stdout
    assert late.info().priority == 50

    until(lambda: late.info().late and late.info().expected_at)
    [alert] = [entry for entry in studio.farm.history() if entry.kind == "late"]
    assert (alert.job_id, "Other jobs" in alert.text) == (late.id, True)
    assert "queued, late" in studio.cli("jobs").stdout
    studio.cli("edit", "v2", "--due", "none")
    assert (late.info().due, late.info().late) == (None, False)

    assert "needs a job" in studio.cli("forecast", "--priority", "9", status=2).stderr
    assert "add_hosts" in studio.cli("forecast", "--add-hosts", "-1", status=2).stderr
    assert "no job 'v3'" in studio.cli("forecast", "v3", status=1).stderr
    ahead.kill()


def test_it_knows_an_owners_hours_and_outlives_its_own_process(studio):
    now = datetime.now().astimezone()
    start, end = (f"{now + timedelta(hours=hours):%H:%M}" for hours in (-1, 2))
    studio.add_agent("farm")
    shot(studio, "v1", "1-4").wait(60)
    studio.cli("host", "lock", "farm")
    studio.add_agent("desk", "--owner-hours", f"{start}-{end}")
    job = shot(studio, "v2", "1-4")
    assert seconds_to(studio.farm.forecast(job)[0].finish_p50) == pytest.approx(7200, abs=120)

    family = psutil.Process(studio.server.process.pid).children(recursive=True)
    workers = [each for each in family if "cuebot_py.forecast" in each.cmdline()]
    for each in workers:
        each.kill()
    psutil.wait_procs(workers, timeout=0)

    def answers():
        try:
            return studio.farm.forecast()
        except cuefarm.Error as error:  # if the server had yet to see its end
            assert "The forecast failed" in str(error)  # noqa: PT017
            return None

    assert workers
    assert until(answers)[0].id == job.id
