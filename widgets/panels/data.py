"""Each column's distribution, blanks and stattype, and the table's rules."""

from collections.abc import Sequence
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd

from bayesloom.engine.facade import literal, quote
from bayesloom.engine.variables.guess import IGNORE
from bayesloom.engine.variables.stattypes import STATTYPES
from bayesloom.widgets.charts import count_chart, histogram
from bayesloom.widgets.charts.axes import as_floats, bin_edges, is_continuous
from bayesloom.widgets.charts.base import with_dates_parsed
from bayesloom.widgets.controls import box, button
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import count
from bayesloom.widgets.views import ChartView, TableView

_SPARK_BARS = 20
_MOST_COUNTED = 200_000


class DataPanel(Panel):
    """Shows each column's distribution, blanks and stattype, and the table's rules.

    Attributes
    ----------
    rule : widget
        The text of the rule that the Add and Drop buttons act on.
    """

    place = 10
    title = "Data"
    blurb = "How each column is modelled, and the rules that the table keeps."
    hint = "Change a type that was guessed wrong. Click a column to see its values, or a rule for its exceptions."
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self._table = self.add_view(TableView("columns"), lambda row: self.show_column(self._name(row)))
        self._table.on("edit", lambda row, value: self.set_stattype(self._name(row), value))
        self._chart = self.add_view(ChartView("column"))
        self._shown: str | None = None
        self._rules = self.add_view(TableView("rules"), self.show_rule)
        self._exceptions = self.add_view(TableView("exceptions"))
        self.rule = ipywidgets.Text(placeholder="net = gross - tax", layout={"width": "36em", "max_width": "100%"})
        controls = box(
            self.make_field("Rule", self.rule, redraws=False),
            button("Add", lambda: self.add_rule(self.rule.value), icon="plus"),
            button("Drop", lambda: self.drop_rule(self.rule.value), icon="minus"),
            classes="bl-controls",
        )
        return [self._table, self._chart, self._rules, controls, self._exceptions]

    def add_rule(self, rule: str) -> None:
        """Have the models' answers keep a rule.

        Parameters
        ----------
        rule : str
            Written like those that are listed, such as "net = gross - tax".
        """
        self._change_rule("ADD", rule)

    def drop_rule(self, rule: str) -> None:
        """Let the models' answers break a rule.

        Parameters
        ----------
        rule : str
            As it is listed.
        """
        self._change_rule("DROP", rule)

    def _change_rule(self, verb: str, rule: str) -> None:
        self.as_click_handler(self.run_statements)(
            f"ALTER POPULATION {self.exploration.quoted_population} {verb} RULE {literal(rule)}"
        )

    def show_rule(self, row: int) -> None:
        """Show the rows that break a listed rule, and put its text in `rule`.

        Parameters
        ----------
        row : int
            The rule's position in the list, from 0.
        """
        assert self._rules.frame is not None
        rule = self.rule.value = self._rules.frame["rule"].iloc[row]
        rows = self.ask(f"LIST EXCEPTIONS OF {self.exploration.quoted_population} WHERE rule = {literal(rule)}")
        self._exceptions.show(rows[["row", "cells"]] if len(rows) else None, f"Likely mistakes: these break {rule}")

    def set_stattype(self, column: str, stattype: str) -> None:
        """Change how a column is modelled. If that is refused, `error` says why.

        Parameters
        ----------
        column : str
            Its name.
        stattype : str
            A stattype, such as "nominal", or "ignore" to leave the column out.
        """
        population = self.exploration.quoted_population
        self.as_click_handler(self.run_statements)(
            f"ALTER POPULATION {population} SET STATTYPE OF {quote(column)} TO {stattype}"
        )
        if self.error:
            self._table.restore()

    def show_column(self, column: str) -> None:
        """Draw a column's histogram, or the counts of its labels, as the panel's `chart`.

        Parameters
        ----------
        column : str
            Its name.
        """
        exploration, self._shown = self.exploration, column
        values = self.ask(f"SELECT {quote(column)} FROM {exploration.table}{exploration.where_sampled(_MOST_COUNTED)}")
        title = f"Values of {column}" + (
            f", in {len(values):,} random rows" if len(values) < exploration.n_rows else ""
        )
        if values[column].isna().all():
            self._chart.show(None)
        elif is_continuous(exploration.with_chart_dtypes(values)[column]):
            self._chart.show(histogram(values, title).sized(560, 170))
        else:
            self._chart.show(count_chart(values, title))

    def draw(self) -> None:
        exploration = self.exploration
        self.record_history()
        self.record_bql(f"GUESS SCHEMA FOR {exploration.table}")
        profile, variables = exploration.cached_for_table("profile", self._profile), exploration.variables
        stattypes = [variables[name].stattype if name in variables else IGNORE for name in profile["column"]]
        reasons = profile["reason"].where(profile["stattype"] == stattypes, "chosen in place of " + profile["stattype"])
        self._table.show(
            profile[["column", "blank", "distinct"]].assign(type=stattypes, why=reasons),
            count(len(profile), "column"),
            picked=list(exploration.columns).index(self._shown) if self._shown in exploration.columns else None,
            most=len(profile),
            meters=["blank"],
            choices={"type": [*STATTYPES, IGNORE]},
            sparks=("values", list(profile["spark"])),
        )
        rules = self.ask(f"LIST RULES OF {exploration.quoted_population}")
        self._rules.show(rules if len(rules) else None, count(len(rules), "rule"), most=len(rules))
        self._exceptions.show(None)
        if self._shown in exploration.columns:
            self.show_column(self._shown)
        else:
            self._chart.show(None)

    def _profile(self) -> pd.DataFrame:
        exploration = self.exploration
        guesses = exploration.cached_query(f"GUESS SCHEMA FOR {exploration.table}")
        n_blank = exploration.n_blank.to_numpy()
        return guesses.assign(
            blank=n_blank / max(exploration.n_rows, 1),
            distinct=guesses["num_distinct"] - (n_blank > 0),
            spark=pd.Series([_spark(column.dropna()) for _, column in exploration.sample.items()]),
        )

    def _name(self, row: int) -> str:
        return list(self.exploration.columns)[row]


def _spark(column: "pd.Series[Any]") -> list[float]:
    """A tiny histogram's heights, as shares of the tallest."""
    if is_continuous(column := with_dates_parsed(column)):
        numbers = as_floats(column)
        numbers = numbers[np.isfinite(numbers)]
        counts = np.histogram(numbers, bin_edges(numbers, _SPARK_BARS))[0] if len(numbers) else np.zeros(0)
    else:
        counts = column.astype(str).value_counts().to_numpy()[:_SPARK_BARS]
    return list((counts / counts.max(initial=1)).round(3).tolist())
