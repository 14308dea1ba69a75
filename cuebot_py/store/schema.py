"""Reads the schema's revision, and brings it up to date."""

import functools
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from cuebot_py.store import tables as t
from cuebot_py.store.database import at_start
from cuefarm.errors import Error

_MIGRATION_LOCK = 0x637565_6661726D  # "cuefarm"


class SchemaTooNew(Error):
    """The database is at a revision that this release does not know."""

    def __init__(self, found: str) -> None:
        known = revisions()[-1]
        super().__init__(
            f"A newer Cuefarm wrote this database: it is at revision {found}, and this one knows "
            f"up to {known}. Upgrade this one."
        )


@functools.cache
def revisions() -> list[str]:
    """Returns the revisions that this release knows, oldest first."""
    return [each.revision for each in ScriptDirectory(_migrations()).walk_revisions()][::-1]


def revision_of(connection: sa.Connection) -> str | None:
    """Returns the database's revision, or None if Cuefarm has not used it.

    Raises SchemaTooNew if a later release has.
    """
    if not connection.scalar(sa.text("SELECT to_regclass('cuefarm_version')")):
        return None
    found: str | None = connection.scalar(sa.text("SELECT version_num FROM cuefarm_version"))
    if found and found not in revisions():
        raise SchemaTooNew(found)
    return found


def migrate(database: sa.Engine, *, alone: bool = False, target: str = "head") -> str | None:
    """Upgrades the schema in one transaction, and returns the revision that it found.

    `alone` says that no other dispatcher can be using the database, whatever its lease says.
    """
    with at_start(database) as connection:
        if (encoding := connection.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
            raise Error(f"The database is in {encoding}. Make one with `createdb -E UTF8`.")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if (found := revision_of(connection)) != revisions()[-1]:
            if found:
                _depose(connection, alone)
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
            command.upgrade(config, target)
        return found


def _depose(connection: sa.Connection, alone: bool) -> None:
    """Raises the epoch before an upgrade, and refuses to go on if a leader is at work.

    A leader that is only frozen must not wake to write old rows into the new tables.
    """
    depose = t.leader.update().values(epoch=t.leader.c.epoch + 1)
    if connection.scalar(depose.returning(t.leader.c.expires_at > sa.func.now())) and not alone:
        raise Error(
            "The database needs an upgrade, and an older dispatcher is using it. Stop all of them "
            "first. Frames that are running go on."
        )


def _migrations() -> Path:
    """Returns the migrations' folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "migrations"
    return installed if (installed / "env.py").exists() else package.parent / "migrations"
