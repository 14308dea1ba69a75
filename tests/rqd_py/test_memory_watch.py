"""Who is evicted when the host runs short of memory."""

from rqd_py.keeper.messages import Meter
from rqd_py.memory_watch import MemoryWatch
from tests.support.sysroot import Sysroot


def test_a_parked_frame_is_not_evicted_for_what_came_from_its_card(tmp_path):
    Sysroot(tmp_path).write("proc/meminfo", "MemTotal: 1000000 kB\nMemAvailable: 1000 kB")
    meters = {
        "parked": Meter(memory_mib=9000, booked_memory_mib=100, paused=True),
        "greedy": Meter(memory_mib=200, booked_memory_mib=100),
    }
    assert [each.attempt_id for each in MemoryWatch(tmp_path, 1).eviction(meters)] == ["greedy"]
