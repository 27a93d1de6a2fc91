"""Compile the standard operations on scalars, tracking bounds to omit overflow and null checks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from umlrl.analysis.objects import is_class
from umlrl.codegen.builder.constants import UnsupportedError, get_sorted_parts, is_list
from umlrl.codegen.builder.conversions import convert_value, encode_item
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.values import (
    UNBOUNDED,
    CompiledValue,
    Number,
    is_integer,
    make_boolean,
    negate_value,
)
from umlrl.codegen.ir.constructors import (
    build_and,
    build_binary,
    build_call,
    build_comparison,
    build_not,
)
from umlrl.codegen.ir.expressions import FALSE, FLOAT, Expr, MinusExpr
from umlrl.codegen.symbols import LIST_NESTED, call_support
from umlrl.ir.model.expressions import StandardCall
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, VOID, CollectionType, TupleType, Type
from umlrl.runtime.core.support import arithmetic, lists
from umlrl.runtime.core.variables import INT64_MAX

_CHECKED_OPERATORS = {
    "+": arithmetic.add_checked,
    "-": arithmetic.subtract_checked,
    "*": arithmetic.multiply_checked,
}


def compile_scalar_operation(builder: FunctionBuilder, node: StandardCall) -> CompiledValue:
    """Compile a standard operation that is neither a collection operation nor a connective."""
    name, operands = node.name, [builder.compile_value(operand) for operand in node.operands]

    def convert_operands(type_: Type) -> list[CompiledValue]:
        return [convert_value(builder, operand, type_) for operand in operands]

    has_real_operand = any(operand.type is REAL for operand in operands)
    match name:
        case "=" | "<>":
            is_equal = _build_equality_test(builder, *operands)
            return make_boolean(is_equal if name == "=" else build_not(is_equal))
        case "oclIsUndefined" | "isDefined":
            is_undefined = operands[0].build_undefined_test()
            return make_boolean(build_not(is_undefined) if name == "isDefined" else is_undefined)
        case "oclIsNew":
            return builder.apply_strict(lambda _: make_boolean(FALSE), operands[0])
        case "<" | "<=" | ">" | ">=":
            # CPython compares an int with a float exactly, while machine code rounds the int first.
            if has_real_operand and all(operand.may_lose_precision for operand in operands):
                operands = convert_operands(REAL)
            return builder.apply_strict(partial(_compare_values, name), *operands)
        case "not":
            return builder.apply_strict(negate_value, *convert_operands(BOOLEAN))
        case "xor":
            return builder.apply_strict(partial(_compare_values, "!="), *convert_operands(BOOLEAN))
        case "+" | "-" | "*" | "/":
            return compile_arithmetic(builder, name, *convert_operands(node.type))
    compute = partial(_raise_to_power, builder) if name == "pow" else _FUNCTIONS.get(name)
    if compute is None:
        raise UnsupportedError(f"`{name}` depends on too much of the state to be tabulated")
    operand_type = REAL if node.type is REAL or has_real_operand else INTEGER
    return builder.apply_strict(compute, *convert_operands(operand_type))


def _compare_values(operator: str, left: CompiledValue, right: CompiledValue) -> CompiledValue:
    return make_boolean(build_comparison(left, operator, right))


def find_comparison_type(builder: FunctionBuilder, left: Type, right: Type) -> Type | None:
    """Return a type that encodes values of both types, or None if no two values can be equal."""
    if left is VOID or right is VOID or left == right:
        return right if left is VOID else left
    if all(type_ is REAL or is_integer(type_) for type_ in (left, right)):
        return REAL if REAL in (left, right) else INTEGER
    if is_class(left) and is_class(right):
        get_root = builder.spec.objects.get_hierarchy_root
        return left if get_root(left) is get_root(right) else None
    if isinstance(left, CollectionType) and isinstance(right, CollectionType):
        element = find_comparison_type(builder, left.element, right.element)
        if element is None or "Collection" in (left.kind, right.kind):
            raise UnsupportedError(f"it compares {left} with {right}")
        return replace(left, element=element) if left.kind == right.kind else None
    if isinstance(left, TupleType) and isinstance(right, TupleType):
        pairs = zip(get_sorted_parts(left), get_sorted_parts(right), strict=False)
        parts = tuple(
            (name, common)
            for (name, left_part), (right_name, right_part) in pairs
            if name == right_name
            and (common := find_comparison_type(builder, left_part, right_part))
        )
        return TupleType(parts) if len(parts) == len(left.parts) == len(right.parts) else None
    return None


def _build_equality_test(
    builder: FunctionBuilder, left: CompiledValue, right: CompiledValue
) -> Expr:
    """Compile `=`, which is never undefined and has a tolerance for two Reals."""
    if left.type is REAL and right.type is REAL:
        return call_support(arithmetic.is_close, left.to_nullable(), right.to_nullable())
    return build_identity_test(builder, left, right)


def build_identity_test(
    builder: FunctionBuilder, left: CompiledValue, right: CompiledValue
) -> Expr:
    """Test two values for exact equality, as collections do with their items."""
    type_ = find_comparison_type(builder, left.type, right.type)
    if type_ is None or VOID in (left.type, right.type):
        return build_and(left.build_undefined_test(), right.build_undefined_test())
    left, right = convert_value(builder, left, type_), convert_value(builder, right, type_)
    if is_list(type_):
        order = call_support(
            lists.compare_words, encode_item(left), encode_item(right), LIST_NESTED
        )
        return build_comparison(order, "==", 0)
    if left.may_be_undefined and right.may_be_undefined:
        return build_comparison(encode_item(left), "==", encode_item(right))
    return build_and(*left.conditions, *right.conditions, build_comparison(left, "==", right))


def compile_arithmetic(
    builder: FunctionBuilder, operator: str, left: CompiledValue, right: CompiledValue
) -> CompiledValue:
    """Add, subtract, multiply or divide two numbers of the same type."""
    if left.type is not REAL:
        return builder.apply_strict(partial(_apply_operator, operator), left, right)
    # An undefined Real is NaN, which propagates without a test.
    result = (
        _divide_reals(left, right) if operator == "/" else _apply_operator(operator, left, right)
    )
    is_nullable = result.is_nullable or left.is_nullable or right.is_nullable
    return replace(result, is_nullable=is_nullable, conditions=left.conditions + right.conditions)


def _apply_operator(operator: str, left: CompiledValue, right: CompiledValue) -> CompiledValue:
    if operator == "*":
        extremes = [
            x * y if x and y else 0 for x in (left.low, left.high) for y in (right.low, right.high)
        ]
        if left.expression == right.expression:
            extremes = [0, max(extremes)]
    elif operator == "+":
        extremes = [left.low + right.low, left.high + right.high]
    else:
        extremes = [left.low - right.high, left.high - right.low]
    result = _make_bounded(build_binary(left, operator, right), left.type, extremes)
    if left.type is REAL or -INT64_MAX <= result.low <= result.high <= INT64_MAX:
        return result
    checked = call_support(_CHECKED_OPERATORS[operator], left, right)
    return _make_bounded(checked, left.type, _clamp_to_int64(extremes))


def _make_bounded(expression: Expr, type_: Type, extremes: Iterable[Number]) -> CompiledValue:
    bounds = list(extremes)
    has_nan = any(bound != bound for bound in bounds)
    low, high = UNBOUNDED if has_nan else (min(bounds), max(bounds))
    return CompiledValue(expression, type_, low=low, high=high)


def _clamp_to_int64(numbers: Iterable[Number]) -> list[Number]:
    return [max(-INT64_MAX, min(INT64_MAX, number)) for number in numbers]


def require_finite(value: CompiledValue) -> CompiledValue:
    """Check the defined Real `value` for overflow, unless its bounds rule that out."""
    if math.isfinite(value.low) and math.isfinite(value.high):
        return value
    return value.with_expression(call_support(arithmetic.check_finite, value))


def _may_be_zero(value: CompiledValue) -> bool:
    return not (value.low > 0 or value.high < 0)


def _get_magnitude(value: CompiledValue) -> Number:
    return max(abs(value.low), abs(value.high))


def _divide_reals(left: CompiledValue, right: CompiledValue) -> CompiledValue:
    if _may_be_zero(right):
        return CompiledValue(call_support(arithmetic.divide_reals, left, right), REAL, True)
    extremes = (x / y for x in (left.low, left.high) for y in (right.low, right.high))
    return _make_bounded(build_binary(left, "/", right), REAL, extremes)


def _divide_integers(operator: str, left: CompiledValue, right: CompiledValue) -> CompiledValue:
    """Compile `div` or `mod`, which are Python's `operator` only for operands without a sign."""
    is_div = operator == "//"
    bound = _get_magnitude(left) if is_div else min(_get_magnitude(left), _get_magnitude(right) - 1)
    if left.low >= 0 and right.low > 0:
        extremes = [left.low // right.high, left.high // right.low] if is_div else [0, bound]
        return _make_bounded(build_binary(left, operator, right), INTEGER, extremes)
    call = call_support(arithmetic.div if is_div else arithmetic.mod, left, right)
    result = _make_bounded(call, INTEGER, _clamp_to_int64([-bound, bound]))
    return replace(result, is_nullable=_may_be_zero(right))


def _select_extreme(
    select: Callable[[Number, Number], Number], left: CompiledValue, right: CompiledValue
) -> CompiledValue:
    call = build_call(select.__name__, left.kernel_type, left, right)
    return _make_bounded(
        call, left.type, [select(left.low, right.low), select(left.high, right.high)]
    )


def _round_to_integer(function: Callable[..., int], value: CompiledValue) -> CompiledValue:
    if value.type is not REAL:
        return value
    extremes = _clamp_to_int64([value.low, value.high + (function is arithmetic.round_half_up)])
    return _make_bounded(call_support(function, value), INTEGER, map(math.floor, extremes))


def _round_up(value: CompiledValue) -> CompiledValue:
    return _negate_number(_round_to_integer(arithmetic.floor, _negate_number(value)))


def _negate_number(value: CompiledValue) -> CompiledValue:
    return _make_bounded(MinusExpr(value.expression), value.type, [-value.high, -value.low])


def _compile_abs(value: CompiledValue) -> CompiledValue:
    extremes = [max(0, value.low, -value.high), _get_magnitude(value)]
    return _make_bounded(build_call("abs", value.kernel_type, value), value.type, extremes)


def _raise_to_power(
    builder: FunctionBuilder, base: CompiledValue, exponent: CompiledValue
) -> CompiledValue:
    if exponent.low == exponent.high == 2 and _get_magnitude(base) < 1e150:
        base = builder.evaluate_once(base, "base")
        return _apply_operator("*", base, base)
    return CompiledValue(call_support(arithmetic.power, base, exponent), REAL, is_nullable=True)


def _compile_sqrt(value: CompiledValue) -> CompiledValue:
    if value.low >= 0:
        low, high = math.sqrt(value.low), math.sqrt(abs(value.high))
        return CompiledValue(build_call("math.sqrt", FLOAT, value), REAL, low=low, high=high)
    return CompiledValue(call_support(arithmetic.sqrt, value), REAL, is_nullable=True, low=0.0)


def _compile_exp(value: CompiledValue) -> CompiledValue:
    high = math.exp(value.high) if value.high < 700 else math.inf
    return CompiledValue(call_support(arithmetic.exp, value), REAL, low=0.0, high=high)


def _compile_sinusoid(function: Callable[[float], float], angle: CompiledValue) -> CompiledValue:
    return CompiledValue(call_support(function, require_finite(angle)), REAL, low=-1.0, high=1.0)


def _compile_tan(angle: CompiledValue) -> CompiledValue:
    call = build_call("math.tan", FLOAT, require_finite(angle))
    return CompiledValue(call, REAL, low=-1e17, high=1e17)


def _compile_atan(value: CompiledValue) -> CompiledValue:
    call = build_call("math.atan", FLOAT, require_finite(value))
    return CompiledValue(call, REAL, low=-math.pi / 2, high=math.pi / 2)


def _compile_inverse_sinusoid(
    function: Callable[[float], float], value: CompiledValue
) -> CompiledValue:
    low, high = sorted((function(-1.0), function(1.0)))
    is_nullable = not -1 <= value.low <= value.high <= 1
    return CompiledValue(call_support(function, value), REAL, is_nullable, low=low, high=high)


_FUNCTIONS: dict[str, Callable[..., CompiledValue]] = {
    "div": partial(_divide_integers, "//"),
    "mod": partial(_divide_integers, "%"),
    "min": partial(_select_extreme, min),
    "max": partial(_select_extreme, max),
    "negate": _negate_number,
    "abs": _compile_abs,
    "floor": partial(_round_to_integer, arithmetic.floor),
    "round": partial(_round_to_integer, arithmetic.round_half_up),
    "ceil": _round_up,
    "$undrifted": lambda x, step: CompiledValue(
        call_support(arithmetic.remove_drift, x, step), REAL
    ),
    "sqrt": _compile_sqrt,
    "exp": _compile_exp,
    "log": lambda x: CompiledValue(call_support(arithmetic.log, x), REAL, not x.low > 0),
    "sin": partial(_compile_sinusoid, arithmetic.sin),
    "cos": partial(_compile_sinusoid, arithmetic.cos),
    "tan": _compile_tan,
    "asin": partial(_compile_inverse_sinusoid, arithmetic.asin),
    "acos": partial(_compile_inverse_sinusoid, arithmetic.acos),
    "atan": _compile_atan,
}
