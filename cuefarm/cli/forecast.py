"""`cuefarm forecast`."""

from datetime import UTC, datetime
from functools import partial

import click

from cuefarm.cli.output import if_known, json_option, print_records, say
from cuefarm.client.farm import connect
from cuefarm.model.forecast import Forecast, effect_of
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.values.times import format_time
from cuefarm.values.units import format_duration

_COARSE = "The queue is long, so frames were played in bundles, and these times are coarser."


@click.command()
@click.argument("job", required=False)
@click.option("--priority", type=int, metavar="N", help="What if the job had this priority?")
@click.option("--add-hosts", type=int, metavar="N", help="What if there were so many more hosts?")
@json_option
def forecast(job: str | None, priority: int | None, add_hosts: int | None, as_json: bool) -> None:
    """Say when jobs should finish, and whether by their due times.

    A job is as likely to finish before FINISH as after, and does by AT WORST nine times in ten.
    A what-if lists every job as it would then finish, and changes nothing.

    \b
      cuefarm forecast
      cuefarm forecast lighting --priority 80
      cuefarm forecast --add-hosts 10 --json
    """
    with connect() as farm:
        forecasts = farm.forecast(job, priority=priority, add_hosts=add_hosts)
    if_none = f"Job {job!r} has finished." if job else "No job is unfinished."
    is_what_if = priority is not None or bool(add_hosts)
    print_records(forecasts, as_json, partial(_row, is_what_if), if_none)
    if not as_json:
        _say_more(forecasts)


def _say_more(forecasts: list[Forecast]) -> None:
    """Prints the remarks, each once, after the names of the jobs that it is about."""
    names: dict[str, list[str]] = {}
    for each in forecasts:
        parts = dict.fromkeys(filter(None, (each.bottleneck, each.remedy, each.note)))
        if each.bottleneck and not each.remedy and each.finish_p50 and forecasts[1:]:
            parts[f"`cuefarm forecast {each.id[:SHORT_ID]}` looks for a remedy."] = None
        if parts:
            names.setdefault(" ".join(parts), []).append(each.name)
    for remark, its_names in names.items():
        more = f" and {len(its_names) - 3:,} more" if its_names[3:] else ""
        say(f"{', '.join(its_names[:3])}{more}: {remark}")
    if any(each.coarse for each in forecasts):
        say(_COARSE)


def _row(is_what_if: bool, forecast: Forecast) -> dict[str, object]:
    row: dict[str, object] = {
        "ID": forecast.id[:SHORT_ID],
        "NAME": forecast.name,
        ">LEFT": if_known(lambda end: format_duration(_seconds_to(end)), forecast.finish_p50),
        "FINISH": if_known(format_time, forecast.finish_p50),
        "AT WORST": if_known(format_time, forecast.finish_p90),
        "DUE": if_known(format_time, forecast.due),
        ">ON TIME": if_known("{:.0%}".format, forecast.on_time),
    }
    return row | {"CHANGE": effect_of(forecast)} if is_what_if else row


def _seconds_to(moment: datetime) -> float:
    return max((moment - datetime.now(UTC)).total_seconds(), 0)
