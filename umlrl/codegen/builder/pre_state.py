"""Compile `@pre`: read it before the effect starts, from a copy, or by rewinding the journal."""

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.dependencies import CallGraph, find_assigned_variables
from umlrl.analysis.pre_state import is_at_pre, strip_at_pre, strip_outer_at_pre
from umlrl.codegen.builder.facts import AssumeStatement
from umlrl.codegen.builder.features import describe_feature
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import CompiledValue, decode_word
from umlrl.codegen.symbols import JOURNAL_SIZE, call_support, run_support
from umlrl.ir.lowering.variable_binding import collect_free_names, get_bound_variables
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import INTEGER, REAL
from umlrl.runtime.core.support import journal, lists

PRE_STATE_VARIABLE = "$$checkpoint"
"""The variable for the size of the journal when the call started.

It is also the prefix of the variables for the copies of columns.
"""


def hoist_pre_reads(behavior: Behavior, call_graph: CallGraph) -> soil.Statement:
    """Return the effect of `behavior`, after its guards as assumptions and its `@pre` reads.

    Only the reads that depend on nothing that the effect computes move to local variables.
    """
    effect = behavior.effect
    written = set(call_graph.get_writes(effect))
    invariant_names = collect_free_names(effect) - {"result"} - find_assigned_variables(effect)
    invariant_names -= {bound.name for node in effect.walk() for bound in get_bound_variables(node)}
    reads: dict[str, soil.Assign] = {}

    def reads_only_pre_state(node: Node) -> bool:
        if is_at_pre(node):
            return all(map(reads_only_pre_state, node.iter_children()))
        return call_graph.is_constant(node)

    def hoist_reads(node: Node) -> Node:
        if isinstance(node, ocl.Expression) and is_at_pre(node):
            # A recursion may terminate only under the condition that precedes it.
            recurses = any(map(call_graph.is_recursive, call_graph.get_transitive_callees(node)))
            is_movable = not recurses and collect_free_names(node) <= invariant_names
            if is_movable and reads_only_pre_state(node):
                return declare_read(strip_at_pre(node))
            if written.isdisjoint(call_graph.get_own_reads(node)):
                return strip_outer_at_pre(node.map_children(hoist_reads))
        return node.map_children(hoist_reads)

    def declare_read(value: ocl.Expression) -> ocl.Variable:
        feature = getattr(value, "attribute", None) or getattr(value, "far", None)
        # The dollar signs make the name unique, and do not appear in the Python identifier.
        name = f"${feature.name if feature else 'value'} pre{'$' * len(reads)}"
        read = soil.Assign(ocl.Variable(name, type=value.type), value)
        return reads.setdefault(repr(value), read).variable

    def substitute_reads(node: ocl.Expression) -> ocl.Expression:
        read = reads.get(repr(node))
        return read.variable if read else node.map_children(substitute_reads)

    remainder = hoist_reads(effect)
    assert isinstance(remainder, soil.Statement)
    guards = [guard.condition for guard in behavior.guards]
    statements = [*map(AssumeStatement, guards), *reads.values()]
    statements += [AssumeStatement(substitute_reads(guard)) for guard in guards if reads]
    return soil.Block((*statements, remainder), tuple(read.variable for read in reads.values()))


def save_pre_state(builder: FunctionBuilder, effect: soil.Statement) -> None:
    """Emit what the `@pre` reads that remain in `effect` need: column copies and a journal size."""
    loop_types = soil.For | soil.While | ocl.Loop | ocl.Iterate
    # Rewinding the journal in each iteration would take quadratic time.
    copied = dict.fromkeys(
        node.attribute
        for loop in effect.walk()
        if isinstance(loop, loop_types)
        for node in loop.body.walk()
        if isinstance(node, ocl.AttributeRead)
        and node.at_pre
        and node.attribute in builder.spec.layout.columns
    )
    for attribute in copied:
        column = builder.program.get_column_symbols(attribute)
        copy = CompiledValue(
            call_support(lists.copy_slots, column.first_slot, column.length), INTEGER
        )
        builder.variables[_get_copy_name(attribute)] = builder.evaluate_once(
            copy, f"{attribute.name} pre"
        )
    if any(
        is_at_pre(node) and getattr(node, "attribute", None) not in copied for node in effect.walk()
    ):
        size = CompiledValue(JOURNAL_SIZE, INTEGER)
        builder.variables[PRE_STATE_VARIABLE] = builder.evaluate_once(size, "checkpoint")


def _get_copy_name(attribute: Attribute) -> str:
    return f"{PRE_STATE_VARIABLE} {attribute}"


def compile_pre_read(builder: FunctionBuilder, node: ocl.Expression) -> CompiledValue:
    """Compile a feature call with `@pre`, whose operands are evaluated in the current state."""
    if isinstance(node, ocl.AttributeRead) and (
        copy := builder.variables.get(_get_copy_name(node.attribute))
    ):
        prototype = describe_feature(builder, node.attribute)
        get_item = lists.get_real_item if node.type is REAL else lists.get_item
        return builder.apply_strict(
            lambda this: decode_word(call_support(get_item, copy, this), prototype),
            builder.compile_value(node.source),
        )
    operands: dict[str, CompiledValue] = {}

    def evaluate_operand(operand: ocl.Expression) -> ocl.Variable:
        name = f"${len(operands)}"
        operands[name] = builder.evaluate_once(builder.compile_value(operand))
        return ocl.Variable(name, type=operand.type)

    read = strip_outer_at_pre(node.map_children(evaluate_operand))
    call_graph = builder.spec.call_graph
    with builder.open_scope(operands):
        if call_graph.is_constant(read):
            return builder.compile_value(read)
        builder.program.journaled_features |= call_graph.get_reads(read)
        checkpoint = builder.variables[PRE_STATE_VARIABLE]
        builder.emit(run_support(journal.rewind_journal, checkpoint))
        value = builder.evaluate_once(builder.compile_value(read), "pre value")
        builder.emit(run_support(journal.replay_journal, checkpoint))
        return value
