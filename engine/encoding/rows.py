"""Small operations on encoded rows and cells, which several kinds of model need. NaN is a blank."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.protocol import has_cells


def without_variable(rows: Floats, position: int) -> Floats:
    """A copy of the rows in which one variable is blank."""
    return np.where(np.arange(rows.shape[1]) == position, np.nan, rows)


def without_asked_cells(given: Floats, asked: Floats) -> Floats:
    """The `given` rows, blank wherever the `asked` rows have a cell too. Either may be one row for all."""
    is_in_both = has_cells(asked) & has_cells(given)
    return np.where(is_in_both & ~np.isnan(asked), np.nan, given) if is_in_both.any() else given


def by_code(table: Any, codes: Floats, otherwise: float = np.nan) -> Floats:
    """Look up each label's entry in a table; `otherwise` for a blank, and for a label past the table's end."""
    is_listed = (codes >= 0) & (codes < len(table))
    return np.append(table, otherwise)[np.where(is_listed, codes, -1).astype(np.intp)]
