"""The commands that make, list and revoke tokens."""

import os
import stat
import sys
from contextlib import suppress

import click

from cuefarm.cli.output import json_option, print_records, say
from cuefarm.cli.repeats import list_option
from cuefarm.client.farm import connect
from cuefarm.model.records.settings import TokenInfo
from cuefarm.model.tokens import ROLES, check_grant, check_pool


@click.group()
def token() -> None:
    """Make, list or revoke the tokens that let people and hosts in. This takes an admin's."""


@token.command("create")
@click.argument("name")
@click.option("--role", required=True, help=f"One of {', '.join(ROLES)}.")
@click.option("--user", metavar="LOGIN", help="Whom a person's token acts as.  [default: NAME]")
@list_option(
    "--host",
    metavar="PATTERN,...",
    help="What an agent may join as [default: NAME], or an artist's workstation.",
)
@click.option(
    "--pool", metavar="NAME", help="The pool that an agent's hosts are in. Made if it is new."
)
def create_token(
    name: str, role: str, user: str | None, host: str | None, pool: str | None
) -> None:
    """Print a client.toml with a new token. It cannot be shown again.

    \b
      cuefarm token create ann --role artist --host desk07 > ann.toml
      cuefarm token create rack1 --role agent --host 'render1*' > rack1.toml
    """
    check_pool(check_grant(name, role, user, host)[1], pool)
    with connect() as farm:
        text = farm.create_token(name, role, user=user, host=host, pool=pool)
    with suppress(OSError, AttributeError):  # Windows has no such modes
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)
    click.echo(text, nl=False)


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, with those that were revoked.

    \b
      cuefarm token list --json
    """
    with connect() as farm:
        print_records(farm.tokens(), as_json, _token_row, "")


@token.command("revoke")
@click.argument("name")
def revoke_token(name: str) -> None:
    """Refuse a token from now on. Frames that are running go on.

    \b
      cuefarm token revoke ann
    """
    with connect() as farm:
        farm.revoke_token(name)
    say(f"Revoked {name}.")


def _token_row(info: TokenInfo) -> dict[str, object]:
    return {
        "NAME": info.name,
        "ROLE": info.role,
        "USER": info.user,
        "HOST": info.host,
        "POOL": info.pool,
        "MADE": f"{info.created_at.astimezone():%Y-%m-%d}",
        "REVOKED": info.revoked_at and f"{info.revoked_at.astimezone():%Y-%m-%d}",
    }
