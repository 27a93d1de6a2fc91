"""Compile reads of attributes, active states and links from the flat state."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from umlrl.analysis.dependencies import StoredFeature
from umlrl.analysis.layout import StateColumn
from umlrl.analysis.links import get_stored_end
from umlrl.codegen.builder.constants import UnsupportedError, describe_values
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import (
    PLACEHOLDER,
    CompiledValue,
    decode_word,
    get_max_value,
    make_boolean,
    make_null,
    make_unknown,
)
from umlrl.codegen.ir.constructors import (
    Operand,
    build_binary,
    build_comparison,
    build_index,
    build_offset,
    build_or,
    build_range,
)
from umlrl.codegen.ir.expressions import Expr, IndexExpr, NameExpr
from umlrl.codegen.symbols import call_support
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.metamodel import Association, AssociationEnd
from umlrl.ir.model.types import INTEGER, REAL, CollectionType, Type
from umlrl.runtime.core.support import links, lists
from umlrl.runtime.core.variables import NONE, UNDEFINED


def get_column(builder: FunctionBuilder, feature: StoredFeature) -> StateColumn:
    """Return the column of `feature`, or raise `UnsupportedError` if it has none."""
    if feature not in builder.spec.layout.columns:
        raise UnsupportedError(f"`{feature}` is read with too many different keys to be tabulated")
    return builder.spec.layout.columns[feature]


def build_cell(builder: FunctionBuilder, column: StateColumn, index: Operand) -> IndexExpr:
    """Build the element `index` of `column`."""
    return build_index(builder.program.columns[column].array, index)


def build_slot(builder: FunctionBuilder, column: StateColumn, index: Operand) -> Expr:
    """Build the index, among all slots of the state, of the element `index` of `column`."""
    return build_offset(builder.program.columns[column].first_slot, index)


def build_row_start(column: StateColumn, owner: Operand) -> Expr:
    """Build the index in the link matrix `column` at which the row of `owner` starts."""
    return build_binary(owner, "*", column.width)


def get_rank_arguments(
    builder: FunctionBuilder, column: StateColumn
) -> tuple[NameExpr, NameExpr, int]:
    """Return the first slots of a link `column` and of its rank column, and their length."""
    assert column.ranks
    names = builder.program.columns
    return names[column].first_slot, names[column.ranks].first_slot, names[column].length


def describe_feature(builder: FunctionBuilder, feature: StoredFeature) -> CompiledValue:
    """Return a prototype of the values that the slots of `feature` can hold at this point."""
    column = get_column(builder, feature)
    null_word = UNDEFINED if column.type is INTEGER else NONE
    constants, domains = set(column.constants), column.distinct_domains
    defined_constants = [
        word
        for word in constants
        if (not math.isnan(word) if column.type is REAL else word != null_word)
    ]
    bounds = [*defined_constants, *(bound for domain in domains for bound in domain.bounds)]
    bounds += builder.unchecked_bounds.get(feature, ())
    is_optional = len(defined_constants) < len(constants) or any(
        domain.optional for domain in domains
    )
    is_nulled = (
        isinstance(feature, Association) or feature in builder.program.fixpoint.nulled_features
    )
    return CompiledValue(
        PLACEHOLDER,
        column.type,
        is_nullable=is_optional or (is_nulled and feature in builder.unchecked_bounds),
        low=max(min(bounds, default=0), -get_max_value(column.type)),
        high=min(max(bounds, default=0), get_max_value(column.type)),
    )


def _read_feature(
    builder: FunctionBuilder, feature: StoredFeature, source: CompiledValue
) -> CompiledValue:
    column, prototype = get_column(builder, feature), describe_feature(builder, feature)
    return builder.apply_strict(
        lambda this: decode_word(build_cell(builder, column, this), prototype), source
    )


def compile_attribute_read(builder: FunctionBuilder, node: ocl.AttributeRead) -> CompiledValue:
    """Compile the read of an object's stored attribute."""
    if not builder.spec.objects.get_instances(node.attribute.owner):
        return make_null(node.type)
    return _read_feature(builder, node.attribute, builder.compile_value(node.source))


def compile_decode(
    builder: FunctionBuilder, literal: ocl.Expression, values: Sequence[object], type_: Type
) -> CompiledValue:
    """Look up which of `values`, the value set of an attribute, `literal` stands for."""
    entries = [None, *values]
    words = [builder.constants.encode(entry, type_) for entry in entries]
    comment = f"The values of {literal.type}, after null"
    table = builder.constants.define_table(literal.type, f"{literal.type} values", words, comment)
    index = build_offset(builder.compile_value(literal).to_nullable(), -NONE)
    return describe_values(entries, type_, build_index(table, index))


