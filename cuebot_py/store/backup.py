"""Makes and restores backups, with PostgreSQL's own pg_dump and pg_restore."""

import os
import subprocess
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from psycopg.conninfo import make_conninfo

from cuebot_py.store.database import at_start
from cuebot_py.store.programs import find_programs
from cuebot_py.store.schema import revision_of
from cuefarm.errors import Error, Refused
from cuefarm.system.files import secret_file


def back_up(database: sa.Engine, path: Path) -> None:
    """Writes the database as it is at one moment to a file, while the farm goes on."""
    with at_start(database) as connection:
        if not revision_of(connection):
            raise Refused("The database holds no farm. Check --data or --database.")
    with secret_file(path) as file:
        _run(database, "pg_dump", "--format=custom", stdout=file)


def restore(database: sa.Engine, path: Path) -> None:
    """Loads a backup into a database that has no farm, entirely or not at all."""
    with at_start(database) as connection:
        if revision_of(connection):
            raise Refused("The database already holds a farm. Name a new --data or --database.")
    with path.open("rb") as file:
        options = "--single-transaction", "--no-owner", "--no-privileges"
        _run(database, "pg_restore", *options, stdin=file)


def _run(database: sa.Engine, program: str, *options: str, **streams: Any) -> None:
    with at_start(database) as connection:
        major = int(connection.scalar(sa.text("SHOW server_version_num"))) // 10_000
    place = database.dialect.create_connect_args(database.url)[1]
    place = {key: value for key, value in place.items() if isinstance(value, str | int)}
    place.setdefault("target_session_attrs", "read-write")
    # The password stays out of the arguments, which every user can read.
    env = os.environ | ({"PGPASSWORD": place.pop("password")} if "password" in place else {})
    target = make_conninfo(**place).replace("/proc/self/", f"/proc/{os.getpid()}/")
    command = [str(find_programs(major) / program), *options, "--no-password", "--dbname", target]
    done = subprocess.run(command, env=env, stderr=subprocess.PIPE, text=True, **streams)
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0]
        raise Error(f"Nothing was changed, because {program} failed: {cause}.")
