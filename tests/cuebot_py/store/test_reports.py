from datetime import date, timedelta

import sqlalchemy as sa

from cuebot_py.store.reports import list_limits, list_usage
from cuefarm import UsageInfo
from cuefarm.model.agent_messages import Usage


def test_an_attempt_that_spans_midnight_is_divided_between_its_days(database, rig):
    rig.join(cards=[24, 24])
    rig.now += timedelta(hours=23)
    rig.submit(show="dune", cores=2, gpus=2, gpu_share=0.5)
    rig.now += timedelta(hours=4)
    rig.finish(usage=Usage(cpu_seconds=4 * 3600, gpu_seconds=2 * 3600))
    with database.connect() as connection:
        assert list_usage(connection, ["user", "day"], None, None) == [
            UsageInfo(None, "ann", "2030-01-01", 2, 1, 1, 0.5),
            UsageInfo(None, "ann", "2030-01-02", 6, 3, 3, 1.5),
        ]
        [later] = list_usage(connection, [], date(2030, 1, 2), None)
        report = connection.execute(
            sa.text("SELECT show, cores, gpus, outcome FROM attempt_report")
        )
        assert (later.core_hours_booked, report.one()) == (6, ("dune", 2, 1, "succeeded"))


def test_the_view_has_each_attempts_duty_for_one_card_and_its_energy(database, rig):
    rig.join(cards=[24, 24])
    rig.submit(gpus=2)
    rig.finish(usage=Usage(10, gpu_seconds=5, gpu_joules=900, gpu_time_source="process"))
    rig.submit(gpus=1)
    rig.finish(usage=Usage(10))
    query = "SELECT gpu_duty, gpu_joules, gpu_time_source FROM attempt_report ORDER BY gpus"
    with database.connect() as connection:
        assert connection.execute(sa.text(query)).all() == [(None,) * 3, (0.25, 900, "process")]


def test_seats_in_use_are_counted_in_each_limits_own_unit(database, rig):
    rig.join()
    for per in ("frame", "host"):
        rig.configure(per, "limit", seats=9, per=per)
    rig.submit(frames="1-3", limits="frame,host")
    with database.connect() as connection:
        assert [limit.seats_used for limit in list_limits(connection)] == [3, 1]
