"""The commands that define where the farm sends its news."""

import sys

import click

from cuefarm.cli.options import given
from cuefarm.cli.output import if_known, json_option, print_records, say
from cuefarm.cli.repeats import list_option
from cuefarm.client.farm import connect
from cuefarm.model.targets import EVENTS, TargetInfo
from cuefarm.values.times import format_time


@click.group()
def target() -> None:
    """List, change, test or delete the places that a job's --notify can name."""


@target.command("list")
@json_option
def list_targets(as_json: bool) -> None:
    """List the targets, with what waits for each and what is wrong with it.

    \b
      cuefarm target list --json
    """
    with connect() as farm:
        if_none = "There is no target. An admin makes one with `cuefarm target set`."
        print_records(farm.targets(), as_json, _row, if_none)


@target.command("set")
@click.argument("name")
@click.option("--url", metavar="URL", help="Of Slack, Teams, email or a webhook. - reads a line.")
@list_option(
    "--events",
    metavar="A,B",
    help=f"What it is always told of: {', '.join(EVENTS)}, or all.  [default: none]",
)
def set_target(name: str, url: str | None, events: str | None) -> None:
    """Make a target, or change it. It takes an admin.

    \b
      cuefarm target set lighting --url https://hooks.slack.com/services/T000/B000/XXXX
      cuefarm target set ann --url 'mailto://example.com?from=farm@example.com&to=a@example.com'
      cuefarm target set wranglers --url - --events late,quarantine,alert
    """
    if url == "-":  # which keeps the secret out of the shell's history
        url = sys.stdin.readline().lstrip("\ufeff")
    with connect() as farm:
        farm.target(name).set(**given({"url": url, "events": events}))
        print_records([farm.target(name).info()], False, _row, "")
    if url:
        say(f"`cuefarm target test {name}` sends it a message.")


@target.command("test")
@click.argument("name")
def test_target(name: str) -> None:
    """Send a target a message now, or say why that fails. It takes an admin.

    \b
      cuefarm target test lighting
    """
    with connect() as farm:
        farm.target(name).test()
    say(f"Target {name} took the message.")


@target.command("delete")
@click.argument("name")
def delete_target(name: str) -> None:
    """Delete a target, and what waits for it. Jobs that name it run on. It takes an admin.

    \b
      cuefarm target delete lighting
    """
    with connect() as farm:
        farm.target(name).delete()
    say(f"Deleted {name}.")


def _row(info: TargetInfo) -> dict[str, object]:
    return {
        "NAME": info.name,
        "KIND": info.kind,
        "ADDRESS": info.address,
        "ALWAYS TOLD OF": ",".join(info.events) or None,
        ">WAITING": info.waiting,
        "SINCE": if_known(format_time, info.waiting_since),
        "TROUBLE": info.trouble,
    }
