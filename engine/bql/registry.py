"""Finding the function that reads a command, a form or an expression, by the words that open it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from bayesloom.engine.bql.parser import expand_phrases

Read = TypeVar("Read")


class Registry(dict[str, Read]):
    """Functions by each way to write their opening words."""

    def __init__(self) -> None:
        super().__init__()
        # What they were registered with, in the notation of vocabulary.py.
        self.outlines: list[str] = []
        self.clauses: list[str] = []

    def register(self, *openings: str, then: str = "", clauses: Sequence[str] = ()) -> Callable[[Read], Read]:
        """A decorator for the function that reads what follows any of some phrases.

        A query cannot be read without running parts of it. So for completion, and for naming a misspelt keyword, a form
        or an expression outlines its other words: `then` comes straight after the opening, as "OF <column>" does, and
        `clauses` may come later. Those that are in vocabulary.py need no outline, and nor does a command.
        """

        def add(function: Read) -> Read:
            self.update(dict.fromkeys(expand_phrases(*openings), function))
            self.outlines += [f"{opening} {then}" for opening in expand_phrases(*openings)]
            self.clauses += clauses
            return function

        return add
