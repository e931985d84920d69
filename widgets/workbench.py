"""All the panels, behind one set of tabs."""

import contextlib
import os

import ipywidgets
import pandas as pd

from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Error, unknown
from bayesloom.widgets.app import App
from bayesloom.widgets.export import write_file
from bayesloom.widgets.panels import PANELS
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.report import report_html
from bayesloom.widgets.session import session_of
from bayesloom.widgets.sources import Source, open_study, source_names
from bayesloom.widgets.text import count, paragraph
from bayesloom.widgets.views import TableView, box, button, close_all


class Workbench(App):
    """Make one with `bayesloom.explore`. `bench["Dependence"]` is a panel, with its `frame`, `chart` and `bql`."""

    def __init__(self, source: Source | None, connection: Connection | None) -> None:
        self._panels: dict[str, Panel] = {}
        self.connection = connection or session_of().connection
        study = None if source is None else open_study(source, self.connection)
        super().__init__([])
        if study is None:
            self._ask_for_source()
        else:
            self.study = study
            self._lay_out()
        self.attach()

    def __getitem__(self, title: str) -> Panel:
        if title not in PANELS:
            raise unknown("panel", title, PANELS)
        if not hasattr(self, "study") or self.comm is None:
            raise Error("This workbench has no table: none was chosen yet, or its cell has been run again.")
        with self.study.lock:
            self._panel(title).update()
            return self._panel(title)

    @property
    def selection(self) -> pd.DataFrame:
        """The rows last picked in any panel."""
        return self["Data"].selection

    def show(self, title: str) -> None:
        """Turn to a panel."""
        self._tabs.value = self[title].title

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write what every panel shows as one HTML file, which needs no network."""
        write_file(path, self._report())

    def update(self) -> None:
        # Shown before it is drawn, so that a slow panel can be seen to be working.
        self._stage.children = [panel := self._panel(self._tabs.value)]
        panel.update()
        self._show_heading()

    def show_progress(self) -> None:
        self._panels[self._tabs.value].show_progress()
        self._show_heading()

    def close(self) -> None:
        super().close()
        while self._panels:
            self._panels.popitem()[1].close()

    def _panel(self, title: str) -> Panel:
        """Made on first use, so that the workbench opens at once."""
        if title not in self._panels:
            self._panels[title] = PANELS[title](self)
        return self._panels[title]

    def _show_heading(self) -> None:
        # If the population is gone, the panel has said so.
        with contextlib.suppress(Error):
            self._heading.value = paragraph(self.study.population.name, "title") + paragraph(self._summary(), "summary")

    def _summary(self) -> str:
        study = self.study
        columns = f"{len(study.variables):,} of {count(len(study.columns), 'column')} modelled"
        return f"{count(study.n_rows, 'row')} · {columns} · {count(len(study.fitted_models), 'model')}"

    def _lay_out(self) -> None:
        self._heading, self._stage = ipywidgets.HTML(), box(classes="bl-stack")
        self._tabs = ipywidgets.ToggleButtons(options=list(PANELS), _dom_classes=["bl-tabs"])
        self._tabs.observe(self.follow, "value")
        # An empty table is never seen, but can still hand the browser a file.
        courier = TableView("report")
        report = button("Save report", lambda: courier.offer(f"{self.study.population.name}.html", self._report()))
        report.icon = "download"
        self.children = [box(self._heading, courier, report, classes="bl-header"), self._tabs, self._stage]
        self.follow()

    def _ask_for_source(self) -> None:
        chooser = ipywidgets.Combobox(options=source_names(self.connection), placeholder="A name, or a file's path")
        message = ipywidgets.HTML(paragraph("Which DataFrame, population, table or file shall we explore?", "blurb"))

        def begin() -> None:
            try:
                self.study = open_study(chooser.value.strip(), self.connection)
            except Error as error:
                message.value = paragraph(error.message, "error")
            else:
                close_all(self.children[0])
                self._lay_out()

        chooser.value = next(iter(chooser.options), "")
        self.children = [box(message, chooser, button("Explore", begin, primary=True), classes="bl-invitation")]

    def _report(self) -> bytes:
        with self.study.lock:
            return report_html(self.study.population.name, self._summary(), [self[title] for title in PANELS]).encode()


def explore(source: Source | None = None, connection: Connection | None = None) -> Workbench:
    """The point-and-click workbench, for a DataFrame, a file, or the name of a population or table.

    It works in the database of the notebook's `%%bql` cells, unless given another connection.
    """
    return Workbench(source, connection)
