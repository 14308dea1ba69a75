"""OpenCue's XML job spec, as the jobs that it describes."""

import graphlib
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from xml.etree.ElementTree import Element

from cuefarm.errors import InvalidInput, suggestion
from cuefarm.model.spec import DependencySpec, JobSpec, LayerSpec
from cuefarm.model.spec_checks import check_job
from cuefarm.opencue import depends
from cuefarm.opencue.document import Fields, is_true, parse
from cuefarm.opencue.layers import is_post, read_env, read_layer
from cuefarm.opencue.names import frame_name, job_name, log_file, plain_name
from cuefarm.values.checks import parse_whole
from cuefarm.values.ranges import MAX_FRAME_NUMBER
from cuefarm.values.units import MILLI

_SPEC = "facility dept show shot user email uid job depends"
_JOB = "paused priority maxretries maxcores maxgpus autoeat localbook os env layers"
_DEPEND = "depjob deplayer depframe onjob onlayer onframe"
_ANY_FACILITY = ("", "local", "cloud")
_PARENT = "CUE_PARENT_JOB"
_POST_RETRIES = 2
_LONGEST_FILE_NAME = 255


def read_spec(text: str, services: Collection[str], pools: Collection[str]) -> list[JobSpec]:
    """Reads the jobs of an OpenCue spec.

    Each job comes after those that it waits for, and names them. `with_job_ids` mends that.
    """
    if (root := parse(text)).tag != "spec":
        raise InvalidInput(f"it begins with <{root.tag}>. An OpenCue job spec begins with <spec>.")
    reader = _Reader(Fields(root, _SPEC, ["job"]), services, pools)
    for element in root.findall("job"):
        reader.add_job(Fields(element, _JOB, attributes="name"))
    if not reader.jobs:
        raise InvalidInput("<spec> needs <job>. Add it.")
    for element in reader.spec.items("depends", "depend"):
        reader.add_depend(Fields(element, _DEPEND, attributes="type anyframe"))
    jobs = reader.in_order()
    for job in jobs:
        check_job(job)
    return jobs


def with_job_ids(job: JobSpec, ids: Mapping[str, str]) -> JobSpec:
    """Replaces the names of the spec's earlier jobs with their ids."""
    rules = (replace(r, on_job=ids.get(r.on_job or "", r.on_job)) for r in job.dependencies)
    parent = {f"{_PARENT}_ID": ids[name] for name in ids if name == job.env.get(_PARENT)}
    return replace(job, dependencies=tuple(rules), env=job.env | parent)


def alone(job: JobSpec, others: Collection[JobSpec]) -> JobSpec:
    """Returns a job without its rules on the others, so it can be checked before they exist."""
    names = {other.name for other in others}
    return replace(job, dependencies=tuple(r for r in job.dependencies if r.on_job not in names))


