"""How a workbench gets its table: a list of what there is, uploads, and the questions and notes of an import."""

import itertools
from collections.abc import Callable, Sized
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ipywidgets
import pandas as pd
from IPython.core.getipython import get_ipython

from bayesloom.engine.connection import Connection
from bayesloom.engine.errors import Ambiguous, Error
from bayesloom.engine.facade import DatabaseFacade, is_data_file, literal, sheets_of
from bayesloom.widgets.controls import Choice, Prompt, box, button, labelled, set_visible
from bayesloom.widgets.data_sources import DataSource, notebook_frames, open_exploration
from bayesloom.widgets.exploration import Exploration
from bayesloom.widgets.session import has_widgets, is_unattended
from bayesloom.widgets.text import count, paragraph
from bayesloom.widgets.upload import Upload
from bayesloom.widgets.views import TableView

_MOST_LISTED = 500


class _ListedSource(NamedTuple):
    name: str
    kind: str
    size: str
    open: Callable[[], None]


class SourcePicker(ipywidgets.Box):  # type: ignore[misc]
    """Offers what there is to explore. Once a table is open, it shows only how that was read, and other ways to."""

    def __init__(self, connection: Connection, on_open: Callable[[Exploration], None]) -> None:
        self._connection, self._on_open = connection, on_open
        self._source: DataSource | None = None
        self._entries: list[_ListedSource] = []
        self.path = ipywidgets.Text(placeholder="A name or a path, then Enter", continuous_update=False)
        self.path.observe(lambda change: self._try_click(self._open_typed_name, change.new.strip()), "value")
        self.upload = Upload(partial(self._try_click, self._choose_file), self._show_error)
        self.listing = TableView("sources", formats=[])
        self.listing.on("pick", lambda row: self._try_click(self._entries[row].open))
        self.sheet = Choice()
        self.sheet.observe(lambda _: self._read_again(), "value")
        self.options = ipywidgets.Text(placeholder="HEADER = 2, MISSING = ['-'], then Enter", continuous_update=False)
        self.options.observe(lambda _: self._read_again(), "value")
        self._is_setting = False
        self._message, self._prompt = ipywidgets.HTML(), Prompt()
        self._sheet_field = labelled("Sheet", self.sheet)
        self._reading = box(self._sheet_field, labelled("Import options", self.options), classes="bl-controls")
        self._hide = button("Hide", lambda: set_visible(self, False))
        self._chooser = box(
            ipywidgets.HTML(paragraph("What shall we explore?", "title")),
            box(self.path, self.upload, classes="bl-controls"),
            self.listing,
            classes="bl-stack",
        )
        told = box(self._message, self._reading, self._hide, classes="bl-told")
        super().__init__([self._chooser, told, self._prompt], _dom_classes=["bl-opening"])
        for part in (self._reading, self._hide):
            set_visible(part, False)

    def browse(self, folder: Path) -> None:
        """List the notebook's DataFrames, the database's populations and tables, and a folder's data files."""
        folder = folder.expanduser().resolve()
        self._entries = [*self._list_notebook(), *self._list_folder(folder)]
        self.upload.folder = folder
        listed = pd.DataFrame([entry[:3] for entry in self._entries], columns=["name", "kind", "size"])
        self.listing.show(listed, f"In this notebook, and in {folder}", most=_MOST_LISTED)

    def begin(self, source: DataSource) -> None:
        """Open what `explore` was given. A doubt about a file is asked, or raised if nobody is there to answer."""
        self._set_source(source)
        set_visible(self._chooser, False)
        self._read(can_ask=has_widgets(shell := get_ipython()) and not is_unattended(shell))

    def _list_notebook(self) -> list[_ListedSource]:
        database = DatabaseFacade(self._connection)
        populations = {population.name: population.table for population in database.populations()}
        tables = {name: name for name in database.table_names() if name not in populations}
        entries = [
            _ListedSource(name, "DataFrame", _length_text(frame), partial(self._choose_frame, name))
            for name, frame in notebook_frames().items()
        ]
        for kind, stored in (("population", populations), ("table", tables)):
            entries += [
                _ListedSource(name, kind, count(database.count_rows(table), "row"), partial(self._choose, name))
                for name, table in stored.items()
            ]
        return entries

    def _list_folder(self, folder: Path) -> list[_ListedSource]:
        try:
            paths = sorted(itertools.islice(folder.iterdir(), 20 * _MOST_LISTED), key=lambda path: path.name.lower())
            paths = [path for path in paths if not path.name.startswith((".", "__", "~$"))]
            files = [(path, path.stat().st_size) for path in paths if is_data_file(path) and path.is_file()]
            folders = {"..": folder.parent} | {path.name: path for path in paths if path.is_dir()}
        except OSError as error:
            raise Error(f"Cannot list {folder}: {error.strerror}.") from None
        return [
            *(
                _ListedSource(path.name, "file", _size_text(size), partial(self._choose_file, path))
                for path, size in files
            ),
            *(_ListedSource(f"{name}/", "folder", "", partial(self.browse, path)) for name, path in folders.items()),
        ]

    def _open_typed_name(self, text: str) -> None:
        if not text:
            return
        path = self.upload.folder / Path(text).expanduser()
        if text in notebook_frames():
            self._choose_frame(text)
        elif named := [entry for entry in self._list_notebook() if entry.name.lower() == text.lower()]:
            named[0].open()
        elif path.is_dir():
            self.browse(path)
        elif path.is_file():
            self._choose_file(path)
        else:
            self._choose(text)

    def _choose(self, source: DataSource) -> None:
        self._set_source(source)
        self._read()

    def _choose_frame(self, name: str) -> None:
        """Open a DataFrame. It is looked up now, since a cell may have made it anew after it was listed."""
        if (frame := notebook_frames().get(name)) is None:
            raise Error(f"There is no DataFrame named {name!r} any longer.")
        self._choose(frame)

    def _choose_file(self, path: Path) -> None:
        self._set_source(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        if len(self.sheet.options) > 1:
            sheets = {label: partial(setattr, self.sheet, "value", name) for label, name in self.sheet.options[1:]}
            self._prompt.ask(f"Which sheet of {path.name}?", sheets)
        else:
            self._read()

    def _set_source(self, source: DataSource) -> None:
        is_file = isinstance(source, Path) or (isinstance(source, str) and Path(source).expanduser().is_file())
        sheets = sheets_of(Path(str(source))) if is_file else {}
        choices = [(f"{name} ({count(n_lines, 'line')})", name) for name, n_lines in sheets.items()]
        self._source, self._is_setting = source, True
        self.options.value, self.sheet.value = "", None
        self.sheet.offer([("Choose a sheet…", None), *choices] if len(choices) > 1 else [])
        self._is_setting = False
        set_visible(self._reading, is_file)
        set_visible(self._sheet_field, len(choices) > 1)

    def _read_again(self) -> None:
        if not self._is_setting:
            self._try_click(self._read)

    def _add_option(self, option: str) -> None:
        """Add an answer to the options. A list whose key is there already joins that list."""
        given, (key, bracket, items) = _unbracketed(self.options.value), option.partition(" = [")
        if bracket and key + bracket in given:
            self.options.value = given.replace(key + bracket, f"{key}{bracket}{items[:-1]}, ", 1)
        else:
            self.options.value = ", ".join(filter(None, [given, option]))

    def _read(self, can_ask: bool = True) -> None:
        assert self._source is not None
        sheet = "" if self.sheet.value is None else f"SHEET = {literal(self.sheet.value)}"
        options = ", ".join(filter(None, [sheet, _unbracketed(self.options.value)]))
        self._prompt.dismiss()
        self._message.value = paragraph("Reading…", "blurb")
        try:
            exploration = open_exploration(self._source, self._connection, options, warns=not can_ask)
        except Ambiguous as doubt:
            if not can_ask:
                raise
            self._message.value = ""
            answers = {label: partial(self._add_option, option) for label, option in doubt.options.items()}
            return self._prompt.ask(doubt.question, answers)
        self._message.value = paragraph("\n".join(exploration.notes), "note")
        set_visible(self._chooser, False)
        set_visible(self._hide, True)
        is_shadowed = isinstance(self._source, str) and not exploration.history and self._source in notebook_frames()
        if is_shadowed:
            self._prompt.ask(
                f"This is the database's {self._source}. The notebook's DataFrame of that name may differ.",
                {"Open the DataFrame": partial(self._try_click, self._choose_frame, str(self._source))},
            )
        set_visible(self, bool(exploration.notes) or is_shadowed)
        return self._on_open(exploration)

    def _try_click(self, act: Callable[..., None], *arguments: object) -> None:
        """Answer a click, and show its error, since there is no cell to raise that into."""
        self._message.value = ""
        self._prompt.dismiss()
        try:
            act(*arguments)
        except Error as error:
            self._show_error(error.message)

    def _show_error(self, message: str) -> None:
        self._message.value = paragraph(message, "error")


def _unbracketed(options: str) -> str:
    """Options without the brackets that an import's advice puts round them, since that may be pasted as it is."""
    options = options.strip()
    return options[1:-1] if options.startswith("(") and options.endswith(")") else options


def _length_text(frame: object) -> str:
    """How many rows a frame has; nothing for a lazy one, which does not know."""
    return count(len(frame), "row") if isinstance(frame, Sized) else ""


def _size_text(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.1f} MB" if n_bytes >= 1e6 else f"{-(-n_bytes // 1000):,} kB"
