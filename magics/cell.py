"""Running one magic's statements, and showing what they do."""

import contextvars
import html
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd
from IPython.display import DisplayHandle, display

from bayesloom.engine import warmup
from bayesloom.engine.facade import Listener
from bayesloom.engine.running.jobs import Job
from bayesloom.magics import plots
from bayesloom.widgets.charts.base import GREY, OfflineChart
from bayesloom.widgets.live import LiveOutput
from bayesloom.widgets.session import has_widgets, is_rich, is_unattended
from bayesloom.widgets.text import COMPILING, job_status

_BANNERS = {"Test passed": "#009e73", "Test failed": "#d55e00"}


class CellRunner:
    def __init__(self, magics: Any) -> None:
        """`magics` holds the settings, the shell and its session."""
        self._magics = magics
        self._database = magics.session.database
        self._status = _NotebookStatus() if has_widgets(magics.shell) else _TerminalStatus()
        self._jobs: list[Job] = []
        self._outputs: list[LiveOutput] = []
        self._query_fraction = 1.0

    def run(self, text: str, variables: Mapping[str, Any], plain_sql: bool) -> Any:
        """The last statement's table or chart. Earlier charts are displayed."""
        result: Any = None
        with (
            self._database.listen(Listener(self._show_note, self._show_job, self._on_progress)),
            self._report_waiting(),
        ):
            for outcome in self._database.connection.run(text, variables, plain_sql=plain_sql):
                if isinstance(result, OfflineChart):
                    display(result)
                if isinstance(outcome, Job) and not self._magics.background:
                    outcome.wait()
                result = None if isinstance(outcome, Job) else outcome
            # The notebook is saved as soon as its last cell ends, and must have the analysis's chart by then.
            for output in self._outputs if is_unattended(self._magics.shell) else ():
                output.job.wait()
        wants_heatmap = isinstance(result, pd.DataFrame) and self._magics.heatmaps and is_rich(self._magics.shell)
        if wants_heatmap and (chart := plots.pairwise_heatmap(result, self._magics.heatmap_size)) is not None:
            display(chart)
        return result

    def _show_note(self, note: str) -> None:
        color = next((color for start, color in _BANNERS.items() if note.startswith(start)), None)
        if color and has_widgets(self._magics.shell):
            style = f"border-left: 4px solid {color}; background: {color}22; padding: 6px 12px"
            banner = f'<div class="tex2jax_ignore" style="{style}">{html.escape(note)}</div>'
            display({"text/html": banner, "text/plain": note}, raw=True)
        elif color or self._magics.notes:
            print(note)

    def _show_job(self, job: Job) -> None:
        if self._magics.progress and has_widgets(self._magics.shell):
            self._outputs.append(output := LiveOutput(job))
            self._magics.session.on_cell_rerun(partial(self._show_again, output))
        elif self._magics.progress:
            self._jobs.append(job)

    def _show_again(self, output: LiveOutput) -> None:
        """Running a cell again clears its output. An analysis that is still going on needs its Stop back."""
        output.close()
        if not output.job.done:
            self._show_job(output.job)

    def _on_progress(self, fraction: float) -> None:
        self._query_fraction = fraction

    @contextmanager
    def _report_waiting(self) -> Iterator[None]:
        """Say what the cell is waiting for, while it waits."""
        earlier, finished = self._database.running_jobs(), threading.Event()

        def report() -> None:
            while not finished.wait(0.3) and self._magics.progress:
                self._status.show(*self._waiting_for([job for job in earlier + self._jobs if not job.done]))
            self._status.show("", None)

        # The copied context tells the kernel which cell this thread's output belongs to.
        reporter = threading.Thread(target=contextvars.copy_context().run, args=(report,), daemon=True)
        reporter.start()
        try:
            yield
        finally:
            finished.set()
            reporter.join()
            for output in self._outputs:
                if output.job.done:
                    output.watcher.join()
            for job in self._jobs:
                print(job_status(job) + "." if job.done else f"Analyzing {job.title} in the background.")

    def _waiting_for(self, jobs: list[Job]) -> tuple[str, float | None]:
        if self._query_fraction < 1:
            return f"Running the query: {self._query_fraction:.0%}", self._query_fraction
        if jobs:
            return job_status(jobs[0]), jobs[0].progress.fraction
        return COMPILING if warmup.is_compiling() and not self._outputs else "", None


class _NotebookStatus:
    """One line of output, made when there is first something to say."""

    def __init__(self) -> None:
        self._output: DisplayHandle | None = None
        self._text = ""

    def show(self, text: str, fraction: float | None) -> None:
        if text == self._text:
            return
        bar = "<progress></progress>" if fraction is None else f'<progress value="{fraction:.3f}"></progress>'
        line = f'<div class="bl-waiting tex2jax_ignore" style="color: {GREY}">{bar} &nbsp;{html.escape(text)}</div>'
        bundle, self._text = {"text/html": line if text else "", "text/plain": text}, text
        if self._output is None:
            self._output = display(bundle, raw=True, display_id=True)
        else:
            self._output.update(bundle, raw=True)


class _TerminalStatus:
    """One line of standard error, overwritten in place."""

    def __init__(self) -> None:
        self._width = 0

    def show(self, text: str, fraction: float | None) -> None:
        line = text if fraction is None else f"[{'#' * round(20 * fraction):.<20}] {text}"
        if line or self._width:
            print(f"\r{line:<{self._width}}", end="\r", file=sys.stderr, flush=True)
        self._width = len(line)
