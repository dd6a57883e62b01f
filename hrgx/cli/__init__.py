"""The `hrgx` command."""

import gc

from hrgx.cli.commands import main

__all__ = ["main", "run_process"]


def run_process() -> int:
    """Run `main` in a process of its own, with less garbage collection: the imported modules are never garbage."""
    gc.freeze()
    gc.set_threshold(20_000)
    try:
        return main()
    finally:
        gc.freeze()  # saves several full collections at exit
