"""A network's joint distribution over encoded rows: labels by elimination, and normal numbers in closed form."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.models.core.conditionals import ConditionalPeaks, mix_conditionals
from bayesloom.engine.models.core.drawing import draw_from_rows
from bayesloom.engine.models.core.likelihoods import log, require_possible
from bayesloom.engine.models.core.summaries import Summary, add_summaries
from bayesloom.engine.models.data.batches import TrainingBatch, group_equal_rows
from bayesloom.engine.models.distributions.tables import cell_indices, count_cells
from bayesloom.engine.models.networks import numeric
from bayesloom.engine.models.networks.graphical import set_aside_unseen
from bayesloom.engine.models.networks.inference import Factor, FactorQuery, Scope
from bayesloom.engine.models.networks.numeric import IntegratedBlanks, NumericNode


class RowsWithSameBlanks(NamedTuple):
    """The rows that have the same numbers blank, with what their other numbers say about the labels."""

    members: Ints
    is_blank: Bools
    query: FactorQuery
    log_scales: Floats
    groups: list[IntegratedBlanks]


class NetworkJoint:
    def __init__(self, tables: Sequence[Factor], nodes: Sequence[NumericNode]) -> None:
        """Both list parents before children. A table's scope ends with its own node."""
        self.tables, self.nodes = tables, nodes
        self.sizes: Mapping[int, int] = {scope[-1]: table.shape[-1] for scope, table in tables}

    @property
    def cost(self) -> float:
        """As in `FactorQuery`, for the worst case, in which every number that can join two sets of labels is blank."""
        groups = numeric.group_by_blanks(self.nodes, np.ones(len(self.tables) + len(self.nodes), bool))[1]
        scopes = [scope for scope in map(numeric.scope_of, groups) if scope]
        if any(math.prod(self.sizes[column] for column in scope) > numeric.MOST_CELLS for scope in scopes):
            return math.inf
        return FactorQuery(self.sizes, self.tables, [Factor(scope, np.empty(0)) for scope in scopes]).cost

    def _query(self, rows: Floats, likelihoods: Sequence[tuple[Scope, Floats]]) -> tuple[FactorQuery, Floats]:
        """Make the query for some rows' likelihoods, each scaled to a peak of one where it agrees with the labels."""
        factors, log_scales = [], np.zeros(len(rows))
        for scope, logs in likelihoods:
            shape = [self.sizes[column] for column in scope]
            for column, codes in zip(scope, np.indices(shape).reshape(len(scope), logs.shape[1]), strict=True):
                logs = np.where(np.abs(rows[:, [column]] - codes) > 0, -np.inf, logs)
            log_scales += (top := logs.max(1))
            if scope:
                # The floor keeps cells alive that another factor may favour more strongly still.
                gaps = logs - np.maximum(top, -1e300)[:, None]
                factors.append(Factor(scope, np.where(logs > -np.inf, np.exp(np.maximum(gaps, -700)), 0)))
        return FactorQuery(self.sizes, self.tables, factors), log_scales

    def _patterns(self, rows: Floats, target: int | None = None) -> Iterator[RowsWithSameBlanks]:
        is_number = np.array([column not in self.sizes for column in range(rows.shape[1])])
        log_likelihoods: dict[int, Floats] = {}
        for is_blank, members in group_equal_rows(np.isnan(rows) & is_number):
            whole, with_blanks = numeric.group_by_blanks(numeric.relevant_nodes(self.nodes, is_blank, target), is_blank)
            groups = [numeric.integrate_blanks(nodes, rows[members], is_blank, self.sizes) for nodes in with_blanks]
            log_likelihoods.update(
                {node.column: node.log_likelihoods(rows) for node in whole if node.column not in log_likelihoods}
            )
            likelihoods = [(node.label_parents, log_likelihoods[node.column][members]) for node in whole]
            likelihoods += [(group.scope, group.log_likelihoods) for group in groups]
            yield RowsWithSameBlanks(
                members, is_blank, *self._query(rows[members], _merge_by_scope(likelihoods)), groups
            )

    def _lacks_label(self, rows: Floats) -> Bools:
        """Which rows lack a label. The others need only be looked up in the tables."""
        return np.asarray(np.isnan(rows)[:, list(self.sizes)].any(1))

    def _look_up(self, rows: Floats) -> Floats:
        totals = np.zeros(len(rows))
        for scope, table in self.tables:
            totals += log(table.ravel()[cell_indices(rows, table.shape, scope)])
        return totals

    def log_density(self, rows: Floats) -> Floats:
        rows, totals = set_aside_unseen(rows, self.sizes)
        for (lacks_label,), places in group_equal_rows(self._lacks_label(rows)[:, None]):
            own = rows[places]
            logs = np.zeros(len(own)) if lacks_label else self._look_up(own)
            for members, _, query, log_scales, _ in self._patterns(own):
                logs[members] += log_scales + (query.posterior(own[members]).log_masses if lacks_label else 0)
            totals[places] += logs
        return totals

    def marginals(self, rows: Floats, columns: Sequence[int]) -> Floats:
        masses = np.empty((len(rows), sum(self.sizes[column] for column in columns)))
        for members, _, query, log_scales, _ in self._patterns(rows):
            log_masses, each = query.posterior(rows[members], [(column,) for column in columns])
            require_possible(log_masses + log_scales)
            masses[members] = np.hstack([np.empty((len(members), 0)), *each])
        return masses

    def number_conditional(self, rows: Floats, column: int) -> ConditionalPeaks:
        node = next(node for node in self.nodes if node.column == column)
        if not node.number_parents and all(column not in other.number_parents for other in self.nodes):
            return self._leaf_conditional(rows, node)
        pieces = []
        for members, _, query, log_scales, groups in self._patterns(rows, column):
            group = next(group for group in groups if column in group.columns)
            log_masses, (shares,) = query.posterior(rows[members], [group.scope])
            require_possible(log_masses + log_scales)
            place = group.columns.index(column)
            pieces.append((members, shares, group.means[:, :, place], np.linalg.norm(group.roots[:, place], axis=1)))
        shape = len(rows), max(piece[1].shape[1] for piece in pieces)
        peaks = ConditionalPeaks(np.zeros(shape), np.zeros(shape), np.ones(shape))
        for members, *fields in pieces:
            for whole, part in zip(peaks, fields, strict=True):
                whole[members, : part.shape[-1]] = part
        return peaks

    def _leaf_conditional(self, rows: Floats, node: NumericNode) -> ConditionalPeaks:
        """Compute the distribution of a number that only labels touch, which may be of any family."""
        shares = np.empty((len(rows), len(node.cases.parts)))
        for members, _, query, log_scales, _ in self._patterns(rows):
            log_masses, (shares[members],) = query.posterior(rows[members], [node.label_parents])
            require_possible(log_masses + log_scales)
        peaks = mix_conditionals(shares, [part.conditional(node.values(rows), 0) for part in node.cases.parts])
        assert isinstance(peaks, ConditionalPeaks)
        return peaks

    def most_probable_labels(self, rows: Floats) -> Floats:
        filled = rows.copy()
        require_possible(self.log_density(rows))
        for pattern in self._patterns(rows):
            filled[pattern.members] = pattern.query.complete(rows[pattern.members], None)
        return filled

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        filled = rows.copy()
        if np.isnan(rows).all():
            for scope, table in self.tables:
                cases = cell_indices(filled, table.shape[:-1], scope[:-1])
                filled[:, scope[-1]] = draw_from_rows(table.reshape(-1, table.shape[-1]), rng, cases)
        else:
            for members, _, query, _, groups in self._patterns(rows):
                own = query.complete(rows[members], rng)
                for group in groups:
                    cells = cell_indices(own, [self.sizes[column] for column in group.scope], group.scope)
                    noise = group.roots[cells] @ rng.standard_normal((len(own), len(group.columns), 1))
                    own[:, group.columns] = group.means[np.arange(len(own)), cells] + noise[:, :, 0]
                filled[members] = own
        # What is still blank has no observed descendant, so it follows from its parents alone.
        for node in self.nodes:
            cells, parts = np.where(np.isnan(filled[:, node.column]), node.cells(filled), -1), node.cases.parts
            for cell in np.unique(cells[cells >= 0]):
                members = np.flatnonzero(cells == cell)
                filled[members, node.column] = parts[cell].fill(node.values(filled[members]), rng)[:, -1]
        return filled

    def summarize(self, batch: TrainingBatch, scored: bool) -> tuple[Summary, Floats]:
        """Expected counts, and the log-likelihoods that they were expected under, which may be NaN unless `scored`.

        A numeric node learns from the rows that have it and its numeric parents.
        """
        summary, logs = None, np.empty(len(batch.data))
        for (lacks_label,), places in group_equal_rows(self._lacks_label(batch.data)[:, None]):
            rows, weights, _, _ = batch if len(places) == len(logs) else batch.take(places)
            counts, shares, logs[places] = (
                self._expect(rows, weights) if lacks_label else self._count(rows, weights, scored)
            )
            pairs = zip(self.nodes, shares, strict=True)
            summary = add_summaries(
                summary, (counts, [node.statistics(rows, share * weights[:, None]) for node, share in pairs])
            )
        return summary, logs

    def _count(self, rows: Floats, weights: Floats, scored: bool) -> tuple[list[Floats], list[Floats], Floats]:
        """Each table's counts, each row's shares of each numeric node's cases, and each row's log-likelihood."""
        counts = [count_cells(rows, weights, table.shape, scope) for scope, table in self.tables]
        shares = [1.0 * (node.cells(rows)[:, None] == np.arange(len(node.cases.parts))) for node in self.nodes]
        logs = self._look_up(rows) if scored else np.full(len(rows), np.nan)
        for node in self.nodes if scored else ():
            logs += node.log_likelihoods(rows)[np.arange(len(rows)), node.cells(rows)]
        return counts, shares, logs

    def _expect(self, rows: Floats, weights: Floats) -> tuple[list[Floats], list[Floats], Floats]:
        """Compute what `_count` does, in expectation, for rows that lack labels."""
        likelihoods = [(node.label_parents, node.log_likelihoods(rows)) for node in self.nodes]
        query, log_scales = self._query(rows, _merge_by_scope(likelihoods))
        log_masses, flat = query.posterior(rows, [scope for scope, _ in self.tables], weights)
        counts = [cells.reshape(table.shape) for cells, (_, table) in zip(flat, self.tables, strict=True)]
        shares = query.posterior(rows, [node.label_parents for node in self.nodes]).marginals if self.nodes else []
        return counts, shares, log_masses + log_scales


def _merge_by_scope(likelihoods: Sequence[tuple[Scope, Floats]]) -> list[tuple[Scope, Floats]]:
    """Add the logarithms of factors that have one scope, which loses nothing to underflow."""
    merged: dict[Scope, Any] = {}
    for scope, logs in likelihoods:
        merged[scope] = merged.get(scope, 0) + logs
    return sorted(merged.items(), key=lambda pair: pair[0])
