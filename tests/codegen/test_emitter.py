"""The emitter prints the kernel IR as Python with the same structure."""

import math

import pytest

from umlrl.codegen.emitter import exceeds_bracket_depth, format_expression
from umlrl.codegen.ir.constructors import (
    build_and,
    build_binary,
    build_call,
    build_comparison,
    build_conditional,
    build_or,
    to_expression,
)
from umlrl.codegen.ir.expressions import BOOL, INT, AssignExpr, MinusExpr, NameExpr, NotExpr

X, Y = NameExpr("x"), NameExpr("y")
P, Q = NameExpr("p", BOOL), NameExpr("q", BOOL)
SUM, CHOICE = build_binary(X, "+", Y), build_conditional(P, X, Y)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (build_binary(SUM, "-", SUM), "x + y - (x + y)"),
        (build_binary(SUM, "*", -1), "(x + y) * -1"),
        (build_binary(X, "//", build_binary(Y, "%", 2)), "x // (y % 2)"),
        (MinusExpr(to_expression(-1)), "-(-1)"),
        (to_expression(-math.inf), "-math.inf"),
        (build_comparison(build_comparison(X, "<", Y), "!=", P), "(x < y) != p"),
        (build_or(build_and(P, Q), P), "(p and q) or p"),
        (NotExpr(build_comparison(X, ">", 0.0)), "not (x > 0.0)"),
        (build_conditional(Q, CHOICE, CHOICE), "(x if p else y) if q else x if p else y"),
        (build_and(P, AssignExpr(X, build_or(X, Y))), "p and (x := x or y)"),
    ],
)
def test_operand_is_parenthesized_by_precedence(expression, expected):
    assert format_expression(expression) == expected


def test_bracket_depth_counts_calls_and_parentheses_only():
    nested = chain = X
    for _ in range(5):
        nested = build_call("abs", INT, build_binary(1, "-", build_binary(nested, "+", 1)))
        chain = build_binary(chain, "+", 1)
    assert exceeds_bracket_depth(nested, 9)
    assert not exceeds_bracket_depth(nested, 10)
    assert not exceeds_bracket_depth(chain, 0)
