"""Connecting to PostgreSQL, and bringing its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from cuefarm.errors import Error, InvalidInput

LEASE_SECONDS = 10
"""How long a leader that has stopped writing is waited for."""

_MIGRATION_LOCK = 0x637565_6661726D  # "cuefarm"
_SETTINGS = {
    # A frozen leader must not keep its lock on the leader's row.
    "idle_in_transaction_session_timeout": f"{LEASE_SECONDS}s",
    "timezone": "UTC",
}


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
        open_database(url)  # which reads the options after the ?
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InvalidInput("--database is not valid. Write it like postgresql://user@host/cuefarm.")
    return url


def open_database(url: sa.URL) -> sa.Engine:
    """Connects lazily."""
    database = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        json_serializer=orjson.dumps,
        json_deserializer=orjson.loads,
        hide_parameters=True,  # a job's environment may hold secrets
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 20_000, "client_encoding": "utf8"},
    )

    @sa.event.listens_for(database, "connect")
    def configure(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
        cursor = connection.cursor()
        for setting in _SETTINGS.items():
            cursor.execute("SELECT set_config(%s, %s, false)", setting)
        connection.commit()

    return database


@contextmanager
def snapshot(database: sa.Engine) -> Iterator[sa.Connection]:
    """Reads that all see the same commit."""
    with database.connect() as connection:
        yield connection.execution_options(isolation_level="REPEATABLE READ")


def migrate(database: sa.Engine) -> None:
    try:
        with database.begin() as connection:
            if (encoding := connection.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
                raise Error(f"The database is in {encoding}. Make one with `createdb -E UTF8`.")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
            command.upgrade(config, "head")
    except CommandError as error:
        raise Error(f"A newer Cuefarm wrote this database ({error}). Upgrade this one.") from None
    except sa.exc.DBAPIError as error:
        raise Error(f"Cannot use the database: {first_line(error)}. Check --database.") from None


def first_line(error: sa.exc.DBAPIError) -> str:
    return " ".join(str(error.orig).partition("\n")[0].split())


def _migrations() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "migrations"
    return installed if (installed / "env.py").exists() else package.parent / "migrations"
