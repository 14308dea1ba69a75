"""What people type at a shell, in any locale."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need_program

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
JOB = """
name: Été 夜
cwd: {folder}
env: {{WHO: Zoë}}
layers:
  - name: свет
    command: echo "$WHO $CUE_JOB $PWD" | tee "képek {{frame}}.txt"
    outputs: képek {{frame}}.txt
    check_outputs: yes
"""


def test_other_scripts_arrive_intact_when_client_and_agent_speak_ascii(studio):
    studio.add_agent(env=ASCII)
    (folder := studio.folder / "plan à 渡辺").mkdir()
    (folder / "tâche.yaml").write_text(JOB.format(folder=folder), encoding="utf-16")
    studio.cli("submit", folder / "tâche.yaml", "--wait", env=ASCII)
    assert (folder / "képek 1.txt").read_text() == f"Zoë Été 夜 {folder}\n"
    assert "Zoë Été 夜" in studio.cli("logs", "Été 夜", "--layer", "свет", env=ASCII).stdout
    studio.cli("run", "--wait", "--cwd", folder, "--", "touch", "naïve", env=ASCII)
    script = (
        "import cuefarm, sys; job = cuefarm.Job('j'); job.add_layer('a', ['touch', sys.argv[1]]);"
        "cuefarm.connect().submit(job).wait()"
    )
    subprocess.run([sys.executable, "-c", script, "ñ"], cwd=folder, env=studio.env | ASCII)
    assert {"naïve", "ñ"} <= {path.name for path in folder.iterdir()}


def test_a_command_that_never_mentions_the_frame_is_submitted_with_a_warning(shared):
    done = shared.cli("run", "--frames", "1 \u2013 2", "--wait", "--", "true")
    assert done.stderr.startswith("Layer 'main' has 2 frames, but its command never mentions")


@pytest.mark.parametrize(
    ("typed", "stray"),
    [
        ("run --frames 1001, 1002 -- true", "1002"),
        ("run --frames 1 - 100 true", "-"),
        ("run --tags a, b -- true", "b"),
        ("run \u2013frames 1-10 true", "\u2013frames"),
        (f"blender {__file__} two.blend", "two.blend"),
    ],
)
def test_a_slip_among_the_options_does_not_become_the_command(shared, typed, stray):
    assert f"{stray!r} is no option" in shared.cli(*typed.split(), status=2).stderr


def test_ranges_that_are_given_twice_add_up(shared):
    shared.cli("run", "--name", "twice", "--frames", "1-2", "--frames", "9", "echo", "{frame}")
    assert [each.frame for each in shared.farm.job("twice").frames()] == [1, 2, 9]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("pool: gpuu", "no pool 'gpuu'"),
        ("service: gpuu", "no service 'gpuu'"),
        ("limits: [gpuu]", "no limit 'gpuu'"),
        ("after: [{job: gpuu}]", "no job 'gpuu'"),
        ("after: [b]", "cycle"),
    ],
)
def test_what_only_the_farm_can_tell_is_given_its_line_too(shared, tmp_path, line, problem):
    (path := tmp_path / "job.yaml").write_text(
        f"name: gpuu\nlayers:\n- name: a\n  command: x\n  {line}\n"
        "- {name: b, command: x, after: a}"
    )
    said = shared.cli("submit", path, status=2 if problem == "cycle" else 1).stderr
    assert re.match(f"cuefarm: {path}, line 5: .*{problem}", said)


@pytest.mark.parametrize(
    ("lines", "status", "problem"),
    [
        ("chunk: 1\n  cores: 1\n  pool: defaul", 1, "no pool 'defaul'"),
        ("limits:\n  - aaa\n  - aab", 1, "no limit 'aab'"),
        ("after:\n  - job: awaited\n    layer: lacking", 1, "no layer 'lacking'"),
        ("after:\n  - first\n  - last", 2, "cycle"),
        ("chunk: 1\n  service: part\n  units: 3", 2, "3 units make 1.2 cards"),
    ],
)
def test_the_line_is_that_of_the_very_value_at_fault(shared, tmp_path, lines, status, problem):
    shared.submit(["true"], name="awaited").wait(60)
    shared.farm.limit("aaa").set(seats=1)
    shared.farm.service("part").set(gpus=0.4)
    (path := tmp_path / "job.yaml").write_text(
        "name: j\nlayers:\n- {name: first, command: x, pool: default, after: none}\n"
        f"- name: a\n  command: x\n  {lines}\n- {{name: last, command: x, after: a}}"
    )
    said = shared.cli("submit", path, status=status).stderr
    assert re.match(f"cuefarm: {path}, line 8: .*{problem}", said)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ble", "blender blender-addon"),
        ("run --gpu-me", "--gpu-memory"),
        ("host dr", "drain"),
        ("host lock ''", "a"),
        ("why ligh", "lighting"),
        ("retry lighting --layer m", "main"),
        ("retry nothing --layer m", ""),
        ("nonsense --x", ""),
        ("run --pool d", "default"),
        ("why my", "'my shot'"),
    ],
)
def test_bash_completes_commands_options_and_names(shared, typed, offered):
    shared.submit(["true"], name="lighting").wait(60)
    shared.submit(["true"], name="my shot").wait(60)
    script = f"""
        eval "$(cuefarm completion bash)"
        COMP_WORDS=(cuefarm {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _cuefarm_completion cuefarm; echo "${{COMPREPLY[@]}}"
    """
    env = shared.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run([need_program("bash"), "-c", script], env=env, capture_output=True)
    assert (done.stdout.decode().strip(), done.stderr) == (offered, b"")


@pytest.mark.parametrize(
    ("shell", "script", "printed"),
    [
        ("zsh", 'eval "$(cuefarm completion zsh)"; echo $_comps[cuefarm]', "_cuefarm_completion"),
        ("fish", "cuefarm completion fish | source; complete -C 'cuefarm ble'", "blender"),
    ],
)
def test_other_shells_take_the_script_with_no_settings_of_their_own(
    shell, script, printed, tmp_path
):
    env = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run([need_program(shell), "-c", script], env=env, capture_output=True)
    assert (done.stdout.decode().split()[:1], done.stderr) == ([printed], b"")
