import pytest

import cuefarm
from cuebot_py.core.events import DeleteSettings, KillFrames


def booking(rig, **layer):
    """Cores, GiB, cards and their share."""
    rig.submit(**layer)
    env = rig.launched[-1].env
    rig.finish()
    figures = (
        env["CUE_THREADS"],
        int(env["CUE_MEMORY"]) >> 20,
        env["CUE_GPUS"],
        env["CUE_GPU_SHARE"],
    )
    return tuple(map(float, figures))


@pytest.fixture
def farm(rig):
    rig.join(cores=32, memory_gib=256, cards=[24] * 4)
    rig.configure("whole", "service", cores=4, memory="32G", gpus=1)
    rig.configure("third", "service", cores=1, memory="8G", gpus=0.33)
    return rig


@pytest.mark.parametrize(
    ("layer", "booked"),
    [
        ({"service": "whole"}, (4, 32, 1, 1)),
        ({"service": "whole", "units": 3}, (12, 96, 3, 1)),
        ({"service": "whole", "units": 2, "memory": "10G"}, (8, 10, 2, 1)),
        ({"service": "whole", "gpus": 0}, (4, 32, 0, 0)),
        ({"service": "whole", "gpus": 0.5}, (4, 32, 1, 0.5)),
        ({"service": "whole", "units": 2, "gpu_share": 0.5}, (8, 64, 2, 0.5)),
        ({"service": "whole", "cores": "all"}, (32, 256, 1, 1)),
        ({"service": "third", "units": 2}, (2, 16, 1, 0.66)),
        ({"service": "third", "units": 3}, (3, 24, 1, 1)),
        ({"service": "third", "units": 6}, (6, 48, 2, 1)),
        ({"service": "third", "units": 4, "gpu_share": 0.1}, (4, 32, 1, 0.1)),
        ({"service": "third", "gpus": 1}, (1, 8, 1, 1)),
    ],
)
def test_a_layer_takes_units_of_a_service_and_overrides_any_field(farm, layer, booked):
    assert booking(farm, **layer) == booked


@pytest.mark.parametrize(
    ("layer", "problem"),
    [
        ({"service": "hole"}, "Did you mean 'whole'"),
        ({"service": "third", "units": 4}, "4 units make 1.32 cards"),
        ({"service": "whole", "units": 100}, "gpus 100"),
        ({"pool": "gpu"}, "There is no pool 'gpu'"),
    ],
)
def test_a_layer_that_cannot_be_resolved_is_refused_and_nothing_is_stored(farm, layer, problem):
    with pytest.raises(cuefarm.Error, match=problem):
        farm.submit(**layer)
    assert farm.store.rows("jobs") == []


def test_a_submitted_job_keeps_what_its_service_was(farm):
    farm.submit(service="whole", units=4, frames="1-2")
    farm.command(DeleteSettings, "service", "whole")
    farm.restart()
    farm.join(cores=32, memory_gib=256, cards=[24] * 4)
    farm.finish()
    assert farm.launched[1].env["CUE_GPUS"] == "4"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"policy": "spred"}, "Did you mean 'spread'"),
        ({"slice": 3}, "Did you mean 'slices'"),
        ({"slices": 33}, "whole number from 1 to 32"),
        ({"card_memory": 20}, "no unit"),
        ({"risk_margin": "nan"}, "from 0 to 100"),
        ({"prometheus": "file:///etc/passwd"}, "not a plain URL"),
        ({"prometheus": "http://ann:secret@monitor"}, "not a plain URL"),
    ],
)
def test_a_wrong_setting_changes_nothing(rig, settings, problem):
    with pytest.raises(cuefarm.InvalidInput, match=problem):
        rig.configure(max_tenants=2, **settings)
    assert rig.farm.pools["default"].max_tenants == 16


def test_a_pool_is_not_deleted_while_anything_needs_it(rig):
    rig.join(pool="gpu")
    job = rig.submit(pool="gpu", gpus=1)
    for problem, cure in [
        ("Job 'job' waits", lambda: rig.wrangle(KillFrames, job)),
        ("Host a is in", rig.join),
    ]:
        with pytest.raises(cuefarm.Refused, match=problem):
            rig.command(DeleteSettings, "pool", "gpu")
        cure()
    rig.command(DeleteSettings, "pool", "gpu")
    assert list(rig.farm.pools) == ["default"]


@pytest.mark.parametrize("first", [{"gpus": 1}, {}])
def test_one_card_and_nine_cores_run_two_frames_of_four_with_or_without_the_card(rig, first):
    rig.join(cores=9, cards=[24])
    rig.submit(cores=4, **first)
    rig.submit(cores=4, frames="1-2")
    assert len(rig.running) == 2


def test_cpu_frames_fill_a_gpu_host_but_do_not_starve_gpu_work_that_comes_later(rig):
    rig.join(cores=64, cards=[24, 24])
    cpu = rig.submit(frames="1-1000", priority=90)
    assert len(rig.running) == 64
    gpu = rig.submit(frames="1-3", gpus=1, cores=8, priority=10)
    for _ in range(7):
        rig.finish()
    assert "kept for idle cards" in rig.why(cpu)[0].reason
    for _ in range(9):
        rig.finish()
    assert rig.states(gpu) == ["running", "running", "waiting"]
    rig.finish()
    assert rig.launched[-1].env["CUE_JOB_ID"] == cpu


def test_memory_is_left_for_idle_cards_too_and_given_back_when_the_gpu_work_goes(rig):
    rig.join(cores=64, memory_gib=32, cards=[24])
    rig.submit(frames="1-100", memory="8G", priority=90)
    gpu = rig.submit(gpus=1, memory="20G")
    rig.finish()
    assert len(rig.running) == 3
    rig.pause(gpu)
    assert len(rig.running) == 4


def test_a_host_is_given_back_when_the_gpu_work_starts_elsewhere(rig):
    rig.join("a", cores=4, cards=[24])
    rig.submit(frames="1-5", cores=1, priority=90)
    rig.submit(gpus=1, cores=4)
    rig.finish()
    assert rig.hosts_used() == ["a"] * 3
    rig.join("b", cores=4, cards=[24])
    assert sorted(rig.hosts_used()) == ["a", "a", "a", "a", "b"]


@pytest.mark.parametrize(
    "needs", [{"gpu_memory": "80G"}, {"gpus": 1, "cores": 9}, {"gpus": 1, "tags": "x"}]
)
def test_nothing_is_left_for_gpu_work_that_the_host_could_not_run(rig, needs):
    rig.join(cores=8, cards=[24])
    rig.submit(**needs)
    rig.submit(frames="1-8")
    assert len(rig.running) == 8


def test_nothing_is_left_for_gpu_frames_that_could_not_run_beside_those_that_do(rig):
    rig.join(cores=12, cards=[24, 24])
    rig.submit(frames="1-9", gpus=1, cores=8)
    assert rig.states(rig.submit(cores=4)) == ["running"]


def test_one_gpu_frame_holds_back_one_host(rig):
    for host in "abc":
        rig.join(host, cores=4, cards=[24])
    rig.submit(frames="1-99", priority=99)
    rig.submit(gpus=1, cores=4, priority=1)
    for host in "abcabc":
        rig.finish(next(launch for on, launch in rig.running.values() if on == host))
    assert len(rig.running) == 10
