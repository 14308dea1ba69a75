import re
import shlex

import click
import pytest

from cuefarm.cli import cli
from tests.support.commands import every_command

COMMANDS = {name: each for name, each in every_command() if not isinstance(each, click.Group)}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_that_it_would_take(name):
    command = COMMANDS[name]
    examples = re.findall(rf"^ +(?:\w+=\S+ )?cuefarm {name}\b(.*)", command.help, re.M)
    assert examples
    parser = command.make_parser(click.Context(command, **command.context_settings))
    for example in examples:
        arguments = shlex.split(re.split(r" (?:>|\||&&)(?=[^']*('[^']*')?$)", example)[0])
        _, left_over, _ = parser.parse_args(arguments)
        assert not left_over


def test_the_overview_lists_each_command_once_and_uncut():
    context = click.Context(cli)
    overview = cli.get_help(context)
    assert sorted(re.findall(r"^  (\w+)  +\w", overview, re.M)) == sorted(
        cli.list_commands(context)
    )
    assert "..." not in overview.partition("\n")[2]
