"""The commands of a layer whose slots each keep one Blender open, with the scene loaded.

A frame writes a line to one named pipe, and reads its exit status from another. Both commands are
for `sh`, since a second Blender would take as long to start as a short frame takes to render.
`inside/serve.py` is the other end.
"""

from collections.abc import Container, Sequence

from cuefarm.errors import InvalidInput
from cuefarm.values.templates import as_literal

# A pipe that is opened both ways never blocks. That end is then closed, so that only Blender holds
# it, and a reader learns at once when Blender is gone.
_OPEN_PIPES = 'exec 3<>"$CUE_ENV.asked" 4<>"$CUE_ENV.done" 5<"$CUE_ENV.done"'
_AWAIT_STATUS = 'exec 4>&-; read status <&5 || echo "Error: Blender has ended."; exit ${status:-1}'


def keep_loaded_commands(
    open_blender: Sequence[str], given: Container[str]
) -> dict[str, list[str]]:
    """Returns a layer's setup and command. `given` holds the names of its other fields."""
    if "setup" in given:
        raise InvalidInput(
            "keep_loaded starts Blender as the layer's setup, so it can have no other. "
            "Do that work in a script that starts Blender, and give it as the program.",
            field="setup",
        )
    return {"setup": _setup_command(open_blender), "command": _frame_command()}


def _setup_command(open_blender: Sequence[str]) -> list[str]:
    """Returns the command that starts Blender, and ends when the scene is loaded."""
    make_pipes = 'mkfifo "$CUE_ENV.asked" "$CUE_ENV.done" || exit'
    start = '("$@"; echo $? >&4) 5<&- &'
    script = f"{make_pipes}; {_OPEN_PIPES}; {start} {_AWAIT_STATUS}"
    return ["sh", "-c", as_literal(script), "sh", *open_blender]


def _frame_command() -> list[str]:
    """Returns the command that has the slot's Blender render a frame, or a chunk."""
    script = f'{_OPEN_PIPES}; echo "$* $CUE_IFRAME $CUE_ATTEMPT" >&3; {_AWAIT_STATUS}'
    return ["sh", "-c", as_literal(script), "blender-frames", "{start}", "{end}", "{step}"]
