"""Define OCL's runtime values, with their ordering and their dynamic types.

Besides the classes here, a value is None, a bool, an int, a float, a str or an `EnumLiteral`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from umlrl.ir.diagnostics import UNKNOWN_LOCATION, Diagnostic, SourceLocation
from umlrl.ir.model.limits import MAX_EXACT_INTEGER, MAX_NESTING, Unlimited
from umlrl.ir.model.metamodel import Association, Attribute, Class, EnumLiteral
from umlrl.ir.model.supertypes import find_common_type_of
from umlrl.ir.model.types import (
    ANY,
    BOOLEAN,
    INTEGER,
    REAL,
    STRING,
    UNLIMITED_NATURAL,
    VOID,
    CollectionKind,
    CollectionType,
    TupleType,
    Type,
)
from umlrl.runtime.storage.errors import ModelError

type Value = Any
"""An OCL value. Its static type is in the expression tree, and not known to Python."""
type SortKey = tuple[Value, ...]
type Qualifiers = tuple[tuple[Value, ...], ...]
"""The qualifier values of each end of a link, or empty if no end has any."""

MAX_VALUE_SIZE = 5_000_000
"""The maximum number of elements and characters in a value, including nested values."""

KIND_ORDER = ("Set", "Sequence", "Bag", "OrderedSet")


class EvaluationError(ModelError):
    """Signal that a statement or an expression failed. Its changes are rolled back."""

    def __init__(self, reason: str, location: SourceLocation = UNKNOWN_LOCATION) -> None:
        super().__init__(reason)
        self.reason = reason
        self.location = location
        self.context = ""
        """A hint that names the innermost active feature and its object."""

    def set_context(self, element: object, target: Value) -> None:
        """Record that the error occurred in `element` of `target`, unless a context is set."""
        if not self.context:
            subject = f" of `{target}`" if type(target) is Object else ""
            self.context = f"In `{element}`{subject}."

    def __str__(self) -> str:
        return str(Diagnostic("error", self.reason, self.location, self.context))


@dataclass(eq=False, slots=True)
class Object:
    """Represent an object, which compares by identity."""

    name: str
    cls: Class
    serial: int
    """A number that increases in creation order."""
    values: dict[Attribute, Value] = field(default_factory=dict)
    link: Link | None = None
    """The link that it represents, if its class is an association class."""

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, slots=True)
class Link:
    """Represent a link, with one participant for each end of its association."""

    association: Association
    participants: tuple[Object, ...]
    qualifiers: Qualifiers = ()
    serial: int = 0
    """A number that increases in creation order."""
    object: Object | None = None
    """The link object, if the association is an association class."""


class _CompositeValue:
    """Represent a value with components. It compares by sort key, so that `true` is not `1`."""

    __slots__ = ("_components", "_has_large_integer", "_sort_key", "depth", "size")

    def __init__(self, components: tuple[Value, ...]) -> None:
        self._sort_key: SortKey | None = None
        self._components = components
        self._has_large_integer: bool | None = None
        self.depth, self.size = 1, len(components) or 1
        if not SIZED_TYPES.isdisjoint(map(type, components)):
            self.depth += max(getattr(component, "depth", 0) for component in components)
            self.size = sum(map(get_size, components))
            if self.depth > MAX_NESTING:
                raise EvaluationError(
                    f"a value would be nested more than {MAX_NESTING} levels deep"
                )
        check_size(self.size)

    def _make_sort_key(self) -> SortKey:
        raise NotImplementedError

    @property
    def sort_key(self) -> SortKey:
        """The cached key that defines its order and equality."""
        if self._sort_key is None:
            self._sort_key = self._make_sort_key()
        return self._sort_key

    @property
    def has_large_integer(self) -> bool:
        """Whether it contains, at any depth, an `int` that a float may not hold exactly."""
        if self._has_large_integer is None:
            self._has_large_integer = any(
                abs(value) > MAX_EXACT_INTEGER
                if type(value) is int
                else isinstance(value, _CompositeValue) and value.has_large_integer
                for value in self._components
            )
        return self._has_large_integer

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, _CompositeValue) and self.sort_key == other.sort_key
        )

    def __hash__(self) -> int:
        return hash(self.sort_key)


class Collection(_CompositeValue):
    """Represent a collection of `items` as given. `make_collection` sorts and deduplicates."""

    __slots__ = ("_members", "items", "kind")

    def __init__(self, kind: CollectionKind, items: tuple[Value, ...]) -> None:
        super().__init__(items)
        self.kind = kind
        self.items = items
        self._members: frozenset[Value] | None = None

    def _make_sort_key(self) -> SortKey:
        keys = tuple(map(get_sort_key, self.items))
        return 7, len(keys), keys, KIND_ORDER.index(self.kind)

    def __contains__(self, value: Value) -> bool:
        if self._members is None:
            self._members = frozenset(map(get_hash_key, self.items))
        return get_hash_key(value) in self._members

    def __repr__(self) -> str:
        return f"{self.kind}{{{', '.join(map(repr, self.items))}}}"


class Record(_CompositeValue):
    """Represent a tuple, or a value of a data type."""

    __slots__ = ("names", "parts", "type")

    def __init__(
        self, type: TupleType | Class, parts: tuple[Value, ...], names: tuple[str, ...] = ()
    ) -> None:
        super().__init__(parts)
        self.type = type
        self.parts = parts
        self.names = names or get_part_names(type)

    def _make_sort_key(self) -> SortKey:
        names = tuple(sorted(self.names))
        owner = self.type.name if isinstance(self.type, Class) else ""
        return 6, names, tuple(get_sort_key(self[name]) for name in names), owner

    def __getitem__(self, name: str) -> Value:
        return self.parts[self.names.index(name)]

    def __repr__(self) -> str:
        return f"Record({dict(zip(self.names, self.parts, strict=True))})"


def get_part_names(type_: TupleType | Class) -> tuple[str, ...]:
    """Return the part names of a tuple type or a data type, in the order of `Record.parts`."""
    return tuple(type_.get_all_attributes() if isinstance(type_, Class) else dict(type_.parts))


def get_sort_key(value: Value) -> SortKey:
    """Return the key that determines the iteration order of Sets and Bags."""
    kind = type(value)
    if kind is Object:
        return 5, value.serial
    if kind is bool:
        return 3, value
    if isinstance(value, int | float):
        return 2, value
    if kind is str:
        return 1, value
    if kind is EnumLiteral:
        return 4, value.enumeration.name, value.index
    return (0,) if value is None else value.sort_key


def get_hash_key(value: Value) -> Value:
    """Return a key for `value` in Python sets and dicts, in which True differs from 1."""
    return (value,) if type(value) is bool else value


get_serial = attrgetter("serial")
_NUMBER_TYPES = {int, float, Unlimited}
SIZED_TYPES = {str, Collection, Record}


def make_collection(kind: CollectionKind, values: Iterable[Value]) -> Collection:
    """Return a collection of `values`, deduplicated and sorted as `kind` requires.

    Raises:
        EvaluationError: If it would exceed `MAX_VALUE_SIZE` or `MAX_NESTING`.
    """
    items = tuple(values)
    check_size(len(items))
    if kind == "Sequence" or len(items) < 2:
        return Collection(kind, items)
    types = set(map(type, items))
    if kind != "Bag":
        if bool in types:
            items = tuple({get_hash_key(item): item for item in items}.values())
        else:
            items = tuple(dict.fromkeys(items))
    if kind == "OrderedSet":
        return Collection(kind, items)
    if types <= _NUMBER_TYPES:
        return Collection(kind, tuple(sorted(items)))
    key = get_serial if types == {Object} else get_sort_key
    return Collection(kind, tuple(sorted(items, key=key)))


def get_size(value: Value) -> int:
    """Return the number of elements and characters in `value`, at any depth."""
    if isinstance(value, _CompositeValue):
        return value.size
    return (len(value) or 1) if type(value) is str else 1


def check_size(size: int) -> None:
    """Raise `EvaluationError` if `size` exceeds `MAX_VALUE_SIZE`."""
    if size > MAX_VALUE_SIZE:
        raise EvaluationError(
            f"a collection or a string would have more than {MAX_VALUE_SIZE:,} elements"
        )


def get_defined_items(value: Value) -> tuple[Value, ...]:
    """Return the non-null items of a collection. A single value counts as one item."""
    values = value.items if type(value) is Collection else (value,)
    return tuple(item for item in values if item is not None)


_PRIMITIVE_TYPES: dict[type, Type] = {
    type(None): VOID,
    bool: BOOLEAN,
    int: INTEGER,
    float: REAL,
    str: STRING,
    Unlimited: UNLIMITED_NATURAL,
}


def get_dynamic_type(value: Value) -> Type:
    """Return the most specific type of `value`."""
    if isinstance(value, Object):
        return value.cls
    if isinstance(value, EnumLiteral):
        return value.enumeration
    if isinstance(value, Collection):
        element = find_common_type_of(dict.fromkeys(map(get_dynamic_type, value.items)))
        return CollectionType(value.kind, element or ANY)
    if isinstance(value, Record):
        return value.type
    return _PRIMITIVE_TYPES[type(value)]
