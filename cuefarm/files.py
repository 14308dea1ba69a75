"""Reading the text files that people write."""

from pathlib import Path

from cuefarm.errors import InvalidInput


def read_text(path: Path, remedy: str = "Check the path.") -> str:
    try:
        data = path.read_bytes()
        # Windows editors and PowerShell's > write these marks.
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not Unicode text. Save it as UTF-8.") from None
