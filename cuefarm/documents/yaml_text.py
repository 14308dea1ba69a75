"""YAML without its guesses, and with a remedy for each of its traps.

Nodes are built from the parser's events, so that aliases and nesting are counted before they grow.
"""

import itertools
import re
from dataclasses import replace

import yaml

from cuefarm.documents.nodes import MAX_VALUES, TOO_MANY, Entries, Node, Place
from cuefarm.errors import InvalidInput
from cuefarm.values.templates import OPENCUE_TOKEN, is_token

_MAX_DEPTH = 20
_MAX_CHARACTERS = 32 << 20
_NULLS = ("~", "null", "Null", "NULL")
_TOKEN_AS_COMMENT = re.compile(rf"[\s,:\[-]*+({OPENCUE_TOKEN})")
_COMMENT = re.compile(r"[ \t,]*+((?=(#\S+)?)#.*)")
_GLUED = re.compile(r"[^\s\"'\]],")
_WRAPPED_AT = 80
_JOINED = (
    "Write `key: |` above a script, or `key: >` above one long line with no backslash. "
    "In a list, begin each line with a dash and a space."
)
_QUOTE_IT = "Put the whole value in 'single quotes'."
_REMEDIES = (
    # A sign in the parser's complaint, a pattern in the line, and what to do.
    ("", r"^ *\t", "Indent with spaces, since YAML allows no tabs there."),
    ("", r"[\[,:-] *\*", f"YAML reads a leading * as an alias. {_QUOTE_IT}"),
    ("escape", "", "Put text that holds a backslash in 'single quotes'."),
    ("", r"\[[^,]*\w +[\"']\{", "Part the words with commas, or drop the [ ] for a shell line."),
    ("quoted scalar", "", "Close the quotes."),
    ("", r"^[\s-]*[\w-]+:[^\s/]", "Put a space after the colon."),
    ("", r"^\s*[\w-]+ *=", "Write key: value, or name a TOML file .toml."),
    ("mapping values", r": .*:(\s|$)", f"YAML reads ': ' as the end of a key. {_QUOTE_IT}"),
    ("flow", r"\{[a-z]+(:\d+d?)?\}", "Inside [ ] and { }, put a word with a token in 'quotes'."),
    ("flow", "", "Close the brackets, and put a value that holds , [ ] { } or # in 'quotes'."),
    ("", r"[:-] +[\"'{\[%@`].*[^\"'}\]]$", f"Its first character misleads YAML. {_QUOTE_IT}"),
    ("", r"\t|\" +\"", _QUOTE_IT),
    ("", "", "Line it up with the keys beside it, or put the whole value in 'single quotes'."),
)


def read(text: str, top: Place) -> Node:
    try:
        return _Builder(text, top).document()
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text, top) from None
    except yaml.reader.ReaderError as error:
        place = top.at(text.count("\n", 0, error.position) + 1)
        raise place.fault(f"it holds the character {chr(error.character)!r}. Remove it.") from None
    except InvalidInput:
        raise
    except (ValueError, OverflowError):  # as from the escape \UFFFFFFFF
        raise top.fault("an escape or a directive is not valid. Use 'single quotes'.") from None


def _explained(error: yaml.MarkedYAMLError, text: str, top: Place) -> InvalidInput:
    complaint = ", ".join(filter(None, (error.context, error.problem)))
    began_earlier = re.search("simple key|quoted scalar|flow (seq|map)", error.context or "")
    mark = error.context_mark if began_earlier else error.problem_mark
    index = mark.index if mark else 0
    line = text[text.rfind("\n", 0, index) + 1 :].partition("\n")[0][:300].rstrip()
    remedy = next(r for sign, trap, r in _REMEDIES if sign in complaint and re.search(trap, line))
    place = top.at(text.count("\n", 0, index) + 1)
    return place.fault(f"YAML cannot read {line.strip()[:60]!r}. {remedy}")


class _Parser(yaml.BaseLoader):
    """PyYAML's parser, made to accept tabs after a key and at the end of a line, as YAML does.

    It overrides an undocumented method, since no documented call will do. PyYAML has no option for
    tabs, and replacing them beforehand would change those inside a value. `CBaseLoader` accepts
    them, but not every build has it, and it reads an empty value inside { } differently.
    """

    def scan_to_next_token(self) -> None:
        """Skips what PyYAML skips, and also tabs that do not indent."""
        super().scan_to_next_token()
        while self.peek() == "\t":
            before = self.buffer[self.pointer - self.column : self.pointer]
            blanks = re.compile(r"[ \t]*+(?=([\n#\0])?)").match(self.buffer, self.pointer)
            if not blanks or (not blanks[1] and not before.strip()):
                return
            self.forward(len(blanks[0]))
            super().scan_to_next_token()


