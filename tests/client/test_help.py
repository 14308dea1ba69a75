import re
import shlex
from pathlib import Path

import click
import pytest

from cuefarm.cli import cli
from tests.support.commands import every_command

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
    assert sorted(re.findall(r"^  (\w+)  +\w", overview, re.M)) == sorted(
        cli.list_commands(context)
    )
    assert "..." not in overview.partition("\n")[2]
