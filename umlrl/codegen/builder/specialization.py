"""Build one function for each query, guard and effect, specialized on its callers' arguments."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from umlrl.analysis.dependencies import Callee, get_callee_trees
from umlrl.codegen.builder.costs import find_own_costs
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.program import FunctionReference
from umlrl.codegen.builder.values import PLACEHOLDER, CompiledValue, is_integer, make_unknown
from umlrl.codegen.ir.constructors import build_comparison, build_index
from umlrl.codegen.ir.expressions import INT, TRUE, Expr
from umlrl.codegen.ir.functions import KernelEffects
from umlrl.codegen.ir.statements import build_update
from umlrl.codegen.symbols import CALL_DEPTH, run_support
from umlrl.interpreter.values import Object
from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import REAL, STRING, Type
from umlrl.runtime.core.support.runtime_errors import enter_recursion

# The bounds of arguments are widened to these, so that few specializations are needed.
_SMALL_INTEGER = 2**20
_SMALL_REAL = 1e30

LEAVE_RECURSION = build_update(CALL_DEPTH, "-", 1)
"""The statement that a recursive function must run before it returns successfully."""


def quote_source(label: str, text: Text) -> list[str]:
    """Return docstring lines with `label`, the location of `text`, and `text` itself."""
    first, *rest = text.text.strip().expandtabs(4).splitlines() or [""]
    lines = [first, *map(str.rstrip, textwrap.dedent("\n".join(rest)).splitlines())]
    return [f"{label}  ({text.location.short_form})", *(f"    {line}" for line in lines)]


def specialize_function(
    caller: FunctionBuilder,
    callee: Callee,
    part: Literal["value", "guard", "effect"],
    arguments: Sequence[CompiledValue],
    describe_function: Callable[[], tuple[str, list[str]]],
    emit_body: Callable[[FunctionBuilder], CompiledValue | None],
    result_type: Type | None = None,
    is_exact: bool = False,
) -> FunctionReference:
    """Return the function for one part of `callee`, building it unless it exists.

    Args:
        caller: The function that contains the call.
        callee: The query or the behavior.
        part: A query's value, or a behavior's guard or effect.
        arguments: The arguments after `self`.
        describe_function: Returns a hint for the name, and the docstring.
        emit_body: Emits the body, and returns a prototype of the result if there is one.
        result_type: The type of that result.
        is_exact: Whether the function may rely on the exact bounds of `arguments`.
    """
    call_graph, trees = caller.spec.call_graph, list(get_callee_trees(callee))
    is_recursive = call_graph.is_recursive(callee)
    reads = {feature for tree in trees for feature in call_graph.get_reads(tree)}
    unchecked = reads & caller.unchecked_bounds.keys()
    if is_recursive:
        unchecked |= {feature for tree in trees for feature in call_graph.get_writes(tree)}
        prototypes = [make_unknown(argument.type) for argument in arguments]
    else:
        keeps_strings = _may_tabulate_strings(caller, callee)
        prototypes = [_generalize_argument(value, is_exact, keeps_strings) for value in arguments]
    specializations = caller.program.specializations.setdefault((callee, part), {})
    key = (*prototypes, frozenset(unchecked))
    if key in specializations:
        return specializations[key]

    builder = caller.start_callee(*describe_function())
    builder.mark_unchecked(unchecked)
    names = (parameter.name for parameter in callee.parameters)
    builder.add_self_parameters(callee.cls, dict(zip(names, prototypes, strict=True)))
    if is_recursive:
        # Recursive calls are built before the body is complete, so they assume the worst.
        builder.is_recursive = True
        builder.effects = KernelEffects.USES_SCRATCH if part == "value" else ~KernelEffects.NONE
        result = make_unknown(result_type) if result_type else None
        return_type = result.kernel_type if result and part == "value" else INT
        specializations[key] = FunctionReference(builder.name, return_type, builder.effects, result)
        builder.emit(run_support(enter_recursion))
        emit_body(builder)
    else:
        result = emit_body(builder)
        return_type = result.kernel_type if result and part == "value" else INT
    specializations[key] = builder.finish_function(
        return_type, result, is_mergeable=not is_recursive
    )
    return specializations[key]


def _may_tabulate_strings(caller: FunctionBuilder, callee: Callee) -> bool:
    """Return whether `callee` has a String parameter, and operations that need the interpreter."""
    if all(parameter.type is not STRING for parameter in callee.parameters):
        return False
    walk = caller.spec.call_graph.walk_with_callees
    nodes = (node for tree in get_callee_trees(callee) for node in walk(tree))
    return any("interpreter" in find_own_costs(node) for node in nodes)


def _generalize_argument(
    argument: CompiledValue, is_exact: bool, keeps_strings: bool
) -> CompiledValue:
    """Return the prototype of the parameter that receives `argument`."""
    strings = argument.strings if keeps_strings else None
    argument = argument.to_nullable()
    prototype = make_unknown(argument.type, PLACEHOLDER, argument.is_nullable)
    low, high = prototype.low, prototype.high
    is_number = is_integer(argument.type) or argument.type is REAL
    small = _SMALL_REAL if argument.type is REAL else _SMALL_INTEGER
    if is_exact:
        low, high = argument.low, argument.high
    elif is_number and -small <= argument.low <= argument.high <= small:
        low, high = 0 if argument.low >= 0 else -small, small
    return replace(
        prototype, low=low, high=high, has_null_items=argument.has_null_items, strings=strings
    )


def build_dispatch_test(
    builder: FunctionBuilder, this: CompiledValue, objects: list[Object], callee_name: str
) -> Expr:
    """Test whether `this` is one of the `objects` on which a call runs the callee `callee_name`."""
    cls, object_table = this.type, builder.spec.objects
    assert isinstance(cls, Class)
    indices = set(object_table.get_indices(objects))
    if len(indices) == len(object_table.get_instances(cls)):
        return TRUE
    words = [int(index in indices) for index in range(object_table.get_column_length(cls))]
    comment = f"1 for the objects that run {callee_name}"
    table = builder.constants.define_table(
        (callee_name, *words), f"runs {callee_name}", words, comment
    )
    return build_comparison(build_index(table, this), "==", 1)
