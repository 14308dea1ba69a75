"""The tokens in a command, such as {frame:04}, and what a chunk of frames makes of them."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from cuefarm.errors import InvalidInput
from cuefarm.values.ranges import FrameRange
from cuefarm.values.shell import edited, rewrite, variables_in
from cuefarm.values.shell_calls import script_index

_NATIVE = r"(?:frame|start|end|step)(?::\d{1,2}d?)?|frames|gpus"
_OPENCUE = "IFRAME|ZFRAME|FRAME_START|FRAME_END|FRAMESPEC"
OPENCUE_TOKEN = f"#(?:{_OPENCUE})#"
_TOKEN = re.compile(
    rf"(?<!\$)\{{(?P<escaped>\{{(?:{_NATIVE})\}})\}}"
    rf"|(?<!\$)\{{(?P<native>{_NATIVE})\}}"
    rf"|#(?P<opencue>{_OPENCUE})#",
    re.ASCII,
)
_BETWEEN = "\0"
"""Joins words, since no checked text holds it."""
_NUMBER_BYTES = 100
_RUN_BYTES = 32
_LONGEST_READ = 4000
"""The longest script that is read for its tokens' sake, since the dispatcher's loop does it."""
# These stand for tokens while a script is read. No checked text holds a surrogate.
_STEADY, _FRAGILE = "\ud800", "\ud801"
_AFTER_VARIABLE = re.compile(r"\$\w+[{#]", re.ASCII)
_JOINED = re.compile(rf"^[\w{_STEADY}]+", re.ASCII)


def tokens_in(texts: Iterable[str]) -> set[str]:
    """Returns the names of the tokens used: native ones in lower case, OpenCue's in upper."""
    return {
        (match["native"] or match["opencue"]).partition(":")[0]
        for text in texts
        for match in _TOKEN.finditer(text)
        if not match["escaped"]
    }


def is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def mentions_frame(command: Sequence[str]) -> bool:
    by_variable = any(re.search(r"CUE_I?FRAME", word) for word in command)
    return by_variable or bool(tokens_in(command) - {"gpus", "step"})


def as_literal(text: str) -> str:
    """Escapes our own tokens, in text that was written without them in mind."""
    return re.sub(rf"(?<!\$)\{{(?:{_NATIVE})\}}", r"{\g<0>}", text, flags=re.ASCII)


def from_literal(text: str) -> str:
    """Undoes `as_literal`."""
    return _TOKEN.sub(lambda match: match["escaped"] or match[0], text)


def longest_bytes(texts: Iterable[str], runs: int) -> int:
    """Returns the most that `expand` could make of the texts, for a chunk that spans so many runs
    of frames.
    """
    size = 0
    for text in texts:
        size += len(text.encode())
        for match in _TOKEN.finditer(text):
            is_range = match[0] in ("{frames}", "#FRAMESPEC#")
            size += _RUN_BYTES * runs if is_range else _NUMBER_BYTES
    return size


def expand(texts: Sequence[str], chunk: Sequence[int], gpus: int) -> tuple[str, ...]:
    """Fills in the tokens, with the chunk's first frame for {frame}."""
    return next(expand_for_each(texts, chunk, gpus))


def expand_for_each(
    texts: Sequence[str], chunk: Sequence[int], gpus: int
) -> Iterator[tuple[str, ...]]:
    """Fills in the tokens once for each frame of the chunk, which {frame} then stands for."""
    # As one text, so that a command of many words costs no more than one of few.
    parts, names = _parts(_BETWEEN.join(texts))
    values = {name: _of_chunk(name, chunk, gpus) for name in names}
    for frame in chunk:
        values["frame"] = values["IFRAME"] = values["ZFRAME"] = str(frame)
        whole = "".join([text + values[name].zfill(width) for text, name, width in parts])
        yield tuple(whole.split(_BETWEEN)) if texts else ()


