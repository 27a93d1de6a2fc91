"""The constructors of the kernel IR simplify conditions without changing their value."""

import random
from itertools import product

import pytest

from umlrl.codegen.emitter import format_expression
from umlrl.codegen.ir.constructors import (
    build_and,
    build_binary,
    build_comparison,
    build_not,
    build_offset,
    build_or,
    to_expression,
)
from umlrl.codegen.ir.expressions import BOOL, FALSE, TRUE, NameExpr

X, Y = NameExpr("x"), NameExpr("y")
FLAG = NameExpr("flag", BOOL)
IS_LESS, IS_ZERO = build_comparison(X, "<", Y), build_comparison(X, "==", 0)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (build_and(), "True"),
        (build_and(TRUE, FLAG, FLAG), "flag"),
        (build_and(FLAG, FALSE), "False"),
        (build_or(FLAG, TRUE), "True"),
        (build_and(build_and(FLAG, IS_LESS), IS_ZERO), "flag and x < y and x == 0"),
        (build_not(build_not(FLAG)), "flag"),
        (build_not(build_and(IS_LESS, build_not(FLAG))), "x >= y or flag"),
        (build_not(build_and(IS_LESS, FLAG)), "not (x < y and flag)"),
        (build_comparison(X, "<=", X), "True"),
        (build_offset(X, 0), "x"),
        (build_offset(X, -2), "x - 2"),
        (build_offset(X, build_binary(Y, "-", 1)), "x + y - 1"),
    ],
)
def test_constructor_simplifies_expression(expression, expected):
    assert format_expression(expression) == expected


def test_literals_of_different_types_are_distinct():
    assert len({to_expression(True), to_expression(1), to_expression(1.0)}) == 3


def generate_condition(rng, depth):
    """Return a random simplified condition, and the source of the same one without simplifying."""
    if depth == 0:
        leaf = rng.choice([TRUE, FALSE, FLAG, IS_LESS, IS_ZERO])
        return leaf, format_expression(leaf)
    (left, left_source), (right, right_source) = (
        generate_condition(rng, depth - 1) for _ in range(2)
    )
    return rng.choice(
        [
            (build_not(left), f"not ({left_source})"),
            (build_and(left, right), f"({left_source}) and ({right_source})"),
            (build_or(left, right), f"({left_source}) or ({right_source})"),
        ]
    )


def test_random_condition_keeps_its_truth_table():
    rng = random.Random(0)
    for _ in range(200):
        condition, source = generate_condition(rng, 4)
        for x, y, flag in product((0, 1), (0, 1), (False, True)):
            scope = {"x": x, "y": y, "flag": flag}
            assert eval(format_expression(condition), scope) == eval(source, scope), source
