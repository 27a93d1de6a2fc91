"""Build the initial value of a Sequence attribute from the CSV file that its table names.

The result is an ordinary collection literal, so no later stage needs to know about the file.
"""

import re
import sys
from decimal import Decimal
from pathlib import Path

from umlrl.frontend.readers.marks.csv_file import CsvCell, CsvColumns, read_csv_columns
from umlrl.frontend.readers.marks.marks_file import MarksTable
from umlrl.frontend.syntax.files import read_text
from umlrl.frontend.syntax.lexer import quote_string
from umlrl.frontend.syntax.parser import quote_name
from umlrl.ir.diagnostics import Diagnostics, InvalidModel, SourceLocation
from umlrl.ir.model.expressions import CollectionLiteral, Constant, TupleLiteral
from umlrl.ir.model.limits import MAX_INTEGER
from umlrl.ir.model.metamodel import Attribute, Class, Enumeration, EnumLiteral, Model, Parameter
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import (
    ANY,
    BOOLEAN,
    INTEGER,
    REAL,
    STRING,
    CollectionType,
    TupleType,
    Type,
    get_element_type,
)
from umlrl.runtime.storage.errors import format_names

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{separator}' \u2019]\d{{3}})+|\d+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, separator in (".,", ",.")
}
"""For each decimal mark, a number that may have separators between groups of three digits."""
_NUMBER_CHARACTERS = str.maketrans("\u2212\u00a0\u202f", "-  ")


def read_constant_table(
    table: MarksTable, attribute: Attribute, model: Model, diagnostics: Diagnostics
) -> Ocl | None:
    """Return the type-checked value for `attribute` from the file under the key `csv` of `table`.

    The file is added to `model.files`. The result is None if the file cannot be read.

    Raises:
        InvalidModel: If the keys, the attribute's type or the file's content are invalid.
    """
    file_name, columns, decimal = map(table.consume_value, ("csv", "columns", "decimal"))
    assert file_name is not None
    location = file_name.location
    if decimal and decimal.text not in _NUMBER_PATTERNS:
        raise InvalidModel.from_message(decimal.location, '`decimal` must be "." or ","')
    fields = _list_fields(attribute, table)
    path = Path(location.file).parent / file_name.text
    if "\0" not in file_name.text:
        model.files.append(str(path))  # Even if it is missing, so that `--watch` waits for it.
    if not path.is_file():
        message = f"there is no file `{file_name.text}`"
        raise InvalidModel.from_message(location, message, "The path is relative to this file.")
    if (file := read_text(path, diagnostics, location)) is None:
        return None
    names = [column.text for column in table.columns] or [field.name for field in fields]
    content = read_csv_columns(file, names, (columns or file_name).location)
    mark = decimal.text if decimal else _infer_decimal_mark(content, fields)
    rows = [
        [_parse_cell(*arguments, mark) for arguments in zip(row, names, fields, strict=True)]
        for row in content.rows
    ]
    return _build_literal(attribute.type, fields, rows, location)


def _is_scalar(type_: Type) -> bool:
    return type_ in (INTEGER, REAL, BOOLEAN, STRING) or isinstance(type_, Enumeration)


def _list_fields(attribute: Attribute, table: MarksTable) -> list[Parameter]:
    """Return the default header and the type of each column that one row of `attribute` needs."""
    type_, fields = attribute.type, []
    match get_element_type(type_):
        case _ if not (isinstance(type_, CollectionType) and type_.kind == "Sequence"):
            pass
        case TupleType(parts):
            fields = [Parameter(name, part_type) for name, part_type in parts]
        case Class(kind="dataType", abstract=False) as cls:
            fields = cls.get_constructor().parameters
        case CollectionType("Sequence", element):
            if not table.columns:
                message = f"`{attribute}` is a matrix, so its table must list its `columns`"
                raise InvalidModel.from_message(table.location, message)
            fields = [Parameter(column.text, element) for column in table.columns]
        case element:
            fields = [Parameter(attribute.name, element)]
    if not fields or not all(_is_scalar(field.type) for field in fields):
        cause = "has no type" if type_ is ANY else f"has the type {type_}"
        message = f"`{attribute}` {cause}, so it can't be read from a CSV file"
        hint = 'Set type = "Sequence(Real)", or "Sequence(Tuple(hour : Integer, price : Real))".'
        raise InvalidModel.from_message(table.values["csv"].location, message, hint)
    if table.columns and len(table.columns) != len(fields):
        message = f"{type_} needs {len(fields)} of the file's columns, not {len(table.columns)}"
        raise InvalidModel.from_message(table.values["columns"].location, message)
    return fields


