"""One model while it is being fitted, and the Gibbs move of columns between its views."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.crosscat.sampler import priors
from bayesloom.engine.crosscat.sampler.constraints import Constraints
from bayesloom.engine.crosscat.sampler.view import Chain, Columns, View

ALONE = -1
# While annealing, the handicap on joining a view with which a variable has no affinity.
_UNBACKED = np.exp(-6)


class Hints(NamedTuple):
    """What annealing knows and the evidence does not."""

    # A variable is handicapped in joining others with which it has no affinity.
    affinities: Floats
    # The nats that each variable would lose by leaving its view.
    attachments: Floats


class State:
    """Views that cover the same rows. A variable in none of them is on its own, in a single cluster."""

    def __init__(self, chain: Chain, constraints: Constraints, n_rows: int = 0) -> None:
        self.chain = chain
        self.constraints = constraints
        self.views: list[View] = []
        self.view_concentration = 1.0
        # (iteration, score); the annealed fit runs from 0 to 1.
        self.trace: list[tuple[float, float]] = []
        # Each variable's total affinity when partners were last sought for it; NaN if that is not known.
        self.affinities = np.full(chain.cells.n_variables, np.nan)
        everything = Columns(chain.cells, np.arange(chain.cells.n_variables))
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

    def loners(self, variables: Ints | None = None) -> View:
        """Variables on their own, by default those that are so now, as one view of one cluster."""
        variables = np.flatnonzero(self.homes() == ALONE) if variables is None else variables
        return self.alone.over(variables, self.alone.hypers[variables])

    def grow(self, n_rows: int) -> None:
        for view in (*self.views, self.alone):
            view.grow(n_rows)

    def score(self, n_rows: int = 1000) -> float:
        """The mean log-density of a sample of fitted rows, each taken out first, in the data's units."""
        sample = min(n_rows, self.n_rows)
        views = [*self.views, self.loners()] if ALONE in self.homes() else self.views
        return float(sum(view.score_left_out(sample).mean() for view in views) + self.chain.cells.log_slopes.sum())

    def fits(self) -> Floats:
        """Each variable's log marginal likelihood under its view's partition: for one cell, and in the data's units."""
        cells, evidence = self.chain.cells, self.alone.evidence()
        for view in self.views:
            evidence[view.variables] = view.evidence()
        return np.asarray((evidence / self.n_rows + cells.log_slopes) / np.maximum(cells.filled, 1 / self.n_rows))

    def draw_view_concentration(self) -> None:
        n_joined = sum(len(view.variables) for view in self.views)
        self.view_concentration = priors.draw_concentration(n_joined, len(self.views), self.chain.rng)

    def sweep_columns(self, movable: Bools | None = None, hints: Hints | None = None) -> None:
        """Redraw each variable's view, and then the hyperparameters where a view has changed.

        A new view's partition is a spare drawn from the prior, which is kept from one column to the
        next (the "reuse" algorithm of Favaro and Teh). With hints the move is no longer exact.
        """
        rng, homes, partitions = self.chain.rng, self.homes(), [*self.views, self._draw_view()]
        # A column for each partition, and a last for being alone.
        evidence = np.column_stack([*map(self._evidence, partitions), self.alone.evidence()])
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
            if hints is not None:
                evidence[unit, home] += hints.attachments[unit]
                is_backed = np.bincount(homes + 1, hints.affinities[unit].sum(0), len(partitions) + 1)[1:] > 0
                is_backed[new] = True
                shares[:-1] *= np.where(is_backed, 1, _UNBACKED)
            with np.errstate(divide="ignore"):
                log_weights = np.log(shares) + evidence[unit].sum(0)
            choice = int(priors.draw_index(log_weights, rng))
            homes[unit] = ALONE if choice == len(partitions) else choice
            if choice == spare:
                partitions.append(self._draw_view())
                evidence = np.insert(evidence, -1, self._evidence(partitions[-1]), axis=1)
                spare = len(partitions) - 1
            elif choice != new:
                spare = new
        self.rehouse(homes, partitions, movable)

    def rehouse(self, homes: Ints, partitions: list[View], movable: Bools | None = None) -> None:
        """Give variable j the row partition of `partitions[homes[j]]`, or leave it ALONE."""
        hypers, self.views = self.hypers(), []
        for position, view in enumerate(partitions):
            variables = np.flatnonzero(homes == position)
            if not len(variables):
                continue
            if not np.array_equal(variables, view.variables):
                view = view.over(variables, hypers[variables])
                view.draw_hypers(movable)
            self.views.append(view)
        self.alone.draw_hypers(movable)

    def _evidence(self, view: View) -> Floats:
        self.chain.check()
        return View(self.chain, self.alone.columns, self.alone.hypers, view.clusters, 1.0).evidence()

    def _draw_view(self) -> View:
        """A view of no variables, with a partition drawn from the prior."""
        rng, nothing = self.chain.rng, np.empty(0, np.intp)
        concentration = priors.draw_concentration(0, 0, rng)
        clusters = priors.draw_partition(self.n_rows, concentration, rng)
        return View(self.chain, Columns(self.chain.cells, nothing), self.alone.hypers[nothing], clusters, concentration)
