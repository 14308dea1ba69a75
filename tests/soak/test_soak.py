"""Random faults against a real farm: two dispatchers, four agents, and PostgreSQL."""

import itertools
import json
import os
import random
import subprocess
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

import cuefarm
from tests.soak.faults import Faults
from tests.soak.record import FRAME, compare, replay
from tests.support.namespaces import Box
from tests.support.postgres import Postgres, url_of
from tests.support.relay import Relay
from tests.support.studio import Studio, processes_of
from tests.support.waiting import until

NEEDS = [{}, {"gpus": 1}, {"gpus": 2}, {"gpus": 0.5}, {"gpus": 0.25}, {"gpus": 0.25}]
JOBS_AT_ONCE = 6


class SoakedFarm:
    def __init__(self, stack, folder):
        self.postgres = stack.enter_context(Postgres())
        self.relay = stack.enter_context(Relay(self.postgres.port))
        may_mount = subprocess.run(["unshare", "--mount", "true"]).returncode == 0
        boxes = [stack.enter_context(Box()) if may_mount else None for _ in range(4)]
        env = {"CUEFARM_DATABASE": url_of(self.relay.port)}
        self.studio = studio = stack.enter_context(Studio(folder, env=env))
        studio.add_standby()
        studio.farm.configure(lost_after="10s")
        for name, box in zip("abcd", boxes, strict=True):
            options = ["--gpus", "RTX:24G*4", "--cores", "10", "--pass-env", "SOAK_HOST"]
            options += ["--kill-grace", "30", "--report-interval", "2"]
            wrapper = box.enter if box else ()
            agent = studio.add_agent(name, *options, env={"SOAK_HOST": name}, wrapper=wrapper)
            agent.name, agent.box = name, box
        self.jobs, self.held = {}, set()

    def note(self, *words):
        with (self.studio.folder / "record").open("a") as record:
            record.write(" ".join(words) + "\n")

    def leader(self, other_than=None):
        def found():
            for server in self.studio.servers:
                if server.process.poll() is not None:  # it started while PostgreSQL was away
                    assert "Cannot use the database" in server.output().splitlines()[-1]
                    server.start()
                with suppress(cuefarm.Unreachable):
                    if server is not other_than:
                        cuefarm.connect(server.address, self.studio.token, timeout=0.3).close()
                        return server
            return None

        return until(found)

    def submit(self, rng):
        name, holds = f"job{len(self.jobs)}", rng.random() < 0.15
        seconds = rng.choice([0.02, 0.2, 0.5, 1, 10 if holds else 0.05])
        job = cuefarm.Job(name, cwd=self.studio.folder, env={"SECONDS_EACH": seconds})
        frames, on_lost = 4 if seconds > 1 else rng.randint(20, 80), "hold" if holds else "requeue"
        job.add_layer(
            "main", FRAME, frames=f"1-{frames}", retries=1, on_lost=on_lost, **rng.choice(NEEDS)
        )
        self.jobs[name] = self.studio.farm.submit(job), frames
        self.held |= {name} if holds else set()

    def wrangle(self):
        """Returns how many jobs are unfinished."""
        unfinished = self.studio.farm.jobs()
        for job in (self.jobs[info.name][0] for info in unfinished if info.frames["held"]):
            up = {host.name for host in self.studio.farm.hosts() if host.state == "up"}
            # A host that is down may yet bring the result.
            for frame in (
                f for f in job.frames() if f.state == "held" and f.reason and f.host in up
            ):
                self.note("retry", f"{job.name}/{frame.frame}")
                job.retry(frames=frame.frame)
        return len(unfinished)


def soak(folder, seed, least_frames, least_faults):
    rng, done = random.Random(seed), []
    is_over = threading.Event()

    def work(rng):
        while not is_over.wait(0.2):
            for _ in range(JOBS_AT_ONCE - farm.wrangle()):
                farm.submit(rng)

    with ExitStack() as stack:
        farm = SoakedFarm(stack, folder)
        working = stack.enter_context(ThreadPoolExecutor()).submit(work, random.Random(seed))
        stack.callback(is_over.set)
        faults = Faults(farm, rng)
        for fault in itertools.chain.from_iterable(
            rng.sample(faults.all, len(faults.all)) for _ in itertools.count()
        ):
            if working.done():
                break
            before = _size(folder / "record")
            fault()
            done.append(fault.__name__)
            farm.leader()
            # So that each fault meets a farm that is at work.
            until(lambda n=before: working.done() or _size(folder / "record") > n + 2000)
            submitted = sum(frames for _, frames in list(farm.jobs.values()))
            if len(done) >= least_faults and submitted >= least_frames:
                break
        is_over.set()
        working.result()
        until(lambda: farm.leader() and not farm.wrangle())
        return check(farm, faults) | {"faults": len(done), **Counter(done)}


def _size(path):
    return path.stat().st_size if path.exists() else 0


def check(farm, faults):
    studio = farm.studio
    stored = {(job.name, job.id, job.state) for job in studio.farm.jobs(all=True)}
    assert stored == {(name, job.id, "succeeded") for name, (job, _) in farm.jobs.items()}
    until(lambda: {host.state for host in studio.farm.hosts()} == {"up"})
    until(lambda: not list(studio.folder.glob("agent-*/agent/spool/*")))
    studio.assert_nothing_booked()
    assert not processes_of(str(studio.folder)), "a frame's process is left"

    record = replay((studio.folder / "record").read_text().splitlines(), farm.held)
    losses = Counter()
    for name, (job, count) in farm.jobs.items():
        attempts = defaultdict(list)
        for attempt in job.attempts():
            attempts[attempt.frame].append(attempt)
            if attempt.outcome == "lost":
                assert faults.explain(attempt), f"lost for no good reason: {attempt}"
                losses[attempt.reason] += 1
        assert list(attempts) == list(range(1, count + 1))
        for frame, its_own in attempts.items():
            compare(record, f"{name}/{frame}", its_own)
    assert record.most_on_a_card == 1, "no card was ever full, so nothing was put to the test"
    return {
        "jobs": len(farm.jobs),
        "frames": len(record.runs),
        "runs": sum(map(len, record.runs.values())),
        "lost": dict(losses),
        "held and retried": record.retried.total(),
    }


@pytest.mark.parametrize(
    ("frames", "faults"),
    [
        pytest.param(500, 13, marks=pytest.mark.e2e),
        pytest.param(20_000, 200, marks=pytest.mark.soak),
    ],
)
def test_the_promises_hold_through_random_faults(tmp_path, capsys, frames, faults):
    seed = int(os.environ.get("SOAK_SEED", 1))
    figures = soak(tmp_path, seed, frames, faults)
    with capsys.disabled():
        print(json.dumps({"seed": seed} | figures, indent=2))
    assert (figures["frames"] >= frames, figures["faults"] >= faults) == (True, True)


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ("start j/1 1 a 0/0.75; start j/2 1 a 1,0/0.5", "overbooked"),
        ("start j/1 1 a /0; end j/1 1 a 0; start j/1 1 a /0", "started twice"),
        ("start held/1 1 a /0; off a; start held/1 2 b /0", "held frame ran twice"),
        ("start j/1 1 a /0", "never ended"),
    ],
)
def test_the_checker_notices_a_broken_promise(record, complaint):
    with pytest.raises(AssertionError, match=complaint):
        replay(record.split("; "), {"held"})
