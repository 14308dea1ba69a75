"""Declares each field of a job, of a layer and of a dependency, once.

Job files, their schema, `Job`, the commands' options, edits and the GUI's forms read these tables.
The rules that the dispatcher applies again to what is stored are in `spec_checks.py`.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum, auto
from typing import Any

from cuefarm.model.needs import (
    GPU_LINKS,
    Needs,
    check_one_share,
    parse_cores_or_all,
    parse_gpu_share,
    parse_gpus,
)
from cuefarm.model.pictures import CHECKS
from cuefarm.model.spec import LINUX, ON_LOST, ONS, ORDERS, SYSTEMS, WHENS
from cuefarm.model.targets import parse_notify
from cuefarm.values.checks import (
    check_choice,
    check_flag,
    parse_flag,
    parse_whole,
    parse_words,
    plain_int,
    text_list,
)
from cuefarm.values.faults import naming_field
from cuefarm.values.ranges import range_text
from cuefarm.values.times import parse_time
from cuefarm.values.units import parse_cap, parse_duration, parse_size

Parser = Callable[[Any, str], Any]
"""A function from a value as Python gives it, and the field's key, to what the spec stores."""


class Form(Enum):
    """The kind of value that a field takes, which decides how files, options and forms read it."""

    NAME = auto()
    PATH = auto()
    TEXT = auto()
    AMOUNT = auto()
    """A number that need not be whole, or a word that stands for one."""
    SIZE = auto()
    DURATION = auto()
    TIME = auto()
    WHOLE = auto()
    FLAG = auto()
    LIST = auto()
    """Several items, or one text with commas."""
    RANGE = auto()
    """Frames, as one text."""
    PATHS = auto()
    COMMAND = auto()
    WORDS = auto()
    """Several words, or one text that is split as a shell would split it."""
    ENV = auto()
    PAIRS = auto()
    SWEEP = auto()
    AFTER = auto()
    LAYERS = auto()


_PARSERS: dict[Form, Parser] = {
    Form.SIZE: parse_size,
    Form.DURATION: parse_duration,
    Form.TIME: parse_time,
    Form.LIST: text_list,
    Form.WORDS: parse_words,
}


@dataclass(frozen=True, slots=True)
class Field:
    """One field: how it is read, where it is stored, and how it is described to people."""

    key: str
    form: Form
    about: str
    _: KW_ONLY
    default: object = None
    """Its default in the public signature."""
    if_unset: str = ""
    """Words for what applies where the default is None, such as "anywhere"."""
    example: str = ""
    choices: tuple[str, ...] = ()
    required: bool = False
    editable: bool = False
    label: str = ""
    """Its name in the GUI's forms, which leave out a field that has none."""
    is_rare: bool = False
    """Whether the GUI's submit dialog leaves it to the forms for editing, to fit a small screen."""
    is_from_scene: bool = False
    """Whether a Blender scene decides it, so that `cuefarm blender` lacks the usual option."""
    parser: Parser | None = None
    """Its own parser, if its form's will not do. For several attributes it returns a tuple."""
    stored_as: str = ""
    """The spec's attributes that hold it, with spaces between them, if they are not its key."""

    @property
    def attributes(self) -> list[str]:
        return self.stored_as.split() or [self.key]

    @property
    def help(self) -> str:
        return f"{self.about} Such as {self.example}." if self.example else self.about

    @property
    def default_text(self) -> str:
        has_value = isinstance(self.default, str | int) and self.form is not Form.FLAG
        return str(self.default) if has_value else self.if_unset

    def from_text(self, text: str) -> object:
        """Turns typed text into the argument that a Python program would have given."""
        if self.choices:
            return self._choice(text)
        if self.form is Form.WHOLE:
            return parse_whole(text, self.key)
        return parse_flag(text, self.key) if self.form is Form.FLAG else text

    def parse(self, value: object) -> dict[str, Any]:
        """Turns an argument into the spec's attributes."""
        value = plain_int(value)
        if self.choices:
            value = self._choice(value)
        parser = self.parser or _PARSERS.get(self.form)
        stored: Any = parser(value, self.key) if parser else value
        names = self.attributes
        return dict(zip(names, stored, strict=True)) if len(names) > 1 else {names[0]: stored}

    def _choice(self, value: object) -> str:
        # Tools that follow YAML 1.1 rewrite off as false, and people write no.
        if "off" in self.choices and str(value).lower() in ("false", "no"):
            return "off"
        return check_choice(value, self.key, self.choices)


