"""Object indices, by which generated code addresses columns and tables, and the storable types."""

from collections.abc import Container, Iterable
from typing import TypeGuard

from umlrl.analysis.pools import ObjectPools
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import Object, Value
from umlrl.ir.model.metamodel import Attribute, Class, Enumeration
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, Type

MAX_NEIGHBOR_COUNT = 4
"""A role with more objects than this gives no neighbors, since no single one is significant."""


class ObjectTable:
    """The objects of an instance and the spares of its pools, indexed per class hierarchy."""

    def __init__(self, graph: ObjectGraph, pools: ObjectPools) -> None:
        self.graph, self.model, self.pools = graph, graph.model, pools
        self.all = [*graph.objects, *pools.spares]
        self._roots: dict[Class, Class] = {}
        for cls in graph.model.classifiers:
            for parent in cls.parents:
                self._roots[self.get_hierarchy_root(cls)] = self.get_hierarchy_root(parent)
        self._members: dict[Class, list[Object]] = {}
        self.indices: dict[Object, int] = {}
        for obj in self.all:
            members = self._members.setdefault(self.get_hierarchy_root(obj.cls), [])
            self.indices[obj] = len(members)
            members.append(obj)
        self._instances: dict[Class, list[Object]] = {}

    def get_hierarchy_root(self, cls: Class) -> Class:
        """Return the representative of all classes that generalization connects to `cls`."""
        while (root := self._roots.get(cls, cls)) is not cls:
            cls = root
        return cls

    def get_hierarchy_objects(self, cls: Class) -> list[Object]:
        """Return the objects that share an index space with those of `cls`, by index."""
        return self._members.get(self.get_hierarchy_root(cls), [])

    def get_instances(self, cls: Class) -> list[Object]:
        """Return the objects of `cls` and its subclasses, in the order of creation."""
        if cls not in self._instances:
            objects = self.get_hierarchy_objects(cls)
            self._instances[cls] = [obj for obj in objects if obj.cls.conforms_to(cls)]
        return self._instances[cls]

    def get_direct_instances(self, cls: Class) -> list[Object]:
        """Return the objects of `cls`, without those of its subclasses."""
        return [obj for obj in self.get_instances(cls) if obj.cls is cls]

    def get_indices(self, objects: Iterable[Object]) -> list[int]:
        """Return the index of each of `objects`."""
        return [self.indices[obj] for obj in objects]

    def get_column_length(self, cls: Class) -> int:
        """Return the length of a column that has an entry for every instance of `cls`."""
        instances = self.get_instances(cls)
        return self.indices[instances[-1]] + 1 if instances else 0

    def list_initial_values(self, attribute: Attribute) -> list[Value]:
        """List the value of `attribute` in each object that has it, with None for null."""
        return [obj.values.get(attribute) for obj in self.get_instances(attribute.owner)]

    def find_neighbors(self, mutable: Container[object]) -> dict[str, dict[str, list[str]]]:
        """Map object names to role names to linked names, for the associations not in `mutable`."""
        neighbors: dict[str, dict[str, list[str]]] = {}
        for obj in self.graph.objects:
            for role, end in obj.cls.get_all_roles().items():
                if end.association not in mutable:
                    names = [other.name for other in self.graph.get_linked_objects(obj, end)]
                    if 0 < len(names) <= MAX_NEIGHBOR_COUNT:
                        neighbors.setdefault(obj.name, {})[role] = names
        return neighbors

    def is_stored(self, attribute: Attribute) -> bool:
        """Return whether `attribute` can be a variable, directly or through its encoding."""
        return is_stored_in_slot(attribute) or attribute in self.pools.encodings.value_sets

    def list_values(self, type_: Type) -> list[Value] | None:
        """List the values of `type_` in order, or return None if it is not finite."""
        if type_ is BOOLEAN:
            return [False, True]
        if isinstance(type_, Enumeration):
            return list(type_.literals)
        return list(self.get_instances(type_)) if is_class(type_) else None


def is_class(type_: Type) -> TypeGuard[Class]:
    """Return whether the values of `type_` are objects. Those of a data type are not."""
    return isinstance(type_, Class) and type_.kind != "dataType"


def fits_in_slot(type_: Type) -> bool:
    """Return whether one 64-bit slot can hold a value of `type_`."""
    return type_ in (BOOLEAN, INTEGER, REAL) or isinstance(type_, Enumeration) or is_class(type_)


def is_stored_in_slot(attribute: Attribute) -> bool:
    """Return whether `attribute` can be a variable without an encoding."""
    return not attribute.derivation and fits_in_slot(attribute.type)


def requires_value(attribute: Attribute) -> bool:
    """Return whether a variable for `attribute` cannot be null."""
    return not (attribute.optional or is_class(attribute.type))
