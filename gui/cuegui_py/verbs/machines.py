"""What can be done to hosts and cards."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cuefarm
from cuegui_py import words
from cuegui_py.verbs.fields import COMMENT, listed, whole_number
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


def _added_tags(host: cuefarm.HostInfo) -> list[str]:
    return [tag for tag in host.tags if tag not in host.agent_tags]


def _host_fields(host: cuefarm.HostInfo) -> list[Field]:
    return [
        Field("pool", "Pool", host.pool),
        Field("agent_tags", "Its agent's tags", ", ".join(host.agent_tags), "none", is_fixed=True),
        Field("added_tags", "Other tags", ", ".join(_added_tags(host)), "none", is_fixed=True),
        Field("tags", "Add tags", hint="such as nuke, quiet"),
        Field("untags", "Remove tags"),
    ]


def _edit_host(
    farm: cuefarm.Farm, info: cuefarm.HostInfo, tags: str = "", untags: str = "", **values: str
) -> None:
    host = farm.host(info.name)
    if tags or untags:
        kept = [tag for tag in _added_tags(host.info()) if tag not in listed(untags)]
        values["tags"] = ", ".join(dict.fromkeys([*kept, *listed(tags)]))
    host.set(**values)


def _check_hosts(
    farm: cuefarm.Farm, hosts: Sequence[cuefarm.HostInfo], values: Mapping[str, str]
) -> str:
    for tag in listed(values.get("untags", "")):
        if giver := next((host.name for host in hosts if tag in host.agent_tags), None):
            problem = f"{tag!r} is given by the agent of {giver}. Take it out of its --tags."
            raise cuefarm.InvalidInput(problem, field="untags")
        if not any(tag in host.tags for host in hosts):
            problem = f"No chosen host has the tag {tag!r}. Their tags are listed above."
            raise cuefarm.InvalidInput(problem, field="untags")
    return ""


def _eviction(hosts: Sequence[cuefarm.HostInfo]) -> str:
    frames = words.counted(sum(host.frames for host in hosts), "running frame")
    return f"The work of {frames} is lost. They start again elsewhere, and spend no retry."


def _locking(call: Callable[[str], Callable[..., object]]) -> list[Verb[Any]]:
    return [
        Verb(
            "Lock",
            "Locked",
            call("lock"),
            "L",
            lambda x: not x.locked,
            is_main=True,
            undone_by="Unlock",
        ),
        Verb(
            "Unlock",
            "Unlocked",
            call("unlock"),
            "U",
            lambda x: x.locked,
            is_main=True,
            undone_by="Lock",
        ),
    ]


HOSTS: Kind[cuefarm.HostInfo] = Kind(
    "host",
    lambda host: host.name,
    [
        *_locking(_on_host),
        Verb(
            "Drain",
            "Draining",
            _on_host("drain"),
            "D",
            lambda h: not h.locked,
            is_main=True,
            undone_by="Unlock",
        ),
        Verb(
            "Drain now",
            "Moved the frames off",
            _on_host("drain", now=True),
            "Shift+D",
            warning=_eviction,
            is_harmful=True,
        ),
        Verb("End the quarantine", "Cleared", _on_host("clear"), "Q", lambda host: host.fault),
        Verb(
            "Pool and tags",
            "Changed",
            _edit_host,
            "F2",
            fields=_host_fields,
            advice="An emptied pool goes back to the agent's.",
            is_edit=True,
            check=_check_hosts,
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
            is_harmful=True,
        ),
    ],
)
CARDS: Kind[cuefarm.GpuInfo] = Kind(
    "card",
    lambda gpu: f"GPU {gpu.index} of {gpu.host}",
    [
        *_locking(_on_card),
        Verb(
            "End the quarantine", "Cleared", _on_card("clear"), "Q", lambda g: g.fault, is_main=True
        ),
    ],
)
