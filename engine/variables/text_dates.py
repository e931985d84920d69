"""Dates and times that are stored as ISO 8601 text, as `pd.read_csv` leaves them."""

import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Floats
from bayesloom.engine.variables.values import from_seconds

# So few dates as text, such as those of a survey's waves, are better kept as labels, which are drawn exactly.
FEW_DATES = 12
ISO_MOMENT = re.compile(
    r"(?P<clock>\d{4}-\d\d-\d\d(?:(?P<separator>[ T])\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)(?P<zone>Z|[+-]\d\d:?\d\d)?"
)


def parse_text_dates(column: "pd.Series[Any]") -> "pd.Series[Any] | None":
    """The column as timestamps, in UTC if it names zones. None unless it has text, all of which is dates or times."""
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    first = next(iter(column.dropna()[:1].tolist()), None)
    if not isinstance(first, str) or not (parts := ISO_MOMENT.fullmatch(first)):
        return None
    try:
        moments = pa.array(column, pa.string(), from_pandas=True).cast(pa.timestamp("us", parts["zone"] and "UTC"))
    except pa.ArrowException:
        return None
    return pd.Series(moments.to_pandas().array, column.index, name=column.name)


def most_precise_text(column: "pd.Series[Any]") -> str:
    """The cell whose layout can show all the others."""
    return str(max(filter(ISO_MOMENT.fullmatch, column.dropna().unique()), key=len))


def fits_layout(column: "pd.Series[Any]", example: str) -> bool:
    """Whether a column is dates as text, none of them more precise than the example."""
    return parse_text_dates(column) is not None and len(most_precise_text(column)) <= len(example)


def zone_in(example: str) -> Any:
    """The zone that a date's text names, or None."""
    return datetime.fromisoformat(example).tzinfo


def write_text_dates(seconds: Floats, example: str, dtype: Any) -> "pd.Series[Any]":
    """Moments as text, with the separator, the precision and the zone of an example."""
    parts = ISO_MOMENT.fullmatch(example)
    assert parts is not None
    zone, separator, length = parts["zone"] or "", parts["separator"] or "T", len(parts["clock"])
    offset = (zone_in(example) or UTC).utcoffset(None).total_seconds()
    moments = from_seconds(seconds + offset, np.dtype("M8[us]"), are_dates=False)
    in_full = np.datetime_as_string(moments.to_numpy()).tolist()
    texts = [text[:length].replace("T", separator) + zone for text in in_full]
    return pd.Series(texts, dtype=dtype).mask(np.isnan(seconds))
