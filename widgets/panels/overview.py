"""The main findings on one screen, each of which leads to its panel."""

import html
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ipywidgets
import numpy as np
import pandas as pd
from IPython.core.getipython import get_ipython

from bayesloom.engine.errors import Error
from bayesloom.engine.facade import quote
from bayesloom.widgets.charts.base import AnyChart
from bayesloom.widgets.charts.findings import small_bar_chart
from bayesloom.widgets.controls import box, button, set_visible
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.panels.background import BackgroundQueries
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.panels.dependence import direct_queries, strength_query
from bayesloom.widgets.panels.drivers import drivers_query, likely_outcome
from bayesloom.widgets.panels.suspects import suspects_query
from bayesloom.widgets.session import is_unattended
from bayesloom.widgets.text import paragraph
from bayesloom.widgets.views import ChartView, TableView

_MOST_BARS = 4


class _Topic(NamedTuple):
    heading: str
    # The title of the panel that says more.
    panel: str
    # The query behind its small chart, and that chart from the query's result.
    query: Callable[[Exploration], str] | None = None
    chart: Callable[[pd.DataFrame], AnyChart | None] = lambda table: None


def _best_connected(pairs: pd.DataFrame) -> AnyChart | None:
    means = pairs[pairs["name0"] != pairs["name1"]].groupby("name0")["strength"].mean()
    return _bars(means.rename("mean strength with the others"))


def _segment_shares(segments: pd.DataFrame) -> AnyChart:
    return small_bar_chart(
        segments[["segment", "share"]].assign(segment=[f"Segment {n}" for n in segments["segment"]]), True
    )


def _likely_mistakes(suspects: pd.DataFrame) -> AnyChart | None:
    return _bars(suspects["column"][suspects["probability"] >= 0.5].value_counts().rename("likely mistakes"))


def _blank_shares(exploration: Exploration) -> str:
    shares = ", ".join(f"1 - count({name}) / count(*) AS {name}" for name in map(quote, exploration.variables))
    return f"SELECT {shares} FROM {exploration.table}"


def _bars(amounts: "pd.Series[Any]", is_share: bool = False) -> AnyChart | None:
    largest = amounts[amounts > 0].nlargest(_MOST_BARS)
    return small_bar_chart(largest.rename_axis("column").reset_index(), is_share) if len(largest) else None


_TOPICS = {
    "relations": _Topic("Relations", "Dependence", strength_query, _best_connected),
    "rules": _Topic("Rules", "Data"),
    "segments": _Topic(
        "Segments", "Segments", lambda exploration: f"LIST SEGMENTS OF {exploration.quoted_population}", _segment_shares
    ),
    "suspects": _Topic("Mistakes", "Suspects", suspects_query, _likely_mistakes),
    "blanks": _Topic(
        "Blanks",
        "Fill blanks",
        _blank_shares,
        lambda row: _bars(row.iloc[0].astype(np.float64).rename("share that is blank"), True),
    ),
    "trust": _Topic("Trust", "Analyze"),
}
# The quick ones are asked first.
_ORDER = ("rules", "blanks", "relations", "segments", "suspects", "trust")


class OverviewPanel(Panel):
    """Tells the main findings in sentences, which are worked out in the background and appear one by one.

    Attributes
    ----------
    frame : DataFrame or None
        Every finding, as `LIST FINDINGS` gives them. Asking for it waits for them all.
    """

    place = 0
    title = "Overview"
    blurb = "What the table implies."
    hint = "Click a heading for more."

    def build(self) -> Sequence[ipywidgets.Widget]:
        # It is never seen, but holds the panel's `frame`.
        self._all = self.add_view(TableView("overview"))
        self._background = BackgroundQueries(self, "Looking")
        self._answered_at: object = None
        self._go_on = button("Go on", self._resume, icon="play")
        self._sentences = {name: ipywidgets.HTML() for name in _TOPICS}
        self._charts = {name: self.add_view(ChartView(name)) for name in _TOPICS}
        self._is_wanted = False
        self._shown: dict[str, list[object]] = {}
        set_visible(self._all, False)
        return [self._all, self._background.progress, self._go_on, *map(self._lay_out, _TOPICS)]

    def _lay_out(self, name: str) -> ipywidgets.Widget:
        topic = _TOPICS[name]
        link = button(topic.heading, lambda: self.host.show(topic.panel))
        link.disabled, link.tooltip = self.host is self, f"Open {topic.panel}"
        return box(link, self._sentences[name], self._charts[name], classes="bl-finding")

    def _queries(self, name: str) -> list[str]:
        exploration, query = self.exploration, _TOPICS[name].query
        source = exploration.model_source if name == "trust" else exploration.quoted_population
        return [f"LIST FINDINGS OF {source} ABOUT {name}", *([query(exploration)] if query else [])]

    def read_ahead(self) -> None:
        """Start on all that needs no models, so that it is ready when they are."""
        self._ask([query for name in _ORDER if name != "trust" for query in self._queries(name)], goes_first=False)

    def _ask(self, queries: Sequence[str], goes_first: bool) -> None:
        # A running analysis saves often. The answers keep still for it.
        if self.exploration.job is None and self._answered_at != self.exploration.revision:
            self._answered_at = self.exploration.revision
            self._background.forget()
        self._background.ask(queries, goes_first)

    def _resume(self) -> None:
        self._background.resume()
        self.redraw()

    def wait(self) -> None:
        """Block until every finding is in."""
        self._is_wanted = True
        self.redraw()
        self._background.wait()

    def update(self) -> None:
        # Nothing is worked out for a workbench that nobody sees.
        if self.host.is_displayed and not self._is_wanted:
            self._is_wanted = True
            self.redraw()
        super().update()

    @property
    def frame(self) -> pd.DataFrame | None:
        self.wait()
        return self._all.frame

    def close(self) -> None:
        self._background.stop()
        super().close()

    def draw(self) -> None:
        exploration = self.exploration
        wanted = [query for name in _ORDER for query in self._queries(name)]
        # Drivers and the direct map then open at once too.
        wanted += [drivers_query(exploration, likely_outcome(exploration)), *direct_queries(exploration)]
        self._ask(wanted if self._is_wanted else [], goes_first=True)
        set_visible(self._go_on, self._background.is_stopped and not self._background.is_running)
        if is_unattended(get_ipython()):
            self._background.wait()
        found = []
        for name, topic in _TOPICS.items():
            queries = self._queries(name)
            self.record_bql(queries[0])
            findings, *charted = answers = [self._background.answer(query) for query in queries]
            if isinstance(findings, pd.DataFrame):
                found.append(findings)
            if name not in self._shown or any(map(operator.is_not, self._shown[name], answers)):
                self._shown[name], self._sentences[name].value = [*answers], _as_html(findings)
                tables = (table for table in charted if isinstance(table, pd.DataFrame))
                self._charts[name].show(next(map(topic.chart, tables), None))
        self._all.show(pd.concat(found, ignore_index=True) if found else None)

    def sections(self) -> list[tuple[str, str, ChartView]]:
        """For a report: each topic's heading, the HTML of its sentences, and its chart."""
        return [(topic.heading, self._sentences[name].value, self._charts[name]) for name, topic in _TOPICS.items()]


def _as_html(findings: pd.DataFrame | Error | None) -> str:
    if not isinstance(findings, pd.DataFrame):
        return paragraph("…" if findings is None else findings.message, "blurb")
    items = "".join(f"<li>{html.escape(sentence)}</li>" for sentence in findings["sentence"])
    return f'<ul class="tex2jax_ignore mathjax_ignore">{items}</ul>'
