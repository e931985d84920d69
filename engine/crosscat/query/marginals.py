"""The predictive distribution of one number, for many rows."""

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.numerics.normal_mixtures import NormalMixtures, pass_atoms
from bayesloom.engine.variables.variable import BLANK


class MixtureMarginals:
    """Given that the value is not blank. A cyclic number's cdf rises by one with each whole turn."""

    def __init__(
        self, coding: Coding, shares: Floats, posterior: Floats, means: Floats, deviations: Floats, offsets: Ints
    ) -> None:
        """Arrays end in an axis over components. The Gaussians have one row for all rows, or one for each.

        Each model's components start at its entry in `offsets`.
        """
        assert coding.support is not None
        assert coding.warp is not None
        self._coding, self._support, self._warp = coding, coding.support, coding.warp
        self._mixture, self._offsets = (shares, posterior, means, deviations), offsets
        is_value = coding.atoms != BLANK
        order = np.argsort(coding.unroll(coding.atoms[is_value]))
        self._atoms = coding.unroll(coding.atoms[is_value])[order]
        atom_masses, weights = posterior @ shares[:-1][is_value][order].T, posterior * shares[-1]
        total = atom_masses.sum(1, keepdims=True) + weights.sum(1, keepdims=True)
        self._atom_masses, self._smooth = atom_masses / total, NormalMixtures(weights / total, means, deviations)

    @property
    def members(self) -> list[tuple[float, "MixtureMarginals"]]:
        by_model = zip(*(np.split(part, self._offsets[1:], axis=1) for part in self._mixture), strict=True)
        weight, first = 1 / len(self._offsets), self._offsets[:1]
        return [
            (weight, MixtureMarginals(self._coding, shares, posterior, means, deviations, first))
            for shares, posterior, means, deviations in by_model
        ]

    def _smooth_cdf(self, values: Floats) -> Floats:
        return self._smooth.cdf(self._warp.forward(values))

    def cdf(self, values: Floats) -> Floats:
        unrolled = self._coding.unroll(values)
        turns = np.round((values - unrolled) / self._warp.unit) if self._support.wraps else 0.0
        edges = self._support.upper_edge(unrolled)
        return np.asarray(
            turns + self._smooth_cdf(edges) + (self._atom_masses * (self._atoms <= edges[:, None])).sum(1)
        )

    def quantile(self, level: float) -> Floats:
        spikes, wanted = pass_atoms(level, self._atoms, self._atom_masses, self._smooth_cdf)
        smooth = self._warp.inverse(self._smooth.quantile(wanted))
        return self._support.snap(np.where(np.isnan(spikes), smooth, spikes))
