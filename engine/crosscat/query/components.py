"""Fitted models as mixtures: every view's clusters, and one new cluster, laid side by side in whole lanes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.query.block_density import BlockDensity
from bayesloom.engine.crosscat.query.emission import Emission
from bayesloom.engine.crosscat.sampler.priors import predictive_gaussians
from bayesloom.engine.crosscat.stored import Stored
from bayesloom.engine.encoding.ranges import NEVER
from bayesloom.engine.numerics.lanes import DOUBLES


class Components:
    """The mixture components of all the views of some models. Views are numbered on from one model to the next."""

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
        self._block_densities: dict[tuple[int, int], BlockDensity] = {}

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
        hypers = np.repeat([model.hypers[variable] for model in self.models], widths, axis=0)
        shares = (tallies + hypers[:, 0] * coding.shares[:, None]) / (tallies.sum(0) + hypers[:, 0])
        means, deviations = predictive_gaussians(moments, hypers)
        for owner, number in self.blocks_of(variable):
            block, offset = self.models[owner].covariance_blocks[number], self.offsets[variable, owner]
            member = block.variables.tolist().index(variable)
            deviations[offset : offset + len(block.covariances)] *= np.sqrt(block.covariances[:, member, member])
        return Emission(coding, shares, means, deviations)

    @cached_property
    def block_of(self) -> Ints:
        """Each variable's covariance block among each model's, or -1; shaped like `view_of`."""
        return np.column_stack([model.arrays["link_of"] for model in self.models])

    def blocks_of(self, variable: int) -> list[tuple[int, int]]:
        """The (model, block) pairs that hold a variable."""
        return [(owner, number) for owner, number in enumerate(self.block_of[variable].tolist()) if number >= 0]

    def blocks_among(self, variables: Ints, fewest: int = 2) -> list[tuple[int, BlockDensity]]:
        """Each covariance block that holds `fewest` or more of these variables, with its view."""
        variables = np.unique(variables)
        places, owners = np.nonzero(self.block_of[variables] >= 0)
        keys = owners * len(self.block_of) + self.block_of[variables[places], owners]
        found = []
        for key in np.flatnonzero(np.bincount(keys) >= fewest).tolist():
            owner, number = divmod(key, len(self.block_of))
            block = self.block_density(owner, number)
            found.append((int(self.view_of[block.variables[0], owner]), block))
        return found

    def block_density(self, owner: int, number: int) -> BlockDensity:
        if (owner, number) not in self._block_densities:
            block = self.models[owner].covariance_blocks[number]
            emissions = [self.emission(variable) for variable in block.variables.tolist()]
            width = self.widths[self.view_of[block.variables[0], owner]]
            self._block_densities[owner, number] = BlockDensity(
                block, emissions, self.offsets[block.variables, owner], width
            )
        return self._block_densities[owner, number]
