"""Compile collection literals, and the standard collection operations that are not pipelines."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from umlrl.analysis.objects import is_class
from umlrl.codegen.builder.constants import UnsupportedError
from umlrl.codegen.builder.conversions import (
    convert_value,
    decode_item,
    emit_append,
    emit_new_list,
    emit_record,
    encode_item,
    normalize_list,
)
from umlrl.codegen.builder.features import build_link_test
from umlrl.codegen.builder.folding import fold_expression
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.loops import check_none_match, count_stream, search_stream
from umlrl.codegen.builder.operators import (
    build_identity_test,
    compile_arithmetic,
    find_comparison_type,
)
from umlrl.codegen.builder.streams import (
    Demand,
    ItemConsumer,
    ItemStream,
    build_membership_test,
    collect_stream,
    describe_list,
    exclude_items,
    is_pipeline,
    stream_collection,
    stream_list,
    stream_span,
    to_collection_type,
)
from umlrl.codegen.builder.values import (
    MAX_ITEM_COUNT,
    PLACEHOLDER,
    CompiledValue,
    get_max_value,
    make_boolean,
    make_null,
    make_number,
    make_unknown,
    negate_value,
    select_value,
)
from umlrl.codegen.ir.constructors import (
    Operand,
    build_and,
    build_comparison,
    build_not,
    build_offset,
    build_or,
)
from umlrl.codegen.ir.expressions import BOOL, TRUE, Expr
from umlrl.codegen.ir.statements import build_assign
from umlrl.codegen.symbols import call_support
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Expression, StandardCall
from umlrl.ir.model.types import INTEGER, REAL, VOID, CollectionType
from umlrl.runtime.core.support import lists


def compile_collection_operation(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile an arrow operation, or raise `UnsupportedError` if it has no compiled form."""
    name = node.name.removeprefix("->")
    if name not in _OPERATIONS:
        raise UnsupportedError(f"`{name}` has no compiled form; use @Draw for a random choice")
    is_abstract = to_collection_type(node.type).kind == "Collection"
    if is_abstract and name in ("including", "union", "intersection"):
        raise UnsupportedError(
            f"`{name}` depends on the kind of collection, so declare one such as Set"
        )
    return _OPERATIONS[name](builder, node)


def compile_collection_literal(
    builder: FunctionBuilder, node: ocl.CollectionLiteral
) -> CompiledValue:
    """Compile a collection literal of single items and ranges."""
    parts = [
        stream_span(builder, item, "i")
        if isinstance(item, ocl.Span)
        else _stream_item(builder, item)
        for item in node.items
    ]
    return _concatenate_streams(builder, parts, to_collection_type(node.type))


def _stream_item(builder: FunctionBuilder, node: Expression) -> ItemStream:
    return ItemStream(lambda consume: consume(builder.compile_value(node)), can_break=False)


def _concatenate_streams(
    builder: FunctionBuilder, parts: list[ItemStream], type_: CollectionType
) -> CompiledValue:
    def emit_loops(consume: ItemConsumer) -> None:
        for part in parts:
            part.emit_loop(consume)

    conditions = tuple(condition for part in parts for condition in part.conditions)
    items = ItemStream(
        emit_loops, conditions, is_unsorted=len(parts) > 1, has_duplicates=len(parts) > 1
    )
    return collect_stream(builder, items, type_)


def _compile_source(
    builder: FunctionBuilder, node: Expression, demand: Demand
) -> CompiledValue | ItemStream:
    """Return the list of the collection `node` if one exists anyway, and otherwise its stream."""
    if not is_pipeline(builder, node):
        return builder.compile_value(node)
    return fold_expression(builder, node) or stream_collection(builder, node, demand)


def _read_size(builder: FunctionBuilder, collection: CompiledValue) -> CompiledValue:
    if collection.item_range is not None:
        return make_number(len(collection.item_range), INTEGER)
    prototype = CompiledValue(PLACEHOLDER, INTEGER, low=0, high=MAX_ITEM_COUNT)
    return builder.apply_strict(
        lambda handle: prototype.with_expression(call_support(lists.get_size, handle)), collection
    )


