"""OpenCue's job spec and its names, which the client and the dispatcher both need."""
