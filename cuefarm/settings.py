"""The settings of pools and services. They travel and are stored as the text that was given."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from cuefarm.checks import check_choice, check_text, check_whole
from cuefarm.errors import InvalidInput, suggestion
from cuefarm.needs import Needs, check_needs, parse_needs
from cuefarm.records import PoolInfo
from cuefarm.units import parse_size

POLICIES = ("pack", "spread", "target-load", "risk-balance")
COMPUTE_POLICIES = ("fixed-share", "burst")
UNSET = "none"
"""As a setting's value, it restores the default."""

_MAX_TENANTS = 1000
_MAX_SLICES = 32  # with more, rounding to thousandths would leave room for a slice too many
_URL = re.compile(r"https?://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(/[\w./~-]*)?", re.ASCII)


def setting_text(value: object, key: str) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        value = ",".join(map(str, value))
    return UNSET if value is None else check_text(str(value), key)


def parse_pool(name: str, settings: Mapping[str, str]) -> PoolInfo:
    check_keys("pool", settings)
    fields = {key: _POOL_READERS[key](text, key) for key, text in settings.items()}
    fields["card_memory_mib"] = fields.pop("card_memory", None)
    fields.setdefault("card_policy", fields.get("policy", POLICIES[0]))
    return PoolInfo(name, **fields)


def parse_service(settings: Mapping[str, str]) -> Needs:
    check_keys("service", settings)
    needs = parse_needs(**settings)
    check_needs(needs)
    if needs.whole_host:
        raise InvalidInput("a service cannot have cores 'all'. Give a number, or set it on layers.")
    return needs


def check_keys(kind: str, keys: Iterable[str]) -> None:
    known = _KEYS[kind]
    for key in keys:
        if key not in known:
            remedy = suggestion(key, known, f"It has {', '.join(known)}.")
            raise InvalidInput(f"A {kind} has no setting {key!r}. {remedy}")


def _whole(low: int, high: int) -> Callable[[str, str], int]:
    def read(text: str, key: str) -> int:
        is_number = re.fullmatch(r"[0-9]{1,9}", text.strip())
        return check_whole(int(text) if is_number else text, key, low, high)

    return read


def _margin(text: str, key: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= 100:
        raise InvalidInput(f"{key} {text!r} must be a number from 0 to 100.")
    return number


def _url(text: str, key: str) -> str:
    if not _URL.fullmatch(text.strip()):
        raise InvalidInput(f"{key} is not a plain URL. Write it like http://monitor:9090.")
    return text.strip().rstrip("/")


_POOL_READERS: dict[str, Callable[[str, str], Any]] = {
    "policy": lambda text, key: check_choice(text, key, POLICIES),
    "card_policy": lambda text, key: check_choice(text, key, POLICIES),
    "compute": lambda text, key: check_choice(text, key, COMPUTE_POLICIES),
    "max_tenants": _whole(1, _MAX_TENANTS),
    "slices": _whole(1, _MAX_SLICES),
    "card_memory": parse_size,
    "target_load": _whole(1, 99),
    "risk_margin": _margin,
    "prometheus": _url,
}
_KEYS: dict[str, Collection[str]] = {
    "pool": _POOL_READERS,
    "service": inspect.signature(parse_needs).parameters,
}
KINDS = tuple(_KEYS)
