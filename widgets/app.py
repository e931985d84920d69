"""What stands between panels and the notebook: display, redrawing as the database changes, and closing."""

import contextlib
from collections.abc import Sequence
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display

from bayesloom.engine.errors import Error
from bayesloom.widgets.clicks import in_turn
from bayesloom.widgets.controls import close_all
from bayesloom.widgets.live import Watcher
from bayesloom.widgets.session import is_unattended, session_of
from bayesloom.widgets.stills import image, still_of
from bayesloom.widgets.study import Study


class App(ipywidgets.Box):  # type: ignore[misc]
    """A widget that a cell displays: the workbench, or one panel alone."""

    study: Study

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__(_dom_classes=list(classes))
        self._shell: Any = None
        self._watcher: Watcher | None = None
        self._pictures: dict[str, str] = {}
        self._still = ""
        self._pictures_output: DisplayHandle | None = None

    def update(self) -> None:
        """Redraw whatever is out of date."""

    def show(self, title: str) -> None:
        """Turn to another panel, if there are others."""

    @property
    def is_displayed(self) -> bool:
        return self._pictures_output is not None

    def show_progress(self) -> None:
        """Called a few times a second during an analysis."""

    def attach(self) -> None:
        """Follow what cells do to the database, until the cell that made this is run again."""
        self.add_class("bl-app")
        self._shell = get_ipython()
        if self._shell is not None:
            self._shell.events.register("post_run_cell", self._after_cell)
            session_of(self._shell).until_rerun(self.close)

    def follow(self, *_: object) -> None:
        """Catch up with the database, and watch its analysis if one is running."""
        if not hasattr(self, "study"):
            return
        with self.study.lock:
            if self.comm is None:
                return
            self.update()
            if (job := self.study.job) and not (self._watcher and self._watcher.job is job):
                self._stop_watching()
                self._watcher = Watcher(job, self._tick, self.follow)

    def keep_picture(self, name: str, png: bytes) -> None:
        """A widget does not survive reopening or nbconvert, so an output beside it holds its latest charts."""
        self._pictures[name] = image(name, bytes(png))
        self._show_still("".join(self._pictures.values()))

    def close(self) -> None:
        """An analysis goes on, and the database keeps everything."""
        if self.comm is None:
            return
        if hasattr(self, "study"):
            self.study.click_stopped.set()
        with self.study.lock if hasattr(self, "study") else contextlib.nullcontext():
            self._stop_watching()
            if self._shell is not None:
                self._shell.events.unregister("post_run_cell", self._after_cell)
            self._pictures.clear()
            close_all(self)

    def _after_cell(self, *_: object) -> None:
        """A click that is still being answered does not hold up the kernel."""
        if not hasattr(self, "study"):
            return
        if not self.study.lock.acquire(blocking=is_unattended(self._shell)):
            in_turn(self.follow)
            return
        try:
            self.follow()
            # No browser is there to send pictures.
            if is_unattended(self._shell):
                self._show_still(still_of(self))
        finally:
            self.study.lock.release()

    def _show_still(self, still: str) -> None:
        if self._pictures_output is not None and still != self._still:
            self._still = still
            self._pictures_output.update({"text/html": f'<div class="bl-pictures">{still}</div>'}, raw=True)

    def _tick(self) -> None:
        with self.study.lock, contextlib.suppress(Error):
            if self.comm is not None:
                self.show_progress()

    def _stop_watching(self) -> None:
        if self._watcher is not None:
            self._watcher.dismiss()

    def __repr__(self) -> str:
        return f"<bayesloom {type(self).__name__}; it needs a running Jupyter kernel>"

    def _ipython_display_(self) -> None:
        display(self._repr_mimebundle_(), raw=True)
        self._still = ""
        self._pictures_output = display({"text/html": '<div class="bl-pictures"></div>'}, raw=True, display_id=True)
