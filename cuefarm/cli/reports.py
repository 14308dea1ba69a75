"""The commands about what has happened: comments, history, usage, and changes as they come."""

import csv
import json
import sys
from collections.abc import Collection
from dataclasses import fields
from functools import partial

import click

from cuefarm.cli.output import if_known, json_option, jsonable, print_records, say
from cuefarm.cli.repeats import list_option, single_option
from cuefarm.client.farm import Farm, connect
from cuefarm.client.handles import Host
from cuefarm.client.submitted import SubmittedJob
from cuefarm.errors import InvalidInput
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.model.records.reports import HistoryEntry, UsageInfo, WasteInfo
from cuefarm.values.checks import text_list
from cuefarm.values.display import csv_cell

_GROUPS = ("show", "user", "day")
_OF_JOBS = ("shot", "job_id", "job")
_OF_LOANS = ("provider", "core_hours_borrowed", "gpu_hours_borrowed", "host_hours_borrowed")
_hours = "{:.2f}".format

_host_option = click.option("--host", "is_host", is_flag=True, help="The name is a host's.")


@click.command()
@click.argument("name", metavar="JOB|HOST")
@click.argument("text")
@_host_option
def comment(name: str, text: str, is_host: bool) -> None:
    """Leave a note on a job or a host. `cuefarm history` shows it.

    \b
      cuefarm comment --host render07 'Fan replaced. Watch its temperature.'
    """
    with connect() as farm:
        _subject(farm, name, is_host).comment(text)


@click.command()
@click.argument("name", metavar="[JOB|HOST]", required=False)
@_host_option
@click.option("--count", type=int, default=100, help="How many of the newest.")
@json_option
def history(name: str | None, is_host: bool, count: int, as_json: bool) -> None:
    """List who did what, comments, finished jobs, quarantines and alerts.

    \b
      cuefarm history lighting
      cuefarm history --host render07 --count 10
    """
    with connect() as farm:
        entries = (farm if name is None else _subject(farm, name, is_host)).history(count)
    print_records(entries, as_json, _history_row, "Nothing has happened yet.")


@click.command()
@list_option(
    "--by",
    metavar="A,B",
    default=",".join(_GROUPS),
    help="Any of show, shot, job, user, day and provider.",
)
@click.option("--since", metavar="YYYY-MM-DD", help="The first day, in UTC.")
@click.option("--until", metavar="YYYY-MM-DD", help="The last.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
def usage(by: str, since: str | None, until: str | None, as_csv: bool, as_json: bool) -> None:
    """Sum core-hours and GPU-hours, booked against used.

    BORROWED is the part that was booked on providers' hosts. By provider and day, HOST-HOURS is
    all the time that those hosts were in the farm.

    \b
      cuefarm usage --by show --since 2030-01-01 --csv
      cuefarm usage --by provider,day
    """
    if as_csv and as_json:
        raise InvalidInput("--csv and --json are two formats. Give one.")
    with connect() as farm:
        records = farm.usage(by, since=since, until=until)
    groups = text_list(by.lower(), "by")
    if as_csv:
        # Spreadsheets that were built on the first release count on its columns.
        unasked: tuple[str, ...] = () if {"job", "shot"} & {*groups} else _OF_JOBS
        unasked += () if "provider" in groups else _OF_LOANS
        columns = [field.name for field in fields(UsageInfo) if field.name not in unasked]
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows((csv_cell(getattr(each, name)) for name in columns) for each in records)
    else:
        has_loans = any(each.core_hours_borrowed or each.host_hours_borrowed for each in records)
        print_records(records, as_json, partial(_usage_row, groups, has_loans), "Nothing ran then.")


@click.command()
@single_option("--by", metavar="layer|job|user|show", default="layer", help="What to rank.")
@click.option("--since", metavar="YYYY-MM-DD", help="The first day, in UTC.")
@json_option
def waste(by: str, since: str | None, as_json: bool) -> None:
    """Rank where booked GPU-hours went unused, with what would mend each.

    Finished jobs count too. SAVED is what gpu_share auto has saved against whole cards.

    \b
      cuefarm waste --by user --since 2030-01-01
    """
    with connect() as farm:
        records = farm.waste(by, since=since)
    print_records(records, as_json, _waste_row, "No frame whose GPU time was measured has ended.")
    if not as_json and (saved := sum(record.gpu_hours_saved for record in records)):
        say(f"In all, gpu_share auto has saved {_hours(saved)} GPU-hours.")


@click.command()
def watch() -> None:
    """Print a line of JSON for a snapshot of the farm, and one for each change, until Ctrl-C.

    \b
      cuefarm watch | jq -c '.jobs[] | [.name, .state]'
    """
    with connect() as farm:
        for changes in farm.watch():
            click.echo(json.dumps(changes, default=jsonable))


def _subject(farm: Farm, name: str, is_host: bool) -> Host | SubmittedJob:
    return farm.host(name) if is_host else farm.job(name)


def _history_row(entry: HistoryEntry) -> dict[str, object]:
    return {
        "WHEN": f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}",
        "WHO": entry.user,
        "JOB": entry.job_id and entry.job_id[:SHORT_ID],
        "HOST": entry.host,
        "WHAT": entry.text,
    }


def _usage_row(by: Collection[str], has_loans: bool, info: UsageInfo) -> dict[str, object]:
    shown = {*by, *(["show"] if "shot" in by else [])}
    names = (name for name in ("show", "shot", "job", "user", "provider", "day") if name in shown)
    of_job = {"ID": info.job_id and info.job_id[:SHORT_ID]} if "job" in by else {}
    borrowed = {
        ">BORROWED CORE-HOURS": _hours(info.core_hours_borrowed),
        ">BORROWED GPU-HOURS": _hours(info.gpu_hours_borrowed),
    }
    if info.host_hours_borrowed is not None:
        borrowed[">HOST-HOURS"] = _hours(info.host_hours_borrowed)
    return (
        of_job
        | {name.upper(): getattr(info, name) for name in names}
        | {
            ">CORE-HOURS": _hours(info.core_hours_booked),
            ">USED": if_known(_hours, info.core_hours_used),
            ">GPU-HOURS": _hours(info.gpu_hours_booked),
            ">USED ": if_known(_hours, info.gpu_hours_used),
        }
        | (borrowed if has_loans else {})
    )


def _waste_row(info: WasteInfo) -> dict[str, object]:
    names = {"SHOW": info.show, "USER": info.user, "JOB": info.job, "LAYER": info.layer}
    return {heading: name for heading, name in names.items() if name} | {
        ">GPU-HOURS": _hours(info.gpu_hours_booked),
        ">USED": _hours(info.gpu_hours_used),
        ">WASTED": _hours(info.gpu_hours_wasted),
        ">SAVED": _hours(info.gpu_hours_saved) if info.gpu_hours_saved else None,
        "ADVICE": info.advice,
    }
