"""What the table of a job's layers says of each."""

from types import SimpleNamespace

import pytest

from cuefarm.model.records.jobs import FRAME_STATES
from cuegui_py.job.layers import layer_state


@pytest.mark.parametrize("state", FRAME_STATES)
def test_a_layer_is_in_the_state_of_its_last_unfinished_frame(state):
    frames = dict.fromkeys(FRAME_STATES, 0) | {"succeeded": 9}
    frames[state] += 1
    shown = layer_state(SimpleNamespace(frames=frames, paused=False, parked=False))
    assert shown == ("part eaten" if state == "eaten" else state)
