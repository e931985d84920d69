"""A table made ready for training: its features, its inputs, and the order in which a row is drawn."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.encoding.gaps import is_beyond
from bayesloom.engine.encoding.warps import alternative_warps, standardised, straight_with_tails
from bayesloom.engine.network.anchors import DesignMatrix, fit_anchors
from bayesloom.engine.network.features import Encoder, Features, take_rows
from bayesloom.engine.network.kernels import HIGH, LOW, STRAIGHT, Anchors, EncodedRows
from bayesloom.engine.network.outliers import find_tame_ranges
from bayesloom.engine.variables.strays import count_allowed_strays

# Warps and anchors are chosen on this many rows.
REGRESSED_ROWS = 6000
_FEWEST_POINTS = 20
_N_QUANTILES = 24
# A number is also drawn with nothing known. A warp that costs it more nats than this there, as a straight one does
# where values span many orders of size, crowds the small values closer than a few peaks can tell apart.
_MOST_LOSS_ALONE = 1.25
# A class with a smaller share of the rows is not worth an anchor.
_LEAST_CLASS_SHARE = 0.025


class TrainingTable:
    """What all of a table's networks share in training."""

    def __init__(
        self, rows: Floats, codings: Sequence[Coding], rng: np.random.Generator, check: Callable[[], None]
    ) -> None:
        """`rows` is (n_rows, n_variables). `check` is called often, and may raise to stop the work."""
        self._check = check
        features = [Features.learn(coding, values) for coding, values in zip(codings, rows.T, strict=True)]
        sampled = rng.permutation(len(rows))[:REGRESSED_ROWS]
        tame_ranges = find_tame_ranges(rows, rows[sampled], Encoder(features))
        rows = rows.copy(order="F") if tame_ranges else rows
        for variable, tame_range in tame_ranges.items():
            check()
            coding, values = codings[variable], rows[:, variable]
            values[:] = coding.blank_stray_codes(values)
            is_wild = is_beyond(values, tame_range)
            is_stray = is_wild & ~np.isin(values, coding.atoms)
            # So few teach the network nothing, and would set the scale for all the others.
            if 0 < is_stray.sum() <= count_allowed_strays(int(np.isfinite(values).sum())):
                values[is_stray] = np.nan
                coding = coding.rescaled(values[np.isfinite(values) & ~is_wild], rng)
            features[variable] = Features.learn(coding, values, tame_range)
        sample = rows[sampled]
        design = DesignMatrix(encoder := Encoder(features), encoder.encode(sample))
        for variable, own in enumerate(features):
            check()
            if own.is_number:
                coding = _with_best_warp(own, sample[:, variable], variable, design, rng)
                features[variable] = own.with_coding(coding, rows[:, variable])
        self.encoder = Encoder(features)
        self.inputs = self.encoder.encode(rows, is_target=True)
        self.bins = np.column_stack([self._bins(variable, rows[:, variable]) for variable in range(len(features))])
        self.entropies = np.array([_entropy(values) for values in sample.T])
        # Variables with many blanks come last: their rows may be unlike the others, and must not skew what follows.
        blanks = np.round(10 * np.isnan(sample).mean(0))
        # Otherwise labels lead, the most varied first. A ratio of joints given a rare label is then the direct answer.
        self.order: Ints = np.lexsort((-self.entropies, self.encoder.slots >= 0, blanks))

    def fit_anchors(self, rows: Ints, groups: Ints, rng: np.random.Generator) -> Anchors:
        """Fit anchors to the first few thousand of these rows, which are in random order."""
        inputs = take_rows(self.inputs, rows[:REGRESSED_ROWS])
        responses = [self._response(inputs, variable, rng) for variable in range(len(groups))]
        return fit_anchors(DesignMatrix(self.encoder, inputs, groups, self.order), responses, self._check)

    def _bins(self, variable: int, values: Floats) -> Ints:
        """Each row's class; or for a number its quantile, with a bin for each spike. -1 for a blank."""
        symbols, own = self.inputs.symbols[:, variable], self.encoder.features[variable]
        if own.is_number and (is_smooth := symbols >= own.coding.rest).any():
            edges = np.quantile(values[is_smooth], np.arange(1, _N_QUANTILES) / _N_QUANTILES, method="lower")
            symbols = np.where(is_smooth, own.coding.rest + np.searchsorted(edges, values), symbols)
        return symbols.astype(np.int16)

    def _response(self, inputs: EncodedRows, variable: int, rng: np.random.Generator) -> Floats:
        """What an anchor predicts: a number's point, unless spike or wild; or whether a label is its commonest."""
        symbols, own = inputs.symbols[:, variable], self.encoder.features[variable]
        if own.is_number:
            lows, highs, straight = inputs.numbers[:, self.encoder.slots[variable], [LOW, HIGH, STRAIGHT]].T
            is_usual = (symbols >= own.coding.rest) & ~np.isnan(straight)
            return np.where(is_usual, lows + rng.random(len(lows)) * (highs - lows), np.nan)
        share = own.class_shares.max()
        if not _LEAST_CLASS_SHARE < share < 1 - _LEAST_CLASS_SHARE:
            return np.full(len(symbols), np.nan)
        scores = ((symbols == own.class_shares.argmax()) - share) / np.sqrt(share * (1 - share))
        return np.where(symbols >= 0, scores, np.nan)


def _with_best_warp(
    features: Features, values: Floats, variable: int, design: DesignMatrix, rng: np.random.Generator
) -> Coding:
    """The coding whose warp gives a regression on the other variables most likelihood, as in the Box-Cox method."""
    coding = features.coding
    assert coding.warp is not None
    values = coding.spread_out(np.where(coding.symbols(values) == coding.rest, values, np.nan), rng)
    if (is_seen := np.isfinite(coding.warp.forward(values))).sum() < _FEWEST_POINTS:
        return coding
    all_values = values[is_seen]
    if (is_wild := is_beyond(values, features.tame_range)).any():
        # The warp must draw wild values in, but they have no say in its scale, or in which warp is best.
        is_seen &= ~is_wild
        warps = [
            standardised(coding.warp, values[is_seen]),
            straight_with_tails(coding.warp, values[is_seen], all_values),
        ]
    elif len(warps := [coding.warp, *alternative_warps(coding.warp, all_values)]) == 1:
        return coding
    variances = design.regress(variable, np.where(is_seen, [warp.forward(values) for warp in warps], np.nan)).variances
    # Each warp gives the column unit variance, so its mean log-slope is the likelihood of the column by itself.
    alone = np.array([np.mean(warp.log_slope(values[is_seen])) for warp in warps])
    likelihoods = np.where(alone < alone.max() - _MOST_LOSS_ALONE, -np.inf, alone - np.log(variances) / 2)
    return replace(coding, warp=warps[int(np.nanargmax(likelihoods))])


def _entropy(values: Floats) -> float:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return float(special.entr(counts / max(counts.sum(), 1)).sum())
