"""Independent normal and log-normal columns."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.moments import labelled_moments, shared_moments
from bayesloom.engine.models.core.stack import Stack
from bayesloom.engine.models.core.summaries import Moments
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.distributions.base import COLLAPSED_WARNING, ColumnwiseDistribution, require_finite_sums

LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


class Normal(ColumnwiseDistribution):
    """A normal distribution for each of one or more independent columns.

    Parameters
    ----------
    mean, std : float or array of shape (width,), optional
        Give both, or neither to learn them. They are kept as attributes.
    min_std : float or array of shape (width,), default 0
        Training keeps `std` at or above this. Set it to the precision of the data if they have many ties.
    """

    parameter_names = ("mean", "std")
    mean: Any
    std: Any
    _is_collapsed = False

    def __init__(self, mean: Any = None, std: Any = None, min_std: Any = 0.0) -> None:
        self.min_std = checks.positive_array("min_std", min_std, or_zero=True)[()]
        self._init_parameters(
            mean=None if mean is None else checks.finite_array("mean", mean),
            std=None if std is None else checks.positive_array("std", std),
        )

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        super()._init_columns(is_label)
        checks.require_min_std_shape(self.min_std, len(is_label))

    def _make_stack(self, members: Sequence[Any]) -> Stack[Any]:
        return NormalStack(members)

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.mean + self.std * rng.standard_normal(shape)

    def _mean_and_std(self) -> tuple[Any, Any]:
        return self.mean, self.std

    def _fit_warnings(self) -> list[str]:
        return [COLLAPSED_WARNING] if self._is_collapsed else []


def add_normal_scores(stack: Stack[Any], rows: Floats, means: Any, stds: Any, scores: Floats) -> None:
    spreads = stack.side_by_side(stds, 1.0)
    log_peaks = -np.log(spreads) - LOG_ROOT_TAU
    scales = np.sqrt(0.5) / spreads
    kernels.add_normal_scores(as_floats(rows), stack.side_by_side(means), scales, log_peaks, log_peaks.sum(0), scores)


class NormalStack(Stack[Normal]):
    def add_scores(self, data: Floats, scores: Floats) -> None:
        add_normal_scores(self, data, [m.mean for m in self.members], [m.std for m in self.members], scores)

    def statistics(self, data: Floats, shares: Floats) -> Moments:
        return shared_moments(data, shares, len(self.members))

    def labelled_statistics(self, data: Floats, labels: Ints, weights: Floats) -> Moments:
        return labelled_moments(data, labels, weights, len(self.members))

    def update(self, summary: Moments) -> None:
        require_finite_sums(summary)
        floor, is_seen = np.sqrt(summary.variance_floor()), summary.weight > 0
        stds = np.where(is_seen, np.sqrt(summary.variance), 1.0)
        for member, seen, mean, std in zip(self.members, is_seen, summary.mean, stds, strict=False):
            if not member.frozen:
                std = np.maximum(std, member.min_std)
                member._is_collapsed = bool((std < floor).any())
                member._assign_parameters(seen, mean=mean, std=np.maximum(std, floor))


class LogNormal(Normal):
    """Positive numbers whose logarithms are normal, in one or more independent columns.

    Parameters
    ----------
    mean, std : float or array of shape (width,), optional
        Those of the logarithm. Give both, or neither to learn them. They are kept as attributes.
    min_std : float or array of shape (width,), default 0
        Training keeps `std` at or above this.
    """

    _support_in_words: ClassVar = "positive numbers"

    def _is_in_support(self, rows: Floats) -> Bools:
        return rows > 0

    def _make_stack(self, members: Sequence[Any]) -> Stack[Any]:
        return _LogNormalStack(members)

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return np.exp(super()._draw_cells(shape, rng))

    def _mean_and_std(self) -> tuple[Any, Any]:
        mean = np.exp(self.mean + self.std**2 / 2)
        return mean, mean * np.sqrt(np.expm1(self.std**2))


class _LogNormalStack(NormalStack):
    @staticmethod
    def _logs(rows: Floats) -> Floats:
        return np.log(np.where(rows > 0, rows, np.nan))

    def add_scores(self, data: Floats, scores: Floats) -> None:
        super().add_scores(logs := self._logs(data), scores)
        scores -= np.where(self.members[0].supports(data), np.nansum(logs, axis=1), np.inf)[:, None]

    def statistics(self, data: Floats, shares: Floats) -> Moments:
        self.members[0]._require_support(data, shares)
        return super().statistics(self._logs(data), shares)

    def labelled_statistics(self, data: Floats, labels: Ints, weights: Floats) -> Moments:
        self.members[0]._require_support(data, weights[:, None])
        return super().labelled_statistics(self._logs(data), labels, weights)
