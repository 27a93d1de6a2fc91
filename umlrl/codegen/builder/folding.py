"""Fold expressions to constants or table lookups, by running the interpreter at compile time."""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from umlrl.analysis.objects import is_class
from umlrl.codegen.builder.constants import describe_values
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import CompiledValue, decode_word, is_integer
from umlrl.codegen.ir.constructors import build_binary, build_call, build_index, build_offset
from umlrl.codegen.ir.expressions import INT, Expr
from umlrl.ir.lowering.variable_binding import collect_free_names, get_bound_variables
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Expression, Variable
from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.statements import Invocation
from umlrl.ir.model.types import BOOLEAN, STRING, Type
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.storage.errors import ModelError

MAX_TABLE_SIZE = 4096
"""The limit on the entries of one table, unless eight for each object are more."""

_UNUSED = object()
"""The entry for a word that encodes no value."""


class _TableAxis(NamedTuple):
    first_word: int
    values: list[object]
    """The value that each word from `first_word` on encodes."""


def should_fold(builder: FunctionBuilder, node: Expression) -> bool:
    """Return whether `node` is better compiled as a whole than operand by operand."""
    if not builder.spec.call_graph.is_constant(node):
        return _needs_interpreter(builder, node) and "loop" not in builder.program.get_costs(node)
    free_names = collect_free_names(node)
    if not free_names or not _is_costly(builder, node):
        return not free_names
    keys = [builder.variables[name] for name in sorted(free_names)]
    key_types = (key.type for key in keys)
    return _can_index(builder, node, key_types) and _compute_axes(builder, keys) is not None


def fold_expression(builder: FunctionBuilder, node: Expression) -> CompiledValue | None:
    """Compile `node` as a constant or a table lookup, or return None if it cannot be one."""
    if isinstance(node, Variable | Invocation | ocl.Span):
        return None
    spec, hint = builder.spec, _get_feature_name(node)
    if spec.constants.can_evaluate(node, ()):
        return _tabulate_pattern(builder, node, {}, node, hint)
    if hint and (value := _fold_feature(builder, node, hint)):
        return value
    is_costly_constant = spec.call_graph.is_constant(node) and _is_costly(builder, node)
    if is_costly_constant or _needs_interpreter(builder, node):
        return _fold_subtree(builder, node)
    return None


def _fold_feature(builder: FunctionBuilder, node: Expression, hint: str) -> CompiledValue | None:
    """Look up a constant feature by its operands, in a table that all its uses share."""
    keys: dict[str, Expression] = {}
    pattern = node.map_children(lambda operand: _extract_key(keys, operand))
    source = next(iter(keys.values()))
    if not is_class(source.type) or not builder.spec.call_graph.is_constant(pattern):
        return None
    return _look_up_pattern(builder, pattern, keys, repr(pattern), hint)


def _fold_subtree(builder: FunctionBuilder, node: Expression) -> CompiledValue | None:
    """Look up `node` by its free variables and by its subexpressions that are not constant."""
    keys: dict[str, Expression] = {}
    call_graph = builder.spec.call_graph
    free_variables = {
        name: Variable(name, type=builder.variables[name].type) for name in collect_free_names(node)
    }
    bound_names = {variable.name for part in node.walk() for variable in get_bound_variables(part)}

    def extract_keys(part: Expression) -> Expression:
        if call_graph.is_constant(part):
            names = sorted(collect_free_names(part) & free_variables.keys())
            keys.update({name: free_variables[name] for name in names})
            return part
        is_finite = builder.spec.objects.list_values(part.type) is not None
        is_key = is_finite or is_integer(part.type) or part.type is STRING
        is_key = is_key and part is not node and not _needs_interpreter(builder, part)
        if is_key and bound_names.isdisjoint(collect_free_names(part)):
            return _extract_key(keys, part)
        return part.map_children(extract_keys)

    pattern = extract_keys(node)
    if not call_graph.is_constant(pattern):
        return None
    return _look_up_pattern(builder, pattern, keys, node, f"{builder.name} table")


def _extract_key(keys: dict[str, Expression], node: Expression) -> Variable:
    """Add `node` to `keys`, and return the variable that replaces it in the pattern."""
    keys[name := f"${len(keys)}"] = node
    return Variable(name, type=node.type)


def _look_up_pattern(
    builder: FunctionBuilder,
    pattern: Expression,
    keys: dict[str, Expression],
    identity: Hashable,
    hint: str,
) -> CompiledValue | None:
    key_types, list_values = [key.type for key in keys.values()], builder.spec.objects.list_values
    is_finite = all(list_values(key) or is_integer(key) or key is STRING for key in key_types)
    if not is_finite or not _can_index(builder, pattern, key_types):
        return None
    with builder.capture_block() as key_statements:
        key_values = {name: builder.compile_value(key).to_nullable() for name, key in keys.items()}
    value = _tabulate_pattern(builder, pattern, key_values, identity, hint)
    if value and not value.is_atomic:
        builder.emit(*key_statements)
    return value


def _can_index(builder: FunctionBuilder, node: Expression, key_types: Iterable[Type]) -> bool:
    """Allow a String key only for work on its characters, since strings compare as numbers."""
    return STRING not in key_types or _needs_interpreter(builder, node)


