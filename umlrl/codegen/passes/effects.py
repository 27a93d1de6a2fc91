"""Infer the effects of a function from its statements and its callees."""

from collections.abc import Mapping

from umlrl.codegen.ir.functions import KernelEffects, KernelFunction
from umlrl.codegen.ir.statements import RejectStmt, StoreStmt, walk_statements
from umlrl.codegen.passes.references import find_callees
from umlrl.codegen.symbols import SCRATCH_FREE_FUNCTIONS


def infer_effects(function: KernelFunction, callees: Mapping[str, KernelFunction]) -> KernelEffects:
    """Return `function.effects` with those of its statements and of the `callees` that it calls."""
    effects = function.effects
    for statement in walk_statements(function.body):
        if isinstance(statement, RejectStmt):
            effects |= KernelEffects.REJECTS
        elif isinstance(statement, StoreStmt):
            effects |= KernelEffects.USES_SCRATCH
    for name in find_callees(function):
        if name in callees:
            effects |= callees[name].effects
        elif name not in SCRATCH_FREE_FUNCTIONS:
            # This includes recursive callees, which are unfinished and count their call depth.
            effects |= KernelEffects.USES_SCRATCH
    return effects
