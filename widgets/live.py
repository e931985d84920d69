"""An analysis as it runs: progress, score traces, the heatmap as it forms, and Stop."""

import base64
import contextlib
import contextvars
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import duckdb
import ipywidgets
import numpy as np
import pandas as pd
import traitlets
from IPython.display import display

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.dependence import mean_dependence
from bayesloom.engine.inference.diagnostics import advise
from bayesloom.engine.running.daemons import Daemon
from bayesloom.engine.running.jobs import Job
from bayesloom.widgets.charts.base import OWN_LEGENDS, AnyChart, ConcatChart, heading
from bayesloom.widgets.charts.diagnostics import trace_chart
from bayesloom.widgets.charts.heatmap import MOST_NAMES, heatmap, side_for_labels
from bayesloom.widgets.controls import StopButton, StyledWidget, box, close_all, read_static, set_visible
from bayesloom.widgets.render import mime_bundle
from bayesloom.widgets.text import job_status, paragraph
from bayesloom.widgets.views import ChartView

_TICK = 0.2
# An analysis of fewer seconds ends before it is worth sending Vega to the browser, or a page can be reloaded.
_BRIEF_SECONDS = 1.5
# Drawing takes the GIL from the fit, so it gets no more than this share of the time.
_DRAWING_SHARE = 0.04


class JobWatcher:
    """Calls `on_tick` a few times a second from a thread of its own, and `on_end` once the job has ended."""

    def __init__(self, job: Job, on_tick: Callable[[], None], on_end: Callable[[], None]) -> None:
        self.job = job
        self._dismissed = threading.Event()
        self._thread = Daemon("watch", lambda: self._run(on_tick, on_end), self._dismissed.set)
        self._thread.start()

    def join(self) -> None:
        self._thread.join()

    def dismiss(self) -> None:
        """Stop watching; the job goes on."""
        self._dismissed.set()

    def _run(self, on_tick: Callable[[], None], on_end: Callable[[], None]) -> None:
        while not self._dismissed.is_set():
            is_done = self.job.done
            # The database may be closed under a redraw, and this thread must not print into another cell.
            with contextlib.suppress(Error, duckdb.Error):
                (on_end if is_done else on_tick)()
            if is_done:
                return
            # The job's error is shown as its status, and raised by the next statement that needs its models.
            with contextlib.suppress(Exception):
                self.job.wait(_TICK)


class ProgressBar(ipywidgets.Box):  # type: ignore[misc]
    """A job's status, its bar, and Stop."""

    _job: Job

    def __init__(self) -> None:
        self._status = ipywidgets.HTML()
        self._bar = ipywidgets.FloatProgress(max=1)
        self._stop = StopButton(lambda: self._job.cancel())
        super().__init__([box(self._status, self._bar, classes="bl-stack"), self._stop], _dom_classes=["bl-progress"])

    def show(self, job: Job) -> None:
        self._job = job
        self._status.value = paragraph(job_status(job), "error" if job.error else "status")
        self._bar.value = job.progress.fraction
        set_visible(self._stop, not job.done)


class RedrawThrottle:
    """Spaces out the redrawing of live charts, by how long it takes."""

    def __init__(self) -> None:
        self._next = time.monotonic() + _BRIEF_SECONDS

    def draw(self, redraw: Callable[[], None]) -> None:
        """Call `redraw`, unless it is too soon after the throttle was made or last used."""
        if time.monotonic() >= self._next:
            started = time.thread_time()
            redraw()
            self._next = time.monotonic() + max(1, (time.thread_time() - started) / _DRAWING_SHARE)


def _dependence(job: Job) -> Floats | None:
    """The dependence probabilities of the job's models as they stand; None if none has views yet."""
    progress = job.progress
    views, direct = list(progress.views.values()), progress.direct_dependence
    return (
        mean_dependence(views, [np.zeros(1) if direct is None else direct] * len(views), np.ones(len(views)))
        if views
        else None
    )


