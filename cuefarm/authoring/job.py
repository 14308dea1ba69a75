"""A job as an artist describes it."""

import getpass
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from numbers import Real
from pathlib import Path, PurePosixPath
from typing import Any

from cuefarm.authoring.dependency import (
    After,
    Awaitable,
    AwaitableLayer,
    Dependency,
    dependency_specs,
    read_only,
)
from cuefarm.authoring.owned_folders import make_owned_folder
from cuefarm.blender.copies import copy_scene
from cuefarm.blender.findings import findings_of, refuse_errors
from cuefarm.blender.layers import bake_layer, movie_layer, name_beside, render_layer
from cuefarm.blender.options import SceneOptions, scene_options
from cuefarm.blender.plan import Plan, inspect_scene
from cuefarm.errors import InvalidInput, MistakeWarning, NoFrameWarning, suggestion
from cuefarm.model.fields import (
    JOB,
    LAYER,
    SCENE,
    SCENE_LAYER,
    Field,
    Form,
    Parser,
    Table,
    parse_fields,
)
from cuefarm.model.spec import (
    SHELL,
    DependencySpec,
    JobSpec,
    LayerSpec,
    check_dependencies,
    check_job_fields,
    check_layer,
    naming_layer,
)
from cuefarm.model.sweep import (
    Sweep,
    checked_sweep,
    combinations,
    sweep_from_text,
    sweep_mistakes,
    values_from_text,
)
from cuefarm.system.locales import as_typed
from cuefarm.values.checks import check_text, plain_int
from cuefarm.values.faults import invalid, naming_field
from cuefarm.values.ranges import Frames
from cuefarm.values.templates import mentions_frame, tokens_in

Word = str | int | float | os.PathLike[str]


@read_only("A layer's fields are given to add_layer().")
@dataclass(frozen=True, slots=True)
class Layer(AwaitableLayer):
    """One command over a range of frames. Made by `Job.add_layer`."""

    name: str
    _specs: tuple[LayerSpec, ...] = field(repr=False)
    """What the farm gets: one layer, or a group, such as the combinations of a sweep."""
    _job: "Job" = field(repr=False)

    def _dependency(self) -> Dependency:
        return Dependency(DependencySpec(on_layer=self.name), self._job)


