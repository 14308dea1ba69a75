"""Finding this host's cards, and reading their load."""
