"""Fitted models as mixtures: every view's clusters, and one new cluster, laid side by side in whole lanes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.query.emission import Emission
from bayesloom.engine.crosscat.query.linked import Linked
from bayesloom.engine.crosscat.sampler.priors import predictive_gaussians
from bayesloom.engine.crosscat.stored import Stored
from bayesloom.engine.encoding.ranges import NEVER
from bayesloom.engine.numerics.lanes import DOUBLES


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
        self._linked: dict[tuple[int, int], Linked] = {}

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
        for owner, number in self.links_of(variable):
            link, offset = self.models[owner].links[number], self.offsets[variable, owner]
            member = link.variables.tolist().index(variable)
            deviations[offset : offset + len(link.covariances)] *= np.sqrt(link.covariances[:, member, member])
        return Emission(coding, shares, means, deviations)

    @cached_property
    def link_of(self) -> Ints:
        """Each variable's link among each model's, or -1; shaped like `view_of`."""
        return np.column_stack([model.arrays["link_of"] for model in self.models])

    def links_of(self, variable: int) -> list[tuple[int, int]]:
        """The (model, link) pairs that hold a variable."""
        return [(owner, number) for owner, number in enumerate(self.link_of[variable].tolist()) if number >= 0]

    def links_among(self, variables: Ints, fewest: int = 2) -> list[tuple[int, Linked]]:
        """Each link that holds `fewest` or more of these variables, with its view."""
        variables = np.unique(variables)
        places, owners = np.nonzero(self.link_of[variables] >= 0)
        keys = owners * len(self.link_of) + self.link_of[variables[places], owners]
        found = []
        for key in np.flatnonzero(np.bincount(keys) >= fewest).tolist():
            owner, number = divmod(key, len(self.link_of))
            linked = self.linked(owner, number)
            found.append((int(self.view_of[linked.variables[0], owner]), linked))
        return found

    def linked(self, owner: int, number: int) -> Linked:
        if (owner, number) not in self._linked:
            link = self.models[owner].links[number]
            emissions = [self.emission(variable) for variable in link.variables.tolist()]
            width = self.widths[self.view_of[link.variables[0], owner]]
            self._linked[owner, number] = Linked(link, emissions, self.offsets[link.variables, owner], width)
        return self._linked[owner, number]
