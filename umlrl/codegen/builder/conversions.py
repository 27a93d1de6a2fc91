"""Convert values to wider types, and to and from the words of a list."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from umlrl.analysis.objects import is_class
from umlrl.codegen.builder.constants import (
    UnsupportedError,
    compute_nesting_mask,
    get_sorted_parts,
    is_list,
)
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import (
    PLACEHOLDER,
    CompiledValue,
    decode_word,
    is_integer,
    make_null,
    make_number,
    make_unknown,
)
from umlrl.codegen.ir.constructors import Operand, build_call
from umlrl.codegen.ir.expressions import FLOAT, Expr, LiteralExpr, NameExpr
from umlrl.codegen.ir.statements import AssignStmt, build_assign
from umlrl.codegen.symbols import LIST_FLAT, LIST_NESTED, call_support
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.types import REAL, VOID, CollectionType, TupleType, Type
from umlrl.runtime.core.support import lists


def convert_value(builder: FunctionBuilder, value: CompiledValue, type_: Type) -> CompiledValue:
    """Convert `value` to the wider `type_`.

    Raises:
        UnsupportedError: If `type_` has no run-time representation for the value.
    """
    if value.type is VOID:
        return make_null(type_)
    if value.type is type_:
        return value
    if not _have_same_encoding(value.type, type_):
        value = _change_encoding(builder, value, type_)
    return replace(value, type=type_)


@contextmanager
def bind_variable(
    builder: FunctionBuilder, variable: Variable, value: CompiledValue
) -> Iterator[CompiledValue]:
    """Evaluate `value` once as the type of `variable`, and bind it for the context."""
    atom = builder.evaluate_once(convert_value(builder, value, variable.type), variable.name)
    with builder.open_scope({variable.name: atom}):
        yield atom


def _have_same_encoding(narrow: Type, wide: Type) -> bool:
    if isinstance(narrow, CollectionType) and isinstance(wide, CollectionType):
        return _have_same_encoding(narrow.element, wide.element)
    if isinstance(narrow, TupleType) and isinstance(wide, TupleType):
        pairs = zip(get_sorted_parts(narrow), get_sorted_parts(wide), strict=True)
        return all(_have_same_encoding(left, right) for (_, left), (_, right) in pairs)
    are_integers = is_integer(narrow) and is_integer(wide)
    return narrow == wide or are_integers or (is_class(narrow) and is_class(wide))


def _change_encoding(builder: FunctionBuilder, value: CompiledValue, type_: Type) -> CompiledValue:
    if type_ is REAL and is_integer(value.type):
        is_literal = isinstance(value.expression, LiteralExpr) and value.low == value.high
        if is_literal and not value.may_be_undefined:
            return make_number(value.low, REAL)
        return builder.apply_strict(_round_to_real, value)
    if isinstance(value.type, CollectionType) and isinstance(type_, CollectionType):
        return builder.apply_strict(lambda source: _convert_items(builder, source, type_), value)
    if isinstance(value.type, TupleType) and isinstance(type_, TupleType):
        return builder.apply_strict(lambda record: _convert_parts(builder, record, type_), value)
    raise UnsupportedError(
        f"it mixes {value.type} with other types as {type_}, and it is not constant"
    )


def _round_to_real(value: CompiledValue) -> CompiledValue:
    # Rounding is monotonic, so the result may exceed the exact bounds but not the rounded ones.
    low, high = float(value.low), float(value.high)
    return replace(
        value, expression=build_call("float", FLOAT, value), type=REAL, low=low, high=high
    )


def _convert_items(
    builder: FunctionBuilder, source: CompiledValue, type_: CollectionType
) -> CompiledValue:
    handle = emit_new_list(builder, type_)
    with builder.open_for(
        builder.create_local("item"), call_support(lists.get_items, source)
    ) as word:
        emit_append(
            builder, handle, convert_value(builder, decode_item(word, source), type_.element)
        )
    result = replace(source, expression=handle, type=type_, item_range=None)
    if not source.may_lose_precision:
        return result
    # Distinct Integers may round to the same Real.
    result = replace(result, low=float(source.low), high=float(source.high))
    return normalize_list(result, is_unsorted=is_list(type_.element))


def _convert_parts(builder: FunctionBuilder, record: CompiledValue, type_: Type) -> CompiledValue:
    record = builder.evaluate_once(record)
    parts = [
        convert_value(builder, read_part(record, name), part_type)
        for name, part_type in get_sorted_parts(type_)
    ]
    return emit_record(builder, parts, type_)


def emit_new_list(builder: FunctionBuilder, type_: Type, hint: str = "items") -> NameExpr:
    """Emit the allocation of an empty list for a value of `type_`, and return its variable."""
    handle, mask = builder.create_local(hint), compute_nesting_mask(type_)
    named_mask = {lists.LIST_FLAT: LIST_FLAT, lists.LIST_NESTED: LIST_NESTED}.get(mask)
    builder.emit_assign(handle, call_support(lists.create_list, named_mask or mask))
    return handle


def build_append(handle: Expr, word: Operand) -> AssignStmt:
    """Build the statement that appends `word` to a list, and updates its `handle`."""
    return build_assign(handle, call_support(lists.append_item, handle, word))


def emit_append(builder: FunctionBuilder, handle: Expr, item: CompiledValue) -> None:
    """Emit the statement that appends `item` to the list in the variable `handle`."""
    builder.emit(build_append(handle, encode_item(item)))


def normalize_list(
    value: CompiledValue, is_unsorted: bool = True, has_duplicates: bool = True
) -> CompiledValue:
    """Sort a Set or a Bag, and remove the duplicates from a Set or an OrderedSet, as needed."""
    assert isinstance(value.type, CollectionType)
    kind = value.type.kind
    if kind == "Set" and (is_unsorted or has_duplicates):
        return value.with_expression(call_support(lists.to_set, value))
    if kind == "Bag" and is_unsorted:
        return value.with_expression(call_support(lists.to_bag, value))
    if kind == "OrderedSet" and has_duplicates:
        return value.with_expression(call_support(lists.to_ordered_set, value))
    return value


def encode_item(item: CompiledValue) -> Expr:
    """Build the word that a list stores for `item`."""
    word = item.to_nullable().expression
    return call_support(lists.encode_real, word) if item.type is REAL else word


def decode_item(word: Expr, collection: CompiledValue) -> CompiledValue:
    """Read an item of `collection` from its `word`."""
    assert isinstance(collection.type, CollectionType)
    element = collection.type.element
    prototype = make_unknown(element, PLACEHOLDER, collection.has_null_items)
    if not is_list(element):
        low, high = max(prototype.low, collection.low), min(prototype.high, collection.high)
        prototype = replace(prototype, low=low, high=high)
    return decode_word(
        call_support(lists.decode_real, word) if element is REAL else word, prototype
    )


def emit_record(builder: FunctionBuilder, parts: list[CompiledValue], type_: Type) -> CompiledValue:
    """Emit a tuple or a data type's value, from `parts` in the order of `get_sorted_parts`."""
    handle = emit_new_list(builder, type_, "parts")
    for part in parts:
        emit_append(builder, handle, part)
    return make_unknown(type_, handle, is_nullable=False)


def read_part(record: CompiledValue, name: str) -> CompiledValue:
    """Read the part `name` of a defined tuple or data type value."""
    parts = dict(get_sorted_parts(record.type))
    word = call_support(lists.get_item, record, list(parts).index(name))
    type_ = parts[name]
    return make_unknown(type_, call_support(lists.decode_real, word) if type_ is REAL else word)
