"""The options that every numba kernel is compiled with, and the cache that keeps it."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels work in arrays that their callers own. Leaving out numba's runtime makes an allocation a
# compile error, drops all reference counting, and shortens compilation.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Casts for use in kernels, where `int` and `float` would leave a 32-bit value as it is.
index = cast(Callable[[Any], int], np.int64)
single = cast(Callable[[Any], float], np.float32)

_ENGINE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^ *from bayesloom\.engine([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _imported_by(source: Path) -> list[Path]:
    """The engine's files that this one imports."""
    places = []
    for module, names in _IMPORT.findall(source.read_text("utf-8")):
        package = _ENGINE.joinpath(*module.split("."))
        places += [package, *(package / name for name in re.findall(r"\w+", names))]
    return [file for place in places for file in (place.with_suffix(".py"), place / "__init__.py") if file.is_file()]


@cache
def _digest(source: Path) -> str:
    """Of a file, and of all that it imports from the engine, directly or not."""
    sources = [source]
    for known in sources:
        sources += [file for file in dict.fromkeys(_imported_by(known)) if file not in sources]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]


class _EngineCache(FunctionCache):  # type: ignore[misc]
    """numba watches only a kernel's own file, though its machine code holds callees and constants from others.

    So the cache's files are named after those too. One that cannot be read or written is done without.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        self._module, self._digest = source.stem, _digest(source)
        name = f"{self._impl.filename_base}.{self._digest}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)
            for file in Path(self.cache_path).glob(f"{self._module}.*.nb[ci]"):
                if self._digest not in file.name:
                    file.unlink()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    # This is how numba says that no folder can be written to. Each process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _EngineCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Like `inlined`, for a long function that several kernels call: it is compiled once, and not in each."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
