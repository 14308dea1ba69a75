import pytest

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.authoring.mistakes import mistakes_in, unknown_attributes
from cuefarm.cli.submit import run


def mistakes(command="true", layers=1, **fields):
    job = cuefarm.Job("job")
    for number in range(layers):
        job.add_layer(f"l{number}", command, **fields)
    return mistakes_in(job_spec(job))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("source env.sh; render", "Write `. ./env.sh`, or run it with `bash -c`"),
        ("cd shot &&\n  source env.sh", "`source`"),
        ("if true; then A=1 source env.sh; fi", "`source`"),
        ("(source env.sh; source more.sh)", "`source`"),
        ("nice sh -c 'source env.sh'", "`source`"),
        (["sh", "-ec", "source env.sh"], "`source`"),
        ("false | tee log", "bash -o pipefail -c"),
        ("false | tail -n 20", "ends in `tail`"),
        ("false | sudo stdbuf -oL tee log", "ends in `tee`"),
        ("render 2>&1|/usr/bin/tee -a $(date +%F).log; true", "ends in `tee`"),
        ("render |\n cat > log", "ends in `cat`"),
        ("(render; render) | grep x | gzip > log.gz || exit", "ends in `gzip`"),
        ("bash -c 'render |& tee log'", "ends in `tee`"),
        ("echo x > out.txt\r\n", "CRLF"),
        ("echo x > out.txt\r", "CRLF"),
    ],
)
def test_a_script_that_would_hide_a_failure_draws_one_warning(command, words):
    [message] = mistakes(command)
    assert words in message


@pytest.mark.parametrize(
    "command",
    [
        ". ./env.sh; render --source a source",
        "echo 'a; source b' \"| tee\" \\| tee # ; source c | tee",
        "bash -c 'source env.sh; render'",
        ["bash", "-lc", "source env.sh"],
        ["echo", "source", "|", "tee", "a\r\n"],
        "python3 - <<END\nsource = a | cat\nEND",
        "render || cat log",
        "cat scene | tee copy | render",
        "case $X in js|ts) render;; esac",
        "bash -c 'render | tee log; exit ${PIPESTATUS[0]}'",
        "render | check; cat log",
        "set -o pipefail; render | tee log",
        "bash -o pipefail -c 'render | tee log'",
        "printf '50%\r100%'",
        "echo 'unclosed | tee",
        "$(" * 2000 + "a | b",
    ],
    ids=lambda command: str(command)[:40],
)
def test_a_sound_command_draws_none(command):
    assert mistakes(command) == []


def test_a_list_of_shell_lines_draws_a_warning():
    [message] = mistakes(["cd /show", "render -f {frame}"])
    assert "the command is a list, so it would look for a program named 'cd /show'" in message
    assert mistakes(["/opt/Side Effects/husk", "a b"], setup=["C:\\Program Files\\x.exe"]) == []


@pytest.mark.parametrize(
    "setup", ["export A=1", "mkdir x && cd x", "serve &\n. ./env.sh\n", "module load houdini"]
)
def test_a_setup_whose_settings_would_end_with_it_draws_a_warning(setup):
    [message] = mistakes(setup=setup)
    assert "do not reach the frames" in message
    assert mistakes(setup=f"{setup}\nserve --daemon") == []
    assert mistakes(setup=f'env >> "$CUE_ENV"; {setup}') == []


@pytest.mark.parametrize("back", ["-", ".."])
def test_a_setup_that_goes_back_to_its_folder_draws_none(back):
    assert mistakes(setup=f"cd cache && make && cd {back}") == []


def test_the_examples_of_run_draw_none():
    lines = [line for line in run.help.splitlines() if line.endswith("'")]
    assert [mistakes(line.split("'")[1]) for line in lines] == [[]]


def test_layers_with_the_same_mistake_share_a_warning():
    [message] = mistakes("a | tee log", layers=3)
    assert message.startswith("In layer 'l0' and 2 more, ")


@pytest.mark.parametrize("value", ["$PATH:/opt", "/opt:${PATH}", "${PATH:-/bin}", "%PATH%;C:"])
def test_a_variable_that_names_itself_draws_a_warning(value):
    [message] = mistakes(env={"PATH": value, "OTHER": value, "PAT": value})
    assert "env 'PATH' names itself, but nothing is filled in" in message


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("prioirty", "Did you mean 'priority'?"),
        ("after", "Give after= to Job()."),
        ("chunk", "Give chunk= to add_layer()."),
        ("ticket", "with _."),
    ],
)
def test_an_attribute_that_a_job_lacks_is_named(name, remedy):
    job = cuefarm.Job("job")
    job.priority, job._note = 1, 1
    setattr(job, name, 1)
    [message] = unknown_attributes(job)
    assert (repr(name) in message, message.endswith(remedy)) == (True, True)
