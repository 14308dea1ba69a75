"""RQD's reports as an agent's, and a launch as RQD takes it."""

import pwd
import re
import shlex
from contextlib import suppress
from typing import Any

from cuebot_py.core.jobs import Attempt
from cuefarm.errors import InvalidInput, Refused
from cuefarm.model.agent_messages import (
    MAX_CARDS,
    CardOffer,
    Inventory,
    Launch,
    Outcome,
    Reclaim,
    Result,
    Usage,
)
from cuefarm.model.declared_cards import parse_cards
from cuefarm.opencue.names import frame_name, log_file, part_id
from cuefarm.values.checks import check_tag
from cuefarm.values.units import MAX_MIB

_MILLI_PER_HUNDREDTH = 10
_KIB_PER_MIB = 1024
_GPU_UNITS_PER_MIB = 1048.576
"""RQD's factor for what it calls KB."""
_CARDS_TAG = "gpus="
_VERSION_TAG = "rqdv-"
_SIGNALS = range(1, 128)
_ENDINGS = {
    256: (Outcome.REFUSED, "RQD could not start it, perhaps for want of its log folder"),
    286: (Outcome.REFUSED, "its host's owner is at work"),
    287: (Outcome.FAILED, "its log outgrew RQD's limit"),
}


def is_ours(frame: Any) -> bool:
    """Returns whether Cuefarm launched a frame.

    Both of its ids are then the attempt's, where Cuebot gives two.
    """
    return bool(frame.frame_id == frame.resource_id and re.fullmatch(r"[\w.-]+", frame.frame_id))


def cards_of(host: Any) -> tuple[CardOffer, ...]:
    """Returns a host's cards.

    RQD tells only their count and their sum, so they are taken as equal unless a tag says.
    """
    for tag in (tag for tag in host.tags if tag.startswith(_CARDS_TAG)):
        return parse_cards(tag.removeprefix(_CARDS_TAG), host.name)
    count = min(host.num_gpus, MAX_CARDS)
    mib = int(host.total_gpu_mem / _GPU_UNITS_PER_MIB / count) if count > 0 else 0
    return parse_cards(f"unknown:{mib}M*{count}", host.name) if mib else ()


def require_python_rqd(host: Any) -> None:
    """Refuses the Rust RQD, which is known by its lack of the Python one's tag for its version."""
    if not any(tag.startswith(_VERSION_TAG) for tag in host.tags):
        raise Refused(
            f"It has no tag {_VERSION_TAG}VERSION, so it is the Rust RQD, which would misread "
            "Cuefarm's frame ids and quoting. Run `cuefarm agent` or the Python RQD on that host."
        )


def inventory_of(report: Any, cards: tuple[CardOffer, ...], log_root: str) -> Inventory:
    host, cores = report.host, report.core_info
    if "windows" in host.tags:
        raise Refused("Frames start from a shell script, which Windows cannot run.")
    tags = []
    for tag in (tag for tag in host.tags if not tag.startswith(_CARDS_TAG)):
        with suppress(InvalidInput):
            tags.append(check_tag(tag))
    reclaim = None
    if host.nimby_locked:
        reclaim = Reclaim("its owner is at work")
    elif not all(map(is_ours, report.frames)):
        reclaim = Reclaim("it is finishing frames for Cuebot")
    return Inventory(
        millicores=max((cores.total_cores - cores.locked_cores) * _MILLI_PER_HUNDREDTH, 1),
        memory_mib=host.total_mem // _KIB_PER_MIB,
        tags=("rqd", *tags),
        cards=cards,
        log_root=log_root,
        reclaim=reclaim,
    )


def usage_of(frame: Any, seconds: float) -> Usage:
    """Returns a frame's usage, without GPU memory, for which RQD gives a frame its whole card's."""
    mib = min(max(frame.max_rss, 0) // _KIB_PER_MIB, MAX_MIB)
    return Usage(run_seconds=seconds, max_memory_mib=mib or None)


def result_of(report: Any) -> Result:
    id, usage = report.frame.frame_id, usage_of(report.frame, report.run_time)
    if report.exit_status in _ENDINGS:
        outcome, reason = _ENDINGS[report.exit_status]
        return Result(id, outcome, reason=reason, usage=usage)
    code = -report.exit_signal if report.exit_signal in _SIGNALS else report.exit_status
    return Result(id, Outcome.FAILED if code else Outcome.SUCCEEDED, code, usage=usage)


def run_frame(attempt: Attempt, launch: Launch) -> dict[str, Any]:
    """Returns the fields of RQD's launch. It may wait on the studio's directory of users."""
    layer, job = attempt.layer, attempt.layer.job
    name = frame_name(attempt.frame, layer.spec.name)
    folder, _, log = f"{attempt.log_root}/{launch.log_name}".rpartition("/")
    return {
        "resource_id": attempt.id,
        "frame_id": attempt.id,
        "job_id": job.id,
        "layer_id": part_id(job.id, layer.index),
        "job_name": job.spec.name,
        "frame_name": name,
        "show": job.spec.show,
        "shot": job.spec.shot,
        "user_name": launch.user,
        "uid": _uid_of(launch.user),
        "log_dir": folder,
        "start_time": int(attempt.started_at.timestamp() * 1000),
        "command": _script(launch, folder, log_file(job.spec.name, name), log),
        # RQD is told of no card and pins no core, or it would choose its own and refuse to share.
        "num_cores": max(attempt.booking.millicores // _MILLI_PER_HUNDREDTH, 1),
        "environment": launch.env | {"CUE_THREADABLE": "0"},
    }


def _uid_of(user: str) -> int | None:
    """Returns the id with which RQD writes the log as the job's owner."""
    if not re.fullmatch(r"\w[\w.@-]*", user):
        raise Refused(f"RQD cannot hand the name {user!r} to su")
    try:
        uid = pwd.getpwnam(user).pw_uid
    except KeyError:
        return None
    if uid == 0:
        raise Refused("RQD does not run root's jobs; submit as another user")
    return uid


def _script(launch: Launch, folder: str, rqds_log: str, log: str) -> str:
    """Writes the script that does what a keeper would: it gives the attempt its own log, enters the
    folder, and checks.
    """
    quote = shlex.quote
    theirs, ours = quote(f"{folder}/{rqds_log}"), quote(f"{folder}/{log}")
    lines = [
        "#!/bin/sh",
        f"mv {theirs} {ours} && ln -s {quote(f'./{log}')} {theirs}",
        f"export CUE_THREADABLE={quote(launch.env.get('CUE_THREADABLE', '0'))}",
        f"cd {quote(launch.cwd or '.')}" + (" || exit 1" if launch.cwd_stated else ""),
        f"(exec {shlex.join(launch.command)}) </dev/null || exit",
    ]
    for path in map(quote, launch.required_files):
        lines.append(f"[ -s {path} ] || {{ echo It left missing or empty: {path}; exit 1; }}")
    return "\n".join(lines) + "\n"
