"""The rows that the models find least probable, and the cells that make them so."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import ipywidgets
import numpy as np
import pandas as pd

from bayesloom.engine.store.quoting import literal, quote
from bayesloom.widgets.charts.axes import is_number
from bayesloom.widgets.controls import Choice, box, named
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import cell_text
from bayesloom.widgets.views import TableView

_RANKED = 20
_MOST_UNSIFTED, _SHORTLISTED = 10_000, 500
_TYPICAL_ROWS = 200
_MOST_CELLS, _MOST_SUSPECTS = 6, 3
# A cell is suspected once it is about three times less probable than is usual in its column.
_LEAST_EXCESS = 1.0
# A number that fills this share of its column is a spike.
_LEAST_SPIKE = 0.2
_WHOLE_ROW = "-(LOG PREDICTIVE PROBABILITY OF (*))"


class _Cell(NamedTuple):
    column: str
    holds: str
    expected: str
    is_as_expected: bool


class _Spike(NamedTuple):
    value: float
    # Of a cell being on it.
    odds: float
    # The median of the other values.
    middle: float


class UnusualPanel(Panel):
    place = 70
    title = "Unusual rows"
    blurb = "Rows that fit the rest of the table worst: mistakes, or discoveries."
    hint = "Click one to see why."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column = Choice()
        self._table = self.view(TableView("unusual_rows"), self._on_row)
        self._cells = self.view(TableView("unusual_cells"))
        controls = box(self.field("Unusual in", self.column), classes="bl-controls")
        return [controls, box(self._table, self._cells, classes="bl-row")]

    def draw(self) -> None:
        study = self.study
        column = self.column.offer([("The whole row", None), *named(study.variables)])
        self._discounts = self._spike_discounts()
        sample = self._surprisals(self._rough, study.sampled(_TYPICAL_ROWS))
        typical = sample.median().fillna(0)
        excesses = {
            name: f"{self._surprisal(name)} {-usual:+.3f}" for name, usual in zip(study.variables, typical, strict=True)
        }
        score = excesses[column] if column else f"list_sum([{', '.join(excesses.values())}])"
        where = self._shortlist(score if column else self._joint_surprise(sample)) if self._is_large else ""
        ranked = self.ask(
            f"ESTIMATE {study.identity}, {score} AS surprise\n"
            f"  FROM {study.modelled}{where} ORDER BY surprise DESC LIMIT {_RANKED}"
        ).dropna(subset="surprise")
        self._excess = (self._surprisals(study.modelled, self._among(ranked["row"])) - typical).loc[ranked["row"]]
        blamed = pd.DataFrame(
            [cell[:3] for cell in self._culprits(column)], ranked.index, ["oddest cell", "holds", "expected"]
        )
        self._table.show(ranked.join(blamed), "Most unusual first", bars=["surprise"], picked=0)
        self._explain(0)

    @property
    def _is_large(self) -> bool:
        return self.study.n_rows > _MOST_UNSIFTED

    @property
    def _rough(self) -> str:
        """The models that say what is typical, and sift the rows: of a large table's, one is enough."""
        study = self.study
        return study.modelled + (f" USING MODEL {study.fitted_models[0]}" if self._is_large else "")

    def _shortlist(self, score: str) -> str:
        """A WHERE clause for the rows that one model finds the most surprising."""
        sifted = f"ESTIMATE {self.study.rowid} FROM {self._rough}"
        return self._among(self.ask(f"{sifted} ORDER BY {score} DESC LIMIT {_SHORTLISTED}").iloc[:, 0])

    def _among(self, rowids: Iterable[int]) -> str:
        return f" WHERE {self.study.rowid} IN ({', '.join(map(str, rowids))})"

    def _spike_discounts(self) -> dict[str, str]:
        """For each column with a spike, such as many zeros, the BQL for what to take off a cell's surprisal.

        Any one value off the spike is improbable, and more so in cents than in dollars. With the discount, a middling
        one is only as surprising as leaving the spike at all.
        """
        study = self.study
        numbers = {name: study.sample[name] for name, variable in study.variables.items() if variable.labels is None}
        spikes = {name: spike for name, column in numbers.items() if (spike := _spike(column))}
        if not spikes:
            return {}
        densities = ", ".join(
            f"LOG PROBABILITY DENSITY OF {quote(name)} = ({literal(value)})"
            for name, spike in spikes.items()
            for value in (spike.value, spike.middle)
        )
        at_spike, at_middle = self.ask(f"ESTIMATE {densities}\n  BY {self._rough}").to_numpy(float).reshape(-1, 2).T
        return {
            name: f"({quote(name)} <> {literal(spike.value)})::INT * {drop - np.log(spike.odds):.3f}"
            for (name, spike), drop in zip(spikes.items(), at_spike - at_middle, strict=True)
            if np.isfinite(drop)
        }

    def _surprisal(self, name: str) -> str:
        return f"SURPRISAL OF {quote(name)}" + (f" - {self._discounts[name]}" if name in self._discounts else "")

    def _surprisals(self, source: str, where: str) -> pd.DataFrame:
        """Each cell's surprisal given the rest of its row, by rowid; NaN for a blank."""
        names = list(self.study.variables)
        cells = self.ask(
            f"ESTIMATE {self.study.rowid}, {', '.join(map(self._surprisal, names))}\n  FROM {source}{where}"
        )
        return pd.DataFrame(cells.iloc[:, 1:].to_numpy(float), cells.iloc[:, 0], names)

    def _joint_surprise(self, sample: pd.DataFrame) -> str:
        """Quicker than cell by cell. A blank counts as a typical cell, or the fullest rows would seem the strangest."""
        study, surprise = self.study, _WHOLE_ROW + _sum("-", self._discounts.values())
        wholes = self.ask(f"ESTIMATE {surprise} FROM {self._rough}{study.sampled(_TYPICAL_ROWS)}").iloc[:, 0]
        # Dependent cells' surprisals do not add up to their row's; the difference is shared out among them.
        shared = ((wholes.to_numpy(float) - sample.sum(axis=1)) / sample.count(axis=1)).median()
        typical, n_blank = (sample.median() + shared).fillna(0), study.n_blank
        blanks = (f"({quote(name)} IS NULL)::INT * {typical[name]:.3f}" for name in typical.index if n_blank[name])
        return surprise + _sum("+", blanks)

    def _culprits(self, column: str | None) -> list[_Cell]:
        """Each ranked row's cell in `column`; or else its most surprising one that is not as expected."""
        suspects = {
            rowid: [column] if column else list(excess[excess >= _LEAST_EXCESS].nlargest(_MOST_SUSPECTS).index)
            for rowid, excess in self._excess.iterrows()
        }
        cells, nobody = self._look_up(suspects), _Cell("(a rare combination)", "", "", False)
        return [next((cell for cell in row if column or not cell.is_as_expected), nobody) for row in cells]

    def _look_up(self, wanted: dict[Any, list[str]]) -> list[list[_Cell]]:
        """For each rowid, what those cells hold and what the rest of the row predicts."""
        study, variables = self.study, self.study.variables
        names = list(dict.fromkeys(name for names in wanted.values() for name in names))
        # The cell and its prediction; for a number, also the two ends of its interval.
        widths = [4 if variables[name].labels is None else 2 for name in names]
        columns = "".join(
            f", {quote(name)}, PREDICT {quote(name)} AS expected_{number}{' INTERVAL 0.9' if width == 4 else ''}"
            for number, (name, width) in enumerate(zip(names, widths, strict=True))
        )
        found = self.ask(f"INFER EXPLICIT {study.rowid}{columns}\n  FROM {study.modelled}{self._among(wanted)}")
        spans = dict(zip(names, itertools.pairwise(itertools.accumulate([1, *widths])), strict=True))
        rows = {row[0]: row for row in found.itertuples(index=False, name=None)}
        return [[_cell(name, *rows[rowid][slice(*spans[name])]) for name in names] for rowid, names in wanted.items()]

    def _on_row(self, row: int) -> None:
        self._explain(row)
        self.select_row(self._excess.index[row])

    def _explain(self, position: int) -> None:
        rowid, excess = self._excess.index[position], self._excess.iloc[position].dropna().nlargest(_MOST_CELLS)
        [cells] = self._look_up({rowid: list(excess.index)})
        shown = pd.DataFrame([cell[:3] for cell in cells], columns=["column", "holds", "expected"])
        self._cells.show(shown.assign(surprise=excess.to_numpy()), f"Row {rowid}, cell by cell", bars=["surprise"])


def _cell(name: str, holds: Any, expected: Any, low: Any = None, high: Any = None) -> _Cell:
    """A number is expected within its 90% interval."""
    if pd.isna(low) or pd.isna(holds) or low == high:
        return _Cell(name, cell_text(holds), cell_text(expected), cell_text(holds) == cell_text(expected))
    return _Cell(name, cell_text(holds), f"{cell_text(low)} to {cell_text(high)}", bool(low <= holds <= high))


def _spike(column: "pd.Series[Any]") -> _Spike | None:
    if not is_number(column):
        return None
    values = np.sort(column.dropna().to_numpy())
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2 or counts.max() < max(_LEAST_SPIKE * len(values), 5):
        return None
    others = values[values != distinct[counts.argmax()]]
    return _Spike(distinct[counts.argmax()], counts.max() / len(others), others[len(others) // 2])


def _sum(sign: str, terms: Iterable[str]) -> str:
    """BQL that adds or subtracts the terms that are not NULL."""
    listed = ", ".join(terms)
    return listed and f" {sign} list_sum([0, {listed}])"
