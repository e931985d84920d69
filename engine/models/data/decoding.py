"""From floats back to the user's own kind of table."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesloom.engine import frames
from bayesloom.engine.arrays import Floats
from bayesloom.engine.models.data.batches import bounds_from_lengths
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.variables import values
from bayesloom.engine.variables.variable import Variable


class TableOrigin(NamedTuple):
    """What a model remembers of the DataFrame that it was fitted to."""

    # The dtype of each column of moments or durations, by position. Models see those as seconds.
    times: Mapping[int, Any] = {}
    # The table without its rows, if it was not pandas'.
    foreign: frames.Frame = None

    @classmethod
    def from_table(cls, X: Any, table: pd.DataFrame, labels: ColumnLabels) -> Self:
        times = {
            position: dtype
            for position, dtype in enumerate(table.dtypes if None in labels else ())
            if labels[position] is None
            and dtype.kind not in "fiub"
            and (values.is_duration(dtype) or values.holds_times(table.iloc[:, position]))
        }
        first = X[0] if isinstance(X, list) and X else X
        is_foreign = frames.is_frame(first) and not isinstance(first, pd.DataFrame)
        return cls(times, frames.without_rows(first) if is_foreign else None)

    def in_kind(self, rows: Any) -> Any:
        return rows if self.foreign is None else frames.rows_in_kind(rows, self.foreign)


def label_array(labels: Sequence[Any]) -> Any:
    """Labels as an array of their own dtype if they share one, and otherwise of objects."""
    if {type(label) for label in labels} in ({int}, {float}, {bool}):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


@lru_cache(maxsize=1024, typed=True)
def label_index(*labels: Any) -> "pd.Index[Any]":
    """Labels in the dtype that pandas would infer. That takes long, so each is made once: do not change it."""
    index: pd.Index[Any] = pd.Index(label_array(labels), tupleize_cols=False).infer_objects()
    return index


def _text_columns(rows: Floats, labels: ColumnLabels) -> dict[int, Any]:
    """For a short table, the columns of text by position. Looking each up alone costs more than all of its cells."""
    texts = {place: known for place, known in enumerate(labels) if known and set(map(type, known)) == {str}}
    if len(texts) < 4 or len(rows) > 1000:
        return {}
    codes = rows[:, list(texts)].astype(np.intp) + bounds_from_lengths(list(map(len, texts.values())))[:-1]
    cells = label_index(*chain.from_iterable(texts.values())).array.take(codes.T.ravel())
    return {place: cells[turn * len(rows) : (turn + 1) * len(rows)] for turn, place in enumerate(texts)}


def decode(rows: Floats, labels: ColumnLabels, names: Sequence[Hashable] | None, origin: TableOrigin) -> Any:
    """Decode rows into a DataFrame if the columns have names, and otherwise an array, which is flat for one column."""
    if all(known is None for known in labels) and not origin.times:
        if names is not None:
            return pd.DataFrame(rows, columns=list(names), copy=False)
        return rows[:, 0] if len(labels) == 1 else rows
    columns = list(rows.T)
    texts = {} if names is None else _text_columns(rows, labels)
    for position, known in enumerate(labels):
        if position in texts:
            columns[position] = texts[position]
        elif known is not None:
            choices = label_array(known) if names is None else label_index(*known).array
            columns[position] = choices.take(columns[position].astype(np.intp))
    for position, dtype in origin.times.items():
        stattype = "numerical" if values.is_duration(dtype) else "datetime"
        columns[position] = Variable("", stattype, dtype).decode(columns[position])
    if names is not None:
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)
    if len(columns) == 1:
        return columns[0]
    return np.stack(columns, axis=1, dtype=None if len({column.dtype for column in columns}) == 1 else object)


def fill_blanks(
    X: Any, rows: Floats, labels: ColumnLabels, names: Sequence[Hashable] | None, origin: TableOrigin
) -> Any:
    """Fill the blanks of X from encoded rows.

    A DataFrame keeps its library, its index, its other columns and, where the filled values allow, its dtypes.
    """
    if not frames.is_frame(X):
        return origin.in_kind(decode(rows, labels, names, origin))
    frame = frames.as_pandas(X)
    names = names or list(frame.columns if frame.shape[1] == len(labels) else range(len(labels)))
    columns = dict(frame.items())
    for position, (name, column) in enumerate(decode(rows, labels, names, origin).set_axis(frame.index).items()):
        columns[name] = _restore_dtype(columns[name], column, position in origin.times) if name in columns else column
    result = pd.DataFrame(columns)
    return (frames.filled_in_kind if result.shape == frame.shape else frames.rows_in_kind)(result, X)


def _restore_dtype(given: "pd.Series[Any]", filled: "pd.Series[Any]", is_time: bool) -> "pd.Series[Any]":
    if not given.hasnans:
        return given
    if is_time:
        if pd.api.types.infer_dtype(given) == "date":
            filled = pd.to_datetime(filled).dt.round("D").dt.date
        # Seconds as floats would round the known ones.
        return filled.mask(given.notna().to_numpy(), given.to_numpy())
    is_declared = isinstance(given.dtype, pd.CategoricalDtype) and filled.isin(given.dtype.categories).all()
    return filled.astype(given.dtype) if is_declared else filled
