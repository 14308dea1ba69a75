import itertools

import pytest
import sqlalchemy as sa

from cuebot_py.store.database import open_database
from cuebot_py.store.embedded import EmbeddedPostgres
from cuebot_py.store.schema import migrate


@pytest.fixture(scope="package")
def make_database(tmp_path_factory):
    postgres = EmbeddedPostgres(tmp_path_factory.mktemp("store") / "postgres")
    numbers = itertools.count()
    opened = [open_database(postgres.url)]

    def make():
        name = f"test_{next(numbers)}"
        with opened[0].connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(sa.text(f"CREATE DATABASE {name}"))
        opened.append(open_database(postgres.url.set(database=name)))
        return opened[-1]

    try:
        postgres.ensure_running()
        yield make
    finally:
        for database in opened:
            database.dispose()
        postgres.stop()


@pytest.fixture
def database(make_database):
    migrate(made := make_database())
    return made
