"""The methods of `CrossCat` that describe the fitted table: its relations, its groups of rows, and its mistakes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.estimator.arguments import Given
from bayesloom.engine.estimator.base import CrossCatBase, within_n_jobs
from bayesloom.engine.findings_cache import FindingsCache
from bayesloom.engine.frames import Frame, as_frame
from bayesloom.engine.inference import similarity
from bayesloom.engine.inference.consensus import consensus_clusters, consensus_views
from bayesloom.engine.inference.correlation import correlate
from bayesloom.engine.inference.dependence import dependence_probability, shared_view_probability
from bayesloom.engine.inference.findings.descriptions import describe_clusters
from bayesloom.engine.inference.findings.effects import effects
from bayesloom.engine.inference.findings.embedding import distances
from bayesloom.engine.inference.findings.matching import matches
from bayesloom.engine.inference.findings.overview import TOPICS
from bayesloom.engine.inference.findings.segments import MOST_SEGMENTS
from bayesloom.engine.inference.findings.suspects import Suspects, read_other_rows
from bayesloom.engine.models.data.checks import whole_number
from bayesloom.engine.protocol import Dataset


class FindingsMethods(CrossCatBase):
    @cached_property
    def _survey(self) -> FindingsCache:
        return FindingsCache(self._dataset, self._seed, self._schema.index)

    def _pairs(self, columns: Any) -> tuple[list[int], Ints, Ints]:
        chosen = self._schema.positions(columns)
        return chosen, np.repeat(chosen, len(chosen)), np.tile(chosen, len(chosen))

    @within_n_jobs
    def overview(self, topics: Any = None) -> pd.DataFrame:
        """State the main findings in plain sentences.

        Parameters
        ----------
        topics : str or list of str, optional
            Some of "relations", "rules", "segments", "suspects", "blanks" and "trust". The default is all.

        Returns
        -------
        pandas.DataFrame
            Each `sentence`, and its `topic`.
        """
        listed = TOPICS if topics is None else topics if pd.api.types.is_list_like(topics) else [topics]
        return self._survey.overview(listed, self._rules, lambda: self._ensemble)

    @within_n_jobs
    def strength(self, columns: Any = None, direct: bool = False) -> pd.DataFrame:
        """Measure how much each pair of columns tell about each other, whatever their types and the relation's shape.

        Parameters
        ----------
        columns : list, optional
            The default is all.
        direct : bool, default False
            Measure only what remains when all the other modelled columns are known.

        Returns
        -------
        pandas.DataFrame
            Square, from 0 to 1. It reads as a correlation's size does, and is discounted where few rows have both.
        """
        chosen, left, right = self._pairs(columns)
        values = self._survey.direct_strength(left, right) if direct else self._survey.strength(left, right).strength
        return self._schema.square(values, chosen)

    @within_n_jobs
    def drivers(self, column: Any) -> pd.DataFrame:
        """Measure what each other column tells about one.

        Parameters
        ----------
        column : label
            The column to account for.

        Returns
        -------
        pandas.DataFrame
            Indexed by the other columns, the most telling first. `alone` is what it tells by itself, and `beyond` what
            it adds to all the rest, in nats a row. `strength` is as that method gives it.
        """
        table = self._survey.drivers(self._schema.position(column))
        return table.drop(columns="name").set_axis(self._schema.labels[table.index])

    @within_n_jobs
    def effects(self, column: Any, drivers: Any = None) -> pd.DataFrame:
        """Show how a column moves with each of some others, in the data and by the models.

        Parameters
        ----------
        column : label
            The outcome.
        drivers : label or list of labels, optional
            By default all the other columns.

        Returns
        -------
        pandas.DataFrame
            For each driver's `name`, `outcome` and `group`: its `rows`; the column's mean there, or the outcome's rate,
            in the `data`, with a 95% interval from `low` to `high`; and the same by the `model`.
            The means of dates are timestamps.
        """
        target, chosen = self._schema.position(column), None if drivers is None else self._schema.positions(drivers)
        return effects(self._ensemble, self._dataset, target, chosen, np.random.default_rng(self._seed))

    @within_n_jobs
    def segments(self, n: int | None = None, columns: Any = None, frame: Frame = None) -> pd.DataFrame:
        """Put each row in one of a few groups. Those of a larger `n` lie within those of a smaller.

        Parameters
        ----------
        n : int, optional
            How many, up to 30. The default is the clearest handful, or 1 if the rows form no distinct groups.
        columns : list, optional
            Those to group by. The default is all.
        frame : DataFrame, optional
            New rows to assign. The default is the fitted ones.

        Returns
        -------
        pandas.DataFrame
            Indexed like the rows: each one's `segment`, numbered from the largest, and the segment's `description`.
            A row with none of the columns has neither.
        """
        summary = self.describe_segments(n, columns)
        segmentation, index = self._survey.segmentation(self._schema.positions(columns)), self._schema.index
        if frame is None:
            found = segmentation.segments(len(summary))
        else:
            found, index = segmentation.segments(len(summary), self._other_rows(frame).column), as_frame(frame).index
        segments = pd.Series(found, index, "Int64" if np.isnan(found).any() else "int64")
        return pd.DataFrame({"segment": segments, "description": summary["description"].reindex(found).array}, index)

    @within_n_jobs
    def describe_segments(self, n: int | None = None, columns: Any = None) -> pd.DataFrame:
        """Describe the groups that `segments` makes.

        Parameters
        ----------
        n : int, optional
            How many, up to 30. The default is the clearest handful, or 1 if the rows form no distinct groups.
        columns : list, optional
            Those to group by. The default is all.

        Returns
        -------
        pandas.DataFrame
            Indexed by segment: its `rows`, its `share` of all, and a `description` by what sets it apart.
        """
        if n is not None:
            whole_number("n", n, 1, MOST_SEGMENTS)
        return self._survey.segmentation(self._schema.positions(columns)).summary(n).set_index("segment")

    def _other_rows(self, frame: Frame) -> Dataset:
        frame = as_frame(frame)
        columns = {j: frame.iloc[:, place] for j, place in self._schema.places(frame).items()}
        return read_other_rows(self._schema.variables, columns, np.arange(1, len(frame) + 1))

    def _suspects(self, frame: Frame) -> "tuple[Suspects, pd.Index[Any]]":
        if frame is None:
            return self._survey.suspects(self._rules), self._schema.index
        return self._survey.suspects(self._rules, self._other_rows(frame)), as_frame(frame).index

    @within_n_jobs
    def suspects(self, frame: Frame = None) -> pd.DataFrame:
        """Find the cells that may be mistakes, each judged by a model that did not learn from its row.

        Parameters
        ----------
        frame : DataFrame, optional
            The rows to search, fitted or new. The default is the fitted ones.

        Returns
        -------
        pandas.DataFrame
            The likeliest mistake first, down to a `probability` of 0.003: its `row` label, `column` and `value`, the
            `expected` value, and the likely `slip` if there is one.
        """
        (table, _), index = self._suspects(frame)
        rows, columns = index.to_flat_index()[table["row"]], self._schema.labels.to_flat_index()[table["column"]]
        return table.assign(row=rows, column=columns)

    @within_n_jobs
    def oddness(self, frame: Frame = None) -> pd.DataFrame:
        """Measure how badly each cell fits its row, on one scale for all columns. A row's sum ranks unusual rows.

        Parameters
        ----------
        frame : DataFrame, optional
            As for `suspects`.

        Returns
        -------
        pandas.DataFrame
            In nats, from 0, with a column for each modelled one; NaN for a blank.
        """
        (_, oddness), index = self._suspects(frame)
        return pd.DataFrame(oddness.astype(np.float64), index, self._schema.labels)

    def matches(self, given: Given) -> "pd.Series[Any]":
        """Find the fitted rows that meet some conditions, as evidence beside `sample` or `probability`.

        Parameters
        ----------
        given : dict
            Conditions, written as for `probability`. A number matches within a quarter of its column's spread.

        Returns
        -------
        pandas.Series of bool
            Indexed like the fitted rows.
        """
        cells, event = self._schema.conditions(given)
        is_match = matches(self._dataset, {j: self._dataset.column(j) for j in (*cells, *event)}, cells, event)
        return pd.Series(np.broadcast_to(is_match, len(self._schema.index)).copy(), self._schema.index, name="matches")

    @within_n_jobs
    def distance(self, row: Any, columns: Any = None) -> "pd.Series[Any]":
        """Measure how far each fitted row's cells are from those of one. This tells apart rows of equal `similarity`.

        Parameters
        ----------
        row : index label
            The fitted row to measure from.
        columns : label or list of labels, optional
            By default all modelled columns.

        Returns
        -------
        pandas.Series
            0 for a twin, and about 1 for a row drawn at random.
        """
        chosen, rowid = self._schema.positions(columns), int(self._schema.rowids([row])[0])
        rows = {j: self._dataset.column(j) for j in chosen}
        return pd.Series(distances(self._dataset, chosen, rows, rowid), self._schema.index, name="distance")

    @within_n_jobs
    def describe_clusters(self, context: Any) -> pd.DataFrame:
        """Describe the groups that `clusters` makes.

        Parameters
        ----------
        context : label
            A column of the view.

        Returns
        -------
        pandas.DataFrame
            Indexed by cluster: its `rows`, its `share` of all, and a `description` by the view's columns.
        """
        return describe_clusters(self._ensemble, self._dataset, self._schema.position(context)).set_index("cluster")

    def dependence(self) -> pd.DataFrame:
        """Compute, for each pair of columns, the probability that they are related.

        It says how sure a relation is. For how strong it is, use `strength`.

        Returns
        -------
        pandas.DataFrame
            Square, from 0 to 1, with a row and a column for each modelled column.
        """
        return self._schema.square(dependence_probability(self._ensemble), self._schema.positions(None))

    def shared_views(self) -> pd.DataFrame:
        """Compute, for each pair of columns, the share of models that put both in one view.

        A view is a group of columns by which a model clusters the rows.

        Returns
        -------
        pandas.DataFrame
            Square, from 0 to 1, with a row and a column for each modelled column.
        """
        return self._schema.square(shared_view_probability(self._ensemble), self._schema.positions(None))

    @within_n_jobs
    def correlation(self, columns: Any = None, p_values: bool = False) -> pd.DataFrame:
        """Measure each pair's classical association, from the data alone, on the rows that have both.

        That is Pearson's r squared for two numbers, Cramér's V for two labels, and the ANOVA R squared for one of each.

        Parameters
        ----------
        columns : label or list of labels, optional
            By default all modelled columns.
        p_values : bool, default False
            Give the p-value of each pair's F or chi-squared test instead.

        Returns
        -------
        pandas.DataFrame
            Square, from 0 to 1; NaN where the measure is undefined.
        """
        chosen, left, right = self._pairs(columns)
        found = correlate(self._dataset, left, right)
        return self._schema.square(found.p_value if p_values else found.strength, chosen)

    def similarity(self, row: Any, context: Any = None) -> "pd.Series[Any]":
        """Compute, for each fitted row, the share of models that cluster it with one row.

        Parameters
        ----------
        row : index label
            The fitted row to compare with.
        context : label, optional
            Compare in this column's view. The default is the average over all views.

        Returns
        -------
        pandas.Series
            From 0 to 1, indexed like the fitted rows.
        """
        schema = self._schema
        other, position = schema.rowids([row])[:1], None if context is None else schema.position(context)
        shares = similarity.similarity(self._ensemble, self._dataset, self._dataset.rowids, other, position)
        return pd.Series(shares, schema.index, name="similarity")

    def relevance(self, context: Any, rows: Any = None, hypothetical: Sequence[Given] = ()) -> "pd.Series[Any]":
        """Compute, for each fitted row, the share of models that cluster it with all of some rows, real or imagined.

        Parameters
        ----------
        context : label
            Compare in this column's view.
        rows : index label or list of them, optional
            Fitted rows.
        hypothetical : dict or list of dicts, optional
            Imagined rows, each mapping some columns to one value. Give these, or `rows`, or both.

        Returns
        -------
        pandas.Series
            From 0 to 1, indexed like the fitted rows.
        """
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
        """Group the fitted rows as the models do in one column's view, by their consensus.

        Parameters
        ----------
        context : label
            A column of the view.

        Returns
        -------
        pandas.DataFrame
            Indexed like the fitted rows: each one's `cluster`, and the `confidence` in that, from 0 to 1.
        """
        schema = self._schema
        groups, confidence = consensus_clusters(self._ensemble, self._dataset.rowids, schema.position(context))
        return pd.DataFrame({"cluster": groups.astype(np.int64), "confidence": confidence}, schema.index)

    def views(self) -> pd.DataFrame:
        """Group the columns into views as the models do, by their consensus.

        Returns
        -------
        pandas.DataFrame
            Indexed by the modelled columns: each one's `view`, and the `confidence` in that, from 0 to 1.
        """
        groups, confidence = consensus_views(self._ensemble)
        return pd.DataFrame({"view": groups.astype(np.int64), "confidence": confidence}, self._schema.labels)
