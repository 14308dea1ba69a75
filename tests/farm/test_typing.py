"""What people type at a shell, in any locale."""

import os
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
    ("typed", "offered"),
    [
        ("ble", "blender"),
        ("run --gpu-me", "--gpu-memory"),
        ("host dr", "drain"),
        ("host lock ''", "a"),
        ("why ligh", "lighting"),
        ("retry lighting --layer m", "main"),
        ("retry nothing --layer m", ""),
        ("nonsense --x", ""),
    ],
)
def test_bash_completes_commands_options_and_names(shared, typed, offered):
    shared.submit(["true"], name="lighting").wait(60)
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
