"""The call graph, and the features that a tree reads and writes through everything it calls."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Self

from umlrl.analysis.behaviors import Behavior, BehaviorTable
from umlrl.analysis.external import EXTERNAL_FEATURE, Allotment, Prediction
from umlrl.analysis.marks import list_parameters
from umlrl.analysis.objects import is_class
from umlrl.analysis.subtree_cache import SubtreeCache
from umlrl.analysis.tree_builders import declare_parameters
from umlrl.interpreter.values import Object
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import Association, AssociationEnd, Attribute, Class, Operation
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Node

type StoredFeature = Attribute | Association
"""A feature whose values are stored instead of derived."""


@dataclass(frozen=True)
class OclDefinition:
    """The OCL body of a query, a derived attribute or a derived association end."""

    element: Operation | Attribute | AssociationEnd
    cls: Class
    body: Ocl

    def __str__(self) -> str:
        return f"{self.cls.name}::{self.element.name}"

    @property
    def parameters(self) -> list[ocl.Variable]:
        """The parameters of a query, as variables."""
        return declare_parameters(self.element) if isinstance(self.element, Operation) else []


type Callee = OclDefinition | Behavior


class CallGraph:
    """The call graph of a model, restricted to the dispatch targets that its instance has.

    `query_bodies` replace the declared bodies of those queries. All results are cached by node.
    """

    def __init__(self, behaviors: BehaviorTable, query_bodies: Mapping[Operation, Ocl]) -> None:
        self.objects = behaviors.objects
        self._behaviors, self._query_bodies = behaviors, query_bodies
        self._direct_callees: dict[Node, list[Callee]] = {}
        self._transitive_callees: dict[Node, dict[Callee, None]] = {}
        self._callee_reads: dict[Callee, set[StoredFeature]] = {}
        self._writes: dict[Node, list[StoredFeature]] = {}
        self._invoked: dict[Node, dict[Behavior, list[Object]]] = {}
        self._definitions: dict[Node, dict[OclDefinition, list[Object]]] = {}
        self.get_reads = SubtreeCache(self.get_own_reads)
        """Return the features that a tree reads, directly or through its callees."""
        self.mutable_features: frozenset[StoredFeature] = frozenset()
        """The features that constant folding must not read; see `with_written_features`."""

    def with_written_features(self, written: set[StoredFeature]) -> Self:
        """Return a copy in which `written`, parameters and external values are mutable."""
        encodings = self.objects.pools.encodings
        attributes = (*encodings.value_sets, *encodings.collections)
        encoded = (a for a in attributes if not written.isdisjoint(encodings.get_storage(a)))
        parameters = list_parameters(self.objects.model)
        result = copy.copy(self)  # The caches do not depend on mutability, so they are shared.
        result.mutable_features = frozenset({*written, *encoded, *parameters, EXTERNAL_FEATURE})
        return result

    def is_constant(self, expression: Node) -> bool:
        """Return whether the value of `expression` depends only on its free variables."""
        return self.mutable_features.isdisjoint(self.get_reads(expression))

    def get_definitions(self, node: Node) -> dict[OclDefinition, list[Object]]:
        """Return the OCL bodies that `node` can evaluate, with the objects that dispatch there."""
        if node not in self._definitions:
            self._definitions[node] = self._find_definitions(node)
        return self._definitions[node]

    def get_invoked_behaviors(self, node: soil.Invocation) -> dict[Behavior, list[Object]]:
        """Return the behaviors that `node` can run, with the objects that dispatch there."""
        if node not in self._invoked:
            cls, name = _get_receiver_class(node), node.operation.name
            self._invoked[node] = self._behaviors.group_by_behavior(cls, name)
        return self._invoked[node]

    def get_transitive_callees(self, tree: Node) -> Iterable[Callee]:
        """Return everything that `tree` calls, directly or indirectly."""
        if tree not in self._transitive_callees:
            self._transitive_callees[tree] = self._find_closure(self._get_direct_callees(tree))
        return self._transitive_callees[tree]

    def is_recursive(self, callee: Callee) -> bool:
        """Return whether `callee` can call itself."""
        return any(callee in self.get_transitive_callees(tree) for tree in get_callee_trees(callee))

    def walk_with_callees(self, *trees: Node) -> Iterator[Node]:
        """Yield the nodes of each of `trees`, and those of its transitive callees."""
        for tree in trees:
            yield from tree.walk()
            yield from _walk_callees(self.get_transitive_callees(tree))

    def get_own_reads(self, node: Node) -> set[StoredFeature]:
        """Return the features that `node` and its callees read, without those of its operands."""
        reads = {feature} if (feature := get_read_feature(node)) else set()
        for callee in self._get_own_callees(node):
            if callee not in self._callee_reads:
                nodes = _walk_callees(self._find_closure([callee]))
                self._callee_reads[callee] = set(filter(None, map(get_read_feature, nodes)))
            reads |= self._callee_reads[callee]
        return reads

    def get_writes(self, tree: Node) -> list[StoredFeature]:
        """Return the features that `tree` and its callees write, in the order of first write."""
        if tree not in self._writes:
            features = map(get_written_feature, self.walk_with_callees(tree))
            self._writes[tree] = list(dict.fromkeys(filter(None, features)))
        return self._writes[tree]

    def _find_definitions(self, node: Node) -> dict[OclDefinition, list[Object]]:
        match node:
            case ocl.AttributeRead(attribute=Attribute(derivation=Ocl() as body) as attribute):
                return {self._build_definition(attribute, attribute.owner, body): []}
            case ocl.Navigation(near=near, far=far) if near and far and far.derivation:
                return {self._build_definition(far, near.participant, far.derivation): []}
            case ocl.QueryCall(operation=operation):
                cls = _get_receiver_class(node)
                groups: dict[Operation, list[Object]] = {} if is_class(cls) else {operation: []}
                overrides: dict[Class, Operation] = {}
                for obj in self.objects.get_instances(cls):
                    if obj.cls not in overrides:
                        overrides[obj.cls] = obj.cls.get_all_operations()[operation.name]
                    groups.setdefault(overrides[obj.cls], []).append(obj)
                return {
                    self._build_definition(query, query.owner, query.body): objects
                    for query, objects in groups.items()
                    if isinstance(query.body, Ocl)
                }
        return {}

    def _build_definition(
        self, element: Operation | Attribute | AssociationEnd, cls: Class, body: Ocl
    ) -> OclDefinition:
        if isinstance(element, Operation):
            body = self._query_bodies.get(element, body)
        return OclDefinition(element, cls, self.objects.pools.lower_text(body))

    def _get_own_callees(self, node: Node) -> Iterable[Callee]:
        """Return the callees of `node` itself, without those of its children."""
        match node:
            case soil.Invocation():
                return self.get_invoked_behaviors(node)
            case ocl.Navigation(near=near, far=far) if near and far and near.derivation:
                return [self._build_definition(near, far.participant, near.derivation)]
            case ocl.AttributeRead() | ocl.Navigation() | ocl.QueryCall():
                return self.get_definitions(node)
        return ()

    def _get_direct_callees(self, tree: Node) -> list[Callee]:
        if tree not in self._direct_callees:
            callees = chain.from_iterable(map(self._get_own_callees, tree.walk()))
            self._direct_callees[tree] = list(callees)
        return self._direct_callees[tree]

    def _find_closure(self, callees: Iterable[Callee]) -> dict[Callee, None]:
        def get_successors(callee: Callee) -> Iterable[Callee]:
            return chain.from_iterable(map(self._get_direct_callees, get_callee_trees(callee)))

        return find_reachable(callees, get_successors)


def _get_receiver_class(call: ocl.QueryCall | soil.Invocation) -> Class:
    return call.source.type if isinstance(call.source.type, Class) else call.operation.owner


def _walk_callees(callees: Iterable[Callee]) -> Iterator[Node]:
    for callee in callees:
        for tree in get_callee_trees(callee):
            yield from tree.walk()


def get_callee_trees(callee: Callee) -> Iterable[Node]:
    """Return the body of a definition, or the guards and the effect of a behavior."""
    if isinstance(callee, OclDefinition):
        return [callee.body.expression]
    return [*callee.guards, callee.effect]


def get_read_feature(node: Node) -> StoredFeature | None:
    """Return the feature that `node` itself reads."""
    match node:
        case ocl.AttributeRead(attribute=attribute):
            return attribute
        case ocl.InState(state=state):
            return state.region.variable
        case ocl.Navigation() if end := node.near or node.far:
            return end.association
        case Prediction() | Allotment():
            return EXTERNAL_FEATURE
    return None


def get_written_feature(node: Node) -> StoredFeature | None:
    """Return the feature that `node` itself writes."""
    match node:
        case soil.SetAttribute(attribute=attribute) | soil.Unknown(attribute=attribute):
            return attribute
        case soil.Insert(association=association) | soil.Delete(association=association):
            return association
        case soil.SetRole(end=end):
            return end.association
    return None


def find_assigned_variables(tree: Node) -> set[str]:
    """Return the names of the local variables that `tree` assigns."""
    return {node.variable.name for node in tree.walk() if isinstance(node, soil.Assign | soil.Pick)}
