"""Edits jobs and layers, after a check for what the edit would break or lose unseen."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import cuefarm
from cuegui_py.verbs.fields import (
    JOB_EDITS,
    LAYER_EDITS,
    NEEDS,
    Table,
    arguments_from,
    form_fields,
    listed,
)
from cuegui_py.verbs.relative import LISTS, is_relative, resolved
from cuegui_py.verbs.verb import first_few
from cuegui_py.widgets.forms import YES_NO, Field

_Values = Mapping[str, str]
_Layers = Sequence[tuple[str, str]]
"""Layers, each as its job's id and its own name."""

_PLACING = {key: LAYER_EDITS[key] for key in (*NEEDS, "pool") if key != "wrapper"}
_CAPS = {key: JOB_EDITS[key] for key in ("max_cores", "max_gpus")}
_ACROSS_JOBS = _PLACING | {key: LAYER_EDITS[key] for key in ("retries", "timeout")}
_WHICH = ("unfinished frames", "dead frames")
_MOST_TRIED = 20
"""The most different requests whose fit is checked for one edit. Each is a call to the farm."""


def layer_fields(layer: cuefarm.LayerInfo) -> list[Field]:
    """Returns a layer's fields, its resources first, so that no stray typing hits its command."""
    return sorted(form_fields(LAYER_EDITS, layer), key=lambda field: field.key not in _PLACING)


def fields_across_jobs() -> list[Field]:
    blank = (replace(f, initial="", hint="as it is", choices=()) for f in form_fields(_ACROSS_JOBS))
    return [
        *blank,
        Field("layers", "Layers named", hint="anything; or such as beauty*, comp"),
        Field("having", "That have", _WHICH[0], choices=_WHICH),
        Field("then_retry", "Then retry the dead", YES_NO[0], choices=YES_NO),
    ]


def edit_job(farm: cuefarm.Farm, info: cuefarm.JobInfo, **values: str) -> None:
    job = farm.job(info.id)
    job.edit(**resolved(job.info(), values))


def edit_layer(farm: cuefarm.Farm, job_id: str, name: str, values: _Values) -> None:
    job = farm.job(job_id)
    for layer in (each for each in job.layers() if each.name == name):
        job.edit(layer=name, **_for_layer(layer, values))


def edit_across_jobs(farm: cuefarm.Farm, info: cuefarm.JobInfo, **values: str) -> None:
    """Edits those layers of one job that the form picks out, which may be none."""
    job = farm.job(info.id)
    edits = [(x, _for_layer(x, _edits_in(values))) for x in _picked(job.layers(), values)]
    for place, (layer, texts) in enumerate(edits):
        try:
            job.edit(layer=layer.name, **texts)
        except (cuefarm.InvalidInput, cuefarm.Refused) as error:
            if not place:
                raise
            done = ", ".join(first_few([each.name for each, _ in edits[:place]]))
            problem = f"{error} These layers were changed first, so leave them out now: {done}."
            raise cuefarm.Refused(problem, field=error.field) from None
        if values.get("then_retry") and layer.frames["dead"]:
            job.retry(layer=layer.name)


def check_jobs(farm: cuefarm.Farm, jobs: Sequence[cuefarm.JobInfo], values: _Values) -> str:
    trials = _Trials(farm)
    for job in jobs if values.keys() & _CAPS.keys() else ():
        for layer in _picked(farm.job(job.id).layers(), {}):
            trials.compare(job, layer, resolved(job, values), {})
    return "\n".join(first_few([*_losses(jobs, values), *trials.cautions]))


def check_layers(farm: cuefarm.Farm, layers: _Layers, values: _Values) -> str:
    wanted = set(layers)
    jobs = [farm.job(id) for id in dict.fromkeys(job_id for job_id, _ in layers)]
    found = [(job.info(), [x for x in job.layers() if (job.id, x.name) in wanted]) for job in jobs]
    return _check(farm, found, values)


def check_across_jobs(farm: cuefarm.Farm, jobs: Sequence[cuefarm.JobInfo], values: _Values) -> str:
    if not _edits_in(values):
        raise cuefarm.InvalidInput("No resource was given. Fill in those to change.")
    found = [(job, _picked(farm.job(job.id).layers(), values)) for job in jobs]
    if not any(layers for _, layers in found):
        raise cuefarm.NotFound(
            "No layer has such a name and such frames. Empty the name, or choose other frames.",
            field="layers",
        )
    return _check(farm, found, _edits_in(values))


