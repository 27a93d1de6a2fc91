"""Parse a marks file into tables that keep the source location of each key."""

import json
import re
import tomllib
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from umlrl.ir.diagnostics import Diagnostics, InvalidModel, SourceLocation
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.text import Text
from umlrl.runtime.storage.errors import suggest_name

_FLAG_KEYS = ("ignore", "initial")
_TABLE_KEYS = (
    *("type", "init", "derive", "invariant", "query", "body", "pre", "post", "parameters"),
    *("class", "ocl", "soil", "trigger", "source", "target", "assume", "literals", *_FLAG_KEYS),
    *("csv", "columns", "decimal"),
)

_TOML_KEY = r"""(?:[\w-]+|"(?:[^"\\]|\\.)*"|'[^']*')"""
_HEADER_OR_ASSIGNMENT = re.compile(
    rf"\s*(?:(\[)\s*)?({_TOML_KEY}(?:\s*\.\s*{_TOML_KEY})*)\s*(?(1)\]|=\s*(\"\"\"|'''|[\"'])?)"
)

type KeyPath = tuple[str, ...]
type TomlTable = dict[str, Any]


@dataclass(eq=False)
class MarksTable:
    """The entries of the marks file for one element, text or unresolved element."""

    name: str
    location: SourceLocation
    values: dict[str, Text] = field(default_factory=dict)
    parameters: dict[str, Text] = field(default_factory=dict)
    columns: list[Text] = field(default_factory=list)
    """The items of the key `columns`, which may contain commas."""
    marks: dict[str, Mark | None] = field(default_factory=dict)
    """None removes the model's mark of that name."""
    consumed_keys: set[str] = field(default_factory=set)

    def consume_value(self, key: str) -> Text | None:
        """Return the value of `key`, and record that the key applies to this table."""
        self.consumed_keys.add(key)
        return self.values.get(key)

    def consume_flag(self, key: str) -> bool:
        """Consume `key`, and return whether its value is `true`."""
        value = self.consume_value(key)
        return value is not None and value.text == "true"


@dataclass(eq=False)
class MarksFile:
    """The content of a marks file. It is empty if the model has none."""

    path: Path
    tables: dict[str, MarksTable] = field(default_factory=dict)
    """The tables by name. The model's own table has the empty name."""
    only: list[Text] | None = None
    """The class names under the key `only`."""
    text_table_names: set[str] = field(default_factory=set)
    """The table names that denote a text or an unresolved element, rather than a model element.

    Resolution and repairs add to it.
    """

    def consume_value(self, table_name: str, key: str) -> Text | None:
        """Return the value of `key` in the table `table_name`, or None if either is absent."""
        return self.tables[table_name].consume_value(key) if table_name in self.tables else None

    def is_ignored(self, table_name: str) -> bool:
        """Return whether the table `table_name` has `ignore = true`, and consume that key."""
        return table_name in self.tables and self.tables[table_name].consume_flag("ignore")


