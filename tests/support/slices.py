"""Hosts `a` and `b` have a card each, in three slices, with one taken. Load decides the next."""

from tests.support.studio import gated
from tests.support.waiting import until


def take_a_slice_of_each(studio):
    studio.cli("pool", "set", "default", "--slices", "3")
    for host in "ab":
        studio.submit(gated(), gpus=1 / 3, tags=host)
    assert [gpu.share_booked for gpu in studio.farm.gpus()] == [0.333, 0.333]


def check_slices_follow_the_load(studio, set_loads, source):
    def seen(idle):
        a, b = gpus = studio.farm.gpus()
        lead = b.load - a.load if idle == "a" else a.load - b.load
        return {gpu.load_source for gpu in gpus} == {source} and lead > 10

    for idle, busy in ["ab", "ba"]:
        set_loads({idle: 10, busy: 80})
        until(lambda idle=idle: seen(idle))
        for policy in (None, "risk-balance"):
            studio.farm.pool("default").set(policy=policy)
            assert studio.run(["true"], gpus=0.33)[0].host == idle
