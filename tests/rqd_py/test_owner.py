from datetime import datetime

import pytest

from cuefarm import InvalidInput
from rqd_py.owner import parse_hours


@pytest.mark.parametrize(
    ("hours", "inside", "outside"),
    [
        ("Mon-Fri 9:00-18:30", ["07T09:00", "11T18:29"], ["07T08:59", "11T18:30", "12T12:00"]),
        ("friday 22 - 2", ["11T23:00", "12T01:59"], ["11T01:00", "12T23:00"]),
        ("Sat-Mon 0-24", ["12T00:00", "14T23:59"], ["15T00:00"]),
    ],
)
def test_an_owners_hours(hours, inside, outside):
    """7 January 2030 is a Monday."""
    moments = (datetime.fromisoformat(f"2030-01-{each}") for each in inside + outside)
    assert list(map(parse_hours(hours).include, moments)) == [True] * len(inside) + [False] * len(
        outside
    )


@pytest.mark.parametrize("text", ["Mon", "Mun 9-17", "9-25", "9-9", "9am-5pm"])
def test_wrong_hours_are_refused(text):
    with pytest.raises(InvalidInput, match="Write it like"):
        parse_hours(text)
