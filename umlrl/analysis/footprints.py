"""Footprints: the features, object by object, that a call can write or an invariant can read.

This is an abstract interpretation of the trees on the instance. A constant has its concrete value,
and any other value is the set of objects that it may be or contain. Writes separate variables from
constants per object, and reads let the action mask skip the invariants that an action can't affect.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.checks import InvariantCheck
from umlrl.analysis.constants import ConstantEvaluator
from umlrl.analysis.dependencies import (
    Callee,
    CallGraph,
    OclDefinition,
    StoredFeature,
    get_read_feature,
)
from umlrl.analysis.external import EXTERNAL_FEATURE
from umlrl.analysis.links import get_stored_end
from umlrl.analysis.objects import ObjectTable, is_class
from umlrl.interpreter.values import Collection, Object, Record, Value, get_hash_key
from umlrl.ir.lowering.variable_binding import collect_free_names, get_bound_variables
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.metamodel import AssociationEnd, Class, Invariant
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import ANY, CollectionType, TupleType, Type

type Footprint = defaultdict[StoredFeature, set[Object]]
"""The objects for each feature. For an association, those whose variables store the links."""


@dataclass(frozen=True)
class VaryingValue:
    """A value that depends on the state, abstracted to the objects that it may be or contain."""

    objects: frozenset[Object] = frozenset()


type _AbstractValue = Value | VaryingValue
type _Bindings = dict[str, _AbstractValue]


class FootprintAnalyzer:
    """Computes footprints on the instance of `objects`."""

    def __init__(
        self, objects: ObjectTable, call_graph: CallGraph, constants: ConstantEvaluator
    ) -> None:
        self._objects, self._call_graph, self._constants = objects, call_graph, constants
        self._top_values: dict[Type, VaryingValue] = {}
        self._call_stack: list[Callee] = []
        self._reset_state(collects_reads=False)

    def find_writes(
        self, behavior: Behavior, target: Object, arguments: Iterable[Value]
    ) -> Footprint:
        """Return what a call on `target` can write, given any `arguments` of chosen parameters."""
        scope = self._bind_to_top(behavior.parameters)
        names = (parameter.name for parameter in behavior.chosen_parameters)
        scope |= zip(names, arguments, strict=False)
        self._reset_state(collects_reads=False)
        self._visit_call(behavior, scope | {"self": target})
        return self._footprint

    def find_reads(self, condition: ocl.Expression, target: Object | None) -> Footprint:
        """Return the mutable features that `condition` can read, with `target` as `self`."""
        self._reset_state(collects_reads=True)
        self._evaluate(condition, {"self": target})
        return self._footprint

    def find_possible_elements(
        self, collection: ocl.Expression, target: Object
    ) -> frozenset[Object]:
        """Return the objects that `collection` can contain in any state, for `target` as `self`."""
        self._reset_state(collects_reads=False)
        return _get_objects(self._evaluate(collection, {"self": target}))

    def _reset_state(self, collects_reads: bool) -> None:
        self._collects_reads = collects_reads
        self._footprint: Footprint = defaultdict(set)
        self._widened: set[Callee] = set()
        self._finished_calls: set[Hashable] = set()

    def _get_top(self, type_: Type) -> VaryingValue:
        """Return the top element of the lattice: the abstraction of all values of `type_`."""
        if type_ not in self._top_values:
            objects: Iterable[Object] = ()
            if isinstance(type_, CollectionType):
                objects = self._get_top(type_.element).objects
            elif is_class(type_):
                objects = self._objects.get_instances(type_)
            elif isinstance(type_, TupleType | Class) or type_ is ANY:
                objects = self._objects.all
            self._top_values[type_] = VaryingValue(frozenset(objects))
        return self._top_values[type_]

    def _bind_to_top(self, variables: Iterable[ocl.Variable]) -> _Bindings:
        return {variable.name: self._get_top(variable.type) for variable in variables}

    def _visit_call(self, callee: Callee, scope: _Bindings) -> _AbstractValue:
        """Interpret `callee`. A recursive call is interpreted once more, with widened arguments."""
        # A repeated call writes nothing new, and interpreting each would take exponential time.
        key = (callee, *map(get_hash_key, scope.values()))
        if key in self._finished_calls:
            return None
        if callee in self._call_stack:
            if callee in self._widened:
                return self._get_top(ANY)
            self._widened.add(callee)
            scope = self._bind_to_top(callee.parameters) | {"self": self._get_top(callee.cls)}
        self._call_stack.append(callee)
        result = None
        if isinstance(callee, OclDefinition):
            result = self._evaluate(callee.body.expression, scope)
        else:
            guards = (self._evaluate(guard.condition, scope) for guard in callee.guards)
            if all(value not in (False, None) for value in guards):
                self._execute(callee.effect, scope)
            self._finished_calls.add(key)
        self._call_stack.pop()
        return result

    def _visit_dispatch[C: Callee](
        self, groups: dict[C, list[Object]], source: _AbstractValue, *arguments: _AbstractValue
    ) -> VaryingValue:
        results = []
        for callee, members in groups.items():
            target = source
            if len(groups) > 1:
                if not (receivers := _get_objects(source).intersection(members)):
                    continue
                target = VaryingValue(receivers) if isinstance(source, VaryingValue) else source
            names = (parameter.name for parameter in callee.parameters)
            scope = dict(zip(names, arguments, strict=True))
            results.append(self._visit_call(callee, scope | {"self": target}))
        return _join_values(results)

    def _evaluate(self, node: ocl.Expression, scope: _Bindings) -> _AbstractValue:
        concrete = (name for name, value in scope.items() if not isinstance(value, VaryingValue))
        is_call = isinstance(node, soil.Invocation)
        if not is_call and self._constants.can_evaluate(node, concrete):
            return self._constants.evaluate(node, scope)
        top = self._get_top(node.type)
        if not (self._collects_reads or top.objects or is_call):
            return top
        value = self._evaluate_varying(node, scope)
        return top if value is None else VaryingValue(_get_objects(value) & top.objects)

    def _evaluate_varying(self, node: ocl.Expression, scope: _Bindings) -> _AbstractValue:
        """Interpret a `node` that is not constant. Return None if only its type is known."""
        match node:
            case ocl.Variable():
                return scope.get(node.name)
            case ocl.If():
                branches = self._list_feasible(node.condition, node.then, node.otherwise, scope)
                return _join_values([self._evaluate(branch, scope) for branch in branches])
            case ocl.Let():
                inner = scope | {node.variable.name: self._evaluate(node.value, scope)}
                return _join_values([self._evaluate(node.body, inner)])
            case ocl.Loop() if node.name != "closure":
                return self._evaluate_loop(node, scope)
            case ocl.Loop() | ocl.Iterate():
                inner = scope | self._bind_to_top(get_bound_variables(node))
                for child in _get_operands(node):
                    self._evaluate(child, inner if child is node.body else scope)
                return None
        operands = [self._evaluate(child, scope) for child in _get_operands(node)]
        if isinstance(node, soil.Invocation):
            self._visit_dispatch(self._call_graph.get_invoked_behaviors(node), *operands)
            return None
        if definitions := self._call_graph.get_definitions(node):
            return self._visit_dispatch(definitions, *operands)
        if get_read_feature(node) not in (None, EXTERNAL_FEATURE):
            return self._evaluate_feature(node, _get_objects(operands[0]))
        return None if isinstance(node, ocl.NamedObject) else _join_values(operands)

    def _list_feasible[N: Node](
        self, condition: ocl.Expression, then: N, otherwise: N, scope: _Bindings
    ) -> list[N]:
        """List the branches that can be taken."""
        if isinstance(value := self._evaluate(condition, scope), VaryingValue):
            return [then, otherwise]
        return [then if value else otherwise]

    def _evaluate_loop(self, node: ocl.Loop, scope: _Bindings) -> VaryingValue:
        source = self._evaluate(node.source, scope)
        names = [variable.name for variable in node.variables]
        items = _get_elements(source) if len(names) == 1 else [_join_values([source])]
        results = [self._evaluate(node.body, scope | dict.fromkeys(names, item)) for item in items]
        if node.name in ("select", "any"):
            return _join_values(compress(items, results))
        return _join_values(results if node.name.startswith("collect") else [source])

    def _evaluate_feature(
        self, node: ocl.Expression, sources: frozenset[Object]
    ) -> VaryingValue | None:
        mutable = self._call_graph.get_own_reads(node) & self._call_graph.mutable_features
        if self._collects_reads:
            for feature in mutable:
                is_local = feature is get_read_feature(node) and not _is_reverse_navigation(node)
                self._footprint[feature] |= sources if is_local else self._get_top(ANY).objects
        if mutable or not isinstance(node, ocl.Navigation) or not node.near or not node.far:
            return None
        ends, graph = node.far.association.ends, self._objects.graph
        if len(ends) > 2 or node.far.association.is_derived or any(end.redefines for end in ends):
            return None
        return _join_values(o for obj in sources for o in graph.get_linked_objects(obj, node.far))

    def _execute(self, node: soil.Statement, scope: _Bindings) -> None:
        # A state's behavior runs within a call, and may shadow one of the call's parameters.
        shadowed = {v.name: scope[v.name] for v in get_bound_variables(node) if v.name in scope}
        match node:
            case soil.Block():
                scope |= {variable.name: None for variable in node.declared}
                for statement in node.statements:
                    self._execute(statement, scope)
            case soil.Assign():
                scope[node.variable.name] = self._evaluate(node.value, scope)
            case soil.Pick():
                scope[node.variable.name] = self._get_top(node.variable.type)
            case soil.Perform():
                self._evaluate(node.action, scope)
            case soil.SetAttribute():
                self._evaluate(node.value, scope)
                self._record_write(node.attribute, self._evaluate(node.source, scope))
            case soil.Insert() | soil.Delete():
                owner = node.participants[get_stored_end(node.association).opposite.index]
                self._record_write(node.association, self._evaluate(owner, scope))
            case soil.SetRole():
                self._record_role_write(node.end, self._evaluate(node.source, scope))
            case soil.Satisfy():
                for unknown in node.unknowns:
                    self._record_write(unknown.attribute, self._evaluate(unknown.source, scope))
                self._execute(node.body, scope)
            case soil.Branch():
                branches = self._list_feasible(node.condition, node.then, node.otherwise, scope)
                self._execute_branches(branches, scope)
            case soil.For():
                source = self._evaluate(node.source, scope)
                execute = self._execute_loop if isinstance(source, VaryingValue) else self._execute
                for element in _get_elements(source):
                    scope[node.variable.name] = element
                    execute(node.body, scope)
            case soil.While():
                self._execute_loop(node.body, scope)
        scope |= shadowed

    def _execute_branches(self, branches: list[soil.Statement], scope: _Bindings) -> None:
        results = [dict(scope) for _ in branches]
        for branch, result in zip(branches, results, strict=True):
            self._execute(branch, result)
        for name in {name for result in results for name in result}:
            values = [result.get(name) for result in results]
            is_same = all(value is values[0] for value in values)
            scope[name] = values[0] if is_same else _join_values(values)

    def _execute_loop(self, body: soil.Statement, scope: _Bindings) -> None:
        """Interpret any number of iterations, by widening the variables that `body` assigns."""
        assigned = (node.variable for node in body.walk() if isinstance(node, soil.Assign))
        free_names = collect_free_names(body)
        scope |= self._bind_to_top(variable for variable in assigned if variable.name in free_names)
        self._execute(body, dict(scope))

    def _record_write(self, feature: StoredFeature, owners: _AbstractValue) -> None:
        self._footprint[feature] |= _get_objects(owners)

    def _record_role_write(self, end: AssociationEnd, source: _AbstractValue) -> None:
        stored_end = get_stored_end(end.association)
        # Any other write can unlink an object from a partner that is not known here.
        is_local = end is stored_end and not end.opposite.multiplicity.is_to_one
        owners = source if is_local else self._get_top(stored_end.opposite.participant)
        self._record_write(end.association, owners)


def merge_footprints(footprints: Iterable[Footprint]) -> Footprint:
    """Return the union of `footprints`."""
    merged: Footprint = defaultdict(set)
    for footprint in footprints:
        for feature, objects in footprint.items():
            merged[feature] |= objects
    return merged


def find_affected_checks(
    writes: Iterable[Footprint],
    checks: Iterable[InvariantCheck],
    conditions: Mapping[Invariant, ocl.Expression],
    footprints: FootprintAnalyzer,
) -> list[list[int]]:
    """List for each of `writes` the indices of the non-goal `checks` that read what it writes."""
    readers: dict[StoredFeature, dict[Object, list[int]]] = defaultdict(dict)
    for index, check in enumerate(checks):
        if "Goal" not in check.invariant.marks:
            reads = footprints.find_reads(conditions[check.invariant], check.target)
            for feature, objects in reads.items():
                for obj in objects:
                    readers[feature].setdefault(obj, []).append(index)

    def find_readers(footprint: Footprint) -> Iterator[int]:
        for feature, objects in footprint.items():
            for obj in objects:
                yield from readers[feature].get(obj, ())

    return [sorted(set(find_readers(footprint))) for footprint in writes]


def _get_operands(node: Node) -> list[ocl.Expression]:
    return [child for child in node.iter_children() if isinstance(child, ocl.Expression)]


def _is_reverse_navigation(node: ocl.Expression) -> bool:
    """Return whether `node` navigates to the end of an association that is not stored."""
    return isinstance(node, ocl.Navigation) and (
        node.far is None or node.far is not get_stored_end(node.far.association)
    )


def _get_elements(source: _AbstractValue) -> list[_AbstractValue]:
    return [source] if isinstance(source, VaryingValue) else list(source.items) if source else []


def _get_objects(value: _AbstractValue) -> frozenset[Object]:
    if isinstance(value, VaryingValue):
        return value.objects
    if isinstance(value, Collection | Record):
        return _join_values(value.items if isinstance(value, Collection) else value.parts).objects
    return frozenset([value] if isinstance(value, Object) else [])


def _join_values(values: Iterable[_AbstractValue]) -> VaryingValue:
    return VaryingValue(frozenset().union(*map(_get_objects, values)))
