"""All the panels, behind one set of tabs."""

import contextlib
import os
from pathlib import Path
from typing import cast

import ipywidgets
import pandas as pd

from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Error, unknown
from bayesloom.widgets.app import App
from bayesloom.widgets.clicks import queue_messages_of
from bayesloom.widgets.controls import box, button, close_all
from bayesloom.widgets.data_sources import DataSource
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.export import write_file
from bayesloom.widgets.panels import PANELS
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.panels.overview import OverviewPanel
from bayesloom.widgets.picker import SourcePicker
from bayesloom.widgets.report import report_html
from bayesloom.widgets.session import session_of
from bayesloom.widgets.text import count, paragraph
from bayesloom.widgets.views import TableView


class Workbench(App):
    """The point-and-click workbench: every panel for one table, each on a tab. Make one with `bayesloom.explore`.

    `bench[title]` is the panel of that title, such as `bench["Dependence"]`, brought up to date.

    Attributes
    ----------
    connection : Connection
        The database that it works in.
    selection : DataFrame
        The rows last picked in any panel.
    """

    def __init__(self, source: DataSource | None, connection: Connection | None) -> None:
        self._panels: dict[str, Panel] = {}
        self.connection = connection or session_of().connection
        super().__init__([])
        self.picker = SourcePicker(self.connection, self._lay_out)
        self.children = [self.picker]
        try:
            if source is None:
                self.picker.browse(Path())
            else:
                self.picker.begin(source)
        except Error:
            self.close()
            raise
        self.follow_cells()

    def __getitem__(self, title: str) -> Panel:
        """Get a panel, brought up to date with the database.

        Parameters
        ----------
        title : str
            As on its tab, such as "Dependence".

        Returns
        -------
        Panel
        """
        if title not in PANELS:
            raise unknown("panel", title, PANELS)
        if not hasattr(self, "exploration") or self.comm is None:
            raise Error("This workbench has no table: none was chosen yet, or its cell has been run again.")
        with self.exploration.lock:
            self._panel(title).update()
            return self._panel(title)

    @property
    def selection(self) -> pd.DataFrame:
        """The rows last picked in any panel, under the index of the DataFrame that they came from, or else by rowid."""
        return self["Data"].selection

    def show(self, title: str) -> None:
        """Turn to a panel, as a click on its tab does.

        Parameters
        ----------
        title : str
            As on the tab, such as "Clusters".
        """
        self._tabs.value = self[title].title

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the panels as they stand to one HTML file, which needs no network.

        Each has its settings, notes, charts, tables and BQL. A panel with nothing to show is left out. Panels that
        were never opened are drawn first, and the overview's findings are waited for.

        Parameters
        ----------
        path : str or path
            A file that is there is overwritten.
        """
        write_file(path, self._report())

    def update(self) -> None:
        self._open_overview_after_first_fit()
        # Shown before it is drawn, so that a slow panel can be seen to be working.
        self._stage.children = [panel := self._panel(self._tabs.value)]
        panel.update()
        self._show_heading()

    def show_progress(self) -> None:
        self._panels[self._tabs.value].show_progress()
        self._show_heading()
        # Training the networks leaves a core free.
        if (job := self.exploration.job) and job.progress.status == "refining" and self._awaits_overview:
            self._overview.read_ahead()

    @property
    def _overview(self) -> OverviewPanel:
        return cast(OverviewPanel, self._panel(OverviewPanel.title))

    @property
    def _awaits_overview(self) -> bool:
        return self.is_displayed and not self._had_models

    def _open_overview_after_first_fit(self) -> None:
        """Turn to the overview, unless the user has gone on to another finding, or has stopped the fit."""
        job = self._watcher.job if self._watcher else None
        if self._awaits_overview and job and job.progress.status == "done":
            self._had_models = True
            if self._tabs.value in ("Data", "Analyze"):
                self._tabs.value = OverviewPanel.title

    def close(self) -> None:
        """Close the workbench and its panels. An analysis goes on, and the database keeps everything."""
        super().close()
        self._close_panels()

    def _panel(self, title: str) -> Panel:
        """The panel of this title. It is made on first use, so that the workbench opens at once."""
        if title not in self._panels:
            self._panels[title] = PANELS[title](self)
        return self._panels[title]

    def _show_heading(self) -> None:
        # If the population is gone, the panel has said so.
        with contextlib.suppress(Error):
            self._heading.value = paragraph(self.exploration.population.name, "title") + paragraph(
                self._summary(), "summary"
            )

    def _summary(self) -> str:
        exploration = self.exploration
        columns = f"{len(exploration.variables):,} of {count(len(exploration.columns), 'column')} modelled"
        return f"{count(exploration.n_rows, 'row')} · {columns} · {count(len(exploration.models.saved), 'model')}"

    def _lay_out(self, exploration: Exploration) -> None:
        """Begin on a table, or begin again on one that has been read another way."""
        with exploration.lock:
            self._close_panels()
            for part in self.children:
                if part is not self.picker:
                    close_all(part)
            self.exploration = exploration
            self._heading, self._stage = ipywidgets.HTML(), box(classes="bl-stack")
            self._had_models = bool(exploration.models.answering) and exploration.job is None
            first = OverviewPanel.title if self._had_models else "Data"
            self._tabs = ipywidgets.ToggleButtons(options=list(PANELS), value=first, _dom_classes=["bl-tabs"])
            self._tabs.observe(self.refresh, "value")
            queue_messages_of(self._tabs)
            # An empty table is never seen, but can still hand the browser a file.
            courier = TableView("report")
            report = button("Save report", lambda: courier.offer(f"{exploration.population.name}.html", self._report()))
            report.icon = "download"
            header = box(self._heading, courier, report, classes="bl-header")
            self.children = [header, self.picker, self._tabs, self._stage]
            self.refresh()

    def _close_panels(self) -> None:
        while self._panels:
            self._panels.popitem()[1].close()

    def _report(self) -> bytes:
        with (exploration := self.exploration).lock:
            self._overview.wait()
            panels = [self[title] for title in PANELS]
            return report_html(exploration.population.name, self._summary(), exploration.notes, panels).encode()


def explore(source: DataSource | None = None, connection: Connection | None = None) -> Workbench:
    """Open the point-and-click workbench. It appears when it is a cell's value.

    Data is copied into a table, and a population is guessed for that. Exploring the same data again finds its table
    and models; other data under the same name gets a new table, such as `penguins_2`.

    Parameters
    ----------
    source : DataFrame, str or path, optional
        A DataFrame, a file, or a name, which is looked up as a population, a table, a DataFrame of the notebook and
        a file, in that order. By default the workbench lists what there is, and asks.
    connection : Connection, optional
        The database to work in; by default that of the notebook's `%%bql` cells.

    Returns
    -------
    Workbench

    Raises
    ------
    Error
        If the source is not found, or cannot be read. No table is left behind.
    """
    return Workbench(source, connection)
