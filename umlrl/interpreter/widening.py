"""Widen Integers that are used as Reals.

The interpreter keeps such a value an `int`, so that it prints as in USE. That is only sound while
a float holds it exactly, so a larger one is rounded, as compiled code rounds it.
"""

from collections.abc import Callable

from umlrl.interpreter.values import Collection, Record, Value, make_collection
from umlrl.ir.model.expressions import StandardCall
from umlrl.ir.model.limits import MAX_EXACT_INTEGER
from umlrl.ir.model.supertypes import find_common_type_of
from umlrl.ir.model.types import REAL, CollectionType, TupleType, Type


def get_leaf_type(type_: Type) -> Type:
    """Return the element type under all levels of collections."""
    return get_leaf_type(type_.element) if isinstance(type_, CollectionType) else type_


def contains_real(type_: Type) -> bool:
    """Return whether `type_` is Real, or has a Real element or part at any depth."""
    leaf_type = get_leaf_type(type_)
    if isinstance(leaf_type, TupleType):
        return any(contains_real(part_type) for _, part_type in leaf_type.parts)
    return leaf_type is REAL


def get_operand_type(node: StandardCall) -> Type | None:
    """Return the leaf type in which `node` combines its operands, if they need widening."""
    if node.name == "/":
        return REAL
    leaf_types = dict.fromkeys(get_leaf_type(operand.type) for operand in node.operands)
    if len(leaf_types) < 2 or node.name == "->product":
        return None
    common_type = find_common_type_of(leaf_types)
    return common_type if common_type and contains_real(common_type) else None


def widen_result[T](closure: Callable[[T], Value], type_: Type) -> Callable[[T], Value]:
    """Wrap `closure` so that it returns a float for each large `int` where `type_` has a Real."""
    leaf_type = get_leaf_type(type_)
    return lambda variables: _widen_value(closure(variables), leaf_type)


def _widen_value(value: Value, leaf_type: Type) -> Value:
    if type(value) is int:
        return float(value) if leaf_type is REAL and abs(value) > MAX_EXACT_INTEGER else value
    if type(value) is Collection and value.has_large_integer:
        return make_collection(value.kind, [_widen_value(item, leaf_type) for item in value.items])
    if type(value) is Record and isinstance(leaf_type, TupleType) and value.has_large_integer:
        part_types = dict(leaf_type.parts)
        parts = (_widen_value(value[name], get_leaf_type(part_types[name])) for name in value.names)
        return Record(value.type, tuple(parts), value.names)
    return value
