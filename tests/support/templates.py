"""Builds templates of Open Job Description."""

import yaml


def script(text, **action):
    """A step's script, which runs this text as an embedded file."""
    return {
        "actions": {"onRun": {"command": "sh", "args": ["-e", "{{Task.File.run}}"], **action}},
        "embeddedFiles": [{"name": "run", "type": "TEXT", "data": text}],
    }


def environment(name, enter="true", leave="true", **more):
    actions = {"onEnter": enter, "onExit": leave}
    actions = {key: {"command": "sh", "args": ["-ec", text]} for key, text in actions.items()}
    return {"name": name, "script": {"actions": actions}, **more}


def space(combination=None, **parameters):
    """Each parameter is its type and its range, and then perhaps its chunks."""
    keys = "type", "range", "chunks"
    listed = [{"name": n, **dict(zip(keys, x, strict=False))} for n, x in parameters.items()]
    return {"taskParameterDefinitions": listed} | (
        {"combination": combination} if combination else {}
    )


def step(name="Render", text="true", **more):
    return {"name": name, "script": script(text), **more}


def save(path, *steps, **more):
    """Writes a template that has the parameter Out, whose default is its own folder."""
    out = {"name": "Out", "type": "PATH", "default": "."}
    template = {"specificationVersion": "jobtemplate-2023-09", "name": "job", "steps": [*steps]}
    template |= more | {"parameterDefinitions": [out, *more.get("parameterDefinitions", ())]}
    path.write_text(yaml.safe_dump(template, allow_unicode=True))
    return path
