"""Loading of one file, or of the files in a collection (a directory or archive). Nothing is extracted to disk."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePath, PurePosixPath

from hrgx.data import limits
from hrgx.errors import InputError
from hrgx.hadrons.tables import iterate_records

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, OSError)


class NoYieldsError(InputError):
    """A valid file contains no yields. In a collection it is skipped and listed in attrs["ignored"]."""

    def __init__(self, message: str, reasons: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.reasons = list(reasons) or [message]  # one line for each part that is not read


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


@dataclass(frozen=True)
class InputFile:
    """The content of a file on disk or in an archive. `name` identifies it in error messages."""

    name: str
    content: bytes = field(repr=False)
    metadata: Mapping[str, str] = field(default_factory=dict)  # from the index of a HEPData record

    @property
    def path(self) -> PurePath:
        return PurePath(self.name)

    @cached_property
    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.content.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self.name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None

    @cached_property
    def lines(self) -> list[str]:
        limits.check_limit(self.name, max(map(self.content.count, b"\r\n")), limits.MAX_ROWS, "lines")
        return re.split(r"\r\n?|\n", self.text)

    def get_first_record(self) -> str:
        return next((text for _, text in iterate_records(self.name, self.lines)), "")


def is_collection(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(_ARCHIVE_SUFFIXES)


def load_file(path: Path) -> InputFile:
    """Load `path`. The size is checked again after reading, because a pipe reports none."""
    try:
        limits.check_limit(str(path), path.stat().st_size, limits.MAX_BYTES, "bytes")
        with path.open("rb") as file:
            content = file.read(limits.MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    limits.check_limit(str(path), len(content), limits.MAX_BYTES, "bytes")
    return InputFile(str(path), content)


def _iterate_members(path: Path) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    """Yield (relative name, size in bytes, function that reads the content) for each file in a collection."""
    if path.is_dir():
        for file in filter(Path.is_file, path.rglob("*")):
            yield file.relative_to(path).as_posix(), file.stat().st_size, file.read_bytes
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zip_file:
            for info in zip_file.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, partial(zip_file.read, info)
    else:
        with tarfile.open(path) as tar_file:
            for entry in tar_file:
                # Skipping a member of a compressed tar file still decompresses it.
                limits.check_limit(str(path), entry.offset_data + entry.size, 20 * limits.MAX_BYTES, "unpacked bytes")
                if entry.isfile() and (stream := tar_file.extractfile(entry)):
                    yield entry.name, entry.size, stream.read


def load_collection(path: Path, suffixes: Collection[str]) -> tuple[list[InputFile], list[str]]:
    """Return the files in a collection that have one of `suffixes`, and the names of the others, both sorted."""
    files, skipped_names, total_bytes = [], [], 0
    try:
        for file_count, (name, size, read_content) in enumerate(_iterate_members(path), 1):
            limits.check_limit(str(path), file_count, limits.MAX_FILES, "files")
            member = PurePosixPath(name)
            if any(part.startswith((".", "__MACOSX", "~$")) and part != ".." for part in member.parts):
                continue
            if member.suffix.lower() not in suffixes or member.stem.lower() in ("readme", "license", "licence"):
                skipped_names.append(name)
                continue
            total_bytes += size
            limits.check_limit(str(path), total_bytes, limits.MAX_BYTES, "bytes")
            files.append(InputFile(f"{path}/{member}", read_content()))
    except ARCHIVE_ERRORS as error:
        raise InputError(f"{path} cannot be read ({error}). If it was downloaded, download it again.") from None
    return sorted(files, key=lambda file: file.name), sorted(skipped_names)
