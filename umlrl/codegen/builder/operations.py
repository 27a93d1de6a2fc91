"""Compile an operation to a guard function and an effect function, and compile nested calls."""

from dataclasses import replace

from umlrl.analysis.behaviors import Behavior
from umlrl.codegen.builder.blocks import PROPAGATE_REJECTION
from umlrl.codegen.builder.conversions import convert_value
from umlrl.codegen.builder.facts import invalidate_facts
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.pre_state import hoist_pre_reads, save_pre_state
from umlrl.codegen.builder.program import FunctionReference
from umlrl.codegen.builder.specialization import (
    LEAVE_RECURSION,
    build_dispatch_test,
    quote_source,
    specialize_function,
)
from umlrl.codegen.builder.statements import StatementCompiler
from umlrl.codegen.builder.values import CompiledValue, decode_word, make_unknown
from umlrl.codegen.builder.writes import compile_required
from umlrl.codegen.ir.expressions import TRUE
from umlrl.codegen.ir.functions import KernelEffects
from umlrl.codegen.ir.statements import ExprStmt, Stmt
from umlrl.codegen.symbols import REAL_RESULT, RESULT
from umlrl.ir.lowering.statement_builders import is_empty
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.elements import Constraint
from umlrl.ir.model.text import Soil
from umlrl.ir.model.types import REAL, VOID


def build_guard_function(
    caller: FunctionBuilder, behavior: Behavior, arguments: list[CompiledValue], is_exact: bool
) -> FunctionReference | None:
    """Return the function that checks the guards of `behavior`, or None if it has none."""
    if not behavior.guards:
        return None

    def describe_function() -> tuple[str, list[str]]:
        docstring = [f"The guard of {behavior}."]
        docstring += _quote_conditions("pre", behavior.operation.preconditions)
        return f"{behavior} guard", docstring + _quote_transitions(behavior)

    def emit_body(builder: FunctionBuilder) -> None:
        StatementCompiler(builder, compile_invocation).emit_statement(soil.Block(behavior.guards))
        _emit_success(builder)

    return specialize_function(
        caller, behavior, "guard", arguments, describe_function, emit_body, None, is_exact
    )


def build_effect_function(
    caller: FunctionBuilder, behavior: Behavior, arguments: list[CompiledValue], is_exact: bool
) -> FunctionReference:
    """Return the function that executes `behavior`, and stores its result in the state."""
    operation, result_type = behavior.operation, behavior.operation.result

    def describe_function() -> tuple[str, list[str]]:
        docstring = [f"The effect of {behavior}."]
        if isinstance(operation.body, Soil) and not is_empty(operation.body.statement):
            docstring += ["", *quote_source("body", operation.body)]
        docstring += _quote_conditions("post", operation.postconditions)
        return str(behavior), docstring + _quote_transitions(behavior)

    def emit_body(builder: FunctionBuilder) -> CompiledValue | None:
        effect = hoist_pre_reads(behavior, builder.spec.call_graph)
        save_pre_state(builder, effect)
        compiler = StatementCompiler(builder, compile_invocation)
        if result_type:
            compiler.declare_variables([ocl.Variable("result", type=result_type)], effect)
        compiler.emit_statement(effect)
        result = builder.variables["result"] if result_type else None
        if result:
            builder.emit_assign(REAL_RESULT if result_type is REAL else RESULT, result)
        _emit_success(builder)
        return result

    return specialize_function(
        caller, behavior, "effect", arguments, describe_function, emit_body, result_type, is_exact
    )


def _emit_success(builder: FunctionBuilder) -> None:
    if builder.is_recursive:
        builder.emit(LEAVE_RECURSION)
    builder.emit_return(0)


def _quote_conditions(kind: str, constraints: list[Constraint]) -> list[str]:
    lines = []
    for constraint in constraints:
        label = kind if constraint.anonymous else f"{kind} {constraint.name}"
        lines += ["", *quote_source(label, constraint.condition)]
    return lines


def _quote_transitions(behavior: Behavior) -> list[str]:
    lines = [
        f"{transition.source.region.machine.name}: {transition}  ({transition.location.short_form})"
        for transition in behavior.transitions
    ]
    return ["", *lines] if lines else []


def compile_invocation(builder: FunctionBuilder, node: soil.Invocation) -> CompiledValue:
    """Emit a nested call, which checks its own conditions and machines, and return its result."""
    this = compile_required(
        builder, node.source, f"{node.operation} is called on an undefined object"
    )
    values = [builder.evaluate_once(builder.compile_value(argument)) for argument in node.arguments]
    call_graph, results = builder.spec.call_graph, []
    chain: list[Stmt] = []
    for behavior, objects in reversed(call_graph.get_invoked_behaviors(node).items()):
        with builder.capture_block() as call:
            results.append(_emit_call(builder, behavior, this, values))
        is_target = build_dispatch_test(builder, this, objects, str(behavior)) if chain else TRUE
        with builder.capture_block() as extended_chain:
            builder.emit_if(is_target, call, chain)
        chain = extended_chain
    builder.emit(*chain)
    written = call_graph.get_writes(node)
    builder.mark_unchecked(written)
    invalidate_facts(builder, written)
    result = results[0] if len(results) == 1 and results[0] else make_unknown(node.type)
    if node.type is VOID:
        return result
    return decode_word(
        REAL_RESULT if result.type is REAL else RESULT, replace(result, item_range=None)
    )


def _emit_call(
    builder: FunctionBuilder, behavior: Behavior, this: CompiledValue, values: list[CompiledValue]
) -> CompiledValue | None:
    pairs = zip(values, behavior.parameters, strict=True)
    arguments = [convert_value(builder, value, parameter.type) for value, parameter in pairs]
    guard = build_guard_function(builder, behavior, arguments, is_exact=False)
    effect = build_effect_function(builder, behavior, arguments, is_exact=False)
    calls = [function.build_call(this, *arguments) for function in (guard, effect) if function]
    if guard or KernelEffects.REJECTS in effect.effects:
        builder.emit_checked_calls(calls, [PROPAGATE_REJECTION])
    else:
        builder.emit(*map(ExprStmt, calls))
    builder.effects |= effect.effects
    return effect.result
