"""What CueGUI's menus call, through pycue, on a job whose `beauty` frames run until killed."""

import sys

import grpc
import opencue
from checks import raises, until
from opencue import api
from opencue_proto import host_pb2, job_pb2, service_pb2

job, host = api.findJob(sys.argv[1]), api.findHost("a")
beauty, comp = job.getLayers()


def order():
    return [frame.number() for frame in comp.getFrames()]


def state(layer, number):
    return job_pb2.FrameState.Name(api.findFrame(job.name(), layer, number).data.state)


comp.staggerFrames("1-7", 4)
assert order() == [1, 5, 3, 7, 2, 4, 6, 8]
comp.reorderFrames("7-8", job_pb2.FIRST)
assert order() == [7, 8, 1, 5, 3, 2, 4, 6]
comp.reorderFrames("1,7", job_pb2.LAST)
assert order() == [8, 5, 3, 2, 4, 6, 1, 7]
job.reorderFrames("5-7", job_pb2.REVERSE)
assert order() == [8, 7, 3, 2, 4, 6, 1, 5]
assert raises(grpc.RpcError, lambda: comp.staggerFrames("90-99", 2), "has no frame")
beauty.setDispatchOrder(3)
assert [frame.name() for frame in job.getFrames(limit=2)] == ["0008-comp", "0001-beauty"]
job.setMinCores(4)
job.setMinGpus(1)
job.shutdownIfCompleted()
found = api.findJob(job.name()).data
assert (found.min_cores, found.min_gpus) == (4, 1)

comp.setMinCores(4)  # pycue takes hundredths
comp.setMinMemory(1)
comp.enableMemoryOptimizer(True)
comp.setMaxCores(800)
comp.setMaxGpus(0)
comp.setThreadable(comp.data.is_threadable)
assert raises(grpc.RpcError, lambda: comp.setMaxCores(50), "below the minimum")
assert raises(grpc.RpcError, lambda: comp.setThreadable(not comp.data.is_threadable), "a change")
found = job.getLayer("comp").data
assert (found.min_cores, found.min_memory) == (1, 256 * 1024)

assert comp.createDependencyOnLayer(beauty).dependOnLayer() == "beauty"
job.resume()
until(lambda: len(host.getProcs()) == 2)
assert len(job.getUpdatedFrames(0).updated_frames.updated_frames) == 10
api.findFrame(job.name(), "comp", 3).markAsWaiting()
until(lambda: state("comp", 3) == "SUCCEEDED")
assert [state("comp", n) for n in (1, 2, 4)] == ["DEPEND"] * 3


def updated():
    global since
    update = job.getUpdatedFrames(since)
    since = update.server_time
    return [job_pb2.FrameState.Name(f.state) for f in update.updated_frames.updated_frames]


since = 0
until(lambda: updated() == ["RUNNING"] * 2)
comp.eat()
assert updated().count("EATEN") == 7

[hold] = api.getLimitHolds()
assert (hold.limit_name, hold.host_name, hold.tokens) == ("nuke", "a", 2)
first, second = host.getProcs()
second.unbook()
first.unbook(kill=True)
until(lambda: [f.data.retry_count for f in beauty.getFrames()] == [1, 0])

host.setHardwareState(host_pb2.REPAIR)
assert api.findHost("a").data.state == host_pb2.REPAIR
host.setHardwareState(host_pb2.UP)
host.setThreadMode(host_pb2.AUTO)
assert raises(grpc.RpcError, lambda: host.setThreadMode(host_pb2.ALL), "other than AUTO")
assert raises(grpc.RpcError, host.rebootWhenIdle, "no connected RQD")
host.addTags(["ada", "rtx"])
host.renameTag("ada", "hopper")
host.removeTags(["rtx"])
host.addComment("Fan", "It rattles")
found = api.findHost("a")
assert (found.data.state, list(found.data.tags)) == (host_pb2.UP, ["hopper"])
assert [comment.data.message for comment in found.getComments()] == ["It rattles"]

arnold = service_pb2.Service(name="arnold", min_cores=400, min_memory=1 << 23, tags=["x86"])
arnold.min_memory_increase = 1024
service = api.createService(arnold)
assert raises(opencue.CueException, lambda: api.createService(arnold), "already")
service.setMinCores(800)
service.update()
assert [(s.minCores(), s.minMemory()) for s in api.getDefaultServices()] == [(800, 1 << 23)]
service.delete()
assert api.getDefaultServices() == []
