"""Run the passes in their order."""

from collections.abc import Container, Hashable, Mapping
from dataclasses import replace

from umlrl.codegen.ir.expressions import NameExpr
from umlrl.codegen.ir.functions import KernelFunction, KernelProgram
from umlrl.codegen.passes.control_flow import simplify_control_flow
from umlrl.codegen.passes.effects import infer_effects
from umlrl.codegen.passes.nesting import check_nesting
from umlrl.codegen.passes.references import remove_unused_constants
from umlrl.codegen.passes.stores import lower_stores
from umlrl.ir.diagnostics import Diagnostics


def run_function_passes(
    function: KernelFunction, callees: Mapping[str, KernelFunction]
) -> KernelFunction:
    """Simplify a function that has just been built, and infer its effects.

    These passes run bottom-up in the call graph, since the effects of a function decide which
    checks the builder emits around its calls.

    Args:
        function: The function, with only the effects that the builder's range analysis found.
        callees: The functions that were finished before it, by name.
    """
    body = simplify_control_flow(function.body)
    return replace(function, body=body, effects=infer_effects(function, callees))


def run_program_passes(
    program: KernelProgram,
    journaled_features: Container[Hashable],
    template_constants: Container[NameExpr],
    diagnostics: Diagnostics,
) -> KernelProgram:
    """Prepare a complete program for the emitter.

    Args:
        program: The program, after `run_function_passes` has run on each of its functions.
        journaled_features: The features whose writes may have to be rolled back or rewound.
        template_constants: The constants that the templates refer to.
        diagnostics: Receives an error for each function that is nested too deeply.
    """
    program = lower_stores(program, journaled_features)
    diagnostics.extend(check_nesting(program))
    return remove_unused_constants(program, template_constants)
