import itertools
import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from cuebot_py.core.events import Receipt
from cuebot_py.engine import Engine
from cuebot_py.store.lease import LEASE_SECONDS, Lease, NotLeading
from cuebot_py.store.schema import migrate
from cuebot_py.store.tables import leader, receipts
from cuebot_py.store.writer import Writer
from tests.simulation.cloud import CloudWorld
from tests.simulation.world import World
from tests.support.memory_store import MemoryWriter, describe
from tests.support.waiting import until


def world_on(database, seed, check=True, kind=World):
    """Its dispatchers lead and write through the real `Writer`, whose fencing has the last word."""
    names = itertools.count()

    class BothWriters(MemoryWriter):
        def lead(self):
            super().lead()
            expire_lease(database)
            self.real = Writer(database, f"dispatcher {next(names)}")
            self.real.lead()

        def save(self, rows, expired_receipts):
            self.real.save(rows, expired_receipts)
            self.store.save(rows, expired_receipts)
            if check:
                loaded = Engine(*self.real.load()).farm
                assert describe(loaded) == describe(Engine(*self.store.load()).farm)

    return kind(seed, BothWriters, thoroughness=1 if check else 10**9)


def expire_lease(database, by="1s"):
    with database.begin() as connection:
        connection.execute(sa.text(f"UPDATE leader SET expires_at = now() - interval '{by}'"))


@pytest.mark.parametrize("seed", range(3))
def test_postgresql_takes_and_returns_whatever_a_simulated_farm_saves(database, seed):
    (world := world_on(database, seed)).run(600)
    assert world.witness.started


@pytest.mark.e2e
def test_it_takes_the_loans_of_one_that_borrows_hosts_too(database):
    (world := world_on(database, 0, kind=CloudWorld)).run(600)
    assert world.stopped


@pytest.mark.e2e
def test_without_the_real_fencing_the_simulation_fails(make_database, monkeypatch):
    def run_many():
        for seed in range(1000, 1030):
            migrate(database := make_database())
            world_on(database, seed, check=False).run(500)
            database.dispose()

    monkeypatch.setattr(Lease, "fenced", lambda lease: lease._database.begin())
    monkeypatch.setattr("cuebot_py.store.writer._MOST_BYTES_AT_ONCE", 0)
    broken = "stored twice|started twice|books leak|two current attempts|UniqueViolation"
    with pytest.raises((AssertionError, sa.exc.IntegrityError), match=broken):
        run_many()


def test_a_standby_does_not_wait_out_a_database_clock_that_was_set_back(database):
    Writer(database, "first").lead()
    expire_lease(database, by="-1 day")
    (second := Writer(database, "second")).lead()
    assert second.lease.epoch == 2


def test_a_leader_whose_last_commit_the_database_has_lost_must_load_again(database):
    (writer := Writer(database, "test")).lead()
    with database.connect() as connection:
        earlier = connection.execute(leader.select()).mappings().one()
    writer.save({})
    with database.begin() as connection:
        connection.execute(leader.update().values(**earlier))
    with pytest.raises(NotLeading):
        writer.save({})


def test_one_dispatcher_leads_and_a_deposed_one_cannot_write(database):
    first, second = Writer(database, "first"), Writer(database, "second")
    first.lead()
    with pytest.raises(NotLeading):
        second.lead()
    expire_lease(database)
    second.lead()
    with pytest.raises(NotLeading):
        first.save({})
    second.lease.resign()
    first.lead()


@pytest.mark.parametrize("count", [1, 2000], ids=["one statement", "a transaction"])
def test_only_the_leader_s_rows_are_stored(database, count):
    def save(writer, name):
        now = datetime.now(UTC)
        writer.save({"receipts": [asdict(Receipt(f"{name} {n}", now)) for n in range(count)]})

    first, second = Writer(database, "first"), Writer(database, "second")
    first.lead()
    save(first, "early")
    expire_lease(database)
    second.lead()
    with pytest.raises(NotLeading):
        save(first, "late")
    save(second, "new")
    stored = Counter(row["request_id"].split()[0] for row in second.load()[0]["receipts"])
    assert stored == {"early": count, "new": count}


@pytest.mark.parametrize("then_fails", [False, True])
def test_a_transaction_still_rolls_back_after_a_commit_in_one_statement(database, then_fails):
    (writer := Writer(database, "test")).lead()
    writer.save({"receipts": [asdict(Receipt("kept", datetime.now(UTC)))]})
    if then_fails:
        with pytest.raises(sa.exc.IntegrityError):
            writer.save({"receipts": [{"request_id": None}]})
    for _ in range(database.pool.checkedin()):  # the pool hands out each connection in turn
        with suppress(ZeroDivisionError), writer.lease.checked() as connection:
            connection.execute(receipts.delete())
            raise ZeroDivisionError
    assert len(writer.load()[0]["receipts"]) == 1


@pytest.mark.e2e
def test_work_that_outlasts_a_lease_keeps_the_lead(database):
    (leading := Writer(database, "first")).lead()
    standby = Writer(database, "second")

    def stand_by_for_a_lease():
        def has_passed():
            with pytest.raises(NotLeading):
                standby.lead()
            return time.monotonic() > ends_at

        ends_at = time.monotonic() + LEASE_SECONDS + 1
        until(has_passed)

    with leading.lease.kept_alive():
        stand_by_for_a_lease()
    with leading.lease.fenced() as connection:
        connection.execute(sa.select(sa.func.pg_sleep(LEASE_SECONDS + 1)))
    with pytest.raises(NotLeading):
        standby.lead()
    leading.save({})
