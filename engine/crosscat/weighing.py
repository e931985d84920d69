"""Weighing rows against the components of an ensemble: the step that every query starts with."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.components import Components
from bayesloom.engine.crosscat.emission import Evidence
from bayesloom.engine.crosscat.query_kernels import NEVER, Rows, Terms, weigh_rows
from bayesloom.engine.lanes import aligned_zeros
from bayesloom.engine.protocol import Event

_TILE = 32


class Weighed(NamedTuple):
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
    earlier: Weighed | None = None,
) -> Weighed:
    """Weigh rows in every view that they or the event touch and in the sorted views `wanted`, or `only` in those.

    `earlier` is one row of further cells, common to all the rows and already weighed in every view.
    """
    n_rows, observed = len(rows), np.flatnonzero(~np.isnan(rows).all(0)).tolist()
    evidence = [parts.emission(variable).evidence(rows[:, variable]) for variable in observed]
    points = {variable: factor.linked_points for variable, factor in zip(observed, evidence, strict=True)}
    shared = np.zeros(n_rows) + sum(factor.shared for factor in evidence)
    for variable, region in event.items():
        values = rows[:, variable]
        factor = parts.emission(variable).event_evidence(region, n_rows)
        # A cell that has a value simply is or is not in the region.
        is_inside = ((values >= region[:, :1]) & (values <= region[:, 1:])).any(0)
        shared[~np.isnan(values) & ~is_inside] = -np.inf
        evidence.append(factor._replace(codes=factor.codes * np.isnan(values)))

    mentioned = np.array([*observed, *event], np.intp)
    term_views, is_weighed = parts.view_of[mentioned].ravel(), np.zeros(len(parts.widths), bool)
    is_weighed[term_views] = not only
    if wanted is not None:
        is_weighed[wanted] = True
    views = np.flatnonzero(is_weighed)
    order = np.argsort(term_views, kind="stable")
    order = order[is_weighed[term_views[order]]]
    firsts = np.append(np.searchsorted(term_views[order], views), len(order))
    terms = _terms(parts, mentioned, evidence, views, parts.owners[views], firsts, order)
    starts = np.full(len(parts.widths), -1)
    starts[views] = terms.bounds[:-1]

    links = [(view, linked) for view, linked in parts.links_among(mentioned, 1 if earlier else 2) if is_weighed[view]]
    adjustments = np.zeros((n_rows if links else 0, terms.bounds[-1]))
    for view, linked in links:
        own = adjustments[:, starts[view] : starts[view] + parts.widths[view]]
        if earlier:
            own -= linked.log_ratios(rows[:1], earlier.points, {})
        own += linked.log_ratios(rows, earlier.points | points if earlier else points, event)
    if earlier:
        with np.errstate(divide="ignore"):
            terms = terms._replace(log_weights=np.maximum(np.log(earlier.posterior[0]), NEVER))
    totals, posterior = _run(terms, evidence, adjustments, (n_rows, len(parts.models)), wanted is not None)
    if earlier:
        totals += earlier.totals
    return Weighed(np.where(totals > NEVER / 2, totals + shared[:, None], -np.inf), posterior, starts, points)


def weigh_singly(parts: Components, rows: Floats, variables: Ints) -> Weighed:
    """Weigh each of some variables by itself, in one model. The results have an entry for each variable."""
    evidence = [parts.emission(variable).evidence(rows[:, variable]) for variable in variables.tolist()]
    each = np.arange(len(variables))
    terms = _terms(parts, variables, evidence, parts.view_of[variables, 0], each, np.append(each, len(each)), each)
    totals, posterior = _run(terms, evidence, np.empty((0, 0)), (len(rows), len(variables)), keep=True)
    for column, factor in zip(totals.T, evidence, strict=True):
        column += factor.shared
    points = {variable: factor.linked_points for variable, factor in zip(variables.tolist(), evidence, strict=True)}
    return Weighed(totals, posterior, terms.bounds[:-1], points)


def _terms(
    parts: Components, mentioned: Ints, evidence: list[Evidence], views: Ints, owners: Ints, firsts: Ints, order: Ints
) -> Terms:
    """`order` lists the terms, as positions among the (mentioned variable, model) pairs."""
    slots = order // len(parts.models)
    table_starts = np.cumsum([0, *(factor.table.size for factor in evidence)])
    return Terms(
        owners,
        parts.starts[views],
        firsts.astype(np.uint32),
        np.concatenate([[0], np.cumsum(parts.widths[views])]),
        parts.log_weights,
        slots.astype(np.uint32),
        table_starts[slots] + parts.offsets[mentioned].ravel()[order],
        np.array([factor.table.shape[1] for factor in evidence], np.intp)[slots],
        np.concatenate([[], *(factor.table.ravel() for factor in evidence)]),
    )


def _run(
    terms: Terms, evidence: list[Evidence], adjustments: Floats, shape: tuple[int, int], keep: bool
) -> tuple[Floats, Floats]:
    codes, points = np.empty((len(evidence), shape[0]), np.int32), np.empty((len(evidence), shape[0]))
    for slot, factor in enumerate(evidence):
        codes[slot], points[slot] = factor.codes, factor.points
    scores = aligned_zeros((_TILE, int(np.diff(terms.bounds).max(initial=0))), np.float64)
    totals, posterior = np.zeros(shape), np.empty((shape[0] if keep else 0, terms.bounds[-1]))
    weigh_rows(terms, Rows(codes, points, adjustments), scores, np.ones(_TILE), totals, posterior)
    return totals, posterior