def _compute_axes(
    builder: FunctionBuilder, keys: Sequence[CompiledValue]
) -> list[_TableAxis] | None:
    """Return the axes of a table indexed by `keys`, or None if it would be too large."""
    objects = builder.spec.objects
    max_size = max(MAX_TABLE_SIZE, 8 * len(objects.indices))
    has_string_key = any(key.strings is not None for key in keys)
    axes = []
    for key in keys:
        is_narrow = is_integer(key.type) and key.high - key.low < max_size
        if is_narrow and not key.is_nullable and key.low <= key.high:
            axes.append(_TableAxis(int(key.low), [*range(int(key.low), int(key.high) + 1)]))
        elif is_narrow and key.is_nullable and has_string_key:
            # String operations exist only as tables, so theirs also cover an undefined Integer.
            numbers = range(int(key.low), int(key.high) + 1) if key.low <= key.high else range(0)
            axes.append(_TableAxis(numbers.start - 1, [None, *numbers]))
        elif key.strings is not None:
            axes.append(_make_string_axis(builder, key))
        elif (values := objects.list_values(key.type)) is not None:
            if isinstance(key.type, Class):
                by_index = {objects.indices[obj]: obj for obj in objects.get_instances(key.type)}
                indices = range(objects.get_column_length(key.type))
                values = [by_index.get(index, _UNUSED) for index in indices]
            axes.append(
                _TableAxis(NONE, [None, *values]) if key.is_nullable else _TableAxis(0, values)
            )
        else:
            return None
    return axes if math.prod(len(axis.values) for axis in axes) <= max_size else None


def _make_string_axis(builder: FunctionBuilder, key: CompiledValue) -> _TableAxis:
    values: dict[int, str | None] = {NONE: None} if key.is_nullable else {}
    values |= {
        int(builder.constants.encode(text, STRING)): text for text in sorted(key.strings or ())
    }
    first, last = min(values, default=NONE), max(values, default=NONE)
    return _TableAxis(first, [values.get(word, _UNUSED) for word in range(first, last + 1)])


def _tabulate_pattern(
    builder: FunctionBuilder,
    pattern: Expression,
    keys: dict[str, CompiledValue],
    identity: Hashable,
    hint: str,
) -> CompiledValue | None:
    """Evaluate `pattern` for all values of `keys`; uses with the same `identity` share a table."""
    axes = _compute_axes(builder, list(keys.values()))
    if axes is None:
        return None
    keyed_axes = list(zip(keys.values(), axes, strict=True))
    # Each build numbers the strings anew, and the cache outlives it.
    string_axes = (tuple(axis.values) for key, axis in keyed_axes if key.type is STRING)
    identity = (identity, *((axis.first_word, len(axis.values)) for axis in axes), *string_axes)
    cache, constants = builder.program.fixpoint.table_cache, builder.constants
    if identity not in cache:
        cache[identity] = _evaluate_entries(builder, pattern, list(keys), axes)
    if (entries := cache[identity]) is None:
        return None
    values = [entry for entry in entries if entry is not _UNUSED]
    comment = _get_feature_name(pattern).replace(" ", "::") or f"from {pattern.location.short_form}"
    if len(distinct := dict.fromkeys(values)) < 2:
        return constants.compile_constant(next(iter(distinct), None), pattern.type, hint, comment)
    words = [
        constants.encode(None if entry is _UNUSED else entry, pattern.type) for entry in entries
    ]
    table = constants.define_table(identity, hint, words, comment)
    word = build_index(table, _build_flat_index(keyed_axes))
    return decode_word(word, describe_values(values, pattern.type))


def _evaluate_entries(
    builder: FunctionBuilder, pattern: Expression, names: list[str], axes: list[_TableAxis]
) -> list[object] | None:
    evaluate = builder.spec.constants.evaluate
    try:
        return [
            _UNUSED if _UNUSED in row else evaluate(pattern, dict(zip(names, row, strict=True)))
            for row in product(*(axis.values for axis in axes))
        ]
    except ModelError:
        # Some combination of keys, which may never occur, overflows or recurses without end.
        return None


def _build_flat_index(keyed_axes: list[tuple[CompiledValue, _TableAxis]]) -> Expr:
    terms: list[Expr] = []
    offset, stride = 0, 1
    for key, axis in reversed(keyed_axes):
        if len(axis.values) > 1:
            word = key.expression
            if key.type is BOOLEAN and not key.is_nullable:
                word = build_call("int", INT, key)
            elif is_integer(key.type) and key.is_nullable:
                word = build_call("max", INT, key, axis.first_word)
            terms.append(word if stride == 1 else build_binary(word, "*", stride))
            offset -= axis.first_word * stride
        stride *= len(axis.values)
    # An Integer key may be near the limits of 64 bits, so its own sum is not reassociated.
    index = reduce(lambda left, right: build_binary(left, "+", right), reversed(terms))
    return build_offset(index, offset)


def _get_feature_name(node: Expression) -> str:
    match node:
        case ocl.AttributeRead(attribute=feature) | ocl.QueryCall(operation=feature):
            return f"{feature.owner} {feature.name}"
        case ocl.Navigation():
            far = node.far or (node.near and node.near.association)
            return f"{node.source.type} {far}"
        case ocl.TypeCall(name="oclAsType"):
            return f"as {node.target}"
        case ocl.TypeCall():
            return f"is {node.target}"
        case ocl.AllInstances():
            return f"all {node.cls}"
    return ""


def _is_costly(builder: FunctionBuilder, node: Expression) -> bool:
    """Return whether a table for `node` would save more than a few instructions."""
    get_costs = builder.program.get_costs
    reads_collection = any("collection" in get_costs(child) for child in node.iter_children())
    return reads_collection or bool(get_costs(node) - {"collection"})


def _needs_interpreter(builder: FunctionBuilder, node: Expression) -> bool:
    return "interpreter" in builder.program.get_costs(node)
