"""Omit the actions that are valid UML but exceed what umlrl can compile."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from umlrl.analysis.inventory import OMITTED_MARK, WRITE_STATEMENTS, lower_routines
from umlrl.analysis.marks import get_inherited_marks
from umlrl.analysis.traversal import iter_operations
from umlrl.ir.diagnostics import Assumption, Diagnostic, Diagnostics, Limitation, SourceLocation
from umlrl.ir.lowering.calls import lower_call
from umlrl.ir.lowering.dispatch import get_implementations
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.expressions import AttributeRead, QueryCall, StandardCall
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import Attribute, Model, Operation
from umlrl.ir.model.statements import Invocation
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Node
from umlrl.runtime.core.assumptions import AssumptionKind


def find_omissions(model: Model, errors: Iterable[Diagnostic]) -> dict[str, Diagnostic]:
    """Map the qualified name of each operation that reaches one of `errors` to that error.

    The result is empty unless all are limitations that only unmarked actions reach: an operation
    with a role or a reward was written for umlrl, and the MDP would be wrong without it.
    """
    errors = list(errors)
    if not all(isinstance(error, Limitation) for error in errors):
        return {}
    trees: dict[Operation, list[Node]] = {}
    for routine in chain.from_iterable(map(lower_routines, model.classes)):
        if routine.operation:
            trees.setdefault(routine.operation, []).extend(routine.trees)
    locations = {operation: _collect_locations(operation, trees) for operation in trees}
    omissions: dict[str, Diagnostic] = {}
    for error in errors:
        affected = [operation for operation in trees if error.location in locations[operation]]
        if not affected or not all(map(_is_unmarked, affected)):
            return {}
        omissions = dict.fromkeys(map(str, affected), error) | omissions
    return omissions


def apply_omissions(
    model: Model, omissions: Mapping[str, Diagnostic], diagnostics: Diagnostics
) -> None:
    """Mark the operations in `omissions` as omitted, and record an assumption for each."""
    for feature in model.iter_features():
        if isinstance(feature, Operation) and (error := omissions.get(name := str(feature))):
            feature.marks[OMITTED_MARK] = Mark(OMITTED_MARK)
            message = f"`{name}` is left out: {error.message}. {error.hint}".strip()
            assumption = Assumption(AssumptionKind.OMISSION, name, error.location, message)
            diagnostics.add_assumption(assumption)


def omits_effect(model: Model) -> bool:
    """Return whether an omitted operation would have changed the state."""
    omitted = (operation for operation in iter_operations(model) if OMITTED_MARK in operation.marks)
    return any(
        isinstance(node, WRITE_STATEMENTS)
        or (isinstance(node, StandardCall) and node.name == "oclIsNew")
        for operation in omitted
        for node in lower_call(operation.owner, operation, Diagnostics()).effect.walk()
    )


def _is_unmarked(operation: Operation) -> bool:
    marks = get_inherited_marks(operation.owner, operation.name)
    return marks.keys().isdisjoint(MARK_KINDS.keys() - {"Choose", "Internal"})


def _collect_locations(
    operation: Operation, trees: Mapping[Operation, list[Node]]
) -> set[SourceLocation]:
    """Collect the source locations of everything that a call of `operation` can run."""

    def find_callees(tree: Node) -> Iterator[Node]:
        for node in tree.walk():
            match node:
                case Invocation() | QueryCall():
                    for callee in get_implementations(node.operation):
                        yield from _get_operation_trees(callee, trees)
                case AttributeRead(attribute=Attribute(derivation=Ocl() as body)):
                    yield body.expression

    reachable = find_reachable(_get_operation_trees(operation, trees), find_callees)
    return {operation.location} | {node.location for tree in reachable for node in tree.walk()}


def _get_operation_trees(operation: Operation, trees: Mapping[Operation, list[Node]]) -> list[Node]:
    if isinstance(operation.body, Ocl):
        return [operation.body.expression]
    postconditions = [constraint.condition.expression for constraint in operation.postconditions]
    return [*trees.get(operation, ()), *postconditions]
