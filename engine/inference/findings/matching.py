"""The real rows that meet a question's conditions, to set beside the models' answer."""

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.inference.conditions import Cells
from bayesloom.engine.protocol import Dataset, Event, is_within
from bayesloom.engine.variables.variable import BLANK

# A number matches within this share of its column's spread.
_REACH = 0.25
_IQR_OF_A_NORMAL = 1.349


def reach_of(dataset: Dataset, position: int) -> float:
    """How far a cell may lie from a given value and still match it; 0 for a label."""
    column = dataset.column(position)
    if dataset.variables[position].labels is not None or not len(values := column[np.isfinite(column)]):
        return 0.0
    low, high = np.quantile(values, [0.25, 0.75])
    # Where half of the rows have one value, the others set the scale, and it is no wider than theirs.
    if low == high and (values != low).any():
        return _REACH * float(np.median(np.abs(values[values != low] - low)))
    return _REACH * float(high - low) / _IQR_OF_A_NORMAL


def matches(dataset: Dataset, rows: Cells, given: Cells, event: Event) -> Bools:
    """Whether each of some rows meets the conditions. `dataset` sets the scales. A blank meets no condition."""
    is_match = np.ones(1, bool)
    for position, wanted in given.items():
        cells, support = rows[position], dataset.variables[position].support
        with np.errstate(invalid="ignore"):
            gaps: Floats = np.abs(cells - wanted)
            if support and support.wraps:
                gaps = np.minimum(gaps % (period := support.high - support.low), -gaps % period)
        is_near = (gaps <= reach_of(dataset, position)) | ((cells == BLANK) & (wanted == BLANK))
        is_match = is_match & (is_near | np.isnan(wanted))
    for position, region in event.items():
        is_match = is_match & is_within(rows[position], region)
    return is_match
