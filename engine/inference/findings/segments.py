"""Segments: a few groups of rows, by bisecting k-means.

The rows are split in two by k-means, again and again, always where that gains most. A row belongs to the nearest of the
fine clusters that result, and undoing the later splits merges those into any number of segments. Splitting from the top
is far steadier, when the rows change a little, than merging the nearest clusters is. Nothing is random.

k-means divides any rows at all. So by default they are left whole unless they divide better than rows with no groups.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints, Singles
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.densities import rows_at_once
from bayesloom.engine.inference.findings.descriptions import describe_groups
from bayesloom.engine.inference.findings.embedding import EmbeddedRows, RowEmbedding, sample_rows
from bayesloom.engine.inference.findings.reference import has_valley, without_groups
from bayesloom.engine.numerics.ranking import descending_ranks
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.running.progress import in_steps, parts_of, steps

MOST_SEGMENTS = 30
_HANDFUL = (3, 4, 5, 6)
# Two segments are the default only if they stand out this many times as clearly as any handful does.
_CLEARLY_TWO = 3.0
# Fewer are preferred if they stand out nearly as clearly, so that a near tie does not fall now one way, now the other.
_NEARLY_AS_CLEAR = 0.75
# A split starts from each of this many principal axes, and is then improved for some rounds.
_STARTS, _POWER_ROUNDS, _MOST_ROUNDS = 4, 6, 20
# Rounds in which all the fine clusters compete, which returns rows that an early split cut off from their own kind.
_SETTLING_ROUNDS = 2
# Whether there are groups at all is judged on at most this many rows.
_ROWS_JUDGED = 2000
# They must divide better than rows with no groups by this share, and by the second over the root of their number.
_LEAST_LEAD, _CHANCE_LEAD = 0.03, 2.0
_NO_GROUPS = "all the rows, which form no distinct groups"


class _Split(NamedTuple):
    # The fall in the sum of squared distances.
    gain: float
    is_second: Bools


class _Hierarchy(NamedTuple):
    """Cluster k was split off from its parent by the k-th split."""

    # Each row's.
    clusters: Ints
    parents: list[int]
    gains: list[float]


class Segmentation:
    """A hierarchy of clusters of a table's rows, which can be cut into any number of segments."""

    def __init__(self, dataset: Dataset, chosen: Sequence[int]) -> None:
        """Cluster the rows by the `chosen` variables."""
        self._dataset, self._chosen = dataset, chosen
        self._summaries: dict[tuple[int, int], pd.DataFrame] = {}
        rows = sample_rows(dataset, chosen)
        self._space = RowEmbedding([dataset.variables[j] for j in chosen], rows)
        points = self._space.embed(rows[~np.isnan(rows).all(1)])
        if not len(points.presence):
            raise Error("These columns have no values, so there are no segments.")

        clusters, self._parents, self._gains = self._bisect(points, steps(range(1, MOST_SEGMENTS)))
        for _ in range(_SETTLING_ROUNDS):
            self._centres = self._centroids(points, np.arange(len(self._parents))[:, None] == clusters)
            nearest = self._space.costs(points, self._centres).argmin(1)
            if len(np.unique(nearest)) < len(self._parents):
                break
            clusters = nearest

    def _bisect(self, points: EmbeddedRows, new_clusters: Iterable[int]) -> _Hierarchy:
        """Split off each of the new clusters, which count from 1, where that gains most; or stop if nothing does."""
        clusters, parents, gains = np.zeros(len(points.presence), np.intp), [0], list[float]()
        splits: dict[int, _Split] = {}
        for new in new_clusters:
            for changed in sorted({parents[-1], new - 1}):
                splits[changed] = self._split(points.take(clusters == changed))
            parent = max(range(new), key=lambda cluster: splits[cluster].gain)
            if not splits[parent].gain:
                break
            parents.append(parent)
            gains.append(splits[parent].gain)
            clusters[np.flatnonzero(clusters == parent)[splits[parent].is_second]] = new
        return _Hierarchy(clusters, parents, gains)

    def _centroids(self, points: EmbeddedRows, members: Bools) -> Singles:
        """The mean of each of some sets of rows. Where a set has only blanks, it takes the mean of all the rows."""
        owners, shares = self._space.owners, np.vstack([members, np.ones(members.shape[1])], dtype=np.float32)
        sums, counts = shares @ points.coordinates, (shares @ points.presence)[:, owners]
        overall = sums[-1] / np.maximum(counts[-1], 1)
        return np.asarray(np.where(counts[:-1] > 0, sums[:-1] / np.maximum(counts[:-1], 1), overall))

    def _split(self, points: EmbeddedRows) -> _Split:
        """Split some rows in two by k-means, starting from each of their first principal axes and keeping the best."""
        n_rows, centre = len(points.presence), self._centroids(points, np.ones((1, len(points.presence)), bool))
        centred = points.coordinates - centre * points.presence[:, self._space.owners]
        axes = np.random.default_rng(0).standard_normal((centred.shape[1], _STARTS), np.float32)
        for _ in range(_POWER_ROUNDS):
            axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
        sides, points = (centred @ axes).T > 0, EmbeddedRows(centred, points.presence)
        for _ in range(_MOST_ROUNDS):
            centroids = self._centroids(points, np.vstack([~sides, sides]))
            costs = self._space.costs(points, centroids).T.reshape(2, -1, n_rows)
            sides, previous = costs[1] < costs[0], sides
            if np.array_equal(sides, previous):
                break
        gains = -costs.min(0).sum(1, dtype=np.float64) * (sides.any(1) & ~sides.all(1))
        # Rows that differ only by rounding error are not split.
        return _Split(float(gains.max()) if gains.max() > 1e-6 * n_rows else 0.0, sides[gains.argmax()])

    def _has_groups(self) -> bool:
        """Whether one column parts the rows by itself, or they divide clearly better than they do when dealt anew."""
        rng, supports = np.random.default_rng(0), [self._dataset.variables[j].support for j in self._chosen]
        if supports == [None]:
            return True
        # Drawing by weight would repeat rows, and the copies would pass for groups.
        rows = sample_rows(replace(self._dataset, weights=None), self._chosen)
        rows = rng.permutation(rows[~np.isnan(rows).all(1)])[:_ROWS_JUDGED]
        if any(support and has_valley(values, support, rng) for support, values in zip(supports, rows.T, strict=True)):
            return True
        dealt = without_groups(rows, np.array([support is not None for support in supports]), rng)
        (explained, _), (by_chance, left) = self._variation(rows), self._variation(dealt)
        margins = (_LEAST_LEAD + _CHANCE_LEAD / np.sqrt(max(len(rows), 1))) * np.minimum(by_chance, left)
        return bool(np.any(explained - by_chance > margins + 1e-4 * len(rows)))

    def _variation(self, rows: Floats) -> tuple[Floats, Floats]:
        """The sums of squares that 2 segments of some rows explain, and 3, and so on; and those that they leave."""
        points, gains = self._space.embed(rows), np.zeros(_HANDFUL[-1] - 1)
        found = self._bisect(points, range(1, _HANDFUL[-1])).gains
        gains[: len(found)] = found
        centre = self._centroids(points, np.ones((1, len(rows)), bool))
        total = np.sum((points.coordinates - centre * points.presence[:, self._space.owners]) ** 2, dtype=np.float64)
        return gains.cumsum(), total - gains.cumsum()

    @cached_property
    def default_count(self) -> int:
        """The default number of segments: 1 if there are no groups, or else the elbow, past which splits gain less."""
        if not self._gains or not self._has_groups():
            return 1
        gains = np.append(self._gains, np.zeros(_HANDFUL[-1]))
        clarity = {count: gains[count - 2] / max(gains[count - 1], 1e-9) for count in (2, *_HANDFUL)}
        clarity[2] /= _CLEARLY_TWO
        fewest = next(count for count, own in clarity.items() if own >= _NEARLY_AS_CLEAR * max(clarity.values()))
        return min(fewest, len(self._parents))

    def _clusters(self, column: Callable[[int], Floats]) -> Ints:
        """Each row's fine cluster; -1 if it has none of the chosen cells."""
        columns = [column(j) for j in self._chosen]

        def nearest(part: slice) -> Ints:
            points = self._space.embed(np.array([own[part] for own in columns]).T)
            return np.where(points.presence.any(1), self._space.costs(points, self._centres).argmin(1), -1)

        size = rows_at_once(len(self._space.owners))
        return np.concatenate(list(in_steps(nearest, parts_of(len(columns[0]), size))))

    @cached_property
    def _fitted_clusters(self) -> Ints:
        return self._clusters(self._dataset.column)

    def _merged(self, n_segments: int | None) -> Floats:
        """Each fine cluster's segment, numbered from the largest; and last NaN."""
        n_segments = self.default_count if n_segments is None else n_segments
        if n_segments > len(self._parents):
            raise Error(f"The rows make at most {len(self._parents)} segments, and {n_segments} were asked for.")
        merged = np.arange(len(self._parents))
        for cluster in range(n_segments, len(merged)):
            merged[cluster] = merged[self._parents[cluster]]
        sizes = np.bincount(merged[self._fitted_clusters[self._fitted_clusters >= 0]], minlength=n_segments)
        return np.append(descending_ranks(sizes)[merged], np.nan)

    def segments(self, n_segments: int | None, column: Callable[[int], Floats] | None = None) -> Floats:
        """The segment of each of the table's rows, or of others whose cells `column` gives; NaN for an empty row."""
        return self._merged(n_segments)[self._fitted_clusters if column is None else self._clusters(column)]

    def summary(self, n_segments: int | None, most_traits: int = 3) -> pd.DataFrame:
        """Each `segment`, with its `rows`, `share` and `description`."""
        count = int(np.nanmax(self._merged(n_segments))) + 1
        if (key := (count, most_traits)) not in self._summaries:
            self._summaries[key] = describe_groups(
                self._dataset, self.segments(count), count, self._chosen, most_traits
            )
        summary = self._summaries[key].rename_axis("segment").reset_index()
        if n_segments is None and count == 1:
            summary.loc[0, "description"] = _NO_GROUPS
        return summary
