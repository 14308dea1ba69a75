"""What has been released stays. Each line of released.txt is a name that a program may rely on."""

import dataclasses
import inspect
import os
from pathlib import Path

import sqlalchemy as sa

import cuefarm
from cuebot_py.gauges import gauges_of
from cuebot_py.opencue.port import served_calls
from cuebot_py.planning.simulate import Summary
from cuebot_py.tally import Tally
from cuefarm import job_fields, settings
from cuefarm.edits import EDIT_KEYS
from cuefarm.wire import agent_pb2, farm_pb2
from rqd_py.doctor import Finding
from tests.support.commands import every_command
from tests.support.rig import Rig

RELEASED = Path(__file__).with_name("released.txt")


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
            for member in (each for each in dir(found) if not each.startswith("_")):
                if inspect.isfunction(method := getattr(found, member)):
                    yield from signature(f"{name}.{member}", method)
                else:
                    yield f"python {name}.{member}"
    yield from signature("Job", cuefarm.Job)
    yield from (f"python Job.{name}" for name in vars(cuefarm.Job("j")) if name[0] != "_")


def command_line():
    for name, command in every_command():
        yield f"command {name}"
        for parameter in (each for each in command.params if not getattr(each, "hidden", False)):
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"command {name} {flag if flag[0] == '-' else flag.upper()}"
            for choice in getattr(parameter.type, "choices", ()):
                yield f"command {name} {parameter.opts[0]} {choice}"


def keys():
    """`--json` prints records as they are."""
    for record in (*(getattr(cuefarm, name) for name in cuefarm.__all__), Summary, Finding):
        fields = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
        yield from (f"json {record.__name__}.{f.name}" for f in fields if f.name[0] != "_")
    for part in ("JOB", "LAYER", "AFTER"):
        yield from (f"file {part.lower()}.{key}" for key in getattr(job_fields, part))
    yield from (f"edit {key}" for key in EDIT_KEYS)
    yield from (f"setting {kind}.{key}" for kind, known in settings.KEYS.items() for key in known)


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


def at_work(database):
    (rig := Rig()).join(cards=[24])
    rig.submit(gpus=0.5)
    yield from (f"variable {name}" for name in rig.launched[0].env)
    for gauge in gauges_of(rig.farm, {}):
        yield f"metric cuefarm_{gauge.name} {' '.join(gauge.labels)}".strip()
    yield from (f"metric {family.name}" for family in Tally().registry.collect())
    for view in ("attempt_report", "usage_by_day"):
        yield from (f"view {view}.{c['name']}" for c in sa.inspect(database).get_columns(view))


def test_nothing_that_was_released_is_gone_and_what_is_new_is_listed(database):
    present = {*python(), *command_line(), *keys(), *protocol(), *at_work(database)}
    released = set(RELEASED.read_text().splitlines())
    assert sorted(released - present) == [], "Programs rely on these. Put them back."
    if os.environ.get("RELEASE_NEW_NAMES"):
        RELEASED.write_text("".join(f"{line}\n" for line in sorted(present)))
        released = present
    assert sorted(present - released) == [], "Make these private, or set RELEASE_NEW_NAMES=1."
