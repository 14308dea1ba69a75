"""Stores the web page's sessions and one-time links, each by the digest of its secret."""

from datetime import timedelta

import sqlalchemy as sa

from cuebot_py.store import tables as t

_ROW = t.web_sessions.c
_IS_VALID = _ROW.expires_at > sa.func.now()


def add(
    connection: sa.Connection, digest: str, login: str, is_link: bool, lifetime: timedelta
) -> None:
    connection.execute(t.web_sessions.delete().where(~_IS_VALID))
    row = {"digest": digest, "is_link": is_link, "login": login}
    connection.execute(t.web_sessions.insert().values(**row, expires_at=sa.func.now() + lifetime))


def login_of(connection: sa.Connection, digest: str) -> str | None:
    """Returns a session's login, or None if there is no such session."""
    query = sa.select(_ROW.login).where(_ROW.digest == digest, ~_ROW.is_link, _IS_VALID)
    login: str | None = connection.scalar(query)
    return login


def remove(connection: sa.Connection, digest: str, is_link: bool) -> str | None:
    """Ends a session or uses up a link. Returns its login, or None if there was none."""
    chosen = _ROW.digest == digest, _ROW.is_link == is_link, _IS_VALID
    query = t.web_sessions.delete().where(*chosen).returning(_ROW.login)
    login: str | None = connection.scalar(query)
    return login
