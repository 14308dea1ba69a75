"""The settings of a farm's parts. They travel and are stored as the text that was given."""

import json
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cuefarm.errors import InvalidInput, suggestion
from cuefarm.model.fields import JOB, LAYER, NEEDS, Form, parse_fields
from cuefarm.model.needs import Needs, check_needs
from cuefarm.model.records.settings import FarmSettings, LimitInfo, PoolInfo
from cuefarm.model.spec import MAX_PRIORITY
from cuefarm.model.targets import TARGET, parse_target
from cuefarm.values.checks import (
    check_choice,
    check_name,
    check_tag,
    check_text,
    check_whole,
    parse_flag,
    parse_whole,
    plain_int,
    text_list,
)
from cuefarm.values.faults import invalid
from cuefarm.values.ranges import range_text
from cuefarm.values.times import parse_time
from cuefarm.values.units import (
    MAX_SECONDS,
    parse_cap,
    parse_duration,
    parse_size,
    with_decimal_point,
)

POLICIES = ("pack", "spread", "target-load", "risk-balance")
BY_PARKING = "park"
COMPUTE_POLICIES = ("fixed-share", "burst")
FARM = "farm"
"""Both the kind and the name of the farm's own settings."""

_UNSET = "none"
_FORMS = {key: field.form for key, field in (JOB | LAYER).items()}
_MAX_TENANTS = 1000
_MAX_SLICES = 32  # with more, rounding to thousandths would leave room for a slice too many
_SERVER = r"https?://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?"

Settings = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Subscription:
    """A show's guaranteed size in one pool, and its ceiling there."""

    millicores: int = 0
    gpu_milli: int = 0
    max_millicores: int | None = None
    max_gpu_milli: int | None = None


@dataclass(frozen=True, slots=True)
class HostSettings:
    """A wrangler's, which outlast whatever the agent says."""

    pool: str | None = None
    tags: tuple[str, ...] = ()


def setting_texts(settings: Mapping[str, object]) -> dict[str, str]:
    def text(key: str, value: object) -> object:
        form = _FORMS.get(key)
        if form is Form.TIME and value is not None and not is_unset(str(value)):
            return parse_time(value, key).isoformat()  # here, since the server's zone may differ
        if form is Form.COMMAND and isinstance(value, list | tuple):
            return json.dumps([str(word) for word in value], ensure_ascii=False)
        if form is Form.ENV and isinstance(value, Mapping):
            return json.dumps({k: x if x is None else str(x) for k, x in value.items()})
        if key == "frames" and isinstance(value, Iterable):
            return range_text(value)
        if form is Form.WORDS and isinstance(value, list | tuple):
            return shlex.join(map(str, value))
        if isinstance(value, bytes):  # which would be read as a list of numbers
            return value
        if isinstance(value, Iterable) and not isinstance(value, str):
            return ",".join(str(plain_int(item)) for item in value)
        return _UNSET if value is None else str(value)

    return {key: check_text(text(key, plain_int(value)), key) for key, value in settings.items()}


def is_unset(text: str) -> bool:
    """Returns whether a value is one that restores the default."""
    return text.strip().lower() in (_UNSET, "")


def check_keys(kind: str, keys: Iterable[str]) -> None:
    known = KEYS[kind]
    for key in keys:
        if (key.rpartition("/")[2] if kind == "show" else key) not in known:
            remedy = suggestion(key.rpartition("/")[2], known, f"It has {', '.join(known)}.")
            raise InvalidInput(f"A {kind} has no setting {key!r}. {remedy}")


def parse_pool(name: str, settings: Settings) -> PoolInfo:
    fields = _read("pool", settings)
    fields["card_memory_mib"] = fields.pop("card_memory", None)
    fields.setdefault("card_policy", fields.get("policy", POLICIES[0]))
    fields["preempt_by"] = fields.pop("preempt", None)
    return PoolInfo(name, **fields, preempt=bool(fields["preempt_by"]))


def preempt_text(pool: PoolInfo) -> str:
    """Returns a pool's `preempt` setting as it is typed."""
    return BY_PARKING if pool.preempt_by == BY_PARKING else "yes" if pool.preempt else "no"


def parse_service(name: str, settings: Settings) -> Needs:
    needs = Needs(**parse_fields(NEEDS, settings))
    check_needs(needs)
    if needs.whole_host:
        raise InvalidInput(
            "a service cannot have cores 'all'. Give a number, or set it on layers.", field="cores"
        )
    return needs


def parse_show(name: str, settings: Settings) -> dict[str, Subscription]:
    """Returns a show's subscriptions, by pool. A key is POOL/SETTING."""
    amounts: dict[str, dict[str, int]] = defaultdict(dict)
    for key, text in settings.items():
        pool, _, setting = key.rpartition("/")
        amounts[check_name(pool, "pool")][setting] = parse_cap(text, setting)
    for given in amounts.values():
        for unit in ("cores", "gpus"):
            if given.get(f"max_{unit}", math.inf) < given.get(unit, 0):
                raise invalid(f"max_{unit}", f"is below the guaranteed {unit}. Change one of them.")
    return {
        pool: Subscription(
            a.get("cores", 0), a.get("gpus", 0), a.get("max_cores"), a.get("max_gpus")
        )
        for pool, a in sorted(amounts.items())
    }


