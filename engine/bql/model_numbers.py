"""The sets of models that commands and queries choose, such as `0, 2-5`."""

from typing import NamedTuple

from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.errors import Error

# The last two are BayesDB's words of 2017.
MODELS = "MODEL/MODELS/ANALYSIS/ANALYSES"

_HIGHEST_NUMBER = 100_000


class ModelNumbers(NamedTuple):
    # Sorted; None for all of a generator's models.
    numbers: list[int] | None
    offset: int | None


def read_model_numbers(cursor: Cursor) -> ModelNumbers:
    """Read `0, 2-5`."""
    offset, numbers = cursor.offset, set[int]()
    for _ in cursor.separated():
        first = _read_number(cursor)
        if (last := _read_number(cursor) if cursor.accept("-") else first) < first:
            raise Error(f"The range {first}-{last} holds no models.", offset)
        numbers.update(range(first, last + 1))
    return ModelNumbers(sorted(numbers), offset)


def _read_number(cursor: Cursor) -> int:
    token = cursor.token("a model's number", "NUMBER")
    if not token.isdigit() or int(token) > _HIGHEST_NUMBER:
        raise Error(f"Expected a whole number up to {_HIGHEST_NUMBER:,}, but found {token}.", token.start_pos)
    return int(token)
