"""Whatever a file holds, its reader gives a result or a one-line `cuefarm.Error` that names it."""

import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import cuefarm
from cuebot_py.cli import server
from cuebot_py.planning.sheets import read_sheet
from cuefarm.authoring.job import job_spec
from cuefarm.client.config import read_config_file
from cuefarm.model.fields import AFTER, JOB, LAYER
from cuefarm.model.spec_checks import check_job
from tests.cuefarm.authoring.test_job_file import FILES
from tests.cuefarm.cli.test_settings_file import FILE as SETTINGS


def job(path):
    check_job(job_spec(cuefarm.read_job_file(path)))


SAMPLES = {name: (text, job) for name, text in FILES.items()} | {
    "client.toml": ('address = ["a:1", "b"]\ntoken = "t"\ntls = true\n', read_config_file),
    "settings.toml": (SETTINGS, lambda path: server.make_context("x", ["--settings", str(path)])),
    "hosts.csv": ("sn,gpu\na,1\nb,2\n", lambda path: read_sheet(path, ["sn", "gpu"])),
}
SIGNS = [
    *"\n\t \"'#,:=[]{}-*&!|>?%~\\\0\x85\u2028\u2013",
    "<<: ",
    "&a ",
    "*a",
    "---",
    "\\U",
    "null",
]
pieces = st.sampled_from(SIGNS) | st.text(max_size=3)
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), pieces), min_size=1, max_size=4)
words = st.sampled_from(["a", "1", "1-5", "2G", "1h", "yes", "{frame}", "", "none", "each_frame"])
values = st.recursive(
    words | st.text(max_size=8) | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(list(AFTER)), inner, max_size=3)
    ),
    max_leaves=5,
)


def fields(known):
    return st.dictionaries(st.sampled_from(list(known)), values, max_size=2)


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def attempt(name, data):
        (folder / name).write_bytes(data)
        try:
            SAMPLES[name][1](folder / name)
        except cuefarm.Error as error:
            return str(error)
        return name

    return attempt


@pytest.mark.parametrize("name", SAMPLES)
@given(edits=edits, noise=st.binary(max_size=30))
def test_a_spoilt_file(attempt, name, edits, noise):
    text = SAMPLES[name][0]
    for where, length, piece in edits:
        text = text[: (index := int(where * len(text)))] + piece + text[index + length :]
    for data in (text.encode(), noise):
        message = attempt(name, data)
        assert name in message
        assert "\n" not in message


@given(of_job=fields(JOB), of_layer=fields(LAYER))
def test_any_value_in_any_field(attempt, of_job, of_layer):
    document = {"name": "j", "layers": [{"name": "a", "command": "x"} | of_layer]} | of_job
    assert "job.json" in attempt("job.json", json.dumps(document).encode())
    assert "job.yaml" in attempt("job.yaml", yaml.safe_dump(document).encode())


def many_layers(fields):
    layers = "".join(f"- {{name: l{n}, command: x, {fields}}}\n" for n in range(2000))
    return f"x-long: &long {'x' * 90_000}\nname: j\nlayers:\n{layers}"


BOMBS = {
    "aliases.yaml": "x-0: &a0 [x, x]\n"
    + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    "itself.yaml": "layers: &a [*a]",
    "text.yaml": many_layers("outputs: *long"),
    "frames.yaml": many_layers("frames: 1-1000000"),
    "awaited.yaml": many_layers("after: {layer: l0, frame: 1-1000000}"),
    "lines.yaml": "name: >\n" + " a \\\n  b\n" * 100_000,
    "deep.yaml": "[" * 1_000_000,
    "deep.json": "[" * 1_000_000,
    "deep.toml": "a = " + "[" * 1_000_000,
    "dotted.toml": "a." * 500_000 + "a = 1",
    "inline.toml": "a = {" + "a." * 500_000 + "a = 1}",
    "wide.json": "[" + "1," * 1_500_000 + "1]",
    "digits.toml": "name = 0x" + "9" * 100_000,
    "large.json": " " * 5_000_000,
}


def test_a_file_that_would_grow_without_end_is_refused(tmp_path):
    """In a process whose memory is capped."""
    for name, text in BOMBS.items():
        (tmp_path / name).write_text(text)
    script = (
        "import resource, sys, cuefarm\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (500 << 20,) * 2)\n"
        "for name in sys.argv[1:]:\n"
        "    try: cuefarm.read_job_file(name)\n"
        "    except cuefarm.InvalidInput as error: print(str(error)[:200])"
    )
    refusals = subprocess.check_output(
        [sys.executable, "-c", script, *BOMBS, "/dev/zero"],
        cwd=tmp_path,
        text=True,
    )
    assert [line.split()[0].strip(",:") for line in refusals.splitlines()] == [*BOMBS, "/dev/zero"]
