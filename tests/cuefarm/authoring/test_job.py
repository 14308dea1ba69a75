import copy
from pathlib import Path

import numpy
import pytest

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.model.fields import JOB, LAYER, Form
from cuefarm.model.settings import setting_texts
from cuefarm.model.spec import JobSpec
from cuefarm.model.spec_checks import check_job
from cuefarm.wire import farm_pb2
from cuefarm.wire.codec import decode, encode


def test_a_job_crosses_the_wire_whole():
    job = cuefarm.Job("é", show="dune", shot="010", priority=-3, env={"A": 1}, cwd="/show")
    needs = {"cores": 0.5, "memory": "1G", "gpu_model": "*A100*, *H100*", "tags": ["a|b"]}
    job.add_layer("beauty", ["render", Path("/a b"), 3], frames=range(1, 10, 2), **needs)
    job.add_layer("movie", "make movie", cores="all")
    spec = job_spec(job)
    assert decode(encode(spec, farm_pb2.JobSpec), JobSpec) == spec
    beauty = spec.layers[0]
    assert (beauty.command, beauty.frames, beauty.cards) == (("render", "/a b", "3"), "1-9x2", 1)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"command": []}, "the command is empty"),
        ({"command": ["a\0"]}, "NUL"),
        ({"command": [None]}, "must be text"),
        ({"command": "render {frame}", "frames": "1-9", "chunk": 3}, "would skip frames"),
        ({"command": "render {start}", "frames": "1-9", "chunk": 3}, "would skip frames"),
        ({"command": "render {frame} {end}", "frames": "9-1", "chunk": 3}, "would skip frames"),
        ({"gpus": 1.5}, "gpus 1.5"),
        ({"gpus": 0.5, "gpu_share": 0.5}, "already a share"),
        ({"gpus": True}, "gpus True is not valid"),
        ({"gpus": -1}, "gpus -1 is not valid"),
        ({"gpu_share": 1}, "above 0 and below 1"),
        ({"gpu_share": 0}, "above 0 and below 1"),
        ({"gpu_share": "half"}, "Write it like 0.25"),
        ({"gpu_share": "memory"}, "gpu_memory, which is not set"),
        ({"gpus": 2, "gpu_link": "nvlnk"}, "Did you mean 'nvlink'"),
        ({"units": 2}, "none is named"),
        ({"gpus": 0, "gpu_memory": "8G"}, "gpus is 0"),
        ({"memory": 16}, "no unit"),
        ({"chunk": 0}, "chunk 0"),
        ({"retries": -1}, "retries -1"),
        ({"tags": "two words"}, "tag 'two words'"),
        ({"env": {"A=B": "c"}}, "env name"),
    ],
)
def test_a_wrong_layer_is_refused_by_name_and_not_added(fields, problem):
    job = cuefarm.Job("job")
    with pytest.raises(cuefarm.InvalidInput, match=f"^layer 'beauty': .*{problem}") as caught:
        job.add_layer("beauty", **{"command": "render"} | fields)
    assert job.layers == ()
    assert (caught.value.layer, caught.value.field in fields) == ("beauty", True)


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\nb", " a", "x" * 161, 7, "\udc82"])
def test_a_name_that_is_unsafe_as_a_file_name_is_refused(name):
    with pytest.raises(cuefarm.InvalidInput, match=r"^job name"):
        cuefarm.Job(name)


def test_a_job_needs_a_layer_and_its_layers_need_different_names():
    job = cuefarm.Job("job")
    with pytest.raises(cuefarm.InvalidInput, match="has no layer"):
        check_job(job_spec(job))
    job.add_layer("beauty", "render")
    with pytest.raises(cuefarm.InvalidInput, match="already has a layer"):
        job.add_layer("beauty", "render")


def test_a_layer_of_a_job_that_is_not_submitted_cannot_be_awaited_from_another():
    theirs = cuefarm.Job("theirs").add_layer("a", "x")
    with pytest.raises(cuefarm.InvalidInput, match="another job"):
        cuefarm.Job("ours").add_layer("a", "x", after=theirs)


class Index:
    """An integer that has nothing but `__index__`."""

    def __init__(self, value):
        self._value = value

    def __index__(self):
        return self._value


def job_of_numbers(number):
    def numbers(table):
        return {k: number(2) for k, f in table.items() if f.form in (Form.WHOLE, Form.AMOUNT)}

    job = cuefarm.Job("job", env={"A": number(1)}, **numbers(JOB))
    fields = numbers(LAYER) | {"gpu_share": 0.5, "service": "big", "frames": number(7)}
    first = job.add_layer("a", ["render", number(3)], env={"B": number(4)}, **fields)
    job.add_layer("b", "true", after=first.each_frame(number(-1)))
    return job_spec(job)


@pytest.mark.parametrize("number", [Index, numpy.int64, numpy.array])
def test_whatever_has_an_index_counts_as_that_integer(number):
    assert repr(job_of_numbers(number)) == repr(job_of_numbers(int))
    assert setting_texts({"a": number(1), "b": [number(2)]}) == {"a": "1", "b": "2"}


@pytest.mark.parametrize("value", [True, numpy.True_, 1.5, numpy.arange(2)])
def test_a_bool_or_a_fraction_is_no_integer(value):
    with pytest.raises(cuefarm.InvalidInput, match="must be a whole number"):
        cuefarm.Job("job", priority=value)


def test_bytes_are_no_list_of_numbers_in_an_edit():
    with pytest.raises(cuefarm.InvalidInput, match="first must be text"):
        setting_texts({"first": b"1-5"})


@pytest.mark.parametrize("name", ["chunk", "name"])
def test_setting_a_field_on_a_layer_says_where_it_is_given(name):
    layer = cuefarm.Job("job").add_layer("a", "true")
    with pytest.raises(AttributeError, match=f"{name} cannot be set.*given to add_layer"):
        setattr(layer, name, 5)
    with pytest.raises(AttributeError, match="each_frame"):
        layer.each_frame().offset = 1
    assert copy.deepcopy(layer).name == "a"
