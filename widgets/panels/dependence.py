"""The heatmap, and any one pair's data beside what the models simulate."""

from collections.abc import Sequence
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts.heatmap import LABEL_ROOM, heatmap
from bayesloom.widgets.charts.pairs import pair_chart
from bayesloom.widgets.controls import box
from bayesloom.widgets.live import forming_dependence
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.study import listed
from bayesloom.widgets.text import count
from bayesloom.widgets.views import ChartView

# Each measure's BQL, its name in the legend, and what it tells.
_MEASURES = {
    "Dependence": ("DEPENDENCE PROBABILITY", "probability", "How probable it is that two columns are related at all"),
    "Mutual information": ("MUTUAL INFORMATION USING 200 SAMPLES", "nats", "How much one column tells about another"),
    "Correlation": ("CORRELATION", "r² or V", "From the data alone: r² if either is a number, else Cramér's V"),
}
_MOST_FOUND = 30
_PAIR_ROWS = 1200
# A heatmap this large leaves room for the pair beside it, where a click can be seen to answer.
_SIDE = 470


class DependencePanel(Panel):
    place = 30
    title = "Dependence"
    blurb = "Blue blocks are groups of columns that depend on each other."
    hint = "Click a cell to see that pair."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.measure = ipywidgets.ToggleButtons(options=list(_MEASURES))
        self.search = ipywidgets.Text(placeholder="Part of a name, then Enter", continuous_update=False)
        self._heatmap = self.view(ChartView("dependence"), self._on_pick)
        self._pair = self.view(ChartView("pair"))
        self._picked: list[str] = []
        controls = [self.field("Measure", self.measure), self.field("Find a column", self.search)]
        return [box(*controls, classes="bl-controls"), box(self._heatmap, self._pair, classes="bl-beside")]

    def show_pair(self, x: str, y: str) -> None:
        """Draw the rows that have both columns, beside as many that the models make up, if there are models yet."""
        study, self._picked = self.study, [x, y]
        pair, is_whole = listed(self._picked), f"{quote(x)} IS NOT NULL AND {quote(y)} IS NOT NULL"
        n_rows = self.ask(f"SELECT count(*) FROM {study.table} WHERE {is_whole}").to_numpy().item()
        data = self.ask(
            f"SELECT {pair} FROM {study.table} WHERE {is_whole} ORDER BY hash({study.rowid}) LIMIT {_PAIR_ROWS}"
        )
        drawn = count(len(data), "row") if len(data) == n_rows else f"{len(data):,} of {n_rows:,} rows"
        sources = {f"In the data ({drawn})": data}
        if study.fitted_models:
            simulate = f"SIMULATE {pair} FROM {study.modelled} LIMIT {max(len(data), 200)}"
            sources["Simulated by the models"] = self.ask(simulate).dropna()
        if not (parts := [rows for rows in sources.values() if len(rows)]):
            return self._pair.show(None)
        both = study.for_drawing(pd.concat(parts, ignore_index=True))
        names = np.repeat(list(sources), [len(rows) for rows in sources.values()])
        both.insert(2, "source", pd.Series(pd.Categorical(names, list(sources))), allow_duplicates=True)
        return self._pair.show(pair_chart(both, "No row has both of these" * data.empty, columns=1))

    def draw(self) -> None:
        expression, unit, _ = _MEASURES[self.measure.value]
        # A column's information about itself would dwarf the rest.
        where = " WHERE name0 <> name1" if unit == "nats" else ""
        pairs = self.ask(
            f"ESTIMATE {expression} AS {quote(unit)} FROM PAIRWISE VARIABLES OF {self.study.modelled}{where}"
        )
        pairs = self._show_heatmap(pairs.iloc[:, -3:])
        others = pairs[pairs["name0"] != pairs["name1"]].dropna()
        if self._picked and set(self._picked) <= set(pairs["name0"]):
            self.show_pair(*self._picked)
        elif len(others):
            # Of equally strong pairs, two numbers make the clearest picture.
            numbers = [name for name, variable in self.study.variables.items() if variable.labels is None]
            n_numbers = others[["name0", "name1"]].isin(numbers).sum(axis=1)
            self.show_pair(*others.iloc[int((others[unit] + 1e-9 * n_numbers).argmax())].iloc[:2])
        else:
            self._pair.show(None)

    def show_progress(self) -> None:
        super().show_progress()
        if (job := self.study.job) and self.measure.value == "Dependence":
            self.pace.draw(lambda: self._show_forming(forming_dependence(job)))

    def _show_forming(self, pairs: pd.DataFrame | None) -> None:
        if pairs is not None:
            self._show_heatmap(pairs)
            self.reveal()

    def _show_heatmap(self, pairs: pd.DataFrame) -> pd.DataFrame:
        if text := self.search.value.strip():
            pairs = _around(text, pairs)
        n_names = pairs["name0"].nunique()
        # The heatmap grows if every name can then have its label.
        size = max(_SIDE, LABEL_ROOM * n_names) if n_names < 100 else _SIDE
        self._heatmap.show(heatmap(pairs, _MEASURES[self.measure.value][2], size=size))
        return pairs

    def _on_pick(self, datum: dict[str, Any], x: str | None, **_: Any) -> None:
        column, row = datum.get("column", x), datum.get("row")
        if column and row and column != row:
            self.show_pair(column, row)


def _around(text: str, pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs among the columns whose names hold the text, and those most related to them."""
    names = pairs["name0"].unique()
    found = [name for name in names if text.lower() in name.lower()]
    if not found:
        raise Error(f"No column's name contains {text!r}.{suggest(text, names)}")
    strengths = pairs[pairs["name0"].isin(found)].groupby("name1")[pairs.columns[-1]].max()
    kept = list(dict.fromkeys([*found, *strengths[strengths > 0].sort_values(ascending=False).index]))
    kept = kept[: max(_MOST_FOUND, len(found))]
    return pairs[pairs["name0"].isin(kept) & pairs["name1"].isin(kept)]
