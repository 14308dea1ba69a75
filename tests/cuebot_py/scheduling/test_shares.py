import heapq
import random
from collections import Counter

import pytest

import cuefarm
from tests.support.rig import Rig

ENDLESS = "1-100000"


class Night:
    """Frames take 30 to 90 seconds."""

    def __init__(self, hosts):
        self.rig = Rig(check=False)
        for number in range(hosts):
            self.rig.join(f"h{number}", cores=32, cards=[24] * 8)
        self.clock, self._ends, self._seen, self._rng = 0, [], 0, random.Random(0)

    def run(self, seconds, until=lambda: False):
        """Returns each show's percentage of the GPU time."""
        rig, booked, stop = self.rig, Counter(), self.clock + seconds
        while self.clock < stop and not until():
            for launch in rig.launched[self._seen :]:
                heapq.heappush(
                    self._ends, (self.clock + self._rng.uniform(30, 90), launch.attempt_id)
                )
            self._seen = len(rig.launched)
            self.clock += 5
            rig.pass_time(5)
            while self._ends and self._ends[0][0] <= self.clock:
                if running := rig.running.get(heapq.heappop(self._ends)[1]):
                    rig.finish(running[1])
            rig.obey_stops()
            booked += rig.count("CUE_SHOW")
        return {show: 100 * count / booked.total() for show, count in booked.items()}


@pytest.mark.parametrize("sizes", [(24, 16), (6, 4)], ids=["the whole farm", "a part of it"])
def test_two_shows_keep_to_sixty_and_forty_and_either_alone_takes_the_farm(sizes):
    night = Night(hosts=5)
    rig, jobs = night.rig, {}
    for show, gpus in zip("ab", sizes, strict=True):
        rig.share(show, gpus=gpus)
    # The smaller show has the head start, more jobs and the higher priority.
    jobs["b"] = [rig.submit(show="b", frames=ENDLESS, gpus=1, priority=99) for _ in range(3)]
    assert rig.count("CUE_SHOW") == {"b": 40}
    jobs["a"] = [rig.submit(show="a", frames=ENDLESS, gpus=1)]
    night.run(100)
    for _ in range(5):
        assert night.run(100)["a"] == pytest.approx(60, abs=3)
    for job in jobs["b"]:
        rig.pause(job)
    night.run(100)
    assert rig.count("CUE_SHOW") == {"a": 40}


@pytest.mark.parametrize("priority", [10, 50, 90])
def test_an_eight_gpu_frame_starts_in_bounded_time_under_a_stream_of_small_ones(priority):
    night = Night(hosts=3)
    rig = night.rig
    rig.configure("farm", "farm", reserve_after="2m")
    small = rig.submit(name="small", frames=ENDLESS, gpus=1)
    large = rig.submit(name="large", gpus=8, priority=priority)
    night.run(130)
    assert "is being cleared for it" in rig.why(large)[0].reason
    assert "reserved for a frame of job 'large'" in rig.why(small)[0].reason
    night.run(100, until=lambda: rig.count("CUE_JOB")["large"])
    assert (rig.count("CUE_JOB"), rig.stops) == ({"small": 16, "large": 1}, [])


def test_no_host_is_reserved_for_a_frame_that_only_waits_its_turn(rig):
    rig.join(cards=[24] * 2)
    rig.submit(frames=ENDLESS, gpus=1, priority=90)
    low = rig.submit(gpus=1)
    for _ in range(4):
        rig.pass_time(600)
        rig.finish()
    assert (rig.states(low), rig.engine.scheduler.reservations.by_row) == (["waiting"], {})


def test_a_reservation_ends_with_the_job_that_it_was_for(rig):
    rig.join(cores=4)
    rig.submit(frames=ENDLESS)
    large = rig.submit(cores=4)
    for _ in range(2):
        rig.pass_time(400)
        rig.finish()
    assert len(rig.running) == 3
    rig.pause(large)
    assert len(rig.running) == 4


def test_within_a_show_priority_decides_and_equals_share_evenly(rig):
    for name, priority in [("low", 10), ("x", 50), ("y", 50)]:
        rig.submit(name=name, priority=priority, frames=ENDLESS)
    rig.join(cores=6)
    assert rig.count("CUE_JOB") == {"x": 3, "y": 3}


def test_a_guarantee_is_for_its_pool_and_its_resource(rig):
    rig.configure("gpu")
    rig.share("a", "gpu", gpus=3)
    rig.share("b", cores=5)
    for show in "ab":
        rig.submit(name=f"{show}-gpu", show=show, frames=ENDLESS, gpus=1)
        rig.submit(name=f"{show}-cpu", show=show, frames=ENDLESS, pool="default")
    rig.join("g", cores=4, cards=[24] * 3, pool="gpu")
    rig.join("c", cores=5)
    assert rig.count("CUE_JOB") == {"a-gpu": 3, "b-cpu": 5}


