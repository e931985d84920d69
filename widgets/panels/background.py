"""Queries that a panel runs on a thread, one after another, because they take too long to answer a click with."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress

import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.facade import Listener
from bayesloom.engine.running.daemons import Daemon
from bayesloom.widgets.clicks import queue_work
from bayesloom.widgets.live import QueryProgress
from bayesloom.widgets.panels.base import Panel


class BackgroundQueries:
    """Keeps each query's answer, and redraws the panel as each comes in. The panel shows `progress`, with its Stop."""

    def __init__(self, panel: Panel, activity: str) -> None:
        """`activity` is shown beside the share that is done."""
        self._panel, self._stopped = panel, threading.Event()
        self.progress = QueryProgress(activity, self._stopped)
        self._lock = threading.Lock()
        self._worker: Daemon | None = None
        self._goes_first, self._is_drawn = False, True
        self.forget()

    @property
    def is_running(self) -> bool:
        return self._worker is not None

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    def forget(self) -> None:
        """Drop the queries and their answers, and also the answer that is being worked out."""
        with self._lock:
            self._queries: Sequence[str] = ()
            self._answers: dict[str, pd.DataFrame | Error] = {}
            self._notes: list[str] = []

    def ask(self, queries: Sequence[str], goes_first: bool = False) -> None:
        """Work on those that have no answer yet, in this order, unless Stop has been pressed.

        If they go first, an analysis pauses for each, and they answer from the models that it has saved so far.
        """
        with self._lock:
            self._queries, self._goes_first = queries, goes_first
            if self._worker is None and self._next_query():
                self.progress.show(0)
                self._worker = Daemon("panel", self._work, self._stopped.set)
                self._worker.start()

    def start_afresh(self, *queries: str) -> None:
        """Ask these in place of all earlier queries, unless those are still running."""
        if not self.is_running:
            self.forget()
            self.resume()
            self.ask(queries)

    def stop(self) -> None:
        self._stopped.set()

    def resume(self) -> None:
        """Undo Stop, so that the next `ask` goes on."""
        self._stopped.clear()

    def wait(self) -> None:
        """Block until the queries have ended, and the panel shows their answers."""
        # Drawing asks them again if the database has changed meanwhile, as it does when a query updates the models.
        while True:
            if (worker := self._worker) is not None:
                worker.join()
            self._redraw()
            if self._worker is None and self._is_drawn:
                return

    def answer(self, query: str) -> pd.DataFrame | Error | None:
        """The query's result or its error; None until that is in."""
        return self._answers.get(query)

    @property
    def results(self) -> list[pd.DataFrame]:
        """One for each query; none until all have succeeded."""
        results = [answer for answer in map(self.answer, self._queries) if isinstance(answer, pd.DataFrame)]
        return results if len(results) == len(self._queries) else []

    def report_to_panel(self) -> None:
        """For a `draw` that needs all the results: show the queries and their notes, and raise if any has failed."""
        for query in self._queries:
            self._panel.record_bql(query)
        for note in self._notes:
            self._panel.add_note(note)
        for answer in map(self.answer, self._queries):
            if isinstance(answer, Error):
                raise answer
            if answer is None and self.is_stopped:
                raise Error("Stopped.")

    def _next_query(self) -> str | None:
        return None if self.is_stopped else next((query for query in self._queries if query not in self._answers), None)

    def _work(self) -> None:
        while True:
            with self._lock:
                query, answers, self._is_drawn = self._next_query(), self._answers, False
                if query is None:
                    self.progress.show(1)
                    self._worker = None
            # Python takes no more work for its threads once it has begun to exit.
            if not threading.main_thread().is_alive():
                self.stop()
                self._worker = None
                return
            # Whoever waits for this thread may hold the lock that drawing needs.
            if answers or query is None:
                # Exit begins a moment before the main thread ends.
                with suppress(RuntimeError):
                    queue_work(self._redraw)
            if query is None:
                return
            if (answer := self._run(query)) is not None:
                answers[query] = answer

    def _run(self, query: str) -> pd.DataFrame | Error | None:
        """The query's result or its error; None if it was stopped."""
        database = self._panel.exploration.database
        priority = database.without_waiting() if self._goes_first else nullcontext()
        try:
            with database.listen(Listener(self._notes.append, on_progress=self._show_progress)), priority:
                return database.query(query)
        except Error as error:
            return None if self.is_stopped else error
        except Exception as fault:
            return Error(f"That failed unexpectedly: {fault!r}")

    def _show_progress(self, fraction: float) -> None:
        # One query's end is not the end of all.
        if fraction < 1:
            self.progress.show(fraction)

    def _redraw(self) -> None:
        with self._panel.exploration.lock:
            if not self._is_drawn:
                self._is_drawn = True
                self._panel.redraw()
