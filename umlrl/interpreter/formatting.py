"""Format values as USE prints them."""

import math
import re
from decimal import Decimal
from functools import cmp_to_key

from umlrl.interpreter.values import KIND_ORDER, Collection, Record, Value
from umlrl.ir.model.limits import Unlimited
from umlrl.ir.model.metamodel import Class, EnumLiteral
from umlrl.ir.model.types import Type


def format_value(value: Value) -> str:
    """Return `value` as USE prints it. Sets and Bags are sorted, objects and literals by name."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return f"'{value}'"
    if isinstance(value, float):
        return _format_real(value)
    if isinstance(value, EnumLiteral):
        return f"{format_unqualified_type(value.enumeration)}::{value}"
    if isinstance(value, Collection):
        return f"{value.kind}{{{','.join(map(format_value, _sort_for_display(value)))}}}"
    if isinstance(value, Record):
        parts = [f"{name}={format_value(value[name])}" for name in value.names]
        if isinstance(value.type, Class):
            return f"{format_unqualified_type(value.type)}{{{', '.join(parts)}}}"
        return f"Tuple{{{','.join(parts)}}}"
    return repr(value)


def format_unqualified_type(type_: Type) -> str:
    """Return the name of `type_` without the prefix `m#` that an imported type may have."""
    return re.sub(r"\w+#", "", str(type_))


def _format_real(value: float) -> str:
    if isinstance(value, Unlimited):
        return "*"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    mantissa, exponent = f"{Decimal(repr(value)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"


def _sort_for_display(collection: Collection) -> list[Value]:
    if collection.kind in ("Sequence", "OrderedSet"):
        return list(collection.items)
    return sorted(collection.items, key=cmp_to_key(_compare_values))


def _compare_values(left: Value, right: Value) -> int:
    if left is None or right is None:
        return (right is None) - (left is None)
    if isinstance(left, Collection) and isinstance(right, Collection):
        kind_order = KIND_ORDER.index(left.kind) - KIND_ORDER.index(right.kind)
        return kind_order or _compare_lists(_sort_for_display(left), _sort_for_display(right))
    if isinstance(left, Record) and isinstance(right, Record):
        return _compare_lists(
            *([record[name] for name in sorted(record.names)] for record in (left, right))
        )
    types = {type(left), type(right)}
    if not (types <= {int, float, Unlimited} or types == {str}):
        left, right = format_value(left), format_value(right)
    return int(left > right) - int(left < right)


def _compare_lists(left_items: list[Value], right_items: list[Value]) -> int:
    differences = filter(None, map(_compare_values, left_items, right_items, strict=True))
    return len(left_items) - len(right_items) or next(differences, 0)
