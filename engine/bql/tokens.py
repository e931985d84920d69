"""Cutting text into tokens, by rules that BQL shares with DuckDB's SQL."""

import bisect
import re
from collections.abc import Iterator, Sequence
from typing import Self

from bayesloom.engine.errors import Error

# A colon that touches an operand belongs to a slice, a struct or a lambda, and is no parameter.
_PATTERN = re.compile(
    r"""
      (?P<BLANK>     \s+ | --[^\n]* )
    | (?P<COMMENT>   /\* )
    | (?P<STRING>    [eE]'(?:[^'\\]|\\.|'')*+' | '(?:[^']|'')*+' | \$(?P<tag>[A-Za-z_]*)\$.*?\$(?P=tag)\$ )
    | (?P<QUOTED>    "(?:[^"]|"")*+" )
    | (?P<NUMBER>    (?:[0-9](?:_?[0-9])*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)? )
    | (?P<WORD>      (?:[^\W0-9]|[^\x00-\x7f\s])(?:[\w$]|[^\x00-\x7f\s])* )
    | (?P<PARAMETER> \?[0-9]* | \$\w+ | (?<![<^])@[^\W\d]\w* | (?<![\w'")\]])(?<![\w'")\]]\[):[^\W\d]\w* )
    | (?P<UNCLOSED>  ['"] )
    | (?P<SYMBOL>    :: | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


class Token(str):
    """A piece of the user's text, which knows its type and its place."""

    # WORD, QUOTED (a name in double quotes), STRING, NUMBER, PARAMETER or SYMBOL.
    type: str
    # Offsets in the text. A token that the compiler makes up has those of what it stands for, if any.
    start_pos: int | None
    end_pos: int | None

    def __new__(cls, type: str, text: str, start_pos: int | None = None, end_pos: int | None = None) -> Self:
        token = super().__new__(cls, text)
        token.type, token.start_pos, token.end_pos = type, start_pos, end_pos
        return token


def tokenize(text: str, position: int = 0) -> Iterator[Token]:
    """The tokens from `position` on, without blanks and comments."""
    while match := _PATTERN.match(text, position):
        kind, position = str(match.lastgroup), match.end()
        if kind == "UNCLOSED":
            raise Error(f"This {match[0]} is never closed.", match.start())
        if kind == "COMMENT":
            position = _end_of_comment(text, match.start())
        elif kind != "BLANK":
            yield Token(kind, match[0], match.start(), position)


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise Error("This /* is never closed.", start)


def place_of(offset: int, tokens: Sequence[Token]) -> int:
    """How many of a text's tokens start before an offset in it."""
    return bisect.bisect_left(tokens, offset, key=lambda token: token.start_pos or 0)


def unquote(token: Token) -> str:
    """The name or text that a token spells."""
    if token.type not in ("QUOTED", "STRING"):
        return str(token)
    if token[0] == "$":
        tag_length = token.index("$", 1) + 1
        return token[tag_length:-tag_length]
    if token[0] in "eE":
        escapes = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
        return re.sub(r"(?s)\\(.)|''", lambda match: escapes.get(match[1], match[1] or "'"), token[2:-1])
    return token[1:-1].replace(token[0] * 2, token[0])
