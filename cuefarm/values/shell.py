"""Reads a command's words as a POSIX shell would, so that text can be changed inside them safely.

Each character of a word remembers where it was typed, and how new text must be quoted to stand
there. A word that is a script for another shell is read again, and its quoting adds up.
"""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from cuefarm.errors import InvalidInput
from cuefarm.values.shell_calls import reads_script, script_index

EXPANSION = "\0"
"""What stands in a word's text for a variable or a substitution, whose value is not known."""

Edit = tuple[int, int, str]
"""The start and the end of a part of a word's text, and what is to take its place."""

_Quote = Callable[[str], str]

_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "{", "!", "time"}
_WORD_ENDS = " \t\n;&|<>()"
_ESCAPED_ON_PURPOSE = _WORD_ENDS + "\"'$`/"
_ANSI_ESCAPES = {"\\": "\\", "'": "'", '"': '"', "n": "\n", "t": "\t"}
_DEEPEST = 12
_TOO_DEEP = "The command is nested too deeply to be read. Move it into a script."

_PLAIN = re.compile(r"[\w@%+=:./-]*")
_PREFIX = re.compile(r"\w+=|(command|builtin)\Z")
"""What may stand before a command that the shell has built in."""
_REDIRECTION = re.compile(r"<<<|<<-?|[<>][&|>]?")
_VARIABLE = re.compile(r"\$(?:[A-Za-z_]\w*|[\d@*#?$!-])", re.ASCII)
_PARAMETER = re.compile(r"\$\{[#!]?(?:\w+|[@*#?$!-])?(:?[-=?+]|##?|%%?)?", re.ASCII)
_ARITHMETIC = re.compile(r"\(\((?:(?!\s/\w)[^()\\]|\([^()]*\))*\)\)")
"""Bash's (( )). With a path inside, it is two subshells."""


class _Char(NamedTuple):
    """One character of a word."""

    text: str
    offsets: tuple[int, ...] = ()
    """Where the characters that make it up were typed."""
    quotes: tuple[_Quote, ...] = ()
    """What new text must go through to stand here, the innermost first."""
    is_escape: bool = False
    """Whether it is a backslash that the shell removes."""


class Call(NamedTuple):
    """One simple command of a script. Its words have lost their quotes."""

    words: list[str]
    ends_pipeline: bool


_Word = list[_Char]
_Input = tuple[str, _Word, list[_Word]]
"""A here-document or here-string: its operator, the word after that, and its command."""


class _Found(NamedTuple):
    """What has been read of a script, and of the scripts inside it."""

    words: list[_Word]
    variables: list[_Word]
    """The names that follow a $ with no braces."""


def rewrite(command: Sequence[str], edits_of: Callable[[str], Iterable[Edit]]) -> tuple[str, ...]:
    """Edits each word of a command, and each word of the script that it gives to a shell.

    `edits_of` is given a word without its quotes, and what it puts in reaches the program as it is.
    A backslash that protects nothing stays in that word, since it may be part of a Windows path.
    """
    script = script_index(command)
    return tuple(
        _rewrite_script(word, edits_of) if index == script else edited(word, edits_of(word))
        for index, word in enumerate(command)
    )


def calls_in(script: str) -> list[Call]:
    """Returns the commands that a script runs itself, and not through another shell."""
    return _scanned(script).calls


