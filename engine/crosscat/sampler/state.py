"""One model while it is being fitted, and the Gibbs move of columns between its views."""

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.crosscat import tuning
from bayesloom.engine.crosscat.sampler import priors
from bayesloom.engine.crosscat.sampler.constraints import ViewConstraints
from bayesloom.engine.crosscat.sampler.view import Chain, ColumnLayout, View

# The view of a variable that is in none.
ALONE = -1


class State:
    """Views that cover the same rows. A variable in none of them is on its own, in a single cluster."""

    def __init__(self, chain: Chain, constraints: ViewConstraints, n_rows: int = 0) -> None:
        self.chain = chain
        self.constraints = constraints
        self.views: list[View] = []
        self.view_concentration = 1.0
        # (iteration, score); the annealed fit runs from 0 to 1.
        self.trace: list[tuple[float, float]] = []
        # Each variable's total affinity when partners were last sought for it; NaN if that is not known.
        self.affinities = np.full(chain.cells.n_variables, np.nan)
        everything = ColumnLayout(chain.cells, np.arange(chain.cells.n_variables))
        hypers = np.tile(priors.STARTING_HYPERS, (chain.cells.n_variables, 1))
        # Every variable as it would be on its own.
        self.alone = View(chain, everything, hypers, np.zeros(n_rows, np.int32), concentration=0.0)

    @property
    def n_rows(self) -> int:
        return self.alone.n_rows

    def homes(self) -> Ints:
        """Each variable's position in `views`, or ALONE."""
        homes = np.full(self.chain.cells.n_variables, ALONE)
        for position, view in enumerate(self.views):
            homes[view.variables] = position
        return homes

    def view_of(self) -> Ints:
        """Each variable's view, with a further number for each variable on its own."""
        homes = self.homes()
        return np.where(homes == ALONE, len(self.views) + np.cumsum(homes == ALONE) - 1, homes)

    def hypers(self) -> Floats:
        hypers = self.alone.hypers.copy()
        for view in self.views:
            hypers[view.variables] = view.hypers
        return hypers

    def view_alone(self, variables: Ints | None = None) -> View:
        """Variables on their own, by default those that are so now, as one view of one cluster."""
        variables = np.flatnonzero(self.homes() == ALONE) if variables is None else variables
        return self.alone.with_variables(variables, self.alone.hypers[variables])

    def grow(self, n_rows: int) -> None:
        for view in (*self.views, self.alone):
            view.grow(n_rows)

    def score(self, n_rows: int = 1000) -> float:
        """The mean log-density of a sample of fitted rows, each taken out first, in the data's units."""
        sample = min(n_rows, self.n_rows)
        views = [*self.views, self.view_alone()] if ALONE in self.homes() else self.views
        return float(sum(view.score_left_out(sample).mean() for view in views) + self.chain.cells.log_slopes.sum())

    def log_marginals_per_cell(self) -> Floats:
        """Each variable's log marginal likelihood under its view's partition: for one cell, and in the data's units."""
        cells, log_marginals = self.chain.cells, self.alone.log_marginals()
        for view in self.views:
            log_marginals[view.variables] = view.log_marginals()
        return np.asarray((log_marginals / self.n_rows + cells.log_slopes) / np.maximum(cells.filled, 1 / self.n_rows))

    def draw_view_concentration(self) -> None:
        n_joined = sum(len(view.variables) for view in self.views)
        self.view_concentration = priors.draw_concentration(n_joined, len(self.views), self.chain.rng)

    def sweep_columns(self, movable: Bools | None = None, affinities: Floats | None = None) -> None:
        """Redraw each variable's view, and then the hyperparameters where a view has changed.

        A new view's partition is a spare drawn from the prior, which is kept from one column to the
        next (the "reuse" algorithm of Favaro and Teh). With `affinities`, a variable is handicapped in joining
        others with which it has none, and the move is no longer exact.
        """
        rng, homes, partitions = self.chain.rng, self.homes(), [*self.views, self._draw_view()]
        # A column for each partition, and a last for being alone.
        log_marginals = np.column_stack([*map(self._log_marginals_under, partitions), self.alone.log_marginals()])
        spare = len(partitions) - 1
        for index in rng.permutation(len(self.constraints.units)):
            unit = self.constraints.units[index]
            if movable is not None and not movable[unit].all():
                continue
            home, homes[unit] = homes[unit[0]], ALONE
            sizes = np.bincount(homes[homes != ALONE], minlength=len(partitions)).astype(float)
            # A view that this unit alone makes up takes the spare's part.
            new = home if home != ALONE and not sizes[home] else spare
            sizes[new] = self.view_concentration
            shares = np.append((1 - priors.ALONE) * sizes / sizes.sum(), priors.ALONE * (len(unit) == 1))
            if len(self.constraints.apart):
                rivals = homes[self.constraints.rivals(unit)]
                shares[rivals[rivals != ALONE]] = 0
            if affinities is not None:
                is_backed = np.bincount(homes + 1, affinities[unit].sum(0), len(partitions) + 1)[1:] > 0
                is_backed[new] = True
                shares[:-1] *= np.where(is_backed, 1, np.exp(-tuning.UNBACKED_NATS))
            with np.errstate(divide="ignore"):
                log_weights = np.log(shares) + log_marginals[unit].sum(0)
            choice = int(priors.draw_index(log_weights, rng))
            homes[unit] = ALONE if choice == len(partitions) else choice
            if choice == spare:
                partitions.append(self._draw_view())
                log_marginals = np.insert(log_marginals, -1, self._log_marginals_under(partitions[-1]), axis=1)
                spare = len(partitions) - 1
            elif choice != new:
                spare = new
        self.assign_views(homes, partitions, movable)

    def assign_views(self, homes: Ints, partitions: list[View], movable: Bools | None = None) -> None:
        """Give variable j the row partition of `partitions[homes[j]]`, or leave it ALONE."""
        hypers, self.views = self.hypers(), []
        for position, view in enumerate(partitions):
            variables = np.flatnonzero(homes == position)
            if not len(variables):
                continue
            if not np.array_equal(variables, view.variables):
                view = view.with_variables(variables, hypers[variables])
                view.draw_hypers(movable)
            self.views.append(view)
        self.alone.draw_hypers(movable)

    def _log_marginals_under(self, view: View) -> Floats:
        """Every variable's log marginal likelihood under this view's partition."""
        self.chain.check()
        return View(self.chain, self.alone.columns, self.alone.hypers, view.clusters, 1.0).log_marginals()

    def _draw_view(self) -> View:
        """A view of no variables, with a partition drawn from the prior."""
        rng, nothing = self.chain.rng, np.empty(0, np.intp)
        concentration = priors.draw_concentration(0, 0, rng)
        clusters = priors.draw_partition(self.n_rows, concentration, rng)
        columns = ColumnLayout(self.chain.cells, nothing)
        return View(self.chain, columns, self.alone.hypers[nothing], clusters, concentration)
