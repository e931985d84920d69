"""The options that every numba kernel is compiled with."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels work in arrays that their callers own. Leaving out numba's runtime makes an allocation a
# compile error, drops all reference counting, and shortens compilation.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Casts for use in kernels, where `int` and `float` would leave a 32-bit value as it is.
index = cast(Callable[[Any], int], np.int64)
single = cast(Callable[[Any], float], np.float32)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call. Keep it in their file: the cache misses edits elsewhere."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
