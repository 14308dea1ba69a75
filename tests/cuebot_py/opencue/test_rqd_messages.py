"""What RQD's reports are taken to mean."""

import pytest
from opencue_proto import report_pb2

import cuefarm
from cuebot_py.opencue.rqd import messages
from cuefarm.model.agent_messages import Outcome


def inventory(frames=(), locked_cores=0, **host):
    cores = {"total_cores": 800, "locked_cores": locked_cores}
    report = report_pb2.HostReport(host={"name": "a"} | host, core_info=cores, frames=frames)
    return messages.inventory_of(report, messages.cards_of(report.host), "/logs")


def test_a_tag_declares_cards_that_differ():
    found = inventory(num_gpus=2, tags=["gpus=A2000:8G,A6000:48G", "old", "not a tag"])
    assert [(card.model, card.memory_mib) for card in found.cards] == [
        ("A2000", 8192),
        ("A6000", 49152),
    ]
    assert found.tags == ("rqd", "old")


def test_nothing_is_booked_on_what_its_owner_or_cuebot_holds():
    assert inventory().reclaim is None
    assert inventory(locked_cores=600).millicores == 2000
    assert "owner" in inventory(nimby_locked=True).reclaim.reason
    assert "Cuebot" in inventory([{"frame_id": "1", "resource_id": "2"}]).reclaim.reason
    with pytest.raises(cuefarm.Error, match="Windows"):
        inventory(tags=["windows"])


@pytest.mark.parametrize(
    ("status", "signal", "outcome", "code"),
    [
        (0, 0, Outcome.SUCCEEDED, 0),
        (1, 9, Outcome.FAILED, -9),
        (256, 0, Outcome.REFUSED, None),
        (286, 9, Outcome.REFUSED, None),
        (287, 9, Outcome.FAILED, None),
    ],
)
def test_only_the_frames_own_faults_spend_a_retry(status, signal, outcome, code):
    report = report_pb2.FrameCompleteReport(exit_status=status, exit_signal=signal)
    result = messages.result_of(report)
    assert (result.outcome, result.exit_code) == (outcome, code)
