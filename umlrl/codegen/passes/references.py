"""Find the functions and constants that generated code refers to."""

from collections.abc import Container
from dataclasses import replace

from umlrl.codegen.ir.expressions import STATE, CallExpr, NameExpr
from umlrl.codegen.ir.functions import ConstantSection, KernelFunction, KernelProgram


def find_callees(function: KernelFunction) -> set[str]:
    """Return the successors of `function` in the call graph: the callees that get the state."""
    return {
        expression.function
        for expression in function.walk_expressions()
        if isinstance(expression, CallExpr) and expression.arguments[0] is STATE
    }


def remove_unused_constants(program: KernelProgram, roots: Container[NameExpr]) -> KernelProgram:
    """Remove the constants that no function of `program` reads, except for `roots`."""
    used_names = {
        expression.name
        for function in program.functions
        for expression in function.walk_expressions()
        if isinstance(expression, NameExpr)
    }

    def filter_section(section: ConstantSection) -> ConstantSection:
        constants = (
            constant
            for constant in section.constants
            if constant.symbol.name in used_names or constant.symbol in roots
        )
        return section if section.keeps_unused else replace(section, constants=tuple(constants))

    return replace(program, sections=tuple(map(filter_section, program.sections)))
