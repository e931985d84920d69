"""Fitting each variable's *anchor*: a sparse linear regression on other variables, from which its head starts.

A network is slow to learn a line exactly, needs many rows for it, and cannot carry it past the range seen. So it learns
only how a variable departs from its anchor. An anchor is stored as the joint Gaussian of its predictors and its
response. A number is a predictor on a straight or a curved scale; a label, through one effect for each class.

The predictors are chosen by forward stepwise selection, and the Gaussian is fitted by EM, so any of them may be blank.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.network import gaussians
from bayesloom.engine.network.features import Encoder
from bayesloom.engine.network.gaussians import MOST_MEMBERS
from bayesloom.engine.network.kernels import CURVED, STRAIGHT, Anchors, EncodedRows
from bayesloom.engine.numerics.ranking import descending_order

# A class needs this many rows for an effect, and its effect is shrunk as if by at most this many more.
_FEWEST_IN_CLASS, _SHRINKAGE = 5, 3.0
_MOST_CLASSES = 128
# The variables, and the terms of theirs, that one regression chooses among.
_MOST_CANDIDATES, _MOST_TERMS = 32, 320
# In a draw, only the variables before one are known. So those keep some of the terms, and some of the predictors.
_EARLIER_TERMS, _EARLIER_PREDICTORS = 16, 4
# With this many rows for each, a predictor is kept without having to prove itself.
_ROWS_A_PREDICTOR = 40
# A number with values this many deviations out is a straight predictor only if it explains this share of what is left.
# Otherwise one such value would carry a weak relation far past where it holds.
_OUTLIER_DEVIATIONS, _OUTLIER_PENALTY = 6.0, 0.2
_EM_STEPS, _TRIMMINGS = 4, 3


class _Predictor(NamedTuple):
    variable: int
    # A number's field; or a label's effect for each class.
    field: int = -1
    effects: Floats | None = None


class _Regression(NamedTuple):
    """A ridge regression of some responses on the terms that tell most about them. The constant term is first."""

    terms: Ints
    gram: Floats
    # (n_terms, n_responses)
    products: Floats
    coefficients: Floats
    # Each response's sum of squares, and its residuals' expected variance in new rows.
    squares: Floats
    variances: Floats


class DesignMatrix:
    """The design matrix of some rows: a constant, each number on both scales, and an indicator of each common class."""

    def __init__(
        self, encoder: Encoder, inputs: EncodedRows, groups: Ints | None = None, order: Ints | None = None
    ) -> None:
        """A variable is regressed only on the variables in its own group. `order` is that in which they are drawn."""
        self._draw_ranks = np.zeros(len(encoder.features), np.intp) if order is None else np.argsort(order)
        self._encoder, self._inputs = encoder, inputs
        self._groups = np.zeros(len(encoder.features), np.intp) if groups is None else groups
        n_rows = len(inputs.symbols)
        columns, owners, keys = [np.ones((1, n_rows))], [-1], [-1]
        for variable, slot in enumerate(encoder.slots.tolist()):
            symbols = inputs.symbols[:, variable]
            if slot >= 0:
                own = [STRAIGHT, CURVED][: len(set(encoder.features[variable].scales))]
                columns.append(np.where(symbols >= 0, np.nan_to_num(inputs.numbers[:, slot, own].T), 0))
            else:
                counts = np.bincount(symbols + 1, minlength=2)[1:]
                common = descending_order(counts)[:_MOST_CLASSES]
                own = common[counts[common] >= _FEWEST_IN_CLASS].tolist()
                columns.append(symbols == np.array(own, np.int32)[:, None])
            owners, keys = owners + [variable] * len(own), keys + own
        # (n_terms, n_rows), with 0 for a blank.
        self._terms = np.concatenate(columns, dtype=np.float64)
        self._owners, self._keys = np.array(owners), np.array(keys)
        self._is_class = np.append(encoder.slots < 0, False)[self._owners]
        self._gram = self._terms @ self._terms.T
        self._has_outliers = (
            ~self._is_class & (self._keys == STRAIGHT) & (np.abs(self._terms).max(1) > _OUTLIER_DEVIATIONS)
        )

    def regress(self, target: int, responses: Floats) -> _Regression:
        """Regress several responses for one variable on the most relevant terms of the other variables.

        `responses` is (n_responses, n_rows), and NaN in the same rows of each.
        """
        is_seen = ~np.isnan(responses[0])
        n_rows = int(is_seen.sum())
        centred = np.where(is_seen, responses - responses[:, is_seen].mean(1, keepdims=True), 0)
        products, sums = self._terms @ centred.T, self._gram[0]
        spreads = self._gram.diagonal() - sums**2 / len(is_seen) + _SHRINKAGE
        gains = (products**2).sum(1) / spreads
        totals = np.bincount(self._owners[1:], gains[1:] - centred.var(1).sum(), len(self._groups))
        strongest = descending_order(totals)
        strongest = strongest[(strongest != target) & (self._groups[strongest] == self._groups[target])]
        terms = np.flatnonzero(np.isin(self._owners, strongest[:_MOST_CANDIDATES]))
        is_earlier = self._draw_ranks[strongest] < self._draw_ranks[target]
        earlier = np.flatnonzero(np.isin(self._owners, strongest[is_earlier]))
        room = min(n_rows // 3, _MOST_TERMS)
        shares = (terms, room - min(room // 3, len(earlier), _EARLIER_TERMS)), (earlier, min(room // 3, _EARLIER_TERMS))
        terms = np.union1d(0, np.concatenate([own[descending_order(gains[own])[:most]] for own, most in shares]))
        unseen = self._terms[np.ix_(terms, ~is_seen)]
        gram = self._gram[np.ix_(terms, terms)] - unseen @ unseen.T
        products = products[terms]
        squares = (centred**2).sum(1)
        coefficients = np.linalg.solve(gram + np.diag(np.where(self._is_class[terms], _SHRINKAGE, 1e-6)), products)
        unexplained = squares - (coefficients * (2 * products - gram @ coefficients)).sum(0)
        variances = np.maximum(unexplained, 1e-9 * squares + 1e-30) / n_rows / max(1 - len(terms) / n_rows, 0.1) ** 2
        return _Regression(terms, gram, products, coefficients, squares, variances)

    def choose_predictors(self, target: int, response: Floats) -> list[_Predictor]:
        """Choose the predictors of one variable's anchor. `response` is NaN in rows that do not count."""
        fit, n_rows = self.regress(target, response[None]), int(np.sum(~np.isnan(response)))
        owners, keys, predictors, loadings = self._owners[fit.terms], self._keys[fit.terms], [], []
        # A label's effects with the others held fixed, and its effects alone.
        shrinkage = _estimate_shrinkage(fit, owners) if self._encoder.features[target].is_number else _SHRINKAGE
        effects = fit.coefficients[:, 0], fit.products[:, 0] / (fit.gram.diagonal() + shrinkage)
        for variable in np.unique(owners[1:]).tolist():
            is_own, features = owners == variable, self._encoder.features[variable]
            if features.is_number:
                predictors += [_Predictor(variable, field) for field in keys[is_own].tolist()]
                loadings += [is_own & (keys == field) for field in keys[is_own]]
                continue
            for by_term in effects:
                predictors.append(
                    _Predictor(
                        variable,
                        effects=np.bincount(keys[is_own], by_term[is_own], features.n_symbols).astype(np.float64),
                    )
                )
                loadings.append(by_term * is_own)
        if not predictors:
            return []
        matrix = np.array(loadings, np.float64)
        gram, products = fit.gram - np.outer(fit.gram[0], fit.gram[0]) / n_rows, matrix @ fit.products
        scatter = np.block([[matrix @ gram @ matrix.T, products], [products.T, fit.squares]])
        # Each effect that was fitted explains something by chance.
        freedoms = np.maximum(np.count_nonzero(matrix, axis=1) - 1, 1)
        penalties = freedoms + 2 * np.sqrt(freedoms - 1) + np.log(len(predictors)) + 1
        penalties += _OUTLIER_PENALTY * n_rows * matrix[:, self._has_outliers[fit.terms]].any(1)
        variables = np.array([predictor.variable for predictor in predictors])
        is_earlier = self._draw_ranks[variables] < self._draw_ranks[target]
        return [predictors[at] for at in _select_predictors(scatter, variables, is_earlier, penalties, n_rows)]

    def predictor_values(self, predictor: _Predictor) -> Floats:
        """A predictor's value in each row, with NaN for a blank."""
        symbols = self._inputs.symbols[:, predictor.variable]
        if predictor.effects is not None:
            return np.append(predictor.effects, np.nan)[symbols]
        numbers = self._inputs.numbers[:, self._encoder.slots[predictor.variable], predictor.field]
        return np.where(symbols >= 0, numbers, np.nan).astype(np.float64)


