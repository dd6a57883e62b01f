"""A limit of one BLAS thread during fits: the matrices are small, and results must not depend on the thread count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_active_limits: list[Any] = []


@cache
def _get_controller() -> Any:
    import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded before it can be limited
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is process-wide, so the first caller to enter sets it and the last to exit restores it."""
    with _lock:
        limit = _active_limits[0] if _active_limits else _get_controller().limit(limits=1, user_api="blas")
        _active_limits.append(limit)
    try:
        yield
    finally:
        with _lock:
            limit = _active_limits.pop()
            if not _active_limits:
                limit.restore_original_limits()
