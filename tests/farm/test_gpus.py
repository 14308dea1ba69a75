"""From the fake driver, through the real binding, to the listings."""

from types import SimpleNamespace

import pytest

from rqd_py.gpus import exercise
from tests.support import nvml
from tests.support.needs import need_real_cards
from tests.support.studio import gated
from tests.support.waiting import number_in, until

NOTE_CARDS = "echo $CUDA_VISIBLE_DEVICES > cards.{frame}; " + gated()


def cards_seen(studio, frame):
    number_in(studio.folder / f"pid.{frame}")
    return (studio.folder / f"cards.{frame}").read_text().strip().split(",")


def test_eight_cards_take_eight_frames_at_a_time_then_one_of_four(studio, make_driver):
    driver = make_driver(8)
    studio.add_agent(driver=driver)
    job = studio.submit(NOTE_CARDS, frames="1-9", gpus=1)
    seen = {frame: cards_seen(studio, frame) for frame in range(1, 9)}
    assert sorted(seen.values()) == [[card.uuid] for card in driver.cards]
    assert [frame.state for frame in job.frames()] == ["running"] * 8 + ["waiting"]
    assert [frame["gpus"] for frame in studio.json("frames", job.id)[:8]] == [*seen.values()]
    (studio.folder / "open.3").touch()
    assert cards_seen(studio, 9) == seen[3]

    wide = studio.submit(NOTE_CARDS, frames=10, gpus=4)
    (studio.folder / "open").touch()
    assert len(set(cards_seen(studio, 10))) == 4
    assert (job.wait(60).state, wide.wait(60).state) == ("succeeded", "succeeded")
    studio.assert_nothing_booked()


def test_a_cards_load_and_a_frames_gpu_memory_reach_the_listings(studio, make_driver):
    driver = make_driver(2)
    studio.add_agent(driver=driver)
    job = studio.submit("sleep 600 & echo $! > child; " + gated(), gpus=2)
    first, child = number_in(studio.folder / "pid.1"), number_in(studio.folder / "child")
    card = driver.cards[0]
    card.utilization, card.used_mib, card.temperature, card.power_w = 87, 9000, 71, 310
    card.compute, card.graphics = {first: 1024, child: 2048, 1: 5000}, {child: 2048}
    driver.cards[1].compute = {child: 1024}
    driver.apply()
    until(lambda: job.frames()[0].max_gpu_memory_mib and studio.farm.gpus()[0].power_w == 310)

    listed = studio.json("gpus")[0]
    assert (listed["utilization"], listed["memory_used_mib"]) == (87, 9000)
    assert (listed["share_booked"], listed["temperature_c"]) == (1, 71)
    row = studio.cli("gpus").stdout.splitlines()[1].split()
    assert row[-9:] == ["100%", "1", "exclusive", "87%", "24G", "8.7G", "71C", "310W", card.uuid]
    until(lambda: job.frames()[0].max_gpu_memory_mib == 4096)
    (studio.folder / "open").touch()
    job.wait(60)
    assert studio.json("frames", job.id)[0]["max_gpu_memory_mib"] == 4096
    assert " 4G " in studio.cli("frames", job.id).stdout


def test_one_failing_card_leaves_the_other_bookable_and_returns_by_itself(studio, make_driver):
    driver = make_driver(2)
    studio.add_agent(driver=driver)
    driver.cards[0].failures = {"any": nvml.UNKNOWN}
    driver.apply()
    until(lambda: "missing" in [gpu.state for gpu in studio.farm.gpus()])
    assert studio.run(["true"], gpus=1)[0].gpus == (driver.cards[1].uuid,)
    both = studio.submit(["true"], gpus=2)
    driver.cards[0].failures = {}
    driver.apply()
    assert both.wait(60).state == "succeeded"
    until(lambda: [gpu.temperature_c for gpu in studio.farm.gpus()] == [35, 35])


def test_pinning_follows_the_uuid_when_a_reboot_reorders_the_cards(studio, make_driver):
    driver = make_driver(2)
    driver.cards[1].memory_mib = 48 * 1024
    driver.apply()
    large = driver.cards[1].uuid
    agent = studio.add_agent(driver=driver)
    show_card = "echo $CUDA_VISIBLE_DEVICES $CUE_GPU_CORES"
    assert studio.run(show_card, gpu_memory="40G")[1] == [f"{large} 1"]
    agent.stop()
    driver.cards.reverse()
    driver.apply()
    agent.start()
    assert studio.run(show_card, gpu_memory="40G")[1] == [f"{large} 0"]
    assert len(studio.farm.gpus()) == 2


def test_declared_cards_are_shown_as_such_with_unknown_load(studio):
    studio.add_agent("a", "--gpus", "RTX 4090:24G*2,A6000:48G")
    assert studio.run("echo $CUDA_VISIBLE_DEVICES", gpu_memory="30G")[1] == ["2"]
    listed = [(g["model"], g["declared"], g["utilization"]) for g in studio.json("gpus")]
    assert listed == [("RTX 4090", True, None)] * 2 + [("A6000", True, None)]
    assert "declared" in studio.cli("gpus").stdout
    warning = studio.cli("run", "--gpu-memory", "80G", "--", "true").stderr
    assert "can never fit: it needs 80G on a card, and the largest has 48G" in warning
    assert "the largest has 48G" in studio.cli("why", "true").stdout


def test_a_host_without_a_driver_takes_cpu_frames(studio, make_driver):
    driver = make_driver(1)
    driver.failures = {"init": nvml.DRIVER_NOT_LOADED}
    driver.apply()
    studio.add_agent(driver=driver)
    assert (studio.run(["true"])[0].state, studio.farm.gpus()) == ("succeeded", [])


@pytest.fixture(params=["scripted", pytest.param("real", marks=pytest.mark.gpu)])
def any_driver(request, make_driver):
    if request.param == "real":
        return SimpleNamespace(env={}, listed=need_real_cards())
    driver = make_driver(2)
    return SimpleNamespace(env=driver.env, listed=[card.uuid for card in driver.cards])


def test_a_card_is_found_pinned_and_measured(any_driver, studio):
    studio.add_agent("a", *nvml.PASS_DRIVER, driver=any_driver)
    assert all(gpu.uuid in any_driver.listed for gpu in studio.farm.gpus())
    assert studio.run(exercise.command())[1][0] == "cards: none"

    job = studio.submit(exercise.command(mib=512, work=600), gpus=1)
    [uuid] = until(lambda: job.frames()[0].gpus)
    until(
        lambda: any(g.uuid == uuid and (g.memory_used_mib or 0) >= 512 for g in studio.farm.gpus())
    )
    until(lambda: f"\ncards: {uuid}\n" in "".join(job.log()))
    until(lambda: (job.frames()[0].max_gpu_memory_mib or 0) >= 512)
    until(lambda: (job.frames()[0].gpu_duty or 0) > 0.5)
