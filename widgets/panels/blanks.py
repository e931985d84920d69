"""What the blank cells probably hold."""

from collections.abc import Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts import count_chart, interval_chart
from bayesloom.widgets.export import csv_bytes
from bayesloom.widgets.panels.base import Panel, set_options
from bayesloom.widgets.text import count
from bayesloom.widgets.views import ChartView, TableView, box, button, set_visible

_MOST_PREVIEWED = 100


class BlanksPanel(Panel):
    place = 60
    title = "Fill blanks"
    blurb = "Each blank is predicted from the rest of its row. The table itself is never changed."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column = ipywidgets.Dropdown()
        self.confidence = ipywidgets.FloatSlider(0, max=1, step=0.05, readout_format=".0%", continuous_update=False)
        self._table = self.view(TableView("predictions"), self._on_row)
        self._chart = self.view(ChartView("predictions"))
        controls = [self.field("Column", self.column), self.field("Fill only if at least this sure", self.confidence)]
        save = button("Save the filled table", self.action(self._save), icon="download")
        self._controls = box(*controls, save, classes="bl-controls")
        return [self._controls, box(self._table, self._chart, classes="bl-row")]

    @property
    def filled(self) -> pd.DataFrame:
        """The whole table, with every blank filled that the models are sure enough of."""
        with self.study.lock:
            return self.study.as_imported(self._filling(f"{self.study.rowid}, *"))

    def draw(self) -> None:
        study, variables, n_blank = self.study, self.study.variables, self.study.n_blank
        options = [(f"{name} ({n_blank[name]:,})", name) for name in variables if n_blank[name]]
        set_visible(self._controls, bool(options))
        if (name := set_options(self.column, options)) is None:
            self.note("No modelled column has a blank, so there is nothing to fill.")
            self._table.show(None)
            return self._chart.show(None)
        is_number = variables[name].labels is None
        predicted = self.ask(
            f"INFER EXPLICIT {study.identity}, PREDICT {quote(name)} AS prediction CONFIDENCE confidence"
            f"{' INTERVAL 0.9' if is_number else ''}\n"
            f"  FROM {study.modelled} WHERE {study.table}.{quote(name)} IS NULL LIMIT {_MOST_PREVIEWED}"
        ).rename(columns={"prediction_low": "low", "prediction_high": "high"})
        predicted["confidence"] = predicted.pop("confidence")
        is_sure = predicted["confidence"] >= self.confidence.value
        among = (
            count(len(predicted), "blank") if len(predicted) == n_blank[name] else f"the first {len(predicted)} blanks"
        )
        caption = f"{is_sure.sum():,} of {among} would be filled"
        self._table.show(
            predicted.assign(filled=is_sure.map({True: "yes", False: "no"})), caption, meters=["confidence"]
        )
        sure = predicted[is_sure].rename(columns={"prediction": f"predicted {name}"})
        if sure.empty:
            return self._chart.show(None)
        if is_number:
            intervals = sure[["name" if study.name_column else "row", f"predicted {name}", "low", "high"]]
            return self._chart.show(interval_chart(intervals, "Predictions, with 90% intervals"))
        return self._chart.show(count_chart(sure[[f"predicted {name}"]], "Predicted labels").properties(width=240))

    def _on_row(self, row: int) -> None:
        assert self._table.frame is not None
        self.select_row(self._table.frame["row"].iloc[row])

    def _filling(self, columns: str) -> str:
        return f"INFER {columns} WITH CONFIDENCE {self.confidence.value:g} FROM {self.study.modelled}"

    def _save(self) -> None:
        self.record(query := self._filling("*"))
        with self.study.connection.workspace.without_waiting():
            self._table.offer(f"{self.study.population.table}_filled.csv", csv_bytes(self.study.query(query)))
