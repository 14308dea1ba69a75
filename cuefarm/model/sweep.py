"""Sweeps: names with lists of values, of which every combination runs every frame.

Each combination becomes a layer, and those layers form a group under the name that was given. So a
frame is still known by its layer and its number, to every command and to released clients.
"""

import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cuefarm.errors import InvalidInput, MistakeWarning
from cuefarm.model.spec import MAX_LAYERS, SHELL, LayerSpec
from cuefarm.model.systems import filled_for
from cuefarm.values.checks import MAX_NAME_BYTES, check_text
from cuefarm.values.faults import invalid
from cuefarm.values.parameters import check_parameter_name, filled, filled_command
from cuefarm.values.ranges import FrameRange

Sweep = dict[str, tuple[str, ...]]

_RANGE = re.compile(r"(-?\d+)--?\d+(x\d+)?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"(?<![\w.,])\d{1,20},\d{1,20}(?![\w.]|,\d)")
_SEVERAL_NUMBERS = re.compile(
    r"-?\d[\d.]*+(?:(?: to |[ ;\u2013-]++)\d[\d.]*+)+(?:[x:][\d.]+)?|\d+\.\.\d+"
)
_FIT_FOR_A_NAME = re.compile(r"[\w.+-]{1,30}")
_EXAMPLE = "gain=0.5,1; tile=0-15"


def sweep_from_text(text: str) -> list[tuple[str, str]]:
    """Reads names and their values, as they are typed on a command line or in a form."""
    entries = [each.partition("=") for each in text.split(";") if each.strip()]
    for name, _, values in entries:
        if not values or re.search(r"\s\w+=", values):
            raise invalid("sweep", f"{text[:60]!r} cannot be read. Write it like {_EXAMPLE}.")
        check_parameter_name(name.strip())
    return [(name.strip(), values) for name, _, values in entries]


def values_from_text(text: str) -> Iterator[str]:
    """Yields the values between commas, where a range such as 0-15 stands for its numbers."""
    warn_of_decimal_commas(text)
    for item in map(str.strip, text.split(",")):
        if ends := _RANGE.fullmatch(item):
            if re.match(r"0\d", item):
                warnings.warn(
                    f"A sweep's range {item} gives its numbers without their zeros. Leave those "
                    f"out, and to pad the numbers write the token like {{name:0{len(ends[1])}}}.",
                    MistakeWarning,
                    stacklevel=2,
                )
            yield from map(str, FrameRange.parse(item))
        elif item:
            yield item


def warn_of_decimal_commas(text: str) -> None:
    """Warns of values such as `0,5, 1,25`, where some commas part them and others may not."""
    if (glued := _DECIMAL_COMMA.search(text)) and re.search("[,;] ", text):
        warnings.warn(
            f"A sweep's {glued[0]!r} is taken for two values. Write a fraction with a point, or "
            "put a space after the comma.",
            MistakeWarning,
            stacklevel=2,
        )


def checked_sweep(entries: Iterable[tuple[str, Iterable[str]]]) -> Sweep:
    sweep: Sweep = {}
    for name, given in entries:
        if check_parameter_name(name) in sweep:
            raise invalid("sweep", f"has {name!r} twice. List all its values in one place.")
        values = sweep[name] = tuple(itertools.islice(given, MAX_LAYERS + 1))
        if not values:
            raise invalid("sweep", f"has no value for {name!r}. Give some, or leave it out.")
        if math.prod(map(len, sweep.values())) > MAX_LAYERS:
            raise invalid("sweep", f"has over {MAX_LAYERS:,} combinations. Split it among jobs.")
        value, uses = Counter(check_text(each, "sweep") for each in values).most_common(1)[0]
        if uses > 1:
            raise invalid("sweep", f"has {value[:60]!r} twice for {name!r}. Remove one.")
    return sweep


def combinations(layer: LayerSpec, sweep: Sweep) -> list[LayerSpec]:
    """Returns a layer for each combination. The last name's value changes fastest."""
    labels = itertools.product(*(_labels(name, values) for name, values in sweep.items()))
    names = [".".join([layer.name, *each]) for each in labels]
    if len(set(names)) < len(names) or max(len(each.encode()) for each in names) > MAX_NAME_BYTES:
        names = [f"{layer.name}.{number}" for number in range(1, len(names) + 1)]
    chosen = (dict(zip(sweep, each, strict=True)) for each in itertools.product(*sweep.values()))
    return [
        with_parameters(replace(layer, name=name, group=layer.name, parameters=parameters))
        for name, parameters in zip(names, chosen, strict=True)
    ]


def with_parameters(layer: LayerSpec) -> LayerSpec:
    """Fills in the tokens of a layer's parameters, wherever they may stand."""
    values = layer.parameters
    shell = SHELL if layer.shell else ()
    return replace(
        layer,
        command=filled_for(layer.os, (*shell, *layer.command), values)[len(shell) :],
        wrapper=filled_command(layer.wrapper, values),
        setup=filled_for(layer.os, layer.setup, values),
        teardown=filled_for(layer.os, layer.teardown, values),
        outputs=tuple(filled(each, values) for each in layer.outputs),
        env={name: filled(text, values) for name, text in layer.env.items()},
    )


def sweep_mistakes(layer: LayerSpec, sweep: Sweep) -> Iterator[str]:
    """Yields a message for each name whose values would all do the same, write the same file, or
    have been taken for one.
    """
    for name, (first, *others) in sweep.items():
        if not others and _SEVERAL_NUMBERS.fullmatch(first):
            yield (
                f"sweeps {name!r} over the one value {first[:60]!r}. For several, put commas "
                "between them. A range is of whole numbers, like 1-3, and stands outside brackets."
            )
    commands = (*layer.wrapper, *layer.command, *layer.setup, *layer.teardown, *layer.env.values())
    for name in (name for name, values in sweep.items() if len(values) > 1):
        if not _mentions(commands, name):
            yield f"sweeps {name!r}, but its command never mentions it. Put {{{name}}} in it."
        elif layer.outputs and not _mentions(layer.outputs, name):
            text = f"writes the same outputs for each {name!r}. Put {{{name}}} in their paths."
            if layer.skip_existing:
                raise InvalidInput(f"it {text}", field="outputs")
            yield text


def _mentions(texts: Sequence[str], name: str) -> bool:
    return any(filled(text, {name: "1"}) != filled(text, {name: "2"}) for text in texts)


def _labels(name: str, values: Sequence[str]) -> list[str]:
    """Returns what each value adds to a layer's name: itself if it is fit for one, or its place."""
    if all(map(_FIT_FOR_A_NAME.fullmatch, values)):
        return [f"{name}={value}" for value in values]
    return [f"{name}-{place}" for place in range(1, len(values) + 1)]
