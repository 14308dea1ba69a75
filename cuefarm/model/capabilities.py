"""What some hosts can do and others cannot, and which of it a layer needs.

An agent lists its capabilities in its hello. One from an earlier release lists none, and passes
over the parts of a launch that it does not know. So a feature that an agent must carry out gets a
capability here, and its frames go only to hosts that have it.
"""

from dataclasses import replace

from cuefarm.model.log_patterns import WHERE_POSSIBLE
from cuefarm.model.spec import LayerSpec

FRESH_OUTPUTS = "fresh-outputs"
FAIL_PATTERN = "fail-pattern"
SKIP_EXISTING = "skip-existing"
SLOTS = "slots"
OWNED_FOLDERS = "owned-folders"
OPENJD = "openjd"
"""The agent has the `openjd` extra."""
PICTURES = "pictures"
"""The agent has the `pictures` extra."""
PARKING = "parking"
GPU_PARKING = "gpu-parking"
"""The host's driver can move a process's GPU state to the host's memory, and back."""
OWNER_PARKING = "owner-parking"
"""The agent was told to have its frames parked when the workstation's owner returns."""

PROVIDED = (FRESH_OUTPUTS, FAIL_PATTERN, SKIP_EXISTING, SLOTS, OWNED_FOLDERS, PARKING)
"""The capabilities that this release's agent has on any host, once its keeper is as new."""


def needed_by(layer: LayerSpec) -> frozenset[str]:
    """Returns the capabilities that a host must have to run the layer's frames."""
    # A host that passes over `progress_pattern`, or a warning, gives the same result.
    needs = {
        FRESH_OUTPUTS: layer.fresh_outputs,
        FAIL_PATTERN: layer.fail_pattern and not layer.fail_pattern.startswith(WHERE_POSSIBLE),
        SKIP_EXISTING: layer.skip_existing,
        SLOTS: layer.runs_in_slots,
        OPENJD: layer.openjd,
        PICTURES: layer.check_pictures == "fail",
    }
    return frozenset(filter(needs.get, needs))


def without_wishes(layer: LayerSpec) -> LayerSpec:
    """Returns a layer without the fields that need no capability: a host may pass over them."""
    needs = needed_by(layer)
    return replace(
        layer,
        progress_pattern=None,
        fail_pattern=layer.fail_pattern if FAIL_PATTERN in needs else None,
        check_pictures=layer.check_pictures if PICTURES in needs else None,
    )
