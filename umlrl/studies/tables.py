"""Format a study's results as aligned text and as CSV."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from umlrl.runtime.policies.intervals import IntervalEstimate
from umlrl.runtime.policies.statistics_tables import align_cells
from umlrl.runtime.storage.errors import ModelError
from umlrl.runtime.storage.files import validate_output_path, write_atomically
from umlrl.studies.results import ResultsDatabase

type TableRow = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@")


def format_percentage(share: IntervalEstimate) -> str:
    """Format `share` rounded down, so that only an optimal policy shows as 100%."""
    mean, low, high = (
        None if value is None else math.floor(value * 10_000 + 1e-9) / 10_000
        for value in (share.mean, share.low, share.high)
    )
    return format_interval(IntervalEstimate(mean or 0.0, low, high), ".2%")


def format_interval(estimate: IntervalEstimate, spec: str) -> str:
    """Format `estimate` with `spec`, omitting the interval if both bounds would read the same."""
    is_point = estimate.low is None or f"{estimate.low:{spec}}" == f"{estimate.high:{spec}}"
    return f"{estimate.mean if is_point else estimate:{spec}}"


def format_option_value(value: Any) -> str:
    """Format `value` as it is typed on the command line."""
    return "default" if value is None else value if isinstance(value, str) else json.dumps(value)


def align_columns(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Return the lines of a table. They are never wrapped, so that programs can parse them."""
    names = _list_column_names(rows)
    return align_cells([names, *([row.get(name, "-") for name in names] for row in rows)])


def validate_csv_output(path: Path, results_path: Path) -> None:
    """Raise ModelError unless `path` is new, or is a study's unedited output for `results_path`."""
    validate_output_path(path, "a .csv file", lambda p: p.is_file() and p.suffix.lower() == ".csv")
    if not path.exists() or not (content := path.read_bytes()):
        return
    with closing(ResultsDatabase(results_path if results_path.exists() else None)) as results:
        if not results.has_written_csv(content):
            raise ModelError(
                f"Cannot overwrite {path}: it was edited, or was not written with {results_path}. "
                "Name another file, or delete it."
            )


def write_csv(path: Path, rows: Sequence[TableRow], results_path: Path | None = None) -> None:
    """Write `rows` to `path` in UTF-8, escaping text that a spreadsheet would run as a formula.

    The database at `results_path` records the content, for `validate_csv_output`.
    """
    names, text = _list_column_names(rows), io.StringIO()
    lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(text).writerows([_format_csv_field(value) for value in line] for line in lines)
    content = text.getvalue().encode()
    with closing(ResultsDatabase(results_path)) as results:
        results.record_csv(content)
    write_atomically(path, content)


def _format_csv_field(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    return "" if value is None else json.dumps(value)


def _list_column_names(rows: Sequence[TableRow]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))
