"""BQL's one parser: a cursor over a statement's items, which commands, forms and expressions read by recursive descent.

Only BQL is parsed. The SQL around and inside it is taken as a run of items, for DuckDB to read. No word is reserved:
it is a keyword where a reader asks for it, and otherwise a name.

A phrase is keywords or symbols with blanks between. As in the manual, `a/b` is a choice and `[a b]` is optional:

    cursor.expect("OVERRIDE [GENERATIVE] MODEL FOR")
    cursor.accept("VIEW/CONTEXT OF")

The cursor remembers what was asked for at the furthest place that it reached. That is what a syntax error says was
expected, and what completion offers.
"""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from bayesloom.engine.bql.items import Brackets, Item, Items, is_keyword, is_name, offset_of, tokens_of, words_of
from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import Error, either

T = TypeVar("T")

# These would be lost among the commas of a message.
_IN_WORDS = {",": "a comma", ";": "a semicolon"}


class SyntaxMismatch(Error):
    """What comes next is none of the things that could."""


@cache
def expand_phrases(*phrases: str) -> tuple[str, ...]:
    """Every way to write some phrases, each with no choices or optional parts left in it."""
    expanded = []
    for phrase in phrases:
        parts = [
            [*expand_phrases(optional), ""] if optional else choices.split("/")
            for optional, choices in re.findall(r"\[(.+?)\]|(\S+)", phrase)
        ]
        expanded += [" ".join(filter(None, words)) for words in itertools.product(*parts)]
    return tuple(expanded)


@cache
def _by_first_word(phrases: tuple[str, ...]) -> dict[str, list[list[str]]]:
    """The words of each way to write some phrases, the longest first."""
    index: dict[str, list[list[str]]] = {}
    for words in map(str.split, expand_phrases(*phrases)):
        index.setdefault(words[0], []).append(words)
    return {first: sorted(alike, key=len, reverse=True) for first, alike in index.items()}


def _shared_start(*phrases: list[str]) -> list[str]:
    """The first words, as far as all the phrases agree."""
    places = itertools.takewhile(lambda words: len(set(words)) == 1, zip(*phrases, strict=False))
    return [words[0] for words in places]


@dataclass
class Wanted:
    """All that was asked for at one place."""

    # A position for each pair of brackets that the place is in, and then its own. Later places compare greater.
    place: tuple[int, ...] = ()
    offset: int | None = None
    found: Item | None = None
    # Phrases, and descriptions in small letters such as "a number".
    choices: list[str] = field(default_factory=list)
    # Such as "table" or "stattype".
    name_kinds: list[str] = field(default_factory=list)

    def error(self) -> SyntaxMismatch:
        """Phrases that start alike are shown as far as they agree."""
        alike: dict[str, list[list[str]]] = {}
        for choice in self.choices:
            alike.setdefault(choice.split()[0] if choice.isupper() else choice, []).append(choice.split())
        starts = [" ".join(_shared_start(*phrases)) for phrases in alike.values()]
        shown = either([_IN_WORDS.get(start, start) for start in starts])
        found = self.found.open if isinstance(self.found, Brackets) else self.found
        return SyntaxMismatch(
            f"Expected {shown}, but {'nothing follows' if found is None else f'found {found}'}.", self.offset
        )


