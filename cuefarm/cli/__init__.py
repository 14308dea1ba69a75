"""The `cuefarm` command. Whatever goes wrong becomes one line and an exit status here."""

import importlib
import io
import sys
import warnings
from contextlib import suppress
from typing import NoReturn, cast

import click

from cuefarm.errors import Error, InvalidInput, suggestion
from cuefarm.system.locales import restart_in_utf8
from cuefarm.values.display import inert

_ENTRY_POINTS = "cuefarm.commands"
_MODULES = {
    "demo": ("demo",),
    "local": ("up",),
    "submit": ("submit", "run", "resubmit", "schema"),
    "blender": ("blender",),
    "blender_addon": ("blender-addon",),
    "follow": ("wait", "logs", "why", "failures"),
    "listings": ("jobs", "frames", "outputs", "hosts", "gpus"),
    "info": ("info",),
    "pictures": ("pictures",),
    "forecast": ("forecast",),
    "wrangle": ("pause", "resume", "park", "unpark", "kill", "retry", "eat", "done", "edit"),
    "depend": ("depend",),
    "machines": ("host", "gpu", "nimby"),
    "manage": ("pool", "service", "show", "limit", "settings"),
    "access": ("token",),
    "web": ("web",),
    "targets": ("target",),
    "reports": ("comment", "history", "usage", "waste", "watch"),
    "completion": ("completion",),
}
_COMMANDS = {name: module for module, names in _MODULES.items() for name in names}
_SECTIONS = {
    "Try it": "demo up gui",
    "Submit": "submit run blender blender-addon resubmit schema",
    "Follow": "jobs info frames outputs pictures wait logs why failures forecast web",
    "Wrangle": "pause resume park unpark kill retry eat done edit depend comment",
    "Hosts and cards": "hosts gpus host gpu nimby",
    "Share the farm": "pool service show limit settings usage waste history watch",
    "Administer": "server agent doctor token target db simulate completion",
}
_BAD_INPUT = 2
_INTERRUPTED = 130


class _LazyGroup(click.Group):
    """Loads a command only when it is called. Other packages add theirs by entry point."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from importlib.metadata import entry_points

        return [*_COMMANDS, *sorted(entry_points(group=_ENTRY_POINTS).names)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {title: names.split() for title, names in _SECTIONS.items()}
        placed = {name for names in sections.values() for name in names}
        sections["Others"] = [name for name in self.list_commands(ctx) if name not in placed]
        for title, names in sections.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            if rows := [(f"{n:13}", c.get_short_help_str(200)) for n, c in commands.items() if c]:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if module := _COMMANDS.get(cmd_name):
            commands = importlib.import_module(f"{__name__}.{module}")
            return cast(click.Command, getattr(commands, cmd_name.replace("-", "_")))
        from importlib.metadata import entry_points

        for entry in entry_points(group=_ENTRY_POINTS, name=cmd_name):
            return cast(click.Command, entry.load())
        if ctx.resilient_parsing:  # the shell is completing a word
            return None
        remedy = suggestion(cmd_name, self.list_commands(ctx), "`cuefarm --help` lists them.")
        raise InvalidInput(f"There is no command {cmd_name!r}. {remedy}")


@click.group(
    cls=_LazyGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(package_name="cuefarm", message="cuefarm %(version)s")
def cli() -> None:
    """A render farm that books GPUs like CPU cores.

    \b
      cuefarm up
      cuefarm run --frames 1-24 --gpus 1 --wait -- render.sh {frame}
      cuefarm blender shot.blend --gpus 1
    """


def main() -> NoReturn:
    if sys.getfilesystemencoding() == "ascii":
        restart_in_utf8()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log may hold what this terminal cannot show, and has its own line ends.
        sys.stdout.reconfigure(errors="replace", newline="\n")
    warnings.showwarning = lambda message, *_, **__: click.echo(inert(str(message)), err=True)
    try:
        # On Windows, click would expand *, ~ and variables in words that are meant for a host.
        status = cli.main(prog_name="cuefarm", standalone_mode=False, windows_expand_args=False)
        sys.exit(status or 0)
    except Error as error:
        _fail(str(error), _BAD_INPUT if isinstance(error, InvalidInput) else 1)
    except click.UsageError as error:
        message = error.format_message()
        if message.startswith("Usage:"):  # a group, called without a command
            click.echo(message, err=True)
            sys.exit(_BAD_INPUT)
        command = error.ctx.command_path if error.ctx else "cuefarm"
        _fail(f"{message} See `{command} --help`.", _BAD_INPUT)
    except OSError as error:
        with suppress(OSError):  # or the interpreter would try to flush it again
            sys.stdout.close()
        _fail(f"{error.strerror}: {error.filename or 'the output cannot be written'}.", 1)
    except click.Abort:
        sys.exit(_INTERRUPTED)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"cuefarm: {inert(' '.join(message.splitlines()))}", err=True)
    sys.exit(status)
