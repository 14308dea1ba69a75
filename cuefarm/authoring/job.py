"""A job as an artist describes it."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from cuefarm.authoring.arguments import (
    Word,
    as_call,
    attributes_from,
    full_folder,
    own_login,
    read_pairs,
    read_sweep,
)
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
)
from cuefarm.model.spec import DependencySpec, JobSpec, LayerSpec
from cuefarm.model.spec_checks import (
    check_dependencies,
    check_job_fields,
    check_layer,
    naming_layer,
)
from cuefarm.model.sweep import (
    combinations,
    sweep_mistakes,
)
from cuefarm.values.checks import text_list
from cuefarm.values.faults import naming_field
from cuefarm.values.ranges import Frames
from cuefarm.values.templates import mentions_frame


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
    holds at once. A `rush` job goes before all others, and may preempt them. `start_at` and
    `due` are times, such as "22:00" or "+2h", and are read when the job is submitted. `notify`
    names the targets to tell when it ends, first fails or becomes late.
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
        notify: str | Iterable[str] | None = None,
        due: str | datetime | timedelta | None = None,
    ) -> None:
        self.name = name
        self.show = show
        self.shot = shot
        self.priority = priority
        self.paused = paused
        with naming_field("env"):
            self.env = read_pairs(env, "env")
        self.cwd = cwd
        self.user = user
        self.max_cores = max_cores
        self.max_gpus = max_gpus
        self.rush = rush
        self.auto_eat = auto_eat
        with naming_field("metadata"):
            self.metadata = read_pairs(metadata, "metadata")
        self.start_at = start_at
        with naming_field("notify"):
            self.notify = list(text_list(notify, "notify"))
        self.due = due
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
        check_pictures: str | None = None,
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
        os: str = "linux",
    ) -> Layer:
        """Adds a command to run for each frame. A list runs as it is, a string in the shell.

        Every combination of a `sweep`, such as `{"gain": [0.5, 1]}`, runs every frame.
        `cores`, `memory` and `gpus` are what each frame books. Its cards are its alone, unless
        `gpus` is below 1 or `gpu_share` is given. The other GPU fields hold for each card, and
        imply `gpus=1`. What is not given comes from `units` of the `service`, if one is named.
        `os` is "linux", "windows" or "any". On Windows a string runs in cmd.exe.
        With `on_lost="hold"`, a frame whose end is not known never runs again by itself.
        With `parkable=False`, a frame that must make way is requeued, and never frozen.
        `check_pictures`, "warn" or "fail", has each host inspect the pictures among the `outputs`.
        `setup` and `teardown` run once around the frames that follow each other on one booking.
        With `follow_retries`, it runs again when a frame of this job that it waits for is retried.
        """
        arguments = dict(locals()) | {"setup": as_call(setup), "teardown": as_call(teardown)}
        with naming_layer(name):
            if isinstance(name, str) and name in self._layers:
                raise InvalidInput(
                    "the job already has a layer of that name. Choose another.", field="name"
                )
            spec = LayerSpec(**attributes_from(LAYER, arguments), shell=isinstance(command, str))
            count = len(check_layer(spec))
            with naming_field("sweep"):
                swept = read_sweep(sweep)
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
                fields["env"] = read_pairs(fields.get("env"), "env")
            options = scene_options({key: given[key] for key in SCENE}, Path(full_folder(self.cwd)))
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
    attributes = attributes_from(JOB, {key: getattr(job, key, None) for key in JOB})
    attributes.update(user=own_login() if job.user is None else job.user, cwd=full_folder(job.cwd))
    return JobSpec(
        **attributes,
        layers=tuple(spec for layer in job.layers for spec in layer._specs),
        cwd_stated=job.cwd is not None,
        owned_folders=tuple(getattr(job, "_owned_folders", ())),  # a released pickle has none
        dependencies=tuple(job._dependencies),
    )
