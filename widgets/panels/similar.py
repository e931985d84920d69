"""The rows most like a given one."""

from collections.abc import Sequence

import ipywidgets
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.facade import quote
from bayesloom.widgets.charts.axes import as_floats, is_continuous
from bayesloom.widgets.controls import Choice, as_options, box, set_visible
from bayesloom.widgets.exploration import quote_list
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.partitions import ClusterQueries
from bayesloom.widgets.text import abridged_list, cell_text, percent
from bayesloom.widgets.views import TableView

_RANKED = 15
_MOST_NAMED_ROWS = 2000
# Two numbers are alike if no more than this share of the column lies between them.
_NEAR = 0.1


class SimilarPanel(Panel):
    """Ranks the rows by how often the models cluster them with a given one.

    Attributes
    ----------
    rowid : widget
        That row's number, from 1. It follows a row that is picked in another panel.
    context : widget
        The column with regard to which rows are alike, or None for all.
    """

    place = 80
    title = "Similar rows"
    blurb = "Rows that the models put in the same clusters as yours."
    hint = "A row picked in another panel is looked up here."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.rowid = ipywidgets.IntText(1)
        self.context = Choice()
        self._names = Choice()
        self._names.observe(lambda change: self._choose_row(change.new), "value")
        self._table = self.add_view(TableView("similar_rows"), self._on_row)
        self._cells = self.add_view(TableView("side_by_side"))
        self._followed: list[int] = []
        self._controls = [self.make_field("Row", self.rowid), self.make_field("Name", self._names, False)]
        controls = box(*self._controls, self.make_field("Alike with regard to", self.context), classes="bl-controls")
        return [controls, box(self._table, self._cells, classes="bl-row")]

    def update(self) -> None:
        if len(picked := self.exploration.selected_rowids) == 1 and picked is not self._followed:
            self._followed, self.rowid.value = picked, picked[0]
        super().update()

    def draw(self) -> None:
        exploration, rowid = self.exploration, self.rowid.value
        context = self.context.offer([("Everything", None), *as_options(exploration.variables)])
        self._offer_names()
        anchor = self.ask(f"SELECT * FROM {exploration.table} WHERE {exploration.rowid} = {rowid}")
        if anchor.empty:
            raise Error(f"The table has no row {rowid}. Rows are numbered from 1.")
        regard = f" IN THE CONTEXT OF {quote(context)}" if context else ""
        similarity = f"SIMILARITY TO ({exploration.rowid} = {rowid}){regard}"
        distance = f"ROW DISTANCE TO ({exploration.rowid} = {rowid}){self._context_clause(context)}"
        ranked = self.ask(
            f"ESTIMATE {exploration.rowid_and_name}, {similarity} AS similarity, {distance} AS distance,\n"
            f"  avg({similarity}) OVER () AS usual, count(*) OVER (PARTITION BY {similarity}) AS n_tied\n"
            f"  FROM {exploration.model_source}\n"
            f"  ORDER BY {exploration.rowid} <> {rowid}, similarity DESC, distance, 1 LIMIT {_RANKED + 1}"
        )
        usual, n_tied = ranked.pop("usual").fillna(0).iloc[0], ranked.pop("n_tied").iloc[min(1, len(ranked) - 1)]
        top = ranked["similarity"].fillna(0).iloc[min(1, len(ranked) - 1)]
        n_tied -= top == ranked["similarity"].iloc[0]
        ties = f"; {n_tied:,} tie at {percent(top)}, nearest first" * int(n_tied > 1)
        rows = self.ask(
            f"SELECT {exploration.rowid}, * FROM {exploration.table} WHERE {exploration.has_rowid_in(ranked['row'])}"
        )
        rows = rows.iloc[:, 1:].set_axis(rows.iloc[:, 0]).set_axis(list(exploration.columns), axis=1)
        self._rows = rows.loc[ranked["row"], list(exploration.variables)]
        self._gaps = self._measure_gaps()
        alike = [abridged_list(list(gaps.index[gaps <= _NEAR]), 2) for _, gaps in self._gaps.iterrows()]
        self._table.show(
            ranked.assign(**{"alike in": ["(this is your row)", *alike[1:]]}),
            f"The average row has {percent(usual)}{ties}",
            picked=min(1, len(ranked) - 1),
            meters=["similarity"],
        )
        self._show_beside(min(1, len(ranked) - 1))

    def _context_clause(self, context: str | None) -> str:
        """BQL's words for the columns that the models group with the chosen one."""
        if context is None:
            return ""
        views = ClusterQueries(self.exploration, self.ask, None).members.values()
        return f" IN THE CONTEXT OF ({quote_list(next(names for names in views if context in names))})"

    def _offer_names(self) -> None:
        exploration = self.exploration
        is_offered = exploration.name_column is not None and exploration.n_rows <= _MOST_NAMED_ROWS
        set_visible(self._controls[1], is_offered)
        if is_offered:
            rowid = self.rowid.value
            rows = exploration.cached_query(
                f'SELECT {exploration.rowid_and_name} FROM {exploration.table} ORDER BY "name"'
            )
            self._names.offer(list(zip(map(cell_text, rows["name"]), rows["row"], strict=True)))
            self._names.value = rowid if rowid in rows["row"].to_numpy() else None

    def _choose_row(self, rowid: int) -> None:
        if not self.is_acting:
            self.rowid.value = rowid

    def _measure_gaps(self) -> pd.DataFrame:
        """How far each cell is from the first row's, from 0 to 1; what is rarest about that row comes first."""
        exploration, gaps, rarities = self.exploration, {}, {}
        sample = exploration.sample.iloc[:: len(exploration.sample) // 2000 + 1]
        for name, variable in exploration.variables.items():
            column, known = variable.parsed(self._rows[name]), variable.parsed(sample[name].dropna())
            rarities[name] = 1 - known.isin(column.iloc[:1]).mean()
            gap = 1.0 * ~column.isin(column.iloc[:1])
            if variable.support is not None and is_continuous(column):
                ranks = np.searchsorted(np.sort(as_floats(known)), as_floats(column)) / max(len(known), 1)
                gap[:] = np.abs(ranks - ranks[0])
                rarities[name] *= 2 * abs(ranks[0] - 0.5)
            gaps[name] = gap.where(column.notna() & pd.notna(column.iloc[0]))
        return pd.DataFrame(gaps)[pd.Series(rarities).sort_values(ascending=False).index]

    def _show_beside(self, position: int) -> None:
        gaps, (own, other) = self._gaps.iloc[position].dropna(), self._rows.index[[0, position]]
        cells = {
            "column": gaps.index,
            f"row {own}": [cell_text(self._rows[name].iloc[0]) for name in gaps.index],
            f"row {other}": [cell_text(self._rows[name].iloc[position]) for name in gaps.index],
            "alike": 1 - gaps.to_numpy(),
        }
        self._cells.show(pd.DataFrame(cells), "Side by side", meters=["alike"])

    def _on_row(self, row: int) -> None:
        self._show_beside(row)
        self.select_row(self._rows.index[row])
        self._followed = self.exploration.selected_rowids
