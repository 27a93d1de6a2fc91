"""Read and write files in NumPy's .npz format, with plain arrays and a JSON header."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from lzma import LZMAError
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import ModelError
from .files import open_atomically, validate_output_path
from .memory import exceeds_memory_limit

type ArchiveHeader = dict[str, Any]

_DAMAGE_ERRORS = (
    *(BadZipFile, ZlibError, LZMAError, EOFError, OSError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError, AttributeError),
)
"""What reading a damaged file, or using its malformed contents, can raise."""


@dataclass(frozen=True)
class ArchiveFormat:
    """One kind of archive. Reading an unreadable, damaged or newer file raises ModelError.

    Attributes:
        noun: The kind's name in messages, with its article.
        suffix: The usual file name extension.
        format: The format version that is written. All earlier versions are read too.
        required_key: A header key that distinguishes this kind from other kinds of archive.
    """

    noun: str
    suffix: str
    format: int
    required_key: str = "format"

    def validate_output_path(self, output_path: Path) -> None:
        """Raise ModelError if `output_path` is unwritable, or exists and is not of this kind."""
        validate_output_path(output_path, self.noun, self._is_replaceable)

    def _is_replaceable(self, path: Path) -> bool:
        if not path.is_file() or not path.stat().st_size:
            return not path.is_dir() and (path.is_file() or path.suffix == self.suffix)
        try:
            with ZipFile(path) as archive:
                header = _read_header(archive)
        except _DAMAGE_ERRORS:
            with path.open("rb") as file:
                start = file.read(4096)
            # A damaged archive begins with the name of its first member or, after a crash, zeros.
            return path.suffix == self.suffix and (b"header.npy" in start or not any(start))
        self._check_format(path, header)
        return self.required_key in header

    def _check_format(self, path: Path, header: ArchiveHeader) -> None:
        if header.get("format") not in range(1, self.format + 1):
            raise ModelError(
                f"{path} has format {header.get('format')}, and this version of umlrl reads "
                f"formats up to {self.format}. Use the version that wrote it, or another file."
            )

    def write(self, path: Path, header: Mapping[str, Any], arrays: Mapping[str, ArrayLike]) -> None:
        """Validate `path`, and atomically write `header` and `arrays` to it."""
        self.validate_output_path(path)
        text = json.dumps({"format": self.format, **header})
        # `savez_compressed` has no level parameter, and its own level takes five times as long.
        with (
            open_atomically(path) as file,
            ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for name, array in {"header": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    def read_header[T](self, path: Path, build: Callable[[ArchiveHeader], T]) -> T:
        """Return `build(header)` for the file `path`, without reading its arrays."""
        with self._open_archive(path) as (header, _):
            return build(header)

    def read[T](self, path: Path, build: Callable[[ArchiveHeader, dict[str, Any]], T]) -> T:
        """Return `build(header, arrays)` for the file `path`. Its errors count as damage."""
        with self._open_archive(path) as (header, archive):
            names = archive.namelist()
            return build(header, {x.removesuffix(".npy"): _read_array(archive, x) for x in names})

    @contextmanager
    def _open_archive(self, path: Path) -> Iterator[tuple[ArchiveHeader, ZipFile]]:
        try:
            file = path.open("rb")
        except OSError as error:
            raise ModelError(f"{path} can't be read: {error.strerror}.") from None
        try:
            with file, ZipFile(file) as archive:
                if exceeds_memory_limit(sum(member.file_size for member in archive.infolist())):
                    raise ModelError(f"{path} is damaged, or too large for the available memory.")
                header = _read_header(archive)
                self._check_format(path, header)
                yield header, archive
        except _DAMAGE_ERRORS as error:
            raise ModelError(f"{path} is not {self.noun}, or is damaged.") from error


def _read_header(archive: ZipFile) -> ArchiveHeader:
    header: ArchiveHeader = json.loads(_read_array(archive, "header.npy").tobytes())
    return header


def _read_array(archive: ZipFile, name: str) -> NDArray[Any]:
    # Read the whole member, so that its checksum is verified before NumPy parses any of it.
    array: NDArray[Any] = np.load(BytesIO(archive.read(name)), allow_pickle=False)
    return array
