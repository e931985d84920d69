"""The heatmap, and any one pair's data beside what the models simulate."""

from collections.abc import Sequence
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.facade import literal, quote
from bayesloom.widgets.charts.heatmap import Emphasis, as_pairs, draw_matrix, side_for_labels
from bayesloom.widgets.charts.pairs import pair_chart
from bayesloom.widgets.charts.relations import direct_map, strength_heatmap
from bayesloom.widgets.controls import box
from bayesloom.widgets.exploration import Exploration, quote_list
from bayesloom.widgets.live import forming_dependence
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import count
from bayesloom.widgets.views import ChartView

# Each measure's BQL, its name in the legend, and what it tells.
_MEASURES = {
    "Strength": ("STRENGTH", "strength", "How much two columns tell about each other"),
    "Direct": ("DIRECT STRENGTH", "strength", "What remains when all other columns are known"),
    "Dependence": ("DEPENDENCE PROBABILITY", "probability", "How probable it is that two columns are related at all"),
    "Mutual information": ("MUTUAL INFORMATION USING 200 SAMPLES", "nats", "How much one column tells about another"),
    "Correlation": ("CORRELATION", "r² or V", "From the data alone: r² if either is a number, else Cramér's V"),
}
_ASKED_OF_MODELS = ("Dependence", "Mutual information")
_MOST_FOUND, _MOST_MAPPED = 30, 50
_PAIR_ROWS = 1200
# A heatmap this large leaves room for the pair beside it, where a click can be seen to answer.
_SIDE = 470


def strength_query(exploration: Exploration) -> str:
    population = exploration.quoted_population
    return f'ESTIMATE STRENGTH AS strength, SHARED ROWS AS "rows" FROM PAIRWISE VARIABLES OF {population}'


def direct_queries(exploration: Exploration) -> list[str]:
    """What the map will ask, if it has all the columns."""
    query = f"ESTIMATE DIRECT STRENGTH FROM PAIRWISE VARIABLES OF {exploration.quoted_population}"
    return [query] if len(exploration.variables) <= _MOST_MAPPED else []


