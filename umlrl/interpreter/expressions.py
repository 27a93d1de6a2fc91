"""Evaluate OCL expressions by compiling each tree once to a closure over a dict of variables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

from umlrl.interpreter import operators
from umlrl.interpreter.graph import ObjectGraph, store_value
from umlrl.interpreter.library import check_integer_range
from umlrl.interpreter.navigation import Navigator
from umlrl.interpreter.operators import CompiledNode, Variables
from umlrl.interpreter.values import (
    Collection,
    EvaluationError,
    Object,
    Record,
    Value,
    check_size,
    get_part_names,
    make_collection,
)
from umlrl.interpreter.widening import contains_real, widen_result
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Attribute, Class, Feature, Operation
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.types import CollectionType, TupleType

MAX_CALL_DEPTH = 2000


@dataclass(slots=True)
class PreStateView:
    """Read attribute values as they were when a call started, which is what `@pre` means."""

    journal_length: int
    """The length of the journal when the call started."""
    _scanned_length: int = 0
    _values: dict[tuple[Object, Attribute], Value] = field(default_factory=dict)

    def read_attribute(self, graph: ObjectGraph, obj: Object, attribute: Attribute) -> Value:
        """Return the pre-state value of `attribute` of `obj`."""
        start = max(self.journal_length, self._scanned_length)
        for apply, slot, old_value, _ in graph.journal[start:]:
            if apply is store_value:
                self._values.setdefault(slot, old_value)
        self._scanned_length = len(graph.journal)
        return self._values.get((obj, attribute), obj.values.get(attribute))


class ExpressionInterpreter:
    """Compile and evaluate side-effect-free expressions on one object graph."""

    def __init__(self, graph: ObjectGraph) -> None:
        self.graph = graph
        self.navigator = Navigator(graph, self.run_expression)
        self.pre_state = PreStateView(0)
        self.call_depth = 0
        self._closures: dict[Expression, CompiledNode] = {}
        self._overrides: dict[tuple[Class, Operation], Operation] = {}

    def run_expression(self, expression: Expression, variables: Variables) -> Value:
        """Evaluate `expression` one call level deeper, and cache its compiled closure."""
        closure = self._closures.get(expression)
        if closure is None:
            closure = self._closures[expression] = self.compile_expression(expression)
        if self.call_depth >= MAX_CALL_DEPTH:
            raise make_call_depth_error(expression)
        self.call_depth += 1
        try:
            return closure(variables)
        finally:
            self.call_depth -= 1

    def run_feature(self, feature: Feature, text: Ocl, variables: Variables) -> Value:
        """Evaluate `text`, and name `feature` as the context of any error."""
        try:
            return self.run_expression(text.expression, variables)
        except EvaluationError as error:
            error.set_context(feature, variables.get("self"))
            raise

    def resolve_override(self, cls: Class, operation: Operation) -> Operation:
        """Return the operation that a call of `operation` runs on an object of `cls`."""
        override = self._overrides.get((cls, operation))
        if override is None:
            override = cls.get_all_operations().get(operation.name, operation)
            if len(override.parameters) != len(operation.parameters):
                override = operation
            self._overrides[cls, operation] = override
        return override

    def compile_expression(self, node: Expression) -> CompiledNode:
        """Compile `node` to a closure that takes the variables and returns the value."""
        closure = self._compile_node(node)
        return widen_result(closure, node.type) if contains_real(node.type) else closure

    def _compile_all(self, *nodes: Expression) -> list[CompiledNode]:
        return [self.compile_expression(node) for node in nodes]

    def _compile_call(self, function: Callable[[Value], Value], node: Expression) -> CompiledNode:
        """Compile `function(node)`, which is null if the value of `node` is."""
        source = self.compile_expression(node)
        return lambda env: None if (value := source(env)) is None else function(value)

    def _compile_node(self, node: Expression) -> CompiledNode:
        match node:
            case ocl.Constant(value):
                return lambda _: value
            case ocl.Variable(name):
                # `result` is absent until it is assigned, so that a missing result is detectable.
                return (lambda env: env.get(name)) if name == "result" else itemgetter(name)
            case ocl.NamedObject():
                return self._compile_named_object(node)
            case ocl.AttributeRead():
                return self._compile_attribute_read(node)
            case ocl.StandardCall("oclIsNew", (source,)):
                existed = self._wrap_at_pre(True, self.graph.has_object)
                return self._compile_call(
                    lambda obj: type(obj) is Object and not existed(obj), source
                )
            case ocl.StandardCall():
                return operators.compile_standard_call(node, self._compile_all(*node.operands))
            case ocl.Navigation():
                return self._compile_navigation(node)
            case ocl.AllInstances(cls, at_pre):
                get_extent = self._wrap_at_pre(at_pre, self._get_extent)
                return lambda _: get_extent(cls)
            case ocl.InState(source, state, at_pre):
                read_state = self._make_reader(state.region.variable, at_pre)
                literal = state.literal
                return self._compile_call(lambda obj: read_state(obj) is literal, source)
            case ocl.QueryCall():
                return self._compile_query_call(node)
            case ocl.TypeCall():
                return operators.compile_type_call(node, self.compile_expression(node.source))
            case ocl.If(condition, then, otherwise):
                return _compile_conditional(*self._compile_all(condition, then, otherwise))
            case ocl.Let(ocl.Variable(name)):
                get_value, get_body = self._compile_all(node.value, node.body)
                return lambda env: get_body({**env, name: get_value(env)})
            case ocl.Loop():
                return operators.compile_loop(node, *self._compile_all(node.source, node.body))
            case ocl.Iterate(source, initial=initial, body=body):
                return operators.compile_iterate(node, *self._compile_all(source, initial, body))
            case ocl.CollectionLiteral():
                return self._compile_collection_literal(node)
            case ocl.TupleLiteral(type=TupleType() | Class() as record_type):
                names, parts = get_part_names(record_type), self._compile_all(*node.parts)
                return lambda env: Record(record_type, tuple([part(env) for part in parts]), names)
            case ocl.TuplePart(source, name):
                return self._compile_call(itemgetter(name), source)
        raise TypeError(f"not an OCL expression: {node}")

    def _wrap_at_pre(self, at_pre: bool, function: Callable[..., Value]) -> Callable[..., Value]:
        """Return `function`, wrapped to run in the pre-state if `at_pre` is true."""
        if not at_pre:
            return function

        def call_in_pre_state(*arguments: Value) -> Value:
            with self.graph.rewind_to(self.pre_state.journal_length):
                return function(*arguments)

        return call_in_pre_state

    def _get_extent(self, cls: Class) -> Value:
        cache = self.graph.cache
        if cls not in cache:
            cache[cls] = Collection("Set", tuple(self.graph.get_instances(cls)))
        return cache[cls]

    def _compile_named_object(self, node: ocl.NamedObject) -> CompiledNode:
        def find_object(name: str) -> Object | None:
            obj = self.graph.objects_by_name.get(name)
            return obj if obj and obj.cls.conforms_to(node.type) else None

        return self._compile_call(self._wrap_at_pre(node.at_pre, find_object), node.name)

    def _compile_attribute_read(self, node: ocl.AttributeRead) -> CompiledNode:
        attribute = node.attribute
        if node.at_pre or attribute.derivation or attribute.owner.kind == "dataType":
            return self._compile_call(self._make_reader(attribute, node.at_pre), node.source)
        # The common case is inlined for speed.
        source = self.compile_expression(node.source)
        return lambda env: None if (obj := source(env)) is None else obj.values.get(attribute)

    def _make_reader(self, attribute: Attribute, at_pre: bool) -> Callable[[Value], Value]:
        if derivation := attribute.derivation:
            return self._wrap_at_pre(
                at_pre, lambda obj: self.run_feature(attribute, derivation, {"self": obj})
            )
        if attribute.owner.kind == "dataType":
            return itemgetter(attribute.name)
        if at_pre:
            return lambda obj: self.pre_state.read_attribute(self.graph, obj, attribute)
        return lambda obj: obj.values.get(attribute)

    def _compile_navigation(self, node: ocl.Navigation) -> CompiledNode:
        if node.near is None:
            assert node.far is not None
            index = node.far.index
            return self._compile_call(
                lambda obj: obj.link and obj.link.participants[index], node.source
            )
        source, *keys = self._compile_all(node.source, *node.qualifiers)
        follow = self._wrap_at_pre(node.at_pre, self._follow_links)
        if keys or node.at_pre or not self.navigator.is_stored(node.near.association):
            return lambda env: (
                (obj := source(env)) and follow(node, obj, tuple([key(env) for key in keys]))
            )
        cache = self.graph.cache

        def navigate_cached(env: Variables) -> Value:
            if (obj := source(env)) is None:
                return None
            try:
                return cache[node, obj]
            except KeyError:
                result = cache[node, obj] = follow(node, obj, ())
                return result

        return navigate_cached

    def _follow_links(self, node: ocl.Navigation, obj: Object, keys: tuple[Value, ...]) -> Value:
        assert node.near is not None
        links = self.navigator.get_links(obj, node.near)
        if keys:
            near_index = node.near.index
            links = [
                link for link in links if link.qualifiers and link.qualifiers[near_index] == keys
            ]
        index = node.far.index if node.far else None
        targets = [link.object if index is None else link.participants[index] for link in links]
        if isinstance(node.type, CollectionType):
            return make_collection(node.type.kind, targets)
        if len(targets) > 1:
            role = node.far or node.near.association
            raise EvaluationError(
                f"`{obj}.{role}` should be one object, but is {len(targets)}", node.location
            )
        return targets[0] if targets else None

    def _compile_query_call(self, node: ocl.QueryCall) -> CompiledNode:
        source, *arguments = self._compile_all(node.source, *node.arguments)

        def run_query(target: Value, values: list[Value]) -> Value:
            cls = target.cls if type(target) is Object else target.type
            query = self.resolve_override(cls, node.operation)
            if not isinstance(query.body, Ocl):
                raise EvaluationError(f"`{query}` has no body in OCL to evaluate", node.location)
            return self.run_feature(query, query.body, bind_arguments(query, target, values))

        call = self._wrap_at_pre(node.at_pre, run_query)
        return lambda env: (
            None if (obj := source(env)) is None else call(obj, [arg(env) for arg in arguments])
        )

    def _compile_collection_literal(self, node: ocl.CollectionLiteral) -> CompiledNode:
        assert isinstance(node.type, CollectionType)
        kind = node.type.kind
        items = [
            (self.compile_expression(item.first), self.compile_expression(item.last))
            if isinstance(item, ocl.Span)
            else (self.compile_expression(item), None)
            for item in node.items
        ]

        def build_collection(env: Variables) -> Value:
            values = []
            for first, last in items:
                value = first(env)
                if last is None:
                    values.append(value)
                elif value is None or (end := last(env)) is None:
                    values.append(None)
                else:
                    check_size(len(values) + check_integer_range(end) - check_integer_range(value))
                    values += range(value, end + 1)
            return make_collection(kind, values)

        return build_collection


def bind_arguments(operation: Operation, target: Value, arguments: list[Value]) -> Variables:
    """Return the variables of a call of `operation`, with `target` as `self`."""
    pairs = zip(operation.parameters, arguments, strict=True)
    env = {parameter.name: value for parameter, value in pairs}
    env["self"] = target
    return env


def make_call_depth_error(node: Expression) -> EvaluationError:
    """Return the error for the call `node` exceeding `MAX_CALL_DEPTH`."""
    return EvaluationError(
        f"calls are nested more than {MAX_CALL_DEPTH:,} deep, and may never end", node.location
    )


def _compile_conditional(
    condition: CompiledNode, then: CompiledNode, otherwise: CompiledNode
) -> CompiledNode:
    return lambda env: (
        None if (value := condition(env)) is None else then(env) if value else otherwise(env)
    )
