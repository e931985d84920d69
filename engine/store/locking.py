"""Keeping other processes out of an open file.

DuckDB takes a POSIX lock, which a process loses when it closes any handle on the file, as `shutil.copy` does. So
that lock is exchanged for one that belongs to a handle of our own. Both kinds keep every other DuckDB out.
"""

import os
import struct
import sys
import weakref
from contextlib import AbstractContextManager, nullcontext, suppress
from io import FileIO
from pathlib import Path

if sys.platform == "win32":

    def hold(path: Path) -> AbstractContextManager[object]:
        """On Windows, DuckDB's own handle keeps others out for as long as it is open."""
        return nullcontext()

else:
    import fcntl

    _held: "weakref.WeakSet[FileIO]" = weakref.WeakSet()

    def hold(path: Path) -> AbstractContextManager[object]:
        """Take over from the lock that DuckDB has just put on the file. Closing the handle lets the file go."""
        handle = FileIO(path, "r+")
        _held.add(handle)
        # The two kinds can overlap only while both are shared, and a gap between them would let a writer in.
        try:
            fcntl.lockf(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
            _lock(handle, is_exclusive=False)
            fcntl.lockf(handle, fcntl.LOCK_UN)
            _lock(handle, is_exclusive=True)
        except OSError:
            # A file system without such locks keeps DuckDB's kind, if it has even that.
            with suppress(OSError):
                fcntl.lockf(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return handle

    def _lock(handle: FileIO, is_exclusive: bool) -> None:
        if sys.platform == "linux":
            whole_file = struct.pack("hhqqi4x", fcntl.F_WRLCK if is_exclusive else fcntl.F_RDLCK, os.SEEK_SET, 0, 0, 0)
            fcntl.fcntl(handle, fcntl.F_OFD_SETLK, whole_file)
        else:
            # On macOS and the BSDs, unlike Linux, this kind and POSIX locks see each other.
            fcntl.flock(handle, (fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)

    def _let_go_in_child() -> None:
        """A forked worker would otherwise keep the file locked after its parent has closed it."""
        for handle in _held:
            handle.close()

    os.register_at_fork(after_in_child=_let_go_in_child)
