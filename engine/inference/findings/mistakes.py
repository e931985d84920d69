"""Error detection: the probability that each cell is a mistake, by Bayes' rule.

Either a cell is as the rest of its row leads the models to expect, or it is a mistake: it holds another row's value, a
stray one, or the right one altered in a known way, which is a *slip*. One wrong cell makes others in its row look odd
too, so a row's cells compete to explain it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.inference.findings.folds import Folds, HeldOutScorer
from bayesloom.engine.inference.findings.screens import Screen, Slip
from bayesloom.engine.inference.findings.swap_rate import estimate_swap_rate
from bayesloom.engine.numerics.ranking import descending_order
from bayesloom.engine.running.progress import steps
from bayesloom.engine.variables.variable import Variable

# The prior chances that a cell holds another row's value, and a stray one, by mistake. A column that shows more of
# the first kind gets its own rate.
_SWAP_RATE = _STRAY_RATE = 5e-4
# Of the rows that break a rule, the share that are true exceptions to it; and the least rate of those.
_TRUE_EXCEPTIONS, _RAREST_EXCEPTION = 0.05, 1e-6
# A wrong number leaves an equation whole about this seldom.
_COINCIDENCE = 1e-4
# Slips are tried on the oddest cells of each column: this share of them, within these counts.
_TRIED, _FEWEST_TRIED, _MOST_TRIED = 0.04, 20, 1000
# A prior rate counts for as much as this many cells of a column.
_PRIOR_CELLS, _EM_STEPS = 2000, 20
# A label with fewer rows fits badly for being rare, so it is no evidence of a column's rate of swaps.
_FEWEST_OF_A_LABEL = 20
_TINY = 1e-300


class RuleLike(Protocol):
    """What findings need of a table's rule. They cannot import `rules.kinds.Rule`, which is in a sibling layer."""

    kind: ClassVar[str]

    @property
    def members(self) -> tuple[int, ...]: ...

    @property
    def slip_rate(self) -> float: ...

    def covers(self, rows: Floats) -> Bools: ...

    def breaks(self, rows: Floats) -> Bools: ...

    def words(self, variables: Sequence[Variable]) -> str: ...


class Explanation(NamedTuple):
    """The slip that probably made a cell wrong, and the value that was meant."""

    slip: str
    # NaN if the slip does not tell.
    meant: float


class CellScores(NamedTuple):
    """How likely each cell is to be a mistake, and why. The arrays are shaped (n_rows, n_variables)."""

    # 0 for a blank.
    probabilities: Floats
    # In nats: the logarithm of one more than how many times likelier the cell is as a mistake, and its
    # `remoteness`. NaN for a blank.
    oddness: Floats
    # By row and variable, where one slip is the likeliest cause.
    explanations: dict[tuple[int, int], Explanation]
    # The rows, with blanks for the cells that are doubted or likely to be wrong.
    trusted: Floats


