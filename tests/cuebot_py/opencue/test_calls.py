"""Calls that OpenCue's desktop clients never make, sent as CueWeb's gateway or a script would."""

import re

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory

import cuefarm
from cuebot_py.opencue.port import served_calls
from tests.cuefarm.opencue.test_job_spec import job, layer, spec
from tests.support.paths import ROOT
from tests.support.scripted_host import ScriptedHost
from tests.support.studio import Studio
from tests.support.waiting import until

PACKAGES = {"Layer": "job", "Frame": "job", "Group": "job", "Proc": "host", "RqdReport": "report"}


def caller(studio):
    """Returns a function that makes one call on the studio's port."""
    address = until(lambda: re.findall(r"served on (\S+),", studio.server.output()))[-1]

    def call(name, /, **fields):
        interface, _, method = name.partition(".")
        service = f"{PACKAGES.get(interface, interface.lower())}.{interface}Interface"
        found = descriptor_pool.Default().FindMethodByName(f"{service}.{method}")
        request, reply = map(message_factory.GetMessageClass, (found.input_type, found.output_type))
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            send = channel.unary_unary(f"/{service}/{method}")
            return reply.FromString(send(request(**fields).SerializeToString(), timeout=60))

    return call


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    options = "--opencue", "127.0.0.1:0", "--opencue-role", "wrangler"
    with Studio(tmp_path_factory.mktemp("calls"), *options) as started:
        yield started


@pytest.fixture(scope="module")
def call(studio):
    return caller(studio)


def launch(call, name, *layers, **fields):
    return call("Job.LaunchSpecAndWait", spec=spec(job(*layers, name=name), **fields)).jobs.jobs[0]


def test_an_output_path_is_stored_once_and_comes_back_as_it_was_given(studio, call):
    launched = launch(call, "outputs", layer(outputs="<output>/show/first.exr</output>"))
    [main] = call("Job.GetLayers", job=launched).layers.layers
    paths = ["/show/first.exr", "/show/a.#.exr", "/show/{frame} %04d.exr"]
    for path in paths * 2:
        call("Layer.RegisterOutputPath", layer=main, spec=path)
    assert call("Layer.GetOutputPaths", layer=main).output_paths == paths
    assert len(studio.farm.job(launched.id).history()) == 3
    with pytest.raises(grpc.RpcError, match="is empty"):
        call("Layer.RegisterOutputPath", layer=main, spec=" ")


def test_a_layer_that_checks_its_outputs_takes_no_more(studio, call):
    studio.submit(["true"], name="checked", outputs="a.exr", check_outputs=True)
    main = call("Layer.FindLayer", job="checked", layer="main").layer
    with pytest.raises(grpc.RpcError, match="could fail every frame"):
        call("Layer.RegisterOutputPath", layer=main, spec="/show/a.#.exr")


def test_a_frames_depends_are_dropped_for_that_frame_and_target_alone(studio, call):
    draft = cuefarm.Job("waiting")
    draft.add_layer("b", "true", frames="1-2", after=draft.add_layer("a", "true"))
    submitted = studio.farm.submit(draft)
    frame = call("Frame.FindFrame", job="waiting", layer="b", frame=1).frame
    for target, state in (("EXTERNAL", "depend"), ("INTERNAL", "waiting")):
        call("Frame.DropDepends", frame=frame, target=target)
        assert [each.state for each in submitted.frames(layer="b")] == [state, "depend"]


def test_a_limit_is_renamed_unless_an_unfinished_job_needs_it(studio, call):
    studio.farm.limit("nuek").set(seats=3, per="host")
    studio.farm.limit("taken").set(seats=1)
    needing = studio.submit(["true"], name="licensed", limits="nuek")
    with pytest.raises(grpc.RpcError, match=r"licensed.* needs"):
        call("Limit.Rename", old_name="nuek", new_name="nuke")
    needing.kill()
    with pytest.raises(grpc.RpcError, match="already"):
        call("Limit.Rename", old_name="nuek", new_name="taken")
    call("Limit.Rename", old_name="nuek", new_name="nuke")
    limits = [(each.name, each.seats, each.per) for each in studio.farm.limits()]
    assert limits == [("nuke", 3, "host"), ("taken", 1, "frame")]


def test_a_show_has_one_group_with_its_jobs_and_no_filter(call):
    launched = launch(call, "grouped", show="ads")
    show = call("Show.FindShow", name="ads").show
    [group] = call("Show.GetGroups", show=show).groups.groups
    assert (group, group.group_stats.pending_jobs) == (
        call("Show.GetRootGroup", show=show).group,
        1,
    )
    assert [each.id for each in call("Group.GetJobs", group=group).jobs.jobs] == [launched.id]
    assert not call("Show.GetFilters", show=show).filters.filters


def test_a_request_can_be_as_large_as_the_guide_says(call):
    guide = (ROOT / "docs/opencue.md").read_text()
    most = int(re.search(r"A request can be (\d+) MiB", guide)[1]) << 20
    assert call("Job.LaunchSpec", spec=spec(job(name="large")).ljust(most - 100)).names
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        call("Job.LaunchSpec", spec=spec(job(name="larger")).ljust(most))


def test_no_call_that_the_guide_denies_to_cueweb_is_served():
    section = (ROOT / "docs/opencue.md").read_text().partition("## CueWeb")[2].partition("##")[0]
    named = set(re.findall(r"`(\w+\.\w+)`", section))
    assert (len(named) > 10, named & set(served_calls())) == (True, set())


def test_a_parked_frame_is_running_and_reserves_no_core_and_no_card(studio, call):
    with ScriptedHost(studio, cores=256, memory_gib=1024, cards=[24, 24], tags=["parks"]):
        submitted = studio.submit(
            ["r", "{frame}"], name="cold", frames="1-2", cores=2, gpus=1, tags="parks"
        )
        until(lambda: submitted.info().frames["running"] == 2)
        submitted.park(frames=1)
        until(lambda: submitted.frames()[0].parked)
        of_job = call("Job.FindJob", name="cold").job.job_stats
        of_layer = call("Layer.FindLayer", job="cold", layer="main").layer.layer_stats
        for stats in (of_job, of_layer):
            assert (stats.running_frames, stats.reserved_cores, stats.reserved_gpus) == (2, 2, 1)
        procs = call("Proc.GetProcs", r={"jobs": ["cold"]}).procs.procs
        assert {each.frame_name: (each.reserved_cores, each.reserved_gpus) for each in procs} == {
            "0001-main": (0, 0),
            "0002-main": (2, 1),
        }
        frames = [call("Frame.FindFrame", job="cold", layer="main", frame=n).frame for n in (1, 2)]
        assert frames[0].state == frames[1].state
