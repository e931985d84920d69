"""Noticing blanks that mean "does not apply", as a spouse's age does for a single person."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# With fewer blanks than this, or fewer filled cells, two columns may agree by chance.
_FEWEST = 10
_PLAIN_KINDS = (pa.types.is_string, pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)


def explain_blanks(table: Any) -> dict[str, tuple[str, Any]]:
    """For each column of an Arrow table that is blank just where another has one value: that other, and its value."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    gapped = [name for name, column in columns.items() if _FEWEST <= column.null_count <= len(table) - _FEWEST]
    if not gapped:
        return {}
    counts, by_rows = [columns[name].null_count for name in gapped], dict[bytes, list[str]]()
    for name in gapped:
        by_rows.setdefault(columns[name].is_null().to_numpy().tobytes(), []).append(name)
    causes: dict[str, tuple[str, Any]] = {}
    for other, column in columns.items():
        if any(is_kind(column.type) for is_kind in _PLAIN_KINDS):
            values, value_counts = pc.value_counts(column.drop_null()).flatten()
            for value in values.filter(np.isin(value_counts.to_numpy(), counts)):
                rows = pc.equal(column, value).fill_null(False).to_numpy().tobytes()
                causes |= {name: (other, value.as_py()) for name in by_rows.pop(rows, ())}
    return causes
