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
from cuefarm.model.capabilities import PROVIDED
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


def take_out(rig):
    rig.edit(*rig.farm.jobs, frames=2, tags="absent")


def rejoin(rig):
    rig.join(can=PROVIDED)


def rejoin_without_it(rig):
    rig.join(knows=[], can=PROVIDED)


def reboot(rig):
    rig.leave()
    rig.join(boot="second", knows=[], can=PROVIDED)


def succeed(rig):
    rig.finish()


def confirm(rig):
    rig.finish(outcome=Outcome.STOPPED)


def park(rig):
    rig.wrangle(events.ParkFrames, *rig.farm.jobs, frames="1")


def unpark(rig):
    rig.wrangle(events.UnparkFrames, *rig.farm.jobs)


def move(rig):
    rig.obey_moves()


# What happens to a running attempt, of which the last is the transition; then the frame's state.
LISTED = {
    ("running", "impose", "stopping"): ([kill], "running"),
    ("running", "recall", "stopping"): ([drain], "running"),
    ("running", "hold", "held"): ([fall_silent], "held"),
    ("running", "take_result", "ended"): ([succeed], "succeeded"),
    ("running", "lose", "ended"): ([remove], "held"),
    ("running", "abandon", "ended"): ([take_out], "waiting"),
    ("running", "lose_unstarted", "ended"): ([retire], "waiting"),
    ("running", "reconcile", "running"): ([rejoin_without_it], "running"),
    ("running", "reconcile", "ended"): ([reboot], "held"),
    ("stopping", "impose", "stopping"): ([kill, eat], "running"),
    ("stopping", "recall", "stopping"): ([kill, drain], "running"),
    ("stopping", "hold", "held"): ([drain, fall_silent], "held"),
    ("stopping", "take_result", "ended"): ([kill, eat, confirm], "eaten"),
    ("stopping", "lose", "ended"): ([kill, fall_silent], "dead"),
    ("stopping", "abandon", "ended"): ([kill, take_out], "waiting"),
    ("stopping", "lose_unstarted", "ended"): ([kill, retire], "dead"),
    ("stopping", "reconcile", "stopping"): ([kill, rejoin], "running"),
    ("stopping", "reconcile", "ended"): ([drain, rejoin_without_it], "waiting"),
    ("held", "impose", "ended"): ([fall_silent, eat], "eaten"),
    ("held", "recall", "held"): ([fall_silent, drain], "held"),
    ("held", "lose", "ended"): ([fall_silent, remove], "held"),
    ("held", "abandon", "ended"): ([fall_silent, take_out], "waiting"),
    ("held", "reconcile", "running"): ([fall_silent, rejoin], "running"),
    ("held", "reconcile", "stopping"): ([fall_silent, drain, rejoin], "running"),
    ("held", "reconcile", "ended"): ([fall_silent, reboot], "held"),
    ("running", "park", "parking"): ([park], "running"),
    ("parking", "confirm_move", "parked"): ([park, move], "running"),
    ("parked", "unpark", "unparking"): ([park, move, unpark], "running"),
    ("unparking", "confirm_move", "running"): ([park, move, unpark, move], "running"),
    ("unparking", "park", "parking"): ([park, move, unpark, park], "running"),
}
WAYS_TO = {"parking": [park], "parked": [park, move], "unparking": [park, move, unpark]}


def as_for(phase):
    """The rows that name running, with this phase in its place."""
    for row, (happenings, state) in list(LISTED.items())[:-5]:
        if "running" in row:
            same = [rejoin] if row == ("running", "reconcile", "running") else happenings
            key = tuple(phase if word == "running" else word for word in row)
            yield key, ([*WAYS_TO[phase], *same], state)


SCENARIOS = LISTED | {row: scenario for phase in WAYS_TO for row, scenario in as_for(phase)}


def test_the_table_and_the_scenarios_agree():
    assert [("-", "start", "running"), *LISTED] == TABLE


@pytest.mark.parametrize(("before", "function", "after"), SCENARIOS)
def test_a_transition_is_made_by_its_function_and_only_parking_or_the_end_frees_the_cores(
    rig, monkeypatch, before, function, after
):
    (*lead_up, last), frame_state = SCENARIOS[before, function, after]
    rejoin(rig)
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
    is_free = after in ("ended", "parked") or (before == "parked" and after != "unparking")
    assert attempt.host.millicores.booked == (0 if is_free else 1000)
    assert attempt.host.memory_mib.booked == (0 if after == "ended" else 256)
    assert (attempt.id in rig.stops) == (
        after == "stopping" or (function == "abandon" and before != "held")
    )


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
    pairs = list(itertools.product(happenings, repeat=2))
    parked_first = [(*way, *pair) for way in WAYS_TO.values() for pair in pairs]
    for sequence in [*itertools.product(happenings, repeat=3), *parked_first]:
        rig = Rig(check=False)
        rejoin(rig)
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
        and node.attr in ("verdict", "recall", "result", "ended_at", "parking")
    }
    assert writers == {"attempts.py"}
