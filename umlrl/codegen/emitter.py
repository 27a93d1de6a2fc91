"""Print the kernel IR as Python source. Ruff wraps the long lines afterwards."""

import math
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import assert_never

from umlrl.codegen.ir.expressions import (
    STATE,
    AssignExpr,
    BinaryExpr,
    CallExpr,
    CompareExpr,
    ConditionalExpr,
    Expr,
    FieldExpr,
    IndexExpr,
    InRangeExpr,
    KernelType,
    LiteralExpr,
    LogicalExpr,
    MinusExpr,
    NameExpr,
    NotExpr,
)
from umlrl.codegen.ir.functions import KernelConstant, KernelFunction
from umlrl.codegen.ir.statements import (
    AssignStmt,
    BreakStmt,
    ExprStmt,
    ForStmt,
    IfStmt,
    ReturnStmt,
    StmtBlock,
    WhileStmt,
)

_INDENT = "    "


class _Precedence(IntEnum):
    """Python's operator precedence, from the lowest to the highest."""

    ASSIGNMENT = auto()
    CONDITIONAL = auto()
    LOGICAL = auto()
    """Both `and` and `or`, so that one within the other is parenthesized for the reader."""
    NOT = auto()
    COMPARISON = auto()
    BITWISE_AND = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    ATOM = auto()


_BINARY_PRECEDENCE = {"&": _Precedence.BITWISE_AND, "+": _Precedence.SUM, "-": _Precedence.SUM}
_BINARY_PRECEDENCE |= dict.fromkeys(("*", "/", "//", "%"), _Precedence.PRODUCT)


def format_expression(expression: Expr) -> str:
    """Return the source of `expression`."""
    return _format_operand(expression, _Precedence.ASSIGNMENT)


def _format_operand(expression: Expr, min_precedence: int) -> str:
    if isinstance(expression, NameExpr):
        return expression.name
    template, precedence, operand_precedences = _get_syntax(expression)
    text = template.format(
        *map(_format_operand, expression.operands, operand_precedences, strict=True)
    )
    return text if precedence >= min_precedence else f"({text})"


def _get_syntax(expression: Expr) -> tuple[str, int, tuple[int, ...]]:
    """Return a node's format string, its precedence, and the precedence that each operand needs."""
    match expression:
        case CallExpr(function, arguments):
            template = f"{function}({', '.join(['{}'] * len(arguments))})"
            return template, _Precedence.ATOM, (_Precedence.CONDITIONAL,) * len(arguments)
        case IndexExpr():
            return "{}[{}]", _Precedence.ATOM, (_Precedence.ATOM, _Precedence.CONDITIONAL)
        case FieldExpr(name):
            return f"{STATE.name}.{name}", _Precedence.ATOM, ()
        case NameExpr(name):
            return name, _Precedence.ATOM, ()
        case LiteralExpr(value):
            is_negative = math.copysign(1, value) < 0
            return _format_number(value), _Precedence.SIGN if is_negative else _Precedence.ATOM, ()
        case CompareExpr(operator=operator):
            return f"{{}} {operator} {{}}", _Precedence.COMPARISON, (_Precedence.SUM,) * 2
        case BinaryExpr(operator=operator):
            precedence = _BINARY_PRECEDENCE[operator]
            return f"{{}} {operator} {{}}", precedence, (precedence, precedence + 1)
        case LogicalExpr(operator, terms):
            template = f" {operator} ".join(["{}"] * len(terms))
            return template, _Precedence.LOGICAL, (_Precedence.NOT,) * len(terms)
        case NotExpr():
            return "not {}", _Precedence.NOT, (_Precedence.SUM,)
        case ConditionalExpr():
            operand_precedences = _Precedence.LOGICAL, _Precedence.LOGICAL, _Precedence.CONDITIONAL
            return "{} if {} else {}", _Precedence.CONDITIONAL, operand_precedences
        case InRangeExpr():
            return "{} <= {} < {}", _Precedence.COMPARISON, (_Precedence.SUM,) * 3
        case MinusExpr():
            return "-{}", _Precedence.SIGN, (_Precedence.ATOM,)
        case AssignExpr():
            return "{} := {}", _Precedence.ASSIGNMENT, (_Precedence.ATOM, _Precedence.CONDITIONAL)
    assert_never(expression)


