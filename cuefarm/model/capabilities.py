"""What some hosts can do and others cannot, and which of it a layer needs.

An agent lists its capabilities in its hello. One from an earlier release lists none, and passes
over the parts of a launch that it does not know. So a feature that an agent must carry out gets a
capability here, and its frames go only to hosts that have it.
"""

from cuefarm.model.spec import LayerSpec

LINUX = "linux"
"""The system of an agent that names none, and the only one that frames run on."""

FRESH_OUTPUTS = "fresh-outputs"

PROVIDED = (FRESH_OUTPUTS,)
"""The capabilities of this release's agent."""


def needed_by(layer: LayerSpec) -> frozenset[str]:
    """Returns the capabilities that a host must have to run the layer's frames."""
    return frozenset([FRESH_OUTPUTS] if layer.fresh_outputs else [])
