"""Cutting text into tokens and statements, by rules that BQL shares with DuckDB's SQL."""

import re
from collections.abc import Iterator

from lark import Token

from bayesloom.engine.errors import Error

_PATTERN = re.compile(
    r"""
      (?P<BLANK>   \s+ | --[^\n]* | /\*.*?\*/ )
    | (?P<STRING>  [eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | \$(?P<tag>[A-Za-z_]*)\$.*?\$(?P=tag)\$ )
    | (?P<QUOTED>  "(?:[^"]|"")*" )
    | (?P<NUMBER>  (?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)? )
    | (?P<WORD>    [^\W\d][\w$]* )
    | (?P<UNCLOSED> ['"] | /\* )
    | (?P<SYMBOL>  :: | . )
    """,
    re.VERBOSE | re.DOTALL,
)


def tokenize(text: str) -> Iterator[Token]:
    for match in _PATTERN.finditer(text):
        if match.lastgroup == "UNCLOSED":
            raise Error(f"This {match[0]} is never closed.", match.start())
        if match.lastgroup != "BLANK":
            yield Token(str(match.lastgroup), match[0], match.start(), end_pos=match.end())


def split_statements(text: str) -> list[list[Token]]:
    """A semicolon ends a statement, except within brackets."""
    statements: list[list[Token]] = [[]]
    depth = 0
    for token in tokenize(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == ";" and depth <= 0:
            statements.append([])
        else:
            statements[-1].append(token)
    return [tokens for tokens in statements if tokens]


def unquote(token: Token) -> str:
    """The name or text that a token spells."""
    return token[1:-1].replace(token[0] * 2, token[0]) if token.type in ("QUOTED", "STRING") else str(token)
