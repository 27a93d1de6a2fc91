"""Track what the conditions on the path to a statement prove, to omit redundant checks.

After `pre: n > 0`, writing `n - 1` needs no range check, so the mask needs no trial execution.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from umlrl.analysis.constants import SWAPPED_RELATIONS
from umlrl.analysis.dependencies import StoredFeature
from umlrl.analysis.objects import is_class
from umlrl.codegen.builder.function import FunctionBuilder, PathFact
from umlrl.codegen.builder.values import CompiledValue
from umlrl.codegen.ir.constructors import INVERSE_COMPARISONS
from umlrl.codegen.ir.statements import Stmt
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Constant, Expression, StandardCall
from umlrl.ir.model.statements import Statement
from umlrl.ir.model.types import INTEGER, REAL


@dataclass(frozen=True, eq=False)
class AssumeStatement(Statement):
    """A condition that the caller has already tested."""

    condition: Expression


def refine_value(builder: FunctionBuilder, node: Expression, value: CompiledValue) -> CompiledValue:
    """Narrow the description of `value` by the facts about its source `node`."""
    for fact in _find_facts(builder, node):
        low, high = max(value.low, fact.low), min(value.high, fact.high)
        if low <= high:
            value = replace(value, low=low, high=high)
        if fact.is_defined:
            value = replace(value, is_nullable=False, conditions=())
    return value


def invalidate_facts(
    builder: FunctionBuilder,
    written: Collection[StoredFeature] = (),
    assigned: Collection[str] = (),
) -> None:
    """Drop the facts that depend on a `written` feature or on an `assigned` variable."""
    builder.facts = [
        fact
        for fact in builder.facts
        if fact.reads.isdisjoint(written) and fact.variables.keys().isdisjoint(assigned)
    ]


@contextmanager
def capture_branch(
    builder: FunctionBuilder, condition: Expression, value: bool, is_defined: bool = True
) -> Iterator[list[Stmt]]:
    """Capture a block that runs only where `condition` has `value`; see `assume_condition`."""
    with builder.capture_block() as block:
        assume_condition(builder, condition, value, is_defined)
        yield block


def assume_condition(
    builder: FunctionBuilder, node: Expression, value: bool, is_defined: bool = True
) -> None:
    """Add the facts that follow if `node` equals `value` or, unless `is_defined`, is undefined."""
    if not isinstance(node, StandardCall):
        return
    if (path := _get_undefined_operand(node, not value)) is not None:
        _assume_defined(builder, path)
    elif node.name == "not":
        assume_condition(builder, node.operands[0], not value, is_defined)
    elif node.name in ("and", "or", "implies"):
        left, right = node.operands
        left_value = value != (node.name == "implies")
        if (node.name == "and") == value:
            assume_condition(builder, left, left_value, is_defined)
            assume_condition(builder, right, value, is_defined)
        elif is_defined and (path := _get_undefined_operand(left, left_value)) is not None:
            _add_fact(builder, replace(_make_fact(builder, path, node), implication=(right, value)))
            if any(fact.is_defined for fact in _find_facts(builder, path)):
                assume_condition(builder, right, value)
    elif node.name in ("<", "<=", ">", ">="):
        left, right = node.operands
        operator = node.name if value else INVERSE_COMPARISONS[node.name]
        _assume_bound(builder, left, operator, right, is_defined)
        _assume_bound(builder, right, SWAPPED_RELATIONS[operator], left, is_defined)


def _get_undefined_operand(node: Expression, value: bool) -> Expression | None:
    """Return the expression that is undefined exactly when the condition `node` equals `value`."""
    match node:
        case StandardCall(name="not", operands=(inner,)):
            return _get_undefined_operand(inner, not value)
        case (
            StandardCall(name="oclIsUndefined" | "isDefined" as name, operands=(operand,))
            | StandardCall(name="=" | "<>" as name, operands=(operand, Constant(value=None)))
            | StandardCall(
                name="->isEmpty" | "->notEmpty" as name,
                operands=(StandardCall(name="oclAsSet", operands=(operand,)),),
            )
        ) if value == (name in ("oclIsUndefined", "=", "->isEmpty")):
            return operand
    return None


def _assume_defined(builder: FunctionBuilder, node: Expression) -> None:
    facts = _find_facts(builder, node)
    if not _is_path(node) or any(fact.is_defined for fact in facts):
        return
    _add_fact(builder, replace(_make_fact(builder, node, node), is_defined=True))
    if isinstance(node, ocl.AttributeRead | ocl.Navigation):
        _assume_defined(builder, node.source)
    for fact in facts:
        if fact.implication:
            assume_condition(builder, *fact.implication)


def _assume_bound(
    builder: FunctionBuilder, node: Expression, operator: str, other: Expression, is_defined: bool
) -> None:
    if not _is_path(node):
        return
    if is_defined:
        _assume_defined(builder, node)
    if node.type not in (INTEGER, REAL) or not other.type.conforms_to(node.type):
        return
    if not _is_path(other) and not builder.spec.constants.can_evaluate(other, ()):
        return
    with builder.discard_statements():
        bound = builder.compile_value(other, node.type)
    if bound.may_be_undefined and not is_defined:
        return
    margin = int(operator in ("<", ">") and node.type is INTEGER)
    is_lower_bound = operator in (">", ">=")
    low, high = (
        (bound.low + margin, math.inf) if is_lower_bound else (-math.inf, bound.high - margin)
    )
    if not any(low <= fact.low and fact.high <= high for fact in _find_facts(builder, node)):
        _add_fact(builder, replace(_make_fact(builder, node, node), low=low, high=high))


def _is_path(node: Expression) -> bool:
    """Return whether `node` is a number or an object of the form `a.b.c`."""
    if node.type not in (INTEGER, REAL) and not is_class(node.type):
        return False
    if isinstance(node, ocl.AttributeRead | ocl.Navigation):
        return not getattr(node, "qualifiers", ()) and _is_path(node.source)
    return isinstance(node, ocl.Variable)


def _find_facts(builder: FunctionBuilder, node: Expression) -> list[PathFact]:
    if not builder.facts or not _is_path(node):
        return []
    path, scope = repr(node), builder.variables
    return [
        fact
        for fact in builder.facts
        if fact.path == path
        and all(
            name in scope and scope[name].expression == old for name, old in fact.variables.items()
        )
    ]


def _make_fact(builder: FunctionBuilder, path: Expression, premise: Expression) -> PathFact:
    """Make an empty fact about `path` that is valid while the value of `premise` is unchanged."""
    variables = {name: builder.variables[name].expression for name in collect_free_names(premise)}
    return PathFact(repr(path), variables, builder.spec.call_graph.get_reads(premise))


def _add_fact(builder: FunctionBuilder, fact: PathFact) -> None:
    # Enclosing blocks hold on to the old list.
    builder.facts = [*builder.facts, fact]
