"""A spec's <layer>, in OpenCue's units."""

import math
import re
from collections.abc import Collection
from xml.etree.ElementTree import Element

from cuefarm.errors import InvalidInput
from cuefarm.model.spec import LayerSpec
from cuefarm.model.spec_checks import naming_layer
from cuefarm.opencue.document import Fields, text_of
from cuefarm.opencue.names import plain_name
from cuefarm.values.checks import parse_whole
from cuefarm.values.templates import as_literal

_FIELDS = """
    cmd range chunk cores threadable memory gpus gpu_memory gpu timeout timeout_llu tags limits env
    services outputs
"""
_TYPES = ("render", "util", "pre", "post")
LEAST_MEMORY_MIB = 256
_ANY_HOST = "general"
"""The tag of OpenCue's default allocation."""


def is_post(layer: Element) -> bool:
    return layer.get("type", "").strip().lower() == "post"


def read_layer(element: Element, job: str, retries: int, services: Collection[str]) -> LayerSpec:
    name = plain_name(element.get("name", ""), "layer name")
    with naming_layer(name):
        fields = Fields(element, _FIELDS, attributes="name type")
        if element.get("type", _TYPES[0]).strip().lower() not in _TYPES:
            raise InvalidInput(f"type {element.get('type')!r} is none of Render, Util and Post.")
        chunk = parse_whole(fields.required("chunk"), "chunk")
        millicores, memory_mib = _millicores(fields.text("cores")), _mib(fields, "memory")
        gpu_memory_mib = _mib(fields, "gpu_memory") or _mib(fields, "gpu")
        gpus = parse_whole(fields.text("gpus"), "gpus") if fields.text("gpus") else None
        named = [*map(text_of, fields.items("services", "service")), "default"]
        threadable = fields.flag("threadable") and not 0 < (millicores or 0) < 1000
        return LayerSpec(
            name=name,
            command=(_command(fields.required("cmd"), job, name, chunk),),
            shell=True,
            frames=fields.required("range"),
            chunk=chunk,
            millicores=millicores or None,
            whole_host=millicores == 0,
            memory_mib=max(memory_mib, LEAST_MEMORY_MIB) if memory_mib else None,
            gpus=gpus or (None if gpu_memory_mib else gpus),
            gpu_memory_mib=gpu_memory_mib or None,
            service=next((each for each in named if each in services), None),
            tags=any_of_tags(fields.text("tags").split("|")),
            limits=tuple(sorted({*map(text_of, fields.items("limits", "limit"))})),
            retries=retries,
            timeout_seconds=_seconds(fields, "timeout"),
            log_timeout_seconds=_seconds(fields, "timeout_llu"),
            outputs=tuple(as_literal(text_of(each)) for each in fields.items("outputs", "output")),
            env=read_env(fields) | {"CUE_THREADABLE": str(int(threadable))},
        )


def read_env(fields: Fields) -> dict[str, str]:
    return {key.get("name", ""): text_of(key) for key in fields.items("env", "key")}


def any_of_tags(tags: Collection[str]) -> tuple[str, ...]:
    """Joins a layer's tags as alternatives, since in OpenCue any one of them will do."""
    either = [tag.strip() for tag in tags if tag.strip()]
    return ("|".join(either),) if either and _ANY_HOST not in either else ()


def millicores_of(hundredths: int) -> int:
    """Converts hundredths of a core.

    Under a tenth of a core is taken for a slip in the unit, and becomes one core.
    """
    return (100 if 0 < hundredths < 10 else hundredths) * 10


def _command(text: str, job: str, layer: str, chunk: int) -> str:
    """Returns a layer's command, with the tokens that are the same for every frame filled in."""
    fixed = {"FRAME": f"#ZFRAME#-{layer}", "LAYER": layer, "JOB": job, "FRAME_CHUNK": str(chunk)}
    tokens = rf"#({'|'.join(fixed)})#"
    return as_literal(re.sub(tokens, lambda token: fixed[token[1]], text))


def _millicores(text: str) -> int | None:
    """Reads a layer's cores.

    With a dot it counts cores, and without one hundredths. 0 is a whole host.
    """
    if not text:
        return None
    if not re.fullmatch(r"-?(\d{1,9}\.?\d{0,9}|\.\d{1,9})", text, re.ASCII):
        raise InvalidInput(f"cores {text!r} is not a number. Write it like 4.0.")
    hundredths = round(float(text) * 100) if "." in text else int(text)
    if hundredths < 0:
        raise InvalidInput(
            f"cores {text}, for all but some of a host's, cannot be honoured. Give 0 for all."
        )
    return millicores_of(hundredths)


def _mib(fields: Fields, name: str) -> int:
    text = fields.text(name).lower() or "0"
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d{0,9})?) ?(?:([mg])b?)?", text, re.ASCII)):
        raise InvalidInput(f"{name} {text!r} is not a size. Write it like 512m or 4g.")
    return math.ceil(float(match[1]) * (1 if match[2] == "m" else 1024))


def _seconds(fields: Fields, name: str) -> int | None:
    return parse_whole(fields.text(name) or "0", name) * 60 or None
