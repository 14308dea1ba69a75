from dataclasses import replace

from cuebot_py.rpc.changes import EncodedJob, job_pages
from cuebot_py.store.database import snapshot
from cuebot_py.store.queries import get_job
from cuebot_py.store.writer import Writer
from cuefarm.model.records.jobs import JobInfo
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import decode
from tests.support.rig import Rig


def test_a_long_listing_is_whole_in_pages_that_any_grpc_client_takes(database):
    (writer := Writer(database, "test")).lead()
    id = Rig(writer, check=False).submit()
    with snapshot(database) as connection:
        job = replace(get_job(connection, id), metadata={"note": "x" * 10_000})
    jobs = [replace(job, name=f"job{number}") for number in range(500)]
    pages = list(job_pages(map(EncodedJob.of, jobs)))
    assert [len(page) < 4 << 20 for page in pages] == [True] * 3
    assert [decode(x, JobInfo) for page in pages for x in pb.JobPage.FromString(page).items] == jobs