class Job:
    """What to render. Nothing happens until `Farm.submit` is given it.

    A higher `priority` goes first. `cwd` defaults to the folder that the job is submitted from,
    and `user`, the job's owner, to the caller's login. `max_cores` and `max_gpus` cap what it
    holds at once. A `rush` job goes before all others, and may preempt them. `start_at` is a
    time, such as "22:00" or "+2h", and is read when the job is submitted.
    """

    def __init__(
        self,
        name: str,
        *,
        show: str = "default",
        shot: str | None = None,
        priority: int = 50,
        paused: bool = False,
        env: Mapping[str, Word] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        user: str | None = None,
        max_cores: float | None = None,
        max_gpus: float | None = None,
        rush: bool = False,
        auto_eat: bool = False,
        after: After = None,
        metadata: Mapping[str, Word] | None = None,
        start_at: str | datetime | timedelta | None = None,
    ) -> None:
        self.name = name
        self.show = show
        self.shot = shot
        self.priority = priority
        self.paused = paused
        with naming_field("env"):
            self.env = _environment(env, "env")
        self.cwd = cwd
        self.user = user
        self.max_cores = max_cores
        self.max_gpus = max_gpus
        self.rush = rush
        self.auto_eat = auto_eat
        with naming_field("metadata"):
            self.metadata = _environment(metadata, "metadata")
        self.start_at = start_at
        with naming_field("after"):
            self._dependencies = dependency_specs(after, None)
        self._layers: dict[str, Layer] = {}
        self._owned_folders: list[str] = []
        check_job_fields(job_spec(self))

    @property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(self._layers.values())

    def add_layer(
        self,
        name: str,
        command: str | Sequence[Word],
        *,
        frames: Frames = 1,
        chunk: int = 1,
        sweep: Mapping[str, Iterable[Word]] | str | None = None,
        cores: float | str | None = None,
        memory: str | None = None,
        gpus: float | str | None = None,
        gpu_share: float | str | None = None,
        gpu_memory: str | None = None,
        gpu_model: str | Iterable[str] | None = None,
        gpu_link: str | None = None,
        service: str | None = None,
        units: int = 1,
        pool: str | None = None,
        tags: str | Iterable[str] | None = None,
        limits: str | Iterable[str] | None = None,
        retries: int = 2,
        timeout: str | None = None,
        log_timeout: str | None = None,
        on_lost: str = "requeue",
        parkable: bool = True,
        outputs: Word | Sequence[Word] = (),
        check_outputs: bool = False,
        fresh_outputs: bool = False,
        skip_existing: bool = False,
        progress_pattern: str | None = None,
        fail_pattern: str | None = None,
        setup: str | Sequence[Word] | None = None,
        teardown: str | Sequence[Word] | None = None,
        wrapper: str | Sequence[Word] | None = None,
        after: After = None,
        sequential: bool = False,
        follow_retries: bool = False,
        order: str = "forward",
        env: Mapping[str, Word] | None = None,
    ) -> Layer:
        """Adds a command to run for each frame. A list runs as it is, a string in the shell.

        Every combination of a `sweep`, such as `{"gain": [0.5, 1]}`, runs every frame.
        `cores`, `memory` and `gpus` are what each frame books. Its cards are its alone, unless
        `gpus` is below 1 or `gpu_share` is given. The other GPU fields hold for each card, and
        imply `gpus=1`. What is not given comes from `units` of the `service`, if one is named.
        With `on_lost="hold"`, a frame whose end is not known never runs again by itself.
        With `parkable=False`, a frame that must make way is requeued, and never frozen.
        `setup` and `teardown` run once around the frames that follow each other on one booking.
        With `follow_retries`, it runs again when a frame of this job that it waits for is retried.
        """
        arguments = dict(locals()) | {"setup": _as_list(setup), "teardown": _as_list(teardown)}
        with naming_layer(name):
            if isinstance(name, str) and name in self._layers:
                raise InvalidInput(
                    "the job already has a layer of that name. Choose another.", field="name"
                )
            spec = LayerSpec(**_attributes(LAYER, arguments), shell=isinstance(command, str))
            count = len(check_layer(spec))
            with naming_field("sweep"):
                swept = _sweep(sweep)
                members = combinations(spec, swept) if swept else [spec]
            mistakes = list(sweep_mistakes(spec, swept))
            for member in members if swept else ():
                check_layer(member)
            with naming_field("after"):
                dependencies = dependency_specs(after, name, self)
                check_dependencies(dependencies)
        for mistake in mistakes:
            warnings.warn(f"Layer {name!r} {mistake}", MistakeWarning, stacklevel=2)
        if count > 1 and not mentions_frame(members[0].command):
            warnings.warn(
                f"Layer {name!r} has {count:,} frames, but its command never mentions the frame. "
                "Put {frame} in it, unless the program reads CUE_IFRAME.",
                NoFrameWarning,
                stacklevel=2,
            )
        self._dependencies += dependencies
        return self._layers.setdefault(name, Layer(name, tuple(members), self))

    def add_blender(
        self,
        name: str,
        scene: str | os.PathLike[str],
        *,
        output: str | os.PathLike[str] | None = None,
        movie: bool = False,
        camera: str | None = None,
        view_layer: str | None = None,
        bake: bool = False,
        snapshot: bool = False,
        keep_loaded: bool = False,
        force: bool = False,
        program: str | os.PathLike[str] | None = None,
        arguments: str | Sequence[Word] = (),
        **fields: Any,
    ) -> Layer:
        """Checks a Blender scene, adds the layers that render it, and returns the one of `name`.

        The options are those of `cuefarm blender`, and `fields` those of `add_layer`, apart from
        the command and the outputs. Relative paths start at the job's `cwd`. What would spoil
        the pictures raises `InvalidInput`, and the check's other findings are `MistakeWarning`s.
        """
        given = {**locals(), "blender": scene}
        with naming_layer(name):
            for key in fields.keys() - (SCENE_LAYER.keys() - SCENE.keys()):
                remedy = suggestion(key, SCENE_LAYER.keys() - {key}, "Leave it out.")
                raise InvalidInput(f"a scene's layer has no field {key!r}. {remedy}", field=key)
            fields = {key: value for key, value in fields.items() if value is not None}
            with naming_field("env"):
                fields["env"] = _environment(fields.get("env"), "env")
            options = scene_options({key: given[key] for key in SCENE}, Path(_folder(self.cwd)))
            plan = plan_scene(self, options, fields)
            refuse_errors(findings := findings_of(plan), force)
        for finding in findings:
            warnings.warn(f"In layer {name!r}: {finding.text}", MistakeWarning, stacklevel=2)
        return add_scene(self, name, plan)

    def __repr__(self) -> str:
        return f"<cuefarm.Job {self.name!r}, layers {[*self._layers]}>"