def parse_limit(name: str, settings: Settings) -> LimitInfo:
    if "seats" not in settings:
        raise InvalidInput(f"limit {name!r} needs seats. Say how many there are.", field="seats")
    return LimitInfo(name, **_read("limit", settings))


def parse_host(name: str, settings: Settings) -> HostSettings:
    return HostSettings(**_read("host", settings))


def parse_farm(name: str, settings: Settings) -> FarmSettings:
    fields = _read(FARM, settings)
    for key in fields.keys() & {"reserve_after", "lost_after", "retention"}:
        fields[f"{key}_seconds"] = fields.pop(key)
    return FarmSettings(**fields)


def told_setting(key: str, text: str) -> str:
    """Words a change of a setting for the history, which everyone may read."""
    if key == "url":
        return "a new url"
    return f"{key} to {without_secret(text) if key == 'webhook' else text}"


def without_secret(url: str) -> str:
    """Returns a URL without its path, which is a webhook's password."""
    server = re.match(_SERVER, url.strip())
    return f"{server[0]}/..." if server else url


def _read(kind: str, settings: Settings) -> dict[str, Any]:
    return {key: _READERS[kind][key](text, key) for key, text in settings.items()}


def _whole(low: int, high: int) -> Callable[[str, str], int]:
    return lambda text, key: check_whole(parse_whole(text, key), key, low, high)


def _one_of(*choices: str) -> Callable[[str, str], str]:
    return lambda text, key: check_choice(text, key, choices)


def _margin(text: str, key: str) -> float:
    typed = with_decimal_point(text, key)
    try:
        number = float(typed)
    except ValueError:
        number = math.nan
    if not 0 <= number <= 100:
        raise invalid(key, f"{text!r} must be a number from 0 to 100.")
    return number


def _retention(text: str, key: str) -> int:
    if "m" in text.lower():  # whoever meant months would lose every job
        raise invalid(key, f"{text!r} could be minutes or months. Give days, such as 180d.")
    return parse_duration(text, key, 50 * MAX_SECONDS)


def _preemption(text: str, key: str) -> str | None:
    """Returns how a pool preempts, or None if it does not."""
    if text.strip().lower() == BY_PARKING:
        return BY_PARKING
    try:
        return "stop" if parse_flag(text, key) else None
    except InvalidInput:
        raise invalid(key, f"must be yes, no or {BY_PARKING}, and not {text[:40]!r}.") from None


def _url(rest: str, example: str) -> Callable[[str, str], str]:
    def read(text: str, key: str) -> str:
        match = re.fullmatch(_SERVER + rest, text.strip(), re.ASCII)
        if not match or int((match[2] or ":0")[1:]) > 65535:
            raise invalid(key, f"is not a plain URL. Write it like {example}.")
        return match[0]

    return read


_READERS: dict[str, dict[str, Callable[[str, str], Any]]] = {
    "pool": {
        "policy": _one_of(*POLICIES),
        "card_policy": _one_of(*POLICIES),
        "compute": _one_of(*COMPUTE_POLICIES),
        "max_tenants": _whole(1, _MAX_TENANTS),
        "slices": _whole(1, _MAX_SLICES),
        "card_memory": parse_size,
        "target_load": _whole(1, 99),
        "risk_margin": _margin,
        "prometheus": _url(r"(/[\w./~-]*)?", "http://monitor:9090"),
        "preempt": _preemption,
    },
    "limit": {"seats": _whole(0, 10**6), "per": _one_of("frame", "host")},
    "host": {
        "pool": check_name,
        "tags": lambda text, key: tuple(map(check_tag, text_list(text, key))),
    },
    FARM: {
        "new_shows": parse_flag,
        "reserve_after": parse_duration,
        "lost_after": parse_duration,
        "mass_silence": lambda text, key: _whole(0, 100)(text.strip().removesuffix("%"), key),
        "retention": _retention,
        "artist_priority": _whole(-MAX_PRIORITY, MAX_PRIORITY),
        "webhook": _url(r"(/[!-~]*)?", "https://chat.example.com/hook"),
    },
}
KEYS: dict[str, Collection[str]] = {
    **_READERS,
    "service": NEEDS,
    "show": ("cores", "gpus", "max_cores", "max_gpus"),
    TARGET: ("url", "events"),
}
PARSERS: dict[str, Callable[[str, Settings], Any]] = {
    "pool": parse_pool,
    "service": parse_service,
    "show": parse_show,
    "limit": parse_limit,
    "host": parse_host,
    TARGET: parse_target,
    FARM: parse_farm,
}
"""By kind."""