def _compile_size(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    source = _compile_source(builder, node.operands[0], "multiplicity")
    if isinstance(source, CompiledValue):
        return _read_size(builder, source)
    return count_stream(builder, source, lambda _: TRUE)


def _compile_not_empty(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    match node.operands[0]:
        case StandardCall(name="oclAsSet", operands=(operand,)):
            return make_boolean(build_not(builder.compile_value(operand).build_undefined_test()))
    source = _compile_source(builder, node.operands[0], "membership")
    if isinstance(source, ItemStream):
        return search_stream(builder, source, lambda _: TRUE)
    return builder.apply_strict(
        lambda size: make_boolean(build_comparison(size, "!=", 0)), _read_size(builder, source)
    )


def _compile_is_empty(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    return builder.apply_strict(negate_value, _compile_not_empty(builder, node))


def _compile_includes(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile `includes` or `excludes`, which are both false for an undefined collection."""
    is_found = _look_up_link(builder, *node.operands) or _search_item(builder, *node.operands)
    return make_boolean(is_found.build_truth_test(node.name == "->includes"))


def _search_item(
    builder: FunctionBuilder, collection: Expression, item: Expression
) -> CompiledValue:
    source, target = _compile_source(builder, collection, "membership"), builder.compile_value(item)
    if isinstance(source, CompiledValue):
        return builder.apply_strict(
            lambda handle: make_boolean(build_membership_test(builder, handle, target)), source
        )
    target = builder.evaluate_once(target, "target")
    return search_stream(builder, source, lambda other: build_identity_test(builder, other, target))


def _look_up_link(
    builder: FunctionBuilder, collection: Expression, item: Expression
) -> CompiledValue | None:
    """Test a single link if `collection` is a mutable association end; otherwise return None."""
    if not isinstance(collection, ocl.Navigation) or not is_pipeline(builder, collection):
        return None
    end = collection.far
    if end is None or builder.spec.call_graph.get_definitions(collection):
        return None
    if not (is_class(item.type) and item.type.conforms_to(end.participant)):
        return None
    source = builder.evaluate_once(builder.compile_value(collection.source))
    other = builder.to_guarded(builder.evaluate_once(builder.compile_value(item)))

    def test_link(this: CompiledValue) -> CompiledValue:
        return make_boolean(
            build_and(*other.conditions, build_link_test(builder, end, this, other))
        )

    return builder.apply_strict(test_link, source)


def _compile_includes_all(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile `includesAll` or `excludesAll`."""

    def test_items(collection: CompiledValue) -> CompiledValue:
        collection = builder.evaluate_once(collection, "values")

        def is_counterexample(item: CompiledValue) -> Expr:
            is_found = build_membership_test(builder, collection, item)
            return build_not(is_found) if node.name == "->includesAll" else is_found

        items = stream_collection(builder, node.operands[1], "membership")
        return check_none_match(builder, items, is_counterexample)

    return builder.apply_strict(test_items, builder.compile_value(node.operands[0]))


def _compile_count(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    items = stream_collection(builder, node.operands[0], "multiplicity")
    target = builder.evaluate_once(builder.compile_value(node.operands[1]), "target")
    return count_stream(builder, items, lambda item: build_identity_test(builder, item, target))


def _compile_sum(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    items, type_ = stream_collection(builder, node.operands[0], "multiplicity"), node.type

    def describe_total(total: Expr, terms: list[CompiledValue]) -> CompiledValue:
        low = min([0, *(term.low for term in terms)]) * MAX_ITEM_COUNT
        high = max([0, *(term.high for term in terms)]) * MAX_ITEM_COUNT
        if type_ is not REAL:
            low, high = max(low, -get_max_value(type_)), min(high, get_max_value(type_))
        is_nullable = any(term.may_be_undefined for term in terms)
        return CompiledValue(total, type_, is_nullable, low=low, high=high)

    def emit_sum() -> CompiledValue:
        zero = make_number(0, type_)
        total = builder.create_local("total", zero.kernel_type)
        builder.emit_assign(total, zero)
        terms: list[CompiledValue] = []

        def add_item(item: CompiledValue) -> None:
            terms.append(convert_value(builder, item, type_))
            result = compile_arithmetic(builder, "+", describe_total(total, terms), terms[-1])
            builder.emit_assign(total, result.to_nullable())

        items.emit_loop(add_item)
        return describe_total(total, terms)

    return builder.compute_if(items.conditions, emit_sum)


def _compile_extreme(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile `min` or `max`, which are undefined for no items and for an undefined item."""
    if node.type is VOID:
        return make_null(VOID)
    items = stream_collection(builder, node.operands[0], "membership")

    def emit_search() -> CompiledValue:
        best = builder.create_variable("best", make_unknown(node.type))
        has_null = builder.create_local("has null", BOOL)
        values: list[CompiledValue] = []

        def compare_item(item: CompiledValue) -> None:
            values.append(item := builder.evaluate_once(convert_value(builder, item, node.type)))
            is_better = build_comparison(item, "<" if node.name == "->min" else ">", best)
            with builder.capture_block() as update:
                builder.emit_if(
                    build_or(best.build_null_test(), is_better), [build_assign(best, item)]
                )
            builder.emit_if(item.build_null_test(), [build_assign(has_null, True)], update)

        with builder.capture_block() as loop:
            items.emit_loop(compare_item)
        bounds = describe_list(PLACEHOLDER, CollectionType("Bag", node.type), values)
        builder.emit_assign(best, make_null(node.type))
        if bounds.has_null_items:
            builder.emit_assign(has_null, False)
        builder.emit(*loop)
        conditions = (build_not(has_null),) if bounds.has_null_items else ()
        return replace(best, low=bounds.low, high=bounds.high, conditions=conditions)

    return builder.compute_if(items.conditions, emit_search)


def _compile_item_access(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile `first`, `last`, `at` or `single`."""

    def read_item(
        collection: CompiledValue, position: CompiledValue | None = None
    ) -> CompiledValue:
        collection = builder.evaluate_once(collection, "values")
        size = _read_size(builder, collection)
        index: Operand
        if position is not None:
            position = builder.evaluate_once(position, "position")
            is_positive = TRUE if position.low >= 1 else build_comparison(position, ">=", 1)
            exists = build_and(is_positive, build_comparison(position, "<=", size))
            index = build_offset(position, -1)
        else:
            exists = build_comparison(size, "==" if node.name == "->single" else ">=", 1)
            index = build_offset(size, -1) if node.name == "->last" else 0
        item = decode_item(call_support(lists.get_item, collection, index), collection)
        return replace(item, conditions=(exists,))

    operands = map(builder.compile_value, node.operands, (None, INTEGER), strict=False)
    return builder.apply_strict(read_item, *operands)


def _compile_index_of(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    source, item = map(builder.compile_value, node.operands)
    type_ = to_collection_type(source.type)
    element = find_comparison_type(builder, type_.element, item.type)
    if element is None:
        raise UnsupportedError(f"it looks for a {item.type} in a {type_}")

    def find_item(collection: CompiledValue) -> CompiledValue:
        # An undefined item is searched for like any other.
        word = encode_item(convert_value(builder, item, element))
        position = call_support(lists.find_position, collection, word)
        return CompiledValue(position, INTEGER, is_nullable=True, low=1, high=MAX_ITEM_COUNT)

    return builder.apply_strict(
        find_item, convert_value(builder, source, replace(type_, element=element))
    )


def _compile_union(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile `union`, `including` or `append`."""
    (source, other), type_ = node.operands, to_collection_type(node.type)
    demand: Demand = "order" if type_.is_ordered else "multiplicity"
    is_union = node.name == "->union"
    added = stream_collection(builder, other, demand) if is_union else _stream_item(builder, other)
    return _concatenate_streams(builder, [stream_collection(builder, source, demand), added], type_)


def _compile_insert(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile `prepend` or `insertAt`. An item that an OrderedSet already has does not move."""
    type_ = to_collection_type(node.type)
    source, *positions, operand = node.operands
    added = builder.evaluate_once(builder.compile_value(operand, type_.element), "added")

    def insert_item(
        collection: CompiledValue, position: Operand = 1, item: CompiledValue = added
    ) -> CompiledValue:
        collection = builder.evaluate_once(collection, "values")
        handle = call_support(lists.insert_item, collection, position, encode_item(item))
        extended = make_unknown(type_, handle, is_nullable=bool(positions))
        if not type_.is_unique:
            return extended
        return builder.apply_strict(
            lambda result: select_value(
                build_membership_test(builder, collection, item), collection, result
            ),
            extended,
        )

    arguments = [builder.compile_value(positions[0], INTEGER), added] if positions else []
    return builder.apply_strict(insert_item, builder.compile_value(source, type_), *arguments)


def _compile_list_function(
    function: Callable[..., int], builder: FunctionBuilder, node: StandardCall
) -> CompiledValue:
    """Compile an operation that is one support `function` of lists and positions."""
    type_, is_slice = to_collection_type(node.type), function is lists.slice_list
    operand_types = (type_, INTEGER, INTEGER) if is_slice else (type_, type_)
    return builder.apply_strict(
        lambda *operands: make_unknown(type_, call_support(function, *operands), is_slice),
        *map(builder.compile_value, node.operands, operand_types, strict=False),
    )


def _compile_symmetric_difference(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    type_ = to_collection_type(node.type)

    def emit_difference(*operands: CompiledValue) -> CompiledValue:
        left, right = (builder.evaluate_once(operand, "values") for operand in operands)
        only_left = exclude_items(builder, stream_list(builder, left), right)
        only_right = exclude_items(builder, stream_list(builder, right), left)
        return _concatenate_streams(builder, [only_left, only_right], type_)

    operands = (builder.compile_value(operand, type_) for operand in node.operands)
    return builder.apply_strict(emit_difference, *operands)


def _compile_product(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    type_ = to_collection_type(node.type)

    def emit_product(*operands: CompiledValue) -> CompiledValue:
        left, right = (builder.evaluate_once(operand, "values") for operand in operands)
        handle = emit_new_list(builder, type_)

        def append_pair(first: CompiledValue, second: CompiledValue) -> None:
            emit_append(builder, handle, emit_record(builder, [first, second], type_.element))

        stream_list(builder, left).emit_loop(
            lambda first: stream_list(builder, right).emit_loop(partial(append_pair, first))
        )
        return normalize_list(CompiledValue(handle, type_, has_null_items=False))

    return builder.apply_strict(emit_product, *map(builder.compile_value, node.operands))


_OPERATIONS: dict[str, Callable[[FunctionBuilder, StandardCall], CompiledValue]] = {
    "size": _compile_size,
    "notEmpty": _compile_not_empty,
    "isEmpty": _compile_is_empty,
    **dict.fromkeys(("includes", "excludes"), _compile_includes),
    **dict.fromkeys(("includesAll", "excludesAll"), _compile_includes_all),
    "count": _compile_count,
    "sum": _compile_sum,
    **dict.fromkeys(("min", "max"), _compile_extreme),
    **dict.fromkeys(("first", "last", "at", "single"), _compile_item_access),
    "indexOf": _compile_index_of,
    **dict.fromkeys(("including", "append", "union"), _compile_union),
    **dict.fromkeys(("prepend", "insertAt"), _compile_insert),
    "intersection": partial(_compile_list_function, lists.intersect_lists),
    "reverse": partial(_compile_list_function, lists.reverse_list),
    "subSequence": partial(_compile_list_function, lists.slice_list),
    "subOrderedSet": partial(_compile_list_function, lists.slice_list),
    "symmetricDifference": _compile_symmetric_difference,
    "product": _compile_product,
}
