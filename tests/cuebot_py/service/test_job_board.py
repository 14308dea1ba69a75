import pytest

from cuebot_py.core import events
from cuebot_py.service.job_board import JobBoard
from cuebot_py.store.database import snapshot
from cuebot_py.store.writer import Writer
from tests.support.rig import Rig


@pytest.fixture
def rig(database):
    (writer := Writer(database, "test")).lead()
    return Rig(writer, check=False)


def test_a_listing_reuses_only_what_has_not_changed_and_keeps_the_order(rig, database):
    board = JobBoard(encode=lambda job: job)

    def listing(include_finished=False):
        with snapshot(database) as connection:
            return board.listing(connection, include_finished)

    ids = [rig.submit(name=name, frames="1-3") for name in "abc"]
    before = listing()
    rig.pause(ids[1])
    after = listing()
    assert [old is new for old, new in zip(before, after, strict=True)] == [True, False, True]
    assert after[1].state == "paused"

    rig.wrangle(events.KillFrames, ids[0])
    assert [job.name for job in listing()] == ["b", "c"]
    assert [job.state for job in listing(include_finished=True)] == ["killed", "paused", "queued"]
    rig.wrangle(events.RetryFrames, ids[0], "2")
    assert [(job.name, job.frames["waiting"]) for job in listing()] == [
        ("a", 1),
        ("b", 3),
        ("c", 3),
    ]
