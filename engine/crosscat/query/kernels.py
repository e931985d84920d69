"""The inner loops of queries, over mixtures whose components lie side by side in whole lanes."""

import math
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES


class MixtureTerms(NamedTuple):
    """The factors of some views' mixtures: one for each view and each variable of it that a query mentions."""

    # For each view: its model, where its components start in `log_weights`, and its first term.
    owners: Ints
    weight_starts: Ints
    firsts: Ints
    # Where each view's components start in a row of the posterior. One more entry ends the last, as in `firsts`.
    bounds: Ints
    log_weights: Floats
    # For each term: its row of `codes` and `points`, and its place in `tables`.
    slots: Ints
    offsets: Ints
    strides: Ints
    # Each variable's table is rows of one stride: mean, -1 / (2 variance), and then log-factors.
    tables: Floats


class CodedRows(NamedTuple):
    # (n_slots, n_rows): a row of the slot's table, or 0 for a blank; and a point for its Gaussian, or NaN.
    codes: Ints
    points: Floats
    # Added to each row's components; or empty.
    adjustments: Floats


class LeftOutTerms(NamedTuple):
    # For each term: its column of the result, or -1 if it stays in; and where it starts in `adjustments`, or -1.
    columns: Ints
    starts: Ints
    # What leaving out a covariance block's number adds to each row's components, besides losing its own factor.
    adjustments: Floats


@inlined
def _score_tile(terms: MixtureTerms, view: int, rows: CodedRows, first: int, n_rows: int, scores: Floats) -> None:
    """Fill `scores` with the log-joint of each of a run of rows and each of a view's components."""
    width, stride = terms.bounds[view + 1] - terms.bounds[view], scores.shape[1]
    for block in range(0, width, DOUBLES):
        prior = lanes.load(terms.log_weights, terms.weight_starts[view] + block)
        for row in range(n_rows):
            lanes.store(scores, row * stride + block, prior)
        for row in range(n_rows if len(rows.adjustments) else 0):
            adjustment = (first + row) * rows.adjustments.shape[1] + terms.bounds[view] + block
            lanes.store(scores, row * stride + block, prior + lanes.load(rows.adjustments, adjustment))
        for term in range(terms.firsts[view], terms.firsts[view + 1]):
            slot, table, step = terms.slots[term], terms.offsets[term] + block, terms.strides[term]
            mean, curvature = lanes.load(terms.tables, table), lanes.load(terms.tables, table + step)
            for row in range(n_rows):
                code, point = rows.codes[slot, np.uintp(first + row)], rows.points[slot, np.uintp(first + row)]
                if code:
                    score = lanes.load(scores, row * stride + block) + lanes.load(terms.tables, table + code * step)
                    if not math.isnan(point):
                        score += (mean - point) * (mean - point) * curvature
                    lanes.store(scores, row * stride + block, score)


@kernel
def weigh_rows(
    terms: MixtureTerms, rows: CodedRows, scores: Floats, products: Floats, totals: Floats, posterior: Floats
) -> None:
    """Add each view's log-density of each row to `totals[row, owner]`, and unless `posterior` is empty, fill it.

    `scores` and `products` are scratch for a tile of rows: enough for the processor to overlap
    their work, and few enough to stay in its first cache.
    """
    for first in range(0, len(totals), len(scores)):
        n_rows, n_factors = min(len(scores), len(totals) - first), 0
        for view in range(len(terms.owners)):
            _score_tile(terms, view, rows, first, n_rows, scores)
            owner, width = terms.owners[view], terms.bounds[view + 1] - terms.bounds[view]
            for row in range(n_rows):
                start, best, shares = row * scores.shape[1], lanes.splat(-math.inf), lanes.splat(0.0)
                for block in range(start, start + width, DOUBLES):
                    best = lanes.maximum(best, lanes.load(scores, block))
                log_scale = lanes.largest(best)
                for block in range(start, start + width, DOUBLES):
                    share = lanes.exp(lanes.load(scores, block) - log_scale)
                    lanes.store(scores, block, share)
                    shares += share
                total = lanes.total(shares)
                totals[first + row, owner] += log_scale
                products[row] = total * products[row] if n_factors else total
                for block in range(0, width if len(posterior) else 0, DOUBLES):
                    share = lanes.load(scores, start + block) * (1 / total)
                    lanes.store(posterior, (first + row) * posterior.shape[1] + terms.bounds[view] + block, share)
            # One logarithm serves several of an owner's views.
            n_factors += 1
            if n_factors == 32 or view + 1 == len(terms.owners) or terms.owners[view + 1] != owner:
                n_factors = 0
                for row in range(0, n_rows, DOUBLES):
                    lanes.store(products, row, lanes.log(lanes.load(products, row)))
                for row in range(n_rows):
                    totals[first + row, owner] += products[row]


@inlined
def _log_total(scores: Floats, start: int, width: int) -> float:
    """The logarithm of the sum of the exponentials of a run of scores."""
    best, shares = lanes.splat(-math.inf), lanes.splat(0.0)
    for block in range(start, start + width, DOUBLES):
        best = lanes.maximum(best, lanes.load(scores, block))
    log_scale = lanes.largest(best)
    for block in range(start, start + width, DOUBLES):
        shares += lanes.exp(lanes.load(scores, block) - log_scale)
    return float(log_scale + math.log(lanes.total(shares)))


@kernel
def leave_cells_out(
    terms: MixtureTerms, rows: CodedRows, left_out: LeftOutTerms, scores: Floats, rest: Floats, sums: Floats
) -> None:
    """For each term left out, add log p(its view's other cells) - log p(all the view's cells) to `sums[row, column]`.

    `scores` is scratch for a tile of rows, and `rest` for one.
    """
    for first in range(0, len(sums), len(scores)):
        n_rows = min(len(scores), len(sums) - first)
        for view in range(len(terms.owners)):
            _score_tile(terms, view, rows, first, n_rows, scores)
            width = terms.bounds[view + 1] - terms.bounds[view]
            for row in range(first, first + n_rows):
                start = (row - first) * scores.shape[1]
                whole = _log_total(scores, start, width)
                for term in range(terms.firsts[view], terms.firsts[view + 1]):
                    code, point = rows.codes[terms.slots[term], row], rows.points[terms.slots[term], row]
                    if left_out.columns[term] < 0 or not code:
                        continue
                    for block in range(0, width, DOUBLES):
                        table, step = terms.offsets[term] + block, terms.strides[term]
                        score = lanes.load(scores, start + block) - lanes.load(terms.tables, table + code * step)
                        if not math.isnan(point):
                            gap = lanes.load(terms.tables, table) - point
                            score -= gap * gap * lanes.load(terms.tables, table + step)
                        if left_out.starts[term] >= 0:
                            at = row * left_out.adjustments.shape[1] + left_out.starts[term] + block
                            score += lanes.load(left_out.adjustments, at)
                        lanes.store(rest, block, score)
                    sums[row, left_out.columns[term]] += _log_total(rest, 0, width) - whole


@kernel
def draw_from_segments(cumulative: Floats, starts: Ints, widths: Ints, uniforms: Floats, drawn: Ints) -> None:
    """Draw a position within each segment of a flat array, each of which holds its own running sums."""
    for draw in range(len(drawn)):
        start, width = starts[draw], widths[draw]
        threshold, low = uniforms[draw] * cumulative[start + width - 1], start
        while width > 1:
            half = width >> 1
            low += half * (cumulative[low + half - 1] <= threshold)
            width -= half
        drawn[draw] = low - start
