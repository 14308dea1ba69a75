"""OpenCue's own agent, RQD, as a host of the farm."""
