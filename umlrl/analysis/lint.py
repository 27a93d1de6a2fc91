"""Warnings about valid constructs that are likely mistakes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, product

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.dependencies import CallGraph, get_callee_trees
from umlrl.analysis.inference.samples import ValueSampler, truncate_columns
from umlrl.analysis.objects import is_class, is_stored_in_slot
from umlrl.analysis.pre_state import is_at_pre
from umlrl.analysis.traversal import iter_operations
from umlrl.interpreter.formatting import format_value
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import EvaluationError, Value
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import AttributeRead, StandardCall
from umlrl.ir.model.metamodel import Attribute, Model, Operation
from umlrl.ir.model.statements import Branch, Require, SetAttribute, While
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import INTEGER

_MAX_SAMPLED_CALL_COUNT = 16


def check_hidden_roles(model: Model, diagnostics: Diagnostics) -> None:
    """Warn of an attribute that shadows a role of the same name."""
    for cls in model.classes:
        roles = cls.get_all_roles()
        for name, attribute in cls.get_all_attributes().items():
            if end := roles.get(name):
                message = f"attribute `{attribute}` hides role `{name}` of `{end.association}`"
                hint = "Rename the attribute, or give the association end another role name."
                diagnostics.add_warning(attribute.location, message, hint)


def check_query_postconditions(sampler: ValueSampler, diagnostics: Diagnostics) -> None:
    """Evaluate the postconditions of queries on the instance, since no step evaluates them."""
    graph = sampler.objects.graph
    interpreter = Interpreter(graph)
    for query in iter_operations(graph.model):
        if not query.postconditions or not isinstance(query.body, Ocl):
            continue
        objects = graph.get_instances(query.owner)
        columns = [[obj for obj in objects if obj.cls.get_all_operations()[query.name] is query]]
        columns += [
            sampler.sample_parameter(query, index) for index in range(len(query.parameters))
        ]
        names = ["self", *(parameter.name for parameter in query.parameters)]
        for row in product(*truncate_columns(columns, _MAX_SAMPLED_CALL_COUNT)):
            variables = dict(zip(names, row, strict=True))
            with suppress(EvaluationError):
                if _report_violation(query, variables, interpreter, diagnostics):
                    break


def _report_violation(
    query: Operation, bindings: dict[str, Value], interpreter: Interpreter, diagnostics: Diagnostics
) -> bool:
    """Warn of the first postcondition that one call violates, and return whether there is one."""
    assert isinstance(query.body, Ocl)
    evaluate = interpreter.evaluate_expression
    if not all(evaluate(guard.condition.expression, bindings) for guard in query.preconditions):
        return False
    if (result := evaluate(query.body.expression, bindings)) is None:
        return False
    for constraint in query.postconditions:
        condition = constraint.condition.expression
        if any(map(is_at_pre, condition.walk())):
            continue
        if evaluate(condition, bindings | {"result": result}) is False:
            target, *arguments = map(format_value, bindings.values())
            call = f"{target}.{query.name}({', '.join(arguments)}) is {format_value(result)}"
            message = f"postcondition {query}::{constraint.name} is false: {call}"
            hint = "A query's result is that of its body. Correct the body or the postcondition."
            diagnostics.add_warning(constraint.location, message, hint)
            return True
    return False


def check_undefined_constants(
    conditions: Iterable[Node],
    behaviors: Iterable[Behavior],
    call_graph: CallGraph,
    diagnostics: Diagnostics,
) -> None:
    """Warn of a constant that is read but has no value, since conditions on it are never true."""
    trees = chain(conditions, *map(get_callee_trees, behaviors))
    constants = set(chain(*map(call_graph.get_reads, trees))) - call_graph.mutable_features
    for feature in call_graph.objects.model.iter_features():
        if isinstance(feature, Attribute) and feature in constants:
            values = call_graph.objects.list_initial_values(feature)
            is_scalar = is_stored_in_slot(feature) and not is_class(feature.type)
            if is_scalar and values and all(value is None for value in values):
                message = f"`{feature}` is read, but it is undefined and nothing sets it"
                hint = "Give it a value with `init:` or in the instance."
                diagnostics.add_warning(feature.location, message, hint)


def check_counters(
    behaviors: Sequence[Behavior], call_graph: CallGraph, diagnostics: Diagnostics
) -> None:
    """Warn of an Integer that an event increments without bound, if the model has actions."""
    if not any(behavior.role == "action" for behavior in behaviors):
        return
    for event in (behavior for behavior in behaviors if behavior.role == "event"):
        nodes = list(call_graph.walk_with_callees(*get_callee_trees(event)))
        tests = [node.condition for node in nodes if isinstance(node, Require | Branch | While)]
        if event.occurrence:
            tests.append(event.occurrence.value.expression)
        tested = {feature for test in tests for feature in call_graph.get_reads(test)}
        for counter in filter(None, map(_get_incremented_attribute, nodes)):
            if counter not in tested and "Range" not in counter.marks:
                message = f"`{counter}` has no range, and `{event}` may change it without bound"
                hint = 'Tables and `solve` need one: add @Range(min="...", max="...", edge="clip").'
                diagnostics.add_warning(counter.location, message, hint)


def check_confirmations(model: Model, diagnostics: Diagnostics) -> None:
    """Warn of an `assume` key in the marks file that confirms no recorded assumption."""
    recorded = {(assumption.kind, assumption.element) for assumption in diagnostics.assumptions}
    for (kind, element), location in model.confirmations.items():
        if (kind, element) not in recorded:
            message = f"`{element}` needs no assumption of the kind `{kind}`"
            diagnostics.add_warning(location, message, "Remove this key.")


def _get_incremented_attribute(node: Node) -> Attribute | None:
    match node:
        case SetAttribute(value=StandardCall("+" | "-", (AttributeRead(attribute=counter), _))):
            return counter if counter is node.attribute and counter.type is INTEGER else None
    return None
