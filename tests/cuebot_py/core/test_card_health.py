from dataclasses import replace

import pytest

import cuefarm
from cuebot_py.core.events import ClearGpu, HostReported, LockGpu
from cuefarm.model.agent_messages import Outcome, Result
from tests.support.rig import inventory

CARDS = {"cards": [24, 24]}
BROKEN = CARDS | {"faults": {"GPU-a-0": "Xid 79"}}


def test_a_faulty_card_is_quarantined_alone_and_its_frames_run_again_for_free(rig):
    rig.join(**CARDS)
    job = rig.submit(frames="1-3", gpus=0.5, retries=0)
    rig.offer("a", **BROKEN)
    first, second, _ = rig.launched
    assert rig.stops == [first.attempt_id, second.attempt_id]
    assert len(rig.launched) == 3, "nothing runs again until it is known to be gone"
    rig.finish(first, Outcome.STOPPED)
    rig.finish(second, Outcome.FAILED)
    assert (rig.visible_cards(), rig.states(job)) == (
        ["GPU-a-1"] * 2,
        ["running", "waiting", "running"],
    )
    assert "Xid 79" in rig.store.rows("attempts")[0]["reason"]


def test_a_failure_that_is_reported_with_the_fault_is_free_too(rig):
    stream_id = rig.join(**CARDS)
    job = rig.submit(gpus=1, retries=0)
    result = Result(rig.launched[0].attempt_id, Outcome.FAILED)
    rig.step(HostReported(stream_id, (result,), inventory("a", **BROKEN)))
    assert rig.states(job) == ["running"]


def test_a_quarantine_outlasts_restarts_until_it_is_cleared_and_a_new_fault_starts_another(rig):
    rig.join(**BROKEN)
    job = rig.submit(gpus=2)
    rig.restart()
    rig.join(**CARDS)
    assert "locked or quarantined" in rig.why(job)[0].reason
    rig.offer("a", **BROKEN)
    rig.command(ClearGpu, "GPU-a-0")
    rig.restart()
    rig.join(**BROKEN)
    assert (rig.states(job), rig.stops) == (["running"], [])
    rig.offer("a", **CARDS, faults={"GPU-a-0": "Xid 48"})
    assert len(rig.stops) == 1


def test_a_stop_for_a_bad_card_is_sent_again_after_a_restart(rig):
    rig.join(**CARDS)
    rig.submit(gpus=1)
    rig.offer("a", **BROKEN)
    rig.restart()
    rig.join(**CARDS)
    assert rig.stops == [rig.launched[0].attempt_id] * 2


def test_a_lock_follows_the_uuid_when_cards_change_order_or_host(rig):
    offering = inventory("a", **CARDS)
    rig.join(offering=offering)
    rig.command(LockGpu, "GPU-a-0", True)
    swapped = tuple(replace(card, index=1 - card.index) for card in offering.cards)
    rig.leave("a")
    rig.join("b", offering=replace(offering, cards=swapped))
    rig.submit(frames="1-2", gpus=1)
    assert rig.visible_cards() == ["GPU-a-1"]


def test_clearing_a_card_that_is_only_locked_says_so(rig):
    rig.join(**CARDS)
    rig.command(LockGpu, "GPU-a-0", True)
    with pytest.raises(cuefarm.Refused, match="unlock it"):
        rig.command(ClearGpu, "GPU-a-0")