def _estimate_shrinkage(fit: _Regression, owners: Ints) -> Floats:
    """For each class, the ratio of a number's variance within its label's classes to that between them.

    That is the empirical Bayes shrinkage of a normal mean. It is capped at the shrinkage used for other responses.
    """
    counts, sums, labels = fit.gram.diagonal(), fit.products[:, 0], owners + 1
    shares = np.bincount(labels, sums**2 / np.maximum(counts, 1)) / fit.squares[0]
    by_chance = np.bincount(labels) / counts[0]
    explained = np.clip((shares - by_chance) / (1 - by_chance), 1e-9, 0.99)
    return np.asarray(np.minimum((1 - explained) / explained, _SHRINKAGE)[labels])


def _select_predictors(
    scatter: Floats, variables: Ints, is_earlier: Bools, penalties: Floats, n_rows: int
) -> list[int]:
    """Choose the best predictors; then, in case those are unknown, the best earlier-drawn ones, and the best others."""
    chosen: list[int] = []
    room = min(MOST_MEMBERS - 1, max(n_rows // 8, 1))
    kept = min(_EARLIER_PREDICTORS, room // 3, len(set(variables[is_earlier])))

    def search(is_allowed: Bools | bool, most: int, may_repeat: bool) -> tuple[list[int], list[float]]:
        is_open = is_allowed & ~np.isin(variables, variables[chosen])
        return _forward_selection(scatter, is_open, variables, penalties, n_rows, most - len(chosen), may_repeat)

    for is_allowed, most in ((True, room - kept), (is_earlier, room), (True, room)):
        path, gains = search(is_allowed, most, True)
        chosen += path[: int(np.argmax(np.cumsum([0, *gains])))]
    path, gains = search(True, min(room, n_rows // _ROWS_A_PREDICTOR), False)
    return chosen + [step for step, gain in zip(path, gains, strict=True) if gain > -2 * penalties.min()]


def _forward_selection(
    scatter: Floats, is_open: Bools, variables: Ints, penalties: Floats, n_rows: int, most: int, may_repeat: bool
) -> tuple[list[int], list[float]]:
    """Forward stepwise regression of the last column: the predictors in order, and each one's gain over chance."""
    left, is_open, path, gains = scatter.copy(), is_open.copy(), list[int](), list[float]()
    for _ in range(most):
        is_open &= left.diagonal()[:-1] > 1e-7 * scatter.diagonal()[:-1] + 1e-12
        if not is_open.any() or left[-1, -1] <= 1e-9 * scatter[-1, -1]:
            break
        explained = left[-1, :-1] ** 2 / np.maximum(left.diagonal()[:-1] * left[-1, -1], 1e-300)
        net = -(n_rows - len(path) - 2) * np.log1p(-np.minimum(explained, 1 - 1e-9)) - penalties
        best = int(np.where(is_open, net, -np.inf).argmax())
        path.append(best)
        gains.append(net[best])
        left -= np.outer(left[best], left[best] / left[best, best])
        is_open &= may_repeat | (variables != variables[best])
    return path, gains


def _fit_gaussian(rows: Floats) -> tuple[Floats, Floats]:
    """Fit a Gaussian's means and covariance, by EM over the blanks. Outliers of the last column are trimmed."""
    size, work, is_blank = rows.shape[1], gaussians.allocate_work(), np.isnan(rows)
    is_complete = ~is_blank.any(1)
    # Few complete rows leave the covariance singular; many must be able to give an exact line.
    prior = min(0.5 * size**2 / max(is_complete.sum(), 1), 3.0)
    means = np.nansum(rows, 0) / np.maximum((~is_blank).sum(0), 1)
    filled = np.nan_to_num(rows - means)
    ridge = np.diag((filled**2).mean(0) * (prior + 1e-7) + 1e-20)
    start = filled[is_complete] if is_complete.sum() >= 5 * size else filled
    covariance, is_kept = (start.T @ start + ridge) / len(start), np.ones(len(rows), bool)
    for _ in range(_TRIMMINGS):
        kept = rows[is_kept]
        for _ in range(1 if is_complete.all() else _EM_STEPS):
            filled, spread = kept - means, np.zeros((size, size))
            if not is_complete.all():
                gaussians.expectation_step(covariance, filled, work, filled, spread)
            shift = filled.mean(0)
            means, filled = means + shift, filled - shift
            covariance = (filled.T @ filled + spread + np.triu(spread, 1).T + ridge) / len(kept)
        residuals = np.abs(filled @ np.linalg.solve(covariance, np.eye(size)[-1]))
        is_near = residuals <= 5 * np.quantile(residuals, 0.9)
        if len(np.unique(kept[is_near, -1])) <= 2 or (is_near.all() and is_complete.all()):
            break
        is_kept[is_kept] = is_near
    return means, covariance


def fit_anchors(design: DesignMatrix, responses: Sequence[Floats], check: Callable[[], None]) -> Anchors:
    """Fit an anchor for each variable, to its response, which is NaN in the rows that do not count.

    `check` is called for each variable, and may raise to stop the work.
    """
    shape = len(responses), MOST_MEMBERS
    sizes, sources, fields = np.ones(len(responses), np.intp), np.zeros(shape, np.intp), np.zeros(shape, np.intp)
    means, covariances, effects = np.zeros(shape), np.tile(np.eye(MOST_MEMBERS), (len(responses), 1, 1)), [np.empty(0)]
    n_effects = 0
    for target, response in enumerate(responses):
        check()
        is_seen = ~np.isnan(response)
        if is_seen.sum() < 2 * _FEWEST_IN_CLASS or not np.ptp(response[is_seen]):
            continue
        predictors = design.choose_predictors(target, response)
        size = sizes[target] = len(predictors) + 1
        rows = np.column_stack([*map(design.predictor_values, predictors), response])[is_seen]
        means[target, :size], covariances[target, :size, :size] = _fit_gaussian(rows)
        for member, predictor in enumerate(predictors):
            sources[target, member], fields[target, member] = predictor.variable, predictor.field
            if predictor.effects is not None:
                fields[target, member], n_effects = n_effects, n_effects + len(predictor.effects)
                effects.append(predictor.effects)
    return Anchors(sizes, sources, fields, means, covariances, np.concatenate(effects).astype(np.float32))


def _covariances(anchors: Anchors) -> list[Floats]:
    return [covariance[:size, :size] for covariance, size in zip(anchors.covariances, anchors.sizes, strict=True)]


def unexplained(anchors: Anchors) -> Floats:
    """The share of each variable's variance that its anchor leaves, when all its predictors are known."""
    return np.array(
        [1 / (np.linalg.inv(covariance)[-1, -1] * covariance[-1, -1]) for covariance in _covariances(anchors)]
    )


def partial_correlations(anchors: Anchors) -> Floats:
    """Each variable's absolute partial correlation with its predictors, or else 0; (n_variables, n_variables)."""
    sizes = np.zeros((len(anchors.sizes),) * 2)
    for own, sources, covariance in zip(sizes, anchors.sources, _covariances(anchors), strict=True):
        precision = np.linalg.inv(covariance)
        squares = precision[-1, :-1] ** 2 / np.abs(precision.diagonal()[:-1] * precision[-1, -1])
        np.maximum.at(own, sources[: len(squares)], np.sqrt(squares))
    return sizes
