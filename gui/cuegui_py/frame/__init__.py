"""The views of one frame: its log, its attempts and its picture."""
