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
from bayesloom.widgets.clicks import answer_in_turn
from bayesloom.widgets.controls import box, button, close_all
from bayesloom.widgets.export import write_file
from bayesloom.widgets.opening import Opening
from bayesloom.widgets.panels import PANELS
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.panels.overview import OverviewPanel
from bayesloom.widgets.report import report_html
from bayesloom.widgets.session import session_of
from bayesloom.widgets.sources import Source
from bayesloom.widgets.study import Study
from bayesloom.widgets.text import count, paragraph
from bayesloom.widgets.views import TableView


class Workbench(App):
    """Make one with `bayesloom.explore`. `bench["Dependence"]` is a panel, with its `frame`, `chart` and `bql`."""

    def __init__(self, source: Source | None, connection: Connection | None) -> None:
        self._panels: dict[str, Panel] = {}
        self.connection = connection or session_of().connection
        super().__init__([])
        self.opening = Opening(self.connection, self._lay_out)
        self.children = [self.opening]
        try:
            if source is None:
                self.opening.browse(Path())
            else:
                self.opening.begin(source)
        except Error:
            self.close()
            raise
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
        self._open_overview_after_first_fit()
        # Shown before it is drawn, so that a slow panel can be seen to be working.
        self._stage.children = [panel := self._panel(self._tabs.value)]
        panel.update()
        self._show_heading()

    def show_progress(self) -> None:
        self._panels[self._tabs.value].show_progress()
        self._show_heading()
        # Training the networks leaves a core free.
        if (job := self.study.job) and job.progress.status == "refining" and self._awaits_overview:
            self._overview.read_ahead()

    @property
    def _overview(self) -> OverviewPanel:
        return cast(OverviewPanel, self._panel(OverviewPanel.title))

    @property
    def _awaits_overview(self) -> bool:
        return self.is_displayed and not self._had_models

    def _open_overview_after_first_fit(self) -> None:
        """Someone who has gone on to another finding, or has stopped the fit, is left where they are."""
        job = self._watcher.job if self._watcher else None
        if self._awaits_overview and job and job.progress.status == "done":
            self._had_models = True
            if self._tabs.value in ("Data", "Analyze"):
                self._tabs.value = OverviewPanel.title

    def close(self) -> None:
        super().close()
        self._close_panels()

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
        return f"{count(study.n_rows, 'row')} · {columns} · {count(len(study.saved_models), 'model')}"

    def _lay_out(self, study: Study) -> None:
        """Begin on a table, or begin again on one that has been read another way."""
        with study.lock:
            self._close_panels()
            for part in self.children:
                if part is not self.opening:
                    close_all(part)
            self.study = study
            self._heading, self._stage = ipywidgets.HTML(), box(classes="bl-stack")
            self._had_models = bool(study.fitted_models) and study.job is None
            first = OverviewPanel.title if self._had_models else "Data"
            self._tabs = ipywidgets.ToggleButtons(options=list(PANELS), value=first, _dom_classes=["bl-tabs"])
            self._tabs.observe(self.follow, "value")
            answer_in_turn(self._tabs)
            # An empty table is never seen, but can still hand the browser a file.
            courier = TableView("report")
            report = button("Save report", lambda: courier.offer(f"{study.population.name}.html", self._report()))
            report.icon = "download"
            header = box(self._heading, courier, report, classes="bl-header")
            self.children = [header, self.opening, self._tabs, self._stage]
            self.follow()

    def _close_panels(self) -> None:
        while self._panels:
            self._panels.popitem()[1].close()

    def _report(self) -> bytes:
        with (study := self.study).lock:
            self._overview.wait()
            panels = [self[title] for title in PANELS]
            return report_html(study.population.name, self._summary(), study.notes, panels).encode()


def explore(source: Source | None = None, connection: Connection | None = None) -> Workbench:
    """The point-and-click workbench, for a DataFrame, a file, or the name of a population or table.

    It works in the database of the notebook's `%%bql` cells, unless given another connection.
    """
    return Workbench(source, connection)
