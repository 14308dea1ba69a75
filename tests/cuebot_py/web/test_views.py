"""The page's live views, as their stream sends them."""

import json
from contextlib import contextmanager

import pytest


@contextmanager
def showing(api, **view):
    """Opens a view's stream, and gives each event's name and data."""
    response, events = api.events("/page/live", params={"views": json.dumps([view])})
    with response:
        yield events


def next_reading(events):
    """Returns the next reading. Three beats are half the time after which any view is read anew."""
    for _, (name, data) in zip(range(3), events, strict=False):
        if name == "view":
            return data[1]
    pytest.fail("The view was not read again.")


def read(api, **view):
    with showing(api, **view) as events:
        return next_reading(events)


def test_a_comment_is_shown_as_soon_as_it_is_made(site, api):
    job = site.submit(":", gpus=8)
    with showing(api, kind="job", job=job.id) as events:
        next_reading(events)
        for text in ("Too dark.", "Better.", "Approved."):  # since a forecast may bring one along
            job.comment(text)
            while next_reading(events)["history"][-1]["text"] != text:
                pass


@pytest.mark.parametrize(
    ("frames", "spans"),
    [
        ("1-25", [[1, 10], [11, 20], [21, 25]]),
        ("25-1", [[1, 5], [6, 15], [16, 25]]),
        ("1-19x2,2-20x2", [[1, 1], [2, 20]]),
    ],
)
def test_a_square_of_the_map_spans_its_chunk_and_overlaps_no_other(site, api, frames, spans):
    job = site.submit(": {frames}", frames=frames, chunk=10, gpus=8)
    cells = read(api, kind="map", job=job.id, layer="main")["cells"]
    assert [cell[:2] for cell in cells] == spans


def test_a_block_of_chunks_leads_to_all_of_its_frames(site, api):
    job = site.submit(": {frames}", frames="1-6000", chunk=10, gpus=8)
    layer = {"kind": "map", "job": job.id, "layer": "main"}
    first, last, _ = read(api, **layer)["cells"][1]
    assert (first, last) == (21, 40)
    cells = read(api, **layer, first=first, last=last)["cells"]
    assert [cell[:2] for cell in cells] == [[21, 30], [31, 40]]
    assert read(api, **layer, first=7000)["cells"] == []


def test_any_number_that_the_page_takes_from_its_address_is_a_cursor(api):
    assert read(api, kind="jobs", cursor=-1)["jobs"] == []
