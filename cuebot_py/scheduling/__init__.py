"""Which frame goes where, and why one waits. As pure as the core."""
