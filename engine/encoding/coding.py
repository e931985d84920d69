"""How one variable's values become what the sampler knows: a symbol, a point on a line, or both.

Labels and a number's most frequent values are *atoms*, each with a symbol. One more symbol, the
*rest*, stands for everything else: an unseen label, or a number that then has a point too.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.encoding.warps import Warp, choose_warp
from bayesloom.engine.variables.variable import BLANK, Support, Variable

# A value is a spike, which no Gaussian fits, if it is this common and either towers over its
# neighbours or is one of few.
_ATOM_SHARE = 0.1
_ATOM_COUNT = 5
_ATOM_HEIGHT = 3
_FEW_VALUES = 6
_SAMPLE_SIZE = 4096


@dataclass(frozen=True, eq=False)
class Coding:
    atoms: Floats
    # The whole column's frequency of each atom and then of the rest; the base of every cluster's prior.
    shares: Floats
    # Both None for labels that have no order.
    support: Support | None = None
    warp: Warp | None = None
    # How far from zero the column's farthest point lies.
    reach: float = 0.0

    @classmethod
    def learn(cls, variable: Variable, values: Floats, rng: np.random.Generator) -> Self:
        values = values[~np.isnan(values)]
        blank = [BLANK] if variable.informative_blanks else []
        # An ordinal with no labels has no line to put a point on.
        if variable.support is None or (variable.labels is not None and not len(variable.labels)):
            assert variable.labels is not None
            atoms = np.concatenate([blank, np.arange(len(variable.labels))])
            counts = np.bincount(np.maximum(values, -1).astype(np.intp) + len(blank), minlength=len(atoms))
            # In an open set, labels seen once tell how often a new one comes (Good-Turing).
            unseen = 1 + np.sum(counts == 1) if variable.open_ended else 0.05
            return cls(atoms, _normalised(np.append(np.maximum(counts, 0.5), unseen)))

        numbers = values[values != BLANK] if blank else values
        sample = numbers if len(numbers) <= _SAMPLE_SIZE else rng.choice(numbers, _SAMPLE_SIZE)
        atoms = np.union1d(blank, _spikes(sample, numbers, variable.support))
        counts = np.array([np.sum(values == atom) for atom in atoms])
        shares = _normalised(np.maximum(np.append(counts, len(values) - counts.sum()), 0.5))
        # Atoms on a grid sit among the other values, and so help to set the scale.
        sample = sample if variable.support.step else sample[~np.isin(sample, atoms)]
        low, high = _ends(variable.support, sample)
        unwarped = cls(atoms, shares, variable.support, Warp("bounded", low, high - low))
        warp = choose_warp(unwarped.spread_out(sample, rng), low, high)
        inside = values[(values > low) & (values < high)]
        extremes = warp.forward(np.array([inside.min(), inside.max()]) if len(inside) else inside)
        return cls(atoms, shares, variable.support, warp, float(np.abs(extremes).max(initial=0)))

    @property
    def rest(self) -> int:
        return len(self.atoms)

    @property
    def has_symbols(self) -> bool:
        return self.rest > 0 or self.warp is None

    def symbols(self, values: Floats) -> Ints:
        """Each value's symbol, or -1 for NaN."""
        if self.support is None and not (self.rest and self.atoms[0] == BLANK):
            return np.where(np.isnan(values), -1, np.minimum(values, self.rest)).astype(np.int32)
        nearest = np.searchsorted(self.atoms, values)
        symbols = np.where(np.append(self.atoms, np.nan)[nearest] == values, nearest, self.rest)
        return np.where(np.isnan(values), -1, symbols).astype(np.int32)

    def unroll(self, values: Floats) -> Floats:
        """Move cyclic values by whole turns into the one turn that the warp covers."""
        assert self.support is not None
        assert self.warp is not None
        if not self.support.wraps:
            return values
        with np.errstate(invalid="ignore"):
            return self.warp.origin + (values - self.warp.origin) % self.warp.unit

    def spread_out(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Undo rounding: a value on a grid becomes a uniform draw from the interval that rounds to it."""
        assert self.support is not None
        if self.support.step:
            values = values + self.support.step * rng.uniform(-0.499, 0.499, len(values))
        return self.unroll(values)

    def to_json(self) -> dict[str, Any]:
        return {
            "atoms": self.atoms.tolist(),
            "shares": self.shares.tolist(),
            "support": self.support,
            "warp": self.warp,
            "reach": self.reach,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        atoms, shares = np.array(stored["atoms"], np.float64), np.array(stored["shares"])
        if stored["support"] is None:
            return cls(atoms, shares)
        return cls(atoms, shares, Support(*stored["support"]), Warp(*stored["warp"]), stored["reach"])


def _normalised(counts: Floats) -> Floats:
    return np.asarray(counts / counts.sum())


def _spikes(sample: Floats, values: Floats, support: Support) -> Floats:
    distinct, counts = np.unique(sample, return_counts=True)
    neighbours = np.maximum(np.append(0, counts)[:-1], np.append(counts, 0)[1:])
    stands_out = (counts > _ATOM_HEIGHT * neighbours) | (len(distinct) <= _FEW_VALUES)
    spikes = distinct[stands_out & (counts >= max(_ATOM_SHARE * len(sample), _ATOM_COUNT))]
    if support.wraps:
        return np.compress(spikes == support.snap(spikes), spikes)
    # A continuous density has nothing at its very ends, so one value there already makes a spike.
    ends = [end for end in (support.low, support.high) if not support.step and (values == end).any()]
    return np.asarray(np.union1d(spikes, ends), np.float64)


def _ends(support: Support, sample: Floats) -> tuple[float, float]:
    """The interval that values cover once rounding is undone."""
    low, high = support.low - support.step / 2, support.high + support.step / 2
    if not support.wraps:
        return low, high
    # Cut the circle where it is emptiest, so that the cut splits as few clusters as can be.
    period = support.high - support.low
    around = np.unique(support.snap(sample)) if len(sample) else np.array([support.low])
    gaps = np.diff(around, append=around[0] + period)
    cut = around[gaps.argmax()] + gaps.max() / 2
    if support.step:
        cut = (np.ceil(cut / support.step) - 0.5) * support.step
    return float(cut), float(cut + period)
