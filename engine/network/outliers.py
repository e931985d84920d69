"""Finding a number's wild values, such as slipped decimal points and codes for a blank.

Least squares would follow them, and an anchor would carry one into every prediction for its row. Values are wild if a
wide gap parts them from the rest, and they are either codes, or are not accounted for by the other cells of their rows.
"""

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.encoding.gaps import ANY_VALUE, is_beyond, range_before_gap
from bayesloom.engine.network.anchors import DesignMatrix
from bayesloom.engine.network.features import Encoder

_MOST_WILD = 0.05
# Far values are real if the other columns explain this share of which rows have them.
_EXPLAINED = 0.5
_MOST_FAR_ROWS = 200


def find_tame_ranges(rows: Floats, sample: Floats, encoder: Encoder) -> dict[int, tuple[float, float]]:
    """For each variable that has wild values in the rows, the range that holds the others. `sample` is some rows."""
    ranges = {j: _range_of_bulk(own.coding, rows[:, j]) for j, own in enumerate(encoder.features)}
    if not (ranges := {j: ends for j, ends in ranges.items() if ends != ANY_VALUE}):
        return {}
    far_rows = [np.flatnonzero(is_beyond(rows[:, j], ends))[:_MOST_FAR_ROWS] for j, ends in ranges.items()]
    rows = np.vstack([sample, rows[np.unique(np.concatenate(far_rows))]])
    design = DesignMatrix(encoder, encoder.encode(rows))

    def are_wild(variable: int) -> bool:
        if encoder.features[variable].coding.codes:
            return True
        values = rows[:, variable]
        is_far = np.where(np.isfinite(values), is_beyond(values, ranges[variable]), np.nan)
        return bool(design.regress(variable, is_far[None]).variances[0] > (1 - _EXPLAINED) * np.nanvar(is_far))

    return {j: ends for j, ends in ranges.items() if are_wild(j)}


def _range_of_bulk(coding: Coding, values: Floats) -> tuple[float, float]:
    """The range that stops short of any wide gap, and of any code."""
    if coding.support is None:
        return ANY_VALUE
    values = values[np.isfinite(values) & ~np.isin(values, coding.codes)]
    low, high = range_before_gap(values, coding.support, int(_MOST_WILD * len(values)))
    for code in coding.codes if len(values) else ():
        midway = float(code / 2 + values[np.abs(values / 2 - code / 2).argmin()] / 2)
        low, high = (low, min(high, midway)) if code > np.median(values) else (max(low, midway), high)
    return low, high
