"""Implement the operations of OCL's standard library on interpreter values.

An operation returns null for a null operand, unless `FIRST_NULLABLE_OPERAND` lists it.
"""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

from umlrl.interpreter.formatting import format_value
from umlrl.interpreter.values import (
    Collection,
    EvaluationError,
    Record,
    Value,
    check_size,
    get_dynamic_type,
    get_hash_key,
    make_collection,
)
from umlrl.ir.model.limits import MAX_INTEGER
from umlrl.ir.model.metamodel import EnumLiteral
from umlrl.ir.model.types import CollectionKind, TupleType

REAL_TOLERANCE = 1e-8

type LibraryFunction = Callable[..., Value]


def is_equal(left: Value, right: Value) -> bool:
    """Return the result of OCL's `=`, under which `true` differs from `1`."""
    if type(left) is float and type(right) is float:
        return is_nearly_equal(left, right)
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def is_nearly_equal(left: Value, right: Value) -> bool:
    """Return whether two nullable numbers are equal within `REAL_TOLERANCE`."""
    return left == right or (
        left is not None and right is not None and abs(left - right) < REAL_TOLERANCE
    )


def check_integer_range(value: Value) -> Value:
    """Return `value`, or raise `EvaluationError` if it is outside the signed 64-bit range."""
    if value is None or -MAX_INTEGER - 1 <= value <= MAX_INTEGER:
        return value
    raise EvaluationError("the result is too large for a 64-bit Integer")


def replace_nan(value: Value) -> Value:
    """Return `value`, or None if it is NaN."""
    return None if value != value else value


def _divide_integers(left: int, right: int) -> int | None:
    if right == 0:
        return None
    quotient: int = abs(check_integer_range(left)) // abs(check_integer_range(right))
    return quotient if (left < 0) == (right < 0) else -quotient


def _compute_remainder(left: int, right: int) -> int | None:
    quotient = _divide_integers(left, right)
    return None if quotient is None else left - right * quotient


def _wrap_partial_function(
    function: Callable[..., float], overflow_result: float | None = None
) -> LibraryFunction:
    def call_or_null(*operands: float) -> float | None:
        try:
            return function(*operands)
        except ValueError:
            return None
        except OverflowError:
            return overflow_result

    return call_or_null


def _wrap_rounding_function(function: Callable[[float], int]) -> LibraryFunction:
    return lambda value: value if math.isinf(value) else function(value)


def _round_half_up(value: float) -> int:
    floor = math.floor(value)
    return floor + (value - floor >= 0.5)


def _make_extremum_function(select: Callable[..., Value]) -> LibraryFunction:
    def find_extremum(*values: Value) -> Value:
        if not values or None in values:
            return None
        best = select(values)
        return float(best) if float in map(type, values) else best

    return find_extremum


def _add_values(left: Value, right: Value) -> Value:
    if type(left) is str:
        check_size(len(left) + len(right))
    return left + right


def sum_items(source: Collection, zero: float = 0) -> Value:
    """Add left to right, as compiled code does; Python's `sum` compensates for rounding."""
    return None if None in source.items else reduce(operator.add, source.items, zero)


def _convert_to_string(value: Value) -> str:
    return str(value) if isinstance(value, str | EnumLiteral) else format_value(value)


def _parse_integer(text: str) -> int | None:
    is_valid = re.fullmatch(r"[+-]?[0-9]{1,19}", text) and abs(int(text)) <= MAX_INTEGER
    return int(text) if is_valid else None


def _parse_real(text: str) -> float | None:
    is_valid = re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", text.strip())
    return float(text) if is_valid else None


def _compile_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise EvaluationError(f"'{text}' is not a regular expression: {error}") from None


def _substitute_all(text: str, old: str, new: str) -> str:
    check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _split_string(text: str, pattern: str) -> Collection:
    separator = _compile_pattern(pattern)
    pieces = separator.split(text)[:: separator.groups + 1]
    if len(pieces) > 1 and not pieces[0] and separator.fullmatch(""):
        del pieces[0]
    while text and pieces and not pieces[-1]:
        pieces.pop()
    return Collection("Sequence", tuple(pieces))


