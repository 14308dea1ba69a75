"""Users' text, made harmless for a terminal or a spreadsheet."""

import re

# Control characters, and those that reorder or break a line.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ACTIVE_IN_A_LOG = re.compile(r"(?!\x1b\[[0-9;]*m)[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def inert(text: str) -> str:
    return _ACTIVE.sub(_spelt_out, text)


def inert_log(text: str) -> str:
    """Colours and progress bars still work."""
    return _ACTIVE_IN_A_LOG.sub(_spelt_out, text)


def csv_cell(value: object) -> object:
    """Defuses text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _spelt_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
