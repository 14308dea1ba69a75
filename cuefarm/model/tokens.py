"""Tokens and their roles. The farm is told only a token's digest."""

import hashlib
import re
import secrets

from cuefarm.errors import InvalidInput
from cuefarm.values.checks import check_choice, check_name

ROLES = ("viewer", "artist", "wrangler", "admin", "agent")


def new_token() -> str:
    """Makes up a secret. Its prefix lets a scanner for leaked secrets know it."""
    return f"cuefarm_{secrets.token_urlsafe(32)}"


def without_tokens(text: str) -> str:
    """Returns a text that is safe to log, though another program may have put a token in it."""
    return re.sub(r"cuefarm_[\w-]{43}", "(a token)", text)


def digest_of(token: str) -> str:
    """Returns what the farm stores of a token.

    A token has 256 random bits, so a salt or a slow hash would add nothing.
    """
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def check_grant(
    name: str, role: str, user: str | None, host: str | None
) -> tuple[str, str, str | None, str | None]:
    """Checks what a token allows, and fills in the defaults.

    A person's login, and an agent's host, is the token's name.
    """
    name, role = check_name(name, "name"), check_choice(role, "role", ROLES)
    if user is not None and role in ("admin", "agent"):
        raise InvalidInput(f"An {role} token is bound to no user. Drop it, or change the role.")
    if host is not None and role not in ("artist", "agent"):
        raise InvalidInput("Only an agent's or an artist's token is bound to a host. Drop it.")
    if role == "agent":
        host = name if host is None else host
    elif role != "admin":
        user = check_name(name if user is None else user, "user")
    return name, role, user, None if host is None else check_name(host, "host")


def check_pool(role: str, pool: str | None) -> str | None:
    """Checks the pool that a token of this role is to be bound to."""
    if pool is not None and role != "agent":
        raise InvalidInput("Only an agent's token is bound to a pool. Drop it.", field="pool")
    return None if pool is None else check_name(pool, "pool")
