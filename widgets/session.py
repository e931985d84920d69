"""What a notebook's cells and panels share: one database, and the widgets that each cell has made."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from bayesloom.engine.connection import Connection, connect
from bayesloom.engine.errors import Error
from bayesloom.engine.facade import DatabaseFacade


class Session:
    """One for each IPython shell; `session_of` finds it."""

    def __init__(self, shell: Any) -> None:
        self._connection: Connection | None = None
        self._path: Path | None = None
        # The database in memory that was last in use, if it holds work that is in no file.
        self.unsaved: Connection | None = None
        self._cleanups: defaultdict[str | None, list[Callable[[], None]]] = defaultdict(list)
        self._cell = shell.get_parent().get("metadata", {}).get("cellId") if has_widgets(shell) else None
        if shell is not None:
            shell.events.register("pre_run_cell", self._enter_cell)

    @property
    def connection(self) -> Connection:
        """The open database; one in memory until a file is opened."""
        return self._connection or self.open(None)

    @property
    def database(self) -> DatabaseFacade:
        return DatabaseFacade(self.connection)

    def open(self, path: str | None, seed: int = 0) -> Connection:
        """Switch databases. If the new one cannot be opened, the old one stays."""
        old, old_path = self._connection, self._path
        new_path = None if path in (None, ":memory:") else Path(str(path)).expanduser().resolve()
        if old and new_path and new_path == old_path:
            old.close()
        self._connection, self._path = connect(new_path, seed), new_path
        if old and old_path and new_path != old_path:
            old.close()
        # A database in memory stays open, for `save` and for the panels and variables that still refer to it.
        if new_path is None:
            self.unsaved = None
        elif old and not old_path and DatabaseFacade(old).revision:
            self.unsaved = old
        return self._connection

    def save(self, path: str, seed: int | None = None) -> Connection:
        """Put the work that was done in memory into a new file, and switch to that."""
        if (source := self.unsaved if self._path else self.connection) is None:
            raise Error(
                f"There is no work in memory to save: all is in {str(self._path)!r}. `.save 'file'` copies that."
            )
        database = self.database
        # The file that was made a moment ago, and has not been used, is the likeliest place to want the work.
        if Path(path).expanduser().resolve() == self._path and database.is_new and not database.revision:
            self.connection.close()
            self._path.unlink()
            self._connection, self._path = source, None
        source.save(path)
        self.open(path, DatabaseFacade(source).seed if seed is None else seed)
        self.unsaved = None
        return self.connection

    def on_cell_rerun(self, cleanup: Callable[[], None]) -> None:
        """Call `cleanup` when the running cell is run again. ipywidgets would keep every widget for ever."""
        self._cleanups[self._cell].append(cleanup)

    def _enter_cell(self, cell: Any) -> None:
        # Colab's IPython 7 gives no id.
        self._cell = getattr(cell, "cell_id", None) or cell.raw_cell
        for cleanup in self._cleanups.pop(self._cell, []):
            cleanup()


_sessions: "weakref.WeakKeyDictionary[Any, Session]" = weakref.WeakKeyDictionary()


def session_of(shell: Any = None) -> Session:
    """A shell's session, by default the running shell's. Outside IPython, the process has one."""
    shell = shell or get_ipython()
    if (key := shell or Session) not in _sessions:
        _sessions[key] = Session(shell)
    return _sessions[key]


def has_widgets(shell: Any) -> bool:
    """Whether the shell is a Jupyter kernel, as opposed to a terminal."""
    return getattr(shell, "kernel", None) is not None


def is_unattended(shell: Any) -> bool:
    """Whether a program such as nbconvert or papermill is running the notebook. Those take no input."""
    return has_widgets(shell) and shell.get_parent().get("content", {}).get("allow_stdin") is False


def is_rich(shell: Any) -> bool:
    """Whether the shell shows more than text."""
    return shell is None or "text/html" in shell.display_formatter.active_types


def needs_pictures(shell: Any) -> bool:
    """Whether a chart must bring its own PNG. JupyterLab and Notebook 7 add one to each chart that they draw."""
    # Of the front ends, only those two send this field.
    return is_rich(shell) and not (has_widgets(shell) and "deletedCells" in shell.get_parent().get("metadata", {}))
