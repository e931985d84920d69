"""The rows that the models find least probable, and the cells that make them so."""

from collections.abc import Iterable, Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.store.database import quote
from bayesloom.widgets.charts.basic import bar_chart
from bayesloom.widgets.panels.base import Panel, named, set_options
from bayesloom.widgets.text import cell_text
from bayesloom.widgets.views import ChartView, TableView, box

_RANKED = 25
_MOST_UNSIFTED, _SHORTLISTED = 10_000, 1000
_TYPICAL_ROWS = 60
_MOST_CELLS = 6
# Weighing each cell against the rest of its row takes time quadratic in the columns.
_MOST_CONDITIONS = 100
# A cell is blamed once it is about three times less probable than is usual in its column.
_LEAST_EXCESS = 1.0


class UnusualPanel(Panel):
    title = "Unusual rows"
    blurb = "Rows that fit the rest of the table worst: mistakes, or discoveries."
    hint = "Click one to see why."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column = ipywidgets.Dropdown()
        self._table = self.view(TableView("unusual_rows"), self._on_row)
        self._cells = self.view(TableView("unusual_cells"))
        self._chart = self.view(ChartView("unusual_cells"))
        controls = box(self.field("Unusual in", self.column), classes="bl-controls")
        return [controls, self._table, box(self._cells, self._chart, classes="bl-row")]

    def draw(self) -> None:
        study, names = self.study, list(self.study.variables)
        column = set_options(self.column, [("The whole row", None), *named(names)])
        sample = self._surprisals(self._rough, study.sampled(_TYPICAL_ROWS))
        typical = sample.median().fillna(0)
        score = f"SURPRISAL OF {quote(column)}" if column else self._row_surprise(sample)
        ranked = self.ask(
            f"ESTIMATE {study.identity}, {score} AS surprise\n"
            f"  FROM {study.modelled}{self._shortlist(score)} ORDER BY surprise DESC LIMIT {_RANKED}"
        ).dropna(subset="surprise")
        where = self._among(ranked["row"])
        self._excess = (self._surprisals(study.modelled, where) - typical).loc[ranked["row"]]
        culprits = [column] * len(ranked) if column else list(map(str, self._excess.fillna(-1e9).idxmax(axis=1)))
        found, expected = self._expectations(list(dict.fromkeys(culprits)), where)
        blame = [
            (name, cell_text(found.at[row, name]), cell_text(expected.at[row, name]))
            if column or self._excess[name][row] >= _LEAST_EXCESS
            else ("(no one cell: a rare combination)", "", "")
            for row, name in zip(ranked["row"], culprits, strict=True)
        ]
        details = pd.DataFrame(blame, ranked.index, ["most surprising cell", "holds", "expected"])
        self._table.show(ranked.join(details), "Most unusual first")
        self._explain(0)

    @property
    def _rough(self) -> str:
        """The models that say what is typical, and sift the rows: of a large table's, one is enough."""
        study = self.study
        return study.modelled + (f" USING MODEL {study.fitted_models[0]}" if study.n_rows > _MOST_UNSIFTED else "")

    def _shortlist(self, score: str) -> str:
        """A row that surprises the models together must surprise each of them, so one can sift a large table."""
        study = self.study
        if study.n_rows <= _MOST_UNSIFTED:
            return ""
        sifted = f"ESTIMATE {study.rowid} FROM {self._rough}"
        return self._among(self.ask(f"{sifted} ORDER BY {score} DESC LIMIT {_SHORTLISTED}").iloc[:, 0])

    def _among(self, rowids: Iterable[int]) -> str:
        return f" WHERE {self.study.rowid} IN ({', '.join(map(str, rowids))})"

    def _row_surprise(self, sample: pd.DataFrame) -> str:
        """A blank counts as a typical cell. Otherwise the fullest rows would seem the strangest."""
        study, surprise = self.study, "-(LOG PREDICTIVE PROBABILITY OF (*))"
        wholes = self.ask(f"ESTIMATE {surprise} FROM {self._rough}{study.sampled(_TYPICAL_ROWS)}").iloc[:, 0]
        # Dependent cells' surprisals do not add up to their row's; the difference is shared out among them.
        shared = ((wholes.to_numpy(float) - sample.sum(axis=1)) / sample.count(axis=1)).median()
        typical = (sample.median() + shared).fillna(0)
        blanks = ", ".join(
            f"({quote(name)} IS NULL)::INT * {typical[name]:.3f}" for name in typical.index if study.n_blank[name]
        )
        return surprise + (f" + list_sum([{blanks}])" if blanks else "")

    def _surprisals(self, source: str, where: str) -> pd.DataFrame:
        """Each cell's surprisal by rowid: given the rest of its row or, in a wide table, on its own."""
        study, names = self.study, list(self.study.variables)
        form = "SURPRISAL OF {}" if len(names) <= _MOST_CONDITIONS else "-(LOG PREDICTIVE PROBABILITY OF {})"
        columns = ", ".join(form.format(quote(name)) for name in names)
        cells = self.ask(f"ESTIMATE {study.rowid}, {columns}\n  FROM {source}{where}")
        return cells.iloc[:, 1:].set_axis(names, axis=1).set_axis(cells.iloc[:, 0]).astype(float)

    def _expectations(self, names: list[str], where: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What some cells hold, and what the rest of their rows would predict; both by rowid."""
        study = self.study
        columns = ", ".join(f"{quote(name)}, PREDICT {quote(name)} AS expected_{n}" for n, name in enumerate(names))
        cells = self.ask(f"INFER EXPLICIT {study.rowid}, {columns}\n  FROM {study.modelled}{where}")
        cells = cells.set_axis(cells.iloc[:, 0])
        return cells.iloc[:, 1::2].set_axis(names, axis=1), cells.iloc[:, 2::2].set_axis(names, axis=1)

    def _on_row(self, row: int) -> None:
        self._explain(row)
        self.select(f"{self.study.rowid} = {self._excess.index[row]}")

    def _explain(self, position: int) -> None:
        rowid, excess = self._excess.index[position], self._excess.iloc[position].dropna().nlargest(_MOST_CELLS)
        found, expected = self._expectations(list(excess.index), self._among([rowid]))
        cells = pd.DataFrame(
            {
                "column": excess.index,
                "holds": [cell_text(found[name].iloc[0]) for name in excess.index],
                "expected": [cell_text(expected[name].iloc[0]) for name in excess.index],
                "extra surprise (nats)": excess.to_numpy().clip(0),
            }
        )
        self._cells.show(cells, f"Row {rowid}, cell by cell")
        chart = bar_chart(cells.iloc[:, [0, 3]], "Surprise beyond what is usual in the column", horizontal=True)
        self._chart.show(chart.properties(width=300))
