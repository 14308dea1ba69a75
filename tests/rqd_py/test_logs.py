"""What someone who can write in the log folder gains by it: nothing."""

import os

import pytest

from cuefarm.model.agent_messages import LogRead
from rqd_py.keeper.log import Log
from rqd_py.keeper.messages import Task
from rqd_py.logs import delete_logs, read_log
from tests.support.needs import as_root

NAME = "show/job/main.0001.1.log"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "logs/show/job").mkdir(parents=True)
    (tmp_path / "private/job").mkdir(parents=True)
    (tmp_path / "private/job/main.0001.1.log").write_text("secret")
    yield tmp_path / "logs"
    assert [path.read_text() for path in tmp_path.glob("private/job/*")] == ["secret"]


def create(root, name=NAME):
    task = Task("id", [], {}, "/", False, f"{root}/{name}", "hi", 1, 1, False, log_root=str(root))
    Log.create(task).close()


def test_no_link_in_a_folders_place_is_followed(root):
    (root / "show/job").rmdir()
    (root / "show").rmdir()
    (root / "show").symlink_to(root.parent / "private")
    with pytest.raises(OSError, match="a link in its path"):
        create(root)
    assert Log.reopen(str(root), f"{root}/{NAME}", None) is None
    assert "a link in its path" in read_log(root, LogRead(1, NAME, 0)).error
    delete_logs(root, ["show/job"])


@pytest.mark.parametrize("plant", [os.symlink, os.link])
def test_a_link_in_a_logs_place_is_neither_read_nor_written_through(root, plant):
    plant(root.parent / "private/job/main.0001.1.log", root / NAME)
    assert read_log(root, LogRead(1, NAME, 0)).error
    assert Log.reopen(str(root), f"{root}/{NAME}", None) is None
    create(root)
    assert read_log(root, LogRead(1, NAME, 0)).data == b"[cuefarm] hi\n"


@pytest.mark.parametrize("name", ["../private/job/main.0001.1.log", "/etc/passwd", "a/./b.log"])
def test_no_name_leads_out_of_the_log_folder(root, name):
    assert "outside the log folder" in read_log(root, LogRead(1, name, 0)).error
    delete_logs(root, [name.rpartition("/")[0]])


def test_only_logs_are_read_or_deleted(root):
    create(root)
    (root / "show/job/notes.txt").write_text("mine")
    os.mkfifo(root / "show/job/pipe.log")
    for name in ("show/job/notes.txt", "show/job/pipe.log", "show/job"):
        assert read_log(root, LogRead(1, name, 0)).error == "it is not a plain log"
    delete_logs(root, ["show/job"])
    assert [path.name for path in root.glob("show/job/*")] == ["notes.txt"]


@as_root
def test_root_does_not_read_out_a_secret_that_was_moved_into_a_logs_place(root):
    (root / NAME).touch(0o600)
    assert "may not read" in read_log(root, LogRead(1, NAME, 0, user="nobody")).error
    assert read_log(root, LogRead(1, NAME, 0, user="root")).error is None
