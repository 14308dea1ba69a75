import json

import pytest

import cuefarm
from cuefarm.job import job_spec
from cuefarm.job_file import read_job_file
from cuefarm.units import parse_duration

LAYERS = [
    {"name": "a", "command": ["x", "{frame}"], "frames": "1-3", "gpus": 0.5, "sequential": True},
    {"name": "b", "command": "y", "after": [{"layer": "a", "when": "each_frame", "offset": -1}]},
]
FILES = {
    "job.json": json.dumps({"name": "no", "shot": "010", "priority": 7, "layers": LAYERS}),
    "job.yaml": """
name: no
shot: 010
Priority: 7
layers:
  - {name: a, command: [x, "{frame}"], frames: 1-3, gpus: 0.5, sequential: yes}
  - {name: b, command: y, after: [{layer: a, when: each_frame, offset: -1}]}
""",
    "job.toml": """
name = "no"
shot = "010"
priority = 7
layers = [
    {name = "a", command = ["x", "{frame}"], frames = "1-3", gpus = 0.5, sequential = true},
    {name = "b", command = "y", after = [{layer = "a", when = "each_frame", offset = -1}]},
]
""",
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_job_that_python_would(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    job = cuefarm.Job("no", shot="010", priority=7)
    first = job.add_layer(**LAYERS[0])
    job.add_layer("b", "y", after=first.each_frame(-1))
    assert job_spec(read_job_file(tmp_path / name)) == job_spec(job)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("gpus:", "gpuss:", "layer 'a': a layer has no field 'gpuss'. Did you mean 'gpus'"),
        ("command: y, ", "", "layer 'b': a layer needs a field 'command'"),
        ("Priority: 7", "priority: high", "priority 'high' must be a whole number"),
        ("shot: 010", "shot: [", "line"),
    ],
)
def test_a_wrong_file_is_refused_with_the_place(tmp_path, old, new, problem):
    (tmp_path / "job.yaml").write_text(FILES["job.yaml"].replace(old, new))
    with pytest.raises(cuefarm.InvalidInput, match=f"job.yaml: .*{problem}"):
        read_job_file(tmp_path / "job.yaml")


@pytest.mark.parametrize("text", ["90m", "1h30m", "1:30:00", "1.5 hours", "5400s"])
def test_durations(text):
    assert parse_duration(text, "timeout") == 5400


@pytest.mark.parametrize("value", [90, "1:30", "2 months", "0s", "5ms"])
def test_a_duration_that_could_be_misread_is_refused(value):
    with pytest.raises(cuefarm.InvalidInput, match=r"^timeout"):
        parse_duration(value, "timeout")


def test_a_layer_of_a_job_that_is_not_submitted_cannot_be_awaited_from_another():
    theirs = cuefarm.Job("theirs").add_layer("a", "x")
    with pytest.raises(cuefarm.InvalidInput, match="another job"):
        cuefarm.Job("ours").add_layer("a", "x", after=theirs)
