"""What a layer's `os` means: which hosts it runs on, and which shell reads its lines."""

from collections.abc import Mapping, Sequence

from cuefarm.errors import InvalidInput
from cuefarm.model.spec import ANY_OS, LINUX, SHELL, WINDOWS, LayerSpec, is_line
from cuefarm.values.cmd_lines import CMD
from cuefarm.values.parameters import Parameters, filled_cmd_line, filled_command


def runs_on(wanted: str | None, system: str) -> bool:
    """Returns whether a layer with this `os` may run on a host of this system."""
    return system in (LINUX, WINDOWS) if wanted == ANY_OS else system == (wanted or LINUX)


def as_run_on(system: str, command: Sequence[str]) -> tuple[str, ...]:
    """Returns a command as a host runs it. A line is stored for sh, and Windows gives it to cmd."""
    if system == WINDOWS and is_line(command):
        return *CMD, command[-1].strip()
    return tuple(command)


def merged_env(system: str, *sources: Mapping[str, str]) -> dict[str, str]:
    """Returns these variables, of which the later win. Windows ignores the case of their names."""
    named = str.upper if system == WINDOWS else str
    return {named(name): value for each in sources for name, value in each.items()}


def filled_for(wanted: str | None, command: Sequence[str], values: Parameters) -> tuple[str, ...]:
    """Fills in a command's parameters, quoted for each shell that may read it."""
    if wanted in (None, LINUX) or not is_line(command):
        return filled_command(command, values)
    for_cmd = (*SHELL, filled_cmd_line(command[-1], values))
    if wanted == ANY_OS and for_cmd != filled_command(command, values):
        raise InvalidInput(
            "a value of its sweep needs quotes, which sh and cmd.exe write differently. "
            "Give the command as a list, or choose one os.",
            field="sweep",
        )
    return for_cmd


def check_can_move(layer: LayerSpec) -> None:
    """Refuses a change of `os` for a layer whose lines hold values in one shell's quotes."""
    if layer.shell or is_line(layer.setup) or is_line(layer.teardown):
        try:
            for name in layer.parameters:
                filled_for(ANY_OS, (*SHELL, f"{{{name}}}"), layer.parameters)
        except InvalidInput:
            raise InvalidInput(
                "os cannot change, since its sweep's values are quoted for one shell. "
                "Submit it again.",
                field="os",
            ) from None
