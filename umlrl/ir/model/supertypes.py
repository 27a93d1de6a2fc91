"""Find the most specific common supertype of OCL types."""

from collections.abc import Iterable

from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.types import ANY, VOID, CollectionType, TupleType, Type


def find_common_type(left: Type, right: Type) -> Type | None:
    """Return the most specific supertype of both, or None for a collection and a scalar."""
    if left.conforms_to(right):
        return right if left != right else left
    if right.conforms_to(left):
        return left
    match left, right:
        case CollectionType(), CollectionType():
            element = find_common_type(left.element, right.element)
            kind = left.kind if left.kind == right.kind else "Collection"
            return element and CollectionType(kind, element)
        case (CollectionType(), _) | (_, CollectionType()):
            return None
        case Class(), _:
            return next(filter(right.conforms_to, reversed(left.get_linearization())), ANY)
        case TupleType(), TupleType() if dict(left.parts).keys() == dict(right.parts).keys():
            others = dict(right.parts)
            parts = [(name, find_common_type(part, others[name])) for name, part in left.parts]
            if all(part for _, part in parts):
                return TupleType(tuple((name, part) for name, part in parts if part))
    return ANY


def find_common_type_of(types: Iterable[Type]) -> Type | None:
    """Return the most specific supertype of all `types`, which is `OclVoid` if there are none."""
    common: Type | None = VOID
    for type_ in types:
        common = common and find_common_type(common, type_)
    return common
