"""A population's views and clusters, by way of BQL: for the Clusters panel and for .render_crosscat."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts.axes import is_continuous
from bayesloom.widgets.charts.base import LayerChart, thin
from bayesloom.widgets.charts.clusters import MOST_ROWS, cluster_chart
from bayesloom.widgets.study import Study
from bayesloom.widgets.text import cell_text, count, percent

_DESCRIBED_ROWS = 4000
_MOST_TRAITS = 3
# A difference that moves a column's rank, or a label's share, less than this is not worth a mention.
_LEAST_DIFFERENCE = 0.15


class Partition:
    """One model's, or with `model` None the consensus of all."""

    def __init__(self, study: Study, ask: Callable[[str], pd.DataFrame], model: int | None) -> None:
        self._study, self._ask = study, ask
        self.source = study.modelled + ("" if model is None else f" USING MODEL {model}")
        views = ask(f'ESTIMATE name, CONSENSUS VIEW AS "view" FROM VARIABLES OF {self.source}')
        self.members: dict[int, list[str]] = views.groupby("view")["name"].agg(list).to_dict()  # type: ignore[assignment]

    def cluster_in(self, view: int) -> str:
        """BQL for a row's cluster."""
        return f"CONSENSUS CLUSTER IN THE CONTEXT OF {quote(self.members[view][0])}"

    def chart(
        self, views: list[int], title: str, n_rows: int = MOST_ROWS, row_labels: str | None = None, **style: Any
    ) -> LayerChart:
        study, n_rows = self._study, min(n_rows, MOST_ROWS)
        clusters = ", ".join(f'{self.cluster_in(view)} AS "view {view}"' for view in views)
        # A sample's size is not exact, so more are asked for than are drawn.
        rows = self._ask(f"ESTIMATE {study.rowid}, {clusters}, * FROM {self.source}{study.sampled(2 * n_rows + 20)}")
        rows = thin(rows.set_axis(pd.Index(rows.iloc[:, 0], name="rowid")), n_rows)[0]
        assigned = rows.iloc[:, 1 : 1 + len(views)].set_axis(pd.Index(views, name="view"), axis=1)
        table = rows.iloc[:, 1 + len(views) :].set_axis(list(study.columns), axis=1)
        members = pd.DataFrame(
            [(name, view) for view in views for name in self.members[view]], columns=["name", "view"]
        )
        tidy = assigned.melt(value_name="cluster", ignore_index=False).dropna().reset_index().astype(np.int64)
        if len(table) < study.n_rows:
            title += f" ({len(table):,} of {count(study.n_rows, 'row')})"
        return cluster_chart(
            study.for_drawing(table),
            members,
            tidy,
            title,
            row_labels=table[row_labels] if row_labels else None,
            **style,
        )

    def describe(self, view: int) -> pd.DataFrame:
        """Each cluster's size, and what sets it apart."""
        study, names = self._study, self.members[view]
        cluster = f'{self.cluster_in(view)} AS "_cluster"'
        sizes = self._ask(
            f'SELECT "_cluster" AS "cluster", count(*) AS "rows" FROM (ESTIMATE {cluster} FROM {self.source})\n'
            f'  WHERE "_cluster" IS NOT NULL GROUP BY 1 ORDER BY 1'
        )
        sample = self._ask(f"ESTIMATE {cluster}, * FROM {self.source}{study.sampled(_DESCRIBED_ROWS)}")
        clusters = pd.Index(sizes["cluster"]).get_indexer(pd.Index(sample.iloc[:, 0]))
        sample = study.for_drawing(sample.iloc[:, 1:].set_axis(list(study.columns), axis=1))
        traits = [_Trait(sample[name], clusters, len(sizes)) for name in names]
        strongest = np.argsort([-trait.strengths for trait in traits], axis=0, kind="stable")[:_MOST_TRAITS].T
        texts = [
            "; ".join(traits[j].words(place) for j in chosen if traits[j].strengths[place] >= _LEAST_DIFFERENCE)
            for place, chosen in enumerate(strongest)
        ]
        return sizes.assign(share=sizes["rows"] / sizes["rows"].sum(), **{"what sets it apart": texts})


class _Trait:
    """How one column differs between clusters: a number by its mean rank, a label by the one most in excess."""

    def __init__(self, column: "pd.Series[Any]", clusters: Ints, n_clusters: int) -> None:
        """`clusters` numbers each row's from 0, or is -1."""
        self._name, self._is_number = column.name, is_continuous(column)
        codes, self._values = pd.factorize(column, sort=self._is_number)
        is_known, n_values = (codes >= 0) & (clusters >= 0), max(len(self._values), 1)
        counts = np.bincount((clusters * n_values + codes)[is_known], minlength=n_clusters * n_values)
        counts = counts.reshape(n_clusters, n_values)
        overall = counts.sum(0) / max(counts.sum(), 1)
        self._shares = counts / counts.sum(1, keepdims=True).clip(1)
        self._excess = self._shares - overall
        self._leanings = 2 * self._excess @ (overall.cumsum() - overall / 2)
        # A column that is mostly blank in a cluster says little about it.
        coverage = counts.sum(1) / np.bincount(clusters[clusters >= 0], minlength=n_clusters).clip(1)
        self.strengths: Floats = coverage * (np.abs(self._leanings) if self._is_number else self._excess.max(1))

    def words(self, cluster: int) -> str:
        if self._is_number:
            median = self._values[int(np.searchsorted(self._shares[cluster].cumsum(), 0.5))]
            return f"{'high' if self._leanings[cluster] > 0 else 'low'} {self._name} (about {cell_text(median)})"
        best = self._excess[cluster].argmax()
        return f"{self._name} is {cell_text(self._values[best])} ({percent(self._shares[cluster, best])})"
