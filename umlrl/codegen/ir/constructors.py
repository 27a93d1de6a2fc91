"""Construct expression nodes, simplifying constant and negated conditions on the way.

The builder chooses what to emit by whether a condition is constant, so this simplification cannot
wait for a pass.
"""

from typing import Literal, Protocol

from umlrl.codegen.ir.expressions import (
    BOOL,
    FALSE,
    FLOAT,
    INT,
    TRUE,
    BinaryExpr,
    CallExpr,
    CompareExpr,
    ConditionalExpr,
    Expr,
    ExprNode,
    IndexExpr,
    KernelType,
    LiteralExpr,
    LogicalExpr,
    NotExpr,
)

INVERSE_COMPARISONS = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_LITERAL_TYPES: dict[type, KernelType] = {bool: BOOL, int: INT, float: FLOAT}


class HasExpression(Protocol):
    """A wrapper around an expression node."""

    @property
    def expression(self) -> Expr: ...


type Operand = Expr | HasExpression | int | float


def to_expression(operand: Operand) -> Expr:
    """Return the node of `operand`; a Python number becomes a literal."""
    if isinstance(operand, ExprNode):
        return operand
    if isinstance(operand, int | float):
        return LiteralExpr(operand, _LITERAL_TYPES.get(type(operand), INT))
    return operand.expression


def build_call(function: str, result_type: KernelType, *arguments: Operand) -> CallExpr:
    """Build a call of the function named `function`."""
    return CallExpr(function, tuple(map(to_expression, arguments)), result_type)


def build_range(start: Operand, stop: Operand) -> CallExpr:
    """Build `range(start, stop)`, without `start` if it is 0."""
    bounds = (stop,) if to_expression(start) == LiteralExpr(0, INT) else (start, stop)
    return build_call("range", KernelType.INT_ARRAY, *bounds)


def build_index(array: Expr, index: Operand) -> IndexExpr:
    """Build `array[index]`."""
    return IndexExpr(array, to_expression(index))


def build_binary(left: Operand, operator: str, right: Operand) -> BinaryExpr:
    """Build an arithmetic operation, which is on floats if either operand is a float."""
    first, second = to_expression(left), to_expression(right)
    return BinaryExpr(first, operator, second, FLOAT if FLOAT in (first.type, second.type) else INT)


def build_offset(base: Operand, offset: Operand) -> Expr:
    """Add `offset` to the index `base`, reassociating to the left to avoid parentheses."""
    match to_expression(offset):
        case LiteralExpr(0):
            return to_expression(base)
        case LiteralExpr(value) if value < 0:
            return build_binary(base, "-", -value)
        case BinaryExpr(left, "+" | "-" as operator, right):
            return build_binary(build_offset(base, left), operator, right)
    return build_binary(base, "+", offset)


def build_comparison(left: Operand, operator: str, right: Operand) -> Expr:
    """Compare two operands. `build_not` inverts the operator, so neither may be NaN."""
    first, second = to_expression(left), to_expression(right)
    if first == second:
        return TRUE if operator in ("==", "<=", ">=") else FALSE
    return CompareExpr(first, operator, second)


def build_conditional(condition: Expr, then: Operand, otherwise: Operand) -> ConditionalExpr:
    """Build `then if condition else otherwise`."""
    return ConditionalExpr(condition, to_expression(then), to_expression(otherwise))


def build_not(condition: Expr) -> Expr:
    """Negate `condition`, by De Morgan's laws where that introduces no `not`."""
    match condition:
        case LiteralExpr(value):
            return FALSE if value else TRUE
        case CompareExpr(left, operator, right):
            return CompareExpr(left, INVERSE_COMPARISONS[operator], right)
        case NotExpr(operand):
            return operand
        case LogicalExpr(operator, terms) if _is_invertible(condition):
            return (build_or if operator == "and" else build_and)(*map(build_not, terms))
    return NotExpr(condition)


def _is_invertible(condition: Expr) -> bool:
    if isinstance(condition, LogicalExpr):
        return all(map(_is_invertible, condition.terms))
    return isinstance(condition, CompareExpr | NotExpr)


def build_and(*conditions: Expr) -> Expr:
    """Build the conjunction of `conditions`, without constants and duplicates."""
    return _build_chain("and", conditions, TRUE)


def build_or(*conditions: Expr) -> Expr:
    """Build the disjunction of `conditions`, without constants and duplicates."""
    return _build_chain("or", conditions, FALSE)


def _build_chain(
    operator: Literal["and", "or"], conditions: tuple[Expr, ...], identity: LiteralExpr
) -> Expr:
    distinct: list[Expr] = []
    for condition in conditions:
        if isinstance(condition, LiteralExpr):
            if condition != identity:
                return condition
        elif condition not in distinct:
            distinct.append(condition)
    if len(distinct) < 2:
        return distinct[0] if distinct else identity
    terms: list[Expr] = []
    for condition in distinct:
        is_same_chain = isinstance(condition, LogicalExpr) and condition.operator == operator
        terms += condition.operands if is_same_chain else (condition,)
    return LogicalExpr(operator, tuple(terms))
