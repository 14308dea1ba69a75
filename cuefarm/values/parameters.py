"""The tokens of a layer's own parameters, such as {gain} or {tile:02}."""

import re
from collections.abc import Iterator, Mapping, Sequence

from cuefarm.values.cmd_lines import rewrite_line
from cuefarm.values.faults import invalid
from cuefarm.values.shell import Edit, edited, rewrite, variables_in
from cuefarm.values.shell_calls import script_index
from cuefarm.values.templates import is_token

Parameters = Mapping[str, str]

_NAME = r"[A-Za-z_]\w{0,39}"
_TOKEN = re.compile(
    rf"(?<!\$)\{{(?P<escaped>\{{)?(?P<name>{_NAME})(?::(?P<width>\d\d?)d?)?\}}(?(escaped)\}})",
    re.ASCII,
)
_PLAIN = re.compile(r"[\w.+-]+", re.ASCII)
"""A value that means the same to a shell wherever it stands, as in $(( )), which has no words."""


def check_parameter_name(name: object) -> str:
    if not (isinstance(name, str) and re.fullmatch(_NAME, name, re.ASCII)):
        raise invalid(
            "sweep", f"cannot have the name {str(name)[:60]!r}. Use up to 40 letters, digits or _."
        )
    if is_token(f"{{{name}}}"):
        raise invalid("sweep", f"cannot have the name {name!r}, a token already. Choose another.")
    return name


def filled(text: str, values: Parameters) -> str:
    """Fills in the tokens of text that no shell will read."""
    return edited(text, _edits(text, values))


def filled_command(command: Sequence[str], values: Parameters) -> tuple[str, ...]:
    """Fills in a command's tokens. In a shell's script, each value is quoted as its place needs."""
    words = list(command)
    if (index := script_index(words)) is not None:
        script = _with_names_ended(words[index], values)
        if re.search(r"\}[<>]", script):  # as a bare number there would name a file descriptor
            words[index] = script
            script = rewrite(words, lambda x: [(0, 0, "")] if any(_edits(x, values)) else [])[index]
        plain = (edit for edit in _edits(script, values) if _PLAIN.fullmatch(edit[2]))
        words[index] = edited(script, plain)
        if not any(_edits(words[index], values)):  # which spares most scripts a second reading
            return tuple(x if n == index else filled(x, values) for n, x in enumerate(words))
    return rewrite(words, lambda word: _edits(word, values))


def filled_cmd_line(line: str, values: Parameters) -> str:
    """Fills in the tokens of a line for cmd.exe."""
    return rewrite_line(line, lambda piece: _edits(piece, values))


def _edits(text: str, values: Parameters) -> Iterator[Edit]:
    for token in (each for each in _TOKEN.finditer(text) if each["name"] in values):
        value = values[token["name"]].zfill(int(token["width"] or 0))
        yield token.start(), token.end(), token[0][1:-1] if token["escaped"] else value


def _with_names_ended(script: str, values: Parameters) -> str:
    """Keeps a value from lengthening the variable's name in $NAME{tile}."""
    if not re.search(r"\$\w+\{", script):
        return script
    tokens = {start for start, _, _ in _edits(script, values)}
    names = ((start, end) for start, end, _ in variables_in(script) if end in tokens)
    return edited(script, ((start, end, f"{{{script[start:end]}}}") for start, end in names))