def amend_layer(layer: Layer, **attributes: Any) -> None:
    """Gives a job's layer those attributes of a spec that `add_layer` has no argument for."""
    [spec] = layer._specs
    with naming_layer(layer.name):
        check_layer(spec := replace(spec, **attributes))
    layer._job._layers[layer.name] = replace(layer, _specs=(spec,))


def plan_scene(job: Job, options: SceneOptions, fields: Mapping[str, Any]) -> Plan:
    job_waits = any(each.layer is None for each in job._dependencies)
    return inspect_scene(options, fields, job.env, job_waits)


def add_scene(job: Job, name: str, plan: Plan, *, dry_run: bool = False) -> Layer:
    """Adds the layers of a scene that has passed its check, and returns the one that renders.

    For a job that will not be submitted, `dry_run` spares the time that copying the scene takes.
    """
    options, path = plan.options, plan.options.scene
    if (options.snapshot or options.bake) and not dry_run:
        folder = make_owned_folder(job, path.parent / ".cuefarm", path.stem[:40])
        path = copy_scene(options, folder, job.env)
    with naming_layer(name), naming_field("after"):
        rules = dependency_specs(plan.fields.get("after"), name, job)
    awaited: list[Awaitable] = [Dependency(rule) for rule in rules]
    if options.bake:  # a bake is of every frame, so it waits for all that any of them waits for
        whole = (replace(rule, frames=None, when="all", offset=0) for rule in rules)
        bake = name_beside(name, "bake")
        awaited.append(job.add_layer(bake, **bake_layer(plan, path), after=map(Dependency, whole)))
    first, *others = (render_layer(plan, part, path) for part in plan.parts)
    layer = job.add_layer(name, **first, after=awaited)
    if others:  # each cut has paths of its own
        specs = [*layer._specs, *(Job(job.name).add_layer(name, **x)._specs[0] for x in others)]
        cuts = (replace(x, name=f"{name}-{n}", group=name) for n, x in enumerate(specs, 1))
        job._layers[name] = replace(layer, _specs=tuple(cuts))
    if plan.movie:
        job.add_layer(name_beside(name, "movie"), **movie_layer(plan), after=job._layers[name])
    return job._layers[name]


def job_spec(job: Job) -> JobSpec:
    """Returns the job as it stands, with the defaults of who submits it and from where."""
    attributes = _attributes(JOB, {key: getattr(job, key, None) for key in JOB})
    attributes.update(user=_login() if job.user is None else job.user, cwd=_folder(job.cwd))
    return JobSpec(
        **attributes,
        layers=tuple(spec for layer in job.layers for spec in layer._specs),
        cwd_stated=job.cwd is not None,
        owned_folders=tuple(getattr(job, "_owned_folders", ())),  # a released pickle has none
        dependencies=tuple(job._dependencies),
    )


def field_attributes(field: Field, value: Any) -> dict[str, Any]:
    """Returns the attributes of a spec that one argument of `Job` or `add_layer` sets."""
    if field.key == "command":
        return _attributes({field.key: field}, {field.key: value}) | {
            "shell": isinstance(value, str)
        }
    argument = _as_list(value) if field.form is Form.COMMAND else value
    return _attributes({field.key: field}, {field.key: argument})


