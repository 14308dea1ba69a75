"""Templates of Open Job Description on a farm, beside the format's reference runner."""

import secrets
import subprocess
import sys

import pytest

import cuefarm
from tests.support.studio import Studio
from tests.support.templates import environment, save, script, space, step
from tests.support.waiting import is_alive, number_in, until

OUT = "'{{Param.Out}}'"
WHOLE = {"amounts": [{"name": "amount.worker.vcpu", "min": 2}]}
"""All of the host, so that the step has one session."""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Studio(tmp_path_factory.mktemp("openjd")) as studio:
        studio.agent = studio.add_agent(
            "a", "--cores", "2", "--map-path", rf"Z:\show={studio.folder}"
        )
        yield studio


def submit(studio, path, retries=0, **parameters):
    job = cuefarm.read_job_file(path, parameters=parameters)
    job.paused = True
    submitted = studio.farm.submit(job)
    submitted.edit(retries=retries)
    submitted.resume()
    return submitted


def files_in(folder):
    return {each.name: each.read_text() for each in folder.iterdir()}


def test_a_template_writes_what_it_writes_under_the_reference_runner(host, tmp_path):
    task = "{{Task.Param.Frame}}.{{Task.Param.Eye}}.{{Task.Param.Gain}}"
    plain = "{frame} #IFRAME# $HOME é {{Param.Title}}"
    said = {"command": "sh", "args": ["-c", f'printf %s "$0" > {OUT}/plain', plain]}
    chunked = {"defaultTaskCount": 4, "rangeConstraint": "NONCONTIGUOUS"}
    enter = 'echo "openjd_env: FOUND=$SET x"; echo openjd_unset_env: GONE; echo kept > left'
    path = save(
        tmp_path / "template.yaml",
        step("Join", f"cat {OUT}/task.* > {OUT}/joined", dependencies=[{"dependsOn": "Render"}]),
        step(
            "Render",
            f'echo "$FOUND/${{GONE-unset}}/$OWN/$(cat left)" > {OUT}/"task.{task}"',
            parameterSpace=space(
                "Frame * (Eye, Gain)",
                Frame=("INT", "1-{{Param.Last}}:2"),
                Eye=("STRING", ["L", "far R"]),
                Gain=("FLOAT", [0.5, "1.0"]),
            ),
            stepEnvironments=[environment("Step", variables={"OWN": "{{Param.Title}}"})],
        ),
        step(
            "Chunks",
            f"touch {OUT}/chunk.{{{{Task.Param.F}}}}",
            parameterSpace=space(F=("CHUNK[INT]", "1-7,20-24:2", chunked)),
        ),
        {"name": "Plain", "script": {"actions": {"onRun": said}}},
        extensions=["TASK_CHUNKING"],
        parameterDefinitions=[
            {"name": "Last", "type": "INT"},
            {"name": "Title", "type": "STRING", "default": "it's"},
        ],
        jobEnvironments=[
            {"name": "First", "variables": {"SET": "set", "GONE": "here"}},
            environment("Second", enter, f"echo $FOUND > {OUT}/exited"),
        ],
    )
    for name in ("ours", "theirs"):
        (tmp_path / name).mkdir()
    reference = [sys.executable, "-m", "openjd", "run", path, "-p", "Last=5", "-p", "Out=theirs"]
    subprocess.run(reference, cwd=tmp_path, check=True, capture_output=True)
    host.cli("submit", path, "-p", "Last=5", "-p", f"Out={tmp_path}/ours", "--wait")
    assert files_in(tmp_path / "ours") == files_in(tmp_path / "theirs")
    assert len(files_in(tmp_path / "ours")) == 12
    assert "Eye='far R' Frame=3 Gain=1.0" in host.cli("frames", "job").stdout


def test_environments_are_entered_once_for_many_tasks_and_their_servers_live(host, tmp_path):
    def noted(name):
        return [f"echo {what} {name} >> {OUT}/order" for what in ("enter", "exit")]

    serve = f"sleep 1000 > /dev/null 2>&1 & echo $! > {OUT}/pid; echo openjd_env: SERVER=$!"
    fields = {"parameterSpace": space(F=("INT", "11-13")), "hostRequirements": WHOLE}
    fields["stepEnvironments"] = [environment("S", *noted("step")), environment("Server", serve)]
    render = step(text=f"kill -0 $SERVER; echo task $CUE_IFRAME >> {OUT}/order", **fields)
    path = save(tmp_path / "t.yaml", render, jobEnvironments=[environment("J", *noted("job"))])
    assert submit(host, path).wait().state == "succeeded"
    assert (tmp_path / "order").read_text().splitlines() == [
        *("enter job", "enter step", "task 11", "task 12", "task 13", "exit step", "exit job")
    ]
    assert not is_alive(number_in(tmp_path / "pid"))


