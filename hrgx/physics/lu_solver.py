"""In-place LU solver for small linear systems.

Pivoting is unnecessary: up to a scaling of rows and columns, the sector Jacobians are positive definite and the
constraint Jacobians nearly so.
"""

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.jit import compile_inline


@compile_inline
def factor_lu(matrix: Array, size: int) -> None:
    """Overwrite the leading `size` x `size` block with its LU factors, storing the reciprocals of U's diagonal."""
    n, one = np.uint64(size), np.uint64(1)
    for k in range(n):
        inverse_pivot = matrix[k, k] = 1 / matrix[k, k]
        for i in range(k + one, n):
            multiplier = matrix[i, k] = matrix[i, k] * inverse_pivot
            for j in range(k + one, n):
                matrix[i, j] -= multiplier * matrix[k, j]


@compile_inline
def solve_lu(factors: Array, size: int, vector: Array) -> None:
    """Overwrite `vector` with the solution x of L U x = vector."""
    n, one = np.uint64(size), np.uint64(1)
    for k in range(n):
        value = vector[k]
        for i in range(k + one, n):
            vector[i] -= factors[i, k] * value
    for reverse_index in range(n):
        j = n - one - reverse_index
        value = vector[j] = vector[j] * factors[j, j]
        for i in range(j):
            vector[i] -= factors[i, j] * value


@compile_inline
def solve_lu_transposed(factors: Array, size: int, vector: Array) -> None:
    """Overwrite `vector` with the solution x of (L U)^T x = vector."""
    n, one = np.uint64(size), np.uint64(1)
    for k in range(n):
        value = vector[k] = vector[k] * factors[k, k]
        for i in range(k + one, n):
            vector[i] -= factors[k, i] * value
    for reverse_index in range(n):
        j = n - one - reverse_index
        value = vector[j]
        for i in range(j):
            vector[i] -= factors[j, i] * value
