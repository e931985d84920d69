"""Groups of rows, within each group of columns."""

from collections.abc import Sequence
from typing import Any

import ipywidgets
import numpy as np

from bayesloom.widgets.controls import Choice, box
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.partitions import ClusterQueries
from bayesloom.widgets.text import abridged_list
from bayesloom.widgets.views import ChartView, TableView

_MOST_VIEWS = 12
# A drag that ends within this share of the chart's height from a cluster's border means that border.
_SNAP = 0.012


class ClustersPanel(Panel):
    """Shows groups of related columns side by side, with the rows of each sorted into clusters.

    Attributes
    ----------
    model : widget
        A model's number, or None for the consensus of all.
    group : widget
        The number of the one view to draw, or None for those that have several columns.
    """

    place = 40
    title = "Clusters"
    blurb = "Related columns stand together, with their rows sorted into clusters."
    hint = "Click a cluster, or drag over rows."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.model = Choice()
        self.group = Choice()
        self._chart = self.add_view(ChartView("clusters"), self._on_pick)
        self._clusters = self.add_view(TableView("cluster_sizes"), self._on_row)
        self._rows = self.add_view(TableView("selection"))
        controls = [self.make_field("According to", self.model), self.make_field("Columns", self.group)]
        return [box(*controls, classes="bl-controls"), box(self._chart, self._clusters, classes="bl-row"), self._rows]

    def select_cluster(self, view: int, cluster: int) -> None:
        """Make a cluster's rows the selection.

        Parameters
        ----------
        view : int
            The number of a group of columns, as in the panel's `frame`.
        cluster : int
            The number of a cluster in that view.
        """
        self._select(view, f"{self._queries.cluster_in(view)} = {int(cluster)}")
        assert self._clusters.frame is not None
        places = np.flatnonzero(self._clusters.frame["cluster"] == cluster)
        self._clusters.picked = int(places[0]) if len(places) else None
        self._chart.params = {"picked": [int(view), int(cluster)]}

    def draw(self) -> None:
        models = [
            ("The consensus", None),
            *((f"Model {number}", number) for number in self.exploration.models.answering),
        ]
        model = self.model.offer(models)
        self._queries = queries = ClusterQueries(self.exploration, self.ask, model)
        groups = [(abridged_list(names, 3), view) for view, names in queries.members.items()]
        chosen = self.group.offer([("All related groups", None), *groups])
        # The clusters of a column on its own say nothing that its histogram does not.
        related = [view for view, names in queries.members.items() if len(names) > 1] or list(queries.members)
        views = related[:_MOST_VIEWS] if chosen is None else [chosen]
        title = "Clusters that the models agree on" if model is None else f"Clusters of model {model}"
        self._chart.show(queries.chart(views, title, row_labels=self.exploration.name_column))
        self._describe(views[0])
        self._rows.show(None)

    def _describe(self, view: int) -> None:
        self._view = view
        caption = f"Clusters by {abridged_list(self._queries.members[view], 4)}"
        self._clusters.show(self._queries.describe(view), caption, meters=["share"])

    def _on_row(self, row: int) -> None:
        assert self._clusters.frame is not None
        self.select_cluster(self._view, self._clusters.frame["cluster"].iloc[row])

    def _on_pick(self, datum: dict[str, Any], brush: list[float] | None, **_: Any) -> None:
        if "view" in datum and brush is None:
            self.select_cluster(datum["view"], datum["cluster"])
        elif "view" in datum and brush is not None:
            self._select_between(datum["view"], *sorted(brush))

    def _select_between(self, view: int, top: float, bottom: float) -> None:
        assert self._chart.chart is not None
        drawn = self._chart.chart.frame
        drawn = drawn[drawn["view"] == view]
        # Where each cluster begins, and the last ends. No hand hits those exactly.
        borders = np.append(drawn.groupby("cluster")["position"].min(), len(drawn))
        nearest = (borders[np.abs(borders - end).argmin()] for end in (top, bottom))
        snapped = [
            border if abs(border - end) <= _SNAP * len(drawn) else end
            for border, end in zip(nearest, (top, bottom), strict=True)
        ]
        top, bottom = snapped if snapped[0] < snapped[1] else (top, bottom)
        brushed = drawn[drawn["position"].between(top - 1, bottom, inclusive="neither")]
        if brushed.empty:
            return
        # Rows are drawn in this order, so the ends also take in the rows that a sample left out: those between them,
        # and at a cluster's border those beyond.
        first, last = brushed.iloc[0], brushed.iloc[-1]
        low = 0 if first["position"] in borders else first["rowid"]
        high = np.iinfo(np.int64).max if last["position"] + 1 in borders else last["rowid"]
        place = f"({self._queries.cluster_in(view)}, {self.exploration.rowid})"
        self._select(view, f"{place} BETWEEN ({first['cluster']}, {low}) AND ({last['cluster']}, {high})")

    def _select(self, view: int, condition: str) -> None:
        if view != self._view:
            self._describe(view)
        self.select_rows(f"FROM {self._queries.source} WHERE {condition}", self._rows)
        self._clusters.picked, self._chart.params = None, {"picked": [-1, -1]}