def test_a_task_shows_its_progress_outlives_its_agent_and_is_told_of_a_kill(host, tmp_path):
    text = f"""
        trap 'echo told >> {OUT[1:-1]}/order; exit 1' TERM
        echo openjd_progress: 42.5; echo 'openjd_status: Loading é'
        while true; do sleep 0.05; done
    """
    notice = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 30}
    render = {"name": "R", "script": script(text, cancelation=notice)}
    render["parameterSpace"] = space(Eye=("STRING", ["L"]))
    leave = environment("E", leave=f"echo exit >> {OUT}/order")
    job = submit(host, save(tmp_path / "t.yaml", render, jobEnvironments=[leave]))
    until(lambda: (job.frames()[0].progress, job.frames()[0].status) == (0.425, "Loading é"))
    host.agent.kill()
    host.agent.start()
    job.kill()
    assert job.wait().state == "killed"
    assert (tmp_path / "order").read_text() == "told\nexit\n"
    assert [(each.parameters, each.status) for each in job.attempts()] == [
        ({"Eye": "L"}, "Loading é")
    ]


def test_each_kind_of_failure_has_its_cause_and_exits_the_environments(host, tmp_path):
    broken = environment("Broken", "echo openjd_fail: no licence; exit 3", f"touch {OUT}/exited")
    path = save(
        tmp_path / "t.yaml",
        step("says", "echo openjd_fail: no camera; echo bye; exit 7"),
        {"name": "slow", "script": script("sleep 1000", timeout=1)},
        {"name": "lost", "script": {"actions": {"onRun": {"command": "no-such-renderer"}}}},
        step("enter", f"touch {OUT}/ran", stepEnvironments=[broken]),
    )
    job = submit(host, path)
    assert job.wait().state == "failed"
    causes = {each.layer: (each.exit_code, each.cause) for each in job.failures()}
    assert causes["says"] == (7, "Error: The task failed: no camera")
    assert "timeout" in causes["slow"][1]
    assert "no-such-renderer" in causes["lost"][1]
    assert causes["enter"] == (3, "its setup exited with code 3")
    assert "Entering Broken failed: no licence" in "".join(job.log(layer="enter"))
    assert ((tmp_path / "exited").exists(), (tmp_path / "ran").exists()) == (True, False)


def test_a_hosts_path_map_reaches_parameters_and_the_rules_file(host, tmp_path):
    text = r"""
        printf '%s\n' '{{RawParam.Out}}' '{{Task.Param.In}}' > '{{Param.Out}}'
        grep -c destination_path {{Session.PathMappingRulesFile}} >> '{{Param.Out}}'
    """
    render = step(text=text, parameterSpace=space(In=("PATH", [r"z:\SHOW\a\b.exr"])))
    job = submit(host, save(tmp_path / "t.yaml", render), Out=r"Z:\show\mapped")
    assert job.wait().state == "succeeded"
    assert (host.folder / "mapped").read_text().splitlines() == [
        *(r"Z:\show\mapped", f"{host.folder}/a/b.exr", "1")
    ]


def test_tasks_keep_their_parameters_through_a_restart_and_a_copy(host, tmp_path):
    fields = {"parameterSpace": space(A=("INT", "5-6"), B=("STRING", ["x", "y"]))}
    render = step(text=f'touch {OUT}/"$W"{{{{Task.Param.A}}}}{{{{Task.Param.B}}}}', **fields)
    job = cuefarm.read_job_file(save(tmp_path / "t.yaml", render))
    job.paused = True
    first = host.farm.submit(job)
    first.edit(wrapper="env W=w")
    host.server.kill()
    host.server.start()
    assert first.resubmit(paused=True).frames(frames=3)[0].parameters == {"A": "6", "B": "x"}
    first.resume()
    assert first.wait().state == "succeeded"
    assert sorted(each.name for each in tmp_path.glob("w*")) == ["w5x", "w5y", "w6x", "w6y"]


def test_a_step_may_embed_more_than_one_argument_holds(host, tmp_path):
    data = secrets.token_hex(100_000) + "é" * 100_000
    render = step(text="cp {{Task.File.data}} " + f"{OUT}/copy")
    render["script"]["embeddedFiles"].append({"name": "data", "type": "TEXT", "data": data})
    assert submit(host, save(tmp_path / "t.yaml", render)).wait().state == "succeeded"
    assert (tmp_path / "copy").read_text(encoding="utf-8") == data


def test_a_card_shows_the_parameters_of_the_task_that_has_it(studio, tmp_path):
    studio.add_agent("a", "--gpus", "RTX 4090:24G")
    fields = {"hostRequirements": {"amounts": [{"name": "amount.worker.gpu", "min": 1}]}}
    render = step(text="sleep 1000", parameterSpace=space(Eye=("STRING", ["L", "R"])), **fields)
    job = submit(studio, save(tmp_path / "t.yaml", render))
    [tenant] = until(lambda: studio.farm.gpus()[0].frames)
    assert (tenant.frame, tenant.parameters) == (1, {"Eye": "L"})
    job.kill()
    assert job.wait().state == "killed"
