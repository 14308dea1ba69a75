"""What can be done to shows, pools, services and limits, and to the farm's own settings."""

from collections.abc import Callable
from typing import Any, TypeVar

import cuefarm
from cuefarm.model.settings import BY_PARKING, COMPUTE_POLICIES, POLICIES, preempt_text
from cuegui_py import words
from cuegui_py.verbs.fields import CLEARING, NEEDS, form_fields, plain
from cuegui_py.verbs.verb import Kind, Verb
from cuegui_py.widgets.forms import YES_NO, Field, yes_or_no

__all__ = ["preempt_text"]

_T = TypeVar("_T", cuefarm.ShowInfo, cuefarm.PoolInfo, cuefarm.ServiceInfo, cuefarm.LimitInfo)


def _show_fields(show: cuefarm.ShowInfo | None) -> list[Field]:
    pool = [] if show else [Field("pool", "In pool", "default")]
    return pool + [
        Field(key, label, plain(getattr(show, key) if show else None), hint)
        for key, label, hint in (
            ("cores", "Guaranteed cores", "0"),
            ("gpus", "Guaranteed GPUs", "0"),
            ("max_cores", "Most cores", "no ceiling"),
            ("max_gpus", "Most GPUs", "no ceiling"),
        )
    ]


def _pool_fields(existing: cuefarm.PoolInfo | None) -> list[Field]:
    pool = existing or cuefarm.PoolInfo("")
    return [
        Field("policy", "Policy for hosts", pool.policy, choices=POLICIES),
        Field("card_policy", "Policy for cards", pool.card_policy, choices=POLICIES),
        Field("compute", "Shared compute", pool.compute, choices=COMPUTE_POLICIES),
        Field("max_tenants", "Most frames on a card", str(pool.max_tenants)),
        Field("slices", "Slices in a card", plain(pool.slices), "not sliced"),
        Field("card_memory", "Bookable card memory", words.size(pool.card_memory_mib), "all"),
        Field("target_load", "Target load, in %", str(pool.target_load)),
        Field("risk_margin", "Risk margin", plain(pool.risk_margin)),
        Field("prometheus", "Prometheus", pool.prometheus or "", "load comes from the agents"),
        Field("preempt", "Preempt", preempt_text(pool), choices=(*YES_NO, BY_PARKING)),
    ]


def _service_fields(service: cuefarm.ServiceInfo | None) -> list[Field]:
    return form_fields(NEEDS, service)


def _limit_fields(limit: cuefarm.LimitInfo | None) -> list[Field]:
    return [
        Field("seats", "Seats", str(limit.seats) if limit else ""),
        Field("per", "Taken per", limit.per if limit else "frame", choices=("frame", "host")),
    ]


def _kinds(
    noun: str, fields: Callable[[_T | None], list[Field]], on_deletion: str
) -> tuple[Kind[_T], Kind[None]]:
    """Returns two kinds for a sort of setting: one to edit or delete it, and one to make it."""

    def change(farm: cuefarm.Farm, info: _T, **values: str) -> None:
        place: dict[str, str] = {"pool": info.pool} if isinstance(info, cuefarm.ShowInfo) else {}
        for key in (key for key, text in values.items() if text.startswith("+")):
            problem = f"{key} of a {noun} cannot be given as a change. Write its new value."
            raise cuefarm.InvalidInput(problem, field=key)
        getattr(farm, noun)(info.name).set(**place, **values)

    def delete(farm: cuefarm.Farm, info: _T) -> None:
        getattr(farm, noun)(info.name).delete()

    def make(farm: cuefarm.Farm, _: None, name: str = "", **values: str) -> None:
        place = values.get("pool", "default")
        if any(
            (i.name, getattr(i, "pool", place)) == (name, place)
            for i in getattr(farm, f"{noun}s")()
        ):
            raise cuefarm.Refused(
                f"There already is a {noun} {name!r}. Edit it, or choose another name."
            )
        getattr(farm, noun)(name).set(**values)

    verbs: list[Verb[_T]] = [
        Verb(
            "Edit",
            "Changed",
            change,
            "F2",
            fields=fields,
            advice=CLEARING,
            is_edit=True,
            is_main=True,
        ),
        Verb(
            "Delete",
            "Deleted",
            delete,
            "Del",
            warning=lambda _: on_deletion,
            is_main=True,
            is_harmful=True,
        ),
    ]
    new: Verb[None] = Verb(
        "New", "Made", make, fields=lambda _: [Field("name", "Name"), *fields(None)]
    )
    return Kind(noun, lambda info: f"{noun} {info.name}", verbs), Kind(
        noun, lambda _: f"a {noun}", [new]
    )


KINDS: dict[str, tuple[Kind[Any], Kind[None]]] = {
    "show": _kinds("show", _show_fields, "Its shares of every pool go. Its history stays."),
    "pool": _kinds("pool", _pool_fields, "Its settings go."),
    "service": _kinds("service", _service_fields, "Jobs that name it will be refused from now on."),
    "limit": _kinds("limit", _limit_fields, "Layers that name it will run without a limit."),
}
FARM: Kind[cuefarm.FarmSettings] = Kind(
    "farm",
    lambda _: "the farm",
    [
        Verb(
            "Settings",
            "Changed the settings of",
            lambda farm, _, **values: farm.configure(**values),
            fields=lambda now: [
                Field(
                    "new_shows", "A job may start a show", yes_or_no(now.new_shows), choices=YES_NO
                ),
                Field(
                    "reserve_after",
                    "Reserve a host after",
                    words.duration(now.reserve_after_seconds),
                ),
                Field(
                    "lost_after",
                    "Requeue a silent host's frames after",
                    words.duration(now.lost_after_seconds),
                ),
                Field("mass_silence", "Unless more hosts are silent than", f"{now.mass_silence}%"),
                Field(
                    "retention",
                    "Keep finished jobs for",
                    words.duration(now.retention_seconds),
                    "ever; or such as 90d",
                ),
                Field(
                    "artist_priority",
                    "Artists' highest priority",
                    plain(now.artist_priority),
                    "any, with rush and minimums",
                ),
                Field("webhook", "Webhook", now.webhook or "", "none"),
            ],
            advice=CLEARING,
            is_edit=True,
        )
    ],
)
