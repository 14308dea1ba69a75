from cuefarm.model.agent_messages import CardOffer, CardReading
from rqd_py.card_watch import CardWatch
from rqd_py.gpus.monitor import Device, Monitor
from rqd_py.gpus.tenants import Occupancy, eviction, flags_of, intruders_on, unbooked_mib
from rqd_py.keeper.messages import Meter


def card(used, legible=True):
    return Occupancy("x", 0, 1000, used, legible)


def tenants(**booked_and_used):
    return {
        id: Meter(claims={"x": booked}, on_cards={"x": used} if used else {})
        for id, (booked, used) in booked_and_used.items()
    }


def test_the_furthest_over_goes_and_not_the_largest():
    found = eviction(card(980), tenants(large=(600, 650), small=(100, 280)))
    assert (found.attempt_id, found.used_mib) == ("small", 280)


def test_a_tight_card_is_short_once_a_neighbour_could_not_get_what_it_booked():
    assert eviction(card(920), tenants(a=(500, 820), b=(100, 100))) is None
    assert eviction(card(920), tenants(a=(500, 820), b=(500, 100))).attempt_id == "a"


def test_nobody_goes_who_is_alone_or_within_their_booking_or_while_another_is_leaving():
    assert eviction(card(1000), tenants(a=(100, 1000))) is None
    assert eviction(card(1000), tenants(a=(400, 400), b=(400, 400))) is None
    both = tenants(a=(100, 500), b=(100, 500))
    both["a"].ending = True
    assert eviction(card(1000), both) is None


def test_a_parked_frame_is_owed_nothing_and_its_mps_server_is_no_intruder():
    both = tenants(running=(500, 820), parked=(500, 66))
    both["parked"].parked = True
    assert (eviction(card(920), both), intruders_on(card(920), both)) == (None, ())


def test_memory_whose_owner_is_unknown_is_put_down_to_the_bookings_first():
    assert unbooked_mib(card(500), tenants(a=(400, 0))) == 500
    assert unbooked_mib(card(500, legible=False), tenants(a=(400, 0))) == 100


def test_a_frame_is_not_called_idle_on_too_few_looks():
    meter = Meter(claims={"x": 1}, samples={"x": 2})
    assert flags_of(meter, ended=True) == ()
    meter.samples["x"] = 3
    assert (flags_of(meter, ended=True), flags_of(meter, ended=False)) == (("unused_gpu",), ())


def test_memory_that_a_frame_has_just_left_behind_costs_no_neighbour_its_place():
    monitor = Monitor()
    monitor.devices["x"] = Device("x", 0, [CardOffer("x", 0, "RTX", 1000)])
    monitor.readings["x"] = CardReading(memory_used_mib=990)
    watch, all_three = CardWatch(monitor), tenants(a=(250, 200), b=(250, 260), c=(250, 530))
    watch.samples(())
    assert [each.attempt_id for each in watch.review(all_three)] == ["c"]
    del all_three["c"]
    assert watch.review(all_three) == []


def test_the_drivers_reserve_is_not_free_memory():
    monitor = Monitor()
    monitor.devices["x"] = Device("x", 0, [CardOffer("x", 0, "RTX", 1000, reserved_mib=100)])
    monitor.readings["x"] = CardReading(memory_used_mib=880)
    (watch := CardWatch(monitor)).samples(())
    assert [each.attempt_id for each in watch.review(tenants(a=(250, 250), b=(250, 630)))] == ["b"]
