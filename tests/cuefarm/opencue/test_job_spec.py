"""OpenCue's job spec, read and then run through the rules."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuefarm
from cuebot_py.core import events
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.spec_checks import check_job
from cuefarm.opencue.job_spec import read_spec, with_job_ids
from cuefarm.opencue.names import part_id, split_part_id
from cuefarm.values.templates import as_literal, expand
from tests.support.rig import Rig, new_job_id

NAME = "film-s01-ann_job"
HEAD = '<?xml version="1.0"?><!DOCTYPE spec PUBLIC "SPI" "http://localhost:1/cjsl-1.15.dtd">'
NUMBERS = itertools.count(1000)


def tags(fields):
    return "".join(f"<{name}>{text}</{name}>" for name, text in fields.items())


def layer(name="main", kind="Render", **fields):
    fields = {"cmd": "render", "range": "1-4", "chunk": 1} | fields
    return f'<layer name="{name}" type="{kind}">{tags(fields)}</layer>'


def job(*layers, name="job", **fields):
    return f'<job name="{name}">{tags(fields)}<layers>{"".join(layers or [layer()])}</layers></job>'


def depend(kind, anyframe=False, **fields):
    fields = {"depjob": "job", "onjob": "job"} | fields
    return f'<depend type="{kind}" anyframe="{anyframe}">{tags(fields)}</depend>'


def spec(*jobs, depends="", **fields):
    fields = {"facility": "local", "show": "film", "shot": "S01", "user": "ann"} | fields
    return f"{HEAD}<spec>{tags(fields)}{''.join(jobs)}<depends>{depends}</depends></spec>"


def read(text, services=(), pools=("default",)):
    return read_spec(text, services, pools)


@pytest.fixture
def rig():
    (rig := Rig()).join(cores=64, cards=[24, 24])
    return rig


def launch(rig, text):
    ids = {}
    for each in read(text):
        id, each = new_job_id(next(NUMBERS)), with_job_ids(each, ids)
        rig.step(events.SubmitJob(id, id, each, check_job(each)))
        ids[each.name] = id
    return list(ids.values())


def running(rig):
    return sorted(launch.env["CUE_FRAME"] for _, launch in rig.running.values())


def finish(rig, *names):
    for _, each in list(rig.running.values()):
        if each.env["CUE_FRAME"] in names:
            rig.finish(each)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"cores": "2.5"}, {"millicores": 2500}),
        ({"cores": "200"}, {"millicores": 2000}),
        ({"cores": "4"}, {"millicores": 1000}),
        ({"cores": "0.0"}, {"millicores": None, "whole_host": True}),
        ({"memory": "1024MB"}, {"memory_mib": 1024}),
        ({"memory": "4"}, {"memory_mib": 4096}),
        ({"memory": "1.5G"}, {"memory_mib": 1536}),
        ({"memory": "10m"}, {"memory_mib": 256}),
        ({"gpus": 2, "gpu_memory": "8g"}, {"cards": 2, "gpu_memory_mib": 8192}),
        ({"gpu": "512m"}, {"cards": 1, "gpu_memory_mib": 512}),
        ({"gpus": 0, "gpu_memory": "0"}, {"cards": 0}),
        ({"timeout": 2, "timeout_llu": 0}, {"timeout_seconds": 120, "log_timeout_seconds": None}),
        ({"tags": "rtx | ada"}, {"tags": ("rtx|ada",)}),
        ({"tags": "general | desktop"}, {"tags": ()}),
        ({"services": "<service>x</service><service>maya</service>"}, {"service": "maya"}),
        ({"services": "<service>shell</service>"}, {"service": "default"}),
        ({"limits": "<limit> nuke </limit>"}, {"limits": ("nuke",)}),
    ],
)
def test_a_layers_fields_are_in_opencues_units(fields, expected):
    [[found]] = [each.layers for each in read(spec(job(layer(**fields))), ["default", "maya"])]
    assert {name: getattr(found, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("typed", "name"),
    [("My-Job", "my_job"), ("film-s01-ann_job", "job"), ("__a__b_c", "a_b_c")],
)
def test_jobs_are_named_as_opencue_names_them(typed, name):
    assert read(spec(job(name=typed)))[0].name == f"film-s01-ann_{name}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('<!DOCTYPE spec [<!ENTITY a "b">]><spec>&a;</spec>', "DOCTYPE"),
        (spec(job(layer(cmd="&secret;"))), "undefined entity"),
        (spec(job(name="a&secret;job")), "undefined entity"),
        ("name: job", "not XML"),
        (spec(), "needs <job>"),
        (spec(job(), facility="paris"), "facility 'paris'"),
        (spec(job(localbook="")), "<localbook>"),
        (spec(job(layer(cores="-2.0"))), "cores -2.0"),
        (spec(job(layer(gpu_memory="lots"))), "gpu_memory 'lots'"),
        (spec(job(layer(memroy="4g"))), "Did you mean 'memory'"),
        (spec(job(layer("ab"))), "three or more"),
        (spec(job(layer("a-b"), layer("A_B"))), "two layers"),
        (spec(job(), job()), "two jobs"),
        (spec(job(), depends=depend("LAYER_ON_MOON")), "LAYER_ON_MOON"),
        (spec(job(), depends=depend("JOB_ON_LAYER", onlayer="mian")), "Did you mean 'main'"),
        (spec(job(), depends=depend("JOB_ON_JOB", depjob="other")), "not in this spec"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(text, words):
    with pytest.raises(cuefarm.InvalidInput, match=words):
        read(text)


def test_a_frame_gets_opencues_tokens_variables_and_log_path(rig):
    command = (
        "r #IFRAME# #ZFRAME# #FRAME_END# #FRAME_CHUNK# #FRAMESPEC# #FRAME# #LAYER# #JOB# {frame}"
    )
    env = '<key name="shot">mine</key><key name="CUE_RANGE">mine</key>'
    [id] = launch(rig, spec(job(layer(cmd=command, range="6-8", chunk=5, env=env, gpus=1))))
    [found] = rig.launched
    assert found.command[-1] == f"r 6 0006 8 5 6-8 0006-main main {NAME} {{frame}}"
    assert (found.log_name.rpartition("/")[0], found.log_link) == (
        f"film/s01/logs/{NAME}--{id}",
        f"{NAME}.0006-main.rqlog",
    )
    expected = {"CUE3": "1", "CUE_RANGE": "6-8", "CUE_CHUNK": "5", "shot": "mine", "jobid": NAME}
    expected |= {"CUE_LOG_PATH": f"/logs/film/s01/logs/{NAME}--{id}", "CUE_THREADABLE": "0"}
    assert found.env.items() >= (expected | {"CUDA_VISIBLE_DEVICES": "GPU-a-0"}).items()
    assert split_part_id(found.env["CUE_FRAME_ID"]) == (id.replace("-", "")[:24], 0, 0)


@given(st.lists(st.sampled_from(["{", "}", "$", "frame", "end", ":04", "{frame}", " "])))
def test_text_that_looks_like_our_tokens_comes_through_unchanged(pieces):
    assert expand([as_literal(text := "".join(pieces))], [7], 0) == (text,)


@given(st.integers(0, 1999), st.none() | st.integers(0, 999_999))
def test_an_id_says_which_layer_and_frame(index, position):
    assert split_part_id(part_id(new_job_id(1), index, position))[1:] == (index, position)


@pytest.mark.parametrize(
    ("rule", "at_first", "after_frame_1"),
    [
        (depend("FRAME_BY_FRAME", deplayer="comp", onlayer="main"), [], [1]),
        (depend("PREVIOUS_FRAME", deplayer="comp", onlayer="main"), [1], [1, 2]),
        (depend("LAYER_ON_LAYER", deplayer="comp", onlayer="main"), [], []),
        (depend("LAYER_ON_LAYER", True, deplayer="comp", onlayer="main"), [], [1, 2, 3, 4]),
        (depend("LAYER_ON_SIM_FRAME", deplayer="comp", onframe="0001-main"), [], [1, 2, 3, 4]),
        (depend("LAYER_ON_FRAME", deplayer="comp", onframe="0002-main"), [], []),
        (
            depend("FRAME_ON_FRAME", depframe="0003-comp", onframe="0001-main"),
            [1, 2, 4],
            [1, 2, 3, 4],
        ),
        (depend("FRAME_ON_LAYER", depframe="0003-comp", onlayer="main"), [1, 2, 4], [1, 2, 4]),
    ],
)
def test_depends_within_a_job(rig, rule, at_first, after_frame_1):
    def of_comp():
        return [int(name[:4]) for name in running(rig) if name.endswith("comp")]

    [id] = launch(rig, spec(job(layer(), layer("comp")), depends=rule))
    assert of_comp() == at_first
    finish(rig, "0001-main")
    assert of_comp() == after_frame_1
    rig.finish_all()
    assert id not in rig.farm.jobs


@pytest.mark.parametrize("waiter", ["JOB", "LAYER", "FRAME"])
@pytest.mark.parametrize(("awaited", "ends"), [("JOB", 3), ("LAYER", 2), ("FRAME", 1)])
def test_depends_between_the_jobs_of_one_spec(rig, waiter, awaited, ends):
    names = {"deplayer": "comp", "depframe": "0001-comp", "onlayer": "main", "onframe": "0001-main"}
    rule = depend(f"{waiter}_ON_{awaited}", depjob="late", **names)
    jobs = job(layer("comp", range=1), name="late"), job(layer(range="1-2"), layer("more", range=1))
    launch(rig, spec(*jobs, depends=rule))
    for name in ["0001-main", "0002-main", "0001-more"][:ends]:
        assert "0001-comp" not in running(rig)
        finish(rig, name)
    assert "0001-comp" in running(rig)


def test_previous_frame_goes_by_position_where_the_ranges_differ(rig):
    rule = depend("PREVIOUS_FRAME", deplayer="comp", onlayer="main")
    launch(rig, spec(job(layer(range="7,3,9"), layer("comp", range="1-3")), depends=rule))
    finish(rig, "0003-main")
    assert running(rig) == ["0001-comp", "0003-comp", "0007-main", "0009-main"]


@pytest.mark.parametrize("killed", [False, True])
def test_post_layers_run_as_a_job_of_their_own_however_the_first_ends(rig, killed):
    first, _ = launch(rig, spec(job(layer(range=1), layer("tidy", "Post", range=1))))
    assert running(rig) == ["0001-main"]
    if killed:
        rig.wrangle(events.KillFrames, first)
    rig.finish(outcome=Outcome.STOPPED if killed else Outcome.SUCCEEDED)
    env = rig.launched[-1].env
    assert (env["CUE_FRAME"], env["CUE_PARENT_JOB"]) == ("0001-tidy", NAME)
    assert env["CUE_PARENT_JOB_ID"] == first
    assert env["CUE_JOB"].startswith(f"{NAME}_post_job_")


def test_only_one_unfinished_job_has_a_name(rig):
    launch(rig, spec(job()))
    rig.restart()
    with pytest.raises(cuefarm.Refused, match="already pending"):
        launch(rig, spec(job()))
    rig.join(cores=64, cards=[24, 24])
    rig.finish_all()
    assert launch(rig, spec(job()))