def _edits_in(values: _Values) -> dict[str, str]:
    return {key: text for key, text in values.items() if key in _ACROSS_JOBS}


def _picked(layers: Iterable[cuefarm.LayerInfo], values: _Values) -> list[cuefarm.LayerInfo]:
    patterns = listed(values.get("layers", "")) or ["*"]
    states = ["dead"] + ["running", "held", "waiting", "depend"] * ("having" not in values)
    return [
        layer
        for layer in layers
        if any(layer.frames[state] for state in states)
        and any(x in (layer.name, layer.group) or fnmatch.fnmatch(layer.name, x) for x in patterns)
    ]


def _for_layer(layer: cuefarm.LayerInfo, values: _Values) -> dict[str, str]:
    texts = resolved(layer, values)
    # The farm takes a new count without a share to mean whole cards, but the form showed one.
    if texts.get("gpus", "").isdigit() and texts["gpus"].strip("0"):
        texts.setdefault("gpu_share", _texts(_PLACING, layer)["gpu_share"])
    return texts


def _texts(table: Table, record: cuefarm.JobInfo | cuefarm.LayerInfo) -> dict[str, str]:
    return {field.key: field.initial for field in form_fields(table, record)}


def _check(
    farm: cuefarm.Farm,
    found: Sequence[tuple[cuefarm.JobInfo, Sequence[cuefarm.LayerInfo]]],
    values: _Values,
) -> str:
    trials = _Trials(farm)
    for job, layers in found:
        for layer in layers:
            trials.compare(job, layer, {}, _for_layer(layer, values))
    every = [layer for _, layers in found for layer in layers]
    return "\n".join(first_few([*_losses(every, values), *trials.cautions]))


def _losses(records: Sequence[cuefarm.JobInfo | cuefarm.LayerInfo], values: _Values) -> list[str]:
    """Names the items that a typed list would drop, where the form did not show them."""
    lines = []
    for key in (key for key in LISTS if key in values and not is_relative(key, values[key])):
        lists = {getattr(record, LISTS[key]) for record in records}
        lost = sorted(set().union(*lists) - set(listed(values[key])))
        if lost and len(lists) > 1:
            lines.append(f"{key} will lose {', '.join(lost)}. To only add, write +name.")
    return lines


class _Trials:
    """Asks the farm whether edited layers would fit, by checking a job that asks for the same."""

    def __init__(self, farm: cuefarm.Farm) -> None:
        self.cautions: list[str] = []
        self._farm = farm
        self._known: dict[str, cuefarm.Wait | None] = {}

    def compare(
        self, job: cuefarm.JobInfo, layer: cuefarm.LayerInfo, of_job: _Values, of_layer: _Values
    ) -> None:
        """Adds a caution if these edits give the layer a new reason never to fit."""
        caps, needs = _texts(_CAPS, job), _texts(_PLACING, layer)
        new_caps = {key: of_job.get(key, text) for key, text in caps.items()}
        new_needs = {key: of_layer.get(key, text) for key, text in needs.items()}
        if of_layer.get("gpus", "1").lower() in ("", "0", "none"):  # which clears the rest too
            new_needs |= {key: "" for key in needs if key.startswith("gpu")}
        elif "gpus" in of_layer and "gpu_share" not in of_layer:
            new_needs["gpu_share"] = ""
        is_changed = (new_caps, new_needs) != (caps, needs)
        if is_changed and (after := self._misfit(job.show, new_caps, new_needs)):
            before = self._misfit(job.show, caps, needs)
            if not before or before.summary != after.summary:
                self.cautions.append(f"Layer {layer.name} of {job.name}: {after.reason}")

    def _misfit(self, show: str, caps: _Values, needs: _Values) -> cuefarm.Wait | None:
        key = repr((show, caps, needs))
        if key not in self._known and len(self._known) < _MOST_TRIED:
            try:
                trial = cuefarm.Job("trial", show=show, **arguments_from(_CAPS, _set(caps)))
                trial.add_layer("main", ["true"], **arguments_from(_PLACING, _set(needs)))
                waits = self._farm.check(trial)
            except (cuefarm.InvalidInput, cuefarm.Refused, cuefarm.NotFound, cuefarm.Unauthorized):
                waits = []  # if the edit is at fault, it gets its own refusal
            self._known[key] = next((wait for wait in waits if wait.never_fits), None)
        return self._known.get(key)


def _set(texts: _Values) -> dict[str, str]:
    return {key: text for key, text in texts.items() if text.lower() != "none"}
