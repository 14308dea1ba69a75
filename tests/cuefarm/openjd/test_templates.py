import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from openjd.model import StepParameterSpaceIterator, create_job, decode_job_template

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.openjd.spaces import tasks_of
from cuefarm.values.ranges import FrameRange
from tests.support.templates import save, space, step

CHUNKING = {"extensions": ["TASK_CHUNKING"]}


@pytest.fixture
def layer(tmp_path):
    def read(**fields):
        path = save(tmp_path / "t.yaml", step(**fields), **CHUNKING)
        return job_spec(cuefarm.read_job_file(path)).layers[0]

    return read


def chunks(size, constraint="CONTIGUOUS", **more):
    return {"defaultTaskCount": size, "rangeConstraint": constraint, **more}


def ranges(count):
    start = st.integers(-20, 20)
    return st.one_of(
        st.builds(
            lambda a, s: ("INT", f"{a}-{a + (count - 1) * s}:{s}"),
            start,
            st.sampled_from([1, 3, -2]),
        ),
        start.map(lambda a: ("INT", f"90,{a}-{a + count - 2}")),
        st.lists(start, min_size=count, max_size=count).map(lambda x: ("INT", x)),
        st.just(("FLOAT", [f"{n}.50" for n in range(count)])),
        st.just(("STRING", [f"v {n}" for n in range(count)])),
    )


@settings(max_examples=60)
@given(
    st.sampled_from([None, "D*C*B*A", "(A * B, C) * D", "D * (C, B*A)", "(A*B,C)*D"]),
    ranges(2),
    ranges(3),
    ranges(6),
    ranges(2)
    | st.sampled_from(
        [("CHUNK[INT]", "1-7,11-15:2", chunks(3, x)) for x in ("CONTIGUOUS", "NONCONTIGUOUS")]
    ),
)
def test_the_farms_tasks_are_those_that_the_formats_library_lists(combination, a, b, c, d):
    steps = [step(parameterSpace=space(combination, A=a, B=b, C=c, D=d))]
    document = {"specificationVersion": "jobtemplate-2023-09", "name": "j", "steps": steps}
    template = decode_job_template(
        template=document | CHUNKING, supported_extensions=["TASK_CHUNKING"]
    )
    theirs = create_job(job_template=template, job_parameter_values={}).steps[0].parameterSpace
    tasks, frames = tasks_of(theirs)
    listed = [{k: v.value for k, v in x.items()} for x in StepParameterSpaceIterator(space=theirs)]
    assert [tasks.at(n) for n in range(len(FrameRange.parse(frames)))] == listed


@pytest.mark.parametrize(
    ("parameters", "frames"),
    [
        ({"F": ("INT", "1001-1009:4")}, [1001, 1005, 1009]),
        ({"F": ("INT", [-2, 7]), "Eye": ("STRING", ["L"])}, [-2, 7]),
        ({"F": ("CHUNK[INT]", "11-16", chunks(3, targetRuntimeSeconds=60))}, [11, 14]),
        ({"F": ("INT", [7, 2])}, [1, 2]),
        ({"F": ("INT", [7, 7])}, [1, 2]),
        ({"Seed": ("INT", "5000000000-5000000001")}, [1, 2]),
        ({"F": ("INT", "11-12"), "Eye": ("STRING", ["L", "R"])}, [1, 2, 3, 4]),
    ],
)
def test_a_lone_rising_parameter_numbers_the_frames(layer, parameters, frames):
    assert list(FrameRange.parse(layer(parameterSpace=space(**parameters)).frames)) == frames


def test_a_million_tasks_are_stored_as_their_ranges_and_more_are_refused(layer):
    made = layer(parameterSpace=space(A=("INT", "1-1000"), B=("INT", "1-1000")))
    assert (made.frames, made.tasks.at(999_998)) == ("1-1000000", {"A": "1000", "B": "999"})
    assert len(repr(made.tasks)) < 300
    with pytest.raises(cuefarm.InvalidInput, match="'Render': it has 1,001,000 tasks"):
        layer(parameterSpace=space(A=("INT", "1-1000"), B=("INT", "0-1000")))


def test_host_requirements_become_needs_and_tags(layer):
    least = {"vcpu": 3.5, "memory": 2048, "gpu": 2, "gpu.memory": 10_000}
    attributes = [
        {"name": "attr.worker.os.family", "anyOf": ["windows", "linux"]},
        {"name": "attr.worker.cpu.arch", "anyOf": ["x86_64"]},
        {"name": "attr.Software", "anyOf": ["Maya", "nuke"], "allOf": ["ocio"]},
    ]
    amounts = [{"name": f"amount.worker.{name}", "min": n} for name, n in least.items()]
    made = layer(hostRequirements={"amounts": amounts, "attributes": attributes})
    assert (made.millicores, made.memory_mib) == (4000, 2048)
    assert (made.gpus, made.gpu_memory_mib) == (2, 10_000)
    assert made.tags == ("software=maya|software=nuke", "software=ocio")


