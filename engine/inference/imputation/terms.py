"""What each variable's correction is regressed on."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.protocol import Dataset

# A label needs this many rows for a term.
_FEWEST_IN_CLASS, _MOST_CLASSES = 5, 16
_MOST_TERMS, _ROWS_A_TERM = 40, 6
# This many of a variable's terms, those most related to it, are also multiplied in pairs.
_MOST_PAIRED = 8
# Terms are ranked on this many rows.
_RANKED_ROWS = 4000


class Term(NamedTuple):
    variable: int
    # The label that it marks; NaN for a number.
    code: float
    centre: float
    scale: float = 1.0
    # A number counts as no more than this many deviations from its mean.
    farthest: float = 4.0

    def of(self, values: Floats) -> Floats:
        """0 for a blank."""
        if not np.isnan(self.code):
            return np.asarray((values == self.code) - self.centre * np.isfinite(values))
        deviations = np.clip((values - self.centre) / self.scale, -self.farthest, self.farthest)
        return np.where(np.isfinite(values), deviations, 0)


class Terms(NamedTuple):
    # (n_terms, n_rows): a constant, the other main terms, and then products.
    values: Singles
    n_main: int

    @property
    def n_paired(self) -> int:
        return min(self.n_main - 1, _MOST_PAIRED)

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """The two main terms of each product."""
        return _pairs(self.n_paired)

    def take(self, rows: Ints) -> "Terms":
        return Terms(self.values.take(rows, 1), self.n_main)


@cache
def _pairs(n_paired: int) -> tuple[Ints, Ints]:
    first, second = np.triu_indices(n_paired)
    return first + 1, second + 1


def common_labels(values: Floats, most: int) -> Ints:
    """The codes of those that have rows enough for a coefficient, the commonest first."""
    counts = np.bincount(values[np.isfinite(values)].astype(np.intp))
    codes = np.argsort(-counts, kind="stable")[:most]
    return np.asarray(codes[counts[codes] >= _FEWEST_IN_CLASS])


class Predictors:
    def __init__(self, dataset: Dataset, rows: Floats) -> None:
        """`rows` begin with those of the dataset. Any others have no weight or group that is known."""
        self._dataset, self._rows, fitted = dataset, rows, rows[: len(dataset.rowids)]
        self._terms = [
            term for j, values in enumerate(fitted.T) for term in terms_of(j, values, dataset.variables[j].labels)
        ]
        self._owners = np.array([term.variable for term in self._terms], np.intp)
        sample = fitted[np.random.default_rng(0).permutation(len(fitted))[:_RANKED_ROWS]]
        cells = np.array([term.of(sample[:, term.variable]) for term in self._terms], np.float32)
        cells = cells.reshape(len(self._terms), len(sample))
        self._directions = cells / (np.linalg.norm(cells, axis=1, keepdims=True) + 1e-20)
        self._chosen: dict[int, tuple[list[Term], list[Floats]]] = {}

    def at(self, target: int, rows: Floats) -> Terms:
        """The target's terms in these rows, which are the first ones with some blanks filled."""
        if target not in self._chosen:
            self._chosen[target] = self._choose(target), self._of_design(target)
        terms, fixed = self._chosen[target]
        n_main = 1 + len(fixed) + len(terms)
        first, second = _pairs(min(n_main - 1, _MOST_PAIRED))
        values = np.ones((n_main + len(first), len(rows)), np.float32)
        for place, cells in enumerate([*fixed, *(term.of(rows[:, term.variable]) for term in terms)], 1):
            values[place] = cells
        for product, a, b in zip(values[n_main:], first, second, strict=True):
            np.multiply(values[a], values[b], out=product)
        return Terms(values, n_main)

    def standard(self, number: int) -> Term | None:
        """What puts a number in standard units, unless it is constant."""
        return next((term for term in self._terms if term.variable == number), None)

    def _choose(self, target: int) -> list[Term]:
        is_own = self._owners == target
        strengths = ((self._directions[is_own] @ self._directions.T) ** 2).sum(0)
        order = np.argsort(-strengths, kind="stable")
        n_known = np.isfinite(self._rows[: len(self._dataset.rowids), target]).sum()
        return [self._terms[place] for place in order[~is_own[order]][: min(n_known // _ROWS_A_TERM, _MOST_TERMS)]]

    def _of_design(self, target: int) -> list[Floats]:
        """A row's weight, and what the target is in the other rows of its group."""
        weights, groups, n_fitted = self._dataset.weights, self._dataset.groups, len(self._dataset.rowids)
        found = [] if weights is None else [term.of(weights) for term in terms_of(-1, weights, None)]
        if groups is not None:
            values = self._rows[:n_fitted, target]
            n_others = np.bincount(groups, np.isfinite(values))[groups] - np.isfinite(values)
            for cells in (term.of(values) for term in self._terms if term.variable == target):
                # The mean of a few others says less than that of many.
                found.append((np.bincount(groups, cells)[groups] - cells) / (n_others + 0.5))
        return [np.pad(cells, (0, len(self._rows) - n_fitted)) for cells in found]


def terms_of(variable: int, values: Floats, labels: object, most_classes: int = _MOST_CLASSES) -> list[Term]:
    """One term for a number, or one for each common label but the commonest. A constant variable has none."""
    if not len(values := values[np.isfinite(values)]) or values.min() == values.max():
        return []
    if labels is not None:
        codes = common_labels(values, most_classes)
        # The constant stands for the commonest label.
        return [Term(variable, float(code), float(np.mean(values == code))) for code in codes[1:]]
    # One wild value must not flatten all the others. Scaling first keeps the squares within a float.
    inner = np.clip(values, *np.quantile(values, [0.005, 0.995]))
    inner = inner if inner.min() < inner.max() else values
    size = np.abs(inner).max()
    return [Term(variable, np.nan, float((inner / size).mean() * size), float((inner / size).std() * size))]