class _Reader:
    def __init__(self, spec: Fields, services: Collection[str], pools: Collection[str]) -> None:
        self.spec, self._services = spec, services
        shot = plain_name(spec.required("shot"), "shot")
        self._owner = spec.required("show"), shot, spec.required("user")
        facility = spec.text("facility").lower()
        if facility not in (*_ANY_FACILITY, *pools):
            raise InvalidInput(
                f"facility {facility!r} is no pool of this farm. Make that pool, or use local."
            )
        self._pool = facility if facility in pools else None
        self.jobs: dict[str, JobSpec] = {}
        self._post_jobs: dict[str, str] = {}
        self._rules: dict[str, list[DependencySpec]] = {}

    def add_job(self, fields: Fields) -> None:
        name = job_name(fields.element.get("name", ""), *self._owner)
        if name in self.jobs:
            raise InvalidInput(f"two jobs have the name {name!r}. Rename one.")
        if fields.element.find("localbook") is not None:
            raise InvalidInput("<localbook> cannot be honoured. Give the layers the host's tag.")
        show, shot, user = self._owner
        elements = fields.items("layers", "layer")
        retries = parse_whole(fields.text("maxretries") or "1", "maxretries")
        main = [each for each in elements if not is_post(each)]
        job = JobSpec(
            name=name,
            user=user,
            layers=self._layers(fields, main, name, retries),
            show=show,
            shot=shot,
            priority=parse_whole(fields.text("priority") or "1", "priority"),
            paused=fields.flag("paused"),
            env=read_env(fields),
            cwd="/tmp",
            max_millicores=parse_whole(fields.text("maxcores") or "0", "maxcores") * MILLI or None,
            max_gpu_milli=parse_whole(fields.text("maxgpus") or "0", "maxgpus") * MILLI or None,
            auto_eat=fields.flag("autoeat"),
            opencue=True,
        )
        self.jobs[name], self._rules[name] = job, []
        if post := [*filter(is_post, elements)]:
            own = self._post_jobs[name] = f"{name}_post_job_{time.time_ns() // 10**6}"
            layers, env = self._layers(fields, post, own, _POST_RETRIES), {_PARENT: name}
            self.jobs[own] = replace(job, name=own, layers=layers, paused=False, env=job.env | env)
            self._rules[own] = [DependencySpec(on_job=name, on="any")]

    def add_depend(self, fields: Fields) -> None:
        kind = fields.element.get("type", "").strip().upper()
        mine, theirs = (
            (fields.text(f"{end}layer"), fields.text(f"{end}frame")) for end in ("dep", "on")
        )
        waiter, awaited = (
            side._replace(layer=side.layer and plain_name(side.layer, "layer name"))
            for side in depends.sides_of(kind, mine, theirs)
        )
        job, layer = self._find(fields.required("depjob"), waiter.layer)
        on_job, on_layer = self._find(fields.required("onjob"), awaited.layer)
        if job not in self.jobs:
            raise InvalidInput(f"depjob {job!r} is not in this spec. Add its depend with pycue.")
        if on_job == self._post_jobs.get(job):
            raise InvalidInput(f"post layer {awaited.layer!r} runs last, so nothing can await it.")
        if job == self._post_jobs.get(on_job):
            return  # it runs after all of that job, however that ends
        rule = depends.rule_between(waiter, None if on_job == job else on_job, awaited)
        rules = [rule]
        if kind == "LAYER_ON_LAYER" and is_true(fields.element.get("anyframe", "")):
            rules = [replace(rule, when="any_frame")]
        elif kind == "FRAME_BY_FRAME" and layer and on_layer:
            rules = depends.frame_by_frame(rule, layer, on_layer)
        elif kind == "FRAME_BY_FRAME":
            rules = [replace(rule, when="each_frame")]
        elif kind == "PREVIOUS_FRAME" and layer and on_layer:
            rules = depends.previous_frame(rule, layer, on_layer)
        elif kind == "PREVIOUS_FRAME":
            raise InvalidInput(f"PREVIOUS_FRAME cannot be honoured on {on_job!r}, another spec's.")
        self._rules[job] += rules

    def in_order(self) -> list[JobSpec]:
        awaited = {
            name: [rule.on_job for rule in rules if rule.on_job and rule.on_job in self.jobs]
            for name, rules in self._rules.items()
        }
        try:
            names = list(graphlib.TopologicalSorter(awaited).static_order())
        except graphlib.CycleError as error:
            raise InvalidInput(
                f"jobs {error.args[1][0]!r} and {error.args[1][1]!r} wait for each other, which "
                "cannot be honoured in one spec. Add one depend afterwards, with pycue."
            ) from None
        return [replace(self.jobs[n], dependencies=tuple(self._rules[n])) for n in names]

    def _layers(
        self, job: Fields, elements: list[Element], name: str, retries: int
    ) -> tuple[LayerSpec, ...]:
        system = job.text("os")
        either = "|".join(system.replace(",", " ").split())
        tags = () if system.lower() in ("", "linux") else (either,)
        layers = [read_layer(each, name, retries, self._services) for each in elements]
        for layer in layers:
            longest = log_file(name, frame_name(-MAX_FRAME_NUMBER, layer.name))
            if len(longest.encode()) > _LONGEST_FILE_NAME:
                raise InvalidInput(f"layer {layer.name!r} would name no log. Shorten its name.")
        return tuple(replace(each, pool=self._pool, tags=each.tags + tags) for each in layers)

    def _find(self, job: str, layer: str | None) -> tuple[str, LayerSpec | None]:
        """Finds a layer's job, and the layer if this spec has it."""
        name = job_name(job, *self._owner)
        if name not in self.jobs:  # it may be another shot's, and then is named in full
            is_full = re.fullmatch(r"[^-]+-[^-]+-[^-]+_[^-]+", job)
            return job.lower() if is_full else name, None
        homes = filter(None, (name, self._post_jobs.get(name)))
        known = {each.name: (home, each) for home in homes for each in self.jobs[home].layers}
        if layer is not None and layer not in known:
            remedy = suggestion(layer, known, "Correct the depend.")
            raise InvalidInput(f"a depend names layer {layer!r}, which {name!r} lacks. {remedy}")
        return (name, None) if layer is None else known[layer]
