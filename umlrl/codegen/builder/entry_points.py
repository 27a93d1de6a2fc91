"""Start the functions that no OCL expression calls, and connect them to the expression dispatch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from umlrl.codegen.builder.expressions import compile_expression
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.program import ProgramBuilder
from umlrl.codegen.ir.expressions import NameExpr
from umlrl.codegen.ir.functions import ModuleName
from umlrl.codegen.symbols import NONE, run_support
from umlrl.runtime.core.support.journal import begin_call

BEGIN_ANONYMOUS_CALL = run_support(begin_call, NONE)
"""Resets the scratch memory for code that belongs to no action, event or check."""


def start_function(program: ProgramBuilder, hint: str, docstring: Sequence[str]) -> FunctionBuilder:
    """Return the builder of a function of `dynamics.py`, which has a name like `hint`."""
    name = program.names.allocate(hint)
    return FunctionBuilder(program, compile_expression, name, docstring, "dynamics")


@contextmanager
def define_entry_point(
    program: ProgramBuilder,
    name: str,
    docstring: str,
    *parameters: NameExpr,
    module: ModuleName = "steps",
) -> Iterator[FunctionBuilder]:
    """Yield the builder of the function with the reserved `name`, and then add the function."""
    builder = FunctionBuilder(program, compile_expression, name, [docstring], module)
    builder.parameters += parameters
    for parameter in parameters:
        builder.names.allocate(parameter.name)
    yield builder
    builder.finish_function()