class MistakeDetector:
    """Scores the cells of some rows, from the folds' models, the columns' screens and the rules."""

    def __init__(self, folds: Folds, screens: Sequence[Screen], rules: Sequence[RuleLike], rows: Floats) -> None:
        """If the rows are fewer than the folds', they should include the doubted ones of those."""
        self._folds, self._screens, self._rules, self._rows = folds, screens, rules, rows
        self.fold_of, self._n_cells = folds.fold_for(rows), max(len(rows), len(folds.rows))
        self._is_doubted = np.column_stack([screen.doubts(own) for screen, own in zip(screens, rows.T, strict=True)])
        self._is_confirmed = np.zeros(rows.shape, bool)
        for rule in (rule for rule in rules if rule.kind == "equation"):
            self._is_confirmed[:, rule.members] |= (rule.covers(rows) & ~rule.breaks(rows))[:, None]
        self._trusted = np.where(self._is_doubted, np.nan, rows)
        self._nothing_known = folds.models[0].given(np.full((1, rows.shape[1]), np.nan))
        self._explanations: dict[tuple[int, int], Explanation] = {}
        self._misfit_rates: dict[int, float] = {}
        self._swap_rates = np.full(rows.shape[1], _SWAP_RATE)

    def scores(self) -> CellScores:
        """Score every cell. A row's likeliest mistake is then hidden, and the row is searched for a second one."""
        log_odds = self._log_odds(np.arange(len(self._rows)))
        # A doubted cell was hidden from the others, so it has no part in their contest.
        shares = _sole_mistake_probabilities(np.where(self._is_doubted, -np.inf, log_odds))
        probabilities = np.where(self._is_doubted, special.expit(log_odds), shares)

        # With a row's likeliest mistake hidden, another may still stand out.
        places = np.flatnonzero(shares.max(1) > 0.5)
        self._trusted[places, shares[places].argmax(1)] = np.nan
        again = np.where(np.isnan(self._trusted[places]), -np.inf, self._log_odds(places))
        probabilities[places] += shares[places].max(1, keepdims=True) * _sole_mistake_probabilities(again)

        log_ratios = log_odds - np.log(self._swap_rates + _STRAY_RATE)
        oddness = np.where(np.isfinite(self._rows), np.logaddexp(0, log_ratios), np.nan)
        for target, screen in enumerate(self._screens):
            is_doubted = self._is_doubted[:, target]
            oddness[is_doubted, target] += screen.remoteness(self._rows[is_doubted, target])
        return CellScores(np.minimum(probabilities, 1), oddness, self._explanations, self._trusted)

    @np.errstate(divide="ignore")
    def _log_odds(self, places: Ints) -> Floats:
        """The log-odds that each cell of some rows is a mistake, if the other trusted ones are right."""
        held_out = HeldOutScorer(self._folds.models, self._trusted[places], self.fold_of[places])
        odds = np.zeros((len(places), len(self._screens)))
        for target in steps(range(len(self._screens))):
            if len(own := np.flatnonzero(np.isfinite(self._rows[places, target]))):
                odds[own, target] = self._odds_in_column(target, places[own], partial(held_out.density, target, own))
        return np.log(odds)

    @np.errstate(over="ignore", invalid="ignore")
    def _odds_in_column(self, target: int, places: Ints, density: Callable[[Ints, Floats], Floats]) -> Floats:
        """The odds that one variable's cell is a mistake, in each of the rows at `places`.

        `density` gives the models' density of a value in each of some of those rows, by their order among `places`.
        """
        screen, values, is_doubted = self._screens[target], self._rows[places, target], self._is_doubted[places, target]
        distinct, repeats = np.unique(values, return_inverse=True)
        modelled, stray = screen.as_modelled(distinct), screen.stray_density(distinct)[repeats]
        marginal = np.exp(self._nothing_known.log_density(target, np.zeros(len(distinct), np.intp), modelled))[repeats]
        true = screen.true_density(values, density(np.arange(len(places)), modelled[repeats])) + _TINY
        if target not in self._misfit_rates:
            is_rare = np.bincount(repeats)[repeats] < _FEWEST_OF_A_LABEL * (screen.variable.labels is not None)
            rate = estimate_swap_rate(
                np.flatnonzero(~is_doubted & ~is_rare), modelled[repeats], true, marginal, density
            )
            self._swap_rates[target] = max(rate, _SWAP_RATE)
            unrelated = _unrelated_share(true[~is_doubted], marginal[~is_doubted], self._n_cells)
            self._misfit_rates[target] = max(unrelated - self._swap_rates[target] - _STRAY_RATE, 0)
        mistaken: Floats = self._swap_rates[target] * marginal + _STRAY_RATE * stray
        true += self._misfit_rates[target] * marginal
        exception_rates = self._exception_rates(target, places, values)
        true = np.fmin(true, exception_rates * (marginal + _STRAY_RATE * stray) + _TINY)

        n_tried = int(np.clip(_TRIED * len(values), _FEWEST_TRIED, _MOST_TRIED)) + is_doubted.sum()
        tried = descending_order(np.where(is_doubted, np.inf, mistaken / true))[:n_tried]
        if slips := list(screen.slips(values[tried])):
            meant = np.array([slip.meant for slip in slips])
            kinds, cells = np.nonzero(~np.isnan(meant))
            is_allowed = np.isnan(self._exception_rates(target, places[tried[cells]], meant[kinds, cells]))
            densities = np.array([np.full(len(tried), float(not slip.depends_on_row)) for slip in slips])
            densities[kinds, cells] = density(tried[cells], meant[kinds, cells]) * is_allowed
            hypotheses = _Hypotheses(
                true[tried], mistaken[tried], np.nan_to_num(densities * [own.factors for own in slips])
            )
            neighbour_density = partial(screen.neighbour_density, values[tried])
            by_slip, far = _learn_slip_rates(slips, hypotheses, is_doubted[tried], neighbour_density, self._n_cells)
            for at in np.flatnonzero(by_slip.max(0) > mistaken[tried]).tolist():
                best = slips[by_slip[:, at].argmax()]
                self._explanations.setdefault((int(places[tried[at]]), target), Explanation(best.words, best.meant[at]))
            true[tried] += far
            mistaken[tried] += by_slip.sum(0)
        return np.nan_to_num(mistaken / true) * np.where(self._is_confirmed[places, target], _COINCIDENCE, 1)

    def _exception_rates(self, target: int, places: Ints, values: Floats) -> Floats:
        """For a value in each of some rows: how often a true one breaks the same rules; NaN if it breaks none."""
        rates = np.full(len(places), np.nan)
        if rules := [rule for rule in self._rules if target in rule.members]:
            # Zeros take no memory until they are written to.
            rows = np.zeros((len(places), len(self._screens)), order="F")
            for member in {member for rule in rules for member in rule.members}:
                rows[:, member] = values if member == target else self._trusted[places, member]
            for rule in rules:
                is_broken = rule.breaks(rows)
                rates[is_broken] = np.fmin(rates[is_broken], max(_TRUE_EXCEPTIONS * rule.slip_rate, _RAREST_EXCEPTION))
        return rates


