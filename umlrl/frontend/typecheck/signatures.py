"""Define the signatures of OCL's standard library."""

from collections.abc import Callable, Sequence

from umlrl.frontend.typecheck.symbols import UnresolvedType
from umlrl.ir.model.metamodel import Class, Enumeration
from umlrl.ir.model.supertypes import find_common_type
from umlrl.ir.model.types import (
    BOOLEAN,
    COLLECTION_KINDS,
    INTEGER,
    REAL,
    STRING,
    UNLIMITED_NATURAL,
    VOID,
    CollectionKind,
    CollectionType,
    TupleType,
    Type,
    get_element_type,
)

OPERATION_SYNONYMS = {
    "isUndefined": "oclIsUndefined",
    "oclIsInvalid": "oclIsUndefined",
    "toUpper": "toUpperCase",
    "toLower": "toLowerCase",
    "power": "pow",
    "ln": "log",
}

_STRING_SEQUENCE = CollectionType("Sequence", STRING)

# Rows of names, operand types and result type. The first matching row applies.
_SCALAR_SIGNATURES: list[tuple[str, tuple[Type, ...], Type]] = [
    ("+ - * div mod min max", (INTEGER, INTEGER), INTEGER),
    ("+ - * / pow min max", (REAL, REAL), REAL),
    ("negate abs", (INTEGER,), INTEGER),
    ("negate abs sqrt sin cos tan asin acos atan exp log", (REAL,), REAL),
    ("floor ceil round", (REAL,), INTEGER),
    ("< <= > >=", (REAL, REAL), BOOLEAN),
    ("< <= > >= equalsIgnoreCase startsWith endsWith matches", (STRING, STRING), BOOLEAN),
    ("and or xor implies", (BOOLEAN, BOOLEAN), BOOLEAN),
    ("not", (BOOLEAN,), BOOLEAN),
    ("+ concat", (STRING, STRING), STRING),
    ("size toInteger", (STRING,), INTEGER),
    ("toReal", (STRING,), REAL),
    ("toBoolean", (STRING,), BOOLEAN),
    ("toUpperCase toLowerCase toString trim", (STRING,), STRING),
    ("toString", (REAL,), STRING),
    ("toString", (BOOLEAN,), STRING),
    ("substring", (STRING, INTEGER, INTEGER), STRING),
    ("at", (STRING, INTEGER), STRING),
    ("indexOf lastIndexOf", (STRING, STRING), INTEGER),
    ("substituteAll", (STRING, STRING, STRING), STRING),
    ("characters", (STRING,), _STRING_SEQUENCE),
    ("split", (STRING, STRING), _STRING_SEQUENCE),
]
_OVERLOADS: dict[str, list[tuple[tuple[Type, ...], Type]]] = {}
for _names, _operands, _result in _SCALAR_SIGNATURES:
    for _name in _names.split():
        _OVERLOADS.setdefault(_name, []).append((_operands, _result))

PREDICATE_ITERATORS = ("select", "reject", "any", "one", "forAll", "exists")
_MAPPING_ITERATORS = ("collect", "collectNested", "isUnique", "sortedBy", "closure")
ITERATORS = (*PREDICATE_ITERATORS, *_MAPPING_ITERATORS, "iterate")
UNIVERSAL_OPERATIONS = ("oclIsUndefined", "isDefined", "oclIsNew", "oclAsSet")


def is_assignable(actual: Type, expected: Type) -> bool:
    """Return whether a value of type `actual` may be stored where `expected` is declared."""
    if actual.conforms_to(expected) or isinstance(expected, UnresolvedType):
        return True
    return (actual is INTEGER and expected is UNLIMITED_NATURAL) or is_unresolved(actual)


def is_unresolved(type_: Type) -> bool:
    """Return whether `type_` depends on a name that was already reported as unknown."""
    if isinstance(type_, CollectionType):
        return is_unresolved(type_.element)
    return isinstance(type_, Class) and UnresolvedType in map(type, type_.get_linearization())


def list_scalar_operations(source: Type) -> list[str]:
    """Return the names of the library operations on a single value of type `source`."""
    names = [
        name
        for name, overloads in _OVERLOADS.items()
        if name != "negate" and any(source.conforms_to(operands[0]) for operands, _ in overloads)
    ]
    names += ["useToId"] if _is_object(source) else []
    names += UNIVERSAL_OPERATIONS
    return [*names, "toString"] if isinstance(source, Enumeration) else names


def _is_object(type_: Type) -> bool:
    return isinstance(type_, Class) and type_.kind != "dataType"


def infer_scalar_result(name: str, operands: Sequence[Type]) -> Type | None:
    """Return the result type of a scalar operation, or None if no overload takes `operands`."""
    match name, operands:
        case "=" | "<>", (left, right):
            return find_common_type(left, right) and BOOLEAN
        case "oclIsUndefined" | "isDefined" | "oclIsNew", (_,):
            return BOOLEAN
        case "oclAsSet", (source,):
            return CollectionType("Set", source)
        case "toString", (Enumeration(),):
            return STRING
        case "useToId", (source,) if _is_object(source):
            return STRING
    for declared, result in _OVERLOADS.get(name, ()):
        if len(declared) == len(operands) and all(
            map(is_assignable, operands, declared, strict=True)
        ):
            return result
    return None


def format_scalar_signatures(name: str, source: Type) -> list[str]:
    """Return the overloads of `name` on a value of type `source`, formatted for a hint."""
    return [
        f"`{name}({', '.join(map(str, operands[1:]))})`"
        for operands, _ in _OVERLOADS.get(name, ())
        if source.conforms_to(operands[0])
    ]


