"""Stored JSON that another release wrote, with keys that this one lacks or without some."""

import json

import sqlalchemy as sa

from cuebot_py.core import events
from cuebot_py.store.frame_queries import list_layers


def store(database, table, column, value):
    with database.begin() as connection:
        connection.execute(sa.text(f"UPDATE {table} SET {column} = :v"), {"v": json.dumps(value)})


def test_lessons_with_other_keys_are_loaded_and_listed(rig, database):
    job = rig.submit()
    store(database, "layer_progress", "lessons", {"memory_mib": 2048, "gpu_duty": 0.3})
    rig.restart()
    rig.join()
    assert rig.launched[0].memory_mib == 2048
    store(database, "layer_progress", "lessons", {"memory_mib": 4096, "gpu_duty": 0.3})
    with database.connect() as connection:
        [layer] = list_layers(connection, job)
    assert (layer.learned_memory_mib, layer.mean_seconds) == (4096, None)


def test_an_owners_claim_with_other_keys_is_loaded(rig, database):
    rig.join()
    rig.command(events.ReclaimHost, "a", True)
    store(database, "hosts", "reclaim", {"reason": "ann took it back", "parks": True})
    rig.restart()
    [reclaim] = rig.farm.hosts["a"].reclaims
    assert (reclaim.reason, reclaim.cards) == ("ann took it back", ())
