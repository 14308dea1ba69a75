"""Opens a farm's database, for the commands that work on it beside or without a server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from cuebot_py.store.database import open_database, parse_url
from cuebot_py.store.embedded import EmbeddedPostgres
from cuefarm.errors import NotFound
from cuefarm.system.folders import FolderInUse, own_folder


@contextmanager
def opened(
    data: Path, url: str | None, *, create: bool = False
) -> Iterator[tuple[sa.Engine, bool]]:
    """Yields the database, and whether it is certain that no dispatcher is using it.

    If no server has the data folder, its PostgreSQL is started for the while.
    """
    with ExitStack() as stack:
        alone = False
        if url:
            database = open_database(parse_url(url))
        elif not (create or (data / "postgres").exists()):
            raise NotFound(f"There is no farm in {data}. Give its --data or its --database.")
        else:
            with suppress(FolderInUse):
                stack.enter_context(own_folder(data, "server", None))
                alone = True
            postgres = EmbeddedPostgres(data / "postgres")
            if alone:
                stack.callback(postgres.stop)
                postgres.ensure_running()
            database = open_database(postgres.url)
        stack.callback(database.dispose)
        yield database, alone
