"""A data-flow graph over the attributes, parameters and constants of a model's expressions.

Nodes are connected if they are assigned to or compared with each other. The graph is undirected and
ignores control flow. A collection shares its node with its elements.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, compress, product

from umlrl.analysis.constants import SWAPPED_RELATIONS
from umlrl.analysis.inventory import RoutineInventory
from umlrl.analysis.traversal import iter_declarations
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression
from umlrl.interpreter.values import Value, get_defined_items, get_part_names
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.variable_binding import get_bound_variables
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.metamodel import Attribute, Class, Operation
from umlrl.ir.model.text import Ocl, Text
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import INTEGER, REAL, STRING, CollectionType, TupleType, get_element_type

type FlowNode = Hashable
"""A node of the graph: an attribute, a parameter, a result, a tuple's part or a local variable."""

type _FlowScope = Mapping[str, FlowNode]

_BOUNDARY_SIDES = {"<": -1, ">=": -1, ">": 1, "<=": 1}
_MEMBERSHIP_TESTS = ("->includes", "->excludes", "->includesAll", "->excludesAll", "->count")
_EQUALITIES = ("=", "<>", "->indexOf", *_MEMBERSHIP_TESTS)
_INDEXING_OPERATIONS = ("->at", "->subSequence", "->subOrderedSet")


@dataclass(frozen=True)
class Boundary:
    """A constant that a node is compared with or assigned."""

    value: Value
    side: int = 0
    """-1 or 1 if the comparison has the other outcome just below or just above `value`."""


@dataclass(frozen=True)
class ParameterNode:
    """A parameter, or with the index -1 the result, of an operation and all its overrides."""

    operation: Operation
    index: int


@dataclass(frozen=True)
class AttributeAssignment:
    """An expression that is assigned to an attribute, with the nodes of its free variables."""

    attribute: Attribute
    value: ocl.Expression
    scope: _FlowScope


@dataclass(frozen=True)
class _AffineTerm:
    """`scale * node + offset`."""

    node: FlowNode
    scale: float = 1
    offset: float = 0


type _Operands = list[_AffineTerm | Boundary]


def get_parameter_node(operation: Operation, index: int) -> ParameterNode:
    """Return the node of the parameter at `index`, which all overrides of `operation` share."""
    return ParameterNode(next(iter_declarations(operation.owner, operation.name), operation), index)


def get_part_node(type_: TupleType | Class, name: str) -> FlowNode:
    """Return the node of the part `name` of a tuple type or a data type."""
    return type_.get_all_attributes()[name] if isinstance(type_, Class) else (type_, name)


