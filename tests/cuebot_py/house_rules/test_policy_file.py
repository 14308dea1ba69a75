"""What a policy is given, and what becomes of its changes."""

import sys
import textwrap
from dataclasses import replace

import pytest

import cuefarm
from cuebot_py.house_rules.messages import Accepted, Edit, Failed, Submission, described
from cuebot_py.house_rules.policy_file import PolicyFile
from cuebot_py.house_rules.views import JobView, result_of
from cuefarm.authoring.dependency import Dependency
from cuefarm.authoring.job import job_spec
from cuefarm.model.fields import JOB, LAYER
from cuefarm.model.needs import Needs
from cuefarm.model.spec import DependencySpec
from tests.support.templates import save, step

SERVICES = {"big": Needs(memory_mib=65536, gpus=2, tags=("houdini",))}
EVERY_LAYER_FIELD = {
    "name": "all",
    "command": "echo {start} {end}",
    "frames": "1-9x2",
    "chunk": 2,
    "cores": 0.5,
    "memory": "1537M",
    "gpus": 2,
    "gpu_share": 0.25,
    "gpu_memory": "20G",
    "gpu_model": ["*A100*"],
    "gpu_link": "nvlink",
    "service": "big",
    "units": 2,
    "tags": ["a|b"],
    "pool": "night",
    "limits": ["nuke"],
    "retries": 0,
    "timeout": "90m",
    "log_timeout": "61s",
    "on_lost": "hold",
    "parkable": False,
    "outputs": ["/o.{frame}"],
    "check_outputs": True,
    "fresh_outputs": True,
    "check_pictures": "warn",
    "skip_existing": True,
    "progress_pattern": r"(\d+)%",
    "fail_pattern": "^E",
    "setup": ["up"],
    "teardown": ["down"],
    "wrapper": ["env", "A=b c"],
    "sequential": True,
    "follow_retries": True,
    "order": "reverse",
    "env": {"A": "b"},
}
JOB_FIELDS = {
    "show": "film",
    "shot": "s1",
    "priority": 7,
    "paused": True,
    "start_at": "2030-01-05 09:00",
    "env": {"B": "c"},
    "metadata": {"k": "v"},
    "notify": ["lighting"],
    "cwd": "/show",
    "user": "bob",
    "max_cores": 1.5,
    "max_gpus": 3,
    "rush": True,
    "auto_eat": True,
}


def spec_of(**layer):
    job = cuefarm.Job("job", user="ann")
    job.add_layer("main", ["echo", "{frame}"], **layer)
    return job_spec(job)


