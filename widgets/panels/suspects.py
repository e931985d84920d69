"""The cells that are likely to be mistakes, and their corrections."""

from collections.abc import Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.facade import literal, quote
from bayesloom.widgets.controls import Choice, as_options, box, button, set_visible
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import count, exact_text
from bayesloom.widgets.views import TableView

_PAGE = 10


def suspects_query(exploration: Exploration) -> str:
    return f"LIST SUSPECTS OF {exploration.quoted_population}"


class SuspectsPanel(Panel):
    """Lists the cells that may be mistakes, ten to a page, and corrects them. It needs no models.

    Attributes
    ----------
    column : widget
        The column whose suspects are listed, or None for all.
    correction : widget
        The text that `accept` writes into the picked cell.
    suspects : DataFrame
        The whole list, of which `frame` is one page.
    """

    place = 65
    title = "Suspects"
    blurb = "Cells that may be mistakes, each judged by a model that never saw its row."
    hint = "Click one to see its row, or to correct it."
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column = Choice()
        self.column.observe(lambda _: self._go_to(0), "value")
        self.correction = ipywidgets.Text(placeholder="(blank)")
        self._table = self.add_view(TableView("suspects"), self._on_row)
        self._row = self.add_view(TableView("suspect_row"))
        self._previous = button("Previous", self.as_click_handler(lambda: self.turn(-1)), icon="chevron-left")
        self._next = button("Next", self.as_click_handler(lambda: self.turn(1)), icon="chevron-right")
        self._accept = button("Accept", self.as_click_handler(self.accept), primary=True, icon="check")
        self._again = button("Look again", self.as_click_handler(self._look_again), icon="refresh")
        self._correcting = box(
            self.make_field("Correct it to", self.correction, False), self._accept, classes="bl-controls"
        )
        # The list outlasts corrections, since making it again takes seconds. This is the revision that it holds for.
        self._listed_at: object = None
        self._position, self._n_corrected = 0, 0
        controls = [self.make_field("In", self.column), self._previous, self._next, self._correcting, self._again]
        return [box(*controls, classes="bl-controls"), self._table, self._row]

    @property
    def suspects(self) -> pd.DataFrame:
        """All the suspects in the chosen column, of which `frame` is one page."""
        column = self.column.value
        return self._all if column is None else self._all[self._all["column"] == column]

    def draw(self) -> None:
        if self._listed_at != self.exploration.revision:
            self._all, self._n_corrected = self.ask(suspects_query(self.exploration)), 0
            self._listed_at = self.exploration.revision
        self.record_bql(suspects_query(self.exploration))
        self.column.offer([("All columns", None), *as_options(self._all["column"].value_counts().index)])
        set_visible(self._again, self._n_corrected > 0)
        self._show_page()

    def turn(self, n_pages: int) -> None:
        """Go to another page of the list.

        Parameters
        ----------
        n_pages : int
            How many pages on, or if negative back.
        """
        self._go_to((self._position // _PAGE + n_pages) * _PAGE)
        self._show_page()

    def accept(self) -> None:
        """Write the text of `correction` into the picked cell, by an UPDATE. With no text, the cell is made blank."""
        exploration, suspect, text = self.exploration, self.suspects.iloc[self._position], self.correction.value
        is_current = self._listed_at == exploration.revision
        change = f"{quote(suspect['column'])} = {literal(text) if text else 'NULL'}"
        self.run_statements(f"UPDATE {exploration.table} SET {change} WHERE {exploration.rowid} = {suspect['row']}")
        # The column's type may have rounded it.
        cell = (
            f"SELECT {quote(suspect['column'])} FROM {exploration.table} WHERE {exploration.rowid} = {suspect['row']}"
        )
        now = exact_text(exploration.query(cell).iloc[0, 0]) or "blank"
        self.add_note(f"In row {suspect['row']}, {suspect['column']} was {suspect['value']}, and is now {now}.")
        self._all, self._n_corrected = self._all.drop(index=suspect.name), self._n_corrected + 1
        self._listed_at = exploration.revision if is_current else None

    def _look_again(self) -> None:
        self._listed_at = None
        self._go_to(0)
        self.draw()

    def _go_to(self, position: int) -> None:
        self._position = position

    def _show_page(self) -> None:
        exploration, suspects = self.exploration, self.suspects
        self._position = max(min(self._position, len(suspects) - 1), 0)
        start = self._position // _PAGE * _PAGE
        self._previous.disabled, self._next.disabled = start == 0, start + _PAGE >= len(suspects)
        set_visible(self._correcting, not suspects.empty)
        if suspects.empty:
            self.add_note("No cell looks like a mistake.")
            self._table.show(None)
            return self._row.show(None)
        page = suspects[start : start + _PAGE]
        page = page.assign(**{name: page[name].map(exact_text) for name in ("value", "expected")})
        if exploration.name_column:
            on_page = f"FROM {exploration.table} WHERE {exploration.has_rowid_in(page['row'])}"
            names = exploration.cached_query(f"SELECT {exploration.rowid_and_name} {on_page}")
            page.insert(1, "name", page["row"].map(names.set_index("row")["name"]))
        likely = f"{(suspects['probability'] >= 0.5).sum():,} of them more likely wrong than right"
        caption = f"{start + 1:,} to {start + len(page):,} of {count(len(suspects), 'suspect')}, {likely}"
        self._table.show(page, caption, picked=self._position - start, meters=["probability"], whole=lambda: suspects)
        # The caption says which are shown.
        self._table.table = self._table.table | {"remark": ""}
        return self._show_row()

    def _show_row(self) -> None:
        exploration, suspect = self.exploration, self.suspects.iloc[self._position]
        self.correction.value = "" if pd.isna(suspect["expected"]) else suspect["expected"]
        row = self.ask(f"SELECT * FROM {exploration.table} WHERE {exploration.rowid} = {suspect['row']}")
        self._row.show(row.set_axis(list(exploration.columns), axis=1), f"Row {suspect['row']}")

    def _on_row(self, row: int) -> None:
        self._position = self._position // _PAGE * _PAGE + row
        self._show_row()
        self.select_row(self.suspects["row"].iloc[self._position])
