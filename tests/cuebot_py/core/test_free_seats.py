"""How many seats a reading leaves for the farm."""

from cuebot_py.core.events import SeatsRead


def start(rig, per="frame", seats=10, hosts=("a",)):
    for host in hosts:
        rig.join(host, cores=8)
    rig.configure("nuke", "limit", seats=seats, per=per)
    rig.step(SeatsRead("nuke", None, trouble="has not answered yet"))
    return rig.submit("render {frame}", frames="1-50", limits="nuke")


def test_seats_that_were_just_given_are_not_given_again(rig):
    job = start(rig)
    assert not rig.running
    assert not rig.warnings
    for _ in range(2):  # the frames have yet to reach the licence server
        rig.step(SeatsRead("nuke", 3))
        assert len(rig.running) == 3
    [wait] = rig.why(job)
    assert "no seat left of the 3 that its licence server has for the farm" in wait.reason
    assert "limit set" not in wait.reason


def test_the_farms_own_seats_are_not_taken_for_an_artists(rig):
    start(rig)
    rig.step(SeatsRead("nuke", 3))
    rig.step(SeatsRead("nuke", 1, ("A.studio.lan", "a", "a", "a", "desk")))
    assert len(rig.running) == 4
    rig.pass_time(60)
    rig.step(SeatsRead("nuke", 1))
    assert len(rig.running) == 5
    rig.finish()
    assert len(rig.running) == 5


def test_the_limits_own_seats_still_bound_it_and_a_failure_stops_no_frame(rig):
    job = start(rig, seats=2)
    rig.step(SeatsRead("nuke", 99))
    assert len(rig.running) == 2
    rig.step(SeatsRead("nuke", None, trouble="took over 10 s"))
    rig.finish()
    assert (len(rig.running), rig.stops) == (1, [])
    assert "--free-seats command took over 10 s" in rig.why(job)[0].reason


def test_a_host_holds_one_seat_however_many_frames_it_has(rig):
    start(rig, per="host", hosts="abc")
    rig.step(SeatsRead("nuke", 1))
    [first] = set(rig.hosts_used())
    rig.step(SeatsRead("nuke", 1, (first,) * 8))
    assert len(set(rig.hosts_used())) == 2
