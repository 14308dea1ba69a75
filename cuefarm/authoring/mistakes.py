"""Finds what a job says that is valid, but is probably not what was meant.

These are warnings and not errors, since a job that does any of them on purpose must still run.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cuefarm.errors import InvalidInput, suggestion
from cuefarm.model.edits import command_from, variables_from
from cuefarm.model.fields import JOB, LAYER, Form
from cuefarm.model.settings import is_unset
from cuefarm.model.spec import LINUX, SHELL, JobSpec
from cuefarm.model.systems import as_run_on
from cuefarm.values.shell import calls_in
from cuefarm.values.shell_calls import script_index
from cuefarm.values.times import format_time

_PLAIN_SHELLS = {"sh", "dash"}
_PASSING_ON = {
    "tee",
    "cat",
    "head",
    "tail",
    "pv",
    "ts",
    "gzip",
    "pigz",
    "bzip2",
    "xz",
    "lz4",
    "zstd",
}
"""The programs that succeed on any input, and so hide a failure before them in a pipeline."""
_BEFORE_PROGRAM = re.compile(r"\w+=|-|(sudo|stdbuf|nice|env|command)\Z")
_SETS_UP_A_SHELL = re.compile(
    r"(?:^|[;&])[ \t]*+(?!cd -|cd \.\.)"
    r"(cd|export|module load|\w*(?:conda|mamba) activate|source|\.)"
    r" [^;&|\n]*+\s*+\Z",
    re.M,
)
"""A script's last command, if all that it does ends with its shell. Going back is only tidy."""
_ATTRIBUTES = [key for key, field in JOB.items() if field.form is not Form.AFTER]

_SOURCE = (
    "calls `source`, which /bin/sh may lack. The rest would then run without those settings. "
    "Write `. ./env.sh`, or run it with `bash -c`."
)
_PIPELINE = (
    "has a pipeline that ends in `{}`, so the frame succeeds even if a program before it fails. "
    "Run it with `bash -o pipefail -c`."
)
_LOST_SETTINGS = (
    "the setup ends with `{}`, whose variables and folder do not reach the frames. Put that in "
    'the command, or have the setup append NAME=value to "$CUE_ENV".'
)
_LINES_AS_WORDS = (
    "is a list, so it would look for a program named {!r}. Give each word as an item of its own, "
    "or write the lines as one text."
)
_CRLF = (
    "has CRLF line ends, as a file from Windows does. The shell takes each carriage return for "
    "part of a word. Save it with LF line ends."
)


def mistakes_in(job: JobSpec) -> list[str]:
    """Returns a message for each likely mistake. Layers that make the same one share it."""
    layers_by_mistake: dict[str, list[str]] = defaultdict(list)
    for layer in job.layers:
        words = (*SHELL, *layer.command) if layer.shell else layer.command
        commands = {"command": words, "setup": layer.setup, "teardown": layer.teardown}
        found = [
            f"the {key} {mistake}"
            for key, command in commands.items()
            for mistake in _in_words(as_run_on(layer.os or LINUX, command))
        ]
        found += _in_setup(layer.setup)
        for mistake in dict.fromkeys([*found, *_in_env(layer.env)]):
            layers_by_mistake[mistake].append(layer.name)
    return [f"In job {job.name!r}, {mistake}" for mistake in _in_job(job)] + [
        f"In layer {first!r}{f' and {len(others):,} more' if others else ''}, {mistake}"
        for mistake, (first, *others) in layers_by_mistake.items()
    ]


def mistakes_in_edit(edits: Mapping[str, str]) -> list[str]:
    """Returns a message for each likely mistake in the command and variables of an edit."""
    command = command_from(edits.get("command", ""))
    words = (*SHELL, command) if isinstance(command, str) else command
    env = {} if is_unset(edits.get("env", "")) else variables_from(edits["env"])
    found = [f"the command {mistake}" for mistake in _in_words(words)]
    found += _in_env({name: value or "" for name, value in env.items()})
    return [f"In this edit, {mistake}" for mistake in dict.fromkeys(found)]


def unknown_attributes(job: object) -> list[str]:
    """Returns a message for each attribute that a program has set on a `Job` to no effect."""
    return [
        f"A Job has no attribute {name!r}, so setting it has no effect. {_remedy(name)}"
        for name in vars(job)
        if name not in _ATTRIBUTES and not name.startswith("_")
    ]


def names_itself(name: str, value: str) -> bool:
    """Returns whether a variable's value refers to that variable, as in PATH=$PATH:/opt/bin."""
    return name in re.findall(r"\$\{?(\w+)", value)


def _remedy(name: str) -> str:
    if name in JOB or name in LAYER:
        return f"Give {name}= to {'Job' if name in JOB else 'add_layer'}()."
    return suggestion(name, _ATTRIBUTES, "Begin the name of a note of your own with _.")


def _in_job(job: JobSpec) -> Iterator[str]:
    yield from _in_env(job.env)
    if job.start_at and job.start_at < datetime.now(UTC) - timedelta(minutes=2):
        yield f"start_at {format_time(job.start_at)} has passed, so it starts now. Check the date."
    if job.due and job.due <= (job.start_at or datetime.now(UTC)):
        yield f"due {format_time(job.due)} is before it can start, so it is late. Check the date."


def _in_env(env: Mapping[str, str]) -> Iterator[str]:
    for name, value in env.items():
        if names_itself(name, value) or f"%{name}%" in value:
            yield (
                f"env {name!r} names itself, but nothing is filled in, so frames get the text as "
                f"it is. Write it out, or begin a shell command with {name}=..."
            )


def _in_words(words: Sequence[str]) -> Iterator[str]:
    if words and re.match(r"[\w.-]+ ", words[0]):
        yield _LINES_AS_WORDS.format(words[0][:60])
    yield from _in_command(words)


def _in_setup(words: Sequence[str]) -> Iterator[str]:
    script = "" if (index := script_index(words)) is None else words[index]
    if "CUE_ENV" not in script and (last := _SETS_UP_A_SHELL.search(script)):
        yield _LOST_SETTINGS.format(last[1])


def _in_command(words: Sequence[str], has_pipefail: bool = False) -> Iterator[str]:
    """Yields the mistakes in the script that a command gives to a shell, if it has one."""
    if (index := script_index(words)) is None:
        return
    script, programs = words[index], {word.rpartition("/")[2] for word in words[:index]}
    has_pipefail = has_pipefail or any(re.search("pipefail|PIPESTATUS", word) for word in words)
    if re.search(r"\r(\n|\Z)", script):
        yield _CRLF
    if "|" not in script and "source" not in script:  # which spares most commands the scan
        return
    with suppress(InvalidInput):  # a script that is too deep to read is still valid
        for call in calls_in(script):
            program = next((word for word in call.words if not _BEFORE_PROGRAM.match(word)), "")
            if program == "source" and programs & _PLAIN_SHELLS:
                yield _SOURCE
            name = program.rpartition("/")[2].strip()
            if call.ends_pipeline and name in _PASSING_ON and not has_pipefail:
                yield _PIPELINE.format(name)
            yield from _in_command(call.words, has_pipefail)