def quote_toml(text: str) -> str:
    """Return `text` as a TOML basic string."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def parse_marks_file(path: Path, source: str, diagnostics: Diagnostics) -> MarksFile:
    """Parse `source`, the content of `path`. Raise InvalidModel if it is not valid TOML."""
    try:
        document = tomllib.loads(source)
    except ValueError as error:  # Not only TOMLDecodeError: Python rejects very long integers.
        raise _build_syntax_error(path, source, str(error)) from None
    return _TableParser(_locate_keys(str(path), source), diagnostics).parse_document(path, document)


def build_table(
    name: str, content: TomlTable, location: SourceLocation, diagnostics: Diagnostics
) -> MarksTable:
    """Return the table that a marks file with `content` would give, located at `location`."""
    return _TableParser({(): location}, diagnostics).parse_table(name, content)


def _build_syntax_error(path: Path, source: str, message: str) -> InvalidModel:
    lines, message = source.split("\n"), f"this is not valid TOML: {message}"
    position = re.search(r" \(at line (\d+), column (\d+)\)", message)
    if position is None:
        return InvalidModel.from_message(SourceLocation(str(path), len(lines)), message)
    line_number, column = map(int, position.groups())
    line, hint = lines[line_number - 1], ""
    if non_ascii := re.match(r"[^\0-\x7f\w]", line[column - 1 :]):
        name = unicodedata.name(non_ascii[0], "such character").lower()
        hint = f"TOML has no {name}. Replace it with its ASCII equivalent."
    elif "TOML: Invalid value" in message:
        hint = "A value is a number, `true`, `false`, or text in quotes."
    elif line.lstrip().startswith("[") and "::" in line and '"' not in line:
        hint = 'A name with `::` needs quotes, as in ["Drill::fail".Event].'
    location = SourceLocation(str(path), line_number, column, source_line=line)
    return InvalidModel.from_message(location, message[: position.start()], hint)


@dataclass(frozen=True)
class _TableParser:
    locations: dict[KeyPath, SourceLocation]
    diagnostics: Diagnostics

    def parse_document(self, path: Path, document: TomlTable) -> MarksFile:
        marks_file = MarksFile(path)
        for name, content in document.items():
            if name == "only" and isinstance(content, list | str):
                class_names = [content] if isinstance(content, str) else content
                marks_file.only = [self._parse_value((name,), value) for value in class_names]
            elif not isinstance(content, dict):
                hint = 'Put it under a table such as [Task] or ["Class::operation".Event].'
                self._report_error((name,), f"`{name}` is not inside a table", hint)
            elif name == "Task":
                marks_file.tables |= self._parse_task(content)
            else:
                marks_file.tables[name] = self.parse_table(name, content)
        return marks_file

    def parse_table(self, name: str, content: TomlTable) -> MarksTable:
        table = MarksTable(name, self._get_location((name,)))
        for key, value in content.items():
            keys = (name, key)
            if key in MARK_KINDS and isinstance(value, dict | bool):
                values = value if isinstance(value, dict) else {}
                table.marks[key] = None if value is False else self._parse_mark(keys, values)
            elif key == "parameters" and isinstance(value, dict):
                table.parameters = self._parse_mark(keys, value).values
            elif key in _FLAG_KEYS and not isinstance(value, bool):
                self._report_error(keys, f"`{key}` must be true or false")
            elif key in MARK_KINDS or key == "parameters":
                hint = f"Write [{quote_toml(name)}.{key}], with its keys on the lines below."
                self._report_error(keys, f"`{key}` must be a table", hint)
            elif key in _TABLE_KEYS:
                table.values[key] = self._parse_value(keys, value)
                if key == "columns":
                    items = value if isinstance(value, list) else [value]
                    table.columns = [self._parse_value(keys, item) for item in items]
            else:
                self._report_error(keys, f"there is no mark or key `{key}`", _suggest_key(*keys))
        return table

    def _parse_task(self, content: TomlTable) -> dict[str, MarksTable]:
        """Separate the keys of the model's `Task` mark from those of a class named `Task`."""
        class_values = {key: content[key] for key in content if key in (*_TABLE_KEYS, *MARK_KINDS)}
        task_values = {key: content[key] for key in content if key not in class_values}
        tables = {}
        if task_values or not class_values:
            mark = self._parse_mark(("Task",), task_values)
            tables[""] = MarksTable("", mark.location, marks={"Task": mark})
        if class_values:
            tables["Task"] = self.parse_table("Task", class_values)
        return tables

    def _parse_mark(self, keys: KeyPath, values: TomlTable) -> Mark:
        texts = {key: self._parse_value((*keys, key), value) for key, value in values.items()}
        return Mark(keys[-1], texts, self._get_location(keys))

    def _parse_value(self, keys: KeyPath, value: object) -> Text:
        if isinstance(value, list):
            value = ", ".join(self._parse_value(keys, item).text for item in value)
        elif not isinstance(value, str | int | float):
            self._report_error(keys, f"`{keys[-1]}` must be a string or a number")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return Text(text, self._get_location(keys))

    def _get_location(self, keys: KeyPath) -> SourceLocation:
        return self.locations.get(keys) or self._get_location(keys[:-1])

    def _report_error(self, keys: KeyPath, message: str, hint: str = "") -> None:
        self.diagnostics.add_error(self._get_location(keys), message, hint)


def _suggest_key(table_name: str, key: str) -> str:
    for mark_name, kind in MARK_KINDS.items():
        if key in (kind.keys or ()):
            header = "Task" if mark_name == "Task" else f"{quote_toml(table_name)}.{mark_name}"
            return f"It belongs under [{header}]."
    return suggest_name(key, [*MARK_KINDS, *_TABLE_KEYS])


def _locate_keys(file_name: str, source: str) -> dict[KeyPath, SourceLocation]:
    """Return the location of each table and key in `source`, which tomllib does not provide."""
    locations: dict[KeyPath, SourceLocation] = {(): SourceLocation(file_name)}
    table_keys: KeyPath = ()
    for line_number, line in enumerate(source.split("\n"), 1):
        match = _HEADER_OR_ASSIGNMENT.match(line)
        if match is None or not (keys := _parse_dotted_key(match[2])):
            continue
        is_header = bool(match[1])
        table_keys, keys = (keys, keys) if is_header else (table_keys, (*table_keys, *keys))
        column = 1 + (match.start(2) if is_header else match.end())
        location = SourceLocation(file_name, line_number, column, source_line=line)
        for length in range(1, len(keys) + 1):
            locations.setdefault(keys[:length], location)
    return locations


def _parse_dotted_key(dotted_key: str) -> KeyPath:
    keys = []
    with suppress(tomllib.TOMLDecodeError):
        table = tomllib.loads(f"[{dotted_key}]")
        while table:
            ((key, table),) = table.items()
            keys.append(key)
    return tuple(keys)
