"""One column's distribution given the rest of each row: label probabilities shaped (n_rows, n_labels), or peaks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats


class ConditionalPeaks(NamedTuple):
    """A mixture for each row, shaped (n_rows, n_peaks). Its peaks are normal if the model's are."""

    weights: Floats
    means: Floats
    stds: Floats


def mix_conditionals(shares: Floats, parts: Sequence[Any]) -> Floats | ConditionalPeaks:
    """Average the components' conditionals by each row's shares."""
    pairs = list(zip(shares.T[:, :, None], parts, strict=True))
    if not isinstance(parts[0], ConditionalPeaks):
        return np.asarray(sum(share * part for share, part in pairs))
    fields = zip(*((share * part.weights, part.means, part.stds) for share, part in pairs), strict=True)
    return ConditionalPeaks(*map(np.hstack, fields))


def fill_expected(rows: Floats, conditional: Callable[[Bools, int], Floats | ConditionalPeaks]) -> Floats:
    """Put a mean or a most probable label in each blank, given a column's distribution in the rows where it is one."""
    filled = rows.copy()
    for column in np.flatnonzero(np.isnan(rows).any(0)).tolist():
        guess = conditional(blank := np.isnan(rows[:, column]), column)
        filled[blank, column] = (
            (guess.weights * guess.means).sum(1) if isinstance(guess, ConditionalPeaks) else guess.argmax(1)
        )
    return filled
