"""What a covariance block changes in one model's answers: densities, the masses of ranges, and draws."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.crosscat.query.emission import Emission
from bayesloom.engine.crosscat.search.covariance_blocks import CovarianceBlock
from bayesloom.engine.crosscat.search.gaussian_kernels import ComponentGaussians, condition
from bayesloom.engine.numerics.lanes import DOUBLES
from bayesloom.engine.protocol import Event

# Two or more ranges on the numbers of one block have no closed form. Their mass is integrated over this many
# quasi-random paths, and a draw within them is picked from among this many.
_PATHS = 512
_CANDIDATES = 64
_PATHS_AT_ONCE = 1 << 17
# One for each of the two uniforms that each of up to eight numbers needs.
_IRRATIONALS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53])


class BlockDensity:
    """The joint Gaussian of one covariance block, in each component of its view."""

    def __init__(self, block: CovarianceBlock, emissions: Sequence[Emission], offsets: Ints, width: int) -> None:
        """The view has `width` components, which start at `offsets` among those of each variable's emission."""
        self.variables: list[int] = block.variables.tolist()
        self._emissions = emissions
        self._offsets = offsets
        self._width = width
        d, n_clusters = len(emissions), len(block.covariances)
        padded = (d, width + DOUBLES)
        means, deviations, roundings = np.zeros(padded), np.ones(padded), np.zeros(padded)
        for member, (emission, offset) in enumerate(zip(emissions, offsets, strict=True)):
            means[member, :width] = emission.means[offset : offset + width]
            deviations[member, :width] = emission.deviations[offset : offset + width]
            roundings[member, :width] = emission.roundings[offset : offset + width]
        # No number is pinned down more finely than it is rounded, or its masses would not sum to one.
        scales = np.sqrt(np.maximum(1 - roundings[:, :n_clusters] ** 2 / 4, 0) / block.covariances.diagonal(0, 1, 2).T)
        # A new cluster is left uncorrelated, as a home for rows that break the pattern.
        correlations = np.zeros((d, *padded))
        correlations[:, :, :n_clusters] = block.covariances.transpose(1, 2, 0) * scales * scales[:, None]
        correlations[range(d), range(d)] = 1
        self._joint = ComponentGaussians(means, deviations, correlations, roundings**2 / 12)

    def _points(self, points: Mapping[int, Floats], n_rows: int) -> Floats:
        gathered = np.full((n_rows, len(self.variables)), np.nan)
        for member, variable in enumerate(self.variables):
            gathered[:, member] = points.get(variable, np.nan)
        return gathered

    def _members(self, variables: Sequence[int]) -> Ints:
        return np.array([self.variables.index(variable) for variable in variables], np.intp)

    def log_ratios(self, rows: Floats, points: Mapping[int, Floats], event: Event) -> Floats:
        """(n_rows, width): the joint probability of each row's points and the event, over that without the block."""
        ranged = [variable for variable in self.variables if variable in event]
        gathered = self._points(points, len(rows))
        if not ranged:
            return condition(self._joint, gathered, self._members([])).log_ratios
        # Integrating is slow, so rows that are alike share it. To `np.unique`, no NaN is like another.
        keys = np.hstack([np.where(np.isnan(gathered), np.inf, gathered), np.isnan(rows[:, ranged])])
        _, firsts, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        lattice = _lattice(len(ranged))
        n_chunks = len(firsts) * self._width * lattice.shape[1] // _PATHS_AT_ONCE + 1
        parts = [
            self._ranged_log_ratios(gathered[chunk], ranged, np.isnan(rows[chunk][:, ranged]).T, event, lattice)
            for chunk in np.array_split(firsts, n_chunks)
        ]
        return np.concatenate(parts)[inverse.ravel()]

    def _ranged_log_ratios(
        self, points: Floats, ranged: list[int], is_open: Bools, event: Event, lattice: Floats
    ) -> Floats:
        """`is_open` is (n_ranged, n_rows): whether a row leaves that variable blank, so that its range counts."""
        members, components = self._members(ranged), np.arange(self._width)[:, None]
        log_ratios, means, covariances = condition(self._joint, points, members)
        _, log_masses = self._draw_in_turn(
            ranged, event, components, means[..., None], covariances[..., None], is_open[..., None, None], lattice
        )
        for variable, member, is_blank in zip(ranged, members, is_open, strict=True):
            marginal = self._emissions[member].log_mass(event[variable])[self._offsets[member] :][: self._width]
            # Past this floor the two logarithms would cancel to rounding error.
            log_ratios -= np.maximum(marginal, -1e13) * is_blank[:, None]
        return np.asarray(log_ratios + special.logsumexp(log_masses, axis=-1) - np.log(lattice.shape[1]))

    def predict(self, points: Mapping[int, Floats], n_rows: int, target: int) -> tuple[Floats, Floats]:
        """The target's mean and deviation in each component given each row's points, both (n_rows, width)."""
        wanted = self._members([target])
        _, means, variances = condition(self._joint, self._points(points, n_rows), wanted)
        centres, deviations = (part[wanted[0], :-DOUBLES] for part in self._joint[:2])
        return centres + deviations * means[0], deviations * np.sqrt(variances[0, 0])

    def sample(
        self, clusters: Ints, rows: Floats, points: Mapping[int, Floats], event: Event, rng: np.random.Generator
    ) -> dict[int, Floats]:
        """Draw each of its variables in these clusters, given one row and its points for each draw."""
        order = sorted(self.variables, key=lambda variable: variable not in event)
        n_candidates = _CANDIDATES if sum(variable in event for variable in order) > 1 else 1
        gathered, drawn = self._points(points, len(rows)), np.empty((len(order), len(rows)))
        for part in np.array_split(np.arange(len(rows)), len(rows) * n_candidates * 16 // _PATHS_AT_ONCE + 1):
            _, means, covariances = condition(self._joint, gathered[part], self._members(order), clusters[part])
            uniforms = rng.uniform(1e-12, 1, (2 * len(order), len(part), n_candidates))
            is_open = np.isnan(rows[part][:, order]).T[..., None]
            values, log_masses = self._draw_in_turn(
                order, event, clusters[part, None], means[..., None], covariances[..., None], is_open, uniforms
            )
            picks = (log_masses + rng.gumbel(size=uniforms.shape[1:])).argmax(1)
            drawn[:, part] = np.array(values)[:, np.arange(len(part)), picks]
        return dict(zip(order, drawn, strict=True))

    def _draw_in_turn(
        self,
        variables: Sequence[int],
        event: Event,
        clusters: Ints,
        means: Floats,
        covariances: Floats,
        is_open: Bools,
        uniforms: Floats,
    ) -> tuple[list[Floats], Floats]:
        """Draw the variables in turn, each within its range and given those before (Geweke, Hajivassiliou and Keane).

        Returns the values, and the log of the product of the ranges' masses along the way. Axes after
        those over variables broadcast. Where `is_open` is false, the variable is given and is passed over.
        """
        values, log_masses = [], np.zeros(1)
        for step, member in enumerate(self._members(variables)):
            centres, deviations = self._joint.means[member, clusters], self._joint.deviations[member, clusters]
            spread = np.sqrt(np.maximum(covariances[0, 0], 1e-12))
            drawn, normals, log_mass = self._emissions[member].draw(
                clusters + self._offsets[member],
                centres + deviations * means[0],
                deviations * spread,
                event.get(variables[step]),
                uniforms[2 * step : 2 * step + 2],
            )
            values.append(drawn)
            log_masses = log_masses + np.where(is_open[step], log_mass, 0)
            slopes = covariances[0, 1:] / spread * is_open[step]
            means, covariances = means[1:] + slopes * normals, covariances[1:, 1:] - slopes * slopes[:, None]
        return values, log_masses


def _lattice(n_ranges: int) -> Floats:
    """Quasi-random uniforms, two for each range, shaped (2 * n_ranges, n_paths). A single range is exact with one."""
    n_paths = _PATHS if n_ranges > 1 else 1
    midpoints = np.arange(n_paths) + 0.5
    lattice = midpoints * _IRRATIONALS[: 2 * n_ranges, None] % 1
    lattice[1] = midpoints / n_paths
    return np.asarray(lattice)