@pytest.mark.parametrize(
    ("hold", "named", "lift"),
    [
        ({"max_cores": 12}, "the job has booked 12 cores against max_cores 12", "max_cores"),
        ({"max_gpus": 12}, "the job has booked 12 GPUs against max_gpus 12", "max_gpus"),
        ({"show": "capped"}, "show 'capped' has booked 12 GPUs against max_gpus 12", None),
        ({"limits": "nuke"}, "limit 'nuke' has no seat left of its 12", None),
    ],
)
def test_when_only_twelve_of_thirty_hosts_work_the_cap_is_named(hold, named, lift):
    rig = Rig(check=False)
    rig.share("capped", max_gpus=12)
    rig.configure("nuke", "limit", seats=12)
    for number in range(30):
        rig.join(f"h{number}", cores=1, cards=[24])
    job = rig.submit(frames="1-1000", gpus=1, **hold)
    assert (len(rig.running), named in rig.why(job)[0].reason) == (12, True)
    rig.finish()
    assert len(rig.running) == 12
    rig.edit(job, **{lift or "max_cores": None})
    rig.share("capped", max_gpus=None)
    rig.configure("nuke", "limit", seats=100)
    assert len(rig.running) == 30


def test_a_per_host_licence_with_one_seat_fills_one_host_and_no_other(rig):
    rig.configure("nuke", "limit", seats=1, per="host")
    rig.configure(policy="spread")
    for host in "ab":
        rig.join(host, cores=4)
    for _ in range(2):
        rig.submit(frames="1-3", limits="nuke")
    assert rig.hosts_used() == ["a"] * 4


@pytest.mark.parametrize("hold", [{"max_gpus": 0}, {"show": "capped"}, {"limits": "none-left"}])
def test_no_cores_are_kept_for_gpu_work_that_is_held_back(rig, hold):
    rig.share("capped", max_gpus=0)
    rig.configure("none-left", "limit", seats=0)
    rig.join(cores=4, cards=[24])
    rig.submit(gpus=1, cores=4, **hold)
    rig.submit(frames="1-4")
    assert len(rig.running) == 4


def test_a_show_is_made_on_first_use_unless_the_admin_says_not(rig):
    rig.submit(show="dune")
    rig.configure("farm", "farm", new_shows=False)
    rig.submit(show="dune")
    with pytest.raises(cuefarm.NotFound, match="Did you mean 'dune'"):
        rig.submit(show="dnue")


def borrow_the_farm(rig, preempt=True):
    """Show b takes four cards, a minute apart."""
    rig.configure(preempt=preempt)
    rig.share("a", gpus=2)
    rig.share("b", gpus=1)
    rig.join(cards=[24] * 4)
    for _ in range(4):
        job = rig.submit(show="b", gpus=1, retries=0)
        rig.pass_time(60)
    return job


def test_nothing_is_preempted_by_default(rig):
    borrow_the_farm(rig, preempt=None)
    rig.submit(show="a", gpus=1, rush=True)
    rig.pass_time(1)
    assert rig.stops == []


def test_a_show_takes_back_its_guarantee_and_no_more_from_the_youngest_frames(rig):
    youngest = borrow_the_farm(rig)
    rig.submit(show="a", gpus=1, frames="1-9")
    for _ in range(4):
        rig.pass_time(1)
        rig.obey_stops()
    assert rig.stops == [launch.attempt_id for launch in rig.launched[3:1:-1]]
    assert (rig.count("CUE_SHOW"), rig.states(youngest)) == ({"a": 2, "b": 2}, ["waiting"])


def test_a_rush_job_takes_all_that_is_borrowed_and_leaves_each_guarantee(rig):
    borrow_the_farm(rig)
    rig.submit(show="c", gpus=1, frames="1-9", rush=True)
    for _ in range(6):
        rig.pass_time(1)
        rig.obey_stops()
    assert rig.count("CUE_SHOW") == {"c": 3, "b": 1}


def test_nothing_is_stopped_for_a_frame_that_would_still_not_fit(rig):
    borrow_the_farm(rig)
    rig.submit(show="c", gpus=4, rush=True)
    rig.pass_time(1)
    assert rig.stops == []


