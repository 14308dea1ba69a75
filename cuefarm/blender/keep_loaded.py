"""The commands of a layer whose slots each keep one Blender open, with the scene loaded.

`inside/serve.py` is the server that they talk to.
"""

from collections.abc import Mapping, Sequence

from cuefarm.errors import InvalidInput
from cuefarm.model.fields import LAYER
from cuefarm.model.spec import LINUX
from cuefarm.values.slot_servers import ask_server, start_server


def keep_loaded_commands(
    open_blender: Sequence[str], given: Mapping[str, object]
) -> dict[str, list[str]]:
    """Returns a layer's setup and command. `given` holds its other fields."""
    if "setup" in given:
        raise InvalidInput(
            "keep_loaded starts Blender as the layer's setup, so it can have no other. "
            "Do that work in a script that starts Blender, and give it as the program.",
            field="setup",
        )
    if LAYER["os"].parse(given.get("os", LINUX))["os"]:
        raise InvalidInput(
            "keep_loaded talks to Blender through sh, which Windows lacks. Drop it, or os.",
            field="os",
        )
    setup = start_server("Blender", open_blender)
    return {"setup": setup, "command": ask_server("Blender", ["{start}", "{end}", "{step}"])}
