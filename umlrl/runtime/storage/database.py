"""Create, validate and migrate umlrl's SQLite files."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar
from zlib import crc32

from .errors import ModelError
from .files import validate_output_path

BUSY_TIMEOUT_SECONDS = 60.0
"""How long to wait for another process's transaction."""

_TRANSIENT_ERRORS = ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "NOMEM", "PERM", "READONLY")


class Database:
    """A connection to the file `path`, which is created if necessary, or to memory if it is None.

    A subclass defines one kind of file. Each row has a checksum, since SQLite verifies no contents.
    The journal mode is SQLite's default, so a closed database is a single file.

    Raises:
        ModelError: The file is inaccessible, damaged, of another kind or of a newer format.
    """

    KIND: ClassVar[str]
    APPLICATION_ID: ClassVar[bytes]
    """Four letters that identify the kind of file."""
    FORMAT: ClassVar[int]
    TABLES: ClassVar[tuple[str, ...]]
    MIGRATIONS: ClassVar[Mapping[int, str]] = frozendict()
    """For each earlier format, the statement that turns a file into the next format."""
    CORRUPT_ROWS_QUERY: ClassVar[str]
    """A query for the rows whose checksums are wrong, with the SQL function `checksum`."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        if path and not path.exists():
            validate_output_path(path)
            path.parent.mkdir(parents=True, exist_ok=True)
        with self.translate_errors():
            # An absolute path is never mistaken for one of SQLite's special names.
            name = path.absolute() if path else ":memory:"
            self.connection = sqlite3.connect(
                name, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._create_if_empty()
                self._validate_file()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Close the connection."""
        self.connection.close()

    @contextmanager
    def write_transaction(self) -> Iterator[None]:
        """Run the block in one transaction, which is rolled back if the block raises."""
        # A transaction that began as a reader would not wait for another writer.
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn the block's errors in reading or writing the file into ModelError."""
        try:
            yield
        except (sqlite3.Error, ValueError, LookupError) as error:
            error_name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if error_name.startswith(_TRANSIENT_ERRORS) or isinstance(
                error, sqlite3.ProgrammingError
            ):
                raise ModelError(f"The {self.KIND} {self.path} can't be used: {error}.") from None
            raise (
                self._create_file_type_error()
                if error_name == "NOTADB"
                else self.create_corruption_error()
            ) from error

    def create_corruption_error(self) -> ModelError:
        """Create the error for a damaged file."""
        return ModelError(
            f"The {self.KIND} {self.path} is damaged, and was not modified. Restore it from a "
            "backup, or use another file: all of its contents can be recomputed."
        )

    def _create_if_empty(self) -> None:
        # The first read also rolls back the incomplete transaction of a killed process.
        if self._read_pragma("page_count"):
            return
        with self.write_transaction():
            # Another process may have created it. Also, SQLite treats a one-byte file as empty.
            if self.path and self.path.stat().st_size:
                self.connection.execute("ROLLBACK")
                return
            self.connection.execute(
                f"PRAGMA application_id = {int.from_bytes(self.APPLICATION_ID)}"
            )
            self.connection.execute(f"PRAGMA user_version = {self.FORMAT}")
            for table in self.TABLES:
                self.connection.execute(table)

    def _validate_file(self) -> None:
        if self._read_pragma("application_id") != int.from_bytes(self.APPLICATION_ID):
            raise self._create_file_type_error()
        is_intact = self._read_pragma("integrity_check(1)") == "ok"
        if is_intact and self._read_pragma("user_version") in self.MIGRATIONS:
            self._migrate()
        if (version := self._read_pragma("user_version")) not in (self.FORMAT, *self.MIGRATIONS):
            raise ModelError(
                f"{self.path} has format {version}, and this version of umlrl reads format "
                f"{self.FORMAT}. Use the version that wrote it, or another file."
            )
        if not is_intact or self._has_corrupt_row():
            raise self.create_corruption_error()

    def _migrate(self) -> None:
        with self.write_transaction():
            # Another process may have migrated it already.
            while (version := self._read_pragma("user_version")) in self.MIGRATIONS:
                self.connection.execute(self.MIGRATIONS[version])
                self.connection.execute(f"PRAGMA user_version = {version + 1}")
            # A damaged file must not be modified, so the migration is rolled back.
            if self._has_corrupt_row():
                raise self.create_corruption_error()

    def _has_corrupt_row(self) -> bool:
        self.connection.create_function("checksum", -1, compute_checksum, deterministic=True)
        return bool(self.connection.execute(f"{self.CORRUPT_ROWS_QUERY} LIMIT 1").fetchall())

    def _read_pragma(self, name: str) -> Any:
        return self.connection.execute(f"PRAGMA {name}").fetchall()[0][0]

    def _create_file_type_error(self) -> ModelError:
        return ModelError(
            f"{self.path} is not a {self.KIND} of umlrl, and was not modified. Use another file."
        )


def compute_checksum(*parts: object) -> int:
    """Return the CRC-32 of the string forms of `parts`."""
    return crc32("\n".join(map(str, parts)).encode())
