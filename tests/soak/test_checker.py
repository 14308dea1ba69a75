"""Each of the soak's checks fails on a record that breaks its promise."""

from types import SimpleNamespace

import pytest

from tests.soak.checks import compare, put_to_the_test
from tests.soak.record import Parkings, Record

PARKED, GOES_ON = "[cuefarm] The frame is parked.", "[cuefarm] The frame goes on, after 1 s parked."
LOGS = {
    "parked/1": (f"step 0\nstep 1\nstep 2\n{PARKED}\n{GOES_ON}\nstep 3\nstep 4", False),
    "rush/9": (f"step 0\n{PARKED}\n{GOES_ON}", False),
    "ended/1": (f"step 0\nstep 1\nstep 2\n{PARKED}\nstep 3\nstep 4", True),
}
"""The logs of frames that were parked, each with whether it was then stopped."""
TO_STEP_2 = "start parked/1 1 0 a 0/1 forked; step parked/1 1 1; step parked/1 1 2"
SLOT = "setup s j a 0/1 100"
SERVED = f"{SLOT}; start j/1 1 0 a 0/1 s; end j/1 1 1 0"


def replay(lines):
    parkings = {(frame, 1): Parkings.in_log(*log) for frame, log in LOGS.items()}
    return Record(lines.split("; "), parkings)


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ("start j/1 1 0 a 0/0.75 forked; start j/2 1 0 a 1,0/0.5 launched", "overbooked"),
        ("start j/1 1 0 a /0 forked; end j/1 1 1 0; start j/1 1 0 a /0 forked", "started twice"),
        ("start held/1 1 0 a /0 forked; off a; start held/1 2 0 b /0 forked", "held frame ran tw"),
        ("start j/1 1 0 a /0 forked", "never ended"),
        ("start j/1 1 0 a /0 forked; off a; step j/1 1 1", "had ended"),
        ("start j/1 1", "garbled"),
        ("start auto/1 1 0 a 0/0.5 forked", "before any frame was measured"),
        # Parking.
        (f"{TO_STEP_2}; start j/1 1 0 a 0/1 forked; step parked/1 1 3", "overbooked"),
        (f"{TO_STEP_2}; step parked/1 1 3; start j/1 1 0 a 0/1 forked", "overbooked"),
        (f"{TO_STEP_2}; parked parked/1 1; step parked/1 1 3", "parked frame made progress"),
        (f"{TO_STEP_2}; parked parked/1 1; end parked/1 1 3 0", "parked frame made progress"),
        ("start j/1 1 0 a 0/1 forked; parked j/1 1", "was not frozen"),
        ("start rush/9 1 0 a 0/1 forked", "rush frame was parked"),
        # Slots.
        (f"{SERVED}; teardown s", "left running"),
        (f"{SERVED}; gone s", "no teardown"),
        (f"{SERVED}; killed s; gone s", "no teardown"),
        (f"keeper a 90; {SERVED}; keeper b 101; gone s; keeper a 102", "no teardown"),
        (f"{SERVED}; teardown s; teardown s", "torn down twice"),
        (f"{SLOT}; start j/1 1 0 a 0/1 s; teardown s", "under its frame"),
        (f"{SERVED}; start k/1 1 0 a 0/0.5 forked; teardown s", "did not wait for a teardown"),
        (f"{SERVED}; teardown s; start j/2 1 0 a 0/1 s", "was torn down"),
        (f"{SERVED}; gone s; start j/2 1 0 a 0/1 s", "closed slot"),
        (f"{SERVED}; start k/1 1 0 a 0/1 s", "another's slot"),
        (f"{SERVED}; start j/2 1 0 a 1/1 s", "another's slot"),
        (f"{SLOT}; start j/1 1 0 a 0/1 s; start j/2 1 0 a 0/1 s", "one slot at once"),
        (f"{SLOT}; start j/1 1 0 a 0/1 s; end j/1 1 1 1; start j/2 1 0 a 0/1 s", "that failed"),
        (
            f"{SERVED}; killed s; start j/2 1 0 a 0/1 s; end j/2 1 1 0; start j/3 1 0 a 0/1 s",
            "without its server",
        ),
    ],
)
def test_the_checker_notices_a_broken_promise(record, complaint):
    with pytest.raises(AssertionError, match=complaint):
        replay(record)


def test_a_parked_frame_lends_its_card_and_may_be_thawed_to_be_stopped():
    rush = "start rush/1 1 0 a 0/1 forked"
    record = replay(f"{TO_STEP_2}; {rush}; end rush/1 1 1 0; step parked/1 1 3; end parked/1 1 4 0")
    assert record.runs["parked/1"][1].lent_to == {"rush"}
    stopped = f"{TO_STEP_2}; {rush}; step parked/1 1 3; end parked/1 1 4 stopped; end rush/1 1 1 0"
    assert replay(stopped.replace("parked/", "ended/")).runs["ended/1"][1].end == "stopped"


def test_a_run_of_plain_frames_puts_nothing_to_the_test():
    record = replay("start j/1 1 0 a 0/0.5 forked; end j/1 1 1 0")
    assert set(put_to_the_test(record, drivers=[]).values()) == {0}


@pytest.mark.parametrize(
    ("first_end", "outcome", "reason", "complaint"),
    [
        ("0", "succeeded", None, "miscounted"),
        ("0", "failed", None, "made up"),
        ("2", "failed", None, "CUDA program failed"),
        ("stopped", "lost", "its host was silent", "lost for no good reason"),
        ("stopped", "lost", "it never started", "it did start"),
        ("stopped", "recalled", "the driver did not answer", "recalled for no good reason"),
        ("stopped", "recalled", "frames on declared cards", "recalled for no good reason"),
        ("0", "recalled", "it failed on the way, with exit code 1", "recalled for no good reason"),
    ],
)
def test_the_checker_notices_a_wrong_account_of_a_frame(first_end, outcome, reason, complaint):
    first, second = (f"start j/1 {n} 0 a 0/1 forked; end j/1 {n} 1" for n in (1, 2))
    record = replay(f"{first} {first_end}; {second} 0")
    alike = {"host": "a", "gpu_indices": (0,), "ended_at": None}
    attempts = [
        SimpleNamespace(number=1, outcome=outcome, reason=reason, **alike),
        SimpleNamespace(number=2, outcome="succeeded", reason=None, **alike),
    ]
    with pytest.raises(AssertionError, match=complaint):
        compare(record, "j/1", attempts, lambda lost: lost.reason == "it never started")
