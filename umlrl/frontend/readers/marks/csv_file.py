"""Read named columns from a CSV file as spreadsheets save it, keeping the line of each cell."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from umlrl.frontend.syntax.lexer import REPLACEMENT_CHARACTER
from umlrl.ir.diagnostics import InvalidModel, SourceLocation
from umlrl.ir.model.text import Text
from umlrl.runtime.storage.errors import format_names

MAX_CELL_COUNT = 200_000

# A file with one column matches every delimiter. The first applies, so `0,25` stays one cell.
_DELIMITERS = (";", ",", "\t", "|")
_MAX_HEADER_ROW = 100
_SUMMARY_LABEL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt):?")
_ENCODING_ERROR = "this is not a CSV file in UTF-8", 'Save it in the format "CSV UTF-8".'


class CsvCell(NamedTuple):
    """The text of a cell, without surrounding whitespace, and the location of its row."""

    text: str
    location: SourceLocation


@dataclass(frozen=True)
class CsvColumns:
    """The selected columns of a CSV file."""

    rows: list[list[CsvCell]]
    """The data rows, each with one cell for each selected column."""
    delimiter: str


def read_csv_columns(file: Text, names: list[str], reference: SourceLocation) -> CsvColumns:
    """Return the columns of `file` that have the headers `names`.

    Rows above the header row are skipped, and so are empty rows unless the file has one column.

    Args:
        file: The content of the CSV file.
        names: The column headers. Case, spaces and punctuation are ignored.
        reference: The location that names the columns, at which a missing one is reported.

    Raises:
        InvalidModel: If a column is missing, or the file is malformed, empty or too large.
    """
    if "\0" in file.text:  # UTF-16 and workbooks have null bytes.
        raise InvalidModel.from_message(SourceLocation(file.location.file), *_ENCODING_ERROR)
    lines = file.text.split("\n")
    delimiter, header_line = _find_header(file, lines, names, reference)
    records = _iter_records(file, lines, delimiter, header_line)
    header, header_location = next(records)
    indices = [_find_column(header, name, header_location) for name in names]
    rows: list[list[CsvCell]] = []
    blank_location, last_fields = None, header
    for fields, location in records:
        if not fields:
            blank_location = blank_location or location
            continue
        if blank_location and len(header) == 1:
            hint = "Enter the missing value, or delete the row."
            raise InvalidModel.from_message(blank_location, "this row is empty", hint)
        _check_record(fields, header, location)
        last_fields = fields + [""] * (len(header) - len(fields))
        rows.append([CsvCell(last_fields[index], location) for index in indices])
        if any(REPLACEMENT_CHARACTER in cell.text for cell in rows[-1]):
            raise InvalidModel.from_message(location, *_ENCODING_ERROR)
        if len(rows) * len(names) > MAX_CELL_COUNT:
            message = f"a table may have up to {MAX_CELL_COUNT:,} values, and this row exceeds that"
            raise InvalidModel.from_message(location, message, "Use fewer rows or columns.")
    if not rows:
        raise InvalidModel.from_message(header_location, "no row follows this header")
    if label := next(filter(_SUMMARY_LABEL.fullmatch, last_fields), None):
        message = f"the last row is labeled `{label}`, so it seems to be a sum of the others"
        raise InvalidModel.from_message(rows[-1][0].location, message, "Delete the row.")
    return CsvColumns(rows, delimiter)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def _find_header(
    file: Text, lines: list[str], names: list[str], reference: SourceLocation
) -> tuple[str, int]:
    """Return the delimiter, and the line index of the widest row that has all of `names`."""
    keys = set(map(_normalize_name, names))
    best_score, best = (0, 0, 0), (_DELIMITERS[0], 0, list[str]())
    for delimiter in _DELIMITERS:
        reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
        # A malformed row is reported later, if this delimiter is the right one.
        with suppress(csv.Error):
            for cells in islice(reader, _MAX_HEADER_ROW):
                fields = [*filter(None, map(str.strip, cells))]
                # Empty cells break ties, so that `,price` is two columns and not one.
                score = len(keys & set(map(_normalize_name, fields))), len(fields), len(cells)
                if score > best_score:
                    best_score, best = score, (delimiter, start, fields)
                start = reader.line_num
    delimiter, start, header = best
    if best_score[0] == len(keys):
        return delimiter, start
    if any(REPLACEMENT_CHARACTER in field for field in header):
        raise InvalidModel.from_message(
            SourceLocation(file.location.file, start + 1), *_ENCODING_ERROR
        )
    name = next(name for name in names if _normalize_name(name) not in map(_normalize_name, header))
    hint = "It is empty."
    if header:
        listing = format_names([f"`{field[:40]}`" for field in header])
        hint = (
            f"Line {start + 1} has {listing}. Name the headers in `columns`, or add a header row."
        )
    message = f"{Path(file.location.file).name} has no column `{name}`"
    raise InvalidModel.from_message(reference, message, hint)


def _iter_records(
    file: Text, lines: list[str], delimiter: str, start: int
) -> Iterator[tuple[list[str], SourceLocation]]:
    """Yield the rows from the line index `start`, without empty cells at their ends."""
    source = (f"{line}\n" for line in islice(lines, start, None))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    while (index := start + reader.line_num) < len(lines):
        location = SourceLocation(file.location.file, index + 1, source_line=lines[index])
        try:
            fields = [*map(str.strip, next(reader))]
        except csv.Error as error:
            message, hint = f"this row is not valid CSV: {error}", "Check its quotation marks."
            raise InvalidModel.from_message(location, message, hint) from None
        while fields and not fields[-1]:
            fields.pop()
        yield fields, location


def _find_column(header: list[str], name: str, location: SourceLocation) -> int:
    matches = [index for index, text in enumerate(header) if text == name] or [
        index for index, text in enumerate(header) if _normalize_name(text) == _normalize_name(name)
    ]
    if len(matches) > 1:
        message = f"several columns have the header `{name}`"
        raise InvalidModel.from_message(location, message, "Rename all but one of them.")
    return matches[0]


def _check_record(fields: list[str], header: list[str], location: SourceLocation) -> None:
    if fields == header:
        raise InvalidModel.from_message(location, "this row repeats the header", "Delete the row.")
    if len(fields) > len(header):
        message = f"this row has {len(fields)} cells, but the header has {len(header)}"
        hint = "Give each column a header, and quote the cells that contain the delimiter."
        raise InvalidModel.from_message(location, message, hint)