@pytest.mark.parametrize(
    ("requirements", "named"),
    [
        ({"attributes": [{"name": "attr.worker.os.family", "anyOf": ["macos"]}]}, "family macos"),
        ({"amounts": [{"name": "amount.licence", "min": 1}]}, "amount.licence"),
        ({"amounts": [{"name": "amount.worker.vcpu", "max": 8}]}, "max of amount.worker.vcpu"),
    ],
)
def test_a_requirement_that_the_farm_cannot_keep_is_refused_by_name(layer, requirements, named):
    with pytest.raises(cuefarm.InvalidInput, match=f"t.yaml: layer 'Render'.*{named}"):
        layer(hostRequirements=requirements)


@pytest.mark.parametrize(
    ("more", "parameters", "message"),
    [
        ({"extensions": ["TELEPORT"]}, {}, "TELEPORT"),
        ({"specificationVersion": "environment-2023-09"}, {}, "is no job template"),
        ({"stepz": 1}, {}, "stepz"),
        ({}, {"out": "x"}, "Did you mean 'Out'"),
        ({"parameterDefinitions": [{"name": "N", "type": "INT"}]}, {}, "N.*-p Name=value"),
        ({"parameterDefinitions": [{"name": "N", "type": "INT"}]}, {"N": "x"}, "N"),
    ],
)
def test_a_fault_in_a_template_or_its_parameters_is_named(tmp_path, more, parameters, message):
    path = save(tmp_path / "t.yaml", step(), **more)
    with pytest.raises(cuefarm.InvalidInput, match=f"t.yaml: .*{message}"):
        cuefarm.read_job_file(path, parameters=parameters)


def test_a_bundle_gives_values_and_the_services_settings(tmp_path):
    definitions = [{"name": name, "type": "INT"} for name in "AB"]
    more = {"name": "shots/{{Param.A}}", "parameterDefinitions": definitions}
    save(tmp_path / "template.yaml", step(), **more)
    values = {"A": 1, "B": 2, "Out": "renders", "CondaPackages": "maya", "RezPackages": ""}
    values |= {"deadline:priority": 70, "deadline:targetTaskRunStatus": "SUSPENDED"}
    values |= {"deadline:maxRetriesPerTask": 5}
    listed = [{"name": name, "value": value} for name, value in values.items()]
    (tmp_path / "parameter_values.json").write_text(json.dumps({"parameterValues": listed}))
    with pytest.warns(cuefarm.MistakeWarning, match="bundle's CondaPackages mean"):
        job = job_spec(cuefarm.read_job_file(tmp_path, parameters={"A": 3}))
    assert (job.name, job.priority, job.paused, job.layers[0].retries) == ("shots-3", 70, True, 5)
    sent = json.loads(job.layers[0].openjd)["parameters"]
    assert sent == {"A": "3", "B": "2", "Out": str(tmp_path / "renders")}


def test_a_step_that_is_too_large_is_refused(layer):
    with pytest.raises(cuefarm.InvalidInput, match=r"over 500,000 bytes\. Move embedded files"):
        layer(text="x" * 500_000)


def test_a_template_may_be_copied_from_a_web_page(tmp_path):
    clean = job_spec(cuefarm.read_job_file(path := save(tmp_path / "t.yaml", step())))
    text = yaml.safe_dump(yaml.safe_load(path.read_text()))
    path.write_text(text.replace("\n  ", "\n\xa0\xa0").replace("name: ", "name:\xa0"), "utf-8")
    [pasted] = job_spec(cuefarm.read_job_file(path)).layers
    assert json.loads(pasted.openjd) == json.loads(clean.layers[0].openjd)


def test_a_sound_template_keeps_the_no_break_spaces_in_its_text(tmp_path):
    (path := tmp_path / "t.yaml").write_text(
        """\
specificationVersion: jobtemplate-2023-09
name: slate
steps:
- name: a
  script:
    actions: {onRun: {command: cat, args: ["{{Task.File.slate}}"]}}
    embeddedFiles:
    - name: slate
      type: TEXT
      data: |
        Plan\xa0: 12
""",
        "utf-8",
    )
    [layer] = job_spec(cuefarm.read_job_file(path)).layers
    assert "Plan\xa0: 12" in json.dumps(json.loads(layer.openjd), ensure_ascii=False)
