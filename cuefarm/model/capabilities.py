"""What some hosts can do and others cannot, and which of it a layer needs.

An agent lists its capabilities in its hello. One from an earlier release lists none, and passes
over the parts of a launch that it does not know. So a feature that an agent must carry out gets a
capability here, and its frames go only to hosts that have it.
"""

from cuefarm.model.spec import LayerSpec

LINUX = "linux"
"""The system of an agent that names none, and the only one that frames run on."""

FRESH_OUTPUTS = "fresh-outputs"
PARKING = "parking"
GPU_PARKING = "gpu-parking"
"""The host's driver can move a process's GPU state to the host's memory, and back."""
OWNER_PARKING = "owner-parking"
"""The agent was told to have its frames parked when the workstation's owner returns."""

PROVIDED = (FRESH_OUTPUTS, PARKING)
"""The capabilities that this release's agent has on any host, once its keeper is as new."""


def needed_by(layer: LayerSpec) -> frozenset[str]:
    """Returns the capabilities that a host must have to run the layer's frames."""
    return frozenset([FRESH_OUTPUTS] if layer.fresh_outputs else [])
