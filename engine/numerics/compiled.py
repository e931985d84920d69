"""The options that every numba kernel is compiled with, and the cache that keeps it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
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


def _digest_of_engine() -> str:
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        if source.is_file():
            digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _digest_of_engine()


class _EngineCache(FunctionCache):  # type: ignore[misc]
    """numba watches only a kernel's own file, though its machine code holds callees and constants from others.

    So the cache's files are named after the whole engine's source. One that cannot be read or written is done without.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{_DIGEST}", _DIGEST)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)
            for file in Path(self.cache_path).glob("*.nb[ci]"):
                if _DIGEST not in file.name:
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
