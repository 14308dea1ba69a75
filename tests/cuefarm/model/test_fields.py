"""The table of fields agrees with what is written out: signatures, dataclasses and the manual."""

import dataclasses
import inspect
import re

import pytest

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.cli.submit import run
from cuefarm.cli.wrangle import edit
from cuefarm.model.edits import edited_layer
from cuefarm.model.fields import AFTER, JOB, JOB_EDITS, LAYER, LAYER_EDITS, NEEDS
from cuefarm.model.needs import Needs
from cuefarm.model.spec import DependencySpec, JobSpec, LayerSpec
from tests.support.paths import ROOT


def names(cls):
    return {field.name for field in dataclasses.fields(cls)}


def attributes(*tables):
    return {name for table in tables for field in table.values() for name in field.attributes}


@pytest.mark.parametrize(
    ("function", "table"), [(cuefarm.Job, JOB), (cuefarm.Job.add_layer, LAYER)]
)
def test_a_public_signature_has_the_tables_fields_and_defaults(function, table):
    parameters = inspect.signature(function).parameters
    assert {key: each.default for key, each in parameters.items() if key != "self"} == {
        key: inspect.Parameter.empty if field.required else field.default
        for key, field in table.items()
        if key != "layers"
    }


def test_the_specs_store_every_field_and_little_else():
    assert attributes(NEEDS) == names(Needs)
    assert attributes(LAYER, LAYER_EDITS) - {"after", "sweep"} == names(LayerSpec) - {
        "shell",
        "group",
        "parameters",
        "openjd",
        "tasks",
    }
    derived = {"dependencies", "cwd_stated", "opencue", "owned_folders"}
    assert attributes(JOB, JOB_EDITS) - {"after"} == names(JobSpec) - derived


def test_the_tables_defaults_are_those_of_the_specs():
    job = cuefarm.Job("j", user="u", cwd="/")
    job.add_layer("a", ["x"])
    assert job_spec(job) == JobSpec("j", "u", (LayerSpec("a", ("x",)),), cwd="/", cwd_stated=True)
    stated = {key: field.default for key, field in AFTER.items() if field.default is not None}
    assert DependencySpec(**stated) == DependencySpec()


@pytest.mark.parametrize(
    ("table", "record"),
    [(JOB_EDITS, cuefarm.JobInfo), (LAYER_EDITS, cuefarm.LayerInfo), (NEEDS, cuefarm.ServiceInfo)],
)
def test_what_can_be_edited_can_be_read_back(table, record):
    readable = names(record) | {"env"}  # which may hold secrets, and so is never listed
    assert [key for key, f in table.items() if not {key, f.attributes[0]} & readable] == []


def test_run_and_edit_have_an_option_for_each_field():
    assert {*JOB, *LAYER} - {each.name for each in run.params} == {"layers"}
    assert {each.name for each in edit.params} == {"job", "layers", *JOB_EDITS, *LAYER_EDITS}


@pytest.mark.parametrize("key", ["retries", "timeout", "order", "turn"])
def test_none_restores_a_default_from_the_command_line(key):
    typed = edit.make_context("edit", ["job", f"--{key}", "none"]).params[key]
    layer = LayerSpec("a", ("x",), retries=9, timeout_seconds=9, order="reverse", turn=9)
    [name] = LAYER_EDITS[key].attributes
    assert getattr(edited_layer(layer, {key: typed}), name) == getattr(LayerSpec("a", ()), name)


@pytest.mark.parametrize("key", LAYER)
def test_a_wrong_value_of_a_layer_names_its_field(key):
    with pytest.raises(cuefarm.InvalidInput) as caught:
        cuefarm.Job("j").add_layer(**{"name": "a", "command": "x", key: "\0"})
    assert caught.value.field == key


@pytest.mark.parametrize("key", [key for key in JOB if key != "layers"])
def test_a_wrong_value_of_a_job_names_its_field(key):
    with pytest.raises(cuefarm.InvalidInput) as caught:
        cuefarm.Job(**{"name": "j", key: "\0"})
    assert (caught.value.field, caught.value.layer) == (key, None)


def test_the_manual_has_a_row_for_each_field():
    section = (ROOT / "docs/submitting.md").read_text().partition("## Fields")[2].partition("##")[0]
    first_cells = " ".join(re.findall(r"^\| ([^|]*)\|", section, re.M))
    assert set(re.findall(r"`(\w+)`", first_cells)) == {*JOB, *LAYER} - {"name", "layers"}


@pytest.mark.parametrize("word", ["off", "false", "none"])
def test_the_check_of_pictures_can_be_turned_off(word):
    layer = LayerSpec("a", ("x",), outputs=("a.png",), check_pictures="warn")
    assert edited_layer(layer, {"check_pictures": word}).check_pictures is None
