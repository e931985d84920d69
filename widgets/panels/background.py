"""Queries that fit models of their own. They can take minutes, so a panel runs them on a thread."""

import threading
from collections.abc import Sequence

import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.widgets.live import Working
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.session import Listener, listening


class Background:
    def __init__(self, panel: Panel, activity: str) -> None:
        """`activity` is shown beside the share that is done."""
        self._panel, self._stopped = panel, threading.Event()
        self._working = Working(activity, self._stopped)
        self.controls = [self._working]
        self._worker: threading.Thread | None = None
        self.forget()

    @property
    def is_running(self) -> bool:
        return self._worker is not None

    def forget(self) -> None:
        self.results: list[pd.DataFrame] = []
        self._queries: Sequence[str] = ()
        self._notes: list[str] = []
        self._error: Error | None = None

    def start(self, *queries: str) -> None:
        if not self.is_running:
            self.forget()
            self._queries = queries
            self._stopped.clear()
            self._working.show(0)
            self._worker = threading.Thread(target=self._work, name="bayesloom-panel", daemon=True)
            self._worker.start()

    def wait(self) -> None:
        if (worker := self._worker) is not None:
            worker.join()

    def tell(self) -> list[pd.DataFrame]:
        """For the panel's `draw`: give it the queries, their notes and any error. The results, once all are in."""
        for query in self._queries:
            self._panel.record(query)
        for note in self._notes:
            self._panel.note(note)
        if self._error is not None:
            raise self._error
        return self.results

    def _show(self, fraction: float) -> None:
        # One query's end is not the end of all.
        if fraction < 1:
            self._working.show(fraction)

    def _work(self) -> None:
        study = self._panel.study
        try:
            with listening(study.connection, Listener(self._notes.append, on_progress=self._show)):
                self.results = [study.query(query) for query in self._queries]
        except Error as error:
            self._error = error
        finally:
            with study.lock:
                self._working.show(1)
                self._worker = None
                self._panel.redraw()
