"""Store trial results in SQLite, so that a killed study loses no finished trial."""

import json
from collections.abc import Iterable
from typing import Any

from umlrl.runtime.storage.cache import compute_digest
from umlrl.runtime.storage.database import Database, compute_checksum

_CSV_TABLE = """CREATE TABLE csv_files (
    content_hash TEXT PRIMARY KEY) -- of each CSV file that a study with these results wrote"""


class ResultsDatabase(Database):
    """Results by trial key. Results for older models remain, under their own keys."""

    KIND, APPLICATION_ID, FORMAT = "results file", b"umlS", 2
    TABLES = (
        """CREATE TABLE trials (
    key TEXT PRIMARY KEY, -- a hash of all that the result depends on
    trial TEXT NOT NULL,  -- JSON, for people: model, function, parameters, arguments
    result TEXT NOT NULL, -- JSON
    checksum INTEGER NOT NULL)""",
        _CSV_TABLE,
    )
    MIGRATIONS = frozendict({1: _CSV_TABLE})
    CORRUPT_ROWS_QUERY = "SELECT 1 FROM trials WHERE checksum IS NOT checksum(key, trial, result)"

    def find_results(self, keys: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Return the stored result for each of `keys` that has one."""
        query = "SELECT key, result FROM trials WHERE key IN (SELECT value FROM json_each(?))"
        with self.translate_errors():
            rows = self.connection.execute(query, [json.dumps(list(keys))])
            return {key: json.loads(result) for key, result in rows}

    def add_result(self, key: str, trial: str, result: str) -> None:
        """Store the JSON `result` under `key`, with the JSON description `trial`."""
        row = key, trial, result, compute_checksum(key, trial, result)
        with self.translate_errors():
            self.connection.execute("REPLACE INTO trials VALUES (?, ?, ?, ?)", row)

    def record_csv(self, content: bytes) -> None:
        """Record the hash of the `content` of a CSV file that a study writes."""
        with self.translate_errors():
            self.connection.execute("REPLACE INTO csv_files VALUES (?)", [compute_digest(content)])

    def has_written_csv(self, content: bytes) -> bool:
        """Return whether `record_csv` has recorded exactly this `content`."""
        with self.translate_errors():
            query = "SELECT 1 FROM csv_files WHERE content_hash = ?"
            return bool(self.connection.execute(query, [compute_digest(content)]).fetchall())
