"""Connects to PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from cuefarm.errors import NOT_READY, Error, InvalidInput, NotReady

OUTAGES = sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError
"""The errors that come of the database's going away, and not of anything that it was asked."""

_CONNECTION = {
    "connect_timeout": "5",
    "client_encoding": "utf8",
    "application_name": "cuefarm",
    # If several hosts are listed, this picks the primary.
    "target_session_attrs": "read-write",
    # These notice a server that vanishes, whether or not a statement is under way.
    "tcp_user_timeout": "10000",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
}
_SESSION = """
    SELECT set_config('timezone', 'UTC', false),
        set_config('idle_in_transaction_session_timeout', '60s', false),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END
"""


def parse_url(text: str) -> sa.URL:
    """Parses --database by libpq's own rules, so a list of hosts is written as it is for psql."""
    try:
        options = conninfo_to_dict(text.strip().replace("postgresql+psycopg:", "postgresql:", 1))
        query = {key: str(value) for key, value in options.items()}
        if query.get("port", "").isdigit():  # libpq gives it to every host, and SQLAlchemy does not
            query["port"] = ",".join(query["port"] for _ in query.get("host", "").split(","))
        url = sa.URL.create("postgresql", query=query)
        open_database(url)  # which reads the ports
    except (psycopg.Error, sa.exc.ArgumentError, ValueError):
        options = {}
    if not options or "@" in str(options.get("host"))[1:]:  # which would be part of a password
        raise InvalidInput(
            "--database is not valid. Write it like postgresql://user@host/cuefarm, with %40 for "
            "an @ in a password."
        )
    return url


def open_database(url: sa.URL) -> sa.Engine:
    """Returns an engine for the database, which does not connect until it is used."""
    database = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        json_serializer=orjson.dumps,
        json_deserializer=orjson.loads,
        hide_parameters=True,  # a job's environment may hold secrets
        connect_args={key: value for key, value in _CONNECTION.items() if key not in url.query},
    )

    @sa.event.listens_for(database, "connect")
    def configure(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
        connection.cursor().execute(_SESSION)
        connection.commit()

    return database


@contextmanager
def snapshot(database: sa.Engine) -> Iterator[sa.Connection]:
    """Yields a connection whose reads all see the same commit."""
    with database.connect() as connection:
        yield connection.execution_options(isolation_level="REPEATABLE READ")


@contextmanager
def reading(database: sa.Engine) -> Iterator[sa.Connection]:
    """Opens a snapshot, and raises an outage of the database as `NotReady`."""
    with _outage_as_not_ready(), snapshot(database) as connection:
        yield connection


@contextmanager
def writing(database: sa.Engine) -> Iterator[sa.Connection]:
    """Opens a transaction for rows that no step touches, and raises an outage as `NotReady`."""
    with _outage_as_not_ready(), database.begin() as connection:
        yield connection


@contextmanager
def _outage_as_not_ready() -> Iterator[None]:
    try:
        yield
    except OUTAGES:
        raise NotReady(f"{NOT_READY}: its database failed.") from None


@contextmanager
def at_start(database: sa.Engine) -> Iterator[sa.Connection]:
    """Yields a transaction whose failure is for the user to mend, and not an outage to wait out."""
    try:
        with database.begin() as connection:
            yield connection
    except sa.exc.DBAPIError as error:
        raise Error(f"Cannot use the database: {first_line(error)}. Check --database.") from None


def name_of(database: sa.Engine) -> str:
    given = database.url.query
    return f"{given.get('dbname', 'the database')} on {given.get('host', 'this machine')}"


def first_line(error: sa.exc.DBAPIError) -> str:
    return " ".join(str(error.orig).partition("\n")[0].split())
