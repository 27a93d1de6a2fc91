"""Compile conditions in statement position, as early returns instead of flag variables."""

from collections.abc import Callable

from umlrl.codegen.builder import streams
from umlrl.codegen.builder.conditions import compile_condition
from umlrl.codegen.builder.conversions import bind_variable
from umlrl.codegen.builder.facts import assume_condition, capture_branch
from umlrl.codegen.builder.folding import should_fold
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.ir.constructors import build_not
from umlrl.codegen.ir.statements import ReturnStmt, build_return
from umlrl.ir.model.expressions import Expression, If, Let, Loop, StandardCall
from umlrl.ir.model.types import BOOLEAN

RETURN_FALSE = build_return(False)


def emit_guard(builder: FunctionBuilder, node: Expression, on_failure: ReturnStmt) -> None:
    """Emit `on_failure` for wherever the condition `node` is not true."""
    match None if should_fold(builder, node) else node:
        case StandardCall(name="and", operands=operands):
            for operand in operands:
                emit_guard(builder, operand, on_failure)
        case StandardCall(name="implies", operands=(premise, conclusion)) if _has_for_all(
            conclusion
        ):
            with builder.open_if(build_not(compile_condition(builder, premise, False))):
                assume_condition(builder, premise, True, is_defined=False)
                emit_guard(builder, conclusion, on_failure)
        case Let(variable=variable, value=value, body=body):
            with bind_variable(builder, variable, builder.compile_value(value)):
                emit_guard(builder, body, on_failure)
        case If() as choice:
            emit_branches(
                builder, choice, on_failure, lambda branch: emit_guard(builder, branch, on_failure)
            )
        case Loop(name="forAll") as loop:
            items = streams.stream_bindings(builder, loop.source, loop.variables, "membership")
            builder.emit_unless(items.guard, on_failure)
            items.emit_loop(lambda _: emit_guard(builder, loop.body, on_failure))
        case _:
            builder.emit_unless(compile_condition(builder, node), on_failure)
            assume_condition(builder, node, True)


def emit_branches(
    builder: FunctionBuilder,
    node: If,
    on_undefined: ReturnStmt,
    emit_branch: Callable[[Expression], None],
) -> bool:
    """Emit `node` as a statement, and return whether its condition may be undefined.

    Args:
        builder: The function being built.
        node: The `if` expression.
        on_undefined: The statement for an undefined condition.
        emit_branch: Emits the statements for the expression of either branch.
    """
    value = builder.compile_value(node.condition, BOOLEAN)
    condition = builder.require_defined(value, on_undefined)
    with capture_branch(builder, node.condition, True) as then_block:
        emit_branch(node.then)
    with capture_branch(builder, node.condition, False) as else_block:
        emit_branch(node.otherwise)
    builder.emit_if(condition.expression, then_block, else_block)
    return value.may_be_undefined


def emit_condition_return(builder: FunctionBuilder, node: Expression) -> None:
    """Emit statements that return whether the condition `node` is true."""
    match None if should_fold(builder, node) else node:
        case If() as choice:
            emit_branches(
                builder, choice, RETURN_FALSE, lambda branch: emit_condition_return(builder, branch)
            )
        case Let(variable=variable, value=value, body=body):
            with bind_variable(builder, variable, builder.compile_value(value)):
                emit_condition_return(builder, body)
        case StandardCall(name="and", operands=(left, right)) if _has_for_all(node) or _has_let(
            node
        ):
            emit_guard(builder, left, RETURN_FALSE)
            emit_condition_return(builder, right)
        case Expression() if _has_for_all(node):
            emit_guard(builder, node, RETURN_FALSE)
            builder.emit_return(True)
        case _:
            builder.emit_return(compile_condition(builder, node))


def _has_for_all(node: Expression) -> bool:
    return any(isinstance(part, Loop) and part.name == "forAll" for part in node.walk())


def _has_let(node: Expression) -> bool:
    return any(isinstance(part, Let) for part in node.walk())