def _get_item_at(items: Sequence[Value], index: int) -> Value:
    return items[index - 1] if 1 <= index <= len(items) else None


def _find_positions(source: Collection, value: Value) -> list[int]:
    key = get_hash_key(value)
    return [position for position, item in enumerate(source.items, 1) if get_hash_key(item) == key]


def _compute_union(left: Collection, right: Collection) -> Collection:
    is_mixed = {left.kind, right.kind} == {"Set", "Bag"}
    return make_collection("Bag" if is_mixed else left.kind, left.items + right.items)


def _compute_intersection(left: Collection, right: Collection) -> Collection:
    remaining = Counter(map(get_hash_key, right.items))
    shared = []
    for item in left.items:
        if remaining[get_hash_key(item)] > 0:
            remaining[get_hash_key(item)] -= 1
            shared.append(item)
    is_set = left.kind == "Bag" and right.kind in ("Set", "OrderedSet")
    return Collection("Set" if is_set else left.kind, tuple(shared))


def _compute_difference(left: Collection, right: Collection) -> Collection:
    return Collection(left.kind, tuple([item for item in left.items if item not in right]))


def _insert_at(source: Collection, index: int, value: Value) -> Collection | None:
    if not 1 <= index <= len(source.items) + 1:
        return None
    if source.kind == "OrderedSet" and value in source:
        return source
    return Collection(source.kind, (*source.items[: index - 1], value, *source.items[index - 1 :]))


def _append_item(source: Collection, value: Value) -> Collection:
    return make_collection(source.kind, (*source.items, value))


def _slice_items(source: Collection, first: int, last: int) -> Collection | None:
    is_in_range = 1 <= first <= last <= len(source.items)
    return Collection(source.kind, source.items[first - 1 : last]) if is_in_range else None


def flatten_values(kind: CollectionKind, values: Sequence[Value]) -> Collection:
    """Return a collection of `values` in which each collection is replaced by its items."""
    items: list[Value] = []
    for value in values:
        if type(value) is Collection:
            items += value.items
            check_size(len(items))
        else:
            items.append(value)
    return make_collection(kind, items)


def _compute_product(left: Collection, right: Collection) -> Collection:
    check_size(left.size * len(right.items) + right.size * len(left.items))
    return make_collection("Set", map(_make_pair, product(left.items, right.items)))


def _make_pair(values: tuple[Value, Value]) -> Record:
    first, second = map(get_dynamic_type, values)
    return Record(TupleType((("first", first), ("second", second))), values)


def _make_converter(kind: CollectionKind) -> LibraryFunction:
    return lambda source: source if source.kind == kind else make_collection(kind, source.items)


_find_minimum, _find_maximum = _make_extremum_function(min), _make_extremum_function(max)

