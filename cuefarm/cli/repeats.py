"""Options that select what a command acts on, and what it means to repeat one.

Every value counts, or the command is refused. Click alone would keep the last without a word, which
is right only for an option that sets one value.
"""

from collections.abc import Callable
from typing import Any

import click

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_REPEATED = "cuefarm.repeated"
_COMMA = ", "
"""The space keeps --frames 1 --frames 001 from being read as a thousand and one."""


def each_option(*names: str, **attributes: Any) -> _Decorator:
    """Declares a selector that the command gets as a tuple, which is (None,) if it is not given."""
    return _selector(names, attributes, lambda values: values or (None,))


def list_option(*names: str, between: str = _COMMA, **attributes: Any) -> _Decorator:
    """Declares an option whose value is a list, to which a repeat adds."""
    return _repeatable(names, attributes, lambda context, values: _joined(values, between))


def pairs_option(*names: str, **attributes: Any) -> _Decorator:
    """Declares an option for keys and their values, which the command gets as a mapping."""

    def gather(context: click.Context, given: tuple[str, ...]) -> dict[str, str] | None:
        pairs: dict[str, str] = {}
        for key, equals, value in (each.partition("=") for each in given):
            if not equals:
                raise click.UsageError(f"{names[0]} {key!r} has no value. Write {key}=VALUE.")
            if pairs.setdefault(key, value) != value:
                raise click.UsageError(f"{names[0]} has two values for {key!r}. Give one.")
        return pairs or None

    return _repeatable(names, attributes | {"metavar": "KEY=VALUE"}, gather)


def range_option(name: str = "--frames", **attributes: Any) -> _Decorator:
    """Declares a selector of frames, which the command gets as one range."""
    return _selector((name,), attributes | {"metavar": "RANGE"}, _joined)


def single_option(*names: str, **attributes: Any) -> _Decorator:
    """Declares a selector of a command that can act on only one thing."""

    def only(values: tuple[Any, ...]) -> object:
        if len(values) > 1:
            raise click.UsageError(f"{names[0]} can name only one. Run the command once for each.")
        return values[0] if values else None

    return _selector(names, attributes, only)


def _selector(
    names: tuple[str, ...], attributes: dict[str, Any], combine: Callable[[tuple[Any, ...]], object]
) -> _Decorator:
    def gather(context: click.Context, given: tuple[Any, ...]) -> object:
        values = tuple(dict.fromkeys(given))
        # --layer a --frames 1 --layer b --frames 2 could mean two frames or four.
        if len(values) > 1 and (other := context.meta.setdefault(_REPEATED, names[0])) != names[0]:
            raise click.UsageError(
                f"{other} and {names[0]} are both repeated, and it is not clear which values go "
                "together. Repeat one of them at a time."
            )
        return combine(values)

    return _repeatable(names, attributes, gather)


def _repeatable(
    names: tuple[str, ...],
    attributes: dict[str, Any],
    gather: Callable[[click.Context, tuple[Any, ...]], object],
) -> _Decorator:
    if "default" in attributes:
        attributes = attributes | {"default": [attributes["default"]]}
    return click.option(
        *names,
        multiple=True,
        callback=lambda context, option, values: gather(context, values),
        **attributes,
    )


def _joined(values: tuple[str, ...], between: str = _COMMA) -> str | None:
    return between.join(values) if values else None
