"""Completes the OpenAPI document that FastAPI generates, and holds requests to it."""

import json
from typing import Any

from fastapi import FastAPI, Request
from pydantic import TypeAdapter

from cuebot_py.web.api.commands import JOB_FILE_SCHEMA
from cuebot_py.web.problems import MEDIA_TYPE, Problem
from cuefarm.authoring.file_schema import job_schema
from cuefarm.errors import InvalidInput, suggestion

_SCHEMAS = "#/components/schemas/"
_FAILURE = {
    "description": "The request failed.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}Problem"}}},
}


def describe(app: FastAPI) -> None:
    """Adds what FastAPI cannot see: the token, the job file, and our own form of errors."""
    document = app.openapi()
    document["servers"] = [{"url": "../.."}]  # so that it holds behind a proxy's prefix too
    document["security"] = [{"token": []}]
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= _job_file_schemas() | {"Problem": TypeAdapter(Problem).json_schema()}
    app.state.parameters = {}
    for operation in (each for path in document["paths"].values() for each in path.values()):
        operation["responses"].pop("422", None)
        operation["responses"] |= {"4XX": _FAILURE, "5XX": _FAILURE}
        in_query = {x["name"] for x in operation.get("parameters", ()) if x["in"] == "query"}
        app.state.parameters[operation["operationId"]] = in_query


async def refuse_unknown_parameters(request: Request) -> None:
    """Refuses what FastAPI would pass over, since `kill?frames=1` must not kill every frame."""
    known = request.app.state.parameters[request.scope["route"].name]
    for name in sorted(request.query_params.keys() - known):
        remedy = f"It has {', '.join(sorted(known))}." if known else "It has none."
        if request.method != "GET":
            remedy = "A command's options go in its body, as JSON."
        remedy = suggestion(name[:60], known, remedy)
        raise InvalidInput(f"This route has no parameter {name!r:.60}. {remedy}", field=name[:60])


def _job_file_schemas() -> dict[str, Any]:
    prefix = f"{JOB_FILE_SCHEMA}_"
    schema = json.loads(json.dumps(job_schema()).replace("#/definitions/", _SCHEMAS + prefix))
    del schema["$schema"]
    parts = {prefix + name: part for name, part in schema.pop("definitions").items()}
    return {JOB_FILE_SCHEMA: schema, **parts}
