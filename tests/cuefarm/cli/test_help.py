import re
import shlex
from pathlib import Path

import click
import pytest

from cuefarm.cli import cli
from tests.support.commands import every_command
from tests.support.paths import ROOT

COMMANDS = {name: each for name, each in every_command() if not isinstance(each, click.Group)}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_that_it_would_take(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = COMMANDS[name]
    examples = re.findall(rf"^ +(?:\w+=\S+ )?cuefarm {name}\b(.*)", command.help, re.M)
    assert examples
    for example in examples:
        arguments = shlex.split(re.split(r" (?:>|\||&&)(?=[^']*('[^']*')?$)", example)[0])
        for index, word in enumerate(arguments):
            if word.endswith((".blend", ".csv", ".dump", ".toml")):
                arguments[index] = Path(word).name
                Path(arguments[index]).touch()
        assert not command.make_context(name, arguments).args


def test_the_overview_lists_each_command_once_and_uncut():
    context = click.Context(cli)
    overview = cli.get_help(context)
    assert sorted(re.findall(r"^  (\w[\w-]*)  +\w", overview, re.M)) == sorted(
        cli.list_commands(context)
    )
    assert "..." not in overview.partition("\n")[2]


def named_commands():
    """Each place, with the words after `cuefarm`, in the manual and in the product's messages."""
    sources = (p for name in ("cue*", "rqd_py", "gui") for p in ROOT.glob(f"{name}/**/*.py"))
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *sources):
        in_text, in_a_block = r"`cuefarm\s+([a-z][^`]*)`", r"^cuefarm ([a-z].*)"
        for found in re.finditer(f"{in_text}|{in_a_block}", path.read_text(), re.M):
            line = re.split(r"\s(?:--|#|\||&&|>)\s", found[1] or found[2])[0]
            yield path.name, line.split()


def test_every_command_and_option_that_the_manual_or_a_message_names_exists():
    everything, unknown = dict(every_command()), []
    for place, words in (named := list(named_commands())):
        is_group = isinstance(everything.get(words[0]), click.Group)
        name = " ".join(words[:2]) if is_group and words[1:] and words[1].isalpha() else words[0]
        if name not in everything:
            unknown.append(f"{place}: {name}")
            continue
        flags = {flag for p in everything[name].params for flag in (*p.opts, *p.secondary_opts)}
        typed = (word for word in words if re.fullmatch(r"--[a-z-]+", word))
        unknown += [f"{place}: {name} {each}" for each in typed if each not in {*flags, "--help"}]
    assert len(named) > 100
    assert unknown == []
