"""The checkpoint store: completed work on disk, from which an interrupted run resumes to the same numbers."""

import hashlib
import io
import os
import shutil
import uuid
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hrgx.errors import InputError
from hrgx.files import PathLike, check_writable
from hrgx.seeds import resolve_seed

Entry = Mapping[str, np.ndarray]
_CHECKSUM_SIZE = hashlib.sha256().digest_size


@dataclass(frozen=True)
class CheckpointStore:
    """Named entries of arrays, one .npz file each, in `directory`. A store without a directory holds nothing.

    A key must identify all inputs of its entry. `store / key` holds the intermediate results of the entry `key`.
    Each file ends with a checksum. Concurrent runs may share a store.
    """

    directory: Path | None = None

    @classmethod
    def open(cls, directory: PathLike | None) -> "CheckpointStore":
        if directory is None:
            return cls()
        if not isinstance(directory, str | os.PathLike):
            raise InputError(f"checkpoint must be the path of a directory, got {directory!r}.")
        path = Path(directory).expanduser().resolve()
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create the checkpoint directory {directory}: {error.strerror}.") from error
        check_writable(path / "seed.npz")
        return cls(path)

    def __truediv__(self, key: str) -> "CheckpointStore":
        return CheckpointStore(self.directory and self.directory / key)

    def __contains__(self, key: str) -> bool:
        return self.read_entry(key) is not None

    def read_entry(self, key: str) -> Entry | None:
        """Return None for an entry that is missing or damaged."""
        if self.directory is None:
            return None
        try:
            content = (self.directory / f"{key}.npz").read_bytes()
        except OSError:
            return None
        payload, checksum = content[:-_CHECKSUM_SIZE], content[-_CHECKSUM_SIZE:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        with np.load(io.BytesIO(payload)) as archive:
            return {name.removesuffix("_"): archive[name] for name in archive}

    def write_entry(self, key: str, arrays: Mapping[str, ArrayLike]) -> None:
        """Write atomically, then delete the intermediate results. Object arrays are stored as strings."""
        if self.directory is None:
            return
        # The underscore keeps a name such as "file" apart from the keywords of np.savez.
        entry = {f"{name}_": np.asarray(array) for name, array in arrays.items()}
        entry |= {name: array.astype(str) for name, array in entry.items() if array.dtype == object}
        np.savez(buffer := io.BytesIO(), **entry)  # type: ignore[arg-type]
        buffer.write(hashlib.sha256(buffer.getbuffer()).digest())
        self.directory.mkdir(parents=True, exist_ok=True)
        # The checksum exposes an entry that a power failure truncates, so there is no need to wait for fsync.
        temporary_path = self.directory / f".{uuid.uuid4().hex}"
        try:
            temporary_path.write_bytes(buffer.getbuffer())
            temporary_path.replace(self.directory / f"{key}.npz")
        finally:
            temporary_path.unlink(missing_ok=True)
        shutil.rmtree(self.directory / key, ignore_errors=True)

    def write_or_warn(self, key: str, arrays: Mapping[str, ArrayLike]) -> None:
        """Like `write_entry`, for arrays that are still useful in memory if the disk is full."""
        try:
            self.write_entry(key, arrays)
        except FileNotFoundError:  # a concurrent run has completed the parent entry, and deleted this directory
            pass
        except OSError as error:
            warnings.warn(f"No checkpoint could be written to {self.directory}: {error.strerror}.", stacklevel=1)

    def load_or_compute(self, key: str, compute: Callable[[], Mapping[str, ArrayLike]]) -> Entry:
        if (entry := self.read_entry(key)) is None:
            entry = {name: np.asarray(array) for name, array in compute().items()}
            self.write_or_warn(key, entry)
        return entry

    def resolve_seed(self, seed: int | None) -> int:
        """Return `seed`; if it is None, the random seed of the first run that used this store."""
        if seed is None:
            return int(self.load_or_compute("seed", lambda: {"seed": resolve_seed(None)})["seed"])
        return resolve_seed(seed)
