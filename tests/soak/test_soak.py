"""Random faults against a real farm, which meanwhile shares cards, parks frames and keeps slots."""

import json
import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.soak.checks import check
from tests.soak.farm import SoakedFarm
from tests.soak.faults import Faults
from tests.soak.wrangler import Wrangler, dealt
from tests.support.waiting import until

_BYTES_BETWEEN_FAULTS = 6000
"""The record grows by so much before the next fault, so that each meets a farm that is at work."""
_MOST_ROUNDS = 4
_FAULTS_PER_FURTHER_ROUND = 4


class Soak:
    def __init__(self, farm, seed):
        rng = random.Random(seed)
        self.struck = Counter()
        self._farm, self._wrangler = farm, Wrangler(farm, random.Random(seed))
        self._faults = Faults(farm, rng)
        self._due = dealt(rng, self._faults.all)

    def run(self, least_frames, least_faults):
        """Strikes until both totals are reached, lets the work run out, and checks the farm."""
        is_over = threading.Event()

        def work():
            while not is_over.wait(0.2):
                self._wrangler.work()

        with ThreadPoolExecutor() as threads:
            working = threads.submit(work)
            try:
                while not working.done() and (
                    self.struck.total() < least_faults or self._wrangler.frames < least_frames
                ):
                    self._strike(working)
            finally:
                is_over.set()
                working.result()
        until(lambda: self._farm.leader() and not self._wrangler.finish())
        return check(self._farm, self._wrangler.jobs, self._faults)

    def _strike(self, working):
        record = self._farm.record
        enough = record.stat().st_size + _BYTES_BETWEEN_FAULTS
        (fault := next(self._due))()
        self.struck[fault.__name__] += 1
        self._farm.leader()
        until(lambda: working.done() or record.stat().st_size > enough)


@pytest.mark.parametrize(
    ("frames", "faults"),
    [
        pytest.param(500, 14, marks=[pytest.mark.e2e, pytest.mark.timeout(360)]),
        pytest.param(20_000, 200, marks=pytest.mark.soak),
    ],
)
def test_the_promises_hold_through_random_faults(tmp_path, nvml_library, capsys, frames, faults):
    seed = int(os.environ.get("SOAK_SEED", 1))
    with ExitStack() as stack:
        soak = Soak(SoakedFarm(stack, tmp_path, nvml_library), seed)
        # Timing decides what a short run meets, so one that has missed something goes on.
        for more in range(_MOST_ROUNDS):
            figures, tested = soak.run(frames, faults + more * _FAULTS_PER_FURTHER_ROUND)
            if all(tested.values()):
                break
    with capsys.disabled():
        struck = {"faults": soak.struck.total(), **soak.struck}
        print(json.dumps({"seed": seed, "rounds": more + 1} | figures | tested | struck, indent=2))
    assert [what for what, count in tested.items() if not count] == [], "never put to the test"
    assert figures["frames"] >= frames
