"""The wranglers' Qt application."""
