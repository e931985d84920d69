"""What stands between panels and the notebook: display, redrawing as the database changes, and closing."""

import contextlib
from collections.abc import Sequence
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display

from bayesloom.engine.errors import Error
from bayesloom.widgets.clicks import queue_work
from bayesloom.widgets.controls import close_all
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.live import JobWatcher
from bayesloom.widgets.session import has_widgets, is_unattended, session_of
from bayesloom.widgets.static_html import image_html, to_static_html
from bayesloom.widgets.views import preload_vega


class App(ipywidgets.Box):  # type: ignore[misc]
    """A widget that a cell displays: the workbench, or one panel alone."""

    exploration: Exploration

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__(_dom_classes=list(classes))
        self._shell: Any = None
        self._watcher: JobWatcher | None = None
        self._pictures: dict[str, str] = {}
        self._static_html = ""
        self._pictures_output: DisplayHandle | None = None

    def update(self) -> None:
        """Redraw whatever is out of date."""

    def show(self, title: str) -> None:
        """Turn to another panel, if there are others."""

    @property
    def is_displayed(self) -> bool:
        """Whether a cell has shown it."""
        return self._pictures_output is not None

    def show_progress(self) -> None:
        """Redraw what follows a running analysis. This is called a few times a second."""

    def follow_cells(self) -> None:
        """Follow what cells do to the database, until the cell that made this is run again."""
        self.add_class("bl-app")
        self._shell = get_ipython()
        if self._shell is not None:
            self._shell.events.register("post_run_cell", self._after_cell)
            session_of(self._shell).on_cell_rerun(self.close)

    def refresh(self, *_: object) -> None:
        """Catch up with the database, and watch its analysis if one is running."""
        if not hasattr(self, "exploration"):
            return
        with self.exploration.lock:
            if self.comm is None:
                return
            self.update()
            if (job := self.exploration.job) and not (self._watcher and self._watcher.job is job):
                self._stop_watching()
                self._watcher = JobWatcher(job, self._tick, self.refresh)

    def keep_picture(self, name: str, png: bytes) -> None:
        """Save a chart's picture with the notebook, for when no kernel is running. Panels call this as they draw.

        Parameters
        ----------
        name : str
            The chart's name.
        png : bytes
            The picture.
        """
        self._pictures[name] = image_html(name, bytes(png))
        self._show_static_html("".join(self._pictures.values()))

    def close(self) -> None:
        """Close the widget. An analysis goes on, and the database keeps everything."""
        if self.comm is None:
            return
        if hasattr(self, "exploration"):
            self.exploration.click_stopped.set()
        with self.exploration.lock if hasattr(self, "exploration") else contextlib.nullcontext():
            self._stop_watching()
            if self._shell is not None:
                self._shell.events.unregister("post_run_cell", self._after_cell)
            self._pictures.clear()
            close_all(self)

    def _after_cell(self, *_: object) -> None:
        """Catch up with what a cell has done, without waiting for a click that is still being answered."""
        if not hasattr(self, "exploration"):
            return
        if not self.exploration.lock.acquire(blocking=is_unattended(self._shell)):
            queue_work(self.refresh)
            return
        try:
            self.refresh()
            # No browser is there to send pictures.
            if is_unattended(self._shell):
                self._show_static_html(to_static_html(self))
        finally:
            self.exploration.lock.release()

    def _show_static_html(self, still: str) -> None:
        if self._pictures_output is not None and still != self._static_html:
            self._static_html = still
            self._pictures_output.update({"text/html": f'<div class="bl-pictures">{still}</div>'}, raw=True)

    def _tick(self) -> None:
        with self.exploration.lock, contextlib.suppress(Error):
            if self.comm is not None:
                self.show_progress()

    def _stop_watching(self) -> None:
        if self._watcher is not None:
            self._watcher.dismiss()

    def __repr__(self) -> str:
        return f"<bayesloom {type(self).__name__}; it needs a running Jupyter kernel>"

    def _ipython_display_(self) -> None:
        if has_widgets(self._shell) and not is_unattended(self._shell):
            preload_vega()
        display(self._repr_mimebundle_(), raw=True)
        self._static_html = ""
        self._pictures_output = display({"text/html": '<div class="bl-pictures"></div>'}, raw=True, display_id=True)
