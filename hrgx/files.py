"""Atomic file writes and work directories: neither a failure nor a concurrent run damages an existing file."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hrgx.errors import InputError

PathLike = str | os.PathLike[str]
_LOCK_NAME = "lock"


def check_writable(path: PathLike) -> Path:
    """Return the resolved `path`, or raise InputError if no file can be written there."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The output must be a path, got {path!r}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    try:
        if os.path.lexists(target) and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a directory or a device, not a file.")
        if target.exists() and not os.access(target, os.W_OK):  # a rename would ignore the write protection
            raise InputError(f"Cannot write {path}: the file is read-only.")
        with tempfile.TemporaryFile(dir=target.parent):
            return target
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror} ({target.parent}).") from error


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    target = check_writable(path)
    with tempfile.TemporaryDirectory(prefix=".hrgx-", dir=target.parent) as temporary_directory:
        temporary_path = Path(temporary_directory) / target.name
        yield temporary_path
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target)


def _lock_free_directory(base: Path, stack: ExitStack) -> Path:
    """Return the first of `base`, `base`-1, ... that no live run has locked. `stack` releases the lock."""
    import locket

    for index in itertools.count():
        directory = base.with_name(f"{base.name}-{index}") if index else base
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create the directory {directory}: {error.strerror}.") from error
        try:
            stack.enter_context(locket.lock_file(str(directory / _LOCK_NAME), timeout=0))
        except (locket.LockError, FileNotFoundError):  # in use, or just deleted by its last user
            continue
        except OSError:  # some cluster file systems have no locks
            pass
        break
    return directory


@contextmanager
def claim_work_directory(base: Path) -> Iterator[Path]:
    """Yield a directory for intermediate results that no concurrent run uses, and delete it if the block succeeds.

    After a failure or a kill, the next claim of `base` gets the directory with its contents.
    """
    directory = base
    try:
        with ExitStack() as stack:
            yield (directory := _lock_free_directory(base, stack))
            for path in set(directory.iterdir()) - {directory / _LOCK_NAME}:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    finally:
        with suppress(OSError):
            if os.listdir(directory) == [_LOCK_NAME]:
                (directory / _LOCK_NAME).unlink()
                directory.rmdir()
