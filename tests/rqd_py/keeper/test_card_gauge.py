"""The arithmetic that divides a card's time and energy, on readings that the tests make up."""

import time

import pytest

from rqd_py.keeper.card_gauge import CardGauge, divide_work
from rqd_py.keeper.messages import CardSample, CardWork, Meter

A, B, OUTSIDER = 2**30, 2**30 + 1, 2**30 + 2
LAG = 1 / 6 - 0.1


class Card:
    """A card with two tenants, which started at the second 0."""

    def __init__(self):
        self.a, self.b = (CardGauge(Meter(claims={"x": 1000})) for _ in "ab")
        self.members = {self.a: {A}, self.b: {B}}

    def read(self, second, busy, weights, watts=None, on_card=(A, B), legible=True):
        processes = [[pid, 100] for pid in on_card]
        pairs = None if weights is None else [*map(list, weights.items())]
        divide_work(
            [CardWork("x", second + LAG, processes, legible, busy, pairs, watts)], self.members
        )

    def figures(self, name):
        return [getattr(gauge.meter, name) for gauge in self.members]


@pytest.fixture
def card(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: 0)
        return Card()


def test_samples_divide_the_cards_own_figure_and_an_outsider_keeps_its_part(card):
    card.read(2, 0.8, {A: 30, B: 10, OUTSIDER: 40}, watts=100)
    assert card.figures("gpu_seconds") == pytest.approx([0.6, 0.2])
    assert card.figures("gpu_joules") == pytest.approx([80, 40])
    assert card.figures("gpu_time_source") == ["process"] * 2


@pytest.mark.parametrize("weights", [None, {}])
def test_without_samples_the_frames_that_are_on_the_card_share_evenly(card, weights):
    card.read(1, 0.5, weights)
    card.read(2, 0.5, weights, on_card=[A])  # a reading lags, so this may still be B's work
    card.read(3, 0.5, weights, on_card=[A])
    assert card.figures("gpu_seconds") == pytest.approx([1, 0.5])
    assert card.figures("gpu_time_source") == ["card"] * 2


def test_a_process_that_has_ended_is_still_its_frames_and_the_last_moments_count(card):
    card.read(1, 1, {A: 100})
    card.members[card.a] = set()
    card.read(2, 0.5, {A: 50}, on_card=[B])
    card.a.finish(2.2)
    assert card.figures("gpu_seconds") == pytest.approx([1.6, 0])


def test_the_time_without_an_agent_counts_at_the_frames_mean(card):
    for second in range(1, 11):
        card.read(second, second % 2, {A: 100})
    card.read(100, 1, {A: 100})
    assert card.a.meter.gpu_seconds == pytest.approx(50)


def test_the_time_that_a_frame_was_parked_does_not_count(card):
    card.read(10, 1, {A: 100})
    card.a.skip(90)
    card.read(101, 1, {A: 100})
    assert card.a.meter.gpu_seconds == pytest.approx(11)


def test_nothing_is_claimed_where_the_drivers_pids_are_not_this_hosts(card):
    card.read(1, 1, {OUTSIDER: 100}, on_card=[OUTSIDER], legible=False)
    assert card.figures("gpu_seconds") == [None, None]


def test_an_older_agents_even_division_is_still_counted(card, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 2 + LAG)
    card.a.note_samples([CardSample("x", [[A, 100]], True, 0.25)], {A})
    assert (card.a.meter.gpu_seconds, card.a.meter.gpu_time_source) == (pytest.approx(0.5), "card")
