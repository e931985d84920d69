"""Names for the array types that cross module boundaries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

# What a fitted model is stored as: plain arrays, so that opening a file never runs code.
Arrays = Mapping[str, NDArray[Any]]
