"""`@Capacity`: lower a collection that changes to a size and a fixed number of scalar items.

The items are stored in iteration order, which is sorted for a Set or a Bag, and the unused ones
hold a padding value. So each collection has one representation, whatever its history.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from umlrl.analysis.marks import read_expression, read_keyword
from umlrl.analysis.tree_builders import (
    NULL,
    build_at,
    build_constant_set,
    build_for_all,
    build_integer,
    build_is_defined,
    build_size,
    evaluate_closed,
)
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Object, Value, make_collection
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.expression_builders import build_and, build_read, build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.metamodel import Attribute, Class, Enumeration
from umlrl.ir.model.text import Text
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType, Type
from umlrl.runtime.core.collections import get_item_name, get_size_name

MAX_CAPACITY = 100
"""The code for one read or write is linear in the capacity."""

SHORTCUT_OPERATIONS = ("->size", "->isEmpty", "->notEmpty", "->first")
"""The operations that are compiled without building the collection."""

_ZERO_VALUES: dict[Type, Value] = {BOOLEAN: False, INTEGER: 0, REAL: 0.0}


class CollectionStorage:
    """The scalar attributes that store `attribute`, and the trees that read and write them.

    The constructor raises InvalidModel if the `@Capacity` of `attribute` has an error.
    """

    def __init__(self, attribute: Attribute, graph: ObjectGraph) -> None:
        self.attribute, self.type = attribute, _check_attribute(attribute)
        name, owner, location = attribute.name, attribute.owner, attribute.location
        capacity, element = _read_capacity(attribute.marks["Capacity"], graph), self.type.element
        bounds = {"min": Text("0", location), "max": Text(str(capacity), location)}
        self.size = Attribute(get_size_name(name), owner, INTEGER, location=location)
        self.size.marks["Range"] = Mark("Range", bounds, location)
        is_optional = isinstance(element, Class | Enumeration)
        self.items = [
            Attribute(get_item_name(name, position), owner, element, location=location)
            for position in range(1, capacity + 1)
        ]
        for item in self.items:
            item.optional, item.marks = is_optional, attribute.marks
        self.padding = Attribute(f"padding of {name}", owner, element, optional=is_optional)
        """The constant that unused items hold: null, false, or the default in a number's range."""
        self._sequence_type = CollectionType("Sequence", element)

    def encode_instance(self, owners: Iterable[Object]) -> None:
        """Add the size and the items to each of `owners`. An undefined collection is empty."""
        attribute, element = self.attribute, self.type.element
        for obj in owners:
            collection = obj.values.get(attribute)
            values = list(collection.items) if collection is not None else []
            subject = f"in the instance, {obj.name}.{attribute.name} has"
            if len(values) > len(self.items):
                message = f"{subject} {len(values)} items, and its @Capacity is {len(self.items)}"
                raise InvalidModel.from_message(attribute.location, message)
            if None in values:
                raise InvalidModel.from_message(attribute.location, f"{subject} an undefined item")
            obj.values[attribute] = make_collection(self.type.kind, values)
            obj.values |= zip(self.items, values, strict=False)
            obj.values[self.size] = len(values)
            # A number's padding is a placeholder until `build_condition` has its range.
            obj.values[self.padding] = _ZERO_VALUES.get(element)

    def lower_read(self, read: ocl.AttributeRead) -> Expression:
        """Return the expression that builds the collection from its size and items."""

        def build_collection(this: ocl.AttributeRead) -> Expression:
            items = self._build_sequence(this)
            if self.type.kind == "Sequence":
                return items
            return build_standard_call(f"->as{self.type.kind}", items, type=self.type)

        return _bind_source(read, build_collection)

    def lower_shortcut(self, name: str, read: ocl.AttributeRead) -> Expression:
        """Return the result of the operation `name`, one of `SHORTCUT_OPERATIONS`, on `read`."""

        def build_first(this: ocl.AttributeRead) -> Expression:
            first = _redirect_read(this, self.items[0])
            return ocl.If(self._build_has_item(this, 1), first, NULL, type=first.type)

        match name:
            case "->size":
                return _redirect_read(read, self.size)
            case "->isEmpty":
                return build_standard_call("<", _redirect_read(read, self.size), build_integer(1))
            case "->notEmpty":
                return self._build_has_item(read, 1)
        return _bind_source(read, build_first)

    def lower_write(self, write: soil.SetAttribute) -> soil.Statement:
        """Return the statements that check the new collection, and store its size and items."""
        attribute, location, capacity = self.attribute, write.location, len(self.items)
        value = ocl.Variable(f"$new {attribute.name}", type=self.type)
        items = value if self.type.is_ordered else ocl.Variable("$items", type=self._sequence_type)
        size = ocl.Variable("$size", type=INTEGER)
        target = ocl.Variable("$target", type=write.source.type)
        element = ocl.Variable("$item", type=self.type.element)
        overflow = (
            f"`{attribute}` would have more than {capacity} items. "
            "Prevent that with a precondition, or increase its @Capacity"
        )
        statements: list[soil.Statement] = [
            soil.Assign(value, write.value),
            soil.Assign(target, write.source),
        ]
        if items is not value:
            as_sequence = build_standard_call("->asSequence", value, type=items.type)
            statements.append(soil.Assign(items, as_sequence))
        statements += [
            soil.Assign(size, build_size(items)),
            soil.Require(build_is_defined(size), f"{attribute} would be undefined"),
            soil.Require(
                build_for_all(items, element, build_is_defined(element)),
                f"{attribute} would have an undefined item",
            ),
            soil.Branch(
                build_standard_call(">", size, build_integer(capacity)),
                soil.Fault(overflow, location=location),
            ),
            soil.SetAttribute(target, self.size, size),
        ]
        for position, item in enumerate(self.items, 1):
            is_used = build_standard_call(">=", size, build_integer(position))
            used = build_at(items, build_integer(position))
            stored = ocl.If(is_used, used, build_read(target, self.padding), type=item.type)
            statements.append(soil.SetAttribute(target, item, stored))
        located = tuple(replace(statement, location=location) for statement in statements)
        declared = tuple(dict.fromkeys((value, target, items, size)))
        return soil.Block(located, declared, location=location)

    def build_condition(self, paddings: dict[Object, Value]) -> soil.Require:
        """Build the condition that the keys of `paddings` store their collections canonically.

        Every write establishes it, but a state that a user supplies may not. This also assigns
        each object's `padding`.
        """
        for obj, padding in paddings.items():
            obj.values[self.padding] = padding
        owner = ocl.Variable("self", type=self.attribute.owner)
        read = ocl.AttributeRead(owner, self.attribute, type=self.type)
        tests: list[Expression] = []
        for position, item in enumerate(self.items, 1):
            value = build_read(owner, item)
            is_padded = build_standard_call("=", value, build_read(owner, self.padding))
            is_used = self._build_has_item(read, position)
            tests.append(ocl.If(is_used, build_is_defined(value), is_padded, type=BOOLEAN))
        if self.type.kind != "Sequence":
            collection, stored = self.lower_read(read), self._build_sequence(read)
            canonical = build_standard_call("->asSequence", collection, type=stored.type)
            tests.append(build_standard_call("=", canonical, stored))
        owners = build_constant_set(paddings, self.attribute.owner)
        reason = f"the items of {self.attribute} do not fit its size and kind"
        return soil.Require(build_for_all(owners, owner, build_and(tests)), reason)

    def _build_has_item(self, read: ocl.AttributeRead, position: int) -> Expression:
        return build_standard_call(">=", _redirect_read(read, self.size), build_integer(position))

    def _build_sequence(self, read: ocl.AttributeRead) -> Expression:
        """Build the sequence of the used items, which is undefined if the source of `read` is."""
        type_, size = self._sequence_type, _redirect_read(read, self.size)
        reads = tuple(_redirect_read(read, item) for item in self.items)
        items = ocl.CollectionLiteral(reads, type=type_, location=read.location)
        used = build_standard_call("->subSequence", items, build_integer(1), size, type=type_)
        empty = ocl.CollectionLiteral((), type=type_)
        return ocl.If(self._build_has_item(read, 1), used, empty, type=type_)


