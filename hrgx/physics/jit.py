"""The numba decorators and the one LLVM intrinsic of the kernels.

This is the only module that imports numba or llvmlite. It relies on their internals: the options `_nrt` and
`no_*_wrapper`, the naming of cache files, and `numba.core`. tests/physics/test_jit.py checks each.
"""

import functools
import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hrgx.physics.records import CHEBYSHEV_SIZE

MAX_THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]

# numba invalidates a cached function only when its own file changes. A digest of the package in the function's name
# also invalidates it when a callee changes.
_SOURCE_PATHS = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCE_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCE_PATHS)).hexdigest()[:8]


@functools.cache
def _warn_of_missing_cache() -> None:
    warnings.warn(
        "Neither hrgx's installation nor the user cache directory is writable, so every process compiles the kernels"
        " again. Set the environment variable NUMBA_CACHE_DIR to a writable directory to compile them once.",
        stacklevel=1,
    )


def _build_decorator(cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    # These fastmath flags preserve infinities and NaN, which signal a failed point.
    options |= {"error_model": "numpy", "fastmath": {"contract", "arcp", "nsz"}, "no_cfunc_wrapper": True}

    def compile_function(function: Callable[..., Any]) -> Any:
        if cache:
            function.__qualname__ = f"{function.__name__}_{_SOURCE_DIGEST}"
            try:
                return numba.njit(cache=True, **options)(function)
            except RuntimeError:  # numba's error when it finds no writable cache directory
                _warn_of_missing_cache()
        return numba.njit(**options)(function)

    return compile_function


# For a loop over points that Python calls. It is cached on disk, releases the GIL and cannot allocate.
compile_kernel = _build_decorator(cache=True, nogil=True, _nrt=False)
compile_allocating_kernel = _build_decorator(cache=True, nogil=True, _nrt=True)
# For a function that only kernels call. Without reference counting, passing arrays to it has almost no overhead.
compile_helper = _build_decorator(no_cpython_wrapper=True, _nrt=False)
# For a short helper in an inner loop, which LLVM must inline.
compile_inline = _build_decorator(no_cpython_wrapper=True, _nrt=False, forceinline=True)
# For a helper with one caller. Inlining it in numba's IR avoids optimising all of its callees once more.
compile_ir_inline = _build_decorator(inline="always")


def _sum_double_series(typing_context: Any, coefficients: Any, start: Any, count: Any, ratio: Any, basis: Any) -> Any:
    """Sum ratio^k coefficients[(start + k) CHEBYSHEV_SIZE + d] basis[d] over k < count and d < CHEBYSHEV_SIZE.

    `count` must be at least 1. The SIMD instructions are explicit because numba does not vectorise so short a loop.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.DoubleType(), CHEBYSHEV_SIZE)

        def load_vector(argument_index: int, offset: Any) -> Any:
            array = context.make_array(signature.args[argument_index])(context, builder, arguments[argument_index])
            return builder.load(builder.gep(builder.bitcast(array.data, vector_type.as_pointer()), [offset]), align=8)

        def select_lanes(vector: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))

        _, start, count, ratio, _ = arguments
        zero, last_index = start.type(0), builder.add(start, builder.sub(count, start.type(1)))
        ratios = select_lanes(builder.insert_element(vector_type(None), ratio, zero), [0] * CHEBYSHEV_SIZE)
        total = cgutils.alloca_once_value(builder, load_vector(0, last_index))
        with cgutils.for_range(builder, count, start=start.type(1)) as loop:  # Horner's scheme in `ratio`
            scaled = builder.fmul(builder.load(total), ratios, flags=("contract",))
            term = load_vector(0, builder.sub(last_index, loop.index))
            builder.store(builder.fadd(scaled, term, flags=("contract",)), total)
        sums = builder.fmul(builder.load(total), load_vector(4, zero))
        while half := sums.type.count // 2:
            sums = builder.fadd(select_lanes(sums, [*range(half)]), select_lanes(sums, [*range(half, 2 * half)]))
        return builder.extract_element(sums, zero)

    return types.float64(coefficients, types.int64, types.int64, types.float64, basis), generate_ir


sum_double_series: Any = intrinsic(_sum_double_series)
