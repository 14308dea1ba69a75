import asyncio
import itertools

from cuebot_py.dispatch.arrivals import Arrivals


def taken_after(step_seconds, calls, turns=1):
    """Returns how many calls get in before the next step, if each takes so many turns."""
    arrivals, taken = Arrivals(), []

    async def take_calls():
        for call in calls:
            arrivals.note()
            taken.append(call)
            for _ in range(turns):
                await asyncio.sleep(0)

    async def between_steps():
        taking = asyncio.create_task(take_calls())
        await arrivals.let_in(step_seconds)
        taking.cancel()
        return len(taken)

    return asyncio.run(between_steps())


def test_all_the_calls_that_wait_get_in_after_a_long_step():
    assert taken_after(3600, range(5000)) == 5000


def test_a_short_step_is_followed_by_one_turn_of_the_loop():
    assert taken_after(0.001, range(5000)) == 1


def test_calls_that_never_stop_do_not_stop_the_steps():
    assert taken_after(0.05, itertools.count()) >= 1


def test_calls_get_in_although_each_needs_two_turns_that_outlast_a_lull(monkeypatch):
    monkeypatch.setattr("cuebot_py.dispatch.arrivals._LULL_SECONDS", 0)
    assert taken_after(3600, range(100), turns=2) == 100
