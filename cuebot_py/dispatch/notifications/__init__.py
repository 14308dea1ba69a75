"""Tells targets of the farm's events, from the outbox, in threads that nothing waits for."""
