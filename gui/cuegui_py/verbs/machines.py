"""What can be done to hosts and cards."""

from collections.abc import Callable, Sequence

import cuefarm
from cuegui_py import words
from cuegui_py.verbs.fields import COMMENT, whole_number
from cuegui_py.verbs.verb import Kind, Verb
from cuegui_py.widgets.forms import Field


def _on_host(method: str, **options: object) -> Callable[..., object]:
    return lambda farm, host, **values: getattr(farm.host(host.name), method)(**options, **values)


def _on_card(method: str) -> Callable[..., object]:
    return lambda farm, gpu: getattr(farm.gpu(gpu.uuid), method)()


def _reclaim(
    farm: cuefarm.Farm, host: cuefarm.HostInfo, gpus: str = "", duration: str = ""
) -> None:
    indices = [whole_number(index, "gpus") for index in gpus.replace(",", " ").split()]
    farm.host(host.name).reclaim(gpus=indices, duration=duration or None)


def _eviction(hosts: Sequence[cuefarm.HostInfo]) -> str:
    frames = words.counted(sum(host.frames for host in hosts), "running frame")
    return f"The work of {frames} is lost. They start again elsewhere, and spend no retry."


HOSTS: Kind[cuefarm.HostInfo] = Kind(
    "host",
    lambda host: host.name,
    [
        Verb("Lock", "Locked", _on_host("lock"), "L", lambda h: not h.locked, is_main=True),
        Verb("Unlock", "Unlocked", _on_host("unlock"), "U", lambda h: h.locked, is_main=True),
        Verb("Drain", "Draining", _on_host("drain"), "D", lambda h: not h.locked, is_main=True),
        Verb(
            "Drain now",
            "Moved the frames off",
            _on_host("drain", now=True),
            "Shift+D",
            warning=_eviction,
        ),
        Verb("End the quarantine", "Cleared", _on_host("clear"), "Q", lambda host: host.fault),
        Verb(
            "Pool and tags",
            "Changed",
            _on_host("set"),
            "F2",
            fields=lambda host: [
                Field("pool", "Pool", host.pool),
                Field("tags", "Tags", ", ".join(host.tags)),
            ],
            advice="Tags that its agent gives stay. An emptied field goes back to the agent's.",
            is_edit=True,
        ),
        Verb(
            "Give back to its owner",
            "Reclaimed",
            _reclaim,
            fields=lambda _: [
                Field("gpus", "Only GPUs", hint="the whole host; or 0, 1"),
                Field("duration", "For", hint="good; or 2h"),
            ],
            warning=_eviction,
        ),
        Verb("Lend to the farm", "Lent", _on_host("lend"), applies=lambda host: host.reclaimed),
        Verb(
            "Comment",
            "Commented on",
            lambda farm, host, text="": farm.host(host.name).comment(text),
            "C",
            fields=lambda _: COMMENT,
        ),
        Verb(
            "Remove",
            "Removed",
            _on_host("remove"),
            "Del",
            warning=lambda hosts: f"{_eviction(hosts)} Its settings go, and its history stays.",
        ),
    ],
)
CARDS: Kind[cuefarm.GpuInfo] = Kind(
    "card",
    lambda gpu: f"GPU {gpu.index} of {gpu.host}",
    [
        Verb("Lock", "Locked", _on_card("lock"), "L", lambda gpu: not gpu.locked, is_main=True),
        Verb("Unlock", "Unlocked", _on_card("unlock"), "U", lambda gpu: gpu.locked, is_main=True),
        Verb(
            "End the quarantine", "Cleared", _on_card("clear"), "Q", lambda g: g.fault, is_main=True
        ),
    ],
)