def _format_number(value: int | float) -> str:
    if math.isinf(value):
        return "math.inf" if value > 0 else "-math.inf"
    return repr(value)


def exceeds_bracket_depth(expression: Expr, max_depth: int) -> bool:
    """Return whether the source of `expression` nests more than `max_depth` brackets."""
    if expression.height < max_depth:
        return False
    return _measure_bracket_depth(expression, _Precedence.ASSIGNMENT) > max_depth


def _measure_bracket_depth(expression: Expr, min_precedence: int) -> int:
    _, precedence, operand_precedences = _get_syntax(expression)
    depth = max(
        map(_measure_bracket_depth, expression.operands, operand_precedences, strict=True),
        default=0,
    )
    return depth + isinstance(expression, CallExpr | IndexExpr) + (precedence < min_precedence)


def format_body(function: KernelFunction) -> str:
    """Return the indented statements of `function`, on which `lower_stores` must have run."""
    return "\n".join(_format_block(function.body, _INDENT))


def _format_block(block: StmtBlock, indent: str) -> Iterator[str]:
    for statement in block:
        match statement:
            case AssignStmt():
                yield indent + _format_assignment(statement)
            case ExprStmt(expression):
                yield indent + format_expression(expression)
            case ReturnStmt(value):
                yield f"{indent}return {format_expression(value)}"
            case IfStmt():
                yield from _format_branches(statement, indent)
            case ForStmt(variable, iterable, body):
                yield f"{indent}for {variable.name} in {format_expression(iterable)}:"
                yield from _format_block(body, indent + _INDENT)
            case WhileStmt(condition, body):
                yield f"{indent}while {format_expression(condition)}:"
                yield from _format_block(body, indent + _INDENT)
            case BreakStmt():
                yield f"{indent}break"
            case _:
                raise ValueError(f"cannot print {type(statement).__name__} before it is lowered")


def _format_assignment(statement: AssignStmt) -> str:
    target = format_expression(statement.target)
    match statement.value:
        case value if statement.declares_type:
            return f"{target}: {statement.target.type.value} = {format_expression(value)}"
        case BinaryExpr(left, "+" | "-" | "&" as operator, right) if left == statement.target:
            return f"{target} {operator}= {format_expression(right)}"
    return f"{target} = {format_expression(statement.value)}"


def _format_branches(statement: IfStmt, indent: str) -> Iterator[str]:
    branches, otherwise = statement.flatten_chain()
    for index, branch in enumerate(branches):
        yield f"{indent}{'elif' if index else 'if'} {format_expression(branch.condition)}:"
        yield from _format_block(branch.then, indent + _INDENT)
    if otherwise:
        yield f"{indent}else:"
        yield from _format_block(otherwise, indent + _INDENT)


def format_signature(function: KernelFunction) -> str:
    """Return the name, the annotated parameters and the return type of `function`."""
    parameters = (f"{name.name}: {name.type.value}" for name in (STATE, *function.parameters))
    return f"{function.name}({', '.join(parameters)}) -> {function.return_type.value}"


def format_constant(constant: KernelConstant) -> str:
    """Return the definition of `constant`. A table is loaded from the package's metadata."""
    name = constant.symbol.name
    if not isinstance(constant.value, list):
        return f"{name} = {_format_number(constant.value)}"
    is_real = constant.symbol.type is KernelType.FLOAT_ARRAY
    return f'{name} = METADATA.{"get_real_table" if is_real else "get_int_table"}("{name}")'
