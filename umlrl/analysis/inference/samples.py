"""Boundary-value sampling: a few representative values for a type that has too many."""

import math
from functools import cached_property
from itertools import combinations, islice, pairwise, product

from umlrl.analysis.inference.data_flow import (
    Boundary,
    DataFlowGraph,
    FlowNode,
    ParameterNode,
    get_parameter_node,
    get_part_node,
    is_number,
)
from umlrl.analysis.inventory import RoutineInventory
from umlrl.analysis.objects import ObjectTable
from umlrl.interpreter.values import Record, Value, get_part_names, make_collection
from umlrl.ir.model.metamodel import Attribute, Class, Operation
from umlrl.ir.model.types import INTEGER, REAL, STRING, CollectionType, TupleType, Type

_DEFAULT_NUMBERS = (1, 0, 2)
_DEFAULT_STRINGS = ("Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Golf", "Hotel")
_MAX_COMPOSITE_COUNT = 16
_MAX_MAGNITUDE = 2**53


class ValueSampler:
    """Samples values for attributes and parameters, near the constants they are compared with."""

    def __init__(self, inventory: RoutineInventory, objects: ObjectTable) -> None:
        self.inventory, self.objects = inventory, objects

    @cached_property
    def data_flow(self) -> DataFlowGraph:
        """The data-flow graph. It is built on first use, since a closed model never needs it."""
        return DataFlowGraph(self.inventory)

    def get_samples(
        self, node: FlowNode, type_: Type, enclosing: tuple[Type, ...] = ()
    ) -> list[Value]:
        """List values of `type_` for `node`, the most relevant first. There are none for `OclAny`.

        `enclosing` holds the record types that are being sampled, which ends the recursion.
        """
        if (values := self.objects.list_values(type_)) is not None:
            return values
        if type_ in (INTEGER, REAL):
            return _sample_numbers(self.data_flow.get_boundaries(node), type_)
        if type_ is STRING:
            return self._sample_strings(node)
        if isinstance(type_, CollectionType):
            return _sample_collections(self.get_samples(node, type_.element, enclosing), type_)
        match type_:
            case TupleType() | Class(abstract=False) if type_ not in enclosing:
                return self._sample_records(type_, (*enclosing, type_))
        return []

    def sample_parameter(self, operation: Operation, index: int) -> list[Value]:
        """List values for the parameter of `operation` at `index`."""
        node = get_parameter_node(operation, index)
        return self.get_samples(node, operation.parameters[index].type)

    def get_distinct_samples(self, attribute: Attribute) -> list[Value]:
        """List samples of `attribute`, with enough Strings for it to be unique in a few objects."""
        samples = self.get_samples(attribute, attribute.type)
        if attribute.type is STRING:
            unused = [text for text in _DEFAULT_STRINGS if text not in samples]
            has_default = len(unused) < len(_DEFAULT_STRINGS)
            missing_count = len(self.objects.get_instances(attribute.owner)) - len(samples)
            samples += unused[: max(not has_default, missing_count)]
        return samples

    def _sample_strings(self, node: FlowNode) -> list[str]:
        boundaries = self.data_flow.get_boundaries(node)
        literals = list(dict.fromkeys(x.value for x in boundaries if isinstance(x.value, str)))
        component = self.data_flow.get_component(node)
        if literals and not any(isinstance(x, ParameterNode) and x.index >= 0 for x in component):
            return literals
        # One default stands for all the strings that the model does not mention.
        defaults = _DEFAULT_STRINGS[: 1 if any(literals) else 2]
        return sorted(dict.fromkeys([*literals, *defaults]), key=lambda text: not text)

    def _sample_records(
        self, type_: TupleType | Class, enclosing: tuple[Type, ...]
    ) -> list[Record]:
        if isinstance(type_, Class):
            types = {n: a.type for n, a in type_.get_all_attributes().items() if not a.derivation}
        else:
            types = dict(type_.parts)
        columns = [
            self.get_samples(get_part_node(type_, name), types[name], enclosing)
            if name in types
            else [None]
            for name in get_part_names(type_)
        ]
        rows = product(*truncate_columns(columns, _MAX_COMPOSITE_COUNT))
        return [Record(type_, row) for row in rows]


def truncate_columns(columns: list[list[Value]], max_product: int) -> list[list[Value]]:
    """Drop the last values of the longest columns until `max_product` combinations are left."""
    columns = [column[:max_product] for column in columns]
    while math.prod(map(len, columns)) > max_product:
        max(reversed(columns), key=len).pop()
    return columns


def _sample_numbers(boundaries: list[Boundary], type_: Type) -> list[Value]:
    boundaries = [b for b in boundaries if is_number(b.value) and abs(b.value) < _MAX_MAGNITUDE]
    # A Real's neighbor must not reach the next constant: `0 < p and p < 1` needs 0.5.
    constants = sorted({0, *(bound.value for bound in boundaries)})
    step = min([1, *((high - low) / 2 for low, high in pairwise(constants))])
    # 1 comes first, since 0 is often the one value with which a call changes nothing.
    numbers: list[float] = [1]
    for bound in boundaries:
        if type_ is REAL:
            numbers += [bound.value, float(f"{bound.value + bound.side * step:.12g}")]
        elif bound.value == int(bound.value):
            numbers += [bound.value, bound.value + bound.side]
        else:
            numbers += [math.floor(bound.value), math.ceil(bound.value)]
    if len(set(numbers)) < len(_DEFAULT_NUMBERS):
        numbers += _DEFAULT_NUMBERS
    return list(dict.fromkeys(map(float if type_ is REAL else int, numbers)))


def _sample_collections(elements: list[Value], type_: CollectionType) -> list[Value]:
    if type_.kind == "Collection":
        return []
    subsets = (rows for size in range(2, len(elements)) for rows in combinations(elements, size))
    singletons = [(element,) for element in elements[: _MAX_COMPOSITE_COUNT - 2]]
    rows = [*singletons[:1], (), tuple(elements), *singletons[1:]]
    rows += islice(subsets, _MAX_COMPOSITE_COUNT - len(rows))
    return list(dict.fromkeys(make_collection(type_.kind, row) for row in rows))
