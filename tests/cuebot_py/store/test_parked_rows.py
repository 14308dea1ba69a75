"""Parked attempts in a real database: its constraints, its listings and its bills."""

import pytest
import sqlalchemy as sa

from cuebot_py.core.events import ParkFrames, UnparkFrames
from cuebot_py.core.samples import sample_of
from cuebot_py.monitoring.gauges import gauges_of
from cuebot_py.store.attempt_queries import attempts_on
from cuebot_py.store.queries import get_job
from cuebot_py.store.reports import list_shows, list_usage
from cuebot_py.store.writer import Writer
from cuefarm.model.capabilities import GPU_PARKING, PARKING
from tests.support.rig import Rig

HOUR = 3600


@pytest.fixture
def rig(database):
    (writer := Writer(database, "test")).lead()
    rig = Rig(writer, check=False)
    rig.join(cards=[24], can=(PARKING, GPU_PARKING))
    return rig


def test_a_card_passes_to_another_frame_and_back_across_restarts_and_is_billed_once(rig, database):
    job, other = rig.submit(gpus=1, cores=2, user="ann"), rig.submit(gpus=1, user="bob")
    rig.pass_time(HOUR)
    rig.wrangle(ParkFrames, job)
    rig.obey_moves(gpu_gib=5)
    assert sample_of(rig.farm).frames_running == 1
    gauges = {gauge.name: gauge.values for gauge in gauges_of(rig.farm, {})}
    assert gauges["frames_parked"] == {("default",): 1}
    with database.connect() as connection:
        info, [show] = get_job(connection, job), list_shows(connection)
        assert (info.parked, info.frames_parked, info.gpus_booked) == (True, 1, 0)
        assert (get_job(connection, other).parked, show.gpus_booked) == (False, 1)
        assert [each.parked for each in attempts_on(connection, "a", 0, {})] == [True, False]
    rig.restart()
    rig.join(cards=[24], can=(PARKING, GPU_PARKING))
    rig.wrangle(UnparkFrames, job)
    rig.pass_time(5 * HOUR)
    rig.finish(rig.launched[1])
    rig.obey_moves()
    rig.pass_time(2 * HOUR)
    rig.finish()
    with database.connect() as connection:
        ann, bob = list_usage(connection, ["user"], None, None)
        assert (ann.gpu_hours_booked, ann.core_hours_booked, bob.gpu_hours_booked) == (3, 6, 5)
        listed = attempts_on(connection, "a", 9, {})
        assert [(x.parked, x.parked_seconds) for x in listed] == [(False, 5 * HOUR), (False, None)]
        seconds = sa.text("SELECT parked_seconds FROM attempt_report ORDER BY started_at")
        assert connection.scalars(seconds).all() == [5 * HOUR, 0]
