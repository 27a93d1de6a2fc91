"""Compute the model hash: a digest of what a specification means, however its source is written.

The specification is serialized as a graph, from its calls, checks and objects to everything that
they refer to. Elements and local variables are numbered in the order of first use, so only the
names that the plant exposes count: those of objects, variables, actions, literals and outputs.

A dataclass contributes every field that is not at its default. So a new field is covered, and
changes the hash only of the models that use it. The key of a field in the hash is its name, unless
`field(metadata={"hash_key": key})` or `_FIELD_KEYS` gives another key, or None to exclude it.

Stored files contain this hash. `tests/codegen/test_model_hash.py` pins it for some models, and pins
every node tag and field key, so that renaming a class or a field cannot change it unnoticed.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from typing import Any

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.dependencies import OclDefinition
from umlrl.analysis.outputs import Emit
from umlrl.analysis.spec import MdpSpec
from umlrl.interpreter.values import Collection, Object, Record
from umlrl.ir.lowering.variable_binding import get_bound_variables
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Attribute,
    Class,
    Enumeration,
    EnumLiteral,
    Invariant,
    Operation,
    Parameter,
    Vertex,
)
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import PrimitiveType
from umlrl.runtime.core.metadata import EstimatedQuery
from umlrl.runtime.core.variables import Domain, StateVariable
from umlrl.runtime.storage.cache import compute_digest

_FIELD_KEYS: dict[type, dict[str, str | None]] = {
    Node: {"location": None},
    soil.Require: {"reason": None, "label": None},
    soil.Fault: {"message": None},
    soil.Satisfy: {"reason": None},
    EstimatedQuery: {"name": None, "texts": None, "subject_count": "n_subjects"},
    StateVariable: {"slot": None},
    AssociationEnd: dict.fromkeys(
        ("name", "location", "marks", "association", "derivation_parameters")
    ),
}
"""Excluded are source locations, messages, and what `_SpecSerializer` writes in another form."""


@dataclass(frozen=True)
class _DispatchSite:
    """The callees of the operation `name` on an object of the static type `cls`."""

    cls: Class
    name: str
    is_query: bool


def compute_model_hash(spec: MdpSpec) -> str:
    """Return the model hash of `spec`, as 32 hexadecimal digits."""
    return compute_digest(*_SpecSerializer(spec).serialize_spec())


class _SpecSerializer:
    def __init__(self, spec: MdpSpec) -> None:
        self._spec = spec
        self._elements: list[object] = []
        self._references: dict[object, str] = {}
        self._domain_references: dict[int, str] = {}
        self._call_sites: dict[_DispatchSite, Any] = {}
        self._locals: dict[str, int] = {}
        self._bound_names: list[str] = []

    def serialize_spec(self) -> Iterator[str]:
        spec, objects = self._spec, self._spec.objects
        columns = spec.layout.columns
        regions = [region for machine in spec.model.machines for region in machine.iter_regions()]
        stored = [region for region in regions if region.literals and region.variable in columns]
        sections = (
            spec,
            [(obj.name, obj.cls, objects.graph.has_object(obj)) for obj in objects.all],
            objects.pools.sizes,
            [(feature, list(column.domains)) for feature, column in columns.items()],
            [(action.name, action.behavior) for action in spec.actions],
            list(map(self._get_query_dispatch, spec.reward_queries)),
            list(map(self._get_query_dispatch, spec.failure_queries)),
            [(region.variable, region.parent) for region in stored if region.parent],
            list(filter(objects.graph.get_link_tuples, spec.model.associations)),
        )
        yield from map(self._serialize, sections)
        # Describing an element appends those that it refers to, so cycles need no recursion.
        for element in self._elements:
            self._locals = {}
            yield self._serialize(self._describe_element(element))

    def _serialize(self, value: Any) -> str:
        match value:
            case Node():
                return self._serialize_node(value)
            case float() if value.is_integer():
                return repr(int(value))
            case None | int() | float() | str():
                return repr(value)
            case list() | tuple():
                return f"[{','.join(map(self._serialize, value))}]"
            case PrimitiveType() | Object():
                return repr(value.name)
            case Domain():
                # Variables share domains, and hashing one goes through all its names.
                if id(value) not in self._domain_references:
                    self._domain_references[id(value)] = self._get_reference(value)
                return self._domain_references[id(value)]
            case Class() | Enumeration() | Attribute() | Association() | Invariant():
                return self._get_reference(value)
            case Behavior() | OclDefinition() | _DispatchSite():
                return self._get_reference(value)
            case EnumLiteral():
                return self._serialize((value.enumeration, value.index))
            case Vertex():
                return self._serialize((value.region.variable, value.literal))
            case AssociationEnd():
                return self._serialize((value.association, value.index))
            case Operation():
                return self._serialize(self._get_query_dispatch(value))
            case Parameter():
                return self._serialize(value.type)
            case Ocl():
                return self._serialize(value.expression)
            case Collection():
                return self._serialize((value.kind, value.items))
            case Record():
                return self._serialize((value.type, value.parts))
            case Mapping():
                return self._serialize(list(value.items()))
        assert is_dataclass(value), f"the model hash does not cover {type(value).__name__}"
        return self._serialize(_list_fields(value))

    def _serialize_node(self, node: Node) -> str:
        content: object
        match node:
            case ocl.Variable():
                return f"{self._get_variable_number(node.name)}:{self._serialize(node.type)}"
            case ocl.Let() | ocl.Loop() | ocl.Iterate():
                return self._serialize_binder(node)
            case ocl.QueryCall():
                content = node.source, self._get_dispatch(node), node.arguments, node.at_pre
            case soil.Invocation():
                content = node.source, self._get_dispatch(node), node.arguments
            case Emit():
                content = node.source, node.operation.name
            case _:
                content = _list_fields(node)
        return type(node).__name__ + self._serialize(content)

    def _serialize_binder(self, node: ocl.Let | ocl.Loop | ocl.Iterate) -> str:
        variables, depth = get_bound_variables(node), len(self._bound_names)
        inner_keys = ("variable", "variables", "accumulator", "body")
        outer = self._serialize([pair for pair in _list_fields(node) if pair[0] not in inner_keys])
        self._bound_names += [variable.name for variable in variables]
        inner = self._serialize((variables, node.body))
        del self._bound_names[depth:]
        return type(node).__name__ + outer + inner

    def _get_variable_number(self, name: str) -> str:
        if name in self._bound_names:
            return f"^{self._bound_names[::-1].index(name)}"
        if name in ("self", "result"):
            return name
        return f"${self._locals.setdefault(name, len(self._locals))}"

    def _get_reference(self, element: object) -> str:
        if element not in self._references:
            self._references[element] = f"#{len(self._elements)}"
            self._elements.append(element)
        return self._references[element]

    def _get_dispatch(self, node: ocl.QueryCall | soil.Invocation) -> _DispatchSite:
        cls = node.source.type if isinstance(node.source.type, Class) else node.operation.owner
        dispatch = _DispatchSite(cls, node.operation.name, isinstance(node, ocl.QueryCall))
        self._call_sites.setdefault(dispatch, node)
        return dispatch

    def _get_query_dispatch(self, query: Operation) -> _DispatchSite:
        assert query.result is not None
        source = ocl.Variable("self", type=query.owner)
        return self._get_dispatch(ocl.QueryCall(source, query, (), type=query.result))

    def _describe_element(self, element: object) -> object:
        """Return everything in `element` that the behavior of the plant can depend on."""
        spec = self._spec
        match element:
            case Class(kind="dataType"):
                # A value may be of a subtype, which no object of the instance reveals.
                subtypes = [cls for cls in spec.model.classifiers if element in cls.parents]
                queries = [query for query in element.operations if isinstance(query.body, Ocl)]
                attributes = element.get_all_attributes()
                return element.name, element.parents, subtypes, attributes, queries
            case Class():
                return element.parents
            case Enumeration():
                return [literal.name for literal in element.literals]
            case Attribute(derivation=Ocl()):
                return element.owner, element.type, element.derivation
            case Attribute():
                owners = spec.objects.get_instances(element.owner)
                values = [owner.values.get(element) for owner in owners]
                return element.owner, element.type, element.optional, values
            case Association():
                return self._describe_association(element)
            case Invariant():
                return "Goal" in element.marks, element.existential
            case Behavior():
                return element.parameters, list(element.draws.values()), _list_fields(element)
            case OclDefinition():
                return element.parameters, element.body
            case _DispatchSite():
                graph = spec.call_graph
                get_callees = (
                    graph.get_definitions if element.is_query else graph.get_invoked_behaviors
                )
                groups = get_callees(self._call_sites[element]).items()
                return element.cls, [(callee, _list_classes(objects)) for callee, objects in groups]
        return _list_fields(element)

    def _describe_association(self, association: Association) -> object:
        graph, first = self._spec.objects.graph, association.ends[0]
        links = [
            link
            for participant in graph.get_instances(first.participant)
            for link in graph.get_links_at(participant, first)
        ]
        links.sort(key=lambda link: link.serial)
        ends = [
            (
                [ocl.Variable(name.name, type=name.type) for name in end.derivation_parameters],
                _list_fields(end),
            )
            for end in association.ends
        ]
        refinements = [
            other
            for other in self._spec.model.associations
            if any(
                general.association is association
                for end in other.ends
                for general in (*end.subsets, *end.redefines)
            )
        ]
        rows = [(link.participants, link.qualifiers, link.object) for link in links]
        return association.kind, ends, refinements, rows


def _list_classes(objects: Iterable[Object]) -> list[Class]:
    return list(dict.fromkeys(obj.cls for obj in objects))


def _list_fields(value: Any) -> list[tuple[str, object]]:
    """List the keys and values of the fields of the dataclass `value` that count for the hash."""
    return [
        (key, content)
        for key, name, default in get_hashed_fields(value.__class__)
        if (content := getattr(value, name)) != default
        and not (isinstance(content, list | dict) and not content)
    ]


@cache
def get_hashed_fields(cls: Any) -> list[tuple[str, str, object]]:
    """Return the key, name and default of each hashed field of the dataclass `cls`, by key."""
    keys = {field.name: field.metadata.get("hash_key", field.name) for field in fields(cls)}
    for base in cls.__mro__:
        keys |= _FIELD_KEYS.get(base, {})
    # Trees compare by identity, so a default that is a tree would depend on how it was built.
    return sorted(
        (key, field.name, MISSING if isinstance(field.default, Node) else field.default)
        for field in fields(cls)
        if (key := keys[field.name]) is not None
    )
