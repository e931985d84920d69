"""What the blank cells probably hold."""

from collections.abc import Sequence

import ipywidgets
import numpy as np
import pandas as pd
import traitlets

from bayesloom.engine.facade import quote
from bayesloom.widgets.charts import count_chart, interval_chart
from bayesloom.widgets.controls import Choice, box, button, set_visible
from bayesloom.widgets.exploration import quote_list
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import count
from bayesloom.widgets.views import ChartView, TableView

_MOST_PREVIEWED = 100
_MOST_TRIED, _MOST_TRIED_COLUMNS = 4000, 20
_ABOUT_IMPUTATIONS = (
    "The file will hold {} copies of the table, numbered in the column “imputation”. In each, every blank has a draw "
    "from around the prediction below. Analyse each copy, and combine the results with bayesloom.pool."
)


class BlanksPanel(Panel):
    """Predicts the blank cells, and saves a filled copy of the table.

    Attributes
    ----------
    column : widget
        The column whose predictions are shown.
    confidence : widget
        How sure a prediction must be to fill its blank, from 0 to 1.
    imputations : widget
        0 for one best guess; or 5, 20 or 50 for so many copies of the table, filled with draws.
    filled : DataFrame
        The filled table.
    """

    place = 60
    title = "Fill blanks"
    blurb = "Each blank is predicted from the rest of its row. The table itself is never changed."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column = Choice()
        draws = [(f"{n} imputations", n) for n in (5, 20, 50)]
        self.imputations = Choice([("One best guess", 0), *draws])
        self.confidence = ipywidgets.FloatSlider(0, max=1, step=0.01, readout=False, readout_format=".0%")
        self.confidence.continuous_update = False
        # The slider's own readout would take a typed 80 for 8,000%.
        typed = ipywidgets.BoundedFloatText(0, max=100, step=5)
        traitlets.link(
            (self.confidence, "value"),
            (typed, "value"),
            (lambda share: round(100 * share, 6), lambda percent: percent / 100),
        )
        self._table = self.add_view(TableView("predictions"), self._on_row)
        self._chart = self.add_view(ChartView("predictions"))
        sureness = self._sureness = self.make_field(
            "Fill only if at least this sure", self.confidence, beside=[typed, ipywidgets.HTML("%")]
        )
        save = self.make_save_buttons("Save the filled table", self._save)
        self._counted_at: object = None
        self._count = button("Count", self._count_exactly)
        choices = self.make_field("Column", self.column), self.make_field("Fill with", self.imputations)
        self._controls = box(*choices, sureness, self._count, save, classes="bl-controls")
        return [self._controls, box(self._table, self._chart, classes="bl-row")]

    @property
    def filled(self) -> pd.DataFrame:
        """The whole table, with every blank filled that the models are sure enough of; or its imputations."""
        with self.exploration.lock:
            if self.imputations.value:
                return self.exploration.query(self._imputations_query)
            return self.exploration.query_with_index(self._filling_query(f"{self.exploration.rowid}, *"))

    def draw(self) -> None:
        exploration, variables, n_blank = self.exploration, self.exploration.variables, self.exploration.n_blank
        options = [(f"{name} ({n_blank[name]:,})", name) for name in variables if n_blank[name]]
        set_visible(self._controls, bool(options))
        if (name := self.column.offer(options)) is None:
            self.add_note("No modelled column has a blank, so there is nothing to fill.")
            self._table.show(None)
            return self._chart.show(None)
        set_visible(self._sureness, not self.imputations.value)
        if self.imputations.value:
            set_visible(self._count, False)
            self.add_note(_ABOUT_IMPUTATIONS.format(self.imputations.value))
        else:
            self.add_note(self._count_fills([blank for _, blank in options]))
        is_number = variables[name].labels is None
        predicted = self.ask(
            f"INFER EXPLICIT {exploration.rowid_and_name}, PREDICT {quote(name)} AS prediction CONFIDENCE confidence"
            f"{' INTERVAL 0.9' if is_number else ''}\n"
            f"  FROM {exploration.model_source} WHERE {exploration.table}.{quote(name)} IS NULL LIMIT {_MOST_PREVIEWED}"
        ).rename(columns={"prediction_low": "low", "prediction_high": "high"})
        predicted["confidence"] = predicted.pop("confidence")
        applies = predicted["prediction"].notna()
        is_sure = applies & (predicted["confidence"] >= (0 if self.imputations.value else self.confidence.value))
        among = (
            count(len(predicted), "blank") if len(predicted) == n_blank[name] else f"the first {len(predicted)} blanks"
        )
        caption = f"{is_sure.sum():,} of {among} would be filled"
        verdicts = is_sure.map({True: "yes", False: "no"}).where(applies, "does not apply")
        self._table.show(predicted.assign(filled=verdicts), caption, meters=["confidence"])
        sure = predicted[is_sure].rename(columns={"prediction": f"predicted {name}"})
        if sure.empty:
            return self._chart.show(None)
        if is_number:
            intervals = sure[["name" if exploration.name_column else "row", f"predicted {name}", "low", "high"]]
            return self._chart.show(interval_chart(intervals, "Predictions, with 90% intervals"))
        return self._chart.show(count_chart(sure[[f"predicted {name}"]], "Predicted labels").properties(width=240))

    def _on_row(self, row: int) -> None:
        assert self._table.frame is not None
        self.select_row(self._table.frame["row"].iloc[row])

    @property
    def _imputations_query(self) -> str:
        return f"INFER * FROM {self.imputations.value} IMPUTATIONS OF {self.exploration.model_source}"

    def _filling_query(self, columns: str) -> str:
        return f"INFER {columns} WITH CONFIDENCE {self.confidence.value:g} FROM {self.exploration.model_source}"

    def _count_fills(self, names: list[str]) -> str:
        """How many blanks of all columns will be filled. Unless asked to count, it tries only as many as is quick."""
        exploration, n_blank = self.exploration, int(self.exploration.n_blank[names].sum())
        blanks = f"{count(n_blank, 'blank')} in {count(len(names), 'column')}"
        is_asked = self._counted_at == (exploration.revision, self.confidence.value)
        where = "" if is_asked else exploration.where_sampled(max(exploration.n_rows * _MOST_TRIED // n_blank, 1))
        is_wide = not is_asked and len(names) > _MOST_TRIED_COLUMNS
        set_visible(self._count, is_wide or bool(where))
        before = (
            exploration.cached_query(f"SELECT {quote_list(names)} FROM {exploration.table}{where}").isna().sum().sum()
        )
        if is_wide or not before:
            return f"In all, up to {blanks} will be filled."
        after = self.ask(self._filling_query(quote_list(names)) + where).isna().sum().sum()
        n_filled = round(n_blank * (1 - after / before))
        amount = f"about {min(float(f'{n_filled:.2g}'), n_blank):,.0f}" if where else f"{n_filled:,}"
        rest = " The rest do not apply, by the table's rules." * bool(after and not self.confidence.value)
        return f"In all, {amount} of {blanks} will be filled.{rest}"

    def _count_exactly(self) -> None:
        self._counted_at = self.exploration.revision, self.confidence.value
        self.redraw()

    def _save(self, extension: str) -> None:
        exploration = self.exploration
        self.record_bql(query := self._imputations_query if self.imputations.value else self._filling_query("*"))
        with exploration.database.without_waiting():
            filled, known = exploration.query(query), exploration.query(f"SELECT * FROM {exploration.table}")
        was_blank = known.isna().reindex(columns=filled.columns, fill_value=False).to_numpy()
        is_filled = np.tile(was_blank, (self.imputations.value or 1, 1)) & filled.notna().to_numpy()
        kind = "imputations" if self.imputations.value else "filled"
        self.offer_download(f"{exploration.population.table}_{kind}", filled, extension, is_filled)
        self.add_note(
            f"Filled {count(is_filled.sum(), 'blank')}{', which the workbook tints' * (extension == 'xlsx')}."
        )