class _Hypotheses(NamedTuple):
    """The density of some cells under each hypothesis about them. The first two are times their prior chances."""

    true: Floats
    # As a mistake that no slip explains.
    mistaken: Floats
    # Given each slip, shaped (n_slips, n_cells).
    given_slips: Floats


def _unrelated_share(true: Floats, marginal: Floats, n_cells: int) -> float:
    """Estimate, by EM, the share of a column's cells that have nothing to do with their rows.

    It exceeds the rate of mistakes where the models miss something about a column, and an odd cell then says little.
    """
    ratios, rate = np.nan_to_num(marginal / true), 0.01
    for _ in range(_EM_STEPS):
        rate = float(np.sum(1 - (1 - rate) / (1 - rate + rate * ratios))) / (n_cells + _PRIOR_CELLS)
    return rate


def _learn_slip_rates(
    slips: Sequence[Slip],
    cells: _Hypotheses,
    is_doubted: Bools,
    neighbour_density: Callable[[Floats], Floats],
    n_cells: int,
) -> tuple[Floats, Floats]:
    """Estimate, by EM, each slip's density times its rate in the column, and the density of far values that are true.

    So a group of far values is a repeated slip if its corrections fit their rows, and is otherwise a part of the data.
    """
    priors = np.array([[slip.rate] for slip in slips])
    by_slip, far = priors * cells.given_slips, np.zeros(len(is_doubted))
    # It starts with both in play.
    shares, far_shares = 0.75 * (by_slip == by_slip.max(0)) * (by_slip > cells.true), np.full(len(far), 0.5)
    for _ in range(_EM_STEPS if is_doubted.any() else 0):
        # Only doubted cells are evidence of a slip's rate, or it would grow to patch the models' own errors.
        shares *= is_doubted
        # Nor is a cell evidence for its own explanation, and among so many slips one other can agree by chance.
        counts = priors * _PRIOR_CELLS + np.maximum(shares.sum(1, keepdims=True) - shares - 1, 0)
        by_slip = np.maximum(counts / (_PRIOR_CELLS + n_cells), priors) * cells.given_slips
        far = neighbour_density(far_shares) / n_cells
        shares = by_slip / (cells.true + far + cells.mistaken + by_slip.sum(0))
        far_shares = 1 - shares.sum(0)
    return by_slip, far


def _sole_mistake_probabilities(log_odds: Floats) -> Floats:
    """The chance that each cell is its row's one mistake."""
    return np.asarray(np.exp(log_odds - np.logaddexp(0, special.logsumexp(log_odds, 1, keepdims=True))))
