"""Attributes that the instance leaves undefined, in a model that was not written for umlrl.

Such a model usually relies on a script to set its attributes, or on an operation whose precondition
is that they are still undefined.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle

from umlrl.analysis.checks import build_invariant_condition
from umlrl.analysis.encodings import EXTERNALLY_SET_MARKS
from umlrl.analysis.inference.assumed_marks import assume_mark
from umlrl.analysis.inference.literals import describe_values, format_sequence
from umlrl.analysis.inference.samples import ValueSampler
from umlrl.analysis.inventory import LoweredRoutine, RoutineInventory
from umlrl.analysis.marks import get_inherited_marks, get_mark_values
from umlrl.analysis.objects import ObjectTable, fits_in_slot, is_class, requires_value
from umlrl.analysis.reconfigurations import is_reconfigurable_by_default
from umlrl.analysis.traversal import (
    iter_attributes,
    iter_invariants,
    iter_precondition_clauses,
    list_inherited_invariants,
)
from umlrl.frontend.syntax.parser import quote_name
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import EvaluationError, Value
from umlrl.ir.diagnostics import Assumption, Diagnostics
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.marks import TASK_INSTANCE_KEYS
from umlrl.ir.model.metamodel import Attribute, Operation
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import BOOLEAN, INTEGER, STRING
from umlrl.runtime.core.assumptions import AssumptionKind
lazy from umlrl.writers.objects import format_value_expression


def assume_undefined_values(sampler: ValueSampler, diagnostics: Diagnostics) -> None:
    """Make a variable nullable if a guard tests it for null, and give constants a value."""
    inventory, objects = sampler.inventory, sampler.objects
    task = get_mark_values(objects.model, "Task")
    is_open = diagnostics.assumptions or task.keys() & TASK_INSTANCE_KEYS
    if not is_open and not any(_is_open(routine, objects) for routine in inventory.routines):
        return
    guards = [guard.condition for routine in inventory.routines for guard in routine.guards]
    tested = {attribute for guard in guards for attribute in _find_undefined_tests(guard, True)}
    is_static, read = inventory.is_static, _find_read_attributes(inventory)
    for attribute in iter_attributes(objects.model):
        is_set = attribute.initial or attribute.marks.keys() & EXTERNALLY_SET_MARKS
        if (
            is_set
            or attribute.derivation
            or (is_static and is_reconfigurable_by_default(attribute))
        ):
            continue
        is_undefined = [value is None for value in objects.list_initial_values(attribute)]
        if attribute not in inventory.written_attributes:
            if attribute in read - tested and is_undefined and all(is_undefined):
                _assume_constant(attribute, sampler, diagnostics, may_differ="objects" in task)
        elif attribute in tested - inventory.random_attributes and any(is_undefined):
            _assume_nullable(attribute, diagnostics)


def _is_open(routine: LoweredRoutine, objects: ObjectTable) -> bool:
    """Return whether `routine` is a `WriteLine`, or has a parameter with no finite range."""
    if (operation := routine.operation) is None:
        return False
    marks = get_inherited_marks(routine.cls, operation.name)
    if "Output" in marks:
        return operation.implicit
    if not operation.is_public or marks.keys() & {"Internal", "Start"}:
        return False
    marked = {key for name in ("Choose", "Draw") if name in marks for key in marks[name].values}
    return any(
        parameter.name not in marked
        and objects.list_values(parameter.type) is None
        and not (parameter.type is INTEGER and _has_both_bounds(parameter.name, operation))
        for parameter in operation.parameters
    )


def _has_both_bounds(name: str, operation: Operation) -> bool:
    """Return whether the preconditions bound the parameter `name` from below and from above."""
    sides = set()
    for clause in iter_precondition_clauses(operation):
        match clause:
            case ocl.StandardCall("=") if name in collect_free_names(clause):
                return True
            case ocl.StandardCall("<" | "<=" | ">" | ">=" as relation, operands):
                is_less = relation.startswith("<")
                for operand, is_upper in zip(operands, (is_less, not is_less), strict=True):
                    if isinstance(operand, ocl.Variable) and operand.name == name:
                        sides.add(is_upper)
    return len(sides) == 2


def _find_undefined_tests(node: Node, is_positive: bool) -> Iterator[Attribute]:
    """Yield the attributes for which being undefined helps to make `node` equal `is_positive`."""
    match node:
        case ocl.StandardCall("not", (operand,)):
            yield from _find_undefined_tests(operand, not is_positive)
        case ocl.StandardCall(
            "oclIsUndefined" | "isDefined" as name, (ocl.AttributeRead() as read,)
        ) | ocl.StandardCall(
            "=" | "<>" as name,
            (ocl.AttributeRead() as read, ocl.Constant(None))
            | (ocl.Constant(None), ocl.AttributeRead() as read),
        ):
            if (name in ("oclIsUndefined", "=")) == is_positive:
                yield read.attribute
        case _:
            for child in node.iter_children():
                yield from _find_undefined_tests(child, is_positive)


def _find_read_attributes(inventory: RoutineInventory) -> set[Attribute]:
    trees = [tree for routine in inventory.routines for tree in routine.trees]
    trees += [
        invariant.condition.expression for invariant in iter_invariants(inventory.graph.model)
    ]
    nodes = (node for tree in find_reachable(trees, _find_definitions) for node in tree.walk())
    return {node.attribute for node in nodes if isinstance(node, ocl.AttributeRead)}


def _find_definitions(tree: Node) -> Iterator[Node]:
    for node in tree.walk():
        match node:
            case ocl.AttributeRead(attribute=Attribute(derivation=Ocl() as body)):
                yield body.expression
            case ocl.QueryCall() if isinstance(node.operation.body, Ocl):
                yield node.operation.body.expression


def _assume_nullable(attribute: Attribute, diagnostics: Diagnostics) -> None:
    is_marked = "nullable" in get_mark_values(attribute, "Range")
    if fits_in_slot(attribute.type) and requires_value(attribute) and not is_marked:
        message = f"`{attribute}` starts undefined, since a precondition tests for that"
        table = {"nullable": "true"}
        assume_mark(AssumptionKind.VALUE, attribute, "Range", table, message, diagnostics)


def _assume_constant(
    attribute: Attribute, sampler: ValueSampler, diagnostics: Diagnostics, may_differ: bool
) -> None:
    """Assign the sample that satisfies the most invariants of the class of `attribute`.

    If `may_differ`, the objects cycle through the samples, unless that satisfies fewer invariants.
    """
    type_, graph = attribute.type, sampler.objects.graph
    if is_class(type_) or not (fits_in_slot(type_) or type_ is STRING):
        return
    interpreter, objects = Interpreter(graph), sampler.objects.get_instances(attribute.owner)
    # If all objects get the same value, it is enough to score one object of each class.
    instances = graph.get_instances(attribute.owner)
    representatives = instances if may_differ else {obj.cls: obj for obj in instances}.values()

    def assign_and_score(values: list[Value]) -> int:
        for obj, value in zip(objects, cycle(values)):
            obj.values[attribute] = value
        score = 0
        for obj in representatives:
            for condition in map(build_invariant_condition, list_inherited_invariants(obj.cls)):
                with suppress(EvaluationError):
                    score += interpreter.evaluate_expression(condition, {"self": obj}) is True
        return score

    samples = [True, False] if type_ is BOOLEAN else sampler.get_samples(attribute, type_)
    if not samples:
        return
    candidates = [[sample] for sample in samples]
    # An `init` that counts objects would make the attribute a variable of pooled objects.
    if may_differ and not sampler.objects.pools.is_pooled(attribute.owner):
        candidates.insert(0, sampler.get_distinct_samples(attribute)[: len(objects)])
    values = max(candidates, key=assign_and_score)
    assign_and_score(values)
    text = initial = format_value_expression(values[0])
    if len(values) > 1:
        text = f"{describe_values(values)} in turn"
        index = f"({quote_name(attribute.owner.name)}.allInstances()->size() - 1)"
        initial = f"{format_sequence(values)}->at({index}.mod({len(values)}) + 1)"
    message = f"`{attribute}` is {text}: it is read, and neither the instance nor a call sets it"
    kind, element = AssumptionKind.VALUE, str(attribute)
    tables = {element: {"init": initial}}
    diagnostics.add_assumption(Assumption(kind, element, attribute.location, message, tables))