class DataFlowGraph:
    """The data-flow graph of the routines, queries, invariants and initial values of a model."""

    def __init__(self, inventory: RoutineInventory) -> None:
        self._model = inventory.graph.model
        self._neighbors: dict[FlowNode, dict[FlowNode, None]] = defaultdict(dict)
        self._boundaries: dict[FlowNode, dict[Boundary, None]] = defaultdict(dict)
        self.assignments: list[AttributeAssignment] = []
        for routine in inventory.routines:
            for tree in routine.trees:
                self._visit(tree, _bind_parameters(routine.operation))
        for feature in self._model.iter_features():
            if isinstance(feature, Attribute):
                self._add_attribute(feature, inventory)
            elif isinstance(feature, Operation):
                self._add_operation(feature)
            else:
                self._visit(feature.condition.expression, {})

    def get_component(self, start: FlowNode) -> list[FlowNode]:
        """List the nodes that are connected to `start`, in breadth-first order."""
        nodes, visited = [start], {start}
        for node in nodes:
            nodes += [other for other in self._neighbors[node] if other not in visited]
            visited.update(self._neighbors[node])
        return nodes

    def get_boundaries(self, start: FlowNode) -> list[Boundary]:
        """List the constants of the nodes that are connected to `start`, the nearest first."""
        return [bound for node in self.get_component(start) for bound in self._boundaries[node]]

    def _add_attribute(self, attribute: Attribute, inventory: RoutineInventory) -> None:
        terms: _Operands = [_AffineTerm(attribute)]
        if definition := attribute.derivation or attribute.initial:
            self._add_edges(terms, self._visit(definition.expression, {}))
        if attribute.initial:
            initial = attribute.initial.expression
            self.assignments.append(AttributeAssignment(attribute, initial, {}))
        if "Range" in attribute.marks:
            for key, text in attribute.marks["Range"].values.items():
                if key in ("min", "max", "values"):
                    self._add_edges(terms, self._visit_mark(text, attribute.owner))
        # A constant attribute is a threshold, and which side of it matters is not known here.
        sides = [0] if attribute in inventory.written_attributes else [1, -1]
        for obj in inventory.graph.get_instances(attribute.owner):
            for value, side in product(get_defined_items(obj.values.get(attribute)), sides):
                self._add_edges(terms, [Boundary(value, side)])

    def _add_operation(self, operation: Operation) -> None:
        scope = _bind_parameters(operation)
        if isinstance(operation.body, Ocl):
            result = _AffineTerm(get_parameter_node(operation, -1))
            self._add_edges([result], self._visit(operation.body.expression, scope))
        if "Choose" in operation.marks:
            for name, text in operation.marks["Choose"].values.items():
                self._add_edges([_AffineTerm(scope[name])], self._visit_mark(text, operation.owner))
        if operation.owner.kind == "dataType" and operation is operation.owner.get_constructor():
            for name, field in operation.owner.get_all_attributes().items():
                self._add_edges([_AffineTerm(field)], [_AffineTerm(scope.get(name, field))])
        # The conditions of other operations are part of their routines.
        if operation.is_query or operation.owner.kind == "dataType":
            for constraint in (*operation.preconditions, *operation.postconditions):
                self._visit(constraint.condition.expression, scope)

    def _visit_mark(self, text: Text, cls: Class) -> _Operands:
        # An error in the mark is reported where the mark takes effect.
        tree = check_expression(text, NameScope(self._model, cls), Diagnostics())
        return self._visit(tree, {}) if tree else []

    def _add_edges(self, left: _Operands, right: _Operands, side: int = 0) -> None:
        for first, second in product(left, right):
            if isinstance(first, _AffineTerm) and isinstance(second, _AffineTerm):
                self._neighbors[first.node][second.node] = None
                self._neighbors[second.node][first.node] = None
            elif isinstance(first, _AffineTerm) and isinstance(second, Boundary):
                self._add_boundary(first, second.value, side or second.side)
            elif isinstance(first, Boundary) and isinstance(second, _AffineTerm):
                self._add_boundary(second, first.value, -side)

    def _add_boundary(self, term: _AffineTerm, value: Value, side: int) -> None:
        if is_number(value) and (term.scale, term.offset) != (1, 0):
            value, side = (value - term.offset) / term.scale, side if term.scale > 0 else -side
        self._boundaries[term.node][Boundary(value, side)] = None

    def _visit(self, node: Node, scope: _FlowScope) -> _Operands:
        """Add the edges inside `node`, and return the terms and constants that form its value."""
        inner = {**scope, **{v.name: (node, v.name) for v in get_bound_variables(node)}}
        match node:
            case ocl.Constant():
                return [Boundary(item) for item in get_defined_items(node.value)]
            case ocl.Variable():
                return [_AffineTerm(scope[node.name])] if node.name in scope else []
            case ocl.StandardCall():
                return self._visit_standard_call(node, scope)
            case ocl.QueryCall() | soil.Invocation():
                self._visit(node.source, scope)
                for index, argument in enumerate(node.arguments):
                    parameter = _AffineTerm(get_parameter_node(node.operation, index))
                    self._add_edges([parameter], self._visit(argument, scope))
                return [_AffineTerm(get_parameter_node(node.operation, -1))]
            case ocl.AttributeRead():
                self._visit(node.source, scope)
                return [_AffineTerm(node.attribute)]
            case ocl.TuplePart(source=ocl.Expression(type=TupleType() as type_)):
                self._visit(node.source, scope)
                return [_AffineTerm(get_part_node(type_, node.name))]
            case ocl.TupleLiteral(type=TupleType() | Class() as type_):
                for name, part in zip(get_part_names(type_), node.parts, strict=True):
                    term = _AffineTerm(get_part_node(type_, name))
                    self._add_edges([term], self._visit(part, scope))
                return []
            case soil.SetAttribute():
                self._visit(node.source, scope)
                self._add_edges([_AffineTerm(node.attribute)], self._visit(node.value, scope))
                self.assignments.append(AttributeAssignment(node.attribute, node.value, scope))
                return []
            case soil.Assign() | ocl.Let():
                value = self._visit(node.value, scope)
                self._add_edges(self._visit(node.variable, inner), value)
                return self._visit(node.body, inner) if isinstance(node, ocl.Let) else []
            case ocl.Loop() | ocl.Iterate() | soil.For():
                return self._visit_loop(node, scope, inner)
            case ocl.If():
                self._visit(node.condition, scope)
                return self._visit_all([node.then, node.otherwise], scope)
        return self._visit_all(node.iter_children(), inner)

    def _visit_all(self, nodes: Iterable[Node], scope: _FlowScope) -> _Operands:
        return [operand for node in nodes for operand in self._visit(node, scope)]

    def _visit_loop(
        self, node: ocl.Loop | ocl.Iterate | soil.For, outer: _FlowScope, inner: _FlowScope
    ) -> _Operands:
        source, body = self._visit(node.source, outer), self._visit(node.body, inner)
        variables = (node.variable,) if isinstance(node, soil.For) else node.variables
        self._add_edges(self._visit_all(variables, inner), source)
        if isinstance(node, ocl.Iterate):
            body += self._visit(node.initial, outer)
            self._add_edges(self._visit(node.accumulator, inner), body)
        return source if isinstance(node, ocl.Loop) and "collect" not in node.name else body

    def _visit_standard_call(self, node: ocl.StandardCall, scope: _FlowScope) -> _Operands:
        operands = [self._visit(operand, scope) for operand in node.operands]
        name, source_type = node.name, node.operands[0].type
        if name in SWAPPED_RELATIONS or name in _EQUALITIES:
            self._add_edges(operands[0], operands[1], _BOUNDARY_SIDES.get(name, 0))
            return []
        if name in _INDEXING_OPERATIONS:
            return operands[0]
        if name == "negate":
            return list(_apply_arithmetic("*", operands[0], [Boundary(-1)]))
        if name in ("+", "-", "*", "/") and node.type in (INTEGER, REAL):
            return list(_apply_arithmetic(name, *operands))
        is_computed_text = node.type is STRING and not isinstance(source_type, CollectionType)
        if is_computed_text or name in ("size", "->size", "mod", "div"):
            return []
        element = get_element_type(node.type)
        is_included = (get_element_type(tree.type).conforms_to(element) for tree in node.operands)
        return list(chain.from_iterable(compress(operands, is_included)))


