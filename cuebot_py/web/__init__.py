"""Serves HTTP: the API, the page for browsers, and the metrics."""