class _Builder:
    def __init__(self, text: str, top: Place) -> None:
        self._text, self._top = text, top
        self._events = yaml.parse(text, _Parser)
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        """With the values and the characters that each stands for."""
        self._values = self._characters = 0

    def document(self) -> Node:
        nodes = (
            self._node(next(self._events), 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        )
        documents = (node for node in nodes if node.value != "")
        first = next(documents, Node(self._top, ()))
        if second := next(documents, None):
            raise second.place.fault("a second document begins. Keep one job in a file.")
        return first

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent)
        place = self._top.at(event.start_mark.line + 1 if event.start_mark else None)
        if depth > _MAX_DEPTH:
            raise RecursionError
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise place.fault(f"YAML reads *{event.anchor} as an alias. {_QUOTE_IT}")
            node, values, characters = self._anchors[event.anchor]
            self._spend(place, values, characters)
            return node
        if (tag := getattr(event, "tag", None)) not in (None, "tag:yaml.org,2002:str"):
            raise place.fault(f"YAML reads {tag[:60]!r} as a tag. {_QUOTE_IT}")
        values, characters = self._values, self._characters
        self._spend(place, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, place)
            if depth:
                self._check_line_ends(event)
        else:
            node = self._collection(event, place, depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values, self._characters - characters
        return node

    def _spend(self, place: Place, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > _MAX_CHARACTERS:
            raise place.fault(TOO_MANY)

    def _scalar(self, event: yaml.ScalarEvent, place: Place) -> Node:
        text, end = event.value, _index(event.end_mark)
        if token := _TOKEN_AS_COMMENT.match(self._text, end):
            raise self._top.at(self._text.count("\n", 0, token.end()) + 1).fault(
                f"YAML would drop {token[1]} as a comment, since it begins with #. {_QUOTE_IT}"
            )
        if event.style:
            return Node(place, text)
        if len(text) > 1 and text[0] in "\u201c\u201e\u2018" and text[-1] in "\u201c\u201d\u2019":
            raise place.fault(f"{text[:60]} is in curly quotes. Type straight ones.")
        return Node(place, text, text in _NULLS, self._cut(text, end), self._is_glued(event))

    def _is_glued(self, event: yaml.Event) -> bool:
        start = _index(event.start_mark)
        return bool(_GLUED.fullmatch(self._text, max(start - 2, 0), start))

    def _cut(self, text: str, end: int) -> str:
        if not (comment := _COMMENT.match(self._text, end)):
            return ""
        in_quotes = any(text.count(quote) % 2 and quote in comment[1] for quote in "\"'")
        return comment[1].rstrip() if in_quotes else comment[2] or ""

    def _check_line_ends(self, event: yaml.ScalarEvent) -> None:
        start, end = _index(event.start_mark), _index(event.end_mark)
        if event.style == "|" or self._text.find("\n", start, end) < 0:
            return
        opening = self._text.rfind("\n", 0, start) + 1
        follows_key = bool(self._text[opening:start].strip())
        lines = self._text[opening:end].split("\n")
        if event.style == ">":
            lines[0] = ""  # the key's own
        for number, (line, following) in enumerate(itertools.pairwise(lines)):
            if trap := _line_end_trap(line, following, event.style or "", follows_key):
                raise self._top.at(self._text.count("\n", 0, start) + number + 2).fault(trap)

    def _is_left_out(self, value: yaml.Event) -> bool:
        """Returns whether a value is missing, so that not even a colon stands for it."""
        at = _index(value.start_mark)
        is_empty = isinstance(value, yaml.ScalarEvent) and at == _index(value.end_mark)
        return is_empty and self._text[at - 1] != ":"

    def _collection(self, start: yaml.NodeEvent, place: Place, depth: int) -> Node:
        items: list[Node] = []
        bare_keys = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if len(items) % 2 and self._is_left_out(event):
                bare_keys.append(items[-1])
            items.append(self._node(event, depth + 1))
        if isinstance(start, yaml.SequenceStartEvent):
            return Node(place, items)
        # To YAML, {frame} is a mapping with one key.
        if is_token(typed := self._text[_index(start.start_mark) : _index(event.end_mark)]):
            return Node(place, typed, is_glued=self._is_glued(start))
        if bare_keys:
            raise bare_keys[0].place.fault(
                f"{str(bare_keys[0].value)[:40]!r} has no value. Inside {{ }}, a comma ends a "
                f"value, and a colon needs a space after it. {_QUOTE_IT}"
            )
        return Node(place, _entries(items[::2], items[1::2]))


def _line_end_trap(line: str, following: str, style: str, follows_key: bool) -> str | None:
    """Says how a line's end would be misread, if it would.

    YAML joins the lines of a value, except for those under > that are indented further.
    """
    if not line.strip() or not following.strip():
        return None
    word, is_continued = following.split()[0], line.endswith("\\")
    is_key = re.match(r"[a-z_-]{3,}:[^/]", word)
    if style == ">":
        is_indented = len(following) - len(following.lstrip()) > len(line) - len(line.lstrip())
        if is_indented and word[0] == "-" and not is_continued:
            return f"YAML would start a new line at {word[:40]!r}. Line it up with the one above."
        if is_indented or not is_continued:
            return None
    elif is_continued and style == '"':
        return None
    elif follows_key and len(line) + len(word) >= _WRAPPED_AT and not (is_key or is_continued):
        return None  # as programs wrap the YAML that they write
    remedy = "Put a space after the colon, and line it up with the keys." if is_key else _JOINED
    return f"YAML would join {following.strip()[:40]!r} to the line above. {remedy}"


def _entries(keys: list[Node], items: list[Node]) -> Entries:
    own: list[tuple[str, Node]] = []
    merged: dict[str, Node] = {}
    for key, item in zip(keys, items, strict=True):
        if not isinstance(key.value, str):
            raise key.place.fault(f"YAML reads its brackets as a list or a mapping. {_QUOTE_IT}")
        if key.value != "<<":
            own.append((key.value, replace(item, place=key.place)))
            continue
        for base in item.value if isinstance(item.value, list) else [item]:
            if not isinstance(base.value, tuple):
                raise key.place.fault("<< takes the alias of a mapping. Write it like <<: *common.")
            merged = dict(base.value) | merged
    overridden = dict(own)
    return (*(entry for entry in merged.items() if entry[0] not in overridden), *own)


def _index(mark: object) -> int:
    return int(getattr(mark, "index", 0))
