"""Products with matrices that are mostly zero in a fit of many bins."""

from typing import Any

import numpy as np

from hrgx.arrays import Array

_MIN_SPARSE_SIZE = 40_000  # below this, a dense product is faster
_MAX_SPARSE_DENSITY = 0.03


class LinearMap:
    """Multiplies row vectors by `matrix` (..., inputs, outputs), in sparse form if that is one large, sparse matrix."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self._sparse_transpose: Any = None
        is_single = matrix.size == matrix.shape[-2] * matrix.shape[-1]
        if is_single and max(_MIN_SPARSE_SIZE, np.count_nonzero(matrix) / _MAX_SPARSE_DENSITY) < matrix.size:
            from scipy.sparse import csr_array

            self._sparse_transpose = csr_array(matrix.reshape(matrix.shape[-2:]).T)

    def __call__(self, vectors: Array) -> Array:
        if self._sparse_transpose is None:
            return vectors @ self._matrix
        product = self._sparse_transpose @ vectors.reshape(-1, vectors.shape[-1]).T
        return product.T.reshape(*vectors.shape[:-1], -1)
