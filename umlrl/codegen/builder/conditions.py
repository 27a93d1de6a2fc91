"""Compile three-valued logic. Where only one truth value matters, it reduces to `and` and `or`."""

from umlrl.codegen.builder.facts import capture_branch
from umlrl.codegen.builder.folding import should_fold
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import (
    CompiledValue,
    make_boolean,
    make_unknown,
    merge_values,
    negate_value,
    select_value,
)
from umlrl.codegen.ir.constructors import build_and, build_comparison, build_not, build_or
from umlrl.codegen.ir.expressions import BOOL, Expr
from umlrl.codegen.ir.statements import Stmt, build_assign
from umlrl.ir.model.expressions import Expression, If, StandardCall
from umlrl.ir.model.types import BOOLEAN


def compile_condition(builder: FunctionBuilder, node: Expression, expected: bool = True) -> Expr:
    """Compile the test that the Boolean `node` equals `expected`; it fails if that is undefined."""
    if isinstance(node, StandardCall) and not should_fold(builder, node):
        if node.name == "not":
            return compile_condition(builder, node.operands[0], not expected)
        if node.name in ("and", "or", "implies"):
            left, right = node.operands
            left_expected = expected != (node.name == "implies")
            is_conjunction = (node.name == "and") == expected
            first = compile_condition(builder, left, left_expected)
            left_value = left_expected == is_conjunction
            with capture_branch(builder, left, left_value, is_defined=is_conjunction) as setup:
                second = compile_condition(builder, right, expected)
            return _join_conditions(builder, is_conjunction, first, setup, second)
    return builder.compile_value(node, BOOLEAN).build_truth_test(expected)


def _join_conditions(
    builder: FunctionBuilder, is_conjunction: bool, first: Expr, setup: list[Stmt], second: Expr
) -> Expr:
    """Join two conditions with short-circuit evaluation; `setup` must run before `second`."""
    if not setup:
        return build_and(first, second) if is_conjunction else build_or(first, second)
    flag = builder.create_local("condition", BOOL)
    builder.emit_assign(flag, first)
    builder.emit_if(
        flag if is_conjunction else build_not(flag), [*setup, build_assign(flag, second)]
    )
    return flag


def compile_connective(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile the value of `and`, `or` or `implies`, which may be undefined."""
    first = builder.compile_value(node.operands[0], BOOLEAN)
    if node.name == "implies":
        first = builder.apply_strict(negate_value, first)
    with builder.capture_block() as setup:
        second = builder.compile_value(node.operands[1], BOOLEAN)
    is_conjunction = node.name == "and"
    if not first.may_be_undefined and not second.may_be_undefined:
        return make_boolean(
            _join_conditions(builder, is_conjunction, first.expression, setup, second.expression)
        )
    result = builder.create_variable("condition", make_unknown(BOOLEAN))
    builder.emit_declaration(result, first.to_nullable())
    with builder.open_if(build_comparison(result, "!=", int(not is_conjunction))):
        builder.emit(*setup)
        second = builder.evaluate_once(second, "other")
        builder.emit_unless(second.build_truth_test(is_conjunction), build_assign(result, second))
    return result


def compile_if(builder: FunctionBuilder, node: If) -> CompiledValue:
    """Compile an `if` expression, as a statement if either branch needs statements."""

    def compile_branches(condition: CompiledValue) -> CompiledValue:
        with capture_branch(builder, node.condition, True) as then_setup:
            then = builder.compile_value(node.then, node.type).to_nullable()
        with capture_branch(builder, node.condition, False) as else_setup:
            otherwise = builder.compile_value(node.otherwise, node.type).to_nullable()
        if not then_setup and not else_setup:
            return select_value(condition.expression, then, otherwise)
        result = builder.create_variable("value", merge_values(then, otherwise))
        with builder.capture_block() as then_block:
            builder.emit(*then_setup)
            builder.emit_declaration(result, then)
        builder.emit_if(
            condition.expression, then_block, [*else_setup, build_assign(result, otherwise)]
        )
        return result

    return builder.apply_strict(compile_branches, builder.compile_value(node.condition, BOOLEAN))
