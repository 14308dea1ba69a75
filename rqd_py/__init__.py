"""The host agent. Internal: its public face is `cuefarm agent`."""
