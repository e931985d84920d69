"""Queries that a panel asks on a thread, one after another, so that it can show each answer as it comes."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext

import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.widgets.clicks import in_turn
from bayesloom.widgets.controls import button, set_visible
from bayesloom.widgets.live import Working
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.session import Listener, listening


class ReadAhead:
    def __init__(self, panel: Panel, activity: str) -> None:
        """`activity` is shown beside the share that is done."""
        self._panel, self._stopped = panel, threading.Event()
        self._working, self._resume = Working(activity, self._stopped), button("Go on", self._go_on, icon="play")
        self.controls = [self._working, self._resume]
        set_visible(self._resume, False)
        self._lock, self._wanted = threading.Lock(), list[str]()
        self._worker: threading.Thread | None = None
        # Each query's result or its error's message, and the revision of the database that they hold for.
        self._answers: dict[str, pd.DataFrame | str] = {}
        self._revision: object = None
        self._goes_first = True

    def answer(self, query: str) -> pd.DataFrame | str | None:
        """None until it is in."""
        return self._answers.get(query)

    def start(self, queries: Sequence[str], goes_first: bool = True) -> None:
        """Ask those that have no answer yet, in this order. If they go first, an analysis pauses for each."""
        study = self._panel.study
        # A running analysis saves often. The answers keep still for it.
        revision = self._revision if study.job else study.revision
        with self._lock:
            if revision != self._revision:
                self._answers, self._revision = {}, revision
            self._wanted, self._goes_first = [query for query in queries if query not in self._answers], goes_first
            if self._wanted and self._worker is None and not self._stopped.is_set():
                self._worker = threading.Thread(target=self._work, name="bayesloom-panel", daemon=True)
                self._worker.start()

    def wait(self) -> None:
        if (worker := self._worker) is not None:
            worker.join()

    def stop(self) -> None:
        self._stopped.set()

    def _go_on(self) -> None:
        self._stopped.clear()
        set_visible(self._resume, False)
        self._panel.redraw()

    def _next(self) -> str | None:
        with self._lock:
            if self._wanted and not self._stopped.is_set():
                return self._wanted.pop(0)
            self._working.show(1)
            set_visible(self._resume, self._stopped.is_set())
            self._worker = None
            return None

    def _work(self) -> None:
        study = self._panel.study
        while query := self._next():
            answers, listener = self._answers, Listener(lambda note: None, on_progress=self._working.show)
            priority = study.connection.workspace.jobs.without_waiting() if self._goes_first else nullcontext()
            try:
                if query not in answers:
                    with listening(study.connection, listener), priority:
                        answers[query] = study.query(query)
            except Error as error:
                if not self._stopped.is_set():
                    answers[query] = error.message
            except Exception as fault:
                answers[query] = f"That failed unexpectedly: {fault!r}"
            # Python takes no more work for its threads once it has begun to exit.
            if not threading.main_thread().is_alive():
                return
            in_turn(self._panel.redraw)
