"""A scenario for each row of the table of transitions in attempts.py."""

import ast
import itertools
import re
from contextlib import suppress

import pytest

from cuebot_py.core import attempts, events
from cuebot_py.core.attempts import phase_of
from cuefarm.errors import Error
from cuefarm.model.agent_messages import Outcome
from tests.support.paths import ROOT
from tests.support.rig import Rig

TABLE = re.findall(r"^    ([a-z-]+) +(\w+) +(\w+) +[A-Z]", attempts.__doc__, re.MULTILINE)


def kill(rig):
    rig.wrangle(events.KillFrames, *rig.farm.jobs)


def eat(rig):
    rig.wrangle(events.EatFrames, *rig.farm.jobs, frames="1")


def drain(rig):
    rig.command(events.LockHost, "a", True, True)


def fall_silent(rig):
    rig.leave()
    rig.pass_time(3600)


def remove(rig):
    rig.leave()
    rig.command(events.RemoveHost, "a")


def retire(rig):
    rig.step(events.HostReported(rig.stream_ids["a"], leaving=True))


def rejoin(rig):
    rig.join()


def rejoin_without_it(rig):
    rig.join(knows=[])


def reboot(rig):
    rig.leave()
    rig.join(boot="second", knows=[])


def succeed(rig):
    rig.finish()


def confirm(rig):
    rig.finish(outcome=Outcome.STOPPED)


# What happens to a running attempt, of which the last is the transition; then the frame's state.
SCENARIOS = {
    ("running", "impose", "stopping"): ([kill], "running"),
    ("running", "recall", "stopping"): ([drain], "running"),
    ("running", "hold", "held"): ([fall_silent], "held"),
    ("running", "take_result", "ended"): ([succeed], "succeeded"),
    ("running", "lose", "ended"): ([remove], "held"),
    ("running", "lose_unstarted", "ended"): ([retire], "waiting"),
    ("running", "reconcile", "running"): ([rejoin_without_it], "running"),
    ("running", "reconcile", "ended"): ([reboot], "held"),
    ("stopping", "impose", "stopping"): ([kill, eat], "running"),
    ("stopping", "recall", "stopping"): ([kill, drain], "running"),
    ("stopping", "hold", "held"): ([drain, fall_silent], "held"),
    ("stopping", "take_result", "ended"): ([kill, eat, confirm], "eaten"),
    ("stopping", "lose", "ended"): ([kill, fall_silent], "dead"),
    ("stopping", "lose_unstarted", "ended"): ([kill, retire], "dead"),
    ("stopping", "reconcile", "stopping"): ([kill, rejoin], "running"),
    ("stopping", "reconcile", "ended"): ([drain, rejoin_without_it], "waiting"),
    ("held", "impose", "ended"): ([fall_silent, eat], "eaten"),
    ("held", "recall", "held"): ([fall_silent, drain], "held"),
    ("held", "lose", "ended"): ([fall_silent, remove], "held"),
    ("held", "reconcile", "running"): ([fall_silent, rejoin], "running"),
    ("held", "reconcile", "stopping"): ([fall_silent, drain, rejoin], "running"),
    ("held", "reconcile", "ended"): ([fall_silent, reboot], "held"),
}


def test_the_table_and_the_scenarios_agree():
    assert [("-", "start", "running"), *SCENARIOS] == TABLE


@pytest.mark.parametrize(("before", "function", "after"), SCENARIOS)
def test_a_transition_is_made_by_its_function_and_only_the_end_frees_the_booking(
    rig, monkeypatch, before, function, after
):
    (*lead_up, last), frame_state = SCENARIOS[before, function, after]
    rig.join()
    job = rig.submit(on_lost="hold")
    [attempt] = rig.farm.attempts.values()
    for happen in lead_up:
        happen(rig)
    assert phase_of(attempt).name.lower() == before

    real, calls = getattr(attempts, function), []
    monkeypatch.setattr(attempts, function, lambda *given: calls.append(real(*given)))
    rig.stops.clear()
    last(rig)
    assert calls
    assert (phase_of(attempt).name.lower(), rig.states(job)) == (after, [frame_state])
    assert attempt.host.millicores.booked == (0 if after == "ended" else 1000)
    assert (attempt.id in rig.stops) == (after == "stopping")


def test_no_three_happenings_make_a_transition_that_the_table_lacks(monkeypatch):
    seen, calls = set(), []

    def watch(name):
        real = getattr(attempts, name)

        def watched(*given):
            before = phase_of(attempt).name.lower()
            calls.append(name)
            real(*given)
            calls.pop()
            if not calls and before != "ended":
                seen.add((before, name, phase_of(attempt).name.lower()))

        return watched

    happenings = {happen for listed, _ in SCENARIOS.values() for happen in listed}
    for sequence in itertools.product(happenings, repeat=3):
        rig = Rig(check=False)
        rig.join()
        rig.submit(on_lost="hold")
        [attempt] = rig.farm.attempts.values()
        with monkeypatch.context() as patch, suppress(Error, StopIteration):
            for name in {name for _, name, _ in SCENARIOS}:
                patch.setattr(attempts, name, watch(name))
            for happen in itertools.takewhile(lambda _, a=attempt: not a.result, sequence):
                happen(rig)
    assert seen == {*SCENARIOS}


def test_no_other_module_changes_the_fields_that_make_an_attempts_phase():
    writers = {
        path.name
        for path in (ROOT / "cuebot_py").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr in ("verdict", "recall", "result", "ended_at")
    }
    assert writers == {"attempts.py"}
