"""The lines that Cuefarm itself adds to a frame's log."""

NOTE_PREFIX = "[cuefarm] "


def note_line(text: str) -> bytes:
    return f"{NOTE_PREFIX}{text}\n".encode(errors="replace")