def compile_in_state(builder: FunctionBuilder, node: ocl.InState) -> CompiledValue:
    """Compile `oclIsInState`, as a comparison of the variable of the state's region."""
    variable = node.state.region.variable

    def compare_state(source: CompiledValue) -> CompiledValue:
        this = ocl.Variable("$this", type=source.type)
        read = ocl.AttributeRead(this, variable, type=variable.type, location=node.location)
        with builder.open_scope({this.name: source}):
            active = builder.compile_value(read).to_nullable()
        expected = builder.constants.compile_constant(node.state.literal, variable.type)
        return make_boolean(build_comparison(active, "==", expected))

    return builder.apply_strict(compare_state, builder.compile_value(node.source))


def compile_navigation(builder: FunctionBuilder, node: ocl.Navigation) -> CompiledValue:
    """Compile a navigation to one object or to an ordered end. Other ends are streams."""
    end = node.far
    if end is None or node.near is None or node.near.derivation or end.union or node.qualifiers:
        raise UnsupportedError(
            "it navigates mutable links by a link object, or a derived, union or qualified end"
        )
    column, source = get_column(builder, end.association), builder.compile_value(node.source)
    if end is get_stored_end(end.association) and end.multiplicity.is_to_one:
        return _read_feature(builder, end.association, source)
    if isinstance(node.type, CollectionType):
        return builder.apply_strict(
            lambda this: _list_in_order(builder, column, this, node.type), source
        )
    return builder.apply_strict(lambda this: _find_partner(builder, end, this), source)


def _list_in_order(
    builder: FunctionBuilder, column: StateColumn, this: CompiledValue, type_: Type
) -> CompiledValue:
    if column.ranks:
        handle = call_support(
            links.list_ranked_partners, *get_rank_arguments(builder, column), this
        )
    else:
        row = build_slot(builder, column, build_row_start(column, this))
        handle = call_support(links.list_ordered_row, row, column.width)
    return CompiledValue(handle, type_, has_null_items=False)


def _find_partner(
    builder: FunctionBuilder, end: AssociationEnd, this: CompiledValue
) -> CompiledValue:
    this = builder.evaluate_once(this)
    partner = builder.create_variable(end.name, make_unknown(end.participant))
    builder.emit_assign(partner, make_null(end.participant))
    with open_partner_loop(builder, end, this, "other") as other:
        builder.emit_assign(partner, other)
    return partner


@contextmanager
def open_partner_loop(
    builder: FunctionBuilder, end: AssociationEnd, this: CompiledValue, hint: str
) -> Iterator[CompiledValue]:
    """Emit a loop over the objects that `this` has at the mutable `end`, and yield its variable."""
    with builder.open_for(
        builder.create_local(hint), build_candidates(builder, end, this)
    ) as other:
        partner = CompiledValue(other, end.participant)
        with builder.open_if(build_link_test(builder, end, this, partner)):
            yield partner


def build_candidates(builder: FunctionBuilder, end: AssociationEnd, this: CompiledValue) -> Expr:
    """Build an iterable of the objects that `this` can have at the mutable `end`, in order."""
    if candidates := get_column(builder, end.association).candidates:
        hint = f"{end.opposite.participant} {end.name} candidates"
        handle = builder.constants.look_up_objects(candidates[end], this, hint)
        return call_support(lists.get_items, handle)
    return build_range(0, builder.spec.objects.get_column_length(end.participant))


def build_link_test(
    builder: FunctionBuilder, end: AssociationEnd, this: CompiledValue, other: CompiledValue
) -> Expr:
    """Test whether `this` has `other` at the mutable `end`."""
    column, stored_end = get_column(builder, end.association), get_stored_end(end.association)
    owner, target = (this, other) if end is stored_end else (other, this)
    if not stored_end.multiplicity.is_to_one:
        index = build_offset(build_row_start(column, owner), target)
        return build_comparison(build_cell(builder, column, index), "!=", 0)
    test = build_comparison(build_cell(builder, column, owner), "==", target)
    if column.spare and end.association in builder.unchecked_bounds:
        return build_or(
            test, build_comparison(build_cell(builder, column.spare, owner), "==", target)
        )
    return test
