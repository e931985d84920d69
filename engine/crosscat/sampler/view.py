"""One view: some columns, a partition of the rows so far, and the transitions that change only it."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.crosscat.sampler import priors
from bayesloom.engine.crosscat.sampler.cells import PackedCells
from bayesloom.engine.crosscat.sampler.likelihood_kernels import point_log_marginals, symbol_log_marginals
from bayesloom.engine.crosscat.sampler.row_kernels import (
    LEAVE_OUT,
    SAMPLE,
    SCORE,
    PredictiveTerms,
    SufficientStatistics,
    count_rows,
    visit_rows,
)
from bayesloom.engine.numerics.lanes import SINGLES, aligned_zeros, round_up

# Cells visited between two looks at the stop flag: some tens of milliseconds.
_CELLS_PER_CALL = 1 << 21


class Chain:
    """What the views of one model share."""

    def __init__(self, cells: PackedCells, rng: np.random.Generator, check: Callable[[], None] = lambda: None) -> None:
        self.cells = cells
        self.rng = rng
        # Raises when the fit should stop.
        self.check = check
        # Views cover a prefix of this order, which annealing lengthens.
        self.order = rng.permutation(cells.n_rows).astype(np.int32)


class ColumnLayout:
    """A set of variables, and where their statistics lie in a view's tables."""

    def __init__(self, cells: PackedCells, variables: Ints) -> None:
        self.cells = cells
        self.variables = variables
        with_symbols = np.flatnonzero(cells.symbol_slot[variables] >= 0)
        has_blanks = cells.has_blanks[variables[with_symbols]]
        # Positions in `variables`.
        self.with_symbols = with_symbols[np.argsort(~has_blanks, kind="stable")]
        self.with_points = np.flatnonzero(cells.point_slot[variables] >= 0)
        self.n_with_blanks = int(has_blanks.sum())
        shares = [cells.codings[variable].shares for variable in variables[self.with_symbols]]
        self.shares = np.concatenate([[], *shares])
        self.n_symbols = np.array([len(column) for column in shares], np.intp)
        self.starts = np.concatenate([[0], np.cumsum(self.n_symbols)]).astype(np.uint32)
        self.symbol_slots = cells.symbol_slot[variables[self.with_symbols]].astype(np.uint32)
        self.point_slots = cells.point_slot[variables[self.with_points]].astype(np.uint32)
        self.n_table_rows = len(self.shares) + 2 * self.n_with_blanks + len(self.with_points) + 1

    def empty_statistics(self, n_clusters: int) -> SufficientStatistics:
        """Empty statistics, with room for more clusters than `n_clusters`."""
        capacity = round_up(n_clusters + 1 + n_clusters // 8, SINGLES)
        return SufficientStatistics(
            self.cells.symbols,
            self.cells.points,
            self.symbol_slots,
            self.point_slots,
            self.starts,
            self.n_with_blanks,
            aligned_zeros((self.n_table_rows, capacity), np.float32),
            np.zeros((capacity, len(self.with_points), 3)),
            np.zeros(capacity, np.int64),
        )

    def predictive_terms(self, hypers: Floats, capacity: int) -> PredictiveTerms:
        """The priors in the form that the row kernel reads, with room for what it derives from them."""
        concentrations = hypers[self.with_symbols, 0]
        additions = np.zeros(self.n_table_rows, np.float32)
        additions[: len(self.shares)] = np.maximum(np.repeat(concentrations, self.n_symbols) * self.shares, 1e-9)
        additions[-1] = 1
        terms = np.zeros((3, round_up(len(concentrations) + 1, SINGLES)), np.float32)
        terms[0, : len(concentrations)] = concentrations
        terms[1:, self.n_with_blanks : len(concentrations)] = -1
        terms[1, -1] = 1
        per_cluster = aligned_zeros((3 + 3 * len(self.with_points), capacity), np.float32)
        return PredictiveTerms(
            additions,
            terms[0],
            terms[1],
            terms[2],
            np.ascontiguousarray(hypers[self.with_points, 1:]),
            per_cluster[3:].reshape(-1, 3, capacity),
            per_cluster[0],
            per_cluster[1],
            per_cluster[2],
            np.empty(2 * len(concentrations) + len(self.with_points) + 4, np.uint32),
        )


class View:
    """Some variables and a partition of the first rows, with its sufficient statistics kept up to date."""

    def __init__(
        self, chain: Chain, columns: ColumnLayout, hypers: Floats, clusters: Ints, concentration: float
    ) -> None:
        """`clusters` partitions the first rows of the chain's order. Concentration 0 allows one cluster only."""
        self.chain = chain
        self.columns = columns
        self.hypers = hypers
        self.clusters = clusters.astype(np.int32)
        self.concentration = concentration
        self.statistics = columns.empty_statistics(int(clusters.max(initial=0)) + 1)
        self._terms: PredictiveTerms | None = None
        count_rows(self.statistics, self.rows, self.clusters, 1)

    def with_variables(self, variables: Ints, hypers: Floats) -> Self:
        """This partition of the rows, applied to other variables."""
        return type(self)(
            self.chain, ColumnLayout(self.chain.cells, variables), hypers, self.clusters, self.concentration
        )

    @property
    def variables(self) -> Ints:
        return self.columns.variables

    @property
    def n_rows(self) -> int:
        return len(self.clusters)

    @property
    def rows(self) -> Ints:
        return self.chain.order[: self.n_rows]

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.statistics.sizes))

    def grow(self, n_rows: int) -> None:
        """Add the next rows, each to a cluster drawn given all those before it."""
        start = self.n_rows
        self.clusters = np.append(self.clusters, np.full(n_rows - start, -1 if self.concentration else 0, np.int32))
        if self.concentration:
            self.visit(self.rows[start:], self.clusters[start:], SAMPLE)
        else:
            count_rows(self.statistics, self.rows[start:], self.clusters[start:], 1)

    def sweep(self, movable: Bools | slice | None = None) -> None:
        """Redraw each row's cluster, or that of each row marked."""
        movable = slice(None) if movable is None else movable
        moved = self.clusters[movable]
        try:
            self.visit(self.rows[movable], moved, SAMPLE)
        finally:  # A stopped sweep leaves the view sound.
            self.clusters[movable] = moved
        if round_up(self.n_clusters + 1, SINGLES) <= self.statistics.sizes.nonzero()[0][-1]:
            self.compact()

    def resample(self, n_sweeps: int) -> None:
        """Sweep the rows, and then redraw the hyperparameters and the concentration."""
        for _ in range(n_sweeps):
            self.sweep()
        self.draw_hypers()
        self.draw_concentration()

    def score(self, rows: Ints) -> Floats:
        """The log-density of each of some rows that the view does not hold."""
        return self.visit(rows, rows, SCORE) - math.log(self.n_rows + self.concentration)

    def score_left_out(self, n_rows: int) -> Floats:
        """The log-density of each of the first rows, given the clusters of all the others."""
        densities = self.visit(self.rows[:n_rows], self.clusters[:n_rows], LEAVE_OUT)
        return densities - math.log(max(self.n_rows - 1 + self.concentration, 1))

    def visit(self, rows: Ints, clusters: Ints, mode: int) -> Floats:
        """Run `visit_rows` to the end, however many clusters it opens."""
        densities = np.empty((len(rows), 2))
        uniforms = self.chain.rng.random(len(rows) if mode == SAMPLE else 0)
        # With concentration 0 a lone row still needs a cluster to be in.
        log_concentration = math.log(self.concentration) if self.concentration else 0.0 if self.n_rows == 1 else -1e30
        done = 0
        while done < len(rows):
            self.chain.check()
            self._make_room()
            if self._terms is None:
                self._terms = self.columns.predictive_terms(self.hypers, len(self.statistics.sizes))
            part = slice(
                done, done + 1 + _CELLS_PER_CALL * SINGLES // (len(self.variables) * len(self.statistics.sizes))
            )
            done += visit_rows(
                self.statistics,
                self._terms,
                rows[part],
                clusters[part],
                uniforms[part],
                log_concentration,
                mode,
                densities[part],
            )
        return np.asarray(np.log(densities[:, 0]) + densities[:, 1])

    def move(self, positions: Ints, cluster: int | None) -> None:
        """Put the rows at these positions in a cluster, or with None in a new one."""
        count_rows(self.statistics, self.rows[positions], self.clusters[positions], -1)
        if cluster is None:
            self._make_room()
            cluster = int(self.statistics.sizes.argmin())
        self.clusters[positions] = cluster
        count_rows(self.statistics, self.rows[positions], self.clusters[positions], 1)

    def compact(self) -> None:
        """Number the clusters from 0 with no gaps."""
        occupied = self.statistics.sizes > 0
        self.clusters = (np.cumsum(occupied, dtype=np.int32) - 1).take(self.clusters)
        self._keep_clusters(np.flatnonzero(occupied))

    def _make_room(self) -> None:
        """Make sure that there is an empty slot for a new cluster."""
        if self.n_clusters == len(self.statistics.sizes):
            self._keep_clusters(slice(None))

    def _keep_clusters(self, slots: Ints | slice) -> None:
        """Move these clusters' statistics, in order, to new tables that have room to spare."""
        old = self.statistics
        n_kept = len(old.sizes[slots])
        new = self.columns.empty_statistics(n_kept)
        new.tallies[:, :n_kept] = old.tallies[:, slots] if isinstance(slots, slice) else old.tallies.take(slots, axis=1)
        new.moments[:n_kept] = old.moments[slots]
        new.sizes[:n_kept] = old.sizes[slots]
        self.statistics, self._terms = new, None

    @property
    def _most_prior_rows(self) -> float:
        return priors.most_prior_rows(self.n_rows, is_alone=not self.concentration)

    def _log_marginals_on_grids(self) -> tuple[Floats, Floats, Floats]:
        """The symbol columns' grids of concentrations, and the log marginal likelihoods of symbols and of points."""
        statistics, columns = self.statistics, self.columns
        grids, grid = (
            priors.symbol_grids(self._most_prior_rows, columns.n_symbols),
            priors.point_grid(self._most_prior_rows),
        )
        of_symbols, of_points = np.zeros_like(grids), np.empty((len(columns.with_points), grid.shape[1]))
        observed, counts = np.empty((2, len(statistics.sizes)), np.float32)
        symbol_log_marginals(statistics.tallies, statistics.starts, columns.shares, observed, counts, grids, of_symbols)
        point_log_marginals(statistics.moments, grid, of_points)
        return grids, of_symbols, of_points

    def log_marginals(self) -> Floats:
        """Each variable's log marginal likelihood under this partition, its hyperparameters summed out."""
        _, of_symbols, of_points = self._log_marginals_on_grids()
        log_marginals = np.zeros(len(self.variables))
        for positions, on_grid in (
            (self.columns.with_symbols, of_symbols),
            (self.columns.with_points, of_points),
        ):
            best = on_grid.max(1)
            log_marginals[positions] += best + np.log(np.exp(on_grid - best[:, None]).mean(1))
        return log_marginals

    def draw_hypers(self, movable: Bools | None = None) -> None:
        """Redraw the hyperparameters of the variables, or of those that `movable` marks among all the table's."""
        rng, hypers = self.chain.rng, self.hypers.copy()
        grids, of_symbols, of_points = self._log_marginals_on_grids()
        hypers[self.columns.with_symbols, 0] = grids[np.arange(len(grids)), priors.draw_index(of_symbols, rng)]
        hypers[self.columns.with_points, 1:] = priors.point_grid(self._most_prior_rows).T[
            priors.draw_index(of_points, rng)
        ]
        self.hypers = hypers if movable is None else np.where(movable[self.variables, None], hypers, self.hypers)
        self._terms = None

    def draw_concentration(self) -> None:
        if self.concentration:
            self.concentration = priors.draw_concentration(self.n_rows, self.n_clusters, self.chain.rng)
