"""A limit that follows a command, and the manual's commands against imitated licence servers."""

import os
import re
import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.studio import Studio, gated, run_cli
from tests.support.waiting import is_alive, number_in, until

RLMSTAT = """\
foundry ISV server status on licences (port 4101), up 3d 01:02:03
foundry software version v15.1 (build: 2)
foundry license pool status on licences (port 4101)

nuke_i v2027.0101, pool: 1
\tcount: 9, # reservations: 0, inuse: 1, exp: 01-jan-2030
\tobsolete: 0, min_remove: 120, total checkouts: 7
nuke_r v2027.0101, pool: 2
\tcount: 10, # reservations: 0, inuse: 2, exp: 01-jan-2030
\tobsolete: 0, min_remove: 120, total checkouts: 40
nuke_r v2026.0101, pool: 3
\tcount: 2, # reservations: 0, inuse: 0, exp: permanent
\tobsolete: 0, min_remove: 120, total checkouts: 0

foundry license usage status on licences (port 4101)

nuke_i v2027.0101: ann@desk01 1/0 at 01/05 09:00  (handle: 41)
nuke_r v2027.0101: bob@desk07 1/0 at 01/05 09:10  (handle: 42)
nuke_r v2027.0101: ann@render01.lan 1/0 at 01/05 09:20  (handle: 43)
"""
LMSTAT = """\
License server status: 27000@licences
Feature usage info:

Users of arnold:  (Total of 12 licenses issued;  Total of 2 licenses in use)

  "arnold" v1.000, vendor: maker, expiry: 01-jan-2030
  floating license

    bob desk07 desk07 (v1.0) (licences/27000 101), start Tue 1/5 9:10
    ann render01.lan /dev/tty (v1.0) (licences/27000 202), start Tue 1/5 9:20
"""


@pytest.mark.parametrize(
    ("script", "program", "product", "status"),
    [("rlm-free", "rlmutil", "nuke_r", RLMSTAT), ("flex-free", "lmutil", "arnold", LMSTAT)],
    ids=["RLM", "FlexLM"],
)
def test_a_recipe_prints_the_free_seats_and_the_hosts(tmp_path, script, program, product, status):
    [block] = re.findall(
        r"^cat > rlm-free.*?(?=^```)", (ROOT / "docs/pipeline.md").read_text(), re.M | re.S
    )
    subprocess.run(["sh", "-ec", block], cwd=tmp_path, check=True)
    (tmp_path / program).write_text("#!/bin/sh\ncat")
    (tmp_path / program).chmod(0o755)

    def answer(text):
        env, command = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}, [script, "1@licences", product]
        done = subprocess.run(
            command, input=text, env=env, capture_output=True, text=True, check=False
        )
        return done.returncode, done.stdout

    assert answer(status) == (0, "10\ndesk07\nrender01.lan\n")
    assert answer("Cannot connect to license server system.") == (1, "")


def test_a_limit_follows_its_command_through_its_failures(tmp_path):
    def command_becomes(text):
        (tmp_path / "next").write_text(text)
        (tmp_path / "next").rename(tmp_path / "free")

    def limit():
        return studio.farm.limit("nuke").info()

    command_becomes("echo 2")
    options = ["--free-seats", f"nuke=sh {tmp_path}/free", "--free-seats-every", "1s"]
    with Studio(tmp_path, *options) as studio:
        studio.farm.limit("nuke").set(seats=5)
        studio.add_agent()
        job = studio.submit(gated(), frames="1-6", limits="nuke")
        until(lambda: limit().seats_used == 2)
        command_becomes("printf '1\\na\\na\\ndesk\\n'")
        until(lambda: limit().seats_used == 3)
        assert "1 free, so the farm may use 3" in studio.cli("limit", "list").stdout
        for text, trouble in (
            ("echo 9; echo no server >&2; exit 4", "ended with status 4"),
            ("echo 9 of 10", "did not print a number"),
            ("yes", "printed over"),
        ):
            command_becomes(text)
            until(lambda trouble=trouble: trouble in (limit().trouble or ""))
            assert trouble in job.why()[0].reason
        assert "ended with status 4. It said: no server" in studio.server.output()
        assert limit().seats_used == 3
        command_becomes("echo 5")
        (tmp_path / "open").touch()
        assert job.wait().state == "succeeded"


@pytest.mark.e2e
def test_a_command_that_hangs_is_killed_at_its_time_limit_and_with_the_server(tmp_path):
    hang = f"slow=echo $$ >> {tmp_path}/pid; exec sleep 600"
    with Studio(tmp_path, "--free-seats", hang, "--free-seats-every", "1s") as studio:
        (limit := studio.farm.limit("slow")).set(seats=5)
        first = number_in(tmp_path / "pid")
        assert "has not answered yet" in limit.info().trouble
        until(lambda: "took over 10 s" in limit.info().trouble)
        until(lambda: not is_alive(first) and len((tmp_path / "pid").read_text().split()) == 2)
    until(lambda: not any(is_alive(int(pid)) for pid in (tmp_path / "pid").read_text().split()))


def test_an_option_without_a_limit_is_refused(tmp_path):
    said = run_cli("server", "--data", tmp_path / "data", "--free-seats", "rlm-free", status=2)
    assert "is not LIMIT=COMMAND" in said.stderr