def _attributes(table: Table, arguments: Mapping[str, object]) -> dict[str, Any]:
    """Returns a spec's attributes, apart from its layers, its dependencies and its sweep."""
    given = {}
    for key, each in table.items():
        if each.form not in (Form.AFTER, Form.LAYERS, Form.SWEEP):
            value, convert = arguments[key], _LOCAL_PARSERS.get(each.form)
            is_unset = value is each.default and not each.required
            with naming_field(key):
                given[key] = convert(value, key) if convert and not is_unset else value
    return parse_fields(table, given)


def _word(value: object, field: str) -> str:
    if isinstance(value, os.PathLike):
        return as_typed(os.fsdecode(value))
    if isinstance(value := plain_int(value), Real) and not isinstance(value, bool):
        return str(value)
    return check_text(as_typed(value) if isinstance(value, str) else value, field)


def _words(value: Word | Sequence[Word], field: str) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(_word(word, f"each word of {field}") for word in value)
    return (_word(value, field),)


def _line_or_words(value: Word | Sequence[Word], field: str) -> str | tuple[str, ...]:
    return _word(value, field) if isinstance(value, str) else _words(value, field)


def _as_list(command: str | Sequence[Word] | None) -> Sequence[Word] | None:
    """Turns a shell line into the call of its shell. A blank line is no command."""
    if not isinstance(command, str):
        return command
    return [*SHELL, command] if command.strip() else None


def _outputs(value: Word | Sequence[Word], field: str) -> tuple[str, ...]:
    return tuple(map(_output, _words(value, field)))


def _output(path: str) -> str:
    padding = re.search(r"(?:#{2,}|%0?\d*d|\$F\d?)(?=(\.\w+)+$)", path[-200:])
    if padding and not tokens_in([path]):
        raise InvalidInput(
            f"outputs has {padding[0]!r}, which only the renderer fills in. Write {{frame:04}}."
        )
    return _folder("~") + path[1:] if path.startswith("~/") else path


def _environment(env: Mapping[str, Word] | None, field: str) -> dict[str, str]:
    if env is not None and not isinstance(env, Mapping):
        raise invalid(field, f"{env!r} is not a mapping. Write it like {{'NAME': 'value'}}.")
    return {name: _word(value, f"{field} {name!r}") for name, value in (env or {}).items()}


def _sweep(given: object) -> Sweep:
    def values(listed: object) -> Iterable[str]:
        if isinstance(listed, str):
            return values_from_text(as_typed(listed))
        if isinstance(listed, Set | Mapping | bytes) or not isinstance(listed, Iterable):
            raise invalid("sweep", f"has {listed!r:.60} where values belong. Give a list.")
        return (_word(each, "each value of sweep") for each in listed)

    if not isinstance(given, Mapping | str | None):
        raise invalid("sweep", f"{given!r:.60} is not a mapping. Write it like {{'gain': [1, 2]}}.")
    entries = sweep_from_text(given) if isinstance(given, str) else (given or {}).items()
    return checked_sweep((name, values(listed)) for name, listed in entries)


_LOCAL_PARSERS: dict[Form, Parser] = {
    Form.COMMAND: _words,
    Form.PATHS: _outputs,
    Form.WORDS: _line_or_words,
    Form.ENV: _environment,
    Form.PAIRS: _environment,
}
"""The parsers that need the submitter's locale or home folder, which the model may not touch."""


@naming_field("cwd")
def _folder(cwd: str | os.PathLike[str] | None) -> str:
    stated = "" if cwd is None else _word(cwd, "cwd")
    if stated.startswith("$"):
        raise invalid("cwd", f"{stated!r} has a variable, and none is filled in. Write the path.")
    # A path for the Linux hosts must come through a Windows client unchanged.
    if PurePosixPath(stated).is_absolute():
        return stated
    try:
        return as_typed(str(Path(stated).expanduser().absolute()))
    except (OSError, RuntimeError):
        if cwd is None:
            return ""  # the current folder was deleted; frames will use a scratch folder
        raise invalid("cwd", f"{stated!r} cannot be resolved. Give a full path.") from None


@naming_field("user")
def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise InvalidInput("this account has no login name. Name the job's user.") from None
