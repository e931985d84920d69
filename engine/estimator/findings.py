"""The methods of `CrossCat` that describe the fitted table: its related columns, and its groups of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.estimator.arguments import Given
from bayesloom.engine.estimator.base import CrossCatBase, within_n_jobs
from bayesloom.engine.inference import similarity
from bayesloom.engine.inference.consensus import consensus_clusters, consensus_views
from bayesloom.engine.inference.correlation import correlate
from bayesloom.engine.inference.dependence import dependence_probability, shared_view_probability


class FindingsMethods(CrossCatBase):
    def dependence(self) -> pd.DataFrame:
        """For each pair of columns, the probability that they are related."""
        return self._schema.square(dependence_probability(self._ensemble), self._schema.positions(None))

    def shared_views(self) -> pd.DataFrame:
        """For each pair of columns, the share of models that put both in one view."""
        return self._schema.square(shared_view_probability(self._ensemble), self._schema.positions(None))

    @within_n_jobs
    def correlation(self, columns: Any = None, p_values: bool = False) -> pd.DataFrame:
        """For each pair, from the data alone: r squared, Cramér's V or the ANOVA R squared; or their tests."""
        chosen = self._schema.positions(columns)
        found = correlate(self._dataset, np.repeat(chosen, len(chosen)), np.tile(chosen, len(chosen)))
        return self._schema.square(found.p_value if p_values else found.strength, chosen)

    def similarity(self, row: Any, context: Any = None) -> "pd.Series[Any]":
        """For each fitted row, the share of models that cluster it with the row of that index label.

        That is in the view of the column `context`, or averaged over all views.
        """
        schema = self._schema
        other, position = schema.rowids([row])[:1], None if context is None else schema.position(context)
        shares = similarity.similarity(self._ensemble, self._dataset, self._dataset.rowids, other, position)
        return pd.Series(shares, schema.index, name="similarity")

    def relevance(self, context: Any, rows: Any = None, hypothetical: Sequence[Given] = ()) -> "pd.Series[Any]":
        """For each fitted row, the share of models that cluster it with all of some rows, real or imagined."""
        schema, rng = self._schema, np.random.default_rng(self._seed)
        existing = schema.rowids([] if rows is None else rows)
        imagined = schema.rows([hypothetical] if isinstance(hypothetical, Mapping) else hypothetical)
        if not len(existing) and not len(imagined):
            raise Error("Give some rows, by index label, or some hypothetical rows, as dicts.")
        position = schema.position(context)
        shares = similarity.relevance(self._ensemble, self._dataset.rowids, existing, imagined, position, rng)
        return pd.Series(shares, schema.index, name="relevance")

    @within_n_jobs
    def clusters(self, context: Any) -> pd.DataFrame:
        """Each fitted row's `cluster` in the view of a column, as agreed across the models, and its `confidence`."""
        schema = self._schema
        groups, confidence = consensus_clusters(self._ensemble, self._dataset.rowids, schema.position(context))
        return pd.DataFrame({"cluster": groups.astype(np.int64), "confidence": confidence}, schema.index)

    def views(self) -> pd.DataFrame:
        """Each column's `view`, as agreed across the models, and its `confidence`."""
        groups, confidence = consensus_views(self._ensemble)
        return pd.DataFrame({"view": groups.astype(np.int64), "confidence": confidence}, self._schema.labels)
