import pytest
import sqlalchemy as sa

import cuefarm
from cuebot_py.store.schema import migrate
from cuebot_py.store.tables import metadata
from cuebot_py.store.writer import Writer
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
    with pytest.raises(cuefarm.Error, match="A newer Cuefarm wrote this database"):
        migrate(database)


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
