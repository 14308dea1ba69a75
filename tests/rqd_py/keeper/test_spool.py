import os
import subprocess

from rqd_py.keeper.messages import Ending, Meter
from rqd_py.keeper.platforms import machine
from rqd_py.keeper.run import Run
from rqd_py.keeper.spool import Entry, Spool

ENDING = Ending("x", "failed", 3, "é", "last\nlines", Meter(1.5, 1, 20, None))


def test_entries_add_up_and_load_back(tmp_path):
    spool = Spool(tmp_path)
    spool.add("x", boot_id="b", from_a_later_release=1)
    spool.add("x", ending=ENDING)
    assert Spool(tmp_path).load() == [Entry("x", boot_id="b", ending=ENDING)]


def test_a_damaged_result_is_never_believed(tmp_path):
    spool = Spool(tmp_path)
    spool.add("x", ending=ENDING)
    whole = (tmp_path / "x").read_bytes()
    for damaged in [whole.replace(b": 3,", b": 0,"), *(whole[:n] for n in range(len(whole)))]:
        (tmp_path / "x").write_bytes(damaged)
        assert spool.load() == [Entry("x")]


def test_a_process_is_recognised_only_by_its_boot_its_pid_and_its_start():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        boot, start = machine.boot_id(), machine.read_process(process.pid).start_ticks

        def recognised(boot_id, start_ticks):
            entry = Entry("x", boot_id, pid=process.pid, start_ticks=start_ticks)
            return process.pid in Run.inherit(entry).processes.members

        assert recognised(boot, start)
        assert not recognised("an earlier boot", start)
        assert not recognised(boot, start - 1)


def test_a_torn_file_is_corrupt_unless_a_power_cut_can_explain_it(tmp_path):
    spool = Spool(tmp_path)
    spool.add("x", boot_id="b")
    assert spool.damaged(machine.seconds_since_boot()) == []
    with (tmp_path / "x").open("ab") as file:
        file.write(b"\0\0\0")
    assert spool.damaged(machine.seconds_since_boot()) == [tmp_path / "x"]
    os.utime(tmp_path / "x", (0, 0))
    assert spool.damaged(machine.seconds_since_boot()) == []
