"""Compile writes of attributes and links, with the effect checks that bounds cannot rule out."""

from umlrl.analysis.dependencies import StoredFeature
from umlrl.analysis.links import get_stored_end
from umlrl.analysis.objects import requires_value
from umlrl.codegen.builder import streams
from umlrl.codegen.builder.conversions import convert_value
from umlrl.codegen.builder.features import (
    build_candidates,
    build_cell,
    build_link_test,
    build_row_start,
    build_slot,
    get_rank_arguments,
)
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.operators import require_finite
from umlrl.codegen.builder.values import CompiledValue, make_null, make_unknown
from umlrl.codegen.ir.constructors import (
    build_and,
    build_binary,
    build_comparison,
    build_index,
    build_not,
    build_offset,
    build_range,
    to_expression,
)
from umlrl.codegen.ir.expressions import TRUE, Expr, InRangeExpr
from umlrl.codegen.ir.functions import KernelEffects
from umlrl.codegen.ir.statements import RejectStmt, StoreStmt
from umlrl.codegen.symbols import (
    INTS,
    JOURNAL_SIZE,
    JOURNAL_SLOTS,
    NONE,
    REALS,
    call_support,
    run_support,
)
from umlrl.ir.model import statements as soil
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Association, AssociationEnd, Attribute
from umlrl.ir.model.types import INTEGER, REAL, VOID
from umlrl.runtime.core.support import links
from umlrl.runtime.core.support.journal import write_int

_BLOCKING_EFFECTS = KernelEffects.LEAVES_RANGE | KernelEffects.BLOCKS


def compile_required(builder: FunctionBuilder, node: Expression, reason: str) -> CompiledValue:
    """Compile an operand of a statement as an atom; if it is undefined, reject for `reason`."""
    value, hint = builder.compile_value(node), getattr(node.type, "name", "value")
    if value.may_be_undefined:
        value = builder.require_defined(value, builder.program.build_rejection(reason), hint)
    return builder.evaluate_once(value, hint)


def emit_set_attribute(
    builder: FunctionBuilder, node: soil.SetAttribute, value: CompiledValue
) -> None:
    """Emit the write of `value` to the attribute of `node`."""
    attribute = node.attribute
    column = builder.spec.layout.columns[attribute]
    value = convert_value(builder, value, attribute.type)
    this = compile_required(
        builder, node.source, f"{attribute} is written through an undefined object"
    )
    if value.may_be_undefined and requires_value(attribute):
        if attribute in builder.spec.rewritten_features:
            # Only the value at the end of the call matters; see `emit_definedness_check`.
            builder.program.nulled_features.add(attribute)
            builder.effects |= KernelEffects.WRITES_NULL
        else:
            value = builder.require_defined(
                value, _reject_undefined(builder, attribute), attribute.name
            )
    word = (
        builder.apply_strict(require_finite, value) if attribute.type is REAL else value
    ).to_nullable()
    cell, slot = build_cell(builder, column, this), build_slot(builder, column, this)
    builder.emit(StoreStmt(attribute, cell, slot, word.expression))
    _track_bounds(builder, attribute, value)


def _track_bounds(builder: FunctionBuilder, attribute: Attribute, value: CompiledValue) -> None:
    """Record whether the written `value` may be outside the domain of `attribute`."""
    column, is_number = builder.spec.layout.columns[attribute], attribute.type in (INTEGER, REAL)
    exceeded_domains = [
        domain
        for domain in (column.distinct_domains if is_number else ())
        if value.low < domain.bounds[0] or value.high > domain.bounds[1]
    ]
    is_nulled = value.may_be_undefined and requires_value(attribute)
    if exceeded_domains or is_nulled or (is_number and column.constants):
        builder.widen_unchecked(attribute, value.low, value.high)
    if exceeded_domains:
        blocks = any(domain.edge in (None, "block") for domain in exceeded_domains)
        builder.effects |= _BLOCKING_EFFECTS if blocks else KernelEffects.LEAVES_RANGE


def _reject_undefined(builder: FunctionBuilder, attribute: StoredFeature) -> RejectStmt:
    return builder.program.build_rejection(f"{attribute} would be undefined")


def emit_definedness_check(builder: FunctionBuilder) -> None:
    """Emit a search of the journal for a mandatory attribute that the call left undefined."""
    program, columns = builder.program, builder.spec.layout.columns
    entry, slot = builder.create_local("entry"), builder.create_local("slot")
    with builder.open_for(entry, build_range(0, JOURNAL_SIZE)):
        builder.emit_assign(slot, build_index(JOURNAL_SLOTS, entry))
        for attribute in filter(program.nulled_features.__contains__, columns):
            names, type_ = program.get_column_symbols(attribute), columns[attribute].type
            index = build_binary(slot, "-", names.first_slot)
            is_in_column = InRangeExpr(to_expression(0), index, to_expression(names.length))
            word = make_unknown(type_, build_index(REALS if type_ is REAL else INTS, slot))
            is_undefined = build_and(is_in_column, word.build_null_test())
            builder.emit_if(is_undefined, [_reject_undefined(builder, attribute)])
    builder.emit_return(0)


