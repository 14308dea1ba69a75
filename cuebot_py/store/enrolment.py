"""Writes a dispatcher's route and its own token, which it does whether or not it leads."""

from dataclasses import asdict, replace
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from cuebot_py.store import tables as t
from cuebot_py.store.queries import fetch
from cuebot_py.store.rows import Row
from cuefarm.model.route import Route
from cuefarm.model.tokens import digest_of, new_token

_REMEMBERED = timedelta(days=7)
"""How long a dispatcher that is not running stays in new configurations."""


def enrol_token(connection: sa.Connection, name: str, token: str | None) -> str:
    """Stores the dispatcher's own admin token, revokes its earlier ones, and returns it.

    One that is missing or was revoked is replaced, so a restart ends a lock-out.
    """
    tokens = t.tokens.c
    revoked = sa.select(tokens.revoked_at).where(tokens.digest == digest_of(token or ""))
    if not token or connection.scalar(revoked):
        token = new_token()
    earlier = tokens.name == name, tokens.digest != digest_of(token), tokens.revoked_at.is_(None)
    connection.execute(t.tokens.update().where(*earlier).values(revoked_at=sa.func.now()))
    row = {"digest": digest_of(token), "name": name, "role": "admin", "created_at": sa.func.now()}
    connection.execute(insert(t.tokens).values(row).on_conflict_do_nothing())
    return token


def enrol_route(connection: sa.Connection, holder: str, own: Route) -> None:
    row = asdict(own) | {"addresses": list(own.addresses), "seen_at": sa.func.now()}
    entry = insert(t.dispatchers).values(holder=holder, **row)
    connection.execute(entry.on_conflict_do_update(index_elements=["holder"], set_=row))


def farm_route(connection: sa.Connection, own: Route) -> Route:
    """Returns this dispatcher's route, with the others that one configuration can also reach."""
    others = t.dispatchers.select().where(
        t.dispatchers.c.tls == own.tls,
        t.dispatchers.c.server_name.is_not_distinct_from(own.server_name),
        t.dispatchers.c.seen_at > sa.func.now() - _REMEMBERED,
    )
    rows = [asdict(own), *fetch(connection, others.order_by(t.dispatchers.c.holder))]
    return replace(
        own,
        addresses=tuple(dict.fromkeys(each for row in rows for each in row["addresses"])),
        authority="".join(dict.fromkeys(row["authority"] or "" for row in rows)) or None,
    )


def token_rows(connection: sa.Connection) -> list[Row]:
    return fetch(connection, t.tokens.select())
