"""Define OCL's types and their conformance. Classes and enumerations are in `metamodel`."""

from dataclasses import dataclass
from typing import Literal, get_args

CollectionKind = Literal["Collection", "Set", "Bag", "Sequence", "OrderedSet"]
COLLECTION_KINDS: tuple[CollectionKind, ...] = get_args(CollectionKind)


class Type:
    """Represent the type of an expression, a feature or a parameter."""

    def conforms_to(self, other: Type) -> bool:
        """Return whether a value of this type is valid where `other` is expected."""
        return self == other or other is ANY


@dataclass(frozen=True, eq=False)
class PrimitiveType(Type):
    """Represent a predefined scalar type. Each has one instance, which compares by identity."""

    name: str

    def __str__(self) -> str:
        return self.name

    def conforms_to(self, other: Type) -> bool:
        """Return whether `other` is a supertype. `OclVoid` conforms to every type."""
        if self is VOID or super().conforms_to(other):
            return True
        return other in _NUMERIC_SUPERTYPES.get(self, ())


ANY = PrimitiveType("OclAny")
VOID = PrimitiveType("OclVoid")
BOOLEAN = PrimitiveType("Boolean")
INTEGER = PrimitiveType("Integer")
REAL = PrimitiveType("Real")
STRING = PrimitiveType("String")
UNLIMITED_NATURAL = PrimitiveType("UnlimitedNatural")

_NUMERIC_SUPERTYPES = {INTEGER: (REAL,), UNLIMITED_NATURAL: (INTEGER, REAL)}


@dataclass(frozen=True)
class CollectionType(Type):
    """Represent a collection type, such as `Set(Integer)`."""

    kind: CollectionKind
    element: Type

    def __str__(self) -> str:
        return f"{self.kind}({self.element})"

    @property
    def is_ordered(self) -> bool:
        """Whether it is a Sequence or an OrderedSet."""
        return self.kind in ("Sequence", "OrderedSet")

    @property
    def is_unique(self) -> bool:
        """Whether it is a Set or an OrderedSet."""
        return self.kind in ("Set", "OrderedSet")

    def conforms_to(self, other: Type) -> bool:
        """Return whether `other` has this kind or is a Collection, and the elements conform."""
        return (
            isinstance(other, CollectionType)
            and other.kind in (self.kind, "Collection")
            and self.element.conforms_to(other.element)
        )


def get_element_type(type_: Type) -> Type:
    """Return the element type of a collection type, or any other `type_` itself."""
    return type_.element if isinstance(type_, CollectionType) else type_


@dataclass(frozen=True)
class TupleType(Type):
    """Represent a tuple type, such as `Tuple(a:Integer,b:Real)`."""

    parts: tuple[tuple[str, Type], ...]
    """The names and types in source order, which equality ignores."""

    def __str__(self) -> str:
        return f"Tuple({','.join(f'{name}:{part}' for name, part in self.parts)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TupleType) and dict(self.parts) == dict(other.parts)

    def __hash__(self) -> int:
        return hash(frozenset(self.parts))

    def conforms_to(self, other: Type) -> bool:
        """Return whether `other` is `OclAny`, or has the same part names and the parts conform."""
        if not isinstance(other, TupleType):
            return other is ANY
        own_parts, other_parts = dict(self.parts), dict(other.parts)
        return own_parts.keys() == other_parts.keys() and all(
            own_parts[name].conforms_to(other_parts[name]) for name in own_parts
        )
