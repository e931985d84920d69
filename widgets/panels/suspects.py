"""The cells that are likely to be mistakes, and their corrections."""

from collections.abc import Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.store.quoting import literal, quote
from bayesloom.widgets.controls import Choice, box, button, named, set_visible
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.study import Study
from bayesloom.widgets.text import count, exact_text
from bayesloom.widgets.views import TableView

_PAGE = 10


def suspects_query(study: Study) -> str:
    return f"LIST SUSPECTS OF {quote(study.population.name)}"


class SuspectsPanel(Panel):
    place = 65
    title = "Suspects"
    blurb = "Cells that may be mistakes, each judged by a model that never saw its row."
    hint = "Click one to see its row, or to correct it."
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column = Choice()
        self.column.observe(lambda _: self._go_to(0), "value")
        self.correction = ipywidgets.Text(placeholder="(blank)")
        self._table = self.view(TableView("suspects"), self._on_row)
        self._row = self.view(TableView("suspect_row"))
        self._previous = button("Previous", self.action(lambda: self.turn(-1)), icon="chevron-left")
        self._next = button("Next", self.action(lambda: self.turn(1)), icon="chevron-right")
        self._accept = button("Accept", self.action(self.accept), primary=True, icon="check")
        self._again = button("Look again", self.action(self._look_again), icon="refresh")
        self._correcting = box(self.field("Correct it to", self.correction, False), self._accept, classes="bl-controls")
        # The list outlasts corrections, since making it again takes seconds. This is the revision that it holds for.
        self._listed_at: object = None
        self._position, self._n_corrected = 0, 0
        controls = [self.field("In", self.column), self._previous, self._next, self._correcting, self._again]
        return [box(*controls, classes="bl-controls"), self._table, self._row]

    @property
    def suspects(self) -> pd.DataFrame:
        """All of those in the chosen column, of which `frame` is one page."""
        column = self.column.value
        return self._all if column is None else self._all[self._all["column"] == column]

    def draw(self) -> None:
        if self._listed_at != self.study.revision:
            self._all, self._n_corrected = self.ask(suspects_query(self.study)), 0
            self._listed_at = self.study.revision
        self.record(suspects_query(self.study))
        self.column.offer([("All columns", None), *named(self._all["column"].value_counts().index)])
        set_visible(self._again, self._n_corrected > 0)
        self._show_page()

    def turn(self, n_pages: int) -> None:
        self._go_to((self._position // _PAGE + n_pages) * _PAGE)
        self._show_page()

    def accept(self) -> None:
        """Write the text of `correction` into the picked cell. With none, the cell is made blank."""
        study, suspect, text = self.study, self.suspects.iloc[self._position], self.correction.value
        is_current = self._listed_at == study.revision
        change = f"{quote(suspect['column'])} = {literal(text) if text else 'NULL'}"
        self.run(f"UPDATE {study.table} SET {change} WHERE {study.rowid} = {suspect['row']}")
        # The column's type may have rounded it.
        cell = f"SELECT {quote(suspect['column'])} FROM {study.table} WHERE {study.rowid} = {suspect['row']}"
        now = exact_text(study.query(cell).iloc[0, 0]) or "blank"
        self.note(f"In row {suspect['row']}, {suspect['column']} was {suspect['value']}, and is now {now}.")
        self._all, self._n_corrected = self._all.drop(index=suspect.name), self._n_corrected + 1
        self._listed_at = study.revision if is_current else None

    def _look_again(self) -> None:
        self._listed_at = None
        self._go_to(0)
        self.draw()

    def _go_to(self, position: int) -> None:
        self._position = position

    def _show_page(self) -> None:
        study, suspects = self.study, self.suspects
        self._position = max(min(self._position, len(suspects) - 1), 0)
        start = self._position // _PAGE * _PAGE
        self._previous.disabled, self._next.disabled = start == 0, start + _PAGE >= len(suspects)
        set_visible(self._correcting, not suspects.empty)
        if suspects.empty:
            self.note("No cell looks like a mistake.")
            self._table.show(None)
            return self._row.show(None)
        page = suspects[start : start + _PAGE]
        page = page.assign(**{name: page[name].map(exact_text) for name in ("value", "expected")})
        if study.name_column:
            rowids = ", ".join(map(str, page["row"]))
            names = study.ask(f"SELECT {study.identity} FROM {study.table} WHERE {study.rowid} IN ({rowids})")
            page.insert(1, "name", page["row"].map(names.set_index("row")["name"]))
        likely = f"{(suspects['probability'] >= 0.5).sum():,} of them more likely wrong than right"
        caption = f"{start + 1:,} to {start + len(page):,} of {count(len(suspects), 'suspect')}, {likely}"
        self._table.show(page, caption, picked=self._position - start, meters=["probability"], whole=lambda: suspects)
        # The caption says which are shown.
        self._table.table = self._table.table | {"remark": ""}
        return self._show_row()

    def _show_row(self) -> None:
        study, suspect = self.study, self.suspects.iloc[self._position]
        self.correction.value = "" if pd.isna(suspect["expected"]) else suspect["expected"]
        row = self.ask(f"SELECT * FROM {study.table} WHERE {study.rowid} = {suspect['row']}")
        self._row.show(row.set_axis(list(study.columns), axis=1), f"Row {suspect['row']}")

    def _on_row(self, row: int) -> None:
        self._position = self._position // _PAGE * _PAGE + row
        self._show_row()
        self.select_row(self.suspects["row"].iloc[self._position])
