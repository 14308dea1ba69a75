"""A file as people save or type it gives the clean file's job, or says where it is wrong."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import cuefarm
from cuefarm.authoring.file_schema import job_schema
from cuefarm.authoring.job import job_spec
from tests.support.paths import ROOT

CLEAN = {
    "name": "no",
    "shot": "010",
    "priority": 7,
    "env": {"ARTIST": "Zoë 渡辺"},
    "layers": [
        {"name": "été", "command": ["x", "{frame}"], "frames": "1-3", "gpu_memory": "1536M"},
        {
            "name": "b",
            "command": "y",
            "sequential": True,
            "after": [{"layer": "été", "when": "each_frame", "offset": -1}],
        },
    ],
}
FILES = {
    "job.json": json.dumps(CLEAN, indent=1, ensure_ascii=False),
    "job.yaml": """\
name: no
shot: 010
priority: 7
env: {ARTIST: Zoë 渡辺}
layers:
  - name: été
    command: [x, "{frame}"]
    frames: 1-3
    gpu_memory: 1536M
  - name: b
    command: y
    sequential: yes
    after: [{layer: été, when: each_frame, offset: -1}]
""",
    "job.toml": """\
name = "no"
shot = "010"
priority = 7
env.ARTIST = "Zoë 渡辺"

[[layers]]
name = "été"
command = ["x", "{frame}"]
frames = "1-3"
gpu_memory = "1536M"

