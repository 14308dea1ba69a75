"""Holds what a farm that has run out of work says against the frames' own record."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from rqd_py.keeper.platforms.linux.cgroups import Cgroup
from tests.soak.farm import DECLARED_HOST
from tests.soak.record import Parkings, Record
from tests.support.studio import processes_of
from tests.support.waiting import until

_STOPPED = "lost", "recalled"


def check(farm, jobs, faults):
    """Returns the run's figures, and how often each thing was put to the test."""
    studio = farm.studio
    stored = {(job.name, job.id, job.state) for job in studio.farm.jobs(all=True)}
    assert stored == {(name, job.id, "succeeded") for name, (job, _) in jobs.items()}
    until(lambda: {host.state for host in studio.farm.hosts()} == {"up"})
    until(lambda: not list(studio.folder.glob("agent-*/agent/spool/*")))
    studio.assert_nothing_booked()
    assert not processes_of(str(studio.folder)), "a frame's process is left"
    assert not list(farm.scratch.iterdir()), "a slot's folder is left"

    attempts = defaultdict(list)
    for name, (job, _) in jobs.items():
        for attempt in job.attempts():
            attempts[f"{name}/{attempt.frame}"].append(attempt)
    assert attempts.keys() == {
        f"{name}/{n + 1}" for name, (_, count) in jobs.items() for n in range(count)
    }
    record = Record(farm.record.read_text().splitlines(), dict(_parkings(attempts)))
    for frame, its_own in attempts.items():
        compare(record, frame, its_own, faults.explain)

    everything = [attempt for its_own in attempts.values() for attempt in its_own]
    figures = {
        "jobs": len(jobs),
        "frames": len(record.runs),
        "runs": sum(map(len, record.runs.values())),
        "lost": Counter(each.reason for each in everything if each.outcome == "lost"),
        "recalled": sum(each.outcome == "recalled" for each in everything),
        "held and retried": record.retried.total(),
        "slots": len(record.slots),
    }
    return figures, put_to_the_test(record, farm.drivers.values())


def compare(record, frame, attempts, explain_loss):
    """Holds what the farm says of a frame that is done against what the frame said."""
    runs, told = record.runs[frame], {attempt.number: attempt for attempt in attempts}
    outcomes = [attempt.outcome for attempt in attempts]
    said = [(each.host, each.outcome, each.reason, str(each.ended_at)) for each in attempts]
    where = f"{frame}: the farm has {said}, and the record {runs}"
    assert (outcomes.count("succeeded"), outcomes[-1]) == (1, "succeeded"), f"miscounted, {where}"
    assert runs.keys() <= told.keys(), f"an attempt ran that the farm does not know, {where}"
    for number, attempt in told.items():
        run = runs.get(number)
        assert not (run and run.end == "2"), f"its CUDA program failed, {where}"
        if attempt.outcome == "lost":
            assert explain_loss(attempt), f"lost for no good reason, {where}"
            assert not (run and attempt.reason == "it never started"), f"it did start, {where}"
        elif attempt.outcome == "recalled":
            assert _may_be_recalled(attempt, run), f"recalled for no good reason, {where}"
        else:
            code = {"succeeded": "0", "failed": "1"}.get(attempt.outcome)
            assert run, f"a result was made up, {where}"
            assert run.end == code, f"a result was made up, {where}"
        if run:
            booked = attempt.host, tuple(map(str, attempt.gpu_indices))
            assert (run.place.host, run.place.cards) == booked, f"it ran elsewhere, {where}"


def _may_be_recalled(attempt, run):
    """Returns whether an attempt that was to be parked had a reason to start again."""
    if "frames on declared cards" in attempt.reason:
        return attempt.host == DECLARED_HOST and bool(attempt.gpu_indices)
    if re.search("it failed (on the way|soon afterwards), with exit code 1$", attempt.reason):
        return bool(run and run.end == "1")
    return attempt.reason.endswith("it then waited for longer than it had run")


def _parkings(attempts):
    for frame, its_own in attempts.items():
        for attempt in its_own:
            log = path.read_text() if (path := Path(attempt.log_path)).exists() else ""
            if (found := Parkings.in_log(log, attempt.outcome in _STOPPED)).steps:
                yield (frame, attempt.number), found


def put_to_the_test(record, drivers):
    """Counts the cases without which some check would have passed for lack of anything to see."""
    done = [run for runs in record.runs.values() for run in runs.values() if run.end == "0"]
    slots = record.slots.values()
    counts = {
        "frames that filled a card": record.full_cards,
        "frames that shared a card as measured": record.measured_neighbours,
        "frames that went on after a wrangler's park": sum(run.was_kept_parked for run in done),
        "frames that went on after a rush job had their card": sum(
            "rush" in run.lent_to and not run.has_met_wrangler for run in done
        ),
        "CUDA programs that came back to their card": sum(
            call == "unlock" for driver in drivers for call, _ in driver.calls()
        ),
        "frames that took over a slot": sum(len(slot.runs[1:]) for slot in slots),
        "slots whose server was killed": sum(bool(slot.runs_when_killed) for slot in slots),
    }
    if trial := Cgroup.create(f"cuefarm-test-{os.getpid()}"):
        trial.remove()
        counts["frames that a launcher started"] = sum(run.way == "launched" for run in done)
    return counts