class Cursor:
    """Reads a run of items from left to right."""

    def __init__(self, items: Items, end: int | None = None) -> None:
        """`end` is where an error points if there are no items."""
        self.items = items
        self.words = words_of(items)
        self.position = 0
        # The words that `begin` last took, in capitals, and their offset.
        self.opening, self.start = "", end
        self.wanted = Wanted()
        self._end = end
        # Within `brackets`: their place, and the one that closes them.
        self._outer_place: tuple[int, ...] = ()
        self._closing: Token | None = None

    # Looking ahead

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.items)

    @property
    def offset(self) -> int | None:
        """Where the next item is in the user's text."""
        return self._offset_at(self.position)

    @property
    def taken(self) -> Items:
        """The items before the next one."""
        return self.items[: self.position]

    def peek(self, ahead: int = 0) -> Item | None:
        position = self.position + ahead
        return self.items[position] if 0 <= position < len(self.items) else None

    def sees(self, *phrases: str) -> str:
        """The longest of the phrases that comes next, as written there but in capitals; or else an empty string."""
        if not self.at_end:
            for words in _by_first_word(phrases).get(self.words[self.position], ()):
                if self.words[self.position : self.position + len(words)] == words:
                    return " ".join(words)
        return ""

    def sees_brackets(self, bracket: str = "(") -> bool:
        """Whether optional brackets come next. Unlike `sees`, this counts them among what was wanted here."""
        self._want(bracket)
        return bool(self.sees(bracket))

    # Keywords and symbols

    def skip(self, *phrases: str) -> str:
        """Take what `sees` gives. It is for phrases that an error or a completion should not suggest."""
        phrase = self.sees(*phrases)
        self.position += len(phrase.split())
        return phrase

    def accept(self, *phrases: str) -> str:
        """Take one of the phrases if it comes next, and return it as `sees` does."""
        phrase, index = self.sees(*phrases), _by_first_word(phrases)
        # Once one phrase fits, only a longer one that starts alike could still be wanted.
        for words in index[self.words[self.position]] if phrase else itertools.chain(*index.values()):
            coming = self.words[self.position : self.position + len(words)]
            if coming != words:
                n_matched = len(_shared_start(words, coming)) if coming[:1] == words[:1] else 0
                self._want(" ".join(words[n_matched:]), ahead=n_matched)
        self.position += len(phrase.split())
        return phrase

    def expect(self, *phrases: str) -> str:
        """Take one of the phrases, which must come next."""
        if not (phrase := self.accept(*phrases)):
            raise self.expected()
        return phrase

    def begin(self, *phrases: str) -> str:
        """Take the words that open a command, a form or an expression, and keep them as `opening`."""
        self.start = self.offset
        self.opening = self.expect(*phrases)
        return self.opening

    # Names, values and SQL

    def take(self) -> Item:
        self.position += 1
        return self.items[self.position - 1]

    def accept_name(self, kind: str = "name") -> Token | None:
        """Take a name if one comes next. Completion offers the known names of its `kind`, such as "table"."""
        if is_name(token := self.peek()):
            self.position += 1
            return token
        self._want(f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}", name_kind=kind)
        return None

    def name(self, kind: str = "name") -> Token:
        """Take a name, which must come next."""
        if (token := self.accept_name(kind)) is None:
            raise self.expected()
        return token

    def names(self, kind: str) -> list[Token]:
        """Take `a, b, ...`."""
        return [self.name(kind) for _ in self.separated()]

    def token(self, description: str, *types: str) -> Token:
        """Take a token of one of some types."""
        if not isinstance(token := self.peek(), Token) or token.type not in types:
            raise self.expected(description)
        self.position += 1
        return token

    def number_token(self) -> Token:
        """Take a number, or a parameter that will hold one."""
        return self.token("a number", "NUMBER", "PARAMETER")

    def group(self, bracket: str = "(") -> Brackets:
        """Take a pair of brackets with all that they hold, unread."""
        if not isinstance(group := self.peek(), Brackets) or group.open != bracket:
            raise self.expected(bracket)
        self.position += 1
        return group

    def until(self, stops: Collection[str]) -> Items:
        """Take the items before the first of some keywords, or all that are left."""
        start = self.position
        while not self.at_end and not (self.words[self.position] in stops and is_keyword(self.words, self.position)):
            self.position += 1
        return self.items[start : self.position]

    def rest(self) -> Items:
        """Take all that is left."""
        start, self.position = self.position, len(self.items)
        return self.items[start:]

    # Structure

    @contextmanager
    def brackets(self, bracket: str = "(") -> Iterator[None]:
        """Within the block, the cursor is inside the brackets that come next. It must read all that they hold."""
        group = self.group(bracket)
        outside = self.items, self.words, self.position, self._outer_place, self._closing
        self._outer_place, self._closing = (*self._outer_place, self.position - 1), group.close
        self.items, self.words, self.position = group.items, words_of(group.items), 0
        try:
            yield
            self.finish(group.close)
        finally:
            self.items, self.words, self.position, self._outer_place, self._closing = outside

    def separated(self, separator: str = ",") -> Iterator[None]:
        """Loop once, and again after each separator."""
        yield
        while self.accept(separator):
            yield

    def clauses(self, *separators: str) -> Iterator[None]:
        """Loop once for each clause in the brackets that the cursor is in. Empty ones are passed over."""
        while not self.at_end:
            if not self.skip(*separators):
                yield
                if not self.accept(*separators):
                    return

    def attempt(self, read: Callable[["Cursor"], T]) -> T | None:
        """What `read` makes of the items that come next. If they do not fit its syntax: None, and nothing is taken."""
        start = self.position
        try:
            return read(self)
        except SyntaxMismatch:
            self.position = start
            return None

    # Errors

    def finish(self, *choices: str) -> None:
        """Require that nothing is left. `choices` are what could follow these items in the statement."""
        if not self.at_end:
            raise self.expected(*choices or ["nothing more"])

    def expected(self, *choices: str) -> SyntaxMismatch:
        """The error to raise if nothing that was asked for comes next. `choices` would have fitted too."""
        for choice in choices:
            self._want(choice)
        return self.wanted.error()

    def _want(self, choice: str, ahead: int = 0, name_kind: str | None = None) -> None:
        place = (*self._outer_place, self.position + ahead)
        if place > self.wanted.place:
            found = self._closing if (item := self.peek(ahead)) is None else item
            self.wanted = Wanted(place, self._offset_at(self.position + ahead), found)
        if place == self.wanted.place:
            self.wanted.choices.append(choice)
            self.wanted.name_kinds += [name_kind] if name_kind else []

    def _offset_at(self, position: int) -> int | None:
        if position < len(self.items):
            return offset_of(self.items[position])
        if self._closing is not None:
            return self._closing.start_pos
        return next((tokens[-1].end_pos for item in reversed(self.items) if (tokens := tokens_of([item]))), self._end)
