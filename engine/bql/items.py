"""A statement as items: its tokens, nested by their brackets, and what the compiler puts among them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.limits import MAX_NESTING

BRACKETS = {"(": ")", "[": "]", "{": "}"}
# Words that end an expression, and words after which it must go on. Any other last name is an alias.
_ENDINGS = {"END", "FALSE", "ISNULL", "NOTNULL", "NULL", "PRECISION", "TRUE"}
_OPERATORS = {"AND", "AS", "COLLATE", "ESCAPE", "EXCLUDE", "FROM", "IN", "IS", "NOT", "OR", "OVER", "TO"}
_OPERATORS |= {"GLOB", "ILIKE", "LIKE", "TIME", "ZONE"}


@dataclass(frozen=True, eq=False)
class Brackets:
    """Items in brackets."""

    open: Token
    items: Sequence["Item"]
    close: Token

    def with_items(self, items: Sequence["Item"]) -> "Brackets":
        return Brackets(self.open, items, self.close)


@dataclass(frozen=True, eq=False)
class TableItem:
    """A DataFrame or an Arrow table, standing where a table's name can."""

    table: Any


@dataclass(eq=False)
class FunctionItem:
    """Python that maps Arrow arrays to one of some `type`, standing where a function's name can."""

    compute: Callable[..., Any]
    type: Any
    # Rows that pass it equal values still get a call each.
    is_random: bool = False
    # DuckDB passes on only the text of an exception, so the exception itself is kept here.
    error: Exception | None = None

    def call(self, *arrays: Any) -> Any:
        try:
            return self.compute(*arrays)
        except Exception as error:
            self.error = error
            raise


@dataclass(frozen=True, eq=False)
class CompiledItems:
    """Items that are plain SQL already, and are not to be looked into again."""

    items: Sequence["Item"]


# A `str` that is no `Token` is SQL of our own.
Leaf = Token | TableItem | FunctionItem | str
Item = Leaf | Brackets | CompiledItems
Items = Sequence[Item]


def nest(tokens: Iterable[Token | str]) -> list[Item]:
    """Gather tokens into their brackets. It is an error if those do not pair up."""
    levels: list[list[Item]] = [[]]
    opened: list[Token] = []
    for token in tokens:
        if not isinstance(token, Token) or token.type != "SYMBOL" or token not in "()[]{}":
            levels[-1].append(token)
        elif token in BRACKETS:
            if len(opened) == MAX_NESTING:
                raise Error(f"Brackets may be nested only {MAX_NESTING} deep.", token.start_pos)
            opened.append(token)
            levels.append([])
        elif opened and BRACKETS[opened[-1]] == token:
            items = levels.pop()
            levels[-1].append(Brackets(opened.pop(), items, token))
        else:
            raise Error(f"This {token} closes nothing.", token.start_pos)
    if opened:
        raise Error(f"This {opened[-1]} is never closed.", opened[-1].start_pos)
    return levels[0]


def leaves(items: Items) -> Iterator[Leaf]:
    """Flatten items again, with their brackets as tokens."""
    for item in items:
        if isinstance(item, Brackets):
            yield item.open
            yield from leaves(item.items)
            yield item.close
        elif isinstance(item, CompiledItems):
            yield from leaves(item.items)
        else:
            yield item


def tokens_of(items: Items) -> list[Token]:
    """The tokens among some items, at any depth."""
    return [leaf for leaf in leaves(items) if isinstance(leaf, Token)]


def offset_of(*items: Item) -> int | None:
    """Where the first token among some items is in the user's text."""
    return next((leaf.start_pos for leaf in leaves(items) if isinstance(leaf, Token)), None)


def word_of(item: Item | None) -> str:
    """A word in capitals, a symbol, or a group's opening bracket; empty for anything else."""
    if isinstance(item, Token):
        return item.upper() if item.type in ("WORD", "SYMBOL") else ""
    return str(item.open) if isinstance(item, Brackets) else ""


def words_of(items: Items) -> list[str]:
    """`word_of` each item."""
    return [word_of(item) for item in items]


def is_name(item: Item | None) -> TypeGuard[Token]:
    """Whether an item is a bare word or a name in double quotes."""
    return isinstance(item, Token) and item.type in ("WORD", "QUOTED")


def names_in(items: Items) -> set[str]:
    """Every name at any depth, in small letters."""
    return {unquote(token).lower() for token in tokens_of(items) if is_name(token)}


def split(items: Items, *separators: str) -> list[list[Item]]:
    """Cut at separators, passing over CASE expressions and the AND of a BETWEEN."""
    parts: list[list[Item]] = [[]]
    depth, is_between = 0, False
    for item in items:
        word = word_of(item)
        depth = max(depth + (word == "CASE") - (word == "END"), 0)
        if not depth and (word == "BETWEEN" or (word == "AND" and is_between)):
            is_between = word == "BETWEEN"
        elif not depth and word in separators:
            parts.append([])
            continue
        parts[-1].append(item)
    return parts


def join_items(separator: str, parts: Iterable[Items]) -> list[Item]:
    """Runs of items one after another, with a separator between them."""
    return [item for part in parts for item in (separator, *part)][1:]


class SelectColumn(NamedTuple):
    """One entry of a list of columns."""

    items: Items
    alias: Token | None = None

    @classmethod
    def read(cls, items: Items) -> "SelectColumn":
        """Take the alias off `x AS a`, `x a` or `a: x`."""
        words = words_of(items)
        if len(items) > 2 and is_name(first := items[0]) and words[1] == ":":
            return cls(items[2:], first)
        if len(items) > 2 and words[-2] == "AS" and isinstance(last := items[-1], Token):
            return cls(items[:-2], last)
        if len(items) > 1 and is_name(last := items[-1]) and words[-1] not in _ENDINGS:
            is_operator = getattr(items[-2], "type", "") == "SYMBOL" or words[-2] in _OPERATORS
            if not is_operator and "INTERVAL" not in words[-3:]:
                return cls(items[:-1], last)
        return cls(items)

    @property
    def aliased(self) -> Items:
        """The column with its alias, as it stands in a SELECT."""
        return [*self.items, "AS", self.alias] if self.alias else self.items

    @property
    def is_bare(self) -> bool:
        """Whether it is just a name, qualified or not."""
        return (
            all(map(is_name, self.items[::2])) and set(words_of(self.items[1::2])) <= {"."} and len(self.items) % 2 == 1
        )

    @property
    def is_many(self) -> bool:
        """Whether it stands for several columns."""
        words = words_of(self.items)
        is_star = words[:1] == ["*"] or (".", "*") in itertools.pairwise(words)
        return is_star or ("COLUMNS", "(") in itertools.pairwise(words_of(tokens_of(self.items)))


def is_keyword(words: Sequence[str], position: int) -> bool:
    """Whether a word that can open a clause does so here, and is not a name or part of a longer phrase."""
    word, before = words[position], words[position - 1] if position else ""
    after = words[position + 1] if position + 1 < len(words) else ""
    if before in (".", "AS") and word not in ("SELECT", "FROM", "WITH", ","):
        return False
    if word == "FROM":
        return before != "." and not (before == "DISTINCT" and words[position - 2] in ("IS", "NOT"))
    if word in ("GROUP", "ORDER"):
        return after == "BY"
    if word == "BY":
        return before not in ("GROUP", "ORDER", "PARTITION", "MODELED", "MODELLED")
    return not (word == "WITHIN" and after == "GROUP") and not (word == "EXCEPT" and before == "*")
