"""The many shapes in which users pass a table or sequences, read as one table."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Ints
from bayesloom.engine.errors import unknown
from bayesloom.engine.frames import as_pandas, is_frame
from bayesloom.engine.models.data.batches import bounds_from_lengths
from bayesloom.engine.models.data.checks import InvalidInput

# A two-dimensional array or a DataFrame, as the user gave it.
RawTable = Any


def as_array(values: Any, name: str = "X") -> Any:
    """Convert to an array in which labels of mixed types keep their types."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    if isinstance(values, np.ndarray):
        return values
    if hasattr(values, "tocsr"):
        raise InvalidInput(f"{name} is a sparse matrix. Pass {name}.toarray().")
    try:
        array = np.asarray(values)
    except ValueError:
        raise InvalidInput(f"The rows of {name} differ in length.") from None
    return array if array.dtype.kind in "fiub" else np.array(values, object)


def as_table(X: Any, width: int | None) -> RawTable:
    """Read X as a DataFrame or a matrix. A vector is one column, unless the model has several and it is one row."""
    if type(X) is np.ndarray and X.ndim == 2:
        return X
    X = as_pandas(X)
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):
        X = pd.DataFrame(X) if all(np.ndim(value) == 1 for value in X.values()) else [X]
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        X = pd.DataFrame(X, dtype=object).infer_objects()
    if isinstance(X, pd.Series) and width in (None, 1):
        return X.to_frame() if X.name is not None else as_table(X.to_numpy(), width)
    if isinstance(X, pd.Series) and not isinstance(X.index, pd.RangeIndex):
        return as_table(X.to_dict(), width)
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            raise InvalidInput(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}. Rename one.")
        return X
    array = as_array(X)
    if array.ndim > 2:
        raise InvalidInput(f"X must be a table of rows and columns, but its shape is {array.shape}.")
    if array.ndim < 2:
        return array.reshape(1, -1) if width != 1 and width == array.size else array.reshape(-1, 1)
    return array


def is_one_sequence(X: Any, width: int | None, known: Callable[[], list[Any] | None] = list) -> bool:
    """Say whether X is one sequence, and not several. `known` gives the labels of a model of one column."""
    if (type(X) is np.ndarray and X.shape[1:] == (width,) and len(X)) or is_frame(X):
        return True
    if not isinstance(X, np.ndarray | list) and isinstance(X := as_pandas(X), pd.Series):
        return not (len(X) and isinstance(X.iloc[0], list | np.ndarray))
    if isinstance(X, str | Mapping):
        return True
    if not hasattr(X, "__len__") or not len(X):
        raise InvalidInput("X must be a sequence, or a list of sequences, and not empty.")
    if is_frame(first := X[0]):
        return False
    if np.ndim(first) == 0:
        if not (isinstance(first, str) and all(isinstance(word, str) for word in X) and max(map(len, X)) > 1):
            return True
        # Strings are spelled out if the model knows only letters or, before it knows any, if nearly all differ.
        labels = known()
        return not (all(len(str(label)) == 1 for label in labels) if labels else len(set(X)) > 0.8 * len(X))
    if np.ndim(first) > 1 or isinstance(as_pandas(first), pd.Series):
        return False
    if width is not None and width > 1:
        return True
    if isinstance(X, np.ndarray):
        if width is None and len(X) > len(first) > 1:
            raise InvalidInput(
                f"X has shape {X.shape}, which could be one sequence or many. "
                "Pass [X] for one sequence of rows, or list(X) for one sequence in each row."
            )
        return len(first) == 1
    return False


def _holds_text(sequences: Any) -> bool:
    """Whether they are plain lists or strings, none empty, that start with text."""
    is_plain = isinstance(sequences, list) and set(map(type, sequences)) <= {str, list} and all(sequences)
    return is_plain and isinstance(sequences[0][0], str)


def as_steps(X: Any, width: int | None, is_one: bool, allows_empty: bool = False) -> tuple[RawTable, Ints]:
    """One table of every sequence's steps, and the bounds of each sequence in it."""
    if isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[1]:
        return X.reshape(-1, X.shape[2]), np.arange(len(X) + 1) * X.shape[1]
    sequences = [X] if is_one else as_pandas(X)
    if _holds_text(sequences):
        # Making an array of each would take longer than scoring it.
        cells = np.fromiter(chain.from_iterable(sequences), object)
        if width in (None, 1) and pd.api.types.infer_dtype(cells) == "string":
            return cells[:, None], bounds_from_lengths(list(map(len, sequences)))
    tables = [as_table(list(steps) if isinstance(steps, str) else steps, width) for steps in sequences]
    lengths = [len(table) for table in tables]
    if 0 in lengths and not allows_empty:
        raise InvalidInput(f"Sequence {lengths.index(0)} of X is empty.")
    tables = [table for table in tables if len(table)] or [np.empty((0, width or 1))]
    if len({(type(table) is pd.DataFrame, table.shape[1]) for table in tables}) > 1:
        raise InvalidInput("The sequences of X must all have the same columns.")
    if len(tables) == 1:
        return tables[0], bounds_from_lengths(lengths)
    if isinstance(tables[0], pd.DataFrame):
        if tables[0].shape[1] == 1:
            tables = [table.set_axis(tables[0].columns, axis=1) for table in tables]
        if len({frozenset(table.columns) for table in tables}) > 1:
            raise InvalidInput("The sequences of X must all have the same columns.")
        return pd.concat(tables, ignore_index=True), bounds_from_lengths(lengths)
    is_mixed = len({table.dtype.kind in "fiub" for table in tables}) > 1
    return np.concatenate(tables, dtype=object if is_mixed else None), bounds_from_lengths(lengths)


def align_columns(table: RawTable, names: Sequence[Hashable] | None, width: int, partial: bool = False) -> RawTable:
    """Put a table's columns in the model's order. If it is `partial`, those that it lacks are blank."""
    if isinstance(table, pd.DataFrame) and (names is not None or (partial and table.columns.dtype.kind == "i")):
        names = list(range(width) if names is None else names)
        if table.columns.tolist() != names:
            absent = [name for name in names if name not in table.columns]
            # A column too many beside one too few is probably misspelt.
            if partial and absent and (extra := [name for name in table.columns if name not in names]):
                raise unknown("column", extra[0], names)
            if absent and not partial:
                raise InvalidInput(f"X has no column {absent[0]!r}. To leave it unobserved, fill it with NaN.")
            table = table.reindex(columns=names)
    if table.shape[1] != width:
        raise InvalidInput(f"X has {table.shape[1]} column{'s' * (table.shape[1] != 1)}, but the model has {width}.")
    return table


def label_vector(values: Any, argument: str) -> Any:
    """Read a label for each row, as a Series or a flat array."""
    values = as_pandas(values)
    column = values if isinstance(values, pd.Series) else as_array(values, argument)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise InvalidInput(f"{argument} must be a vector, but its shape is {column.shape}.")
    return column
