"""The probe and its monitor, on the real binding and the fake library."""

import asyncio

import pytest

from cuefarm.model.agent_messages import CardOffer, CardReading
from cuefarm.model.needs import FAR
from rqd_py.gpus.monitor import Monitor
from tests.support import nvml


@pytest.fixture
def driver(make_driver, monkeypatch):
    made = make_driver(2)
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    return made


@pytest.fixture
def poll(driver):
    monitor = Monitor(call_seconds=5)
    with asyncio.Runner() as runner:

        def apply_and_poll():
            driver.apply()
            runner.run(monitor.poll())
            return monitor

        yield apply_and_poll
        runner.run(monitor.close())


def offers(monitor):
    return [offer for device in monitor.devices.values() for offer in device.offers]


def indices(monitor):
    return [offer.index for offer in offers(monitor)]


def test_a_card_is_offered_and_read(driver, poll):
    driver.cards[1] = nvml.Card("GPU-x", "A6000", 49140, 700, 300, 93, 68, 250)
    monitor = poll()
    assert offers(monitor)[1] == CardOffer(
        "GPU-x", 1, "A6000", 49140, distances=(FAR, 0), reserved_mib=300
    )
    assert monitor.readings["GPU-x"] == CardReading(93, 700, 68, 250)


def test_an_old_driver_is_read_through_the_older_calls(driver, poll):
    card = driver.cards[0]
    card.failures = dict.fromkeys(["memory_v2", "processes_v3"], nvml.NO_SUCH_FUNCTION)
    card.compute = {10: 500, 11: 600}
    monitor = poll()
    assert monitor.readings[card.uuid].memory_used_mib == card.reserved_mib
    assert monitor.processes[card.uuid] == card.compute


def test_what_a_card_cannot_tell_is_unknown_and_not_zero(driver, poll):
    card = driver.cards[0]
    card.failures = dict.fromkeys(["memory_v2", "memory_v1", "utilization"], nvml.NOT_SUPPORTED)
    card.failures["power_mw"] = nvml.UNKNOWN
    card.compute = {10: None}
    monitor = poll()
    assert monitor.readings[card.uuid] == CardReading(temperature_c=35)
    assert (indices(monitor), monitor.processes[card.uuid]) == ([0, 1], {10: None})


def test_one_failure_of_the_whole_driver_drops_no_card(driver, poll):
    poll()
    driver.failures = {"any": nvml.UNKNOWN}
    monitor = poll()
    assert (indices(monitor), monitor.readings) == ([0, 1], {})
    driver.failures = {}
    assert len(poll().readings) == 2


def test_a_lost_card_goes_at_once_and_alone(driver, poll):
    poll()
    driver.cards[0].failures = {"any": nvml.GPU_LOST}
    monitor = poll()
    assert (indices(monitor), list(monitor.faults)) == ([1], [driver.cards[0].uuid])


def test_a_card_that_hangs_hides_no_other(driver, poll):
    driver.cards[0].failures = {"utilization": nvml.HANG}
    assert indices(poll()) == [1]
    driver.cards[1].utilization = 50
    assert poll().readings[driver.cards[1].uuid].utilization == 50


def test_a_driver_that_awaits_a_reboot_offers_nothing_and_says_so(driver, poll, caplog):
    driver.failures = {"init": nvml.VERSION_MISMATCH}
    assert indices(poll()) == []
    assert "mismatch" in caplog.text
    driver.failures = {}
    assert indices(poll()) == [0, 1]


def test_only_a_serious_xid_is_a_fault_and_each_has_a_new_text(driver, poll):
    poll()
    driver.xids += [(0, 13), (0, 31), (0, 109), (1, 43), (1, 48)]
    [(uuid, first)] = poll().faults.items()
    assert (uuid, first[:6]) == (driver.cards[1].uuid, "Xid 48")
    assert poll().faults[uuid] == first
    driver.xids.append((1, 48))
    assert poll().faults[uuid] != first


@pytest.mark.parametrize("xid", [46, 110, 136, 155, 156, 158])
def test_an_xid_that_calls_for_a_reset_is_a_fault(driver, poll, xid):
    poll()
    driver.xids.append((0, xid))
    assert poll().faults[driver.cards[0].uuid].startswith(f"Xid {xid} ")


def test_the_xid_of_a_card_that_fell_off_the_bus_is_still_told(driver, poll):
    poll()
    driver.cards[0].failures = {"any": nvml.GPU_LOST}
    driver.xids.append((0, 79))
    assert poll().faults[driver.cards[0].uuid].startswith("Xid 79")


@pytest.mark.parametrize(("key", "words"), [("ecc", "ECC errors"), ("remap_failed", "remapped")])
def test_bad_memory_is_a_fault(driver, poll, key, words):
    driver.cards[0].more[key] = 0
    assert poll().faults == {}
    driver.cards[0].more[key] = 1
    assert words in poll().faults[driver.cards[0].uuid]


def test_links_are_graded_from_nvlink_to_another_socket(make_driver, driver, poll):
    driver.cards = make_driver(5, "five").cards
    levels = {1: nvml.SYSTEM, 2: nvml.SWITCH, 3: nvml.NUMA_NODE, 4: nvml.SYSTEM}
    driver.wire(lambda a, b: levels[max(a, b)], nvlinks=[(0, 1)])
    assert offers(poll())[0].distances == (0, 0, 1, 2, FAR)


def test_mig_instances_are_offered_in_place_of_their_card_and_share_its_faults(driver, poll):
    small, large = nvml.Card("MIG-a", "MIG 1g.10gb", 9728), nvml.Card("MIG-b", "MIG 3g.40gb", 40192)
    driver.cards[0].instances, driver.cards[1].instances = [small, None, large], []
    driver.cards[0].more["ecc"] = 1
    monitor = poll()
    listed = [(offer.uuid, offer.index, offer.memory_mib, offer.mig) for offer in offers(monitor)]
    assert listed == [("MIG-a", 0, 9728, True), ("MIG-b", 0, 40192, True)]
    assert (set(monitor.faults), "no instance" in monitor.troubles[1]) == ({"MIG-a", "MIG-b"}, True)


def test_a_cards_compute_mode_is_respected(driver, poll):
    driver.cards[0].more["compute_mode"] = nvml.PROHIBITED
    driver.cards[1].more["compute_mode"] = nvml.EXCLUSIVE_PROCESS
    assert [(offer.index, offer.shareable) for offer in offers(poll())] == [(1, False)]


def test_processes_under_mps_are_listed_too(driver, poll):
    driver.cards[0].mps = {12: 300}
    assert poll().processes[driver.cards[0].uuid] == {12: 300}
