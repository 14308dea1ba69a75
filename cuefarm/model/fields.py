"""The fields of a job file: the form of each, for the reader, and its meaning, for the schema."""

from enum import Enum, auto
from typing import NamedTuple

from cuefarm.model.needs import GPU_LINKS
from cuefarm.model.spec import ON_LOST, ONS, ORDERS, WHENS


class Form(Enum):
    NAME = auto()
    PATH = auto()
    TEXT = auto()
    """For `Job` to read."""
    MEASURE = auto()
    """A size or a duration, which needs its unit."""
    WHOLE = auto()
    FLAG = auto()
    LIST = auto()
    """Several items, or one text with commas."""
    PATHS = auto()
    COMMAND = auto()
    ENV = auto()
    AFTER = auto()
    LAYERS = auto()


class Field(NamedTuple):
    form: Form
    about: str
    choices: tuple[str, ...] = ()
    required: bool = False


JOB = {
    "name": Field(Form.NAME, "The job's name.", required=True),
    "show": Field(Form.NAME, "The show that it counts towards."),
    "shot": Field(Form.NAME, "Its shot."),
    "priority": Field(Form.WHOLE, "Higher goes first in its show."),
    "paused": Field(Form.FLAG, "Start nothing until it is resumed."),
    "env": Field(Form.ENV, "Variables for every frame."),
    "cwd": Field(Form.PATH, "Where frames run, if not in the folder that it is submitted from."),
    "user": Field(Form.NAME, "Its owner. Only an admin's token may name another."),
    "max_cores": Field(Form.TEXT, "The most cores that it holds at once."),
    "max_gpus": Field(Form.TEXT, "The most cards that it holds at once."),
    "rush": Field(Form.FLAG, "Go before every other job, and preempt where pools allow."),
    "auto_eat": Field(Form.FLAG, "Eat frames instead of letting them die."),
    "after": Field(Form.AFTER, "What all its layers wait for. A bare name is a job's."),
    "layers": Field(Form.LAYERS, "Each is one command over a range of frames.", required=True),
}
LAYER = {
    "name": Field(Form.NAME, "The layer's name.", required=True),
    "command": Field(
        Form.COMMAND,
        "A list runs as it is, a string in the shell. {frame} becomes the frame's number.",
        required=True,
    ),
    "frames": Field(Form.LIST, "Such as 1001-1100, 1-100x5 or 1,5,9."),
    "chunk": Field(Form.WHOLE, "Frames per attempt. The command needs {start} and {end}."),
    "cores": Field(Form.TEXT, "For each frame: a number, or all."),
    "memory": Field(Form.MEASURE, "For each frame, such as 16G."),
    "gpus": Field(Form.TEXT, "Whole cards for each frame. Below 1, a share of one."),
    "gpu_share": Field(Form.TEXT, "Of each card: 0.25, 1/3 or memory."),
    "gpu_memory": Field(Form.MEASURE, "Needed on each card, such as 20G."),
    "gpu_model": Field(Form.LIST, "Patterns such as '*A100*'."),
    "gpu_link": Field(Form.TEXT, "Between every two of its cards.", GPU_LINKS),
    "service": Field(Form.TEXT, "A preset of resources."),
    "units": Field(Form.WHOLE, "How many of the service."),
    "pool": Field(Form.TEXT, "Where to run."),
    "tags": Field(Form.LIST, "The host needs every one. a|b is met by either."),
    "limits": Field(Form.LIST, "The licences that each frame needs a seat of."),
    "retries": Field(Form.WHOLE, "Extra attempts after a failure."),
    "timeout": Field(Form.MEASURE, "The longest that a frame may run, such as 1h30m."),
    "log_timeout": Field(Form.MEASURE, "The longest that a frame may log nothing."),
    "on_lost": Field(Form.TEXT, "What happens to a frame whose end is not known.", ON_LOST),
    "outputs": Field(Form.PATHS, "The files that it writes, such as beauty.{frame:04}.exr."),
    "check_outputs": Field(Form.FLAG, "Fail a frame that does not write them."),
    "after": Field(Form.AFTER, "What it waits for. A bare name is a layer's."),
    "sequential": Field(Form.FLAG, "Each frame waits for the one before."),
    "order": Field(Form.TEXT, "With preview, the first, middle and last frames go first.", ORDERS),
    "env": Field(Form.ENV, "Variables, added to the job's."),
}
AFTER = {
    "job": Field(Form.NAME, "The awaited job's name or id, if it is another."),
    "layer": Field(Form.NAME, "The awaited layer."),
    "frame": Field(Form.LIST, "Only these frames of it are awaited."),
    "when": Field(Form.TEXT, "With each_frame, frame N waits for its frame N.", WHENS),
    "offset": Field(Form.WHOLE, "With each_frame, frame N waits for frame N + this."),
    "on": Field(Form.TEXT, "With any, a failure ends the wait too.", ONS),
    "frames": Field(Form.LIST, "Only these frames wait."),
}
NOTES = r"^(\$schema$|x-)"
"""Keys that are passed over: an editor's, and those that only hold an anchor or a remark."""
OTHER_NAMES = {
    "memory": ("ram",),
    "gpu_memory": ("vram",),
    "cores": ("cpu", "cpus", "threads"),
    "command": ("cmd", "script"),
    "frames": ("range", "start", "end", "step"),
    "after": ("depend", "depends", "depends_on", "dependencies"),
}
"""What other farms call a field, where spelling would not lead to it."""
