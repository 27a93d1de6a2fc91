"""Compile calls of standard operations and iterators to closures."""

from collections.abc import Callable
from itertools import product

from umlrl.interpreter import library
from umlrl.interpreter.values import (
    SIZED_TYPES,
    Collection,
    EvaluationError,
    Value,
    check_size,
    get_dynamic_type,
    get_hash_key,
    get_size,
    get_sort_key,
    make_collection,
)
from umlrl.interpreter.widening import get_operand_type, widen_result
from umlrl.ir.model.expressions import Iterate, Loop, StandardCall, TypeCall
from umlrl.ir.model.types import INTEGER, REAL, CollectionKind, Type

type Variables = dict[str, Value]
type CompiledNode = Callable[[Variables], Value]

_MAX_CLOSURE_SIZE = 1_000_000


def compile_standard_call(node: StandardCall, operands: list[CompiledNode]) -> CompiledNode:
    """Compile `node` from its compiled `operands`, propagating null as the operation requires."""
    if node.name in _SHORT_CIRCUIT_RULES:
        return _compile_short_circuit(*_SHORT_CIRCUIT_RULES[node.name], *operands)
    function = _select_function(node)
    if operand_type := get_operand_type(node):
        operands = [widen_result(operand, operand_type) for operand in operands]
    strict_count = library.FIRST_NULLABLE_OPERAND.get(node.name, len(operands))
    if len(operands) == 1:
        (operand,) = operands
        if not strict_count:
            return lambda env: function(operand(env))
        return lambda env: None if (value := operand(env)) is None else function(value)
    if len(operands) == 2 and strict_count != 1:
        left, right = operands
        if not strict_count:
            return lambda env: function(left(env), right(env))

        def call_binary(env: Variables) -> Value:
            first, second = left(env), right(env)
            return None if first is None or second is None else function(first, second)

        return call_binary

    def call_variadic(env: Variables) -> Value:
        values = [operand(env) for operand in operands]
        return None if any(value is None for value in values[:strict_count]) else function(*values)

    return call_variadic


def _select_function(node: StandardCall) -> library.LibraryFunction:
    function = library.OPERATIONS[node.name]
    if node.name in ("=", "<>") and all(operand.type is REAL for operand in node.operands):
        expected = node.name == "="
        return lambda left, right: library.is_nearly_equal(left, right) == expected
    if node.name not in library.OVERFLOWING_OPERATIONS or node.type not in (INTEGER, REAL):
        return function
    check = library.check_integer_range if node.type is INTEGER else library.replace_nan
    if node.name == "->sum" and node.type is REAL:
        return lambda source: check(library.sum_items(source, 0.0))

    def call_checked(*values: Value) -> Value:
        try:
            return check(function(*values))
        except EvaluationError as error:
            raise EvaluationError(error.reason, node.location) from None

    return call_checked


# The left value and the right value that each determine the result alone, and that result.
_SHORT_CIRCUIT_RULES = {
    "and": (False, False, False),
    "or": (True, True, True),
    "implies": (False, True, True),
}


def _compile_short_circuit(
    decisive_left: bool, decisive_right: bool, result: bool, left: CompiledNode, right: CompiledNode
) -> CompiledNode:
    def evaluate_logic(env: Variables) -> Value:
        left_value = left(env)
        if left_value is decisive_left:
            return result
        right_value = right(env)
        if right_value is decisive_right:
            return result
        return None if left_value is None else right_value

    return evaluate_logic


def compile_type_call(node: TypeCall, source: CompiledNode) -> CompiledNode:
    """Compile a type test, a cast or a filter by type, from its compiled `source`."""
    target = node.target
    is_exact = node.name in ("oclIsTypeOf", "selectByType")
    results_by_type: dict[Type, bool] = {}

    def is_instance(value: Value) -> bool:
        actual = get_dynamic_type(value)
        if actual not in results_by_type:
            results_by_type[actual] = actual == target if is_exact else actual.conforms_to(target)
        return results_by_type[actual]

    if node.name == "oclAsType":
        return lambda env: value if is_instance(value := source(env)) else None
    if node.name in ("oclIsKindOf", "oclIsTypeOf"):
        return lambda env: is_instance(source(env))

    def select_items(env: Variables) -> Value:
        if (values := source(env)) is None:
            return None
        selected = [item for item in values.items if item is not None and is_instance(item)]
        return Collection(values.kind, tuple(selected))

    return select_items


