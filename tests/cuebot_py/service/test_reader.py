"""A large farm is still read when the reading process is of no use."""

import asyncio
import os
from types import SimpleNamespace

import psutil
import pytest

from cuebot_py.service import reader
from cuebot_py.store.queries import find_job, last_entry
from cuefarm.errors import NotFound
from tests.support.waiting import until

LARGE = SimpleNamespace(farm=SimpleNamespace(size=reader._LARGE_FARM), unless_stalled=lambda x: x)


def read_twice(database, query, *arguments):
    """Returns both results, and checks that no process is left."""
    before = {*psutil.Process().children()}

    async def read():
        ours = reader.Reader(LARGE, database)
        try:
            return [await ours.read_apart(query, *arguments) for _ in range(2)]
        finally:
            ours.end_process()

    try:
        return asyncio.run(read())
    finally:
        until(lambda: {*psutil.Process().children()} <= before)


def test_a_refusal_comes_back_from_the_process(database, caplog):
    with pytest.raises(NotFound, match="absent"):
        read_twice(database, find_job, "absent")
    assert "reading process failed" not in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cuebot_py.service.reader._MODULE", "absent"),
        ("cuebot_py.service.reader._SILENCE_SECONDS", 1e-6),
        ("cuebot_py.startup.workers.Child", lambda *_, **__: os.close(-1)),
    ],
    ids=["ends", "is silent", "cannot be started"],
)
def test_the_dispatcher_reads_for_a_process_that_fails(database, monkeypatch, caplog, name, value):
    monkeypatch.setattr(name, value)
    monkeypatch.setattr(reader, "_REST_SECONDS", 3600)
    assert read_twice(database, last_entry) == [0, 0]
    assert caplog.text.count("reading process failed") == 1
