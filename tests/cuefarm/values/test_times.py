import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from cuefarm import InvalidInput, MistakeWarning
from cuefarm.values.times import parse_time
from tests.support.needs import need_program

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
"""Its clocks go forward on 28 March 2027."""


@pytest.mark.parametrize(
    ("typed", "utc"),
    [
        ("22:00", "03-27 21:00"),
        (" 10:00 PM", "03-27 21:00"),
        ("12:30am", "03-27 23:30"),
        ("9am", "03-28 07:00"),
        ("2027/4/5 9 p.m.", "04-05 19:00"),
        ("2027-04-05T09:00:00.25Z", "04-05 09:00:00.25"),
        ("2027-04-05_09:00", "04-05 07:00"),
        ("2027-04-05-0900", "04-05 07:00"),
        ("2027-04-05 09.00", "04-05 07:00"),
        ("20:00", "03-27 19:00"),
        ("9:00", "03-28 07:00"),
        ("2027-04-05  9:00", "04-05 07:00"),
        ("2027-04-05", "04-04 22:00"),
        ("2027-04-05T09:00:00Z", "04-05 09:00"),
        ("2027-04-05 09:00-05:00", "04-05 14:00"),
        ("+12h", "03-28 07:00"),
        ("Now", "03-27 19:00"),
    ],
)
def test_a_time_is_read_in_the_submitters_zone(typed, utc):
    code = f"from cuefarm.values.times import *; print(parse_time({typed!r}, 'start_at'))"
    command = [need_program("faketime"), "2027-03-27 20:00:10", sys.executable, "-c", code]
    printed = subprocess.check_output(["env", f"TZ={BERLIN}", *command], text=True)
    assert printed.startswith(f"2027-{utc}")


def test_python_may_give_a_moment_or_a_delay():
    moment = datetime(2030, 1, 1, tzinfo=UTC)
    assert parse_time(moment, "start_at") == moment
    before = datetime.now(UTC)
    assert parse_time(timedelta(hours=2), "start_at") >= before + timedelta(hours=2)


@pytest.mark.parametrize(
    "value",
    [
        *("2h", "25:00", "2200", "9", "+2", "tonight", 22),
        *("05/01/2027", "2027-02-30", "0027-01-05", "2027-01-05 09.30", "2027-01-05+01:00"),
    ],
)
def test_what_could_be_another_time_is_refused(value):
    with pytest.raises(InvalidInput, match="start_at"):
        parse_time(value, "start_at")


def test_an_afternoon_s_hour_with_am_is_read_with_a_warning():
    with pytest.warns(MistakeWarning, match="Hour 13 is not in the morning"):
        assert parse_time("2027-01-05 13:00 am", "due") == parse_time("2027-01-05 13:00", "due")
