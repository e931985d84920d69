"""A population's views and clusters, by way of BQL: for the Clusters panel and for .render_crosscat."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.facade import quote
from bayesloom.widgets.charts.base import LayerChart, sample_rows
from bayesloom.widgets.charts.clusters import MOST_ROWS, cluster_chart
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.text import count


class ClusterQueries:
    """Asks about the views and clusters of one model or, with `model` None, of the consensus of all."""

    def __init__(self, exploration: Exploration, ask: Callable[[str], pd.DataFrame], model: int | None) -> None:
        self._study, self._ask = exploration, ask
        self.source = exploration.model_source + ("" if model is None else f" USING MODEL {model}")
        views = ask(f'ESTIMATE name, CONSENSUS VIEW AS "view" FROM VARIABLES OF {self.source}')
        self.members: dict[int, list[str]] = views.groupby("view")["name"].agg(list).to_dict()  # type: ignore[assignment]

    def cluster_in(self, view: int) -> str:
        """BQL for a row's cluster."""
        return f"CONSENSUS CLUSTER IN THE CONTEXT OF {quote(self.members[view][0])}"

    def chart(
        self, views: list[int], title: str, n_rows: int = MOST_ROWS, row_labels: str | None = None, **style: Any
    ) -> LayerChart:
        """Draw the clusters of these views, on a sample of up to `n_rows` rows."""
        exploration, n_rows = self._study, min(n_rows, MOST_ROWS)
        clusters = ", ".join(f'{self.cluster_in(view)} AS "view {view}"' for view in views)
        # A sample's size is not exact, so more are asked for than are drawn.
        where = exploration.where_sampled(2 * n_rows + 20)
        rows = self._ask(f"ESTIMATE {exploration.rowid}, {clusters}, * FROM {self.source}{where}")
        rows = sample_rows(rows.set_axis(pd.Index(rows.iloc[:, 0], name="rowid")), n_rows)[0]
        assigned = rows.iloc[:, 1 : 1 + len(views)].set_axis(pd.Index(views, name="view"), axis=1)
        table = rows.iloc[:, 1 + len(views) :].set_axis(list(exploration.columns), axis=1)
        members = pd.DataFrame(
            [(name, view) for view in views for name in self.members[view]], columns=["name", "view"]
        )
        tidy = assigned.melt(value_name="cluster", ignore_index=False).dropna().reset_index().astype(np.int64)
        if len(table) < exploration.n_rows:
            title += f" ({len(table):,} of {count(exploration.n_rows, 'row')})"
        return cluster_chart(
            exploration.with_chart_dtypes(table),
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
