"""The process that reads and encodes a large farm's listings and changes, on another core."""

import functools
from collections.abc import Callable

import sqlalchemy as sa

from cuebot_py.startup.workers import serve_in_threads
from cuebot_py.store.database import open_database, reading
from cuefarm.errors import Error

_database_at = functools.cache(open_database)


def answer(request: tuple[sa.URL, Callable[..., object], tuple[object, ...]]) -> object:
    """Returns a query's result, or the `Error` that it raised."""
    url, query, arguments = request
    try:
        with reading(_database_at(url)) as connection:
            return query(connection, *arguments)
    except Error as error:
        return error


if __name__ == "__main__":
    serve_in_threads(answer)
