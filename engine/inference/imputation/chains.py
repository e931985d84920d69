"""Completing a table, by chained equations in which each equation is a fitted model with a drawn correction."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.inference.conditions import Cells, as_rows
from bayesloom.engine.inference.imputation.corrections import Correction
from bayesloom.engine.inference.imputation.interactions import implied_range
from bayesloom.engine.inference.imputation.least_squares import draw_multipliers
from bayesloom.engine.inference.imputation.terms import Predictors, Terms, common_labels
from bayesloom.engine.limits import require_memory
from bayesloom.engine.pool import draw_members
from bayesloom.engine.protocol import Dataset, Density, Ensemble, Marginals
from bayesloom.engine.running.progress import in_steps, parts_of
from bayesloom.engine.variables.support import Support

MOST_IMPUTATIONS = 1000

_ROWS_AT_ONCE, _CHANCES_AT_ONCE = 4096, 1 << 22
# Rarer labels share whatever is left when these have been corrected.
_MOST_CORRECTED_LABELS = 8
_FEWEST_KNOWN = 5
_MOST_SWEEPS = 20
# With a larger share of blanks than this, the most sweeps cannot wear off the error of a variable's start.
_NEARLY_EMPTY = 0.85
# What a chain's terms and their copies take, for each row.
_BYTES_A_ROW = 1000


class _Stage(NamedTuple):
    """Variables that are filled together."""

    targets: list[int]
    # The rows that lack any of them.
    incomplete: Ints
    n_sweeps: int


class Imputer:
    """Each completion starts as one model's draw of all blanks. Then each variable in turn is drawn again."""

    def __init__(
        self, ensemble: Ensemble, dataset: Dataset, variables: Collection[int], others: Cells | None = None
    ) -> None:
        """Fill these `variables` in the dataset's rows; or in `others`, which the corrections do not learn from."""
        self._ensemble, self._dataset, self._n_fitted = ensemble, dataset, len(dataset.rowids)
        n_variables = len(dataset.variables)
        require_memory(
            self._n_fitted * (32 * n_variables + _BYTES_A_ROW), "Imputing this table", "Model a sample of it."
        )
        self._rows = as_rows({j: dataset.column(j) for j in range(n_variables)}, n_variables)
        self._first = 0 if others is None else self._n_fitted
        if others is not None:
            self._rows = np.hstack([self._rows.T, as_rows(others, n_variables).T]).T
        is_blank = np.isnan(self._rows)
        self._targets = [j for j in variables if is_blank[:, j].any() and not dataset.variables[j].unobserved]
        # For each variable that is filled, its blank rows, counted among those that are returned.
        self.blanks = {j: rows for j in self._targets if len(rows := np.flatnonzero(is_blank[self._first :, j]))}
        self._predictors = Predictors(dataset, self._rows)
        self._stages = []
        for targets in filter(None, self._split_targets(is_blank[: self._n_fitted].mean(0))):
            incomplete = np.flatnonzero(is_blank[:, targets].any(1))
            self._stages.append(_Stage(targets, incomplete, _count_sweeps(is_blank[: self._n_fitted, targets])))

    def _split_targets(self, blank_shares: Floats) -> list[list[int]]:
        """The variables to fill, in stages. A stage is filled while the blanks of the later ones are still blank.

        A nearly empty variable goes last. Its fills are mostly extrapolation, and would otherwise steer the others'.
        """
        sparse = [j for j in self._targets if blank_shares[j] > _NEARLY_EMPTY and j not in self._ensemble.gates]
        return [[j for j in self._targets if j not in sparse], sparse]

    @property
    def work(self) -> int:
        """How many cells one completion visits."""
        return sum(stage.n_sweeps * len(stage.targets) for stage in self._stages) * len(self._rows)

    def completions(self, count: int, rng: np.random.Generator) -> Iterator[dict[int, Floats]]:
        """Independent values for the `blanks`. NaN stands where a rule says that a cell does not apply."""
        models, seed = self._ensemble.models, int(rng.integers(2**63))
        # Spread evenly, so that each model has its share of the completions to within one.
        chosen = np.searchsorted(self._ensemble.weights.cumsum()[:-1], (np.arange(count) + rng.random()) / count)

        def complete(number: int) -> dict[int, Floats]:
            if not self.blanks:
                return {}
            rows = self._complete(models[chosen[number]], np.random.default_rng([seed, number]))
            return {j: rows[self._first + places, j] for j, places in self.blanks.items()}

        return in_steps(complete, range(count))

    def _complete(self, model: Density, rng: np.random.Generator) -> Floats:
        rows = self._rows.copy(order="F")
        for targets, incomplete, n_sweeps in self._stages:
            for part in parts_of(len(incomplete), _ROWS_AT_ONCE):
                places = incomplete[part]
                drawn = model.sample(len(places), rng, _take(rows, places), None, targets)
                for target, values in zip(targets, drawn.T, strict=True):
                    rows[places, target] = np.where(np.isnan(given := rows[places, target]), values, given)
            # A gate keeps its first draw, since another would call for other blanks in its row.
            moving = [j for j in targets if j not in self._ensemble.gates]
            for _ in range(n_sweeps):
                for target in moving:
                    self._redraw(model, rows, target, rng)
        return rows

    def _redraw(self, model: Density, rows: Floats, target: int, rng: np.random.Generator) -> None:
        known = np.flatnonzero(np.isfinite(self._rows[: self._n_fitted, target]))
        blanks = np.flatnonzero(np.isnan(self._rows[:, target]) & np.isfinite(rows[:, target]))
        if len(known) < _FEWEST_KNOWN or not len(blanks):
            return
        draw = self._draw_numbers if self._dataset.variables[target].labels is None else self._draw_labels
        rows[blanks, target] = draw(model, rows, target, known, blanks, rng)

    def _draw_labels(
        self, model: Density, rows: Floats, target: int, known: Ints, blanks: Ints, rng: np.random.Generator
    ) -> Floats:
        labels = self._dataset.variables[target].labels
        assert labels is not None
        correction = self._correction(self._predictors.at(target, rows), known, blanks, rng)
        return _Step(model, rows, target, known, blanks, correction).draw_labels(len(labels), rng)

    def _draw_numbers(
        self, model: Density, rows: Floats, target: int, known: Ints, blanks: Ints, rng: np.random.Generator
    ) -> Floats:
        support, terms = self._dataset.variables[target].support, self._predictors.at(target, rows)
        assert support is not None
        step = _Step(model, rows, target, known, blanks, self._correction(terms, known, blanks, rng))
        return step.draw_numbers(support, None if support.wraps else self._implied(rows, target, terms, rng), rng)

    def _correction(self, terms: Terms, known: Ints, blanks: Ints, rng: np.random.Generator) -> Correction:
        multipliers = draw_multipliers(len(known), terms.n_main, self._groups_of(known), rng)
        return Correction(terms.take(known), terms.take(blanks), multipliers)

    def _groups_of(self, places: Ints) -> Ints | None:
        return None if self._dataset.groups is None else self._dataset.groups[places]

    def _implied(self, rows: Floats, target: int, terms: Terms, rng: np.random.Generator) -> Floats | None:
        if (standard := self._predictors.standard(target)) is None:
            return None
        is_known = np.isfinite(self._rows[: self._n_fitted, target])
        ends = implied_range(standard.of(rows[:, target]), terms, is_known, self._dataset.groups, rng)
        return None if ends is None else standard.centre + standard.scale * ends


