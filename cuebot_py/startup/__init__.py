"""Sets the server's process up: its settings, addresses, certificates and garbage collection."""
