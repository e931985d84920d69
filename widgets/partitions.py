"""A population's views and clusters, by way of BQL: for the Clusters panel and for .render_crosscat."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.store.database import quote
from bayesloom.widgets.charts.base import LayerChart, is_continuous, thin
from bayesloom.widgets.charts.clusters import MOST_ROWS, cluster_chart
from bayesloom.widgets.study import Study
from bayesloom.widgets.text import cell_text, count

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
        study = self._study
        clusters = ", ".join(f'{self.cluster_in(view)} AS "view {view}"' for view in views)
        rows = self._ask(f"ESTIMATE {study.rowid}, {clusters}, * FROM {self.source}{study.sampled(n_rows)}")
        rows = thin(rows.set_axis(pd.Index(rows.iloc[:, 0], name="rowid")), min(n_rows, MOST_ROWS))[0]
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
        clusters = sample.pop("_cluster").fillna(-1).to_numpy(np.int64)
        sample = study.for_drawing(sample.set_axis(list(study.columns), axis=1))
        traits: dict[int, list[tuple[float, str]]] = {}
        for name in names:
            is_ordered = is_continuous(sample[name])
            known = sample[name].notna().to_numpy() & (clusters >= 0)
            # A column that is mostly blank in a cluster says little about it.
            coverage = pd.Series(known).groupby(clusters).mean()
            for number, size, text in (_extremes if is_ordered else _favourites)(sample[name][known], clusters[known]):
                traits.setdefault(number, []).append((size * coverage[number], text))
        texts = {
            number: "; ".join(text for _, text in sorted(found, reverse=True)[:_MOST_TRAITS])
            for number, found in traits.items()
        }
        described = sizes.assign(share=sizes["rows"] / sizes["rows"].sum())
        return described.assign(**{"what sets it apart": described["cluster"].map(texts).fillna("")})


def _extremes(column: "pd.Series[Any]", clusters: Any) -> list[tuple[int, float, str]]:
    """(cluster, how far it differs, in words) for the clusters whose values lie high or low."""
    leanings = 2 * ((column.rank() - 0.5) / len(column)).groupby(clusters).mean() - 1
    medians = column.groupby(clusters).median()
    return [
        (int(number), abs(leaning), f"{'high' if leaning > 0 else 'low'} {column.name} (about {cell_text(median)})")
        for number, leaning, median in zip(leanings.index, leanings, medians, strict=True)
        if abs(leaning) >= _LEAST_DIFFERENCE
    ]


def _favourites(column: "pd.Series[Any]", clusters: Any) -> list[tuple[int, float, str]]:
    """The same, for the label that each cluster has most in excess."""
    codes, labels = pd.factorize(column)
    positions, numbers = pd.factorize(clusters)
    counts = np.bincount(positions * len(labels) + codes, minlength=len(numbers) * len(labels))
    counts = counts.reshape(len(numbers), len(labels))
    shares = counts / counts.sum(1, keepdims=True)
    excess = shares - counts.sum(0) / max(len(column), 1)
    return [
        (int(numbers[row]), excess[row, best], f"{column.name} is {cell_text(labels[best])} ({shares[row, best]:.0%})")
        for row, best in enumerate(excess.argmax(1) if len(column) else [])
        if excess[row, best] >= _LEAST_DIFFERENCE
    ]
