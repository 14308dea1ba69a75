import pytest

from cuefarm.authoring.split_layers import across_splits
from cuefarm.model.spec import DependencySpec

SPLITS = {"render": {"render": "1-10", "render-2": "11-20"}}


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ({"layer": "a", "on_layer": "render"}, [{}, {"on_layer": "render-2"}]),
        ({"layer": "render", "on_layer": "a"}, [{}, {"layer": "render-2"}]),
        ({"layer": "render", "frames": "12", "on_layer": "a"}, [{"layer": "render-2"}]),
        (
            {"layer": "a", "on_layer": "render", "on_frames": "8-13"},
            [{"on_frames": "8-10"}, {"on_layer": "render-2", "on_frames": "11-13"}],
        ),
        ({"layer": "a", "on_layer": "render", "on_frames": "99"}, [{}]),
        ({"layer": "a", "on_layer": "render", "when": "any_frame"}, [{}]),
        ({"layer": "a", "on_layer": "render", "on_job": "other"}, [{}]),
    ],
)
def test_a_rule_that_names_a_split_render_covers_its_layers(rule, changes):
    found = across_splits([DependencySpec(**rule)], SPLITS)
    assert list(found) == [DependencySpec(**rule | each) for each in changes]