def forming_dependence(job: Job) -> pd.DataFrame | None:
    """Dependence probability among the job's models as they stand."""
    names = np.array(job.names, object)
    if len(names) > MOST_NAMES or (matrix := _dependence(job)) is None:
        return None
    shares = matrix.ravel()
    return pd.DataFrame({"name0": names.repeat(len(names)), "name1": np.tile(names, len(names)), "probability": shares})


def job_chart(job: Job) -> AnyChart | None:
    """The job's score traces, beside its heatmap if its models have views."""
    points = [(number, *point) for number, trace in job.progress.traces.items() for point in trace]
    traces = pd.DataFrame(points, columns=["model", "share of the run", "score"])
    if not np.isfinite(traces["score"].to_numpy(float)).any():
        return None
    plots: list[AnyChart] = [trace_chart(traces)]
    if (dependence := forming_dependence(job)) is not None:
        plots.append(
            heatmap(dependence, "Which columns depend on each other", size=side_for_labels(len(job.names), 300))
        )
    return ConcatChart(concat=plots, spacing=30, resolve=OWN_LEGENDS).with_frame(traces)


class QueryProgress(ipywidgets.Box):  # type: ignore[misc]
    """How far a panel's long query has got, and a Stop for that query alone."""

    def __init__(self, activity: str, stopped: threading.Event) -> None:
        self._activity, self._stopped, self._status = activity, stopped, ipywidgets.HTML()
        super().__init__([self._status, StopButton(stopped.set)], _dom_classes=["bl-progress"])
        self.show(1)

    def show(self, fraction: float) -> None:
        """Show the share that is done; 1 hides it all. As a query's `on_progress`, it stops the query by raising."""
        if fraction < 1 and self._stopped.is_set():
            raise Error("Stopped.")
        self._status.value = paragraph(f"{self._activity}: {fraction:.0%}", "status")
        set_visible(self, fraction < 1)


class _FinalOutput(StyledWidget):
    """Hands a cell's last output to a page that was reloaded, and so no longer hears updates to outputs."""

    _esm = read_static("ending.js")
    output = traitlets.Dict().tag(sync=True)


class LiveOutput:
    """A cell's view of a job. A widget would not survive reopening, so a static chart replaces it at the end."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._bar, self._chart, self._throttle = ProgressBar(), ChartView("analysis"), RedrawThrottle()
        self._bar.show(job)
        self._ending = _FinalOutput()
        self._widget = box(
            box(self._bar, self._chart, self._ending, classes="bl-stack bl-body"), classes="bl-app bl-live"
        )
        self._output = display(self._widget, display_id=True)
        # The copied context tells the kernel which front end the last chart is for.
        self.watcher = JobWatcher(job, self._tick, partial(contextvars.copy_context().run, self._finish))

    def close(self) -> None:
        self.watcher.dismiss()
        self.watcher.join()
        close_all(self._widget)

    def _tick(self) -> None:
        self._bar.show(self.job)
        self._throttle.draw(lambda: self._chart.show(job_chart(self.job)))

    def _finish(self) -> None:
        self._bar.show(self.job)
        status, chart = job_status(self.job), None if self.job.error else job_chart(self.job)
        bundle: dict[str, Any] = {}
        metadata: dict[str, Any] = {}
        if chart is not None:
            bundle, metadata = mime_bundle(
                chart.properties(title=heading(status, self._advice(), 900) | {"offset": 18})
            )
        self._output.update(bundle := bundle | {"text/plain": status}, metadata=metadata, raw=True)
        if self.job.progress.elapsed < _BRIEF_SECONDS:
            close_all(self._widget)
        else:
            self._chart.show(None)
            if "image/png" in bundle:
                bundle = bundle | {"image/png": base64.b64encode(bundle["image/png"]).decode()}
            self._ending.output = {"shown": self._widget.model_id, "data": bundle, "metadata": metadata}

    def _advice(self) -> str:
        progress, matrix = self.job.progress, _dependence(self.job)
        # A model that had no turn is kept, but has shown no views.
        if matrix is None or len(progress.views) != progress.n_whole:
            return ""
        return advise(matrix, progress.n_whole) or ""
