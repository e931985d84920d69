"""From a command's tokens to a syntax tree."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from lark import Lark, Token, Tree
from lark.exceptions import UnexpectedToken
from lark.lexer import Lexer
from lark.parsers.lalr_interactive_parser import InteractiveParser

from bayesloom.engine.errors import Error, either

Node = Tree[Token]

_KINDS = {
    "WORD": "a name",
    "QUOTED": "a name",
    "STRING": "'text'",
    "NUMBER": "a number",
    "PARAMETER": "a parameter",
    "$END": "the end of the statement",
}
_MOST_RETRIES = 8
_FIRST_WORDS = 5
# Whatever else is created, altered or dropped is DuckDB's business.
_OBJECTS = {"TABLE", "POPULATION", "GENERATOR", "METAMODEL", "ANALYSIS", "ANALYSES", "MODEL", "MODELS", "VIEW", "INDEX"}
_MODIFIERS = {"OR", "REPLACE", "TEMP", "TEMPORARY", "UNIQUE"}


class _FedByHand(Lexer):
    __future_interface__ = 2

    def __init__(self, configuration: Any) -> None: ...

    def lex(self, lexer_state: Any, parser_state: Any) -> Any:
        raise NotImplementedError


@cache
def _grammar() -> tuple[Lark, dict[str, str]]:
    """The parser, and the terminal that each keyword or bracket stands for."""
    text = "\n".join(
        resources.files(__package__).joinpath(f"{part}.lark").read_text() for part in ("commands", "shared")
    )
    lark = Lark(text, start="statement", parser="lalr", lexer=_FedByHand, propagate_positions=True)
    return lark, {terminal.pattern.value: terminal.name for terminal in lark.terminals}


def keywords() -> set[str]:
    """The words of the commands."""
    return {spelling for spelling in _grammar()[1] if spelling.isalpha()}


@cache
def verbs() -> set[str]:
    """The first words of the commands."""
    lark, terminals = _grammar()
    first = lark.parse_interactive().choices()
    return {spelling for spelling, terminal in terminals.items() if terminal in first and spelling.isalpha()}


def is_command(tokens: Sequence[Token]) -> bool:
    """Whether a statement is one of commands.lark. The others are queries, or DuckDB's own."""
    verb, *rest = [token.upper() for token in tokens[:_FIRST_WORDS]] or [""]
    if verb in ("CREATE", "ALTER", "DROP"):
        return next((word for word in rest if word not in _MODIFIERS), "TABLE") in _OBJECTS
    # DuckDB would take ANALYSE for a statement of its own, and do nothing to the models.
    return verb in verbs() or verb == "ANALYSE"


def parse(tokens: Sequence[Token]) -> Node:
    """A word is read as a keyword wherever it can be one. If that fails, the nearest such words are tried as names."""
    read_as_keywords: list[int] = []
    try:
        return _parse(tokens, read_as_keywords)
    except Error:
        for position in read_as_keywords[: -_MOST_RETRIES - 1 : -1]:
            if position == 0:
                continue
            try:
                return _parse(tokens, [], as_name=position)
            except Error:
                continue
        raise


def _parse(tokens: Sequence[Token], read_as_keywords: list[int], as_name: int | None = None) -> Node:
    parser = _grammar()[0].parse_interactive()
    try:
        _feed(parser, tokens, read_as_keywords, as_name)
        tree: Node = parser.feed_eof(tokens[-1])
    except UnexpectedToken as error:
        is_end = error.token.type == "$END"
        found = "the statement ends" if is_end else f"found {error.token}"
        raise Error(
            f"Expected {_describe(parser.accepts())}, but {found}.",
            tokens[-1].end_pos if is_end else error.token.start_pos,
        ) from None
    return tree


def _feed(
    parser: InteractiveParser, tokens: Sequence[Token], read_as_keywords: list[int], as_name: int | None = None
) -> None:
    terminals = _grammar()[1]
    for position, token in enumerate(tokens):
        terminal = terminals.get(token.upper()) if token.type in ("WORD", "SYMBOL") else None
        if terminal and (token in "()" or (position != as_name and terminal in parser.choices())):
            read_as_keywords.append(position)
            token = token.update(type=terminal)
        parser.feed_token(token)


class Accepted(NamedTuple):
    keywords: set[str]
    takes_name: bool


def accepted_after(tokens: Sequence[Token]) -> Accepted | None:
    """What the grammar takes next. None if the tokens start no command, or end within SQL."""
    # SQL that starts within a command's first words runs to its end, which may be megabytes away.
    if len(tokens) > _FIRST_WORDS and accepted_after(tokens[:_FIRST_WORDS]) is None:
        return None
    lark, terminals = _grammar()
    parser = lark.parse_interactive()
    try:
        _feed(parser, tokens, [])
    except UnexpectedToken:
        return None
    accepted = parser.accepts()
    words = {spelling for spelling, terminal in terminals.items() if terminal in accepted and spelling.isalpha()}
    return None if "SYMBOL" in accepted and not words else Accepted(words, "WORD" in accepted)


def _describe(expected: Iterable[str]) -> str:
    spellings = {name: spelling for spelling, name in _grammar()[1].items()} | _KINDS
    return either(sorted({spellings[name] for name in expected if name in spellings}))


def model_numbers(model_set: Node | None) -> list[int] | None:
    if model_set is None:
        return None
    ranges: list[Any] = [node.children for node in model_set.find_data("model_range")]
    return [number for ends in ranges for number in range(whole_number(ends[0]), whole_number(ends[-1]) + 1)]


def whole_number(token: Token, most: int = 100_000) -> int:
    if not token.isdigit() or int(token) > most:
        raise Error(f"Expected a whole number up to {most:,}, but found {token}.", token.start_pos)
    return int(token)