class DependencePanel(Panel):
    """Shows how each two columns are related, and any one pair's data beside what the models simulate.

    Attributes
    ----------
    measure : widget
        "Strength", "Direct", "Dependence", "Mutual information" or "Correlation". The third and fourth need models.
    search : widget
        Part of a name. The columns that have it are drawn with those most related to them, up to 30 in all.
    """

    place = 30
    title = "Dependence"
    blurb = "Which columns tell about each other. The deeper a cell's blue, or the thicker an arc, the more."
    hint = "Click a cell or an arc to see that pair."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.measure = ipywidgets.ToggleButtons(options=list(_MEASURES))
        self.search = ipywidgets.Text(placeholder="Part of a name, then Enter", continuous_update=False)
        self._heatmap = self.add_view(ChartView("dependence"), self._on_pick)
        self._pair = self.add_view(ChartView("pair"))
        # The pair that the user has asked for. Until then, the strongest by the measure is drawn.
        self._picked: list[str] = []
        controls = [self.make_field("Measure", self.measure), self.make_field("Find a column", self.search)]
        return [box(*controls, classes="bl-controls"), box(self._heatmap, self._pair, classes="bl-beside")]

    def show_pair(self, x: str, y: str) -> None:
        """Draw the rows that have both columns, beside as many that the models make up, if there are models yet.

        Parameters
        ----------
        x, y : str
            The names of two modelled columns.
        """
        self._picked = [x, y]
        self._draw_pair(x, y)

    def _draw_pair(self, x: str, y: str) -> None:
        exploration, pair = self.exploration, quote_list([x, y])
        whole_rows = f"FROM {exploration.table} WHERE {quote(x)} IS NOT NULL AND {quote(y)} IS NOT NULL"
        n_rows = self.ask(f"SELECT count(*) {whole_rows}").to_numpy().item()
        data = self.ask(f"SELECT {pair} {whole_rows} ORDER BY hash({exploration.rowid}) LIMIT {_PAIR_ROWS}")
        drawn = count(len(data), "row") if len(data) == n_rows else f"{len(data):,} of {n_rows:,} rows"
        sources = {f"In the data ({drawn})": data}
        if exploration.models.answering:
            simulate = f"SIMULATE {pair} FROM {exploration.model_source} LIMIT {max(len(data), 200)}"
            sources["Simulated by the models"] = self.ask(simulate).dropna()
        if not (parts := [rows for rows in sources.values() if len(rows)]):
            return self._pair.show(None)
        both = exploration.with_chart_dtypes(pd.concat(parts, ignore_index=True))
        names = np.repeat(list(sources), [len(rows) for rows in sources.values()])
        both.insert(2, "source", pd.Series(pd.Categorical(names, list(sources))), allow_duplicates=True)
        return self._pair.show(pair_chart(both, "No row has both of these" * data.empty, columns=1))

    @property
    def needs_models(self) -> bool:  # type: ignore[override]
        return self.measure.value in _ASKED_OF_MODELS

    def draw(self) -> None:
        measure, self._strengths = self.measure.value, self.ask(strength_query(self.exploration))
        expression, unit, title = _MEASURES[measure]
        found, names, remark = self._choose_columns(_MOST_MAPPED if measure == "Direct" else None)
        if measure == "Strength":
            pairs = _pairs_among(names, self._strengths.iloc[:, -4:])
            self._heatmap.show(strength_heatmap(pairs, title, side_for_labels(len(names), _SIDE), found, remark))
        else:
            source = self.exploration.model_source if self.needs_models else self.exploration.quoted_population
            # A column's information about itself would dwarf the rest.
            conditions = ["name0 <> name1"] * (unit == "nats")
            if remark:
                conditions += [f"{side} IN ({', '.join(map(literal, names))})" for side in ("name0", "name1")]
            where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
            pairs = self.ask(f"ESTIMATE {expression} AS {quote(unit)} FROM PAIRWISE VARIABLES OF {source}{where}")
            pairs = pairs.iloc[:, -3:]
            if measure == "Direct":
                self._heatmap.show(direct_map(pairs, title, found, remark))
            else:
                self._show_heatmap(pairs, found, remark)
        others = pairs[pairs["name0"] != pairs["name1"]].dropna()
        if found:
            others = others[others["name0"] == found[0]]
        if self._picked and set(self._picked) <= set(names) and (not found or set(found) & set(self._picked)):
            self._draw_pair(*self._picked)
        elif len(others):
            # Of pairs that are about as strong, two numbers make the clearest picture.
            numbers = [name for name, variable in self.exploration.variables.items() if variable.labels is None]
            n_numbers = others[["name0", "name1"]].isin(numbers).sum(axis=1)
            self._draw_pair(*others.iloc[int((others[unit] * (1 + 0.1 * n_numbers)).argmax())].iloc[:2])
        else:
            self._pair.show(None)

    def show_progress(self) -> None:
        super().show_progress()
        if (job := self.exploration.job) and self.measure.value == "Dependence":
            self.throttle.draw(lambda: self._show_forming(forming_dependence(job)))

    def _show_forming(self, pairs: pd.DataFrame | None) -> None:
        if pairs is not None and not self.search.value.strip():
            self._show_heatmap(pairs, [], "")
            self.reveal()

    def _show_heatmap(self, pairs: pd.DataFrame, found: Sequence[str], remark: str) -> None:
        size, title = side_for_labels(pairs["name0"].nunique(), _SIDE), _MEASURES[self.measure.value][2]
        self._heatmap.show(draw_matrix(as_pairs(pairs), title, size, True, Emphasis(found, remark)).with_frame(pairs))

    def _choose_columns(self, most: int | None) -> tuple[list[str], list[str], str]:
        """The columns whose names hold the text searched for; all those to draw; and a remark if those are not all."""
        pairs, names, text = self._strengths, list(self.exploration.variables), self.search.value.strip()
        if not text:
            if most is None or len(names) <= most:
                return [], names, ""
            kept = pairs.groupby("name0")["strength"].sum().nlargest(_MOST_FOUND).index.tolist()
            return [], kept, f"The {len(kept)} best connected of {len(names):,} columns; search for others"
        found = [name for name in names if text.lower() == name.lower()]
        if not (found := found or [name for name in names if text.lower() in name.lower()]):
            raise Error(f"No column's name contains {text!r}.{suggest(text, names)}")
        # Many matches leave half of the room to their relations.
        found, n_found = sorted(found, key=len)[: _MOST_FOUND // 2], len(found)
        nearness = pairs[pairs["name0"].isin(found)].groupby("name1")["strength"].max().drop(index=found)
        nearest = nearness[nearness > 0].nlargest(_MOST_FOUND - len(found)).index.tolist()
        matched = f"{len(found)} of {n_found} matches" if len(found) < n_found else "What was found"
        remark = f"{matched}, and the {len(nearest)} most related of the other {count(len(nearness), 'column')}"
        return found, [*found, *nearest], remark

    def _on_pick(self, datum: dict[str, Any], x: str | None, **_: Any) -> None:
        column, row = datum.get("column", x), datum.get("row")
        if column and row and column != row:
            self.show_pair(column, row)


def _pairs_among(names: Sequence[str], pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs[pairs["name0"].isin(names) & pairs["name1"].isin(names)]