def variables_in(script: str) -> list[tuple[int, int, str]]:
    """Returns the start and the end of each name that is expanded as $NAME, in order.

    With each comes a $ as it must be typed in that place.
    """
    names = _scanned(script).found.variables
    return sorted((x[0].offsets[0], x[-1].offsets[-1] + 1, _quoted("$", x[0])) for x in names)


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Applies edits, which must be in order, to text that no shell will read."""
    parts, done = [], 0
    for start, end, new in edits:
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])


def _scanned(script: str) -> "_Scanner":
    source = [_Char(text, (offset,)) for offset, text in enumerate(script)]
    scanner = _Scanner(source, _Found([], []))
    try:
        scanner.commands()
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    return scanner


def _rewrite_script(script: str, edits_of: Callable[[str], Iterable[Edit]]) -> str:
    typed = list(script)
    for word in _scanned(script).found.words:
        chars = _unescaped(word, _ESCAPED_ON_PURPOSE)
        for start, end, new in edits_of(_text(chars)):
            for char in chars[start:end]:
                for offset in char.offsets:
                    typed[offset] = ""
            if (first := chars[start]).offsets:
                typed[first.offsets[0]] = _quoted(new, first) + typed[first.offsets[0]]
    return "".join(typed)


class _Scanner:
    """Reads one script, and adds to what has been found. It passes over errors of syntax."""

    def __init__(self, source: _Word, found: _Found) -> None:
        if any(len(char.quotes) > _DEEPEST for char in source):
            raise InvalidInput(_TOO_DEEP)
        self._source, self._text, self._at = source, _text(source), 0
        self.found, self._words = found, found.words
        self.calls: list[Call] = []

    def commands(self, *, in_substitution: bool = False) -> None:
        """Reads to the end of the script, or past the parenthesis that closes a substitution."""
        command: list[_Word] = []
        opened: list[str] = []
        inputs: list[_Input] = []
        after_pipe = False
        while char := self._next():
            if char in " \t" or self._next(2) == "\\\n":
                self._at += 2 if char == "\\" else 1
            elif char == "#":
                self._at = self._line_end()
            elif operator := self._skip(_REDIRECTION):
                while self._next() in (" ", "\t"):
                    self._at += 1
                target = self._word(_WORD_ENDS, keep_marks=operator[0] in ("<<", "<<-"))
                if operator[0].startswith("<<"):
                    inputs.append((operator[0], target, command))
                else:
                    self._words.append(target)
            elif self._skip(_ARITHMETIC):
                pass
            elif char in _WORD_ENDS:
                is_pipe = char == "|" and self._next(2) != "||"
                self._at += 1 + (self._next(2) == "||")
                is_pattern = char == ")" and opened[-1:] == ["case"]
                self._add_command(command, after_pipe and not (is_pipe or is_pattern))
                command, after_pipe = [], is_pipe or (after_pipe and not command)
                if char == "\n":
                    self._inputs(inputs)
                elif char == "(":
                    opened.append(char)
                elif char == ")" and opened[-1:] == ["("]:
                    opened.pop()
                elif char == ")" and in_substitution and not opened:
                    break
            else:
                self._argument(command, opened)
        self._add_command(command, after_pipe)
        self._inputs(inputs)

    def _argument(self, command: list[_Word], opened: list[str]) -> None:
        """Reads a word of a command. Inside a `case`, a parenthesis only ends a pattern."""
        word = self._word(_WORD_ENDS)
        text = _text(word)
        if not command and text == "case":
            opened.append(text)
        elif not command and text == "esac" and opened[-1:] == ["case"]:
            opened.pop()
        is_descriptor = text.isdigit() and self._next() in ("<", ">")
        if not (is_descriptor or (not command and text in _KEYWORDS)):
            command.append(word)

    def _add_command(self, command: list[_Word], ends_pipeline: bool) -> None:
        texts = [_text(_unescaped(word)) for word in command]
        self.calls.append(Call(texts, ends_pipeline))
        start = next((n for n, text in enumerate(texts) if not _PREFIX.match(text)), 0)
        if texts[start : start + 1] == ["eval"]:
            self._words += command[:start]
            self._add([char for word in command[start + 1 :] for char in (*word, _Char(" "))], True)
            return
        script = 1 + (texts[1:2] == ["--"]) if texts[:1] == ["trap"] else script_index(texts)
        for index, word in enumerate(command):
            self._add(word, index == script)

    def _add(self, word: _Word, is_script: bool) -> None:
        if is_script:
            _Scanner(_unescaped(word), self.found).commands()
        else:
            self._words.append(word)

    def _inputs(self, inputs: list[_Input]) -> None:
        """Reads the here-documents that follow a line, and empties the list of them."""
        for operator, word, command in inputs:
            body = word if operator == "<<<" else self._document(word, operator == "<<-")
            if reads_script([_text(each) for each in command]):
                self._add(body, True)
            else:
                self._words += (list(line) for _, line in groupby(body, lambda c: c.text == "\n"))
        inputs.clear()

    def _document(self, marker: _Word, strips_tabs: bool) -> _Word:
        delimiter = re.sub(r"""['"\\]""", "", _text(marker))
        start = end = self._at
        while self._next():
            line = self._text[self._at : self._line_end()]
            self._at += len(line) + 1
            if (line.lstrip("\t") if strips_tabs else line) == delimiter:
                break
            end = self._at
        check = functools.partial(_within_document, delimiter, strips_tabs)
        body = [char._replace(quotes=(check, *char.quotes)) for char in self._source[start:end]]
        if delimiter != _text(marker):
            return body
        return _Scanner(body, self.found)._expanding("", "$`\\", _in_document)

    def _word(self, ends: str, *, keep_marks: bool = False) -> _Word:
        """Reads unquoted text up to one of these characters, with whatever is quoted inside it."""
        word: _Word = []
        start = self._at
        while (char := self._next()) and char not in ends:
            if char == "\\":
                word += self._escape(_bare)
            elif char == "'" or self._next(2) == "$'":
                word += self._single_quoted()
            elif char == '"':
                word += self._double_quoted()
            else:
                word.append(self._expansion(is_quoted=False) or self._take(_bare))
        return self._source[start : self._at] if keep_marks else word

    def _single_quoted(self) -> _Word:
        """Reads '...', or bash's $'...', in which a backslash escapes."""
        is_ansi = self._next() == "$"
        self._at += 1 + is_ansi
        word = []
        while self._next() not in ("", "'"):
            if is_ansi and self._next() == "\\" and (meant := _ANSI_ESCAPES.get(self._next(2)[1:])):
                escape, char = self._escape(_in_ansi_quotes)
                word += [escape, char._replace(text=meant)]
            else:
                word.append(self._take(_in_ansi_quotes if is_ansi else _in_single_quotes))
        self._at += 1
        return word

    def _double_quoted(self) -> _Word:
        self._at += 1
        return self._expanding('"', '$`\\"', _in_double_quotes)

    def _expanding(self, closer: str, escapable: str, quote: _Quote) -> _Word:
        """Reads text in which only expansions and some backslashes count, and then its closer."""
        word: _Word = []
        while (char := self._next()) not in ("", closer):
            if char == "\\" and self._next(2)[1:] in f"{escapable}\n":
                word += self._escape(quote)
            elif char == '"' and closer == "}":
                word += self._double_quoted()
            else:
                word.append(self._expansion(is_quoted=True) or self._take(quote))
        self._at += 1
        return word

    def _expansion(self, *, is_quoted: bool) -> _Char | None:
        """Reads the variable or substitution that begins here, if one does."""
        if self._next() == "`":
            self._backticks(is_quoted)
        elif self._next() != "$":
            return None
        elif self._next(3) == "$((":
            self._arithmetic()
        elif self._next(2) == "$(":
            self._at += 2
            self.commands(in_substitution=True)
        elif opening := self._skip(_PARAMETER):
            if is_quoted:
                operand = self._expanding("}", '$`\\"}', _in_quoted_parameter)
            else:
                operand = self._word("}")
                self._at += 1
            self._words.append(operand if opening[1] else [])
        elif not (variable := self._skip(_VARIABLE)):
            return None
        elif variable[0][1:].isidentifier():
            self.found.variables.append(self._source[variable.start() + 1 : variable.end()])
        return _Char(EXPANSION)

    def _backticks(self, is_quoted: bool) -> None:
        self._at += 1
        script: _Word = []
        while self._next() not in ("", "`"):
            if self._next() == "\\" and self._next(2)[1:] in "$`\\" + '"' * is_quoted:
                script += self._escape(_in_backticks)
            else:
                script.append(self._take(_in_backticks))
        self._at += 1
        self._add(script, True)

    def _arithmetic(self) -> None:
        self._at += 3
        depth = 2
        while depth and (char := self._next()):
            if not self._expansion(is_quoted=True):
                depth += (char == "(") - (char == ")")
                self._at += 1

    def _escape(self, quote: _Quote) -> _Word:
        """Reads a backslash and the character after it. With a line break, the two are nothing."""
        if self._next(2) in ("\\", "\\\n"):
            self._at += 2
            return []
        return [self._take(quote)._replace(is_escape=True), self._take(quote)]

    def _take(self, quote: _Quote) -> _Char:
        char = self._source[self._at]
        self._at += 1
        return _Char(char.text, char.offsets, (quote, *char.quotes))

    def _next(self, count: int = 1) -> str:
        return self._text[self._at : self._at + count]

    def _skip(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _line_end(self) -> int:
        end = self._text.find("\n", self._at)
        return len(self._text) if end < 0 else end


def _quoted(new: str, place: _Char) -> str:
    return functools.reduce(lambda text, quote: quote(text), place.quotes, new)


def _text(word: _Word) -> str:
    return "".join([char.text for char in word])


def _unescaped(word: _Word, only_before: str | None = None) -> _Word:
    """Joins each escaping backslash to its character, or only those before certain characters."""
    chars: _Word = []
    for char in word:
        if chars and chars[-1].is_escape and (only_before is None or char.text in only_before):
            chars[-1] = _Char(char.text, chars[-1].offsets + char.offsets, chars[-1].quotes)
        else:
            chars.append(char)
    return chars


def _bare(text: str) -> str:
    return text if text and _PLAIN.fullmatch(text) else "'" + _in_single_quotes(text) + "'"


def _in_single_quotes(text: str) -> str:
    return text.replace("'", "'\\''")


def _in_quoted_parameter(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    # Here bash would take <( for a process substitution, even between quotes.
    return '"' + _in_double_quotes(text).replace("(", '""(') + '"'


def _escaping(specials: str) -> _Quote:
    table = {ord(char): f"\\{char}" for char in specials}
    return lambda text: text.translate(table)


_in_double_quotes = _escaping('\\$`"')
_in_ansi_quotes = _escaping("\\'")
_in_backticks = _escaping("\\`")
_in_document = _escaping("\\$`")


def _within_document(delimiter: str, strips_tabs: bool, text: str) -> str:
    """Returns the text, or raises if a line of it could end the here-document or lose its tab."""
    for line in text.split("\n")[1:]:
        if (line and delimiter.startswith(line)) or (strips_tabs and line.startswith("\t")):
            raise InvalidInput(f"{text!r} cannot stand in a here-document. Drop its line break.")
    return text