OPERATIONS: dict[str, LibraryFunction] = {
    "=": is_equal,
    "<>": lambda left, right: not is_equal(left, right),
    "oclIsUndefined": lambda value: value is None,
    "isDefined": lambda value: value is not None,
    "oclAsSet": lambda value: Collection("Set", () if value is None else (value,)),
    "$decode": lambda literal, values: values.items[literal.index],
    "not": operator.not_,
    "xor": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": _add_values,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else None,
    "div": _divide_integers,
    "mod": _compute_remainder,
    "negate": operator.neg,
    "abs": abs,
    "min": _find_minimum,
    "max": _find_maximum,
    "floor": _wrap_rounding_function(math.floor),
    "ceil": _wrap_rounding_function(math.ceil),
    "round": _wrap_rounding_function(_round_half_up),
    "pow": _wrap_partial_function(math.pow),
    "sqrt": _wrap_partial_function(math.sqrt),
    "sin": _wrap_partial_function(math.sin),
    "cos": _wrap_partial_function(math.cos),
    "tan": _wrap_partial_function(math.tan),
    "asin": _wrap_partial_function(math.asin),
    "acos": _wrap_partial_function(math.acos),
    "atan": _wrap_partial_function(math.atan),
    "exp": _wrap_partial_function(math.exp, math.inf),
    "log": _wrap_partial_function(math.log),
    "toString": _convert_to_string,
    "useToId": lambda obj: obj.name,
    "concat": _add_values,
    "size": len,
    "toInteger": _parse_integer,
    "toReal": _parse_real,
    "toBoolean": lambda text: text.lower() == "true",
    "toUpperCase": str.upper,
    "toLowerCase": str.lower,
    "equalsIgnoreCase": lambda left, right: left.lower() == right.lower(),
    "substring": lambda text, a, b: text[a - 1 : b] if 1 <= a <= b <= len(text) else "",
    "at": _get_item_at,
    "indexOf": lambda text, part: text.find(part) + 1 if text else 0,
    "lastIndexOf": lambda text, part: text.rfind(part) + 1 if text else 0,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "trim": str.strip,
    "substituteAll": _substitute_all,
    "matches": lambda text, pattern: _compile_pattern(pattern).fullmatch(text) is not None,
    "characters": lambda text: Collection("Sequence", tuple(text)),
    "split": _split_string,
    "->size": lambda source: len(source.items),
    "->isEmpty": lambda source: not source.items,
    "->notEmpty": lambda source: bool(source.items),
    "->includes": lambda source, value: source is not None and value in source,
    "->excludes": lambda source, value: source is not None and value not in source,
    "->count": lambda source, value: len(_find_positions(source, value)),
    "->includesAll": lambda source, right: all(item in source for item in right.items),
    "->excludesAll": lambda source, right: not any(item in source for item in right.items),
    "->sum": sum_items,
    "->min": lambda source: _find_minimum(*source.items),
    "->max": lambda source: _find_maximum(*source.items),
    "->single": lambda source: source.items[0] if len(source.items) == 1 else None,
    "->product": _compute_product,
    "->flatten": lambda source: flatten_values(source.kind, source.items),
    "->asSet": _make_converter("Set"),
    "->asBag": _make_converter("Bag"),
    "->asSequence": _make_converter("Sequence"),
    "->asOrderedSet": _make_converter("OrderedSet"),
    "->including": _append_item,
    "->excluding": lambda source, value: _compute_difference(source, Collection("Set", (value,))),
    "->union": _compute_union,
    "->intersection": _compute_intersection,
    "->-": _compute_difference,
    "->symmetricDifference": lambda a, b: _compute_union(
        _compute_difference(a, b), _compute_difference(b, a)
    ),
    "->first": lambda source: _get_item_at(source.items, 1),
    "->last": lambda source: _get_item_at(source.items, len(source.items)),
    "->at": lambda source, index: _get_item_at(source.items, index),
    "->indexOf": lambda source, value: _get_item_at(_find_positions(source, value), 1),
    "->append": _append_item,
    "->prepend": lambda source, value: _insert_at(source, 1, value),
    "->insertAt": _insert_at,
    "->reverse": lambda source: Collection(source.kind, source.items[::-1]),
    "->subSequence": _slice_items,
    "->subOrderedSet": _slice_items,
}

# The operands from this index on may be null.
FIRST_NULLABLE_OPERAND = {
    **dict.fromkeys(("=", "<>", "oclIsUndefined", "isDefined", "oclAsSet"), 0),
    **dict.fromkeys(("->includes", "->excludes"), 0),
    **dict.fromkeys(("->count", "->including", "->excluding", "->append", "->prepend"), 1),
    "->indexOf": 1,
}
OVERFLOWING_OPERATIONS = {
    "+",
    "-",
    "*",
    "/",
    "div",
    "negate",
    "abs",
    "floor",
    "ceil",
    "round",
    "->sum",
}
