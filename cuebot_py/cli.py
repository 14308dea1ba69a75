"""`cuefarm server`, `cuefarm db` and `cuefarm simulate`."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cuebot_py.startup.settings import Settings
from cuefarm.cli.daemons import (
    data_option,
    listen_option,
    log_format_option,
    needs_extra,
    policy_option,
    start_logging,
)
from cuefarm.cli.options import with_options
from cuefarm.cli.output import say
from cuefarm.cli.settings_file import settings_option
from cuefarm.model.settings import POLICIES

_FILE = click.Path(dir_okay=False, path_type=Path)
_DATABASE_VARIABLE = "CUEFARM_DATABASE"


def _has_password(key: str, value: str) -> bool:
    return key == "database" and bool(re.search(r"://[^/@]*:[^/]*@|password\s*=", value))


def _hide_password(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    """Restarts the process with the URL out of sight, since every user can read its arguments."""
    if url and _has_password("database", url):
        arguments = [each for each in sys.orig_argv if each != f"--database={url}"]
        while url in arguments:
            del arguments[arguments.index(url) - 1 : arguments.index(url) + 1]
        if arguments != sys.orig_argv:
            say(f"A password in --database shows for a moment. Use {_DATABASE_VARIABLE} instead.")
            os.execve(sys.executable, arguments, os.environ | {_DATABASE_VARIABLE: url})
    return url


_database_option = click.option(
    "--database",
    metavar="URL",
    envvar=_DATABASE_VARIABLE,
    show_envvar=True,
    show_default=False,
    callback=_hide_password,
    help="A PostgreSQL to use, instead of a private one in the data folder.",
)


@click.command()
@settings_option("server", is_secret=_has_password)
@data_option
@listen_option
@_database_option
@click.option(
    "--advertise", metavar="HOST[:PORT]", help="How others reach it, if not as it listens."
)
@click.option("--tls-cert", type=_FILE, help="The studio's certificate, instead of one of its own.")
@click.option("--tls-key", type=_FILE, help="That certificate's key.")
@click.option("--tls-ca", type=_FILE, help="Its authority, for clients, unless that is public.")
@click.option("--plaintext", is_flag=True, help="No TLS, even beyond loopback.")
@click.option("--http", metavar="HOST:PORT", help="Serve the web page and the HTTP API there.")
@click.option("--http-url", metavar="URL", help="How people reach that page, if not as it listens.")
@click.option("--metrics", metavar="HOST:PORT", help="Serve /metrics there, for Prometheus.")
@click.option(
    "--opencue", metavar="HOST:PORT", help="Serve OpenCue's clients there, with no token."
)
@click.option(
    "--opencue-role",
    type=click.Choice(["viewer", "artist", "wrangler"]),
    default="artist",
    help="What they may do.",
)
@click.option(
    "--opencue-allow",
    metavar="NETWORK",
    multiple=True,
    help="Whence they may come besides loopback, such as 10.1.0.0/16.",
)
@click.option(
    "--opencue-rqd-logs",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    help="Let RQDs join as hosts, and have them write logs there.",
)
@click.option(
    "--opencue-rqd-port", type=click.IntRange(1, 65535), default=8444, help="Where RQDs listen."
)
@policy_option
@click.option(
    "--providers", metavar="FILE.toml", type=_FILE, help="Where pools may borrow hosts from."
)
@click.option(
    "--free-seats",
    metavar="LIMIT=COMMAND",
    multiple=True,
    help="A shell line that prints how many of a limit's licences are free.",
)
@click.option("--free-seats-every", metavar="DURATION", default="15s", help="How often it runs.")
@click.option("--max-rate", type=click.IntRange(1), default=1000, help="Calls a second, by token.")
@click.option(
    "--max-watchers", type=click.IntRange(1), default=1000, help="Open streams, by token."
)
@log_format_option
def server(log_format: str, **options: Any) -> None:
    """Run the dispatcher, or stand by while another leads the same --database.

    It writes client.toml, with an admin's token, into the data folder. Any address but loopback
    gets TLS.

    \b
      cuefarm server
      cuefarm server --listen 0.0.0.0:8450 --database postgresql://cuefarm@db/cuefarm
    """
    with needs_extra("server"):
        from cuebot_py.server import run_server
    start_logging(log_format)
    run_server(Settings(**options))


@click.group()
def db() -> None:
    """Upgrade, back up or restore the farm's database. Run these where a server runs."""


_which_database: Callable[[Any], Any] = with_options(
    [settings_option("server", server, _has_password), data_option, _database_option]
)


@db.command()
@_which_database
def upgrade(data: Path, database: str | None) -> None:
    """Bring the schema up to date, all or nothing. Stop the older dispatchers first.

    \b
      cuefarm db upgrade --settings /etc/cuefarm/settings.toml
    """
    with needs_extra("server"):
        from cuebot_py.store.opening import opened
        from cuebot_py.store.schema import migrate, revisions
    with opened(data, database) as (engine, alone):
        found, newest = migrate(engine, alone=alone), revisions()[-1]
    earlier = "It already was." if found == newest else f"It was {found or 'empty'}."
    say(f"The database is at revision {newest}. {earlier}")


@db.command()
@click.argument("file", type=_FILE)
@_which_database
def backup(file: Path, data: Path, database: str | None) -> None:
    """Copy the database into a file, while the farm runs or not.

    \b
      cuefarm db backup /backups/cuefarm.dump --data /var/lib/cuefarm
    """
    with needs_extra("server"):
        from cuebot_py.store.backup import back_up
        from cuebot_py.store.database import name_of
        from cuebot_py.store.opening import opened
    with opened(data, database) as (engine, _):
        back_up(engine, file)
    say(f"Wrote {file}, from {name_of(engine) if database else data}.")


@db.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_which_database
def restore(file: Path, data: Path, database: str | None) -> None:
    """Fill a new data folder, or an empty --database, from a backup.

    \b
      cuefarm db restore /backups/cuefarm.dump --data /var/lib/cuefarm-new
    """
    with needs_extra("server"):
        from cuebot_py.store import backup
        from cuebot_py.store.opening import opened
    with opened(data, database, create=True) as (engine, _):
        backup.restore(engine, file)
    say("Restored. Start the server on it.")


@click.command()
@click.option("--hosts", metavar="CSV", type=_FILE, required=True, help="The farm.")
@click.option("--tasks", metavar="CSV", type=_FILE, required=True, help="The work.")
@click.option("--policy", metavar="P", default=POLICIES[0], help=f"One of {', '.join(POLICIES)}.")
@click.option(
    "--demand",
    metavar="RATIO",
    type=float,
    help="Shuffle, and copy or drop tasks until they ask for this much of the GPUs.",
)
@click.option("--seed", metavar="N", type=int, help="For --demand.  [default: 0]")
@click.option("--placements", metavar="OUT.csv", type=_FILE, help="Write where each task went.")
@click.option("--plot", metavar="OUT.png", type=_FILE, help="Draw how the farm filled.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as an object.")
def simulate(**options: Any) -> None:
    """Place tasks on an imagined farm, with the dispatcher's own placement code.

    Tasks arrive one at a time and never end. One that fits nowhere is dropped.

    \b
      hosts: sn, cpu_milli, memory_mib, gpu (cards), model
      tasks: name, cpu_milli, memory_mib, num_gpu, gpu_milli (of each card), [gpu_spec (A|B)]

    \b
      cuefarm simulate --hosts hosts.csv --tasks tasks.csv --demand 1.3 --plot fill.png
    """
    with needs_extra("server", any_system=True):
        from cuebot_py.planning.simulate import run_simulation
    run_simulation(**options)