def _parse_number(text: str, decimal_mark: str) -> Decimal | None:
    text = text.translate(_NUMBER_CHARACTERS)
    if not _NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        return None
    return Decimal(re.sub(rf"[^-+\deE{decimal_mark}]", "", text).replace(",", "."))


def _infer_decimal_mark(content: CsvColumns, fields: list[Parameter]) -> str:
    """Return the decimal mark that the numbers show, or raise InvalidModel if both are possible."""
    indices = [index for index, field in enumerate(fields) if field.type in (INTEGER, REAL)]
    ambiguous = []
    for cell in (row[index] for row in content.rows for index in indices):
        with_point, with_comma = (_parse_number(cell.text, mark) for mark in ".,")
        if (with_point is None) != (with_comma is None):
            return "," if with_point is None else "."
        # Spreadsheets that write a decimal comma do not delimit with commas.
        if with_point != with_comma and (content.delimiter != "," or "," in cell.text):
            ambiguous.append((cell, with_point, with_comma))
    for cell, with_point, with_comma in ambiguous[:1]:
        message = f"`{cell.text}` may mean {with_point} or {with_comma}"
        hint = 'Set decimal = "." or decimal = "," beside `csv` in the marks file.'
        raise InvalidModel.from_message(cell.location, message, hint)
    return "."


def _parse_cell(cell: CsvCell, header: str, field: Parameter, decimal_mark: str) -> object:
    text, type_ = cell.text, field.type
    if type_ is STRING:
        return text
    if not text:
        raise InvalidModel.from_message(cell.location, f"this row has no value for `{header}`")
    if isinstance(type_, Enumeration):
        literals = [literal for literal in type_.literals if literal.name.lower() == text.lower()]
        literals = [literal for literal in literals if literal.name == text] or literals
        if len(literals) == 1:
            return literals[0]
        hint = f"Its literals are {format_names([literal.name for literal in type_.literals])}."
    elif type_ is BOOLEAN:
        if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        hint = "Write true or false."
    elif (number := _parse_number(text, decimal_mark)) is None:
        hint = f"Write a number without a unit or `%`. The decimal mark here is `{decimal_mark}`."
    elif abs(number) > (MAX_INTEGER if type_ is INTEGER else sys.float_info.max):
        hint = "It is too large."
    elif type_ is REAL:
        return float(number) + 0.0  # Adding zero removes the sign of -0.0.
    elif number == int(number):
        return int(number)
    else:
        hint = "Round it, or declare the column as Real."
    message = f"`{text[:40]}` in the column `{header}` is not a valid {type_}"
    raise InvalidModel.from_message(cell.location, message, hint)


def _build_literal(
    type_: Type, fields: list[Parameter], rows: list[list[object]], location: SourceLocation
) -> Ocl:
    """Return the literal of `rows` with its typed tree, since parsing a large one is slow."""
    element, items, texts = get_element_type(type_), list[Expression](), []
    for row in rows:
        constants: list[Expression] = [
            Constant(value, type=field.type, location=location)
            for field, value in zip(fields, row, strict=True)
        ]
        items.append(_build_row(element, constants, fields))
        texts.append(_format_row(element, fields, row))
    tree = CollectionLiteral(tuple(items), type=type_, location=location)
    return Ocl(f"Sequence{{{', '.join(texts)}}}", location, tree=tree)


def _build_row(type_: Type, constants: list[Expression], fields: list[Parameter]) -> Expression:
    location = constants[0].location
    if isinstance(type_, CollectionType):
        return CollectionLiteral(tuple(constants), type=type_, location=location)
    if isinstance(type_, Class):
        by_name = dict(zip(map(str, fields), constants, strict=True))
        attributes = type_.get_all_attributes().items()
        constants = [
            by_name.get(name) or Constant(None, type=part.type) for name, part in attributes
        ]
    elif not isinstance(type_, TupleType):
        return constants[0]
    return TupleLiteral(tuple(constants), type=type_, location=location)


def _format_row(type_: Type, fields: list[Parameter], row: list[object]) -> str:
    texts = list(map(_format_value, row))
    if isinstance(type_, TupleType):
        pairs = zip(fields, texts, strict=True)
        return (
            f"Tuple{{{', '.join(f'{quote_name(field.name)} = {text}' for field, text in pairs)}}}"
        )
    if isinstance(type_, Class):
        return f"{quote_name(type_.name)}({', '.join(texts)})"
    return f"Sequence{{{', '.join(texts)}}}" if isinstance(type_, CollectionType) else texts[0]


def _format_value(value: object) -> str:
    if isinstance(value, EnumLiteral):
        return f"{quote_name(value.enumeration.name)}::{quote_name(value.name)}"
    return quote_string(value) if isinstance(value, str) else repr(value).lower()
