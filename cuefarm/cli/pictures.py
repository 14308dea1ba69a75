"""`cuefarm pictures`, and what `wait` says of a job's pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from cuefarm.cli.daemons import needs_extra
from cuefarm.cli.layers import Layers, checked_layers, where_found
from cuefarm.cli.options import frames_option, job_argument, layers_option
from cuefarm.cli.output import json_option, print_records, say
from cuefarm.cli.repeats import single_option
from cuefarm.client.farm import connect
from cuefarm.client.submitted import SubmittedJob
from cuefarm.errors import Error, InvalidInput
from cuefarm.model.pictures import PictureInfo, Thumbnail
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.values.ranges import FrameRange
from cuefarm.values.units import counted

_GROUPS_SHOWN = 8


@click.command()
@job_argument
@layers_option
@frames_option
@click.option("--bad", is_flag=True, help="Only those that have a problem.")
@single_option(
    "--sheet",
    metavar="FILE.png",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a contact sheet, with the bad frames marked.",
)
@json_option
def pictures(
    job: str, layers: Layers, frames: str | None, bad: bool, sheet: Path | None, as_json: bool
) -> None:
    """List the pictures of layers that have check_pictures, and what is wrong with them.

    \b
      cuefarm pictures lighting --bad
      cuefarm pictures lighting --sheet lighting.png
    """
    if sheet and sheet.suffix.lower() != ".png":
        raise InvalidInput(f"--sheet {str(sheet)!r} is to be a PNG. End its name in .png.")
    with connect() as farm:
        checked_layers(found := farm.job(job), layers)
        by_layer = where_found(layers, lambda x: found.pictures(layer=x, frames=frames, bad=bad))
        listed = [picture for its_own in by_layer for picture in its_own]
        if_none = "" if listed else _why_none(found, bad)
        if sheet and not listed:
            raise Error(f"There is nothing to put on a sheet. {if_none}")
        if sheet:
            _write_sheet(found, listed, sheet)
    print_records(listed, as_json, _picture_row, if_none)
    if listed and not (as_json or bad):
        say(f"{_summary(listed)}.")


def say_bad_pictures(job: SubmittedJob) -> None:
    """Says which of a job's pictures are bad, if any is."""
    if not any(layer.check_pictures for layer in job.layers()):
        return
    groups: dict[tuple[str, str], set[int]] = defaultdict(set)
    for picture in (bad := job.pictures(bad=True)):
        for problem in picture.problems:
            groups[picture.layer, problem].add(picture.frame)
    if bad:
        say(f"Job {job.name!r} has {counted(len(bad), 'bad picture')}.")
        for (layer, problem), frames in [*groups.items()][:_GROUPS_SHOWN]:
            noun = "frames" if len(frames) > 1 else "frame"
            say(f"  {problem}: {noun} {FrameRange.of(sorted(frames)).abridged(60)} of {layer!r}")
        say(f"See them: cuefarm pictures {job.id[:SHORT_ID]} --sheet sheet.png")


def _picture_row(picture: PictureInfo) -> dict[str, object]:
    return {
        "LAYER": picture.layer,
        ">FRAME": picture.frame,
        "PROBLEMS": ", ".join(picture.problems) or (None if picture.checked else "not checked"),
        "HOST": picture.host,
        "PATH": picture.path,
        "DETAIL": picture.detail or "",
    }


def _summary(listed: Sequence[PictureInfo]) -> str:
    bad = sum(1 for each in listed if each.problems)
    unchecked = sum(1 for each in listed if not each.checked)
    text = f"{counted(len(listed), 'picture')}, {bad:,} bad"
    return f"{text}, {unchecked:,} not checked" if unchecked else text


def _why_none(job: SubmittedJob, only_bad: bool) -> str:
    if not any(layer.check_pictures for layer in job.layers()):
        return (
            f"No layer of {job.name!r} checks its pictures. For the frames yet to run, use "
            f"`cuefarm edit {job.id[:SHORT_ID]} --check-pictures warn`."
        )
    return "No bad picture has been found." if only_bad else "No picture has been checked so far."


def _write_sheet(job: SubmittedJob, listed: Sequence[PictureInfo], path: Path) -> None:
    with needs_extra("pictures", any_system=True):
        from cuefarm.pictures.sheet import chosen_for_sheet, write_sheet
    chosen, title = chosen_for_sheet(listed), f"{job.name}: {_summary(listed)}"
    if len(chosen) < len(listed):
        title += f", {len(chosen)} shown"
        say(f"The sheet shows {len(chosen)} of the pictures. Choose others with --frames.")
    write_sheet(path, title, chosen, _thumbnails(job, chosen))


def _thumbnails(job: SubmittedJob, chosen: Sequence[PictureInfo]) -> Iterator[Thumbnail]:
    frames: dict[str, set[int]] = defaultdict(set)
    for picture in chosen:
        frames[picture.layer].add(picture.frame)
    for layer, numbers in frames.items():
        yield from job.thumbnails(layer=layer, frames=sorted(numbers))
