"""Each pass over the kernel IR, on handwritten functions."""

from textwrap import dedent

import pytest

from umlrl.codegen.emitter import format_body
from umlrl.codegen.ir.constructors import build_call, build_index
from umlrl.codegen.ir.expressions import BOOL, INT, STATE, FieldExpr, KernelType, NameExpr
from umlrl.codegen.ir.functions import (
    ConstantSection,
    KernelConstant,
    KernelEffects,
    KernelFunction,
    KernelProgram,
)
from umlrl.codegen.ir.statements import IfStmt, RejectStmt, StoreStmt, build_return, build_update
from umlrl.codegen.passes.manager import run_function_passes, run_program_passes
from umlrl.codegen.symbols import call_support
from umlrl.ir.diagnostics import UNKNOWN_LOCATION, Diagnostics
from umlrl.runtime.core.support import lists

X, P, Q = NameExpr("x"), NameExpr("p", BOOL), NameExpr("q", BOOL)
INCREMENT = build_update(X, "+", 1)
STORE = StoreStmt(
    "level", build_index(FieldExpr("level", KernelType.INT_ARRAY), 0), NameExpr("LEVEL"), X
)


def make_function(*body, effects=KernelEffects.NONE):
    return KernelFunction("f", "dynamics", (), (), INT, body, effects, UNKNOWN_LOCATION)


def list_lines(function):
    return dedent(format_body(function)).splitlines()


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (IfStmt(P, (IfStmt(Q, (INCREMENT,)),)), ["if p and q:", "    x += 1"]),
        (IfStmt(P, (build_return(0),), (INCREMENT,)), ["if p:", "    return 0", "x += 1"]),
        (
            IfStmt(P, (INCREMENT,), (IfStmt(Q, (INCREMENT,)),)),
            ["if p:", "    x += 1", "elif q:", "    x += 1"],
        ),
        (
            IfStmt(P, (IfStmt(Q, (INCREMENT,), (INCREMENT,)),)),
            ["if p:", "    if q:", "        x += 1", "    else:", "        x += 1"],
        ),
    ],
)
def test_branches_are_flattened_where_equivalent(statement, expected):
    assert list_lines(run_function_passes(make_function(statement), {})) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (build_return(NameExpr("REJECTED_BY_NAME_ONLY")), KernelEffects.NONE),
        (IfStmt(P, (RejectStmt(X),)), KernelEffects.REJECTS),
        (STORE, KernelEffects.USES_SCRATCH),
        (build_return(call_support(lists.get_size, X)), KernelEffects.NONE),
        (build_return(call_support(lists.to_set, X)), KernelEffects.USES_SCRATCH),
        (build_return(build_call("callee", INT, STATE)), KernelEffects.SAMPLES),
    ],
)
def test_effects_follow_from_statements_and_callees(statement, expected):
    callees = {"callee": make_function(effects=KernelEffects.SAMPLES)}
    assert run_function_passes(make_function(statement), callees).effects == expected


@pytest.mark.parametrize(
    ("journaled_features", "expected"),
    [([], "state.level[0] = x"), (["level"], "write_int(state, LEVEL, x)")],
)
def test_store_is_journaled_only_for_listed_feature(journaled_features, expected):
    program = KernelProgram((make_function(STORE),), ())
    (function,) = run_program_passes(program, journaled_features, [], Diagnostics()).functions
    assert list_lines(function) == [expected]


def test_unused_constants_are_removed_except_roots_and_kept_sections():
    used, root, unused, literal = (KernelConstant(NameExpr(name), 0) for name in "ABCD")
    sections = (
        ConstantSection("", (used, root, unused)),
        ConstantSection("", (literal,), keeps_unused=True),
    )
    program = KernelProgram((make_function(build_return(used.symbol)),), sections)
    result = run_program_passes(program, [], [root.symbol], Diagnostics())
    assert result.constants == [used, root, literal]
