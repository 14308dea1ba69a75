"""The probe and its monitor, on the real binding and the fake library."""

import asyncio

import pytest

from cuefarm.link import CardOffer, CardReading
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


def indices(monitor):
    return [offer.index for offer in monitor.offers]


def test_a_card_is_offered_and_read(driver, poll):
    driver.cards[1] = nvml.Card("GPU-x", "A6000", 49140, 700, 300, 93, 68, 250)
    monitor = poll()
    assert monitor.offers[1] == CardOffer("GPU-x", 1, "A6000", 49140)
    assert monitor.readings["GPU-x"] == CardReading(93, 700, 68, 250)


def test_an_old_driver_is_read_through_the_older_calls(driver, poll):
    card = driver.cards[0]
    card.failures = dict.fromkeys(["memory_v2", "processes_v3"], nvml.NO_SUCH_FUNCTION)
    card.compute = {10: 500, 11: 600}
    monitor = poll()
    assert monitor.readings[card.uuid].memory_used_mib == card.reserved_mib
    assert monitor.process_memory_mib == card.compute


def test_what_a_card_cannot_tell_is_unknown_and_not_zero(driver, poll):
    card = driver.cards[0]
    card.failures = dict.fromkeys(["memory_v2", "memory_v1", "utilization"], nvml.NOT_SUPPORTED)
    card.failures["power_mw"] = nvml.UNKNOWN
    card.compute = {10: None}
    monitor = poll()
    assert monitor.readings[card.uuid] == CardReading(temperature_c=35)
    assert (indices(monitor), monitor.process_memory_mib) == ([0, 1], {})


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
    assert indices(poll()) == [1]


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
