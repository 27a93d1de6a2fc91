"""Fuse collection pipelines into loops, in which items flow from a source to a consumer.

A list is built only where the consumer could observe the difference. Sets and Bags are sorted and
Sets have no duplicates, but `forAll` depends on neither property and `size` only on the second.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from umlrl.codegen.builder.conditions import compile_condition
from umlrl.codegen.builder.constants import is_list
from umlrl.codegen.builder.conversions import (
    bind_variable,
    convert_value,
    decode_item,
    emit_append,
    emit_new_list,
    encode_item,
    normalize_list,
)
from umlrl.codegen.builder.features import open_partner_loop
from umlrl.codegen.builder.folding import fold_expression
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.operators import (
    build_identity_test,
    compile_arithmetic,
    find_comparison_type,
)
from umlrl.codegen.builder.values import (
    CompiledValue,
    is_integer,
    make_null,
    make_number,
    merge_values,
)
from umlrl.codegen.ir.constructors import build_and, build_comparison, build_not, build_range
from umlrl.codegen.ir.expressions import TRUE, Expr
from umlrl.codegen.symbols import UNDEFINED, call_support
from umlrl.ir.lowering.expression_builders import build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Expression, Variable
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, VOID, CollectionType, Type
from umlrl.runtime.core.support import lists

type ItemConsumer = Callable[[CompiledValue], None]
type ItemPredicate = Callable[[CompiledValue], Expr]
type Demand = Literal["membership", "multiplicity", "order"]
"""What a consumer depends on: which values occur, also how often, or also in which order."""

_CONVERSIONS = ("->asSet", "->asBag", "->asSequence", "->asOrderedSet")


@dataclass(frozen=True)
class ItemStream:
    """A collection that is represented by the loop over its items."""

    emit_loop: Callable[[ItemConsumer], None]
    """Emits the loop, around the statements that the consumer emits for an item."""
    conditions: tuple[Expr, ...] = ()
    """Unless these hold, the collection is undefined and the loop must not run."""
    can_break: bool = True
    """Whether the consumer is inside a loop, and so may emit `break`."""
    is_unsorted: bool = False
    has_duplicates: bool = False
    is_ascending: bool = False
    """Whether the items are sorted and unique like those of a Set, whatever the type."""

    @property
    def guard(self) -> Expr:
        """The conjunction of `conditions`."""
        return build_and(*self.conditions)


def to_collection_type(type_: Type) -> CollectionType:
    """Return `type_` if it is a collection type, and otherwise the type of an empty Set."""
    return type_ if isinstance(type_, CollectionType) else CollectionType("Set", VOID)


def wrap_in_set(node: Expression) -> Expression:
    """Wrap a scalar `node` in a Set, which is empty if it is undefined."""
    if isinstance(node.type, CollectionType):
        return node
    return build_standard_call("oclAsSet", node, type=CollectionType("Set", node.type))


def is_pipeline(builder: FunctionBuilder, node: Expression) -> bool:
    """Return whether the items of `node` can be streamed without building a list."""
    match node:
        case ocl.Loop(name=name):
            return name in ("select", "reject", "collect", "collectNested")
        case ocl.StandardCall(name=name):
            return name in (*_CONVERSIONS, "->excluding", "->-", "->flatten", "oclAsSet")
        case ocl.TypeCall(name=name):
            return name in ("selectByKind", "selectByType")
        case ocl.CollectionLiteral(items=(ocl.Span(),)):
            return True
        case ocl.Navigation(far=far, at_pre=False) if far and not far.ordered:
            is_stored = far.association in builder.spec.layout.columns
            return is_stored and isinstance(node.type, CollectionType)
    return False


def stream_collection(
    builder: FunctionBuilder, node: Expression, demand: Demand, hint: str = "item"
) -> ItemStream:
    """Stream the collection `node` as exactly as `demand` requires; `hint` names the item."""
    builder.count_expansion(node)
    value = (
        fold_expression(builder, node)
        if is_pipeline(builder, node)
        else builder.compile_value(node)
    )
    if value is None:
        items = stream_pipeline(builder, node, demand, hint)
        needs_sorting = items.is_unsorted and demand == "order"
        if not needs_sorting and not (items.has_duplicates and demand != "membership"):
            return items
        value = collect_stream(builder, items, node.type)
    return stream_list(builder, value, hint)


def stream_list(builder: FunctionBuilder, value: CompiledValue, hint: str = "item") -> ItemStream:
    """Stream the items of the list `value`."""
    type_ = to_collection_type(value.type)
    source = builder.to_guarded(replace(value, type=type_), "values")

    def emit_loop(consume: ItemConsumer) -> None:
        word = builder.create_local(str(type_.element) if hint == "self" else hint)
        if source.item_range is None:
            iterable = call_support(lists.get_items, source)
        else:
            iterable = build_range(source.item_range.start, source.item_range.stop)
        with builder.open_for(word, iterable):
            consume(decode_item(word, source))

    return ItemStream(emit_loop, source.conditions, is_ascending=source.item_range is not None)


def collect_stream(builder: FunctionBuilder, items: ItemStream, type_: Type) -> CompiledValue:
    """Build the list of `items`, sorted and without duplicates as `type_` requires."""
    collection_type = to_collection_type(type_)
    element = collection_type.element

    def build_list() -> CompiledValue:
        handle = emit_new_list(builder, collection_type)
        values: list[CompiledValue] = []
        has_duplicates = items.has_duplicates

        def append_item(item: CompiledValue) -> None:
            nonlocal has_duplicates
            # Distinct Integers may round to the same Real.
            has_duplicates |= element is REAL and is_integer(item.type) and item.may_lose_precision
            values.append(convert_value(builder, item, element))
            emit_append(builder, handle, values[-1])

        items.emit_loop(append_item)
        result = describe_list(handle, collection_type, values)
        return normalize_list(result, items.is_unsorted, has_duplicates)

    return builder.compute_if(items.conditions, build_list)


def describe_list(
    handle: Expr, type_: CollectionType, items: Sequence[CompiledValue]
) -> CompiledValue:
    """Describe the defined list `handle`, each of whose items is like one of `items`."""
    bounds = merge_values(make_null(type_), *items, expression=handle)
    has_null_items = any(item.may_be_undefined for item in items)
    return replace(bounds, is_nullable=False, has_null_items=has_null_items)


def stream_bindings(
    builder: FunctionBuilder, source: Expression, variables: Sequence[Variable], demand: Demand
) -> ItemStream:
    """Stream `source`, binding the iterator `variables` to each combination for the consumer."""
    first, *others = variables
    shared = builder.evaluate_once(builder.compile_value(source), "values") if others else None
    if shared:
        items = stream_list(builder, shared, first.name)
    else:
        items = stream_collection(builder, source, demand, first.name)
    scope = builder.variables

    def bind_item(unbound: Sequence[Variable], item: CompiledValue, consume: ItemConsumer) -> None:
        with bind_variable(builder, unbound[0], item) as atom:
            if shared and unbound[1:]:
                inner = stream_list(builder, replace(shared, is_nullable=False), unbound[1].name)
                inner.emit_loop(lambda other: bind_item(unbound[1:], other, consume))
            else:
                consume(atom)

    def bind_in_scope(item: CompiledValue, consume: ItemConsumer) -> None:
        with builder.open_scope(scope):
            bind_item(variables, item, consume)

    return _transform_stream(items, bind_in_scope)


def _transform_stream(
    items: ItemStream, transform: Callable[[CompiledValue, ItemConsumer], None]
) -> ItemStream:
    """Pass each item to `transform`, which forwards any number of items to the consumer."""
    return replace(
        items, emit_loop=lambda consume: items.emit_loop(lambda item: transform(item, consume))
    )


def stream_pipeline(
    builder: FunctionBuilder, node: Expression, demand: Demand, hint: str = "item"
) -> ItemStream:
    """Stream a `node` that satisfies `is_pipeline`, possibly unsorted or with duplicates."""
    match node:
        case ocl.Loop(name="select" | "reject"):
            return _stream_select(builder, node, demand)
        case ocl.Loop():
            return _stream_collect(builder, node, demand)
        case ocl.TypeCall():
            item = Variable("$item", type=to_collection_type(node.source.type).element)
            name = "oclIsKindOf" if node.name == "selectByKind" else "oclIsTypeOf"
            has_type = ocl.TypeCall(name, item, node.target, type=BOOLEAN, location=node.location)
            tests = build_standard_call("isDefined", item), has_type
            body = ocl.StandardCall("and", tests, type=BOOLEAN, location=node.location)
            select = ocl.Loop("select", node.source, (item,), body, type=node.type)
            return _stream_select(builder, select, demand)
        case ocl.CollectionLiteral(items=(ocl.Span() as span,)):
            return stream_span(builder, span, hint)
        case ocl.Navigation():
            return _stream_partners(builder, node, hint)
        case ocl.StandardCall(name="oclAsSet", operands=(operand,)):
            return _stream_scalar(builder, builder.compile_value(operand))
        case ocl.StandardCall(name="->excluding" | "->-"):
            return _stream_difference(builder, node, demand, hint)
        case ocl.StandardCall(name="->flatten", operands=(source,)):
            inner = Variable("$inner", type=to_collection_type(source.type).element)
            collect = ocl.Loop("collect", source, (inner,), inner, type=node.type)
            return _stream_collect(builder, collect, demand)
    assert isinstance(node, ocl.StandardCall)
    return _stream_conversion(builder, node, demand, hint)


def stream_span(builder: FunctionBuilder, node: ocl.Span, hint: str) -> ItemStream:
    """Stream `first..last`. With an undefined bound that is one undefined item, as in USE."""
    first, last = (
        builder.to_guarded(builder.compile_value(bound, INTEGER))
        for bound in (node.first, node.last)
    )
    guard = build_and(*first.conditions, *last.conditions)

    def emit_loop(consume: ItemConsumer) -> None:
        number = builder.create_local(hint)
        with builder.capture_block() as defined_block:
            stop = compile_arithmetic(
                builder, "+", last.without_conditions(), make_number(1, INTEGER)
            )
            with builder.open_for(number, build_range(first, stop)):
                consume(CompiledValue(number, INTEGER, low=first.low, high=last.high))
        with builder.capture_block() as undefined_block:
            if guard != TRUE:
                consume(make_null(INTEGER))
        builder.emit_if(guard, defined_block, undefined_block)

    return ItemStream(emit_loop, can_break=guard == TRUE)


def filter_stream(
    builder: FunctionBuilder, items: ItemStream, predicate: ItemPredicate
) -> ItemStream:
    """Stream the `items` that satisfy `predicate`."""

    def filter_item(item: CompiledValue, consume: ItemConsumer) -> None:
        item = builder.evaluate_once(item, "item")
        with builder.open_if(predicate(item)):
            consume(item)

    return _transform_stream(items, filter_item)


def _stream_select(builder: FunctionBuilder, node: ocl.Loop, demand: Demand) -> ItemStream:
    (variable,), scope = node.variables, builder.variables

    def is_selected(item: CompiledValue) -> Expr:
        with builder.open_scope(scope), bind_variable(builder, variable, item):
            condition = compile_condition(builder, node.body)
        return condition if node.name == "select" else build_not(condition)

    items = stream_collection(builder, node.source, demand, variable.name)
    return filter_stream(builder, items, is_selected)


def _stream_difference(
    builder: FunctionBuilder, node: ocl.StandardCall, demand: Demand, hint: str
) -> ItemStream:
    items = stream_collection(builder, node.operands[0], demand, hint)
    excluded = builder.evaluate_once(builder.compile_value(node.operands[1]), "excluded")
    if node.name == "->excluding":
        return filter_stream(
            builder, items, lambda item: build_not(build_identity_test(builder, item, excluded))
        )
    excluded = builder.to_guarded(excluded)
    remaining = exclude_items(builder, items, excluded.without_conditions())
    return replace(remaining, conditions=items.conditions + excluded.conditions)


def exclude_items(
    builder: FunctionBuilder, items: ItemStream, excluded: CompiledValue
) -> ItemStream:
    """Stream the `items` that are not in the defined list `excluded`."""
    return filter_stream(
        builder, items, lambda item: build_not(build_membership_test(builder, excluded, item))
    )


def build_membership_test(
    builder: FunctionBuilder, collection: CompiledValue, item: CompiledValue
) -> Expr:
    """Test whether the defined list `collection` contains `item`."""
    type_ = to_collection_type(collection.type)
    element = find_comparison_type(builder, type_.element, item.type)
    if element is None:
        null = make_null(VOID)
        is_null = build_identity_test(builder, item, null)
        return build_and(is_null, build_membership_test(builder, collection, null))
    collection = convert_value(builder, collection, replace(type_, element=element))
    word = encode_item(convert_value(builder, item, element))
    if is_list(element):
        return build_comparison(
            call_support(lists.find_position, collection, word), "!=", UNDEFINED
        )
    return call_support(lists.contains_word, collection, word)


def _stream_collect(builder: FunctionBuilder, node: ocl.Loop, demand: Demand) -> ItemStream:
    (variable,), scope, type_ = node.variables, builder.variables, to_collection_type(node.type)
    is_sorted = type_.kind in ("Set", "Bag")
    source_demand: Demand = "multiplicity" if demand == "order" and is_sorted else demand
    is_flattened = node.name == "collect" and isinstance(node.body.type, CollectionType)

    def map_item(item: CompiledValue, consume: ItemConsumer) -> None:
        result: ItemStream | CompiledValue
        with builder.open_scope(scope), bind_variable(builder, variable, item):
            if is_flattened:
                result = stream_collection(builder, node.body, source_demand)
            else:
                result = builder.compile_value(node.body)
        if isinstance(result, CompiledValue):
            consume(result)
            return
        with builder.capture_block() as defined_block:
            result.emit_loop(consume)
        with builder.capture_block() as undefined_block:
            if result.conditions:
                consume(make_null(type_.element))
        builder.emit_if(result.guard, defined_block, undefined_block)

    source = stream_collection(builder, node.source, source_demand, variable.name)
    items = _transform_stream(source, map_item)
    return replace(items, is_unsorted=is_sorted, has_duplicates=type_.is_unique, is_ascending=False)


def _stream_conversion(
    builder: FunctionBuilder, node: ocl.StandardCall, demand: Demand, hint: str
) -> ItemStream:
    (source,) = node.operands
    source_type, type_ = to_collection_type(source.type), to_collection_type(node.type)
    if not type_.is_ordered:
        demand = "membership" if type_.is_unique or demand == "membership" else "multiplicity"
    items = stream_collection(builder, source, demand, hint)
    if items.is_ascending:
        return items
    needs_sorting = not type_.is_ordered and source_type.kind not in ("Set", "Bag")
    return replace(
        items,
        is_unsorted=items.is_unsorted or needs_sorting,
        has_duplicates=items.has_duplicates or (type_.is_unique and not source_type.is_unique),
    )


def _stream_scalar(builder: FunctionBuilder, value: CompiledValue) -> ItemStream:
    item = builder.to_guarded(value)

    def emit_item(consume: ItemConsumer) -> None:
        if value.type is not VOID:
            with builder.open_if(item.guard):
                consume(item.without_conditions())

    return ItemStream(emit_item, can_break=False)


def _stream_partners(builder: FunctionBuilder, node: ocl.Navigation, hint: str) -> ItemStream:
    end = node.far
    assert end is not None
    this = builder.to_guarded(builder.evaluate_once(builder.compile_value(node.source)))

    def emit_loop(consume: ItemConsumer) -> None:
        with open_partner_loop(builder, end, this.without_conditions(), hint) as partner:
            consume(partner)

    return ItemStream(emit_loop, this.conditions)
