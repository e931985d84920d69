"""Noticing blanks that mean "does not apply", as a spouse's age does for a single person."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# With fewer blanks than this, or fewer filled cells, two columns may agree by chance.
_FEWEST = 10
# The share of those by which two columns may disagree, since real tables have slips.
_SLACK = 0.05
# Each is compared with every column.
_MOST_CHECKED = 100
_PLAIN_KINDS = (pa.types.is_string, pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)


def explain_blanks(table: Any) -> dict[str, tuple[str, Any]]:
    """For each column of an Arrow table that is blank just where another has one value: that other, and its value."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    gapped = [name for name, column in columns.items() if _FEWEST <= column.null_count <= len(table) - _FEWEST]
    if not gapped:
        return {}
    is_blank = np.array([columns[name].is_null().to_numpy() for name in gapped[:_MOST_CHECKED]])
    n_blanks = is_blank.sum(axis=1)
    slack = _SLACK * np.minimum(n_blanks, len(table) - n_blanks)
    causes: dict[str, tuple[str, Any]] = {}
    for other, column in columns.items():
        if not any(is_kind(column.type) for is_kind in _PLAIN_KINDS):
            continue
        values, counts = pc.value_counts(column.drop_null()).flatten()
        for place in np.flatnonzero(counts.to_numpy() >= _FEWEST):
            if len(near := np.flatnonzero(abs(n_blanks - counts[place].as_py()) <= slack)):
                has_value = pc.equal(column, values[place]).fill_null(False).to_numpy()
                for match in near[(is_blank[near] != has_value).sum(axis=1) <= slack[near]]:
                    causes.setdefault(gapped[match], (other, values[place].as_py()))
    return causes
