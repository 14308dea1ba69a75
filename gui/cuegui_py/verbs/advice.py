"""Carries out the command in a piece of the farm's advice, such as a late job's remedy."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

import cuefarm
from cuegui_py.verbs.verb import Kind, Verb

_COMMAND = re.compile(r"""`cuefarm (edit|limit set|show set) ((?:'[^']*'|"'"|[^`'"\\])+)`""")
"""Names in a command are quoted as for a shell, and a backtick within one ends nothing."""
_FLAGS = {"--rush"}


class Command(NamedTuple):
    """A command that changes one job, limit or show."""

    name: str
    subject: str
    fields: dict[str, str]

    def run(self, farm: cuefarm.Farm) -> None:
        calls: dict[str, Callable[[], Callable[..., object]]] = {
            "edit": lambda: farm.job(self.subject).edit,
            "limit set": lambda: farm.limit(self.subject).set,
            "show set": lambda: farm.show(self.subject).set,
        }
        calls[self.name]()(**self.fields)


class Advice(NamedTuple):
    """What the farm has advised for something, in words that name commands."""

    subject: str
    text: str


def commands_in(advice: str | None) -> list[Command]:
    """Returns the commands that some advice names, but for any that the user must complete."""
    commands = []
    for name, rest in _COMMAND.findall(advice or ""):
        words = iter(shlex.split(rest))
        subject = next(words, "")
        # A value is taken by its place, since a name may look like an option.
        fields = {x[2:].replace("-", "_"): "yes" if x in _FLAGS else next(words, "") for x in words}
        if fields.get("due") != "TIME":
            commands.append(Command(name, subject, fields))
    return commands


def _follow(farm: cuefarm.Farm, advice: Advice) -> None:
    for command in commands_in(advice.text):
        command.run(farm)


FOLLOW: Verb[Advice] = Verb(
    "Apply", "Applied the remedy for", _follow, warning=lambda each: each[0].text.replace("`", "")
)
ADVICE: Kind[Advice] = Kind("remedy", lambda advice: advice.subject, [FOLLOW])
