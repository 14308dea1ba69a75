import pytest
import sqlalchemy as sa

from cuebot_py.engine import Engine
from cuebot_py.store.lease import NotLeading
from cuebot_py.store.writer import Writer
from tests.simulation.world import World
from tests.support.memory_store import describe


@pytest.mark.parametrize("seed", range(3))
def test_postgresql_takes_and_returns_whatever_a_simulated_farm_saves(database, seed):
    (writer := Writer(database, "test")).lead()
    world = World(seed)
    save_in_memory = world.store.save

    def save_in_both(rows, expired_receipts):
        save_in_memory(rows, expired_receipts)
        writer.save(rows, expired_receipts)
        assert describe(Engine(*writer.load()).farm) == describe(Engine(*world.store.load()).farm)

    world.store.save = save_in_both
    world.run(600)
    assert world.witness.started


def test_one_dispatcher_leads_and_a_deposed_one_cannot_write(database):
    first, second = Writer(database, "first"), Writer(database, "second")
    first.lead()
    with pytest.raises(NotLeading):
        second.lead()
    with database.begin() as connection:
        connection.execute(sa.text("UPDATE leader SET expires_at = now() - interval '1s'"))
    second.lead()
    with pytest.raises(NotLeading):
        first.save({})
    second.lease.resign()
    first.lead()
