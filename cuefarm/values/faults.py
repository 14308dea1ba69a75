"""Tells an error which field it is about, so that nobody reads its message."""

from collections.abc import Iterator
from contextlib import contextmanager

from cuefarm.errors import Error, InvalidInput


def invalid(field: str, problem: str) -> InvalidInput:
    """Returns the error for a wrong value. Its message opens with the field's name."""
    return InvalidInput(f"{field} {problem}", field=field)


@contextmanager
def naming_field(key: str) -> Iterator[None]:
    """Makes errors inside be about this field, whatever the check that failed called the value."""
    try:
        yield
    except Error as error:
        error.field = key
        raise
