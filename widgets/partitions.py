"""A population's views and clusters, by way of BQL: for the Clusters panel and for .render_crosscat."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts.base import LayerChart, sample_rows
from bayesloom.widgets.charts.clusters import MOST_ROWS, cluster_chart
from bayesloom.widgets.study import Study
from bayesloom.widgets.text import count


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
        rows = sample_rows(rows.set_axis(pd.Index(rows.iloc[:, 0], name="rowid")), n_rows)[0]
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
        table = self._ask(f"LIST CLUSTERS OF {self.source} IN THE CONTEXT OF {quote(self.members[view][0])}")
        return table.rename(columns={"description": "what sets it apart"})
