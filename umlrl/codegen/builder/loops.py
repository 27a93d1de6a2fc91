"""Compile the iterators that consume a stream: searches, counts, sorting, closure and iterate."""

from dataclasses import replace

from umlrl.codegen.builder.conditions import compile_condition
from umlrl.codegen.builder.conversions import (
    bind_variable,
    build_append,
    convert_value,
    decode_item,
    emit_append,
    emit_new_list,
    normalize_list,
)
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.streams import (
    Demand,
    ItemPredicate,
    ItemStream,
    describe_list,
    stream_bindings,
    to_collection_type,
)
from umlrl.codegen.builder.values import (
    MAX_ITEM_COUNT,
    PLACEHOLDER,
    CompiledValue,
    make_boolean,
    make_null,
    make_unknown,
    merge_values,
    negate_value,
)
from umlrl.codegen.ir.constructors import build_and, build_comparison, build_not
from umlrl.codegen.ir.expressions import BOOL, Expr, NameExpr
from umlrl.codegen.ir.statements import BreakStmt, Stmt, WhileStmt, build_assign, build_update
from umlrl.codegen.symbols import UNDEFINED, call_support
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.types import INTEGER, CollectionType, Type
from umlrl.runtime.core.support import lists

_DEMANDS: dict[str, Demand] = {
    **dict.fromkeys(("forAll", "exists"), "membership"),
    **dict.fromkeys(("any", "sortedBy"), "order"),
}


def search_stream(
    builder: FunctionBuilder, items: ItemStream, predicate: ItemPredicate, hint: str = "found"
) -> CompiledValue:
    """Compile whether any of `items` satisfies `predicate`; `hint` names the flag."""

    def emit_search() -> CompiledValue:
        flag = builder.create_local(hint, BOOL)
        builder.emit_assign(flag, False)
        on_match = [build_assign(flag, True), *_build_break(items)]
        items.emit_loop(lambda item: builder.emit_if(predicate(item), on_match))
        return make_boolean(flag)

    return builder.compute_if(items.conditions, emit_search)


def check_none_match(
    builder: FunctionBuilder, items: ItemStream, predicate: ItemPredicate
) -> CompiledValue:
    """Compile whether none of `items` satisfies `predicate`."""
    is_found = search_stream(builder, items, predicate, "has counterexample")
    return builder.apply_strict(negate_value, is_found)


def count_stream(
    builder: FunctionBuilder, items: ItemStream, predicate: ItemPredicate
) -> CompiledValue:
    """Compile how many of `items` satisfy `predicate`."""

    def emit_count() -> CompiledValue:
        count = builder.create_local("count")
        builder.emit_assign(count, 0)
        items.emit_loop(
            lambda item: builder.emit_if(predicate(item), [build_update(count, "+", 1)])
        )
        return CompiledValue(count, INTEGER, low=0, high=MAX_ITEM_COUNT)

    return builder.compute_if(items.conditions, emit_count)


def _find_first(
    builder: FunctionBuilder, items: ItemStream, predicate: ItemPredicate, type_: Type
) -> CompiledValue:
    values = [make_null(type_)]
    result = builder.create_local("first", values[0].kernel_type)
    # `break` leaves only the innermost of several loops, so a flag is needed too.
    is_found = builder.create_local("found", BOOL)
    builder.emit(build_assign(result, values[0]), build_assign(is_found, False))

    def test_item(item: CompiledValue) -> None:
        values.append(convert_value(builder, item, type_).to_nullable())
        on_match = [build_assign(result, values[-1]), build_assign(is_found, True)]
        condition = build_and(build_not(is_found), predicate(item))
        builder.emit_if(condition, [*on_match, *_build_break(items)])

    items.emit_loop(test_item)
    return merge_values(*values, expression=result)


def _build_break(items: ItemStream) -> list[Stmt]:
    return [BreakStmt()] if items.can_break else []


def compile_iterator(builder: FunctionBuilder, node: ocl.Loop) -> CompiledValue:
    """Compile an iterator expression that is not a pipeline."""
    if node.name == "closure":
        sequence = CollectionType("Sequence", to_collection_type(node.type).element)
        source = builder.compile_value(node.source, sequence)
        return builder.apply_strict(
            lambda roots: _emit_closure(builder, node, roots, sequence), source
        )
    demand = _DEMANDS.get(node.name, "multiplicity")
    items = stream_bindings(builder, node.source, node.variables, demand)

    def test_body(_: CompiledValue) -> Expr:
        return compile_condition(builder, node.body)

    match node.name:
        case "exists":
            return search_stream(builder, items, test_body)
        case "forAll":
            return check_none_match(builder, items, lambda item: build_not(test_body(item)))
        case "one":
            return builder.apply_strict(
                lambda count: make_boolean(build_comparison(count, "==", 1)),
                count_stream(builder, items, test_body),
            )
        case "any":
            return builder.compute_if(
                items.conditions, lambda: _find_first(builder, items, test_body, node.type)
            )
    return builder.compute_if(items.conditions, lambda: _compile_keyed(builder, node, items))


