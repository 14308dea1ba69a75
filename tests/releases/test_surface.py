"""What has been released stays. Each line of released.txt is a name that a program may rely on."""

import dataclasses
import inspect
import json
import logging
import os
import re
from pathlib import Path

import sqlalchemy as sa

import cuefarm
from cuebot_py.dispatch.counters import Counters
from cuebot_py.dispatch.providers import file as providers_file
from cuebot_py.monitoring.gauges import gauges_of
from cuebot_py.opencue.port import served_calls
from cuebot_py.planning.simulate import Summary
from cuebot_py.scheduling.fit import Misfit
from cuebot_py.web.app import application
from cuefarm.cli import cli, daemons
from cuefarm.cli.output import jsonable
from cuefarm.client import config
from cuefarm.model import settings
from cuefarm.model.edits import EDIT_KEYS
from cuefarm.model.fields import AFTER, JOB, LAYER
from cuefarm.values import templates
from cuefarm.wire import agent_pb2, farm_pb2
from rqd_py.doctor import Finding
from rqd_py.keeper.spawn import MARKER, SPOOL_MARKER
from tests.support.commands import every_command
from tests.support.paths import ROOT
from tests.support.rig import Rig

RELEASED = Path(__file__).with_name("released.txt")

WITH = ("__enter__", "__exit__")


def signature(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = (p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD)
    yield f"python {name}({', '.join(required)})"
    for position, parameter in enumerate(parameters):
        place = f" at {position}" * (parameter.kind <= parameter.VAR_POSITIONAL)
        yield f"python {name} takes {parameter.replace(annotation=parameter.empty)}{place}"


def python():
    for name in cuefarm.__all__:
        if inspect.isfunction(found := getattr(cuefarm, name)):
            yield from signature(name, found)
        elif issubclass(found, BaseException):
            yield from (f"python {name} is {base.__name__}" for base in found.__mro__[:-3])
        else:
            yield f"python {name}"
            for member in (each for each in dir(found) if each[0] != "_" or each in WITH):
                if inspect.isfunction(method := getattr(found, member)):
                    yield from signature(f"{name}.{member}", method)
                else:
                    yield f"python {name}.{member}"
    yield from signature("Job", cuefarm.Job)
    yield from (f"python Job.{name}" for name in vars(cuefarm.Job("j")) if name[0] != "_")


def command_line():
    for name, command in (("cuefarm", cli), *every_command()):
        yield f"command {name}"
        for parameter in (each for each in command.params if not getattr(each, "hidden", False)):
            value = " VALUE" * (not getattr(parameter, "is_flag", True))
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"command {name} {flag + value if flag[0] == '-' else flag.upper()}"
            for choice in getattr(parameter.type, "choices", ()):
                yield f"command {name} {parameter.opts[0]} {choice}"
            if parameter.envvar:
                yield f"command {name} reads {parameter.envvar}"


def printed():
    for record in (*(getattr(cuefarm, name) for name in cuefarm.__all__), Summary, Finding):
        if dataclasses.is_dataclass(record):
            blank = record(**{field.name: None for field in dataclasses.fields(record)})
            yield from (f"json {record.__name__}.{key}" for key in jsonable(blank) if key[0] != "_")
    yield from (f"json Wait.kind {misfit.name.lower()}" for misfit in Misfit)
    extras = dict.fromkeys(("msg", "name", "levelname", "kind", "user", "job_id", "host"), "x")
    line = daemons._Json().format(logging.makeLogRecord(extras))
    yield from (f"log {key}" for key in json.loads(line))


def typed():
    yield from (f"provider {key}" for key in providers_file.KEYS)
    for part, table in (("job", JOB), ("layer", LAYER), ("after", AFTER)):
        for key, field in table.items():
            for choice in ("", *field.choices):
                yield f"file {part}.{key} {choice}".strip()
    yield from (f"edit {key}" for key in EDIT_KEYS)
    yield from (f"setting {kind}.{key}" for kind, known in settings.KEYS.items() for key in known)
    yield from (f"client.toml {key}" for key in config._KEYS)
    for word in re.findall("[A-Za-z_]{2,}", templates._TOKEN.pattern):
        yield from (f"token {t}" for t in (f"{{{word}}}", f"#{word}#") if templates.is_token(t))


def protocol():
    for file in (farm_pb2.DESCRIPTOR, agent_pb2.DESCRIPTOR):
        for service in file.services_by_name.values():
            for call in service.methods:
                ends = f"{call.input_type.name} -> {call.output_type.name}"
                yield f"rpc {call.full_name} {ends}{' stream' * call.server_streaming}"
        for enum in file.enum_types_by_name.values():
            yield from (f"field {enum.name}.{each.name} = {each.number}" for each in enum.values)
        for message in file.message_types_by_name.values():
            for field in message.fields:
                kind = field.message_type.name if field.message_type else f"type {field.type}"
                kind += " repeated" * field.is_repeated
                yield f"field {message.name}.{field.name} = {field.number} {kind}"
    yield from (f"opencue {call}" for call in served_calls())


def http():
    document = application().openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield (route := f"http {method.upper()} {path}")
            yield from (f"{route} {each['name']}" for each in operation.get("parameters", ()))
    for body in ("WhichLayer", "WhichFrames", "Retry", "Comment", "Problem"):
        keys = document["components"]["schemas"][body]["properties"]
        yield from (f"http {body}.{key}" for key in keys)


def at_work(database):
    (rig := Rig()).join(cards=[24])
    rig.submit(gpus=0.5)
    yield from (f"variable {name}" for name in (*rig.launched[0].env, MARKER, SPOOL_MARKER))
    rig.finish()
    yield from (f"webhook {key}" for key in rig.store.rows("history")[-1])
    for gauge in gauges_of(rig.farm, {}):
        yield f"metric cuefarm_{gauge.name} {' '.join(gauge.labels)}".strip()
    for metric in Counters().registry._collector_to_names:
        yield f"metric {metric._name} {' '.join(metric._labelnames)}".strip()
    for view in ("attempt_report", "usage_by_day"):
        yield from (f"view {view}.{c['name']}" for c in sa.inspect(database).get_columns(view))


def test_nothing_that_was_released_is_gone_and_what_is_new_is_listed(database):
    present = {*python(), *command_line(), *printed(), *typed(), *protocol(), *at_work(database)}
    present |= {*http()}
    released = set(RELEASED.read_text().splitlines())
    assert sorted(released - present) == [], "Programs rely on these. Put them back."
    if os.environ.get("RELEASE_NEW_NAMES"):
        RELEASED.write_text("".join(f"{line}\n" for line in sorted(present)))
        released = present
    assert sorted(present - released) == [], "Make these private, or set RELEASE_NEW_NAMES=1."


def test_the_manual_lists_every_public_class_and_function():
    page = (ROOT / "docs/development.md").read_text()
    table = page.partition("| In `cuefarm` |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(cuefarm.__all__)
