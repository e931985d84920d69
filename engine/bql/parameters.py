"""Binding Python values to `?`, `?2`, `:x`, `@x` and `$x`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.bql.tokens import Token
from bayesloom.engine.errors import Error

Parameters = Sequence[Any] | Mapping[str, Any] | None


class Binding(NamedTuple):
    # What DuckDB knows the parameter as. Its names ignore case, and Python's do not.
    name: str
    value: Any


def bind(tokens: Iterable[Token], parameters: Parameters) -> dict[int | None, Binding]:
    """Each parameter's binding, by its position in the text. As in SQLite, a new one takes the next number."""
    if isinstance(parameters, str) or not isinstance(parameters, Sequence | Mapping | np.ndarray | None):
        raise Error(f"params must be a list or a dict; it is a {type(parameters).__name__}.")
    parameters = () if parameters is None else parameters
    bindings: dict[int | None, Binding] = {}
    numbers: dict[str, int] = {}
    highest = 0
    for token in tokens:
        if token.type != "PARAMETER":
            continue
        key = token[1:] or str(highest + 1)
        number = int(key[:9]) if key.isdecimal() else numbers.setdefault(key, highest + 1)
        highest = max(highest, number)
        if isinstance(parameters, Mapping) and key in parameters:
            bindings[token.start_pos] = Binding(f"p{key.encode().hex()}", _plain(parameters[key]))
        elif not isinstance(parameters, Mapping) and 1 <= number <= len(parameters):
            bindings[token.start_pos] = Binding(f"p{number}", _plain(parameters[number - 1]))
        else:
            raise Error(f"No value is bound to {token}.", token.start_pos)
    if not isinstance(parameters, Mapping) and len(parameters) > highest:
        raise Error(f"{len(parameters)} values were given for {highest} parameter{'s' * (highest != 1)}.")
    return bindings


def _plain(value: Any) -> Any:
    """NumPy's and pandas' values as Python's own, with None for their blanks."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, list | tuple | set | frozenset | range | np.ndarray | pd.Series | pd.Index):
        return [_plain(element) for element in value]
    if pd.isna(value) is True or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    return value.item() if isinstance(value, np.generic) else value
