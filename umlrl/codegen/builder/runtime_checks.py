"""Check the values of marks at run time, where their static bounds do not prove them valid."""

from dataclasses import replace

from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import (
    CompiledValue,
    make_number,
)
from umlrl.codegen.ir.constructors import (
    Operand,
    build_and,
    build_comparison,
    build_not,
)
from umlrl.codegen.ir.expressions import FALSE, Expr, NotExpr
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.types import REAL


def compile_checked_real(
    builder: FunctionBuilder,
    node: Expression,
    location: SourceLocation,
    subject: str,
    low: float | None = None,
    high: float | None = None,
) -> CompiledValue:
    """Compile a Real, with a runtime error about `subject` if it is undefined or out of bounds."""
    return check_bounds(builder, builder.compile_value(node, REAL), location, subject, low, high)


def check_bounds(
    builder: FunctionBuilder,
    value: CompiledValue,
    location: SourceLocation,
    subject: str,
    low: float | None,
    high: float | None,
) -> CompiledValue:
    """Emit the check of `compile_checked_real` for a Real or a defined Integer `value`."""
    may_be_low = low is not None and value.low < low
    may_be_high = high is not None and value.high > high
    if not (may_be_low or may_be_high or value.may_be_undefined):
        return value
    value = builder.evaluate_once(value)
    # Both comparisons are false for NaN, so they are negated with `not`.
    tests = [
        build_comparison(value, operator, make_number(bound, value.type))
        for operator, bound in ((">=", low), ("<=", high))
        if bound is not None
    ]
    is_invalid = NotExpr(build_and(*tests)) if tests else value.build_undefined_test()
    message = f"{subject} is {{value}}"
    if low is not None:
        message += (
            f", and must be from {low} to {high}" if high else f", and must be at least {low}"
        )
    emit_error_if(builder, is_invalid, location, message, value)
    return replace(value, is_nullable=False, low=value.low if low is None else max(low, value.low))


def emit_error_if(
    builder: FunctionBuilder,
    condition: Expr,
    location: SourceLocation,
    message: str,
    error_value: Operand = 0.0,
) -> None:
    """Emit a runtime error where `condition` holds. `error_value` replaces `{value}`."""
    if condition != FALSE:
        builder.emit_if(
            condition, [builder.program.build_error(location, message, builder.name, error_value)]
        )


def require_operand(
    builder: FunctionBuilder, value: CompiledValue, location: SourceLocation, message: str
) -> CompiledValue:
    """Return `value` as a defined atom, with the runtime error `message` if it is undefined."""
    guarded = builder.to_guarded(builder.evaluate_once(value))
    emit_error_if(builder, build_not(guarded.guard), location, message)
    return guarded.without_conditions()
