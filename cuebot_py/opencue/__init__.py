"""OpenCue's protocol, translated to the commands and queries of the native API."""
