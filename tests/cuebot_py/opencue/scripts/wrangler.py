"""A studio's pycue script. Frames end when their `open` file appears, with what it holds."""

import getpass
import sys
from pathlib import Path

import grpc
import opencue
from checks import raises, until
from opencue import api
from opencue_proto import depend_pb2, job_pb2

FOLDER = Path(sys.argv[1])
WAIT = f"f={FOLDER}/open.#FRAME#; until [ -s $f ]; do sleep 0.05; done; exit $(cat $f)"
SPEC = f"""<spec><show>film</show><shot>s01</shot><user>{getpass.getuser()}</user>
<job name="{{}}"><paused>True</paused><maxretries>0</maxretries><layers>
<layer name="beauty" type="Render"><cmd>{WAIT}</cmd><range>1-4</range><chunk>1</chunk></layer>
<layer name="comp" type="Render"><cmd>true</cmd><range>1-600</range><chunk>1</chunk>
<tags>nuke</tags></layer></layers></job></spec>"""


def states():
    return [job_pb2.FrameState.Name(f.data.state) for f in job.getFrames(layer=["beauty"])]


[job] = api.launchSpecAndWait(SPEC.format("first"))
[other] = map(api.findJob, api.launchSpec(SPEC.format("second")))
assert raises(opencue.CueException, lambda: api.launchSpec(SPEC.format("first")), "already pending")
assert raises(opencue.EntityNotFoundException, lambda: api.findJob("nothing"), "nothing")
assert raises(grpc.RpcError, lambda: job.setMaxCores(-1), "max_cores")

assert api.getJobNames(regex=["f.rst$"], show=["film"]) == [job.name()]
assert [each.name() for each in api.getJobs(substr=["s01"])] == [job.name(), other.name()]
assert api.getJobs(user=["nobody"]) == []
assert raises(opencue.CueException, lambda: api.getJobs(regex=["("]), "regular expression")
assert [each.name() for each in job.getFrames(limit=3)] == [
    "0001-beauty",
    "0001-comp",
    "0002-beauty",
]
assert (len(job.getFrames()), len(job.getFrames(page=2))) == (500, 104)
assert [each.number() for each in job.getFrames(layer=["comp"], range="7-11x2")] == [7, 9, 11]

job.setPriority(70)
job.setMaxGpus(3)
beauty = api.findLayer(job.name(), "beauty")
beauty.setMinCores(250)
beauty.setMinMemory(2 * 1024 * 1024)
beauty.setMinGpuMemory(1024 * 1024)
beauty.setTags(["rtx", "ada"])
edited, found = api.getLayer(beauty.id()).data, api.getJob(job.id()).data
assert (found.priority, found.max_gpus, found.is_paused) == (70, 3, True)
assert (edited.min_cores, edited.min_memory, edited.min_gpus) == (2.5, 2 * 1024 * 1024, 1)
for _ in range(2):
    beauty.registerOutputPath("/show/a.#.exr")
assert list(beauty.getOutputPaths()) == ["/show/a.#.exr"]
job.addComment("Rush", "For dailies")
assert [(c.data.subject, c.data.message) for c in job.getComments()] == [("Rush", "For dailies")]

depend = other.createDependencyOnJob(job)
assert (depend.data.type, depend.data.depend_on_job) == (depend_pb2.JOB_ON_JOB, job.name())
assert [each.id() for each in job.getWhatDependsOnThis()] == [depend.id()]
assert api.getJob(other.id()).data.job_stats.depend_frames == 604
depend.satisfy()
assert api.getJob(other.id()).data.job_stats.waiting_frames == 604
other.kill()
assert not api.isJobPending(other.name())

host = api.findHost("a")
host.addTags(["ada"])
job.resume()
until(lambda: states() == ["RUNNING", "RUNNING", "WAITING", "WAITING"])
assert [(p.data.name, p.data.frame_name) for p in host.getProcs()] == [
    ("a/2.50/1", "0001-beauty"),
    ("a/2.50/1", "0002-beauty"),
]
assert api.findHost("a").data.idle_gpus == 0
(FOLDER / "open.0001-beauty").write_text("3")
(FOLDER / "open.0003-beauty").write_text("0")
until(lambda: states() == ["DEAD", "RUNNING", "SUCCEEDED", "RUNNING"])
frame = api.findFrame(job.name(), "beauty", 1)
assert (frame.data.exit_status, frame.data.last_resource) == (3, "a/2.50/1")

job.killFrames(layer=["beauty"], range="2")
api.findFrame(job.name(), "beauty", 4).eat()
job.eatFrames(layer=["comp"])
until(lambda: states() == ["DEAD", "DEAD", "SUCCEEDED", "EATEN"])
assert api.isJobPending(job.name())
(FOLDER / "open.0001-beauty").write_text("0")
frame.retry()
until(lambda: states()[0] == "SUCCEEDED")
assert api.getFrame(frame.id()).data.retry_count == 1
job.kill()
assert api.getJobs() == []
assert len(api.getJobs(include_finished=True)) == 2

assert api.createLimit("nuke", 5).data.max_value == api.findLimit("nuke").data.max_value == 5
assert [each.name() for each in api.getShows()] == ["film"]
assert [(a.name(), a.data.stats.gpus) for a in api.getAllocations()] == [("local.general", 2)]