def compile_loop(node: Loop, source: CompiledNode, body: CompiledNode) -> CompiledNode:
    """Compile an iterator from its compiled `source` and `body`."""
    *outer_names, name = (variable.name for variable in node.variables)
    run_iterator = _ITERATORS[node.name]
    kind: CollectionKind = getattr(node.type, "kind", "Collection")

    def evaluate_loop(env: Variables) -> Value:
        if (values := source(env)) is None:
            return None
        inner_env = dict(env)

        def evaluate_body(item: Value) -> Value:
            inner_env[name] = item
            return body(inner_env)

        if not outer_names:
            return run_iterator(values, evaluate_body, kind)
        decisive_value = node.name == "exists"
        for combination in product(values.items, repeat=len(outer_names)):
            inner_env.update(zip(outer_names, combination, strict=True))
            if run_iterator(values, evaluate_body, kind) is decisive_value:
                return decisive_value
        return not decisive_value

    return evaluate_loop


def compile_iterate(
    node: Iterate, source: CompiledNode, initial: CompiledNode, body: CompiledNode
) -> CompiledNode:
    """Compile `iterate` from its compiled `source`, `initial` value and `body`."""
    names = [variable.name for variable in node.variables]
    accumulator = node.accumulator.name

    def fold_items(env: Variables) -> Value:
        if (values := source(env)) is None:
            return None
        inner_env = {**env, accumulator: initial(env)}
        for combination in product(values.items, repeat=len(names)):
            inner_env.update(zip(names, combination, strict=True))
            inner_env[accumulator] = body(inner_env)
        return inner_env[accumulator]

    return fold_items


# The iterators use Python loops instead of `any` or `map`, so that recursion uses no C stack.
type IteratorBody = Callable[[Value], Value]


def _run_for_all(source: Collection, body: IteratorBody, _: CollectionKind) -> Value:
    for item in source.items:  # noqa: SIM110
        if not body(item):
            return False
    return True


def _run_exists(source: Collection, body: IteratorBody, _: CollectionKind) -> Value:
    for item in source.items:  # noqa: SIM110
        if body(item):
            return True
    return False


def _run_any(source: Collection, body: IteratorBody, _: CollectionKind) -> Value:
    for item in source.items:
        if body(item):
            return item
    return None


def _map_items(source: Collection, body: IteratorBody) -> list[Value]:
    """Return the value of `body` for each item, and fail once their total size is too large."""
    values, total_size = [], 0
    for item in source.items:
        values.append(value := body(item))
        if type(value) in SIZED_TYPES:
            total_size += get_size(value)
            check_size(total_size)
    return values


def _run_is_unique(source: Collection, body: IteratorBody, _: CollectionKind) -> Value:
    return len(set(map(get_hash_key, _map_items(source, body)))) == len(source.items)


def _run_sorted_by(source: Collection, body: IteratorBody, kind: CollectionKind) -> Value:
    keys = [get_sort_key(value) for value in _map_items(source, body)]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return Collection(kind, tuple(source.items[index] for index in order))


def _run_closure(source: Collection, body: IteratorBody, kind: CollectionKind) -> Value:
    """Return the items of `source` and all values reachable through `body`, depth first."""
    visited: dict[Value, Value] = {}
    pending, total_size = list(reversed(source.items)), 0
    while pending:
        item = pending.pop()
        if get_hash_key(item) in visited:
            continue
        visited[get_hash_key(item)] = item
        total_size += get_size(item)
        if total_size > _MAX_CLOSURE_SIZE:
            raise EvaluationError(
                f"`closure` has found {_MAX_CLOSURE_SIZE:,} elements, and may never end"
            )
        if item is not None:
            successors = body(item)
            pending += (
                reversed(successors.items) if type(successors) is Collection else [successors]
            )
            check_size(len(pending))
    return make_collection(kind, visited.values())


_ITERATORS: dict[str, Callable[[Collection, IteratorBody, CollectionKind], Value]] = {
    "forAll": _run_for_all,
    "exists": _run_exists,
    "any": _run_any,
    "one": lambda source, body, _: len([item for item in source.items if body(item)]) == 1,
    "select": lambda source, body, _: Collection(
        source.kind, tuple([item for item in source.items if body(item)])
    ),
    "reject": lambda source, body, _: Collection(
        source.kind, tuple([item for item in source.items if not body(item)])
    ),
    "collect": lambda source, body, kind: library.flatten_values(kind, _map_items(source, body)),
    "collectNested": lambda source, body, kind: make_collection(kind, _map_items(source, body)),
    "isUnique": _run_is_unique,
    "sortedBy": _run_sorted_by,
    "closure": _run_closure,
}