Table = Mapping[str, Field]


def parse_fields(table: Table, given: Mapping[str, object]) -> dict[str, Any]:
    """Turns arguments into a spec's attributes. A field that defaults to None may be None."""
    check_one_share(plain_int(given.get("gpus")), given.get("gpu_share"))
    stored: dict[str, Any] = {}
    for key, field in table.items():
        may_be_none = field.default is None and not field.required
        if key in given and not (given[key] is None and may_be_none):
            with naming_field(key):
                stored |= field.parse(given[key])
    return stored


def _table(*fields: Field) -> dict[str, Field]:
    return {field.key: field for field in fields}


def _editable(table: Table) -> list[Field]:
    return [field for field in table.values() if field.editable]


def _frames(value: Any, key: str) -> str:
    return range_text(value)


# fmt: off
JOB = _table(
    Field("name", Form.NAME, "The job's name.", required=True, label="Job name"),
    Field("show", Form.NAME, "The show that it counts towards.", default="default", label="Show"),
    Field("shot", Form.NAME, "Its shot.", label="Shot"),
    Field("priority", Form.WHOLE, "Higher goes first in its show.",
          default=50, editable=True, label="Priority"),
    Field("paused", Form.FLAG, "Start nothing until it is resumed.",
          default=False, label="Start paused"),
    Field("start_at", Form.TIME, "Start nothing before this time.",
          if_unset="now", example="22:00, 2027-01-05 09:00 or +2h", editable=True,
          label="Start at"),
    Field("notify", Form.LIST, "Targets to tell when it ends, first fails or becomes late.",
          if_unset="none", example="lighting, ann", editable=True, label="Notify",
          parser=parse_notify),
    Field("due", Form.TIME, "When it should be done. It changes no order, and raises an alert.",
          if_unset="none", example="9:00, 2027-01-05 09:00 or +8h", editable=True, label="Due"),
    Field("env", Form.ENV, "Variables for every frame."),
    Field("metadata", Form.PAIRS, "Keys and values for the pipeline, on which listings filter."),
    Field("cwd", Form.PATH, "Where frames run.",
          if_unset="the folder that it is submitted from", label="Folder"),
    Field("user", Form.NAME, "Its owner. Only an admin's token may name another.", if_unset="you"),
    Field("max_cores", Form.AMOUNT, "The most cores that it books at once.",
          if_unset="no cap", editable=True, label="Most cores", is_rare=True,
          parser=parse_cap, stored_as="max_millicores"),
    Field("max_gpus", Form.AMOUNT, "The most cards that it books at once.",
          if_unset="no cap", editable=True, label="Most GPUs", is_rare=True,
          parser=parse_cap, stored_as="max_gpu_milli"),
    Field("rush", Form.FLAG, "Go before every other job, and preempt where pools allow.",
          default=False, editable=True, label="Rush", is_rare=True),
    Field("auto_eat", Form.FLAG, "Eat frames instead of letting them die.",
          default=False, editable=True, label="Eat dying frames", is_rare=True),
    Field("after", Form.AFTER, "What all its layers wait for. A bare name is a job's."),
    Field("layers", Form.LAYERS, "Each is one command over a range of frames.", required=True),
)
LAYER = _table(
    Field("name", Form.NAME, "The layer's name.", required=True, label="Layer name"),
    Field("command", Form.COMMAND,
          "A list runs as it is, a string in the shell. {frame} becomes the frame's number.",
          example="blender -b shot.blend -f {frame}", required=True, editable=True,
          label="Command"),
    Field("frames", Form.LIST, "The frames to run.",
          default=1, example="1001-1100, 1-100x5 or 1,5,9", editable=True, label="Frames",
          parser=_frames),
    Field("chunk", Form.WHOLE, "Frames per attempt. The command needs {start} and {end}.",
          default=1, label="Chunk"),
    Field("sweep", Form.SWEEP, "Every combination runs every frame. {gain} becomes gain's value.",
          example="gain=0.5,1; tile=0-15", label="Sweep", is_from_scene=True),
    Field("cores", Form.AMOUNT, "Cores for each frame.",
          if_unset="1", example="4, 0.5 or all", editable=True, label="Cores",
          parser=parse_cores_or_all, stored_as="millicores whole_host"),
    Field("memory", Form.SIZE, "Memory for each frame.",
          if_unset="256M", example="16G", editable=True, label="Memory", stored_as="memory_mib"),
    Field("gpus", Form.AMOUNT, "Whole cards for each frame. Below 1, a share of one.",
          if_unset="0", example="2 or 0.25", editable=True, label="GPUs",
          parser=parse_gpus, stored_as="gpus gpu_milli"),
    Field("gpu_share", Form.AMOUNT, "The part of each card that a frame books. auto measures it.",
          if_unset="whole cards", example="auto, 0.25, 1/3 or memory", editable=True,
          label="GPU share", parser=parse_gpu_share, stored_as="gpu_milli"),
    Field("gpu_memory", Form.SIZE, "Memory needed on each card.",
          if_unset="any", example="20G", editable=True, label="GPU memory",
          stored_as="gpu_memory_mib"),
    Field("gpu_model", Form.LIST, "Patterns for the card's model.",
          if_unset="any", example="*A100*", editable=True, label="GPU model",
          stored_as="gpu_models"),
    Field("gpu_link", Form.TEXT, "The link between every two of its cards.",
          if_unset="any", choices=GPU_LINKS, editable=True, label="GPU link", is_rare=True),
    Field("service", Form.TEXT, "A preset of resources.", if_unset="none", label="Service"),
    Field("units", Form.WHOLE, "How many of the service.", default=1),
    Field("tags", Form.LIST, "The host needs every one. a|b is met by either.",
          example="linux, a|b", editable=True, label="Tags"),
    Field("os", Form.TEXT, "The hosts' operating system. On Windows, a string runs in cmd.exe.",
          default=LINUX, choices=SYSTEMS, editable=True, label="System",
          parser=lambda choice, key: None if choice == LINUX else choice),
    Field("pool", Form.TEXT, "Where to run.", if_unset="anywhere", editable=True, label="Pool"),
    Field("limits", Form.LIST, "The licences that each frame needs a seat of.",
          example="nuke", label="Limits",
          parser=lambda value, key: tuple(sorted(set(text_list(value, key))))),
    Field("retries", Form.WHOLE, "Extra attempts after a failure.",
          default=2, editable=True, label="Retries", is_rare=True),
    Field("timeout", Form.DURATION, "The longest that a frame may run.",
          if_unset="none", example="1h30m", editable=True, label="Time limit",
          stored_as="timeout_seconds"),
    Field("log_timeout", Form.DURATION, "The longest that a frame may log nothing.",
          if_unset="none", editable=True, label="Silence limit", is_rare=True,
          stored_as="log_timeout_seconds"),
    Field("on_lost", Form.TEXT, "What happens to a frame whose end is not known.",
          default="requeue", choices=ON_LOST, editable=True, label="If a frame is lost",
          is_rare=True, parser=lambda choice, key: choice == "hold", stored_as="hold_if_lost"),
    Field("parkable", Form.FLAG, "Its frames may be frozen, to go on later.",
          default=True, editable=True, label="May be parked", is_rare=True,
          parser=lambda value, key: not check_flag(value, key), stored_as="never_park"),
    Field("outputs", Form.PATHS, "The files that it writes.",
          default=(), example="beauty.{frame:04}.exr", label="Output", is_from_scene=True),
    Field("check_outputs", Form.FLAG, "Fail a frame that does not write them.",
          default=False, is_from_scene=True),
    Field("fresh_outputs", Form.FLAG, "Fail it too if they are left from an earlier run.",
          default=False, is_from_scene=True),
    Field("check_pictures", Form.TEXT, "Inspect its pictures. fail retries a frame with a bad one.",
          if_unset="off, but warn for a scene", choices=(*CHECKS, "off"), editable=True,
          label="Check pictures", is_rare=True,
          parser=lambda choice, key: None if choice == "off" else choice),
    Field("skip_existing", Form.FLAG, "Do not run a frame whose outputs are already there.",
          default=False),
    Field("progress_pattern", Form.TEXT, "A regular expression for the progress in its log.",
          example=r"Sample (\d+)/(\d+)"),
    Field("fail_pattern", Form.TEXT, "A regular expression for lines of its log that fail it.",
          example="^ERROR"),
    Field("setup", Form.COMMAND,
          "A command that runs once before successive frames. What it leaves running serves them."),
    Field("teardown", Form.COMMAND, "A command that runs once after those frames."),
    Field("wrapper", Form.WORDS, "Words that go before its command, its setup and its teardown.",
          example="'rez-env houdini-20 --'", editable=True, label="Wrapper", is_rare=True),
    Field("after", Form.AFTER, "What it waits for. A bare name is a layer's.", label="Waits for"),
    Field("sequential", Form.FLAG, "Each frame waits for the one before.", default=False),
    Field("follow_retries", Form.FLAG, "Run again when a frame that it waits for is retried.",
          default=False, is_from_scene=True),
    Field("order", Form.TEXT, "With preview, the first, middle and last frames go first.",
          default="forward", choices=ORDERS, editable=True, label="Order"),
    Field("env", Form.ENV, "Variables, added to the job's.", editable=True),
)
SCENE = _table(
    Field("blender", Form.PATH, "The .blend file to render, in place of a command.", required=True),
    Field("output", Form.PATH, "Where its pictures go, if not where the scene says.",
          example="out/beauty.####"),
    Field("movie", Form.FLAG, "Then make an .mp4 beside the pictures.", default=False),
    Field("camera", Form.NAME, "Render through this camera, whatever the markers say."),
    Field("view_layer", Form.NAME, "Render this view layer alone."),
    Field("bake", Form.FLAG, "First bake its simulations, in a copy.", default=False),
    Field("snapshot", Form.FLAG, "Render a copy, so that later saves change nothing.",
          default=False),
    Field("keep_loaded", Form.FLAG, "Load it once, for successive frames.", default=False),
    Field("force", Form.FLAG, "Submit it even if its pictures would be wrong.", default=False),
    Field("program", Form.PATH, "The program, both here and on the hosts."),
    Field("arguments", Form.COMMAND, "Words for Blender, before the render.",
          default=(), example="--scene Night"),
)
AFTER = _table(
    Field("job", Form.NAME, "The awaited job's name or id, if it is another."),
    Field("layer", Form.NAME, "The awaited layer."),
    Field("frame", Form.LIST, "Only these frames of it are awaited."),
    Field("when", Form.TEXT, "With each_frame, frame N waits for its frame N.",
          default="all", choices=WHENS),
    Field("offset", Form.WHOLE, "With each_frame, frame N waits for frame N + this.", default=0),
    Field("on", Form.TEXT, "With any, a failure ends the wait too.",
          default="success", choices=ONS),
    Field("frames", Form.LIST, "Only these frames wait."),
)

# What `edit` takes: the editable fields above, and those that only a submitted job can be given.
JOB_EDITS = _table(
    *_editable(JOB),
    Field("min_cores", Form.AMOUNT, "Until it has booked so many cores, pass higher priorities.",
          parser=parse_cap, stored_as="min_millicores"),
    Field("min_gpus", Form.AMOUNT, "Until it has booked so many cards, pass higher priorities.",
          parser=parse_cap, stored_as="min_gpu_milli"),
)
LAYER_EDITS = _table(
    *_editable(LAYER),
    Field("first", Form.RANGE, "Start these frames first, in the order written.",
          example="1050-1060", parser=_frames),
    Field("turn", Form.WHOLE, "The layer's place among the job's layers, from 1."),
)
# fmt: on

SCENE_LAYER = SCENE | {
    key: replace(field, default=None) if key == "frames" else field
    for key, field in LAYER.items()
    if not (key == "command" or field.is_from_scene)
}
"""The fields of a layer that renders a Blender scene, which gives its command and its outputs."""

NEEDS = {key: field for key, field in LAYER.items() if hasattr(Needs, field.attributes[0])}
"""The fields of a layer that a service can state too."""