def test_only_the_frames_that_are_in_the_way_are_preempted(rig):
    rig.configure(preempt=True)
    rig.join(cards=[48, 24])
    rig.submit(gpu_memory="40G")
    rig.pass_time(60)
    rig.submit(gpus=1)
    rig.submit()
    rig.submit(gpu_memory="40G", rush=True)
    rig.pass_time(1)
    assert rig.stops == [rig.launched[0].attempt_id]


@pytest.mark.parametrize("bound", [{"limits": "seats"}, {"limits": "hosts"}, {"show": "capped"}])
def test_a_large_frame_is_not_starved_of_a_licence_or_of_room_under_a_ceiling(bound):
    night = Night(hosts=2)
    rig = night.rig
    rig.configure("farm", "farm", reserve_after="1m")
    rig.configure("seats", "limit", seats=12)
    rig.configure("hosts", "limit", seats=1, per="host")
    rig.share("capped", max_gpus=12)
    rig.submit(frames=ENDLESS, gpus=1, priority=90, **bound)
    rig.submit(name="large", gpus=8, **bound)
    night.run(300, until=lambda: rig.count("CUE_JOB")["large"])
    assert rig.count("CUE_JOB")["large"] == 1


def test_no_host_is_drained_for_a_frame_that_only_lacks_a_licence(rig):
    rig.configure("nuke", "limit", seats=1)
    rig.join(cores=8)
    rig.submit(limits="nuke")
    rig.submit(frames=ENDLESS)
    rig.submit(cores=4, limits="nuke")
    for _ in range(3):
        rig.pass_time(400)
        rig.finish(rig.launched[-1])
    assert len(rig.running) == 8


def test_a_frame_that_a_host_was_drained_for_is_not_then_preempted():
    night = Night(hosts=1)
    rig = night.rig
    rig.configure("farm", "farm", reserve_after="1m")
    rig.configure(preempt=True)
    rig.share("a", gpus=2)
    rig.submit(show="a", frames=ENDLESS, gpus=1)
    large = rig.submit(show="b", gpus=8)
    night.run(300)
    assert (rig.states(large), rig.stops) == (["succeeded"], [])


def test_a_rush_job_waits_for_no_drain(rig):
    rig.join(cores=4)
    rig.submit(frames=ENDLESS)
    rig.submit(cores=4)
    for _ in range(2):
        rig.pass_time(400)
        rig.finish()
    assert (len(rig.running), rig.states(rig.submit(rush=True))) == (3, ["running"])


@pytest.mark.parametrize(
    ("share", "needs"),
    [({"cores": 2}, {"cores": "all"}), ({"gpus": 1}, {"gpu_share": "memory", "gpu_memory": "20G"})],
)
def test_frames_of_a_whole_host_or_of_memory_alone_count_for_what_they_take(rig, share, needs):
    rig.configure(preempt=True)
    rig.share("a", **share)
    for host in "xyz":
        rig.join(host, cores=2, cards=[24])
    rig.submit(show="b", frames=ENDLESS, gpus=1, cores=2)
    rig.submit(show="a", frames=ENDLESS, **needs)
    for _ in range(3):
        rig.pass_time(1)
        rig.obey_stops()
    assert (rig.count("CUE_SHOW"), len(rig.stops)) == ({"a": 1, "b": 2}, 1)


def test_a_large_frame_that_is_mostly_borrowed_can_be_taken_back(rig):
    rig.configure(preempt=True)
    rig.share("a", gpus=7)
    rig.share("b", gpus=1)
    rig.join(cards=[24] * 8)
    rig.submit(show="b", gpus=8)
    rig.submit(show="a", gpus=1, frames=ENDLESS)
    rig.pass_time(1)
    rig.obey_stops()
    assert rig.count("CUE_SHOW") == {"a": 8}


def test_nothing_is_stopped_for_a_frame_that_only_headroom_keeps_off(rig):
    rig.configure(preempt=True)
    rig.share("a", cores=4)
    rig.join(cores=8, cards=[24])
    rig.submit(cores=5)
    rig.submit(gpus=1, cores=4)
    job = rig.submit(show="a")
    rig.pass_time(1)
    assert (rig.states(job), rig.stops) == (["running"], [])


def test_headroom_is_given_up_once_a_jobs_cap_holds_its_gpu_frame_back(rig):
    rig.join("a", cores=8, cards=[24])
    rig.submit(cores=5)
    job = cuefarm.Job("capped", max_cores=4)
    job.add_layer("gpu", "x", gpus=1, cores=4)
    job.add_layer("cpu", "x", frames="1-2", tags="t")
    rig.submit(job=job)
    other = rig.submit(cores=2)
    rig.join("b", cores=1, tags=["t"])
    assert rig.states(other) == ["running"]
