"""Write files atomically, so that neither a reader nor a crash sees a partial one."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import ModelError

if sys.platform != "win32":
    import fcntl

_STAGING_NAME = re.compile(r"\.[0-9a-f]{16}\.partial")


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file `path` with `data`; see `open_atomically`."""
    with open_atomically(path) as file:
        file.write(data)


def copy_atomically(source: Path, destination: Path) -> None:
    """Replace the file `destination` with a copy of `source`; see `open_atomically`."""
    with source.open("rb") as reader, open_atomically(destination) as writer:
        shutil.copyfileobj(reader, writer)


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a staging file that replaces `path` if the block succeeds, and create its directories.

    Of two concurrent writers, the last one wins. Staging files that killed writers left in the same
    directory are removed.
    """
    if path.is_char_device() or path.is_fifo():  # Such as /dev/null, which must not be replaced.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()  # Replace the target of a symbolic link, not the link.
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_files(path.parent)
    try:
        with _open_staging_file(path.parent) as (staging_path, file):
            with suppress(OSError):  # There is no older file, or no permissions on this disk.
                shutil.copymode(path, staging_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # Elsewhere the lock must last until after the rename.
                file.close()
            staging_path.replace(path)
    except OSError as error:
        error.filename = path  # Not the staging file, which means nothing to the user.
        raise


@contextmanager
def _open_staging_file(directory: Path) -> Iterator[tuple[Path, BinaryIO]]:
    while True:
        path = directory / f".{secrets.token_hex(8)}.partial"
        try:
            with path.open("xb") as file:
                _acquire_lock(file.fileno(), blocking=True)
                if path.exists():  # Otherwise another writer removed it before it was locked.
                    yield path, file
                    return
        finally:
            with suppress(OSError):
                path.unlink()


def _remove_abandoned_files(directory: Path) -> None:
    with suppress(OSError):
        for path in (path for path in directory.iterdir() if _STAGING_NAME.fullmatch(path.name)):
            with suppress(OSError), path.open("rb") as file:
                if _acquire_lock(file.fileno(), blocking=False):
                    path.unlink()


@contextmanager
def lock_directory(directory: Path) -> Iterator[bool]:
    """Wait for an advisory lock on `directory`, and yield whether its file system has locks."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except PermissionError:  # As on Windows, for any directory.
        descriptor = None
    try:
        yield descriptor is not None and _acquire_lock(descriptor, blocking=True)
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _acquire_lock(descriptor: int, blocking: bool) -> bool:
    """Try to lock a file until it is closed. The kernel also unlocks it if the process dies."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            return True
    return False


def validate_output_path(
    output_path: Path, expected: str = "", is_replaceable: Callable[[Path], bool] | None = None
) -> None:
    """Check that `output_path` can be written, before a long computation produces its contents.

    Args:
        output_path: The file to write. Its directories need not exist.
        expected: What an existing file must be, for the message, such as "a policy file".
        is_replaceable: Returns whether an existing path may be overwritten. By default it may.

    Raises:
        ModelError: The nearest existing parent is not a writable directory, or `output_path`
            exists and is not replaceable.
    """
    directory = next(parent for parent in output_path.resolve().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise ModelError(f"Cannot write {output_path}: {directory} is not a writable directory.")
    if is_replaceable and output_path.exists() and not is_replaceable(output_path):
        raise ModelError(f"Cannot overwrite {output_path}: it is not {expected}. Use another path.")