[[layers]]
name = "b"
command = "y"
sequential = true
after = [{layer = "été", when = "each_frame", offset = -1}]
""",
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="job.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return job_spec(cuefarm.read_job_file(tmp_path / name))

    return read


@pytest.fixture
def layer(read):
    def layer(*lines):
        own = [] if any(line.startswith("command") for line in lines) else ["command: x {frame}"]
        return read("\n    ".join(["name: j\nlayers:\n  - name: a", *lines, *own])).layers[0]

    return layer


def clean_job():
    job = cuefarm.Job("no", shot="010", priority=7, env=CLEAN["env"])
    first = job.add_layer(**CLEAN["layers"][0])
    job.add_layer("b", "y", sequential=True, after=first.each_frame(-1))
    return job_spec(job)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "  \n\n", "\t\n"])
def test_however_it_was_saved_a_file_gives_the_job_that_python_would(
    read, name, encoding, line_end
):
    assert read(FILES[name].replace("\n", line_end), name, encoding) == clean_job()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("gpu_memory", "gpu-memory"),
        ("gpu_memory", "GPU_MEMORY"),
        ("gpu_memory", "gpuMemory"),
        ("layers", "Layers"),
        ("1536M", "1,5 gb"),
        ("1536M", " 1.5GiB "),
        ("1-3", "0001 \u2013 0003"),
        ("each_frame", "Each-Frame"),
    ],
)
def test_however_it_was_spelt_too(read, name, clean, typed):
    assert read(FILES[name].replace(clean, typed), name) == clean_job()


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("frames: 0100", "frames", "100"),
        ("frames: 1001,1002", "frames", "1001,1002"),
        ("frames: [1001, 1002]", "frames", "1001,1002"),
        ("frames: -5 - -1", "frames", "-5--1"),
        ("frames:\t1-2  #tight", "frames", "1-2"),
        ("frames:", "frames", "1"),
        ("timeout: 1:30:00", "timeout_seconds", 5400),
        ("timeout: 90m", "timeout_seconds", 5400),
        ("timeout: none", "timeout_seconds", None),
        ("pool: ~", "pool", None),
        ("cores: 1,5", "millicores", 1500),
        ("retries: 010", "retries", 10),
        ("check_pictures: no", "check_pictures", None),
        ("sweep: {a: [1,2]}", "parameters", {"a": "1"}),
        ("fail_pattern: Error # a comment", "fail_pattern", "Error"),
        ("order: Preview", "order", "preview"),
        ("tags: [no, 1.10]", "tags", ("no", "1.10")),
        ("env: {A: 010, B: null, on: }", "env", {"A": "010", "B": "null", "on": ""}),
        (
            "command: [x, {frame}, {end:04}, {{frame}}]",
            "command",
            ("x", "{frame}", "{end:04}", "{{frame}}"),
        ),
        ("command: [x, 010, no, ~, '']", "command", ("x", "010", "no", "~", "")),
        ("command: 'x -f #IFRAME#'", "command", ("x -f #IFRAME#",)),
        ("command: x -o a.####.exr  # not #IFRAME#", "command", ("x -o a.####.exr",)),
        ("command: >-\n      x {frame}\n      -y", "command", ("x {frame} -y",)),
        ("command: |-\n      x \\\n      {frame}", "command", ("x \\\n{frame}",)),
        ("command: [x,-f,{frame}]", "command", ("x", "-f", "{frame}")),
        ("command: >-\n      x \\\n       -y", "command", ("x \\\n -y",)),
        ("outputs: ~/a.exr", "outputs", (f"{Path.home()}/a.exr",)),
        ("tags: [a,b, c]", "tags", ("a", "b", "c")),
        ("frames: [1,2, 9]", "frames", "1,2,9"),
        ("frames: 1100-1001", "frames", "1100-1001"),
        ("frames: 100-1", "frames", "100-1"),
        ("memory: 1.125G", "memory_mib", 1152),
        ("command: |\n      x #IFRAME#\n      y", "command", ("x #IFRAME#\ny",)),
    ],
)
def test_yaml_makes_no_guess(layer, line, field, value):
    assert getattr(layer(line), field) == value


@pytest.mark.parametrize("name", FILES)
def test_a_file_may_be_pasted_together(read, name):
    text = FILES[name].replace("\n  ", "\n\xa0\xa0").replace("shot: ", "shot:\xa0")
    before, _, after = text.replace("priority = ", "priority\xa0=\xa0").rpartition("été")
    assert read(f"{before}e\u0301te\u0301{after}", name) == clean_job()


def test_numbers_in_json_and_toml_stay_as_typed(read):
    layers = '"layers": [{"name": 1, "command": ["x", 1.10, true]}]'
    assert read(f'{{"name": 7, {layers}}}', "a.json").layers[0].command == ("x", "1.10", "true")
    job = read("name = 1.10\n[layers]\nname = 'a'\ncommand = 'x'\ntimeout = 01:30:00", "a.toml")
    assert (job.name, job.layers[0].timeout_seconds) == ("1.10", 5400)
    assert read(FILES["job.toml"].replace('"010"', "100_020"), "a.toml").shot == "100_020"


def test_layers_can_share_fields(read):
    job = read(
        "---\n$schema: job.schema.json\nx-gpu: &gpu {gpus: 1, retries: 5}\nname: j\nlayers:\n"
        "- {<<: *gpu, name: a, command: x}\n"
        "- <<: *gpu\n  name: b\n  command: y\n  gpus: 2\n---"
    )
    assert [(each.gpus, each.retries) for each in job.layers] == [(1, 5), (2, 5)]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("command: render -f #IFRAME#", "drop #IFRAME# as a comment.*'single quotes'"),
        ("command: [render, -f, #ZFRAME#]", "drop #ZFRAME# as a comment"),
        ("command: render -o #### {frame}", "drop '####' from command"),
        ("env: {TINT: #ff0000\n      }", "drop '#ff0000' from env 'TINT'"),
        ("command: [cp, a.{frame}.exr, b]", "put a word with a token in 'quotes'"),
        ("command: echo note: hello", "reads ': ' as the end of a key"),
        ('command: "my app" -f 1', "first character misleads YAML"),
        ("command: !render x", "as a tag"),
        ("command: \u201crender x\u201d", "curly quotes"),
        ("command: 'render", "Close the quotes"),
        ("outputs: {frame}.exr", "'single quotes'"),
        ('outputs: "D:\\renders\\a.exr"', "lone backslash"),
        ("gpu_model: *A100*", "leading \\* as an alias"),
        ("gpus:1", "space after the colon"),
        ("\tgpus: 1", "Indent with spaces"),
        ("gpuss: 1", "no field 'gpuss'. Did you mean 'gpus'"),
        ("priority: 1", "It is the job's"),
        ("Name: b", "name was already given on line 3"),
        ("env: {A: 1, A: 2}", "env 'A' was already given"),
        ("env: [A=1]", "like NAME: value"),
        ("gpus: 0,1", "layer 'a': gpus '0,1' could be a list of cards"),
        ("gpus: [0, 1]", "gpus has a list where one value belongs"),
        ("memory: 16", "memory '16' has no unit"),
        ("frames: 1,001-1,100", "comma between thousands"),
        ("tags: [a b]", "tag 'a b' is not valid"),
        ("chunk: many", "chunk 'many' must be a whole number"),
        ("timeout: 1:30", "timeout '1:30' is not a duration"),
        ("after: [aa]", "layer 'aa', which the job lacks. Did you mean 'a'"),
        ("after: {layer: a, when: each}", "when 'each' is not known"),
        ("after: {layer: a, frame: 1,2}", "a comma ends a value"),
        ("env: {LICENCE: 5053@a,5053@b}", "'5053@b' has no value"),
        ("env: {OCIO:/a/b}", "a colon needs a space"),
        ("env: {gpus: 1}", "gpus is a field, but stands inside env"),
        ("command: [x, --size=1920,1080]", "split '--size=1920,1080'"),
        ("command: [x,--cards,0,1]", "split '0,1'"),
        ('command: [x -f "{frame}"]', "Part the words with commas"),
        ('command: x -label "take # 2"', "drop '# 2\"' from command"),
        ('command: "x -o D:\\temp"', "lone backslash"),
        ('env: {A: "a\\beauty"}', "lone backslash"),
        ("command: x\xa0{frame}", "no-break space"),
        ("frames: #1001-1100", "drop '#1001-1100' from frames"),
        ("frames: [1,001-1,100]", "comma between thousands"),
        ("frames: 1001 -- 1100", "Write 1001-1100"),
        ("frames: 1001-10", "Write 1001-1010"),
        ("memory: 16.384 MB", "point between thousands"),
        ("timeout: 3.600 s", "point between thousands"),
        ("chunk: none", "must be a whole number"),
        ("env: {PATH: '$PATH:/opt'}", "'PATH' names itself"),
        ("outputs: a.exr, b.exr", "several paths"),
        ("platform: windows", "Did you mean 'os'"),
        ("ram: 1G", "Did you mean 'memory'"),
        ("outputs: a.####.exr", "Write {frame:04}"),
        ("outputs: a.%04d.exr", "Write {frame:04}"),
        ("after: {layer: a, frame: x,\n      frames: 1}", "'x' is not a range"),
    ],
)
def test_a_trap_is_refused_with_its_line_and_the_remedy(layer, line, problem):
    with pytest.raises(cuefarm.InvalidInput, match=f"job.yaml, line 5: .*{problem}"):
        layer("retries: '1'", line)


@pytest.mark.parametrize(
    ("lines", "remedy"),
    [
        (["command:", "  setup", "  render {frame}"], r"`key: \|` above a script"),
        (["command: >", "  render \\", "  -f {frame}"], "no backslash"),
        (["command: >", "  render", "    -f {frame}"], "Line it up"),
        (["chunk: 1", "command: 'setup", "  render'"], "above a script"),
        (["chunk: 1", f"command: {'long ' * 20}", "  gpus:1"], "space after the colon"),
        (["frames:", "  -1001", "  -1002"], "a dash and a space"),
    ],
)
def test_lines_that_yaml_would_join_or_part_by_surprise_are_refused(layer, lines, remedy):
    with pytest.raises(cuefarm.InvalidInput, match=f"line 6: YAML would .*{remedy}"):
        layer(*lines)


@pytest.mark.parametrize("style", [None, "'", '"', ">", "|"])
@pytest.mark.parametrize("command", ["render -x " * 40 + "end", "a 'b' " * 40 + "\nc é \\\nd"])
def test_the_lines_that_a_program_wraps_are_joined(read, style, command):
    job = {"name": "j", "layers": [{"name": "a", "command": command}]}
    assert read(yaml.safe_dump(job, default_style=style)).layers[0].command == (command,)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("clean", "typed", "problem"),
    [
        ("1536M", "lots", "gpu_memory 'lots' is not a size"),
        ("sequential", "sequental", "Did you mean 'sequential'"),
        ("gpu_memory", "Frames", "frames was already given on line"),
        ("each_frame", "every", "when 'every'"),
        ("priority", "gpus", "It is a layer's"),
        ("010", "0/1", "shot '0/1' holds"),
    ],
)
def test_each_format_names_the_line(read, name, clean, typed, problem):
    line = FILES[name].partition(clean)[0].count("\n") + 1
    with pytest.raises(cuefarm.InvalidInput, match=f"{name}, line {line}: .*{problem}"):
        read(FILES[name].replace(clean, typed), name)


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("a.yaml", "", "a.yaml: the job needs its name"),
        ("a.yaml", "name: j\nlayers:\n- name: a", "line 3: a layer needs its command"),
        ("a.yaml", "name: a\n---\nname: b", "line 3: a second document"),
        ("a.yaml", "name: j\n\nshow: \x07", "line 3: it holds the character"),
        ("a.yaml", "name: Shot #12", "line 1: YAML would drop '#12' from name"),
        ("a.yaml", "name: j\nlayers:\n  a: {command: x}", "line 3: .* Begin each layer with"),
        ("a.yaml", "name: j\ncwd: $HOME\nlayers: {name: a, command: x}", "line 2: .* variable"),
        ("a.toml", "name = 'j'\n[layers]\ntags = ['chunk']\nchunk = 'x'", "line 4: chunk"),
        ("a.toml", "```toml\nname = 'j'\n```", "line 1: it begins with Markdown's"),
        ("a.yaml", "- name: a", "line 1: the job must be a mapping"),
        ("a.json", '{"name": "a",\n"name": "b"}', "line 2: name was already given on line 1"),
        ("a.json", '{"name": "a",\n}', "no last comma"),
        ("a.json", '{\n"cwd": "C:\\shots"}', "line 2: .* backslash"),
        ("a.toml", 'name = "a"\nname = "b"\n', "line 2: .* given twice"),
        ("a.toml", 'name = "a"\nshot = 010\n', "line 2: .* padded numbers need the quotes"),
    ],
)
def test_a_file_that_is_no_job_is_refused(read, name, text, problem):
    with pytest.raises(cuefarm.InvalidInput, match=problem):
        read(text, name)


def test_the_line_comes_from_an_errors_field_and_not_from_its_words(layer, monkeypatch):
    def reworded(field, problem):
        return cuefarm.InvalidInput("retries and other words.", field=field)

    monkeypatch.setattr("cuefarm.values.units.invalid", reworded)
    with pytest.raises(cuefarm.InvalidInput, match="line 5: layer 'a': retries and") as caught:
        layer("retries: 1", "memory: 16")
    assert (caught.value.field, caught.value.layer) == ("memory", "a")


def test_a_legacy_code_page_is_not_guessed_at(read):
    with pytest.raises(cuefarm.InvalidInput, match=r"line 2: .* Save it as UTF-8"):
        read("name: j\nshow: été", encoding="cp1252")


def test_several_frames_of_a_command_that_never_mentions_one_get_a_warning(layer, recwarn):
    for command in ("x {frame}", "x {frames}", "x $CUE_IFRAME", "'x #IFRAME#'"):
        layer("frames: 1-5", f"command: {command}")
    layer("frames: 7", "command: x")
    assert not recwarn
    with pytest.warns(cuefarm.NoFrameWarning, match="'a' has 5 frames, but its command never"):
        layer("frames: 1-5", "command: x {gpus} {Frame} $F")


def test_the_published_schema_passes_clean_files_and_marks_slips():
    schema = json.loads((ROOT / "docs/job.schema.json").read_text())
    assert schema == job_schema(), "Run: cuefarm schema > docs/job.schema.json"
    jsonschema.validate(CLEAN, schema)
    for slip in (
        "gpuss: 1",
        "chunk: many",
        "order: up",
        "after: [{lair: a}]",
        "command: []",
        "memory: 16",
    ):
        wrong = CLEAN | {"layers": [CLEAN["layers"][0] | yaml.safe_load(slip)]}
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)


@pytest.mark.parametrize(
    ("line", "warning", "field", "values"),
    [
        ("fail_pattern: Error #fatal", "line 5: .* drop '#fatal'", "fail_pattern", ["Error"]),
        (
            "sweep: {a: [1,2, 3]}\n    env: {A: '{a}'}",
            "'1,2' is taken for two",
            "env",
            [{"A": n} for n in "123"],
        ),
    ],
)
def test_what_a_release_may_have_read_rightly_draws_only_a_warning(
    tmp_path, line, warning, field, values
):
    (path := tmp_path / "a.yaml").write_text(
        f"name: j\nlayers:\n  - name: a\n    command: x\n    {line}\n"
    )
    with pytest.warns(cuefarm.MistakeWarning, match=warning):
        layers = job_spec(cuefarm.read_job_file(path)).layers
    assert [getattr(layer, field) for layer in layers] == values
