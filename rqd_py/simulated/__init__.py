"""Hosts that exist only as connections, for demos and benchmarks. They run no command."""