def emit_link_change(builder: FunctionBuilder, node: soil.Insert | soil.Delete) -> None:
    """Emit the insertion or the deletion of a link."""
    association, build_rejection = node.association, builder.program.build_rejection
    end, column = get_stored_end(association), builder.spec.layout.columns[association]
    reason = f"a link of {association} has an undefined end"
    participants = [compile_required(builder, operand, reason) for operand in node.participants]
    owner, target = participants[end.opposite.index], participants[end.index]
    exists, is_insert = build_link_test(builder, end, owner, target), isinstance(node, soil.Insert)
    reason = f"the link of {association} {'exists already' if is_insert else 'does not exist'}"
    builder.emit_if(exists if is_insert else build_not(exists), [build_rejection(reason)])
    if not column.spare:
        _emit_link_write(builder, association, owner, target, is_insert)
        return
    current, spare = build_cell(builder, column, owner), build_cell(builder, column.spare, owner)
    spare_slot = build_slot(builder, column.spare, owner)
    builder.effects |= _BLOCKING_EFFECTS
    if is_insert:
        reason = f"an object would have three links at {association}::{end.name}"
        builder.emit_if(build_comparison(spare, "!=", NONE), [build_rejection(reason)])
        builder.emit(run_support(write_int, spare_slot, current))
        _emit_reference_write(builder, association, owner, target)
    else:
        with builder.open_if(build_comparison(current, "==", target)):
            successor = CompiledValue(spare, target.type, is_nullable=True)
            _emit_reference_write(builder, association, owner, successor)
        builder.emit(run_support(write_int, spare_slot, NONE))


def _emit_reference_write(
    builder: FunctionBuilder, association: Association, owner: CompiledValue, target: CompiledValue
) -> None:
    """Emit the write of `target`, which may be null, to the to-one end of `owner`."""
    column = builder.spec.layout.columns[association]
    builder.program.journaled_features.add(association)
    builder.mark_unchecked([association])
    if target.is_nullable and not all(domain.optional for domain in column.domains.values()):
        builder.effects |= _BLOCKING_EFFECTS
    if column.ranks:
        builder.emit(
            run_support(links.move_link, *get_rank_arguments(builder, column), owner, target)
        )
    else:
        builder.emit(run_support(write_int, build_slot(builder, column, owner), target))


def _emit_link_write(
    builder: FunctionBuilder,
    association: Association,
    owner: CompiledValue,
    target: CompiledValue,
    is_linked: bool,
) -> None:
    end, column = get_stored_end(association), builder.spec.layout.columns[association]
    if end.multiplicity.is_to_one:
        _emit_reference_write(
            builder, association, owner, target if is_linked else make_null(target.type)
        )
        return
    row = build_slot(builder, column, build_row_start(column, owner))
    if not end.ordered:
        builder.emit(run_support(write_int, build_offset(row, target), int(is_linked)))
    elif is_linked:
        rank = build_offset(call_support(links.count_links, row, 1, column.width), 1)
        builder.emit(run_support(write_int, build_offset(row, target), rank))
    else:
        builder.emit(run_support(links.remove_from_row, row, column.width, target))


def emit_set_role(builder: FunctionBuilder, node: soil.SetRole) -> None:
    """Emit the replacement of all links that an object has at an association end."""
    end, association = node.end, node.end.association
    role = f"{association}::{end.name}"
    this = compile_required(builder, node.source, f"{role} is written through an undefined object")
    is_stored_end = end is get_stored_end(association)
    if is_stored_end and end.multiplicity.is_to_one:
        target = builder.evaluate_once(builder.compile_value(node.value, end.participant), end.name)
        _emit_set_to_one(builder, end, this, target)
        return
    reason, targets = f"{role} would be undefined", None
    if node.value.type is not VOID:
        targets = compile_required(builder, streams.wrap_in_set(node.value), reason)

    def write_link(other: CompiledValue, is_linked: bool) -> None:
        participants = (this, other) if is_stored_end else (other, this)
        _emit_link_write(builder, association, *participants, is_linked)

    def add_link(other: CompiledValue) -> None:
        if other.may_be_undefined:
            other = builder.require_defined(other, builder.program.build_rejection(reason))
        with builder.open_if(build_not(build_link_test(builder, end, this, other))):
            write_link(other, True)

    previous = CompiledValue(variable := builder.create_local("previous"), end.participant)
    is_removed: Expr = TRUE
    if targets and not end.ordered:
        is_removed = build_not(streams.build_membership_test(builder, targets, previous))
    with (
        builder.open_for(variable, build_candidates(builder, end, this)),
        builder.open_if(build_and(build_link_test(builder, end, this, previous), is_removed)),
    ):
        write_link(previous, False)
    if targets:
        streams.stream_list(builder, targets, end.participant.name).emit_loop(add_link)


def _emit_set_to_one(
    builder: FunctionBuilder, end: AssociationEnd, this: CompiledValue, target: CompiledValue
) -> None:
    column = builder.spec.layout.columns[end.association]
    is_one_to_one = end.opposite.multiplicity.is_to_one
    is_changed = build_comparison(build_cell(builder, column, this), "!=", target)
    with builder.open_if(is_changed if column.ranks or is_one_to_one else TRUE):
        has_other_owners = len(builder.spec.objects.get_instances(column.cls)) > 1
        if is_one_to_one and has_other_owners and not target.is_null_literal:
            previous = builder.create_local("previous")
            with (
                builder.open_if(build_not(target.build_null_test())),
                builder.open_for(previous, build_candidates(builder, end.opposite, target)),
                builder.open_if(
                    build_comparison(build_cell(builder, column, previous), "==", target)
                ),
            ):
                owner = CompiledValue(previous, this.type)
                _emit_reference_write(builder, end.association, owner, make_null(target.type))
        _emit_reference_write(builder, end.association, this, target)
