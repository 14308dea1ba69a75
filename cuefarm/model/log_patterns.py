"""The rules for the regular expressions that a layer has its frames' logs searched for."""

import re

from cuefarm.values.checks import check_text
from cuefarm.values.faults import invalid

MAX_PATTERN = 1000
WHERE_POSSIBLE = "(?#where possible)"
"""A comment that begins a `fail_pattern` which a host may pass over, if it cannot search logs."""


def check_patterns(progress: str | None, fail: str | None) -> None:
    if progress is not None and _compiled(progress, "progress_pattern").groups not in (1, 2):
        raise invalid(
            "progress_pattern",
            r"needs one group for a percentage, as in '(\d+)%', or two for done and total, as in "
            r"'(\d+)/(\d+)'. Write any other group as (?:...).",
        )
    if fail is not None:
        _compiled(fail, "fail_pattern")


def _compiled(pattern: str, key: str) -> re.Pattern[str]:
    """Compiles a pattern. The dispatcher never runs one, since a search can take any time."""
    if not check_text(pattern, key):
        raise invalid(key, "is empty, and so would match every line. Leave it out.")
    if len(pattern) > MAX_PATTERN:
        raise invalid(key, f"is over {MAX_PATTERN:,} characters long. Shorten it.")
    if "\b" in pattern or "\n" in pattern:
        raise invalid(
            key,
            "has a backspace or a line break, and so can match no line. Write it in single quotes, "
            "or in Python as r'...'.",
        )
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise invalid(
            key, f"is not a regular expression: {error}. Put \\ before a sign that means itself."
        ) from None
