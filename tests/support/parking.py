"""What the tests of parking with real processes share."""

import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from rqd_py.gpus import exercise
from tests.support.studio import processes_of
from tests.support.waiting import until

MIB = 64
ONLY_ONCE = "test $CUE_ATTEMPT = 1 || exit 0; "


def on_card(mib=MIB):
    """A shell line that works on its card until the test makes `open`, then checks its memory."""
    return shlex.join(exercise.command(mib=mib, until="open"))


def log_of(job):
    return "".join(job.log()) if job.attempts() else ""


def await_line(job, text, times=1):
    until(lambda: log_of(job).count(text) >= times)


def start_on_card(studio, folder, command=None, processes=1, **layer):
    """Submits a GPU frame with no retry, and waits until its processes have their memory."""
    command = ONLY_ONCE + (command or on_card())
    job = studio.submit(command, cwd=folder, retries=0, **{"gpus": 1} | layer)
    await_line(job, "allocated:", processes)
    return job


def park(job):
    job.park()
    until(lambda: job.frames()[0].parked)


def unpark(job):
    before = log_of(job).count("The frame goes on")
    job.unpark()
    await_line(job, "The frame goes on", before + 1)


def script(driver, **values):
    """Changes the first card."""
    for name, value in values.items():
        setattr(driver.cards[0], name, value)
    driver.apply()


def await_call(driver, name, after=0):
    until(lambda: name in (call for call, _ in driver.calls()[after:]))


def assert_ran_once_intact(studio, job, processes=1):
    assert job.wait(60).state == "succeeded"
    assert [attempt.outcome for attempt in job.attempts()] == ["succeeded"]
    assert log_of(job).count("memory: intact") == processes
    assert_nothing_left(studio)


def assert_fell_back(studio, job, words):
    """For a frame with no retry, whose second attempt succeeds at once."""
    until(lambda: job.attempts()[0].outcome)
    job.unpark()
    assert job.wait(60).state == "succeeded"
    first, _ = job.attempts()
    assert (first.outcome, words in first.reason) == ("recalled", True), first.reason
    assert [words in entry.text for entry in job.history() if entry.kind == "parking"] == [True]
    assert_nothing_left(studio)


def assert_nothing_left(studio):
    assert processes_of(str(studio.folder)) == []
    studio.assert_nothing_booked()


@contextmanager
def hasty_keeper(studio, driver=None, **limits):
    """Starts the keeper that the next agent will find, with some of its time limits cut short.

    Each is named by its module and its name, as in `parking__ROOM_SECONDS`.
    """
    (folder := studio.folder / f"agent-{len(studio.agents)}" / "agent").mkdir(parents=True)
    modules = ", ".join(name.partition("__")[0] for name in limits)
    lines = ["import pathlib, sys", f"from rqd_py.keeper import __main__, {modules}"]
    lines += [f"{name.replace('__', '._')} = {seconds}" for name, seconds in limits.items()]
    lines += ["__main__.main(pathlib.Path(sys.argv[2]))"]
    command = [sys.executable, "-c", "\n".join(lines), "rqd_py.keeper", folder]
    env = studio.env | (driver.env if driver else {})
    with subprocess.Popen(command, env=env, start_new_session=True) as keeper:
        try:
            until((folder / "keeper.sock").exists)
            yield
        finally:
            for agent in studio.agents.values():
                agent.stop()
            for process in processes_of(str(folder)):
                with suppress(psutil.NoSuchProcess):  # it ended with one that was killed before it
                    process.kill()
            keeper.kill()
