import pytest
import sqlalchemy as sa

import cuefarm
from cuebot_py.core import events
from cuebot_py.engine import Engine
from cuebot_py.store.lease import NotLeading
from cuebot_py.store.reports import list_usage
from cuebot_py.store.schema import migrate, revisions
from cuebot_py.store.tables import metadata
from cuebot_py.store.writer import Writer
from cuefarm.model.agent_messages import Outcome, Usage
from cuefarm.model.spec import DependencySpec
from tests.support.memory_store import describe
from tests.support.rig import Rig

# From the catalogue, because Alembic's own comparison overlooks checks and partial indexes.
CATALOGUE = [
    """SELECT table_name, column_name, udt_name, is_nullable, column_default
       FROM information_schema.columns NATURAL JOIN information_schema.tables
       WHERE table_schema = 'public' AND table_type = 'BASE TABLE'""",
    """SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid)
       FROM pg_constraint WHERE connamespace = 'public'::regnamespace""",
    "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'",
]


def schema_of(database):
    with database.connect() as connection:
        rows = [tuple(row) for query in CATALOGUE for row in connection.execute(sa.text(query))]
    return {row for row in rows if row[0] != "cuefarm_version"}


def test_the_migrations_produce_the_declared_schema(database, make_database):
    metadata.create_all(declared := make_database())
    migrate(database)  # a second time changes nothing
    assert schema_of(database) == schema_of(declared) != set()


def test_a_database_from_a_newer_release_is_left_alone(database):
    with database.begin() as connection:
        connection.execute(sa.text("UPDATE cuefarm_version SET version_num = '9999'"))
    for use in (lambda: migrate(database), Writer(database, "standby").lead):
        with pytest.raises(cuefarm.Error, match="A newer Cuefarm wrote this database"):
            use()


@pytest.mark.parametrize(
    ("change", "constraint"),
    [
        ("hosts SET millicores_booked = millicores_total + 1", "hosts_millicores_fits"),
        ("hosts SET memory_mib_booked = memory_mib_total + 1", "hosts_memory_mib_fits"),
        ("hosts SET millicores_booked = -1", "hosts_millicores_fits"),
        ("cards SET gpu_milli_booked = 1001", "cards_gpu_milli_fits"),
        ("cards SET memory_mib_booked = memory_mib_total + 1", "cards_memory_mib_fits"),
        ("claims SET card_uuid = 'GPU-a-0'", "one_exclusive_claim_per_card"),
        ("attempts SET position = 0", "one_open_attempt_per_frame"),
    ],
)
def test_the_database_itself_refuses_an_overbooking(database, change, constraint):
    (writer := Writer(database, "test")).lead()
    rig = Rig(writer)
    rig.join(cards=[24, 24])
    rig.submit(frames="1-2", gpus=1)
    with pytest.raises(sa.exc.IntegrityError, match=constraint), database.begin() as connection:
        connection.execute(sa.text(f"UPDATE {change}"))


DROPPED = {"runs": [], "untouched": "waiting"}
"""Columns of earlier revisions. tests/releases has them as a release really filled them."""


@pytest.mark.parametrize("revision", revisions()[:-1])
def test_a_filled_database_of_each_earlier_revision_comes_through_whole(
    database, make_database, revision
):
    (writer := Writer(database, "test")).lead()
    rig = Rig(writer)
    rig.join(cards=[24, 24])
    rig.configure("nuke", "limit", seats=3)
    first = rig.submit(frames="1-6", gpus=0.5, limits="nuke", env={"A": "é"})
    rig.pass_time(100_000)
    rig.finish(usage=Usage(cpu_seconds=60))
    rig.finish(outcome=Outcome.FAILED, log_tail="no")
    rig.command(events.AddDependencies, rig.submit(), (DependencySpec(on_job=first),))
    writer.lease.resign()
    if revision < "0027":  # which is the first to know when a wait began
        with database.begin() as connection:
            connection.execute(sa.text("UPDATE layer_progress SET waiting_since = NULL"))

    migrate(old := make_database(), target=revision)
    (its_tables := sa.MetaData()).reflect(old, only=lambda name, _: name in metadata.tables)
    with database.connect() as source, old.begin() as target:
        for table in its_tables.sorted_tables:  # with the columns that there were then
            dropped = {key: DROPPED[key] for key in DROPPED if key in table.c}
            kept = sa.select(*(column for column in table.c if column.name not in dropped))
            if rows := source.execute(kept).mappings().all():
                target.execute(table.insert(), [{**row, **dropped} for row in rows])
    assert migrate(old) == revision

    assert schema_of(old) == schema_of(database)
    assert describe(Engine(*Writer(old, "new").load()).farm) == describe(
        Engine(*writer.load()).farm
    )
    with database.connect() as source, old.connect() as target:
        assert list_usage(target, ["day"], None, None) == list_usage(source, ["day"], None, None)


def test_no_upgrade_is_made_under_an_older_dispatcher_and_a_frozen_one_is_fenced(make_database):
    migrate(old := make_database(), target=revisions()[-2])
    (writer := Writer(old, "older")).lead()
    with pytest.raises(cuefarm.Error, match="Stop all of them"):
        migrate(old)
    writer.save({})
    migrate(old, alone=True)
    with pytest.raises(NotLeading):
        writer.save({})
