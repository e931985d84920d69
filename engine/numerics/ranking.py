"""Ordering by size, as of labels by their counts. Ties keep their original order."""

import numpy as np

from bayesloom.engine.arrays import Floats, Ints


def descending_order(sizes: Floats | Ints) -> Ints:
    """The positions of the sizes, from the largest to the smallest."""
    return np.argsort(-sizes, kind="stable")


def descending_ranks(sizes: Floats | Ints) -> Ints:
    """Each size's rank, with 0 for the largest."""
    return np.argsort(descending_order(sizes))
