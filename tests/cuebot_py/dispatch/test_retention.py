from datetime import timedelta

import pytest
import sqlalchemy as sa

import cuefarm
from cuebot_py.core import events
from cuebot_py.store import pruning, queries, reports
from cuebot_py.store.tables import metadata
from cuebot_py.store.writer import Writer
from cuefarm.model.agent_messages import Usage
from cuefarm.model.spec import DependencySpec
from tests.support.rig import Rig


@pytest.fixture
def rig(database):
    (writer := Writer(database, "test")).lead()
    (rig := Rig(writer)).join(cards=[24, 24])
    return rig


def run(rig, name, after=None, **layer):
    awaited = after and cuefarm.Dependency(DependencySpec(on_job=after))
    (job := cuefarm.Job(name, user="ann", after=awaited)).add_layer("main", "x", **layer)
    job_id = rig.submit(job=job)
    while rig.running:
        rig.pass_time(40_000)
        rig.finish(usage=Usage(cpu_seconds=60) if layer else Usage())
    return job_id


def prune_all(rig, before, spared=()):
    with rig.store.lease.fenced() as connection:
        while pruning.prune(connection, before, spared):
            pass
    rig.farm.last_entry = rig.store.load()[2]


def test_pruning_in_portions_leaves_no_row_and_the_same_usage(rig, database, monkeypatch):
    monkeypatch.setattr(pruning, "_ATTEMPTS", 2)
    run(rig, "second", run(rig, "first", frames="1-5", gpus=0.5))
    with database.connect() as connection:
        usage = reports.list_usage(connection, ["show", "user", "day"], None, None)
    entries = rig.farm.last_entry
    prune_all(rig, rig.now + timedelta(seconds=1))
    with database.connect() as connection:
        assert reports.list_usage(connection, ["show", "user", "day"], None, None) == usage
        filled = {n for n, t in metadata.tables.items() if connection.execute(sa.select(t)).first()}
        assert len(pruning.take_expired_logs(connection, {"a": "heir"})["heir"]) == 2
    assert (len(usage), rig.farm.last_entry) == (3, entries)
    assert filled == {
        *("leader", "settings", "hosts", "cards", "history"),
        *("pruned_usage", "expired_logs"),
    }


def test_a_newer_job_outlives_the_one_that_it_waited_for_and_can_run_again(rig, database):
    first = run(rig, "first")
    cutoff = rig.now + timedelta(seconds=1)
    second = run(rig, "second", first)
    prune_all(rig, cutoff)
    with database.connect() as connection:
        assert [*queries.job_versions(connection, queries.listed(True, None))] == [second]
    with pytest.raises(cuefarm.NotFound, match="retention"):
        rig.wrangle(events.RetryFrames, first, "1")
    rig.wrangle(events.RetryFrames, second, "1")
    assert rig.states(second) == ["running"]