class _Step(NamedTuple):
    """Drawing one variable's blanks again, given all other cells of their rows."""

    model: Density
    rows: Floats
    target: int
    known: Ints
    blanks: Ints
    correction: Correction

    def _rest_of(self, places: Ints) -> Floats:
        """A model need not encode the cell that it predicts."""
        rows = _take(self.rows, places)
        rows[:, self.target] = np.nan
        return rows

    def draw_numbers(self, support: Support, implied: Floats | None, rng: np.random.Generator) -> Floats:
        def marginals_in(places: Ints) -> Iterator[tuple[Ints, Marginals]]:
            for part in parts_of(len(places), _ROWS_AT_ONCE):
                yield places[part], self.model.predict_numbers(self._rest_of(places[part]), self.target)

        values = self.rows[:, self.target]
        points = np.array([np.nextafter(values, -np.inf), values, *(() if implied is None else implied)])
        levels, blank = np.empty(points.shape), list(marginals_in(self.blanks))
        for places, marginals in marginals_in(self.known):
            levels[:, places] = [marginals.cdf(each[places]) for each in points]
        for places, marginals in () if implied is None else blank:
            levels[2:, places] = [marginals.cdf(each[places]) for each in points[2:]]

        ends = np.sort(levels[:2, self.known], axis=0)
        # A cyclic number's cdf counts whole turns.
        ends -= np.floor(ends.mean(0)) * support.wraps
        guides = None if implied is None else (levels[2:, self.known], levels[2:, self.blanks])
        levels[0, self.blanks] = self.correction.draw_levels(ends, guides, rng)
        return support.snap(np.concatenate([marginals.quantile(levels[0, places]) for places, marginals in blank]))

    def draw_labels(self, n_labels: int, rng: np.random.Generator) -> Floats:
        size, outcomes = min(_ROWS_AT_ONCE, max(_CHANCES_AT_ONCE // n_labels, 1)), self.rows[self.known, self.target]
        codes = common_labels(outcomes, _MOST_CORRECTED_LABELS)

        def chances_in(places: Ints) -> Floats:
            chances = np.asarray(self.model.predict_labels(self._rest_of(places), self.target), np.float64)
            return np.asarray(chances / (chances.sum(1, keepdims=True) + 1e-300))

        chances = np.hstack([chances_in(self.known[part]).T[codes] for part in parts_of(len(self.known), size)])
        factors = self.correction.draw_factors(chances, 1.0 * (outcomes == codes[:, None]))
        drawn = np.empty(len(self.blanks))
        for part in parts_of(len(self.blanks), size):
            chances = chances_in(self.blanks[part])
            chances[:, codes] *= factors[:, part].T
            drawn[part] = draw_members(np.log(chances + 1e-300), np.ones(1), len(chances), rng)
        return drawn


def _take(rows: Floats, places: Ints) -> Floats:
    """Models read rows by column."""
    return rows.T.take(places, 1).T


def _count_sweeps(is_blank: Bools) -> int:
    """Each sweep leaves of the start's error about the share of rows that lack one of a pair of variables.

    A variable whose predictors are all known needs one. On a large table the start is near, and may leave more.
    """
    shares, n_rows = np.sort(is_blank.mean(0)[is_blank.any(0)])[-2:], len(is_blank)
    if len(shares) < 2:
        return 1
    rate, tolerance = min(1 - np.prod(1 - shares), 0.99), np.clip(n_rows / 50_000, 0.04, 0.3)
    return int(np.clip(np.ceil(np.log(tolerance) / np.log(rate)), 2, _MOST_SWEEPS))