def _check_attribute(attribute: Attribute) -> CollectionType:
    """Return the type of `attribute`, or raise InvalidModel if it cannot have a `@Capacity`."""
    type_, marks = attribute.type, attribute.marks
    location = marks["Capacity"].location
    if not isinstance(type_, CollectionType) or type_.kind == "Collection" or attribute.derivation:
        message = f"@Capacity needs a stored Sequence, OrderedSet, Set or Bag, not `{attribute}`"
        raise InvalidModel.from_message(location, message)
    element = type_.element
    is_number = element in (INTEGER, REAL)
    is_object = isinstance(element, Class) and element.kind != "dataType"
    if not (is_number or is_object or element is BOOLEAN or isinstance(element, Enumeration)):
        message = f"@Capacity cannot store items of the type {element}"
        hint = "Use numbers, Booleans, the literals of an enumeration, or objects."
        raise InvalidModel.from_message(location, message, hint)
    for name in sorted(marks.keys() & {"Input", "Parameter", "Reconfigurable"}):
        message = f"`{attribute}` has a @Capacity, so only operations can set it, not @{name}"
        raise InvalidModel.from_message(marks[name].location, message)
    if mark := marks.get("Range"):
        if not is_number or mark.values.keys() & {"values", "nullable"}:
            message = "beside @Capacity, @Range can only bound items that are numbers"
            raise InvalidModel.from_message(mark.location, message)
        edge = read_keyword(mark, "edge", ("block", "clip", "fail"))
        if type_.is_unique and edge in ("clip", "fail"):
            message = f'`edge="{edge}"` could make two items of a {type_.kind} equal'
            raise InvalidModel.from_message(mark.location, message, 'Use `edge="block"`.')
    return type_


def _read_capacity(mark: Mark, graph: ObjectGraph) -> int:
    if "size" not in mark.values:
        hint = 'Write @Capacity(size="4").'
        raise InvalidModel.from_message(mark.location, "@Capacity needs a size", hint)
    diagnostics = Diagnostics()
    tree = read_expression(mark, "size", NameScope(graph.model), INTEGER, diagnostics)
    diagnostics.raise_errors()
    size = tree and evaluate_closed(tree, graph)
    if not isinstance(size, int) or not 1 <= size <= MAX_CAPACITY:
        message = f"`size` must be a number from 1 to {MAX_CAPACITY}"
        raise InvalidModel.from_message(mark.values["size"].location, message)
    return size


def _redirect_read(read: ocl.AttributeRead, attribute: Attribute) -> Expression:
    """Return `read` for another `attribute`, with the same source and `@pre`."""
    return replace(read, attribute=attribute, type=attribute.type)


def _bind_source(
    read: ocl.AttributeRead, build_body: Callable[[ocl.AttributeRead], Expression]
) -> Expression:
    """Apply `build_body` to a form of `read` whose source is evaluated only once."""
    if isinstance(read.source, ocl.Variable):
        return build_body(read)
    owner = ocl.Variable("$owner", type=read.source.type)
    body = build_body(replace(read, source=owner))
    return ocl.Let(owner, read.source, body, type=body.type, location=read.location)