@pytest.fixture
def policy(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def load(body, signature="submit(job, user)"):
        text = f"import cuefarm, enum\ndef {signature}:\n{textwrap.indent(body, '    ')}\n"
        (tmp_path / "site.py").write_text(text)
        file = PolicyFile(tmp_path / "site.py")
        assert file.load() == Accepted()
        return file

    return load


def test_every_field_reads_as_it_was_given_and_can_be_set_to_that():
    full = cuefarm.Job("full", **JOB_FIELDS)
    full.add_layer(**EVERY_LAYER_FIELD)
    given, blank = JobView(job_spec(full), {}, False), JobView(spec_of(), {}, False)
    for key, value in EVERY_LAYER_FIELD.items():
        assert repr(getattr(given.layers[0], key)) == repr(value)
    for source, target, keys in (
        (given, blank, JOB.keys() - {"after", "layers"}),
        (given.layers[0], blank.layers[0], [k for k in LAYER if k not in ("after", "sweep")]),
    ):
        for key in keys:
            setattr(target, key, getattr(source, key))
    assert result_of(blank)[0] == job_spec(full)
    assert result_of(given) == (job_spec(full), ())


def test_a_service_shows_through_and_amounts_compare(policy):
    rules = policy(
        "[layer] = job.layers\n"
        "assert (layer.gpus, layer.tags, layer.frame_count) == (2, ['houdini'], 50)\n"
        "assert '9G' < layer.memory == '65536M' and layer.timeout > '45m' and layer.cores > 999\n"
        "layer.memory = min(layer.memory, '100G')"
    )
    spec = spec_of(service="big", frames="1-100x2", timeout="2h", cores="all")
    assert rules.answer(Submission(spec, "ann", SERVICES)) == Accepted()


def test_changes_are_described_without_the_environments_values(policy):
    rules = policy(
        "job.env['KEY'] = 'secret'; job.metadata['n'] = 5\n"
        "job.show = enum.StrEnum('Show', 'film').film\n"
        "job.layers[0].tags.append('x'); job.layers[0].gpus = 0"
    )
    reply = rules.answer(Submission(spec := spec_of(gpu_memory="8G"), "ann", {}))
    layer = replace(spec.layers[0], tags=("x",), gpus=0, gpu_memory_mib=None)
    new = {"env": {"KEY": "secret"}, "metadata": {"n": "5"}, "show": "film", "layers": (layer,)}
    assert (reply.job, type(reply.job.show)) == (replace(spec, **new), str)
    assert "env KEY; metadata n to '5'; gpus from 1 to 0 in layer 'main'" in described(
        reply.changes
    )
    assert "secret" not in described(reply.changes)


def test_dependencies_follow_layers_that_swap_names(policy):
    job = cuefarm.Job("job", user="ann")
    first = job.add_layer("a", "true")
    job.add_layer(
        "b", "true", after=[first, Dependency(DependencySpec(on_job="other", on_layer="a"))]
    )
    rules = policy("job.layers[0].name, job.layers[1].name = 'b', 'a'")
    new = rules.answer(Submission(job_spec(job), "ann", {})).job
    pairs = [(rule.layer, rule.on_job, rule.on_layer) for rule in new.dependencies]
    assert pairs == [("a", None, "b"), ("a", "other", "a")]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("job.prioirty = 1", "line 3: a job has no field 'prioirty'. Did you mean 'priority'?"),
        ("job.layers[0].memory = 16", "line 3: memory 16 has no unit"),
        ("job.layers[0].retries = -1", "retries -1 must be"),
        ("job.layers = []", "layers can only be read"),
        ("job.cwd = 'here'", "not a full path"),
        ("job.name = None", "name"),
        ("return False", "returned a bool"),
        ("raise SystemExit('password')", "line 3: it raised SystemExit"),
    ],
)
def test_a_slip_is_the_policys_fault(policy, body, words):
    reply = policy(body).answer(Submission(spec_of(), "ann", {}))
    assert isinstance(reply, Failed)
    assert words in reply.summary
    assert "password" not in reply.summary


def test_an_edit_comes_as_values_and_what_is_left_alone_stays_as_typed(policy):
    def answer(body, **edits):
        return policy(body, "edit(job, changes, user)").answer(
            Edit(spec_of(), "ann", "main", edits)
        )

    reply = answer(
        "assert changes == dict(memory='64G', gpus=0.5, tags=['a'], pool=None, retries=9)\n"
        "assert changes.layer == 'main' and changes['memory'] > '8G'\n"
        "changes['tags'].append('b'); changes['timeout'] = '1h'; del changes['retries']",
        memory="64 gb",
        gpus="1/2",
        tags="a",
        pool="none",
        retries="9",
    )
    kept = {"memory": "64 gb", "gpus": "1/2", "pool": "none"}
    assert reply.edits == kept | {"tags": "a,b", "timeout": "1h"}
    assert {change.key for change in reply.changes} == {"tags", "timeout", "retries"}
    assert answer("pass", memory="lots").is_invalid
    assert "no change to rush" in answer("changes.clear()", rush="yes").message
    assert "Did you mean 'priority'" in answer("changes['prioirty'] = 1", rush="yes").summary
    assert "can only read the job's priority" in answer("job.priority = 1", rush="yes").summary
    assert "belongs to the whole job" in answer("changes['priority'] = 1", cores="2").summary


@pytest.mark.parametrize("key", ["command", "frames"])
def test_a_policy_cannot_set_what_a_template_decides(policy, tmp_path, key):
    spec = job_spec(cuefarm.read_job_file(save(tmp_path / "t.yaml", step())))
    reply = policy(f"job.layers[0].{key} = '5'").answer(Submission(spec, "ann", {}))
    assert isinstance(reply, Failed)
    assert f"line 3: {key} is decided by the step's template" in reply.summary
