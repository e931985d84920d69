"""Fitted models as mixtures: every view's clusters, and one new cluster, laid side by side in whole lanes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.emission import Emission
from bayesloom.engine.crosscat.query_kernels import NEVER
from bayesloom.engine.crosscat.stored import Stored
from bayesloom.engine.lanes import DOUBLES


class Components:
    """Views are numbered on from one model to the next."""

    def __init__(self, models: Sequence[Stored]) -> None:
        self.models = models
        n_views = [len(model.n_clusters) for model in models]
        self.owners: Ints = np.repeat(np.arange(len(models)), n_views)
        self.first_views: Ints = np.cumsum(n_views) - n_views
        # (n_variables, n_models)
        self.view_of: Ints = np.column_stack([model.view_of for model in models]) + self.first_views
        self.widths: Ints = (np.concatenate([model.n_clusters for model in models]) // DOUBLES + 1) * DOUBLES
        self.starts: Ints = np.cumsum(self.widths) - self.widths
        # Where each model's components start among a variable's, shaped like `view_of`.
        self.offsets: Ints = np.cumsum(self.widths[self.view_of], axis=1) - self.widths[self.view_of]
        self._emissions: dict[int, Emission] = {}

    @cached_property
    def log_weights(self) -> Floats:
        log_weights = np.full(self.widths.sum(), NEVER)
        views = (view for model in self.models for view in zip(model.sizes, model.concentrations, strict=True))
        for start, (sizes, concentration) in zip(self.starts, views, strict=True):
            weights = np.append(sizes, concentration) if concentration else sizes
            log_weights[start : start + len(weights)] = np.log(weights / weights.sum())
        return log_weights

    def emission(self, variable: int) -> Emission:
        if variable not in self._emissions:
            self._emissions[variable] = self._predictive(variable)
        return self._emissions[variable]

    def _predictive(self, variable: int) -> Emission:
        """Each cluster's posterior predictive, with a Student t replaced by the Gaussian of its variance."""
        coding, widths = self.models[0].codings[variable], self.widths[self.view_of[variable]]
        tallies, moments = np.zeros((len(coding.shares), widths.sum())), np.zeros((widths.sum(), 3))
        for model, offset in zip(self.models, self.offsets[variable], strict=True):
            counted, summed = model.tallies[variable], model.moments[variable]
            tallies[: len(counted), offset : offset + counted.shape[1]] = counted
            moments[offset : offset + len(summed)] = summed
        concentration, kappa, nu, scatter = np.repeat(
            [model.hypers[variable] for model in self.models], widths, axis=0
        ).T
        shares = (tallies + concentration * coding.shares[:, None]) / (tallies.sum(0) + concentration)
        count, total, squares = moments.T
        means = total / (kappa + count)
        scatter = scatter + np.maximum(squares - total * means, 0)
        variances = scatter * (1 + 1 / (kappa + count)) / (nu + np.maximum(count - 2, 0))
        return Emission(coding, shares, means, np.sqrt(variances))
