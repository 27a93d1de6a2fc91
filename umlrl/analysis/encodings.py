"""Encodings: lower attributes whose values do not fit in a slot to attributes whose values do.

With `@Range(values=...)` an attribute is stored as a literal of a synthetic enumeration. With
`@Range(nullable="true")` a number or a Boolean gets a flag that is true where it is defined. With
`@Capacity` a collection is stored as a size and items; see `capacities`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from umlrl.analysis.capacities import SHORTCUT_OPERATIONS, CollectionStorage
from umlrl.analysis.marks import read_expression, read_flag
from umlrl.analysis.traversal import iter_attributes
from umlrl.analysis.tree_builders import (
    NULL,
    build_at,
    build_constant_sequence,
    build_is_defined,
    build_null_or,
    evaluate_closed,
)
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.interpreter.formatting import format_value
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Object, Value, get_defined_items
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.expression_builders import build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.metamodel import Attribute, Enumeration, EnumLiteral
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType

EXTERNALLY_SET_MARKS = {"Input", "Parameter", "Reconfigurable"}
"""The marks of attributes that something other than an operation sets."""

FLAG_SUFFIX = ".defined"

DECODE_OPERATION = "$decode"
"""The standard operation that maps a literal to the item of a constant sequence at its index."""


@dataclass(frozen=True, eq=False)
class ValueSet:
    """The encoding of an attribute that has a finite set of values."""

    code: Attribute
    """The stored attribute. Its literals are named by the text of the values."""
    literals: dict[Value, EnumLiteral]

    def decode(self, name: object) -> Value:
        """Return the value whose literal is called `name`, or None for null."""
        return next((value for value, code in self.literals.items() if code.name == name), None)


class AttributeEncodings:
    """The encoded attributes of a model. It is false if there are none."""

    def __init__(self, graph: ObjectGraph) -> None:
        self._graph = graph
        self.value_sets: dict[Attribute, ValueSet] = {}
        self.flags: dict[Attribute, Attribute] = {}
        """For each nullable number or Boolean, the attribute that is true where it is defined."""
        self.collections: dict[Attribute, CollectionStorage] = {}
        self._collection_reads: dict[Node, ocl.AttributeRead] = {}
        """The read of a collection that each tree was lowered from."""

    def __bool__(self) -> bool:
        return bool(self.value_sets or self.flags or self.collections)

    def encode_attributes(
        self,
        objects: Iterable[Object],
        unmarked: Mapping[Attribute, list[Value]],
        diagnostics: Diagnostics,
    ) -> None:
        """Encode the attributes that marks select, and those in `unmarked` with their values.

        The encoded initial values are added to `objects`.
        """
        for attribute in iter_attributes(self._graph.model):
            mark = attribute.marks.get("Range", Mark("Range"))
            has_capacity = "Capacity" in attribute.marks
            if has_capacity or attribute in unmarked or mark.values.keys() & {"values", "nullable"}:
                owners = [obj for obj in objects if obj.cls.conforms_to(attribute.owner)]
                with diagnostics.catch_errors():
                    if has_capacity:
                        self.collections[attribute] = CollectionStorage(attribute, self._graph)
                        self.collections[attribute].encode_instance(owners)
                    elif attribute in unmarked:
                        self._add_value_set(attribute, unmarked[attribute], owners)
                    elif "values" in mark.values:
                        self._add_value_set(attribute, self._read_values(attribute, mark), owners)
                    elif read_flag(mark, "nullable"):
                        self._add_flag(attribute, owners)

    def get_storage(self, *attributes: Attribute) -> list[Attribute]:
        """List the attributes whose columns store `attributes`."""
        storage: list[Attribute] = []
        for attribute in attributes:
            if collection := self.collections.get(attribute):
                storage += [collection.size, *collection.items]
                continue
            value_set, flag = self.value_sets.get(attribute), self.flags.get(attribute)
            storage += filter(None, [value_set.code if value_set else attribute, flag])
        return storage

    def build_values(self, attribute: Attribute) -> ocl.Expression:
        """Build the constant sequence of the values that `attribute` can be set to."""
        return build_constant_sequence(self.value_sets[attribute].literals, attribute.type)

    def _read_values(self, attribute: Attribute, mark: Mark) -> list[Value]:
        if attribute.derivation or attribute.marks.keys() & {"Input", "Parameter"}:
            message = f"@Range(values=...) is for what operations set, and not for `{attribute}`"
            raise InvalidModel.from_message(mark.location, message)
        if mark.values.keys() != {"values"}:
            message = "@Range takes no other key together with `values`"
            raise InvalidModel.from_message(mark.location, message)
        diagnostics, expected = Diagnostics(), CollectionType("Collection", attribute.type)
        tree = read_expression(mark, "values", NameScope(self._graph.model), expected, diagnostics)
        diagnostics.raise_errors()
        items = get_defined_items(tree and evaluate_closed(tree, self._graph))
        values = [float(item) if attribute.type is REAL else item for item in items]
        if not values:
            message = "`values` must be a constant collection with at least one defined value"
            raise InvalidModel.from_message(mark.values["values"].location, message)
        return values

    def _add_value_set(
        self, attribute: Attribute, values: list[Value], owners: list[Object]
    ) -> None:
        name, location = attribute.name, attribute.location
        enumeration = Enumeration(name)
        literals = {
            value: enumeration.add_literal(value if isinstance(value, str) else format_value(value))
            for value in dict.fromkeys(values)
        }
        code = Attribute(name, attribute.owner, enumeration, optional=True, location=location)
        for obj in owners:
            if (value := obj.values.get(attribute)) is not None and value not in literals:
                assignment = f"{obj.name}.{name} is {format_value(value)}"
                message = f"in the instance, {assignment}, outside its @Range"
                raise InvalidModel.from_message(location, message, "Add it to `values`.")
            obj.values[code] = literals.get(value)
        self.value_sets[attribute] = ValueSet(code, literals)

    def _add_flag(self, attribute: Attribute, owners: list[Object]) -> None:
        if attribute.type not in (BOOLEAN, INTEGER, REAL):
            attribute.optional = True
            return
        name = attribute.name + FLAG_SUFFIX
        flag = Attribute(name, attribute.owner, BOOLEAN, location=attribute.location)
        self.flags[attribute] = flag
        for obj in owners:
            obj.values[flag] = obj.values.get(attribute) is not None

    def lower_node(self, node: Node) -> Node:
        """Rewrite `node` if it reads or writes an encoded attribute. Children are not visited."""
        match node:
            case ocl.AttributeRead(attribute=attribute) if attribute in self.collections:
                lowered = self.collections[attribute].lower_read(node)
                self._collection_reads[lowered] = node
                return lowered
            case ocl.StandardCall(name, (source,)) if name in SHORTCUT_OPERATIONS:
                if original := self._collection_reads.get(source):
                    return self.collections[original.attribute].lower_shortcut(name, original)
            case soil.SetAttribute(attribute=attribute) if attribute in self.collections:
                return self.collections[attribute].lower_write(node)
            case soil.Unknown(attribute=attribute) if attribute in self.collections:
                message = f"`{attribute}` has a @Capacity, so a postcondition cannot sample it"
                name = attribute.name
                hint = f"Assign it with an equation, as in `{name} = {name}@pre->including(x)`."
                raise InvalidModel.from_message(node.location, message, hint)
            case ocl.AttributeRead(attribute=attribute) if attribute in self.value_sets:
                code, type_, location = self.value_sets[attribute].code, node.type, node.location
                read = replace(node, attribute=code, type=code.type)
                operands = read, self.build_values(attribute)
                return ocl.StandardCall(DECODE_OPERATION, operands, type=type_, location=location)
            case ocl.AttributeRead(attribute=attribute) if attribute in self.flags:
                flag = replace(node, attribute=self.flags[attribute], type=BOOLEAN)
                return ocl.If(flag, node, NULL, type=node.type, location=node.location)
            case soil.SetAttribute(attribute=attribute) if attribute in self.value_sets:
                return self._lower_coded_write(node, self.value_sets[attribute])
            case soil.SetAttribute(attribute=attribute) if attribute in self.flags:
                return self._lower_flagged_write(node)
            case soil.Unknown(attribute=attribute) if attribute in self.value_sets:
                return replace(node, attribute=self.value_sets[attribute].code)
            case soil.Unknown(attribute=attribute) if attribute in self.flags:
                message = f"`{attribute}` is sampled by a postcondition, so it cannot be nullable"
                raise InvalidModel.from_message(node.location, message)
        return node

    def _lower_coded_write(self, node: soil.SetAttribute, value_set: ValueSet) -> soil.Statement:
        attribute, code, literals = node.attribute, value_set.code, value_set.literals
        if isinstance(node.value, ocl.Constant) and node.value.value in (None, *literals):
            literal = ocl.Constant(literals.get(node.value.value), type=code.type)
            return replace(node, attribute=code, value=literal)
        value, index = _declare_new_value(attribute), ocl.Variable("$index", type=INTEGER)
        lookup = build_standard_call("->indexOf", self.build_values(attribute), value, type=INTEGER)
        is_valid = build_null_or(value, build_is_defined(index))
        encoded = build_at(build_constant_sequence(literals.values(), code.type), index)
        statements = (
            soil.Assign(value, node.value, location=node.location),
            soil.Assign(index, lookup, location=node.location),
            soil.Require(is_valid, f"{attribute} would leave its range", location=node.location),
            replace(node, attribute=code, value=encoded),
        )
        return soil.Block(statements, (value, index), location=node.location)

    def _lower_flagged_write(self, node: soil.SetAttribute) -> soil.Statement:
        value = _declare_new_value(node.attribute)
        is_defined = build_is_defined(value)
        statements = (
            soil.Assign(value, node.value, location=node.location),
            soil.Branch(is_defined, replace(node, value=value), location=node.location),
            replace(node, attribute=self.flags[node.attribute], value=is_defined),
        )
        return soil.Block(statements, (value,), location=node.location)


def _declare_new_value(attribute: Attribute) -> ocl.Variable:
    return ocl.Variable(f"$new {attribute.name}", type=attribute.type)
