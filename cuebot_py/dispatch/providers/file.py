"""Reads the file that `--providers` names."""

import os
import re
import shlex
import sys
from pathlib import Path

from cuebot_py.core.providers import Provider
from cuebot_py.dispatch.providers.commands import Commands, Runner
from cuebot_py.dispatch.providers.slurm import REFUSED_OPTIONS, Slurm, is_option
from cuefarm.documents import read_document
from cuefarm.documents.nodes import Node, blaming, fields_of, texts_of
from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import MAX_CARDS
from cuefarm.model.declared_cards import parse_cards
from cuefarm.values.checks import check_name, check_tag, check_text, text_list
from cuefarm.values.faults import invalid
from cuefarm.values.units import parse_cores, parse_duration, parse_size

Lender = Commands | Slurm
"""A provider, with the means to start and stop its hosts."""

_MOST_HOSTS = 10_000
_REQUIRED = {"max_hosts": "10", "cores": "16", "memory": '"64G"'}
_DEFAULTS = {"gpus": "0", "idle": "5m", "join_timeout": "10m", "command_timeout": "3m"}
KEYS = (*_REQUIRED, *_DEFAULTS, "tags", "slurm", "agent", "start", "stop")


def read_providers(path: Path) -> dict[str, Lender]:
    """Returns the providers by pool, in the order of the file."""
    document = read_document(path, "Check --providers.", "toml")
    assert isinstance(document.value, tuple)
    if not document.value:
        raise document.place.fault(
            "it has no pool. Add a table such as [cloud], or drop --providers."
        )
    lenders = {}
    for pool, table in document.value:
        if not isinstance(table.value, tuple):
            raise table.place.fault(
                f"{pool[:60]} is not a pool's table. Head each pool's keys with its name in single "
                "brackets, such as [cloud]."
            )
        lenders[pool] = _lender(pool, table, path.absolute().parent)
    return lenders


def _lender(pool: str, table: Node, folder: Path) -> Lender:
    def if_nested(key: str) -> str | None:
        is_nested = pool.lower().rstrip("s") in ("pool", "provider")
        return f"Head a pool's table with its name alone, as in [{key}]." if is_nested else None

    nodes = fields_of(table, KEYS, f"pool {pool[:60]!r}", "key", if_nested)
    for key, example in _REQUIRED.items():
        if key not in nodes:
            raise table.place.fault(f"pool {pool!r} lacks {key}. Add it, as in {key} = {example}.")
    if nodes.keys() & {"slurm", "start", "stop"} not in ({"slurm"}, {"start", "stop"}):
        raise table.place.fault(
            f"pool {pool!r} must have either slurm, or both start and stop. Give one or the other."
        )
    if "agent" in nodes and "slurm" not in nodes:
        raise nodes["agent"].place.fault("agent is for slurm, and start runs its own. Remove it.")

    def text(key: str) -> str:
        if key in nodes and key != "gpus" and isinstance(nodes[key].value, list):
            raise invalid(key, "must be one value, and not a list. Remove the brackets.")
        return ",".join(texts_of(nodes[key], key)) if key in nodes else _DEFAULTS[key]

    with blaming({"pool": table.place} | {key: node.place for key, node in nodes.items()}):
        tags = text_list(texts_of(nodes["tags"], "tags"), "tags") if "tags" in nodes else ()
        provider = Provider(
            pool=check_name(pool, "pool"),
            max_hosts=_count(text("max_hosts"), "max_hosts", _MOST_HOSTS),
            millicores=parse_cores(text("cores")),
            memory_mib=parse_size(text("memory"), "memory"),
            cards=_cards(text("gpus")),
            tags=tuple(map(check_tag, tags)),
            idle_seconds=parse_duration(text("idle"), "idle"),
            join_seconds=parse_duration(text("join_timeout"), "join_timeout"),
            can_check="slurm" in nodes,
        )
        runner = Runner(pool, folder, parse_duration(text("command_timeout"), "command_timeout"))
        if "slurm" not in nodes:
            return Commands(provider, runner, *(_command(nodes[x], x) for x in ("start", "stop")))
        own = sys.executable, "-m", "cuefarm", "agent"
        agent = _command(nodes["agent"], "agent") if "agent" in nodes else own
        return Slurm(provider, runner, _sbatch_options(nodes["slurm"]), agent)


def _count(text: str, key: str, most: int) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}(\.0+)?", text) and float(text) <= most):
        raise invalid(key, f"{text[:60]!r} must be a whole number from 0 to {most:,}.")
    return int(float(text))


def _cards(text: str) -> tuple[tuple[str, int], ...]:
    if re.fullmatch(r"[-0-9.]+", text):
        return (("", 0),) * _count(text, "gpus", MAX_CARDS)
    try:
        return tuple((card.model, card.memory_mib) for card in parse_cards(text, ""))
    except InvalidInput as error:
        raise InvalidInput(str(error).replace("--gpus", "gpus"), field="gpus") from None


def _words(node: Node, key: str, example: str) -> list[str]:
    items = [item.value for item in node.value] if isinstance(node.value, list) else [None]
    if not all(isinstance(item, str) for item in items):
        raise invalid(key, f"must be a list of words. Write it like {example}.")
    return [check_text(item, key) for item in items]


def _command(node: Node, key: str) -> tuple[str, ...]:
    example = '["cuefarm", "agent"]' if key == "agent" else f'["./{key}-host", "{{host}}"]'
    words = _words(node, key, example)
    if not (words and words[0].strip()):
        raise invalid(key, f"names no program. Write it like {example}.")
    return os.path.expanduser(words[0]), *words[1:]  # noqa: PTH111 (pathlib's fails on ~nobody)


def _sbatch_options(node: Node) -> tuple[str, ...]:
    """Reads options as a list or as one line, in which a value may follow its option's name."""
    example = '["--partition=gpu", "--time=8:00:00"]'
    if isinstance(node.value, str):
        try:
            words = shlex.split(check_text(node.value, "slurm"))
        except ValueError:
            raise invalid("slurm", f"has an unclosed quote. Write it like {example}.") from None
    else:
        pairs = (
            re.fullmatch(r"(-[\w-]+) +(.+)|(.*)", x, re.S) for x in _words(node, "slurm", example)
        )
        words = [part for pair in pairs if pair for part in pair.groups() if part is not None]
    for before, word in zip(["", *words], words, strict=False):
        # sbatch would take a stray word for the script, and pass the farm's own options to it.
        if not word.startswith("-") and (not before.startswith("-") or "=" in before):
            raise invalid("slurm", f"{word[:60]!r} is not an option. Write it like {example}.")
        for pattern, remedy in REFUSED_OPTIONS.items():
            if is_option(pattern, word):
                raise invalid("slurm", f"cannot have {word[:60]!r}. {remedy}")
    return tuple(words)
