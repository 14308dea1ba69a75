"""Which hosts check pictures, and what is stored of them."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

import cuefarm
from cuebot_py.store import picture_queries, pruning, queries
from cuebot_py.store import tables as t
from cuebot_py.store.frame_queries import load_job
from cuefarm.model.pictures import SIGNATURE_BYTES, Inspection, Inspections, Statistics

FIELDS = {"outputs": ["a.{frame}.exr", "a.txt"], "check_pictures": "warn"}


def listed(database, job_id):
    with database.connect() as connection:
        layers = load_job(connection, job_id).layers
        return list(picture_queries.list_pictures(connection, layers, None, only_bad=False))


def test_only_fail_needs_a_host_that_can_check(rig, database):
    rig.join("old")
    failing = rig.submit(name="fails", **FIELDS | {"check_pictures": "fail"})
    warning = rig.submit(name="warns", **FIELDS)
    assert [(x.env["CUE_JOB"], x.pictures) for x in rig.launched] == [("warns", None)]
    assert "an agent that can do pictures" in rig.why(failing)[0].reason
    rig.finish()
    [picture] = listed(database, warning)
    assert (picture.checked, picture.problems) == (False, ())
    assert picture.detail == "its host's agent lacks the pictures extra"
    rig.join("new", can=["pictures"])
    check = rig.launched[-1].pictures
    assert ([each.path for each in check.files], check.fails) == (["a.1.exr"], True)


def test_nonsense_from_an_agent_is_not_stored(rig, database):
    rig.join(can=["pictures"])
    job = rig.submit(**FIELDS)
    odd = Inspection(1, 0, "new", "a\0" * 999, Statistics(1, 1, 0, 0, False, b"short"), bytes(9999))
    rig.finish(pictures=Inspections((odd, Inspection(7, 3, "nan"))))
    assert [(x.frame, x.checked, x.detail) for x in listed(database, job)] == [
        (1, False, "a" * 100)
    ]


def test_bad_pictures_are_counted_and_all_is_pruned_with_the_job(rig, database):
    rig.join(can=["pictures"])
    job = rig.submit(**FIELDS)
    black = Statistics(4, 4, 0, 0, False, bytes(SIGNATURE_BYTES))
    rig.finish(pictures=Inspections((Inspection(1, 0, statistics=black, thumbnail=b"jpeg"),)))
    with rig.store.lease.fenced() as connection:
        [waiting] = picture_queries.uncounted(connection)
        count = picture_queries.count_bad(connection, load_job(connection, job).layers[0])
        earlier = waiting._replace(changed_at=waiting.changed_at - timedelta(seconds=1))
        assert picture_queries.save_counts(connection, job, {earlier: count})
        assert picture_queries.uncounted(connection) == [waiting]
        assert queries.get_job(connection, job).bad_pictures == 1
        while pruning.prune(connection, waiting.changed_at + timedelta(days=1), ()):
            pass
        assert not picture_queries.save_counts(connection, job, {waiting: 2})
        for table in (t.pictures, t.thumbnails, t.picture_counts, t.uncounted_pictures):
            assert connection.scalar(sa.select(sa.func.count()).select_from(table)) == 0


@pytest.mark.parametrize("cwd", ["/show", r"Z:\show"])
def test_a_thumbnail_is_found_by_the_path_that_its_picture_is_listed_with(rig, database, cwd):
    rig.join(can=["pictures"])
    (job := cuefarm.Job("job", user="ann", cwd=cwd)).add_layer("main", "x", **FIELDS)
    job_id = rig.submit(job=job)
    rig.finish(pictures=Inspections((Inspection(1, 0, thumbnail=b"jpeg"),)))
    [picture] = listed(database, job_id)
    with database.connect() as connection:
        assert picture_queries.thumbnail_of(connection, job_id, "main", 1, picture.path) == b"jpeg"


def test_an_edit_of_a_whole_job_passes_over_layers_that_have_no_outputs(rig):
    job = cuefarm.Job("job", user="ann", cwd="/")
    job.add_layer("render", "x", outputs="a.exr")
    job.add_layer("publish", "x")
    rig.edit(job_id := rig.submit(job=job), check_pictures="warn")
    assert [layer.spec.check_pictures for layer in rig.job(job_id).layers] == ["warn", None]
