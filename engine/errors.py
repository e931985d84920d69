"""The errors that a user can cause."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self


class Error(Exception):
    """A mistake in a statement, an argument or a table.

    Parameters
    ----------
    message : str
        What is wrong, and what to do next.
    offset : int, optional
        Where in the statement's text the mistake is, in characters.
    """

    def __init__(self, message: str, offset: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset
        self.source: str | None = None

    def within(self, source: str) -> Self:
        """Attach the text that `offset` points into, so that the message shows a caret.

        Parameters
        ----------
        source : str
            The statement. It is ignored if the error has one already.

        Returns
        -------
        Error
            This error.
        """
        if self.source is None:
            self.source = source
        return self

    def __str__(self) -> str:
        if self.source is None or self.offset is None:
            return self.message
        return f"{self.message}\n\n{_point_at(self.source, self.offset)}"


@contextmanager
def located(offset: int | None) -> Iterator[None]:
    """Point an error raised in this block at `offset`, unless it has a place of its own."""
    try:
        yield
    except Error as error:
        if error.offset is None and error.source is None:
            error.offset = offset
        raise


class Impossible(Error):
    """Conditions that leave nothing to draw from, or to divide by."""

    def __init__(self, message: str = "The conditions are impossible: the models give them probability zero.") -> None:
        super().__init__(message)


class Ambiguous(Error):
    """A file that can be read in several ways. `options` maps each way, in words, to the import option for it."""

    def __init__(self, question: str, advice: str = "", options: Mapping[str, str] | None = None) -> None:
        super().__init__(f"{question} {advice}".strip())
        self.question, self.options = question, options or {}


class Outdated(Error):
    """Another thread changed what a statement had begun to read."""


def _point_at(source: str, offset: int, reach: int = 70) -> str:
    line_start = source.rfind("\n", 0, offset) + 1
    start = max(line_start, offset - reach)
    line = source[start : offset + reach].split("\n")[0].replace("\t", " ")
    line_number = source.count("\n", 0, offset) + 1
    margin = f"  line {line_number}: " + ("..." if start > line_start else "")
    return f"{margin}{line}\n{' ' * (len(margin) + offset - start)}^"


def either(choices: Sequence[str]) -> str:
    """As in "a, b or c"."""
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


def suggest(name: object, known: Iterable[object], are_all: bool = True) -> str:
    """A sentence naming the known names nearest to `name`, or else the first few, if those are all that there are."""
    spellings = {str(candidate).lower(): str(candidate) for candidate in known}
    if nearest := difflib.get_close_matches(str(name).lower(), spellings, n=3):
        return f" Did you mean {' or '.join(repr(spellings[match]) for match in nearest)}?"
    if not spellings or not are_all:
        return ""
    listed = ", ".join(map(repr, list(spellings.values())[:8]))
    return f" Choose from {listed}{', ...' if len(spellings) > 8 else '.'}"


def unknown(kind: str, name: object, known: Iterable[object], offset: int | None = None) -> Error:
    """The error for a name that refers to nothing."""
    return Error(f"There is no {kind} named {str(name)!r}.{suggest(name, known)}", offset)