def _widen_element(
    source: CollectionType, element: Type, kind: CollectionKind | None = None
) -> Type | None:
    common = find_common_type(source.element, element)
    return common and CollectionType(kind or source.kind, common)


def _infer_union(source: CollectionType, other: CollectionType) -> Type | None:
    if source.kind == other.kind:
        return _widen_element(source, other.element)
    is_mixed = {source.kind, other.kind} == {"Set", "Bag"}
    return _widen_element(source, other.element, "Bag") if is_mixed else None


def _infer_intersection(source: CollectionType, other: CollectionType) -> Type | None:
    kind: CollectionKind = "Set" if other.is_unique and not source.is_ordered else source.kind
    return _widen_element(source, other.element, kind)


def _make_element_test_rule(result: Type) -> Callable[[CollectionType, Type], Type | None]:
    return lambda source, element: find_common_type(source.element, element) and result


def _infer_containment(source: CollectionType, other: CollectionType) -> Type | None:
    return find_common_type(source.element, other.element) and BOOLEAN


def _infer_difference(source: CollectionType, other: CollectionType) -> Type | None:
    return _widen_element(source, other.element)


def _infer_extremum(source: CollectionType) -> Type | None:
    return source.element if source.element.conforms_to(REAL) else None


def _make_conversion_rule(kind: CollectionKind) -> Callable[[CollectionType], Type]:
    return lambda source: CollectionType(kind, source.element)


def _infer_flatten(source: CollectionType) -> Type:
    return CollectionType(source.kind, get_element_type(source.element))


def _infer_product(source: CollectionType, other: CollectionType) -> Type:
    return CollectionType("Set", TupleType((("first", source.element), ("second", other.element))))


_ALL_KINDS = COLLECTION_KINDS
_ORDERED_KINDS = ("Sequence", "OrderedSet")
_UNIQUE_KINDS = ("Set", "OrderedSet")

# Rows of names, collection kinds, argument roles, and the rule that infers the result type.
type _Signature = tuple[str, tuple[str, ...], tuple[str, ...], Callable[..., Type | None]]
_COLLECTION_SIGNATURES: list[_Signature] = [
    ("size", _ALL_KINDS, (), lambda _: INTEGER),
    ("isEmpty notEmpty", _ALL_KINDS, (), lambda _: BOOLEAN),
    ("includes excludes", _ALL_KINDS, ("element",), _make_element_test_rule(BOOLEAN)),
    ("count", _ALL_KINDS, ("element",), _make_element_test_rule(INTEGER)),
    ("includesAll excludesAll", _ALL_KINDS, ("collection",), _infer_containment),
    ("sum", _ALL_KINDS, (), lambda xs: None if xs.element is VOID else _infer_extremum(xs)),
    ("min max", _ALL_KINDS, (), _infer_extremum),
    ("single", _ALL_KINDS, (), lambda source: source.element),
    ("product", _ALL_KINDS, ("collection",), _infer_product),
    ("flatten", _ALL_KINDS, (), _infer_flatten),
    ("asSet", _ALL_KINDS, (), _make_conversion_rule("Set")),
    ("asBag", _ALL_KINDS, (), _make_conversion_rule("Bag")),
    ("asSequence", _ALL_KINDS, (), _make_conversion_rule("Sequence")),
    ("asOrderedSet", _ALL_KINDS, (), _make_conversion_rule("OrderedSet")),
    ("including excluding", _ALL_KINDS, ("element",), _widen_element),
    ("union", _ALL_KINDS, ("collection",), _infer_union),
    ("intersection", _ALL_KINDS, ("collection",), _infer_intersection),
    ("-", _UNIQUE_KINDS, ("collection",), _infer_difference),
    ("symmetricDifference", ("Set",), ("collection",), _infer_difference),
    ("first last", _ORDERED_KINDS, (), lambda source: source.element),
    ("at", _ORDERED_KINDS, ("index",), lambda source, _: source.element),
    ("indexOf", _ORDERED_KINDS, ("element",), _make_element_test_rule(INTEGER)),
    ("append prepend", _ORDERED_KINDS, ("element",), _widen_element),
    (
        "insertAt",
        _ORDERED_KINDS,
        ("index", "element"),
        lambda xs, _, item: _widen_element(xs, item),
    ),
    ("reverse", _ORDERED_KINDS, (), lambda source: source),
    ("subSequence", ("Sequence",), ("index", "index"), lambda source, *_: source),
    ("subOrderedSet", ("OrderedSet",), ("index", "index"), lambda source, *_: source),
]
COLLECTION_OPERATIONS = {name: row[1:] for row in _COLLECTION_SIGNATURES for name in row[0].split()}


def infer_collection_result(
    name: str, source: CollectionType, arguments: Sequence[Type]
) -> Type | None:
    """Return the result type of `source->name(arguments)`, or None if the call is ill-typed."""
    kinds, roles, infer_result = COLLECTION_OPERATIONS[name]
    if source.kind not in kinds or len(roles) != len(arguments):
        return None
    operands: list[Type] = []
    for role, argument in zip(roles, arguments, strict=True):
        if role == "collection" and argument is VOID:
            argument = source
        if role == "collection" and not isinstance(argument, CollectionType):
            return None
        if role == "index" and not argument.conforms_to(INTEGER):
            return None
        operands.append(argument)
    return infer_result(source, *operands)
