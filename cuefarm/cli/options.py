"""Options that several commands take."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from cuefarm.cli.completion import file_names, job_names, layer_names, pool_names
from cuefarm.cli.repeats import each_option, list_option, pairs_option, range_option
from cuefarm.model.fields import Field, Form

job_argument = click.argument("job", shell_complete=job_names)
jobs_argument = click.argument(
    "job", metavar="JOB...", nargs=-1, required=True, shell_complete=job_names
)
layers_option = each_option(
    "--layer",
    "layers",
    metavar="NAME",
    shell_complete=layer_names,
    help="Only this layer. Repeat it for more.",
)
frames_option = range_option(help="Only these, such as 1-10,25.")

_METAVARS = {
    Form.NAME: "NAME",
    Form.PATH: "DIR",
    Form.PATHS: "PATH",
    Form.AMOUNT: "N",
    Form.WHOLE: "N",
    Form.SIZE: "SIZE",
    Form.DURATION: "TIME",
    Form.TIME: "WHEN",
    Form.LIST: "A,B",
    Form.WORDS: "WORDS",
    Form.COMMAND: "COMMAND",
}
_COMPLETIONS = {"pool": pool_names, "cwd": file_names}

_Command = Callable[..., None]


def with_options(
    options: Sequence[Callable[[_Command], _Command]],
) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def field_options(fields: Iterable[Field], whole: type = int) -> Callable[[_Command], _Command]:
    """Gives a command an option for each field. `whole` is the type of whole numbers."""
    return with_options([_field_option(field, whole) for field in fields])


def help_of(field: Field) -> str:
    return f"{field.help}  [default: {field.default_text}]" if field.default_text else field.help


def _field_option(field: Field, whole: type) -> Callable[[_Command], _Command]:
    name = field.key.replace("_", "-")
    if field.form is Form.FLAG:
        flags = f"--{name}/--no-{name}" if field.editable or field.default else f"--{name}"
        return click.option(flags, is_flag=True, default=None, help=field.help)
    if field.form is Form.RANGE or field.key == "frames":
        return list_option(f"--{name}", metavar="RANGE", help=help_of(field))
    if field.form in (Form.PAIRS, Form.ENV):
        return pairs_option(f"--{name}", help=help_of(field))
    if field.form is Form.SWEEP:
        return list_option(f"--{name}", between="; ", metavar="NAME=A,B", help=help_of(field))
    return click.option(
        f"--{name}",
        metavar="|".join(field.choices) or _METAVARS.get(field.form),
        type=whole if field.form is Form.WHOLE else str,
        multiple=field.form in (Form.LIST, Form.PATHS),
        shell_complete=_COMPLETIONS.get(field.key),
        help=help_of(field),
    )


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value not in (None, ())}
