"""A file from the browser's machine to the kernel's."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from bayesloom.widgets.controls import StyledWidget, read_static


class Upload(StyledWidget):
    """A button that saves a file in `folder`, under a name that no other file there has.

    ipywidgets' own sends a file as one message, and Jupyter hangs up on a message of over 10 MB. This sends pieces.
    """

    _esm = read_static("view.js", "upload.js")

    def __init__(self, on_saved: Callable[[Path], None], on_error: Callable[[str], None]) -> None:
        super().__init__()
        self.folder = Path.cwd()
        self._on_saved, self._on_error = on_saved, on_error
        self._received: IO[bytes] | None = None
        self.on_msg(lambda _, message, buffers: self._receive(buffers, **message))

    def _receive(self, pieces: Sequence[bytes], name: str, start: int, is_last: bool) -> None:
        try:
            if start == 0 or self._received is None:
                # An upload that is broken off leaves nothing behind.
                self._received = tempfile.TemporaryFile()  # noqa: SIM115
            self._received.writelines(pieces)
            saved = self._save(self._received, Path(name).name) if is_last else None
        except OSError as error:
            self.send({"goes_on": False})
            return self._on_error(f"Cannot save {name} in {self.folder}: {error.strerror}.")
        self.send({"goes_on": not is_last})
        return self._on_saved(saved) if saved else None

    def _save(self, received: IO[bytes], name: str) -> Path:
        stem, dot, endings = name.partition(".")
        names = itertools.chain([name], (f"{stem}_{number}{dot}{endings}" for number in itertools.count(2)))
        path = next(self.folder / name for name in names if not (self.folder / name).exists())
        with received, path.open("xb") as file:
            received.seek(0)
            shutil.copyfileobj(received, file)
        return path
