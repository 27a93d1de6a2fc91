"""Infer a finite value set for each mutable String, collection, tuple or data type attribute."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from umlrl.analysis.inference.assumed_marks import assume_mark
from umlrl.analysis.inference.data_flow import AttributeAssignment, FlowNode
from umlrl.analysis.inference.literals import contains_object, describe_values, format_sequence
from umlrl.analysis.inference.samples import ValueSampler, truncate_columns
from umlrl.analysis.marks import get_mark_values
from umlrl.analysis.objects import fits_in_slot
from umlrl.analysis.tree_builders import is_closed
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import EvaluationError, Value, get_dynamic_type
from umlrl.ir.diagnostics import Assumption, Diagnostics
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.metamodel import Attribute
from umlrl.ir.model.types import ANY, REAL, STRING, CollectionType, get_element_type
from umlrl.runtime.core.assumptions import AssumptionKind

_ROUND_COUNT = 3
"""How often assignments are applied to their own results, which limits a collection's growth."""
_MAX_COMPUTED_COUNT = 32
_MAX_OPERAND_COMBINATIONS = 256
_COMPUTATIONS = ocl.StandardCall | ocl.If | ocl.CollectionLiteral | ocl.TupleLiteral


def assume_value_sets(
    sampler: ValueSampler, diagnostics: Diagnostics
) -> dict[Attribute, list[Value]]:
    """Set `@Range(values=...)` where it is needed, and return the sets that it cannot express."""
    features = sampler.objects.model.iter_features()
    attributes = [f for f in features if isinstance(f, Attribute) and _needs_values(f, sampler)]
    if not attributes:
        return {}
    unmarked = {}
    for attribute, values in _ValueSearch(sampler, attributes).find_values().items():
        kind = AssumptionKind.STRING if attribute.type is STRING else AssumptionKind.VALUE
        message = f"`{attribute}` can only be set to {describe_values(values)}"
        if isinstance(type_ := attribute.type, CollectionType) and fits_in_slot(type_.element):
            message += ", since it has no @Capacity"
        if any(map(contains_object, values)):
            unmarked[attribute] = values
            diagnostics.add_assumption(
                Assumption(kind, str(attribute), attribute.location, message)
            )
        elif values:
            table = {"values": format_sequence(values)}
            assume_mark(kind, attribute, "Range", table, message, diagnostics)
    return unmarked


def _needs_values(attribute: Attribute, sampler: ValueSampler) -> bool:
    inventory, pools = sampler.inventory, sampler.objects.pools
    owners = (spare.cls.conforms_to(attribute.owner) for spare in pools.spares)
    is_initialized = attribute in pools.mutable_attributes and any(owners)
    is_written = attribute in inventory.written_attributes or "Reconfigurable" in attribute.marks
    is_marked = "values" in get_mark_values(attribute, "Range") or "Capacity" in attribute.marks
    if not (is_written or is_initialized) or attribute.derivation or is_marked:
        return False
    if attribute.type is REAL and attribute in inventory.random_attributes:
        # A list of values would block the arithmetic of other operations.
        writes = inventory.select_nodes(soil.SetAttribute)
        values = (write.value for write in writes if write.attribute is attribute)
        return all(isinstance(value, ocl.Constant) for value in values)
    # `destroy` cannot remove an object from the collections that contain it.
    element = get_element_type(attribute.type)
    may_dangle = pools.is_pooled(element) and inventory.select_nodes(soil.Destroy)
    return not (fits_in_slot(attribute.type) or element is ANY or may_dangle)


class _ValueSearch:
    """Evaluates each assignment on samples of its operands, and again on its own results."""

    def __init__(self, sampler: ValueSampler, attributes: list[Attribute]) -> None:
        self._sampler, self._interpreter = sampler, Interpreter(sampler.objects.graph)
        self._values: dict[Attribute, dict[Value, None]] = {}
        for attribute in attributes:
            values = sampler.objects.list_initial_values(attribute)
            if "Reconfigurable" in attribute.marks:
                values += sampler.get_distinct_samples(attribute)
            elif attribute in sampler.inventory.random_attributes:
                values += sampler.get_samples(attribute, attribute.type)
            self._values[attribute] = dict.fromkeys(value for value in values if value is not None)

    def find_values(self) -> dict[Attribute, list[Value]]:
        for assignment in self._sampler.data_flow.assignments * _ROUND_COUNT:
            if (known := self._values.get(assignment.attribute)) is None:
                continue
            is_copy = not isinstance(assignment.value, _COMPUTATIONS) or _is_fixed(assignment.value)
            for value in list(self._evaluate_assignment(assignment)):
                if is_copy or len(known) < _MAX_COMPUTED_COUNT:
                    known[value] = None
        return {
            attribute: list(values) or self._sampler.get_samples(attribute, attribute.type)
            for attribute, values in self._values.items()
        }

    def _evaluate_assignment(self, assignment: AttributeAssignment) -> Iterator[Value]:
        operands: dict[str, list[Value]] = {}

        def extract_operands(node: ocl.Expression) -> ocl.Expression:
            if _is_fixed(node):
                return node
            is_finite = self._sampler.objects.list_values(node.type) is not None
            if isinstance(node, _COMPUTATIONS | ocl.Span) and not is_finite:
                return node.map_children(extract_operands)
            name = f"${len(operands)}"
            operands[name] = self._sample_operand(node, assignment)
            return ocl.Variable(name, type=node.type)

        pattern, type_ = extract_operands(assignment.value), assignment.attribute.type
        for row in product(*truncate_columns(list(operands.values()), _MAX_OPERAND_COMBINATIONS)):
            variables = dict(zip(operands, row, strict=True))
            with suppress(EvaluationError):
                value = self._interpreter.evaluate_expression(pattern, variables)
                if value is not None and get_dynamic_type(value).conforms_to(type_):
                    yield value

    def _sample_operand(self, node: ocl.Expression, assignment: AttributeAssignment) -> list[Value]:
        source: FlowNode = assignment.attribute
        if isinstance(node, ocl.AttributeRead):
            if node.attribute in self._values:
                return list(self._values[node.attribute])
            source = node.attribute
        elif isinstance(node, ocl.Variable):
            source = assignment.scope.get(node.name, source)
        return self._sampler.get_samples(source, node.type)


def _is_fixed(expression: ocl.Expression) -> bool:
    is_call = isinstance(expression, soil.Invocation)
    return not is_call and is_closed(expression) and not collect_free_names(expression)
