import click

from cuefarm.cli import cli


def every_command(group=cli, above=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield f"{above}{name}", (command := group.get_command(context, name))
        if isinstance(command, click.Group):
            yield from every_command(command, f"{above}{name} ")
