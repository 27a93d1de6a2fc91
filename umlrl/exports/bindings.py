"""Map the variables of an MDP to the attributes and links of an object graph."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from umlrl.analysis.capacities import CollectionStorage
from umlrl.analysis.encodings import FLAG_SUFFIX, ValueSet
from umlrl.analysis.links import get_stored_end
from umlrl.analysis.spec import MdpSpec
from umlrl.frontend.instances import LoadedInstance
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Object, make_collection
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Attribute,
    Enumeration,
    EnumLiteral,
)
from umlrl.pipeline.artifacts import Build
from umlrl.runtime.core.collections import get_item_name, get_size_name
from umlrl.runtime.core.variables import Value


@dataclass(frozen=True)
class VariableLocation:
    """The feature of an object that stores a variable or a parameter."""

    owner: Object
    feature: Attribute | AssociationEnd
    is_rank: bool = False
    """Whether the variable is the owner's position in the ordered list at its link's other end."""
    is_existence: bool = False
    is_definedness: bool = False
    """Whether the variable is the flag for the nullable `feature` being defined."""
    value_set: ValueSet | None = None
    collection: CollectionStorage | None = None
    item_position: int = 0
    """The position in `collection` of the item that the variable stores, or 0 for its size."""


@dataclass(frozen=True)
class AttributeChange:
    """An assignment to an attribute of an object."""

    owner: Object
    attribute: Attribute
    value: Any


@dataclass(frozen=True)
class LinkChange:
    """The insertion or the deletion of a link."""

    association: Association
    participants: tuple[Object, ...]
    is_insertion: bool


type GraphEdit = AttributeChange | LinkChange


def locate_variables(spec: MdpSpec) -> dict[str, VariableLocation]:
    """Return the location of each variable and parameter of `spec`, by name."""
    locations, encodings = {}, spec.objects.pools.encodings
    declarations = {flag: attribute for attribute, flag in encodings.flags.items()}
    for attribute in encodings.value_sets:
        declarations = dict.fromkeys(encodings.get_storage(attribute), attribute) | declarations
    collection_parts: dict[object, tuple[CollectionStorage, int]] = {
        part: (collection, position)
        for collection in encodings.collections.values()
        for position, part in enumerate((collection.size, *collection.items))
    }
    for stored, column in spec.layout.columns.items():
        feature = get_stored_end(stored) if isinstance(stored, Association) else stored
        for part in filter(None, (column, column.ranks)):
            for owner in part.domains:
                is_flag = feature is spec.objects.pools.flags.get(owner.cls)
                location = VariableLocation(owner, feature, part is column.ranks, is_flag)
                if isinstance(feature, Attribute) and (declared := declarations.get(feature)):
                    value_set = encodings.value_sets.get(declared)
                    location = VariableLocation(
                        owner, declared, is_definedness=not value_set, value_set=value_set
                    )
                elif feature in collection_parts:
                    collection, position = collection_parts[feature]
                    location = VariableLocation(
                        owner, collection.attribute, collection=collection, item_position=position
                    )
                locations[f"{owner.name}.{part.name}"] = location
    return locations


def reload_instance(build: Build) -> LoadedInstance:
    """Load the instance again, since analysis has assigned the values that it leaves undefined."""
    instance = build.source.load_instance(build.get_compilation().spec.model, Diagnostics())
    assert instance
    return instance


def find_missing_initial_values(build: Build) -> dict[Attribute, Any]:
    """Return the attributes that the instance leaves undefined and that one `init` would define."""
    spec, originals = build.get_compilation().spec, reload_instance(build).graph.objects_by_name
    initial_values = {}
    for attribute in (attribute for cls in spec.model.classes for attribute in cls.attributes):
        if attribute in spec.layout.columns and not spec.objects.pools.is_pooled(attribute.owner):
            values = {
                obj.values.get(attribute)
                for obj in spec.objects.get_instances(attribute.owner)
                if originals[obj.name].values.get(attribute) is None
            }
            if len(values) == 1 and None not in values and not attribute.initial:
                initial_values[attribute] = values.pop()
    return initial_values


class GraphBinding:
    """Reads and changes the variables of `spec` in a `graph` that starts as its instance."""

    def __init__(self, spec: MdpSpec, graph: ObjectGraph) -> None:
        self.graph, self.locations = graph, locate_variables(spec)
        self._spares = spec.objects.pools.spares
        self.objects = dict(graph.objects_by_name)
        """The graph's objects, by the names that states have for them."""
        self._names = {obj: name for name, obj in self.objects.items()}
        self._order = {obj.name: index for index, obj in enumerate(spec.objects.all)}

    def synchronize_objects(self, values: Mapping[str, Value]) -> None:
        """Drop the destroyed objects, and map new ones to the pool slots that `values` occupies."""
        graph, locations = self.graph, self.locations.items()
        self.objects = {name: obj for name, obj in self.objects.items() if graph.has_object(obj)}
        occupied = {flag.owner for name, flag in locations if flag.is_existence and values[name]}
        slots = [obj for obj in self._spares if obj in occupied and obj.name not in self.objects]
        for obj in [obj for obj in graph.objects if obj not in self._names]:
            if slot := next((slot for slot in slots if slot.cls is obj.cls), None):
                slots.remove(slot)
                self.objects[slot.name], self._names[obj] = obj, slot.name

    def has_value(self, name: str) -> bool:
        """Return whether the variable `name` has a value, which needs its owner to exist."""
        return self.locations[name].is_existence or self.locations[name].owner.name in self.objects

    def read_variable(self, name: str) -> Value:
        """Return the value of the variable `name` in the graph."""
        location = self.locations[name]
        if location.is_existence:
            return location.owner.name in self.objects
        owner, feature = self.objects[location.owner.name], location.feature
        if isinstance(feature, Attribute):
            value: Any = owner.values.get(feature)
            if location.is_definedness:
                return value is not None
            if location.collection and value is not None:
                value = self._read_collection_part(location, list(value.items))
            elif location.value_set and value is not None:
                value = location.value_set.literals.get(value, value)
            elif value is None and f"{name}{FLAG_SUFFIX}" in self.locations:
                value = location.owner.values[feature]
            if isinstance(value, EnumLiteral):
                return value.name
            state_value: Value = self._names.get(value, value)
            return state_value
        linked = self.graph.get_linked_objects(owner, feature)
        if location.is_rank:
            siblings = self.graph.get_linked_objects(linked[0], feature.opposite) if linked else []
            return siblings.index(owner) + 1 if siblings else 0
        names = [self._names[obj] for obj in linked]
        if not feature.ordered:
            names.sort(key=self._order.__getitem__)
        return next(iter(names), None) if feature.multiplicity.is_to_one else names

    def list_edits(self, values: Mapping[str, Value]) -> list[GraphEdit]:
        """Return the edits that assign `values`, which has all positions of any ordered link."""
        edits: list[GraphEdit] = []
        names_by_end: dict[AssociationEnd, list[str]] = {}
        for name, value in values.items():
            location = self.locations[name]
            if location.is_existence or not self.has_value(name):
                continue
            if isinstance(location.feature, AssociationEnd):
                names_by_end.setdefault(location.feature, []).append(name)
            elif self.read_variable(name) != value and values.get(f"{name}{FLAG_SUFFIX}", True):
                if location.is_definedness:
                    new_value = values[name.removesuffix(FLAG_SUFFIX)] if value else None
                elif location.collection:
                    new_value = self._decode_collection(location.collection, location.owner, values)
                elif location.value_set:
                    new_value = location.value_set.decode(value)
                else:
                    new_value = self._decode_value(location.feature, value)
                owner = self.objects[location.owner.name]
                edits.append(AttributeChange(owner, location.feature, new_value))
        links: list[LinkChange] = []
        for end, names in names_by_end.items():
            links += self._list_link_changes(end, names, values)
        return [*dict.fromkeys(edits), *sorted(links, key=lambda change: change.is_insertion)]

    def apply_edits(self, edits: Iterable[GraphEdit]) -> None:
        """Apply `edits` to the graph in order."""
        graph = self.graph
        for edit in edits:
            if isinstance(edit, AttributeChange):
                graph.set_attribute(edit.owner, edit.attribute, edit.value)
            elif edit.is_insertion:
                graph.add_link(edit.association, edit.participants)
            elif link := graph.find_link(edit.association, edit.participants, ()):
                graph.remove_link(link)

    def _read_collection_part(self, location: VariableLocation, items: list[Any]) -> Any:
        """Return the size of `items`, or the one at the position of `location`, or the padding."""
        collection, position = location.collection, location.item_position
        assert collection
        if not position:
            return len(items)
        if position > len(items):
            return location.owner.values[collection.padding]
        if not collection.type.is_ordered and isinstance(items[0], Object):
            # In a pool, the interpreter orders objects by creation, and a state by slot.
            items.sort(key=lambda obj: self._order[self._names[obj]])
        return items[position - 1]

    def _decode_collection(
        self, collection: CollectionStorage, owner: Object, values: Mapping[str, Any]
    ) -> Any:
        """Return the collection of `owner` in `values`, with what they omit as in the graph."""

        def get_value(name: str) -> Any:
            return values[name] if name in values else self.read_variable(name)

        name = f"{owner.name}.{collection.attribute.name}"
        positions = range(1, (get_value(get_size_name(name)) or 0) + 1)
        items = (get_value(get_item_name(name, position)) for position in positions)
        decoded = (self._decode_value(collection.items[0], item) for item in items)
        return make_collection(collection.type.kind, decoded)

    def _decode_value(self, attribute: Attribute, value: Value) -> Any:
        if not isinstance(value, str):
            return value
        if isinstance(attribute.type, Enumeration):
            return next(literal for literal in attribute.type.literals if literal.name == value)
        return self.objects[value]

    def _list_link_changes(
        self, end: AssociationEnd, names: list[str], values: Mapping[str, Any]
    ) -> Iterator[LinkChange]:
        graph = self.graph
        targets: dict[Object, list[Object]] = {}
        ranks: dict[Object, int] = {}
        for name in names:
            location, value = self.locations[name], values[name]
            owner = self.objects[location.owner.name]
            if location.is_rank:
                ranks[owner] = value
            else:
                linked = value if isinstance(value, list) else [] if value is None else [value]
                targets[owner] = [self.objects[target] for target in linked]
        if not ranks:
            for owner, linked in targets.items():
                yield from self._diff_links(owner, end, linked)
            return
        candidates = graph.get_instances(end.participant)
        sources: dict[Object, list[Object]] = {target: [] for target in candidates}
        for owner in sorted(ranks, key=ranks.__getitem__):
            for target in targets.get(owner, graph.get_linked_objects(owner, end)):
                sources[target].append(owner)
        for target, linked in sources.items():
            yield from self._diff_links(target, end.opposite, linked)

    def _diff_links(
        self, source: Object, end: AssociationEnd, expected: list[Object]
    ) -> Iterator[LinkChange]:
        current = self.graph.get_linked_objects(source, end)
        retained = [obj for obj in expected if obj in current]
        if end.ordered:
            # A link can only be added at the end, so only a prefix that is already in order stays.
            remaining = iter(current)
            retained = list(takewhile(lambda obj: obj in remaining, expected))
        for objects, is_insertion in ((current, False), (expected, True)):
            for obj in objects:
                if obj not in retained:
                    pair = (source, obj) if end.index else (obj, source)
                    yield LinkChange(end.association, pair, is_insertion)
