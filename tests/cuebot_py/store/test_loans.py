"""Borrowed hosts in PostgreSQL: in listings, in usage, and through pruning."""

from datetime import timedelta

import pytest

from cuebot_py.store import pruning
from cuebot_py.store.host_queries import list_gpus, list_hosts
from cuebot_py.store.reports import list_usage
from cuebot_py.store.writer import Writer
from tests.support.borrowing import BorrowingRig, provider

HOUR = 3600


@pytest.fixture
def rig(database):
    (writer := Writer(database, "test")).lead()
    made = BorrowingRig(writer)
    made.provide(provider(max_hosts=1, cards=[("L4", 24)] * 2, idle_seconds=HOUR - 1))
    return made


def test_a_host_is_listed_from_its_request_to_its_end_and_leaves_no_card_to_the_next(rig, database):
    def listed():
        with database.connect() as connection:
            hosts = [(x.state, x.loan, x.gpus, x.cores) for x in list_hosts(connection, None)]
            return hosts, len(list_gpus(connection, None, {}))

    for cards in (3, 1):
        rig.submit()
        rig.tick()
        assert listed() == ([("down", "starting", 2, 4)], 0)
        rig.borrow(cards=[24] * cards, cores=5)
        assert listed() == ([("up", "joined", cards, 5)], cards)
        rig.finish()
        rig.pass_time(HOUR)
        assert listed() == ([("down", "stopping", cards, 5)], cards)
        rig.answer("stop")
        assert listed() == ([], 0)


def test_usage_tells_borrowed_hours_from_the_farms_own_also_after_pruning(rig, database):
    def usage(*by):
        with database.connect() as connection:
            found = list_usage(connection, by, None, None)
        hours = "core_hours_booked", "core_hours_borrowed", "gpu_hours_borrowed"
        keys = "provider", "day", *hours, "host_hours_borrowed"
        return [tuple(getattr(each, key) for key in keys) for each in found]

    rig.submit(cores=2, gpus=1)
    rig.borrow(cards=[24])
    rig.pass_time(23.5 * HOUR - 2)
    rig.finish()
    rig.pass_time(HOUR)
    rig.answer("stop")
    rig.join("cloud-1")  # one of the farm's own, which has since got that name
    rig.submit()
    rig.pass_time(3 * HOUR)
    rig.finish()
    about = pytest.approx
    for _ in range(2):
        assert usage("show") == [about((None, None, 50, 47, 23.5, None), abs=0.01)]
        assert usage("provider", "day") == [
            about(("cloud", "2030-01-01", 47, 47, 23.5, 24), abs=0.01),
            (None, "2030-01-02", 3, 0, 0, 0),
            ("cloud", "2030-01-02", 0, 0, 0, 0.5),
        ]
        with database.begin() as connection:
            while pruning.prune(connection, rig.now + timedelta(days=1), ()):
                pass
    assert usage("job") == usage("show")
