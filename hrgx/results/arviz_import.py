"""Imports ArviZ, whose import has side effects."""

import os
import tempfile
import warnings
from functools import cache
from types import ModuleType


@cache
def import_arviz() -> ModuleType:
    """ArviZ 0.23 announces its successor on import, and fails if it cannot record that in the user's cache."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        try:
            import arviz
        except OSError:
            from unittest import mock

            with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, XDG_CACHE_HOME=directory):
                import arviz
    return arviz
