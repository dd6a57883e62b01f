"""Type aliases for NumPy arrays, and arrays of arbitrary objects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
ArrayPair = tuple[Array, Array]


def build_object_array(items: Sequence[object], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def split_batches(count: int, size: int = 2048) -> list[slice]:
    """Return slices that cover `count` rows, to bound the memory of a vectorised call."""
    return [slice(start, start + size) for start in range(0, count, size)]
