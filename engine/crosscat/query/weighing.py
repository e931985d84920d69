"""Weighing rows against the components of an ensemble: the step that every query starts with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.query.components import Components
from bayesloom.engine.crosscat.query.emission import LikelihoodFactors
from bayesloom.engine.crosscat.query.kernels import CodedRows, LeftOutTerms, MixtureTerms, leave_cells_out, weigh_rows
from bayesloom.engine.encoding.ranges import NEVER
from bayesloom.engine.numerics.lanes import aligned_zeros
from bayesloom.engine.protocol import Event, is_within

_TILE = 32


class RowPosteriors(NamedTuple):
    # (n_rows, n_models): the log-density of each row and the event.
    totals: Floats
    # Each row's posterior over the components of the views weighed, if any were wanted.
    posterior: Floats
    # Where each view starts in `posterior`, or -1.
    starts: Ints
    # The rows' values on the warped line, for each variable that has any.
    points: dict[int, Floats]


def weigh(
    parts: Components,
    rows: Floats,
    event: Event,
    wanted: Ints | None = None,
    only: bool = False,
    earlier: RowPosteriors | None = None,
) -> RowPosteriors:
    """Weigh rows in every view that they or the event touch and in the views `wanted`, or `only` in those.

    `earlier` is one row of further cells, common to all the rows and already weighed in every view.
    """
    arguments = _KernelArguments(parts, rows, event, wanted, only, earlier)
    totals, posterior = _weigh(arguments.terms, arguments.rows, len(parts.models), keeps_posterior=wanted is not None)
    if earlier:
        totals += earlier.totals
    totals = np.where(totals > NEVER / 2, totals + arguments.shared[:, None], -np.inf)
    return RowPosteriors(totals, posterior, arguments.starts, arguments.points)


def weigh_singly(parts: Components, rows: Floats, variables: Ints) -> RowPosteriors:
    """Weigh each of some variables by itself, in one model. The results have an entry for each variable."""
    factors = [parts.emission(variable).likelihood_factors(rows[:, variable]) for variable in variables.tolist()]
    each = np.arange(len(variables))
    terms = _gather_terms(
        parts, variables, factors, parts.view_of[variables, 0], each, np.append(each, len(each)), each
    )
    laid_out = _code_rows(factors, len(rows), np.empty((0, 0)))
    totals, posterior = _weigh(terms, laid_out, len(variables), keeps_posterior=True)
    for column, factor in zip(totals.T, factors, strict=True):
        column += factor.shared
    points = {variable: factor.block_points for variable, factor in zip(variables.tolist(), factors, strict=True)}
    return RowPosteriors(totals, posterior, terms.bounds[:-1], points)


def mean_surprisals(parts: Components, rows: Floats, targets: Sequence[int]) -> Floats:
    """The mean over models of -log p(cell | the rest of its row), shaped (n_rows, n_targets); NaN for a blank."""
    views = parts.view_of[list(targets)]
    is_needed = np.isin(parts.view_of, views).any(1)
    arguments = _KernelArguments(parts, np.where(is_needed, rows, np.nan), {}, views.ravel(), only=True)
    column_of = np.full(len(parts.view_of), -1)
    column_of[list(targets)] = range(len(targets))

    starts, changes, width = np.full(len(arguments.term_views), -1), [np.empty((len(rows), 0))], 0
    for view, block, log_ratios in arguments.blocks:
        for variable in set(block.variables) & set(targets):
            others = {other: points for other, points in arguments.points.items() if other != variable}
            changes.append(block.log_ratios(rows, others, {}) - log_ratios)
            starts[(arguments.term_views == view) & (arguments.term_variables == variable)] = width
            width += log_ratios.shape[1]

    left_out = LeftOutTerms(column_of[arguments.term_variables], starts, np.hstack(changes))
    scores = _allocate_scores(arguments.terms)
    sums = np.zeros((len(rows), len(targets)))
    leave_cells_out(arguments.terms, arguments.rows, left_out, scores, np.empty_like(scores[0]), sums)
    surprisals = np.where(np.isnan(rows[:, targets]), np.nan, sums / len(parts.models))
    for column, target in zip(surprisals.T, targets, strict=True):
        if target in arguments.factors:
            column -= arguments.factors[target].shared
    return surprisals


class _KernelArguments:
    """Rows and an event as the kernels read them. The arguments are those of `weigh`."""

    def __init__(
        self,
        parts: Components,
        rows: Floats,
        event: Event,
        wanted: Ints | None,
        only: bool,
        earlier: RowPosteriors | None = None,
    ) -> None:
        observed = np.flatnonzero(~np.isnan(rows).all(0)).tolist()
        self.factors = {
            variable: parts.emission(variable).likelihood_factors(rows[:, variable]) for variable in observed
        }
        self.points = {variable: factor.block_points for variable, factor in self.factors.items()}
        self.shared = np.zeros(len(rows)) + sum(factor.shared for factor in self.factors.values())
        factors = list(self.factors.values())
        for variable, region in event.items():
            values, factor = rows[:, variable], parts.emission(variable).event_factors(region, len(rows))
            # A cell that has a value simply is or is not in the region.
            self.shared[~np.isnan(values) & ~is_within(values, region)] = -np.inf
            factors.append(factor._replace(codes=factor.codes * np.isnan(values)))

        mentioned = np.array([*observed, *event], np.intp)
        touched, is_weighed = parts.view_of[mentioned].ravel(), np.zeros(len(parts.widths), bool)
        is_weighed[touched] = not only
        if wanted is not None:
            is_weighed[wanted] = True
        views, order = np.flatnonzero(is_weighed), np.argsort(touched, kind="stable")
        order = order[is_weighed[touched[order]]]
        self.term_views, self.term_variables = touched[order], mentioned[order // len(parts.models)]
        firsts = np.append(np.searchsorted(self.term_views, views), len(order))
        self.terms = _gather_terms(parts, mentioned, factors, views, parts.owners[views], firsts, order)
        self.starts = np.full(len(parts.widths), -1)
        self.starts[views] = self.terms.bounds[:-1]

        points = earlier.points | self.points if earlier else self.points
        self.blocks = [
            (view, block, block.log_ratios(rows, points, event))
            for view, block in parts.blocks_among(mentioned, fewest=1 if earlier else 2)
            if is_weighed[view]
        ]
        adjustments = np.zeros((len(rows) if self.blocks else 0, self.terms.bounds[-1]))
        for view, block, log_ratios in self.blocks:
            own = adjustments[:, self.starts[view] : self.starts[view] + parts.widths[view]]
            own += log_ratios - block.log_ratios(rows[:1], earlier.points, {}) if earlier else log_ratios
        if earlier:
            with np.errstate(divide="ignore"):
                self.terms = self.terms._replace(log_weights=np.maximum(np.log(earlier.posterior[0]), NEVER))
        self.rows = _code_rows(factors, len(rows), adjustments)


def _gather_terms(
    parts: Components,
    mentioned: Ints,
    factors: list[LikelihoodFactors],
    views: Ints,
    owners: Ints,
    firsts: Ints,
    order: Ints,
) -> MixtureTerms:
    """Lay these factors out for the kernels. `order` lists the terms, as positions among (variable, model) pairs."""
    slots = order // len(parts.models)
    table_starts = np.cumsum([0, *(factor.table.size for factor in factors)])
    return MixtureTerms(
        owners,
        parts.starts[views],
        firsts.astype(np.uint32),
        np.concatenate([[0], np.cumsum(parts.widths[views])]),
        parts.log_weights,
        slots.astype(np.uint32),
        table_starts[slots] + parts.offsets[mentioned].ravel()[order],
        np.array([factor.table.shape[1] for factor in factors], np.intp)[slots],
        np.concatenate([[], *(factor.table.ravel() for factor in factors)]),
    )


def _code_rows(factors: list[LikelihoodFactors], n_rows: int, adjustments: Floats) -> CodedRows:
    codes, points = np.empty((len(factors), n_rows), np.int32), np.empty((len(factors), n_rows))
    for slot, factor in enumerate(factors):
        codes[slot], points[slot] = factor.codes, factor.points
    return CodedRows(codes, points, adjustments)


def _allocate_scores(terms: MixtureTerms) -> Floats:
    return np.asarray(aligned_zeros((_TILE, int(np.diff(terms.bounds).max(initial=0))), np.float64))


def _weigh(terms: MixtureTerms, rows: CodedRows, n_owners: int, keeps_posterior: bool) -> tuple[Floats, Floats]:
    n_rows = rows.codes.shape[1]
    totals, posterior = np.zeros((n_rows, n_owners)), np.empty((n_rows if keeps_posterior else 0, terms.bounds[-1]))
    weigh_rows(terms, rows, _allocate_scores(terms), np.ones(_TILE), totals, posterior)
    return totals, posterior
