"""Carries out each command once, and records it in the history. A refused one changes nothing."""

import itertools
from collections.abc import Callable
from typing import Any

from cuebot_py.core import (
    cards,
    events,
    frame_commands,
    host_commands,
    job_commands,
    loans,
    settings,
    submission,
)
from cuebot_py.core.events import Command, Done, Receipt
from cuebot_py.core.farm import Farm
from cuebot_py.core.outputs import add_output
from cuebot_py.core.work import Work
from cuefarm.errors import Refused

RECEIPT_SECONDS = 3600

_HANDLERS: dict[type[Command], Callable[[Farm, Any], Done | Work[Done]]] = {
    events.Repeat: lambda farm, command: _refuse_late_repeat(),
    events.SubmitJob: submission.submit,
    events.ResubmitJob: submission.resubmit,
    events.PauseJob: job_commands.pause,
    events.KillFrames: frame_commands.wrangle,
    events.RetryFrames: frame_commands.wrangle,
    events.EatFrames: frame_commands.wrangle,
    events.MarkFramesDone: frame_commands.wrangle,
    events.ParkFrames: frame_commands.park,
    events.UnparkFrames: frame_commands.unpark,
    events.EditJob: job_commands.edit,
    events.AddOutput: add_output,
    events.AddDependencies: job_commands.add_dependencies,
    events.ReleaseDependency: job_commands.release_dependency,
    events.LockHost: host_commands.lock,
    events.QuarantineHost: host_commands.quarantine,
    events.ClearHost: host_commands.clear,
    events.RemoveHost: loans.remove_host,
    events.ReclaimHost: host_commands.reclaim,
    events.LockGpu: cards.lock_card,
    events.ClearGpu: cards.clear_card,
    events.ChangeSettings: settings.change_settings,
    events.DeleteSettings: settings.delete_settings,
    events.Comment: lambda farm, command: _comment(farm, command),
    events.StoreTokens: lambda farm, command: _store_tokens(farm, command),
}


def obey(farm: Farm, command: Command) -> Work[Receipt]:
    """Runs the command's handler, or returns the earlier receipt if the command is a repeat."""
    if earlier := farm.receipts.get(command.request_id):
        return earlier
    work = _HANDLERS[type(command)](farm, command)
    done = work if isinstance(work, Done) else (yield from work)
    kind = "comment" if isinstance(command, events.Comment) else "command"
    text = f"{done.text} {command.note}" if command.note else done.text
    farm.record(kind, text, command.user, done.job_id, done.host)
    receipt = Receipt(command.request_id, farm.now, done.job_id, done.frames)
    farm.receipts[receipt.request_id] = receipt
    farm.receipt_clocks[receipt.request_id] = farm.clock
    farm.changes.receipts.append(receipt)
    return receipt


def expire_receipts(farm: Farm) -> None:
    """Drops old receipts.

    It goes by the farm's clock, since a jump in the time of day would let a repeat through.
    """
    cutoff, clocks = farm.clock - RECEIPT_SECONDS, farm.receipt_clocks
    for request_id in list(itertools.takewhile(lambda id: clocks[id] < cutoff, clocks)):
        del farm.receipts[request_id], clocks[request_id]
        farm.changes.expired_receipts.append(request_id)


def _refuse_late_repeat() -> Done:
    raise Refused("This request was carried out an hour ago, and its receipt has just expired.")


def _comment(farm: Farm, command: events.Comment) -> Done:
    return Done(command.text, command.job_id, command.host and farm.host_named(command.host).name)


def _store_tokens(farm: Farm, command: events.StoreTokens) -> Done:
    farm.changes.tokens |= command.tokens
    info = next(iter(command.tokens.values()))
    token = f"the {info.role} token {info.name!r}"
    if info.revoked_at:
        return Done(f"Revoked {token}.")
    if info.pool and info.pool not in farm.pools:
        farm.configure("pool", info.pool, {})
    return Done(f"Made {token}, for pool {info.pool!r}." if info.pool else f"Made {token}.")
