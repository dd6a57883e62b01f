"""Checks each numba internal that hrgx/physics/jit.py relies on."""

import ast
import re
from contextlib import contextmanager
from pathlib import Path

import numba
import numpy as np
import pytest

from hrgx.physics import jit
from hrgx.physics.records import CHEBYSHEV_SIZE


@contextmanager
def report_numba_change(feature):
    """Convert any failure in the block into a message that names `feature` and the file to update."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        pytest.fail(f"numba {numba.__version__} changed {feature}. Update hrgx/physics/jit.py. Cause: {error!r}")


@pytest.fixture(autouse=True)
def cache_directory(monkeypatch, tmp_path):
    """An empty numba cache, so that each test compiles its functions."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_nrt_option_controls_allocation():
    def allocate_array(size):
        return np.zeros(size).sum()

    with report_numba_change("the private option _nrt"):
        with pytest.raises(numba.NumbaError):
            jit.compile_kernel(allocate_array)(3)
        assert jit.compile_allocating_kernel(allocate_array)(3) == 0


@pytest.mark.parametrize("decorator", [jit.compile_helper, jit.compile_inline])
def test_helpers_compile_without_wrappers_or_reference_counting(decorator):
    def get_first(values):
        return values[0]

    with report_numba_change("the options _nrt, no_cpython_wrapper or no_cfunc_wrapper"):
        helper = decorator(get_first)
        helper.compile("(float64[::1],)")
        (llvm_ir,) = helper.inspect_llvm().values()
        assert "get_first" in llvm_ir
        for symbol in ("NRT_incref", "cpython", "cfunc"):
            assert symbol not in llvm_ir, f"the LLVM IR contains {symbol}"


def test_cache_file_names_contain_source_digest(cache_directory):
    def add_one(value):
        return value + 1

    with report_numba_change("the naming of cache files after __qualname__"):
        assert jit.compile_kernel(add_one)(1) == 2
        assert list(cache_directory.rglob(f"*add_one_{jit._SOURCE_DIGEST}*"))


@pytest.mark.parametrize(("start", "count"), [(0, 1), (2, 5)])
def test_double_series_intrinsic_matches_numpy(start, count):
    def call_intrinsic(coefficients, start, count, ratio, basis):
        return jit.sum_double_series(coefficients, start, count, ratio, basis)

    rng = np.random.default_rng(0)
    coefficients, basis = rng.normal(size=(8, CHEBYSHEV_SIZE)), rng.normal(size=CHEBYSHEV_SIZE)
    expected = 0.7 ** np.arange(count) @ coefficients[start : start + count] @ basis
    with report_numba_change("numba.core.cgutils, the array data model or llvmlite's IR builder"):
        actual = jit.compile_kernel(call_intrinsic)(coefficients.ravel(), start, count, 0.7, basis)
        assert actual == pytest.approx(expected, rel=1e-12)


def test_no_other_physics_module_imports_numba():
    importers = set()
    for path in Path(jit.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and re.search("numba|llvmlite", ast.unparse(node)):
                importers.add(path.name)
    assert importers == {"jit.py"}


def test_kernel_compiles_without_a_writable_cache():
    exec(compile("def add_two(value): return value + 2", "<no source file>", "exec"), namespace := {})
    jit._warn_of_missing_cache.cache_clear()
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):  # numba finds no cache directory for this function
        assert jit.compile_kernel(namespace["add_two"])(1) == 3