@functools.lru_cache(maxsize=4096)
def with_tokens_as_words(
    command: tuple[str, ...], has_gpus: bool, has_minus: bool
) -> tuple[str, ...]:
    """Changes a shell script so that each token's value is taken as the text that it is.

    No value holds a special character. But an empty {gpus} would vanish, a number straight before
    < or > would name a file descriptor, and one straight after $NAME would lengthen the name.
    """
    if _AFTER_VARIABLE.search(_BETWEEN.join(command)):
        index = script_index(command)
        if index is not None and len(command[index]) <= _LONGEST_READ:
            with suppress(InvalidInput):
                script = _with_names_ended(command[index], has_minus)
                command = (*command[:index], script, *command[index + 1 :])
    return _with_empty_quotes(command, has_gpus)


def _with_names_ended(script: str, has_minus: bool) -> str:
    """Writes $S{frame} so that it is the value of S and then the frame.

    Where a variable such as S7 is set, that still counts, since a job may choose one by its frame.
    """
    edits = []
    masked = _TOKEN.sub(lambda token: _STEADY * len(token[0]), script)
    for start, end, dollar in variables_in(masked):
        if masked.startswith(_STEADY, end) and not script.startswith("{{", end):
            name, rest = (
                script[start:end],
                script[end : end + len(_JOINED.findall(masked[end:])[0])],
            )
            is_name = not has_minus and not tokens_in([rest]) & {"frames", "FRAMESPEC", "gpus"}
            ended = f"{{{name}{rest}-{dollar}{{{name}}}{rest}}}" if is_name else f"{{{name}}}{rest}"
            edits.append((start, end + len(rest), ended))
    return edited(script, edits)


def _with_empty_quotes(command: tuple[str, ...], has_gpus: bool) -> tuple[str, ...]:
    def stand_in(token: re.Match[str]) -> str:
        is_empty = token[0] == "{gpus}" and not has_gpus
        return _FRAGILE if is_empty or token.string.startswith(("<", ">"), token.end()) else _STEADY

    whole = _TOKEN.sub(stand_in, _BETWEEN.join(command))
    script = script_index(masked := whole.split(_BETWEEN)) if _FRAGILE in whole else None
    if script is None or _FRAGILE not in masked[script] or len(command[script]) > _LONGEST_READ:
        return command
    try:
        quoted = rewrite(masked, lambda word: [(0, 0, "")] if _FRAGILE in word else [])
    except InvalidInput:
        return command
    tokens = (token[0] for word in command for token in _TOKEN.finditer(word))
    return tuple(re.sub(f"[{_STEADY}{_FRAGILE}]", lambda _: next(tokens), word) for word in quoted)


@functools.lru_cache(maxsize=4096)
def _parts(text: str) -> tuple[list[tuple[str, str, int]], set[str]]:
    """Splits text into plain parts, each with the name and width of the token after it.

    It also returns the set of those names.
    """
    parts, done = [], 0
    for match in _TOKEN.finditer(text):
        name, _, width = (match["native"] or match["opencue"] or "").partition(":")
        plain = text[done : match.start()] + (match["escaped"] or "")
        parts.append((plain, name, 4 if name == "ZFRAME" else int(width.rstrip("d") or 0)))
        done = match.end()
    parts.append((text[done:], "", 0))
    return parts, {name for _, name, _ in parts}


def _of_chunk(name: str, chunk: Sequence[int], gpus: int) -> str:
    match name:
        case "start" | "end":  # renderers count upwards, whichever way the range was written
            return str(min(chunk) if name == "start" else max(chunk))
        case "FRAME_START" | "FRAME_END":
            return str(chunk[0] if name == "FRAME_START" else chunk[-1])
        case "step":
            return str(abs(chunk[1] - chunk[0]) if len(chunk) > 1 else 1)
        case "frames" | "FRAMESPEC":
            return str(FrameRange.of(chunk))
        case "gpus":  # CUDA renumbers the visible cards from 0
            return ",".join(map(str, range(gpus)))
    return ""
