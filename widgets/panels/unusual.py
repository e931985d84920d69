"""The rows that fit the rest of the table worst, and the cells that make them so."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import ipywidgets
import pandas as pd

from bayesloom.engine.facade import quote
from bayesloom.widgets.controls import Choice, as_options, box
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import cell_text
from bayesloom.widgets.views import TableView

_RANKED, _MOST_CELLS = 20, 6


class _ExplainedCell(NamedTuple):
    column: str
    holds: str
    expected: str


class UnusualPanel(Panel):
    """Ranks the rows that fit the rest of the table worst, and shows the cells that make them so.

    Attributes
    ----------
    column : widget
        The column by which rows are judged, or None for the whole row.
    """

    place = 70
    title = "Unusual rows"
    blurb = "Rows that fit the rest of the table worst: mistakes, or discoveries."
    hint = "Click one to see why."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column = Choice()
        self._table = self.add_view(TableView("unusual_rows"), self._on_row)
        self._cells = self.add_view(TableView("unusual_cells"))
        controls = box(self.make_field("Unusual in", self.column), classes="bl-controls")
        return [controls, box(self._table, self._cells, classes="bl-row")]

    def draw(self) -> None:
        exploration, names = self.exploration, list(self.exploration.variables)
        column = self.column.offer([("The whole row", None), *as_options(names)])
        ranked = self.ask(
            f"ESTIMATE {exploration.rowid_and_name}, ODDNESS{f' OF {quote(column)}' if column else ''} AS surprise\n"
            f"  FROM {exploration.model_source} ORDER BY surprise DESC LIMIT {_RANKED}"
        ).dropna(subset="surprise")
        if ranked.empty:
            self._table.show(None)
            return self._cells.show(None)
        each = ", ".join(f"ODDNESS OF {quote(name)}" for name in names)
        cells = self.ask(
            f"ESTIMATE {exploration.rowid}, {each}\n"
            f"  FROM {exploration.model_source} WHERE {exploration.has_rowid_in(ranked['row'])}"
        )
        self._oddness = pd.DataFrame(cells.iloc[:, 1:].to_numpy(float), cells.iloc[:, 0], names).loc[ranked["row"]]
        oddest = self._look_up({rowid: [column or str(own.idxmax())] for rowid, own in self._oddness.iterrows()})
        blamed = pd.DataFrame([cell for [cell] in oddest], ranked.index, ["oddest cell", "holds", "expected"])
        self._table.show(ranked.join(blamed), "Most unusual first", bars=["surprise"], picked=0)
        return self._explain(0)

    def _look_up(self, wanted: dict[Any, list[str]]) -> list[list[_ExplainedCell]]:
        """For each rowid, what those cells hold and what the rest of the row predicts."""
        exploration, variables = self.exploration, self.exploration.variables
        names = list(dict.fromkeys(name for names in wanted.values() for name in names))
        # The cell and its prediction; for a number, also the two ends of its interval.
        widths = [4 if variables[name].labels is None else 2 for name in names]
        columns = "".join(
            f", {quote(name)}, PREDICT {quote(name)} AS expected_{number}{' INTERVAL 0.9' if width == 4 else ''}"
            for number, (name, width) in enumerate(zip(names, widths, strict=True))
        )
        found = self.ask(
            f"INFER EXPLICIT {exploration.rowid}{columns}\n"
            f"  FROM {exploration.model_source} WHERE {exploration.has_rowid_in(wanted)}"
        )
        spans = dict(zip(names, itertools.pairwise(itertools.accumulate([1, *widths])), strict=True))
        rows = {row[0]: row for row in found.itertuples(index=False, name=None)}
        return [[_cell(name, *rows[rowid][slice(*spans[name])]) for name in names] for rowid, names in wanted.items()]

    def _on_row(self, row: int) -> None:
        self._explain(row)
        self.select_row(self._oddness.index[row])

    def _explain(self, position: int) -> None:
        rowid, oddness = self._oddness.index[position], self._oddness.iloc[position].dropna().nlargest(_MOST_CELLS)
        [cells] = self._look_up({rowid: list(oddness.index)})
        shown = pd.DataFrame(cells).assign(surprise=oddness.to_numpy())
        self._cells.show(shown, f"Row {rowid}, cell by cell", bars=["surprise"])


def _cell(name: str, holds: Any, expected: Any, low: Any = None, high: Any = None) -> _ExplainedCell:
    """A cell beside what was expected there, which for a number is its 90% interval."""
    has_range = not pd.isna(low) and low != high
    return _ExplainedCell(
        name, cell_text(holds), f"{cell_text(low)} to {cell_text(high)}" if has_range else cell_text(expected)
    )
