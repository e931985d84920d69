"""Densities, draws and predictions from fitted CrossCat models."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Arrays, Floats, Ints
from bayesloom.engine.crosscat.query.components import Components
from bayesloom.engine.crosscat.query.information import pairwise_information
from bayesloom.engine.crosscat.query.row_cache import RowCache
from bayesloom.engine.crosscat.query.sampling import sample_rows
from bayesloom.engine.crosscat.query.weighing import RowPosteriors, mean_surprisals, weigh
from bayesloom.engine.crosscat.stored import Stored, read_codings
from bayesloom.engine.encoding.predictive import Peaks, Predictive
from bayesloom.engine.pool import PooledEnsemble, log_mean
from bayesloom.engine.protocol import Ensemble, Event, Partition
from bayesloom.engine.running.threads import in_chunks
from bayesloom.engine.variables.variable import Variable

# Posterior probabilities held at once, where each row needs its own.
_MOST_POSTERIORS = 1 << 22
_CHUNK = 8192
# From this many cells up, a row is worth remembering.
_WIDE = 40


class CrossCatEnsemble(Ensemble):
    """Equally weighted models that were fitted to the same table."""

    def __init__(self, models: Sequence[Stored], variables: Sequence[Variable]) -> None:
        self._stored = models
        self._variables = variables

    @cached_property
    def weights(self) -> Floats:
        return np.full(len(self._stored), 1 / len(self._stored))

    @cached_property
    def models(self) -> Sequence["CrossCatModel"]:
        return [CrossCatModel([model], self._variables) for model in self._stored]

    @cached_property
    def components(self) -> Components:
        return Components(self._stored)

    @cached_property
    def _row_cache(self) -> RowCache:
        return RowCache(self.components)

    @cached_property
    def _rows_at_once(self) -> int:
        return max(_MOST_POSTERIORS // int(self.components.widths.sum()), 1)

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        earlier = None
        # Conditions that all the rows share are weighed once.
        if len(rows) > 1 and not event and (rows[0] == rows[-1]).sum() >= _WIDE:
            is_common = (rows == rows[0]).all(0)
            earlier = self._row_cache.weigh(np.where(is_common, rows[:1], np.nan))
            rows = np.where(is_common, np.nan, rows)

        def score(chunk: Floats) -> Floats:
            return log_mean(weigh(self.components, chunk, event or {}, earlier=earlier).totals, self.weights)

        has_blocks = self.components.block_of.max() >= 0
        return in_chunks(score, rows, min(self._rows_at_once, _CHUNK) if has_blocks else _CHUNK)

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        # Each target in a covariance block needs an adjustment of its own for every row and component.
        n_in_blocks = int((self.components.block_of[list(targets)] >= 0).sum(0).max())
        size = min(max(self._rows_at_once // (1 + n_in_blocks), 32), _CHUNK)
        return in_chunks(lambda chunk: mean_surprisals(self.components, chunk, targets), rows, size)

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        labels = self._variables[target].labels
        assert labels is not None
        table = self.components.emission(target).label_probabilities(len(labels))
        return np.asarray(self._weigh_for(rows, target).posterior @ table.T / len(self._stored))

    def predict_numbers(self, rows: Floats, target: int) -> Predictive:
        parts, weighed = self.components, self._weigh_for(rows, target)
        emission, blocks = parts.emission(target), parts.blocks_of(target)
        # Only a covariance block makes the Gaussians differ from row to row.
        copies = (len(rows) if blocks else 1, 1)
        means, deviations = np.tile(emission.means, copies), np.tile(emission.deviations, copies)
        for owner, number in blocks:
            start = parts.offsets[target, owner]
            own = slice(start, start + parts.widths[parts.view_of[target, owner]])
            block = parts.block_density(owner, number)
            means[:, own], deviations[:, own] = block.predict(weighed.points, len(rows), target)
        peaks = Peaks(weighed.posterior * emission.shares[-1], means, deviations)
        return Predictive(emission.coding, weighed.posterior @ emission.shares[:-1].T, peaks).given_a_value()

    def _weigh_for(self, rows: Floats, target: int) -> RowPosteriors:
        """Weigh the components of the target's view in each model, given each row's other cells.

        Models then count equally. They have seen a fitted row's cells already, and weighing them by a
        whole row would in any case leave only one.
        """
        views = self.components.view_of[target]
        mates = (self.components.view_of == views).any(1)
        mates[target] = False
        # A blank target leaves the row as it is, so one weighing serves for each of the row's blanks.
        if mates.sum() >= _WIDE and 0 < len(rows) <= self._row_cache.capacity // 2 and np.isnan(rows[:, target]).all():
            weighed = self._row_cache.weigh(rows)
            own = [
                weighed.posterior[:, start : start + width]
                for start, width in zip(weighed.starts[views], self.components.widths[views], strict=True)
            ]
            return weighed._replace(posterior=np.hstack(own))
        return weigh(self.components, np.where(mates, rows, np.nan), {}, views, only=True)

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        n_variables, event = len(self._variables), event or {}
        targets = range(n_variables) if targets is None else targets
        given = np.full((1, n_variables), np.nan) if given is None else given
        if len(given) <= 1:
            return sample_rows(self.components, n_rows, rng, given, event, targets)
        chunks = np.array_split(given, (n_rows - 1) // self._rows_at_once + 1)
        return np.concatenate(
            [sample_rows(self.components, len(chunk), rng, chunk, event, targets) for chunk in chunks]
        )


class CrossCatModel(CrossCatEnsemble):
    """A single model, whose partitions can be read."""

    @property
    def partition(self) -> Partition:
        return self

    def independent_groups(self, n_variables: int) -> Ints:
        return self.view_of

    @property
    def direct_dependence(self) -> Floats:
        return self._stored[0].direct_dependence

    @property
    def keeps_apart(self) -> bool:
        return bool(len(self._stored[0].arrays["apart"]))

    @property
    def view_of(self) -> Ints:
        return self._stored[0].view_of

    @property
    def n_clusters(self) -> Ints:
        return self._stored[0].n_clusters

    @property
    def trace(self) -> Floats:
        return self._stored[0].arrays["trace"]

    def clusters(self, view: int, rowids: Ints) -> Ints:
        return self._stored[0].clusters(view, rowids)

    def pairwise_information(self, rows: Floats, variables: Sequence[int]) -> Floats:
        return pairwise_information(self.components, rows, variables)

    def sample_clusters(self, view: int, rows: Floats, rng: np.random.Generator) -> Ints:
        cumulative = weigh(self.components, rows, {}, np.array([view]), only=True).posterior.cumsum(1)
        return np.asarray((cumulative <= rng.random((len(rows), 1)) * cumulative[:, -1:]).sum(1))


def load(models: Sequence[Arrays], variables: Sequence[Variable]) -> Ensemble:
    """Make an ensemble of stored models. Those fitted to different states of a table keep their own codings."""
    groups: list[list[Stored]] = []
    last_header = b""
    for arrays in models:
        if (header := arrays["header"].tobytes()) != last_header:
            codings = read_codings(arrays)
            last_header = header
            groups.append([])
        groups[-1].append(Stored(arrays, codings))
    ensembles = [CrossCatEnsemble(group, variables) for group in groups]
    return ensembles[0] if len(groups) == 1 else PooledEnsemble(ensembles, [len(group) for group in groups])
