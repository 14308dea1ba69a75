"""Makes a job from a template of Open Job Description, or from a job bundle's folder."""

from collections.abc import Mapping
from pathlib import Path

from cuefarm.authoring.dependency import Dependency
from cuefarm.authoring.job import Job, amend_layer
from cuefarm.documents.nodes import Node
from cuefarm.errors import Error, InvalidInput
from cuefarm.model.spec import DependencySpec


def is_template(document: Node) -> bool:
    entries = document.value if isinstance(document.value, tuple) else ()
    return any(key == "specificationVersion" for key, _ in entries)


def read_template_file(path: Path, parameters: Mapping[str, object]) -> Job:
    try:
        from cuefarm.openjd.steps import job_fields, steps_of
        from cuefarm.openjd.template import read_template
    except ImportError:
        raise Error(
            f"{path} is for Open Job Description. Install its libraries: "
            "pip install 'cuefarm[openjd]'"
        ) from None
    saved = _file_in(path, "parameter_values") if path.is_dir() else None
    if not (file := _file_in(path, "template") if path.is_dir() else path):
        raise InvalidInput(f"{path} is a folder with no template.yaml. Name a file, or a bundle.")
    template = read_template(file, saved, parameters)
    try:
        job = Job(**job_fields(template))
        for step in steps_of(template):
            after = [Dependency(DependencySpec(on_layer=name)) for name in step.after]
            layer = job.add_layer(**step.fields, after=after)
            amend_layer(layer, frames=step.frames, tasks=step.tasks, openjd=step.definition)
    except InvalidInput as error:
        error.args = (f"{file}: {error}",)
        raise
    return job


def _file_in(bundle: Path, stem: str) -> Path | None:
    found = [each for kind in ("yaml", "json") if (each := bundle / f"{stem}.{kind}").exists()]
    if len(found) > 1:
        raise InvalidInput(f"{bundle} has both {stem}.yaml and {stem}.json. Remove one.")
    return next(iter(found), None)
