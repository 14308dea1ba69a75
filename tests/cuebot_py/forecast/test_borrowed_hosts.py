import pytest

from tests.support.borrowing import provider


def test_the_forecast_counts_on_hosts_that_are_on_their_way_or_will_be_asked_for(rig):
    rig.provide(provider(max_hosts=2, cores=1))
    rig.join(cores=1, memory_gib=16)
    rig.timed(100, frames="1-80", pool="cloud")
    for waited, on_their_way in ((0, 0), (50, 2)):
        assert len(rig.answer()) == on_their_way
        rig.pass_time(waited)
        found = rig.foresee()["job"]
        assert rig.left(found.finish_p50) == pytest.approx(120 - waited + 4000, rel=0.15)
        assert "counts on hosts that are yet to join pool 'cloud'" in found.note
        rig.tick()


def test_it_waits_as_long_for_a_host_as_the_last_one_took(rig):
    rig.provide(provider(max_hosts=1, cores=1))
    rig.submit(name="first")
    rig.tick()
    rig.answer()
    rig.pass_time(500)
    rig.join("cloud-1", cores=1)
    rig.finish()
    rig.pass_time(61)
    rig.answer("stop")
    rig.timed(10)
    assert rig.left(rig.foresee()["job"].finish_p50) == pytest.approx(510, abs=5)


def test_it_does_not_count_on_a_provider_that_fails(rig):
    rig.provide()
    rig.join(cores=1)
    rig.timed(pool="cloud")
    rig.tick()
    rig.answer(trouble="its start command ended with status 1")
    assert rig.foresee()["job"].stuck