def _compile_keyed(builder: FunctionBuilder, node: ocl.Loop, items: ItemStream) -> CompiledValue:
    """Compile `sortedBy` or `isUnique`, which both list the values of the body first."""
    keys = emit_new_list(builder, CollectionType("Sequence", node.body.type), "keys")
    handle = emit_new_list(builder, node.type) if node.name == "sortedBy" else None
    values: list[CompiledValue] = []

    def append_item(item: CompiledValue) -> None:
        emit_append(builder, keys, builder.compile_value(node.body))
        if handle:
            values.append(item)
            emit_append(builder, handle, item)

    items.emit_loop(append_item)
    if handle:
        result = call_support(lists.sort_by_keys, handle, keys)
        return describe_list(result, to_collection_type(node.type), values)
    distinct_count = call_support(lists.get_size, call_support(lists.to_set, keys))
    return make_boolean(build_comparison(distinct_count, "==", call_support(lists.get_size, keys)))


def _emit_closure(
    builder: FunctionBuilder, node: ocl.Loop, roots: CompiledValue, sequence: CollectionType
) -> CompiledValue:
    """Search depth first, which is the order of an ordered result."""
    type_, (variable,) = to_collection_type(node.type), node.variables
    visited, stack = emit_new_list(builder, type_, "visited"), builder.create_local("stack")
    builder.emit_assign(stack, call_support(lists.reverse_list, roots))
    with builder.capture_block() as block:
        word = builder.create_local("word")
        builder.emit_assign(word, call_support(lists.pop_item, stack))
        position = call_support(lists.find_position, visited, word)
        with builder.open_if(build_comparison(position, "==", UNDEFINED)):
            builder.emit(build_append(visited, word))
            item = builder.to_guarded(decode_item(word, make_unknown(type_)))
            with (
                builder.open_if(item.guard),
                bind_variable(builder, variable, item.without_conditions()),
            ):
                _push_successors(builder, node.body, stack, sequence)
    builder.emit(WhileStmt(call_support(lists.get_size, stack), tuple(block)))
    return normalize_list(make_unknown(type_, visited, is_nullable=False), has_duplicates=False)


def _push_successors(
    builder: FunctionBuilder, body: ocl.Expression, stack: NameExpr, sequence: CollectionType
) -> None:
    if body.type.conforms_to(sequence.element):
        emit_append(builder, stack, builder.compile_value(body, sequence.element))
        return
    successors = builder.to_guarded(builder.compile_value(body, sequence))
    words = call_support(lists.get_items, call_support(lists.reverse_list, successors))
    with (
        builder.capture_block() as defined_block,
        builder.open_for(builder.create_local("word"), words) as word,
    ):
        builder.emit(build_append(stack, word))
    with builder.capture_block() as undefined_block:
        emit_append(builder, stack, make_null(sequence.element))
    builder.emit_if(successors.guard, defined_block, undefined_block)


def compile_iterate(builder: FunctionBuilder, node: ocl.Iterate) -> CompiledValue:
    """Compile `iterate`. The loop is compiled again if its body makes the accumulator nullable."""
    name, type_ = node.accumulator.name, node.accumulator.type
    items = stream_bindings(builder, node.source, node.variables, "order")

    def capture_loop(accumulator: CompiledValue) -> tuple[list[Stmt], bool]:
        values = []

        def accumulate_item(_: CompiledValue) -> None:
            with builder.open_scope({name: accumulator}):
                values.append(builder.compile_value(node.body, type_).to_nullable())
            builder.emit_assign(accumulator, values[-1])

        with builder.capture_block() as block:
            items.emit_loop(accumulate_item)
        return block, any(value.is_nullable for value in values)

    def emit_iterate() -> CompiledValue:
        initial = builder.compile_value(node.initial, type_).to_nullable()
        prototype = make_unknown(type_, PLACEHOLDER, initial.is_nullable)
        identifier = builder.names.allocate(name)
        while True:
            accumulator = prototype.with_expression(NameExpr(identifier, prototype.kernel_type))
            block, is_nullable = capture_loop(accumulator)
            if prototype.is_nullable or not is_nullable:
                break
            prototype = replace(prototype, is_nullable=True)
        builder.emit_declaration(accumulator, initial)
        builder.emit(*block)
        return accumulator

    return builder.compute_if(items.conditions, emit_iterate)