def is_number(value: Value) -> bool:
    """Return whether `value` is an Integer or a Real. A Boolean is neither."""
    return type(value) in (int, float)


def _bind_parameters(operation: Operation | None) -> _FlowScope:
    if operation is None:
        return {}
    names = ["result", *(parameter.name for parameter in operation.parameters)]
    return {name: get_parameter_node(operation, index) for index, name in enumerate(names, -1)}


def _apply_arithmetic(
    name: str, left: _Operands, right: _Operands
) -> Iterator[_AffineTerm | Boundary]:
    """Fold a single constant operand into the other's terms, so that `x + 5 <= 10` gives 5."""
    match left, right:
        case _, [Boundary(value)] if is_number(value) and value:
            scale = {"*": value, "/": 1 / value}.get(name, 1)
            operands, offset = left, {"+": value, "-": -value}.get(name, 0)
        case [Boundary(value)], _ if is_number(value) and value and name != "/":
            scale = {"*": value, "-": -1}.get(name, 1)
            operands, offset = right, 0 if name == "*" else value
        case _:
            operands, scale, offset = [x for x in left + right if isinstance(x, _AffineTerm)], 1, 0
    for term in operands:
        if isinstance(term, _AffineTerm):
            yield replace(term, scale=term.scale * scale or 1, offset=term.offset * scale + offset)
        elif is_number(term.value):
            yield Boundary(term.value * scale + offset)
