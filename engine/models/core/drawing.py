"""Drawing indices in proportion to their masses."""

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.data.batches import as_floats


def draw_from_rows(masses: Floats, rng: np.random.Generator, lines: Ints | None = None) -> Ints:
    """One index from each row of a matrix, or from each of some `lines`, in proportion to the entries."""
    lines = np.arange(len(masses)) if lines is None else lines
    kernels.pick(as_floats(masses), lines, rng.random(len(lines)), picks := np.empty(len(lines), np.intp))
    return picks


def draw_from_vector(masses: Floats, rng: np.random.Generator, n: int) -> Ints:
    """Draw n indices into a vector, in proportion to its entries."""
    cumulative = masses.cumsum()
    if len(masses) > 32 or not cumulative[-1] > 0:
        return np.asarray(cumulative[:-1].searchsorted(rng.random(n) * cumulative[-1], side="right"))
    kernels.count_passed(cumulative[:-1] / cumulative[-1], rng.random(n), picks := np.zeros(n, np.intp))
    return picks
