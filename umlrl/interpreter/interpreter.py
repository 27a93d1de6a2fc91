"""Execute SOIL statements, and those that state machines and postconditions are lowered to."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import filterfalse, product
from random import Random
from typing import NoReturn

from umlrl.interpreter.editor import GraphEditor
from umlrl.interpreter.expressions import (
    MAX_CALL_DEPTH,
    ExpressionInterpreter,
    PreStateView,
    bind_arguments,
    make_call_depth_error,
)
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.operators import CompiledNode, Variables
from umlrl.interpreter.values import EvaluationError, Object, Qualifiers, Value, get_defined_items
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.calls import lower_call
from umlrl.ir.lowering.machines.completions import find_dispatch_procedure
from umlrl.ir.lowering.machines.reactions import (
    build_initial_completions,
    build_initial_transitions,
)
from umlrl.ir.model import statements as soil
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Attribute,
    Class,
    Invariant,
    Operation,
)
from umlrl.ir.model.naming import IDENTIFIER_PATTERN
from umlrl.ir.model.statements import Statement
from umlrl.ir.model.text import Ocl, Soil

MAX_LOOP_ITERATIONS = 1_000_000


class Interpreter:
    """Evaluate expressions and execute statements on one object graph."""

    def __init__(self, graph: ObjectGraph, *, defers_completions: bool = False) -> None:
        """Create an interpreter.

        Args:
            graph: The state to read and modify.
            defers_completions: Whether to delay a new object's completion events until its first
                call. Instances need this, since their slots and links are set after creation.
        """
        self.pick_index: Callable[[int], int] = Random(0).randrange
        """The function that selects one of a given number of enabled transitions."""
        self.defers_completions = defers_completions
        self._deferred: set[Object] = set()
        self.graph = graph
        self.expressions = ExpressionInterpreter(graph)
        self.editor = GraphEditor(graph, self.expressions.navigator)
        self.frames: list[Variables] = []
        """The variables of all active calls."""
        self._iteration_count = 0
        self._closures: dict[Statement, CompiledNode] = {}
        self._lowered_calls: dict[tuple[Class, Operation], Statement] = {}
        self._initializers: dict[Class, tuple[list[Attribute], Statement]] = {}

    def evaluate_expression(self, expression: Expression, variables: Mapping[str, Value]) -> Value:
        """Return the value of `expression` with the given `variables`, such as `self`.

        Raises:
            EvaluationError: If evaluation fails, for example on integer overflow.
        """
        return self.run_atomically(
            lambda: self.expressions.run_expression(expression, dict(variables))
        )

    def execute_statement(self, statement: Statement, variables: Mapping[str, Value]) -> None:
        """Execute `statement` atomically. `@pre` refers to the state before it.

        Raises:
            EvaluationError: If the statement fails. The graph is then unchanged.
            InvalidModel: If it reaches a defect of the model.
        """
        self.run_atomically(lambda: self.run_as_call(statement, dict(variables)))

    def is_satisfied(self, invariant: Invariant) -> bool:
        """Return whether `invariant` is true for all objects, or for one if it is existential."""
        names = invariant.variables or ("self",)
        objects = self.graph.get_instances(invariant.owner)
        rows = product(objects, repeat=len(names))
        envs = ({"self": row[0], **dict(zip(names, row, strict=True))} for row in rows)
        results = map(partial(self.expressions.run_feature, invariant, invariant.condition), envs)
        return self.run_atomically(lambda: any(results) if invariant.existential else all(results))

    def run_atomically[T](self, function: Callable[[], T]) -> T:
        """Return `function()`, and roll back its changes to the graph if it raises."""
        journal_length, self._iteration_count = len(self.graph.journal), 0
        try:
            with raise_recursion_limit():
                result = function()
        except BaseException as error:
            self.graph.roll_back(journal_length)
            if isinstance(error, RecursionError):
                raise EvaluationError("calls are nested too deeply, and may never end") from None
            raise
        if not self.frames:
            self.graph.journal.clear()
        return result

    def run_as_call(self, statement: Statement, variables: Variables) -> None:
        """Execute `statement` in a new frame, with the current state as its pre-state."""
        closure = self._closures.get(statement)
        if closure is None:
            closure = self._closures[statement] = self.compile_statement(statement)
        expressions, outer_pre_state = self.expressions, self.expressions.pre_state
        expressions.pre_state = PreStateView(len(self.graph.journal))
        self.frames.append(variables)
        expressions.call_depth += 1
        try:
            closure(variables)
        finally:
            expressions.pre_state = outer_pre_state
            expressions.call_depth -= 1
            self.frames.pop()

    def create_object(
        self,
        cls: Class,
        name: str | None,
        between: tuple[tuple[Value, ...], Qualifiers] | None = None,
    ) -> Object:
        """Create an object with its initial values, and enter its initial states.

        Args:
            cls: The object's class.
            name: Its name, or None to generate one.
            between: For an association class, the link's participants and qualifier values.

        Raises:
            EvaluationError: If `name` is in use, or the link is invalid.
        """
        if name in self.graph.objects_by_name:
            raise EvaluationError(f"there is already an object `{name}`")
        link = between and cls.association and self.editor.create_link(cls.association, *between)
        obj = self.graph.add_object(self.graph.generate_name(cls) if name is None else name, cls)
        if link:
            obj.link, link.object = link, obj
        if cls not in self._initializers:
            fields = (field for base in cls.get_linearization() for field in base.attributes)
            stored = [field for field in fields if not field.derivation]
            self._initializers[cls] = stored, build_initial_transitions(cls)
        attributes, creation = self._initializers[cls]
        obj.values = dict.fromkeys(attributes)
        for attribute in attributes:
            if attribute.initial:
                value = self.expressions.run_feature(attribute, attribute.initial, {"self": obj})
                self.graph.set_attribute(obj, attribute, value)
        self.run_as_call(creation, {"self": obj})
        if self.defers_completions:
            self._deferred.add(obj)
        elif cls.get_all_machines():
            self._dispatch_initial_completions(obj)
        return obj

    def _dispatch_initial_completions(self, obj: Object) -> None:
        self._deferred.discard(obj)
        journal_length = len(self.graph.journal)
        try:
            self.run_as_call(build_initial_completions(obj.cls), {"self": obj})
        except EvaluationError:  # The events stay pending, as they do at a reset.
            self.graph.roll_back(journal_length)

    def insert_link(
        self, association: Association, objects: tuple[Value, ...], keys: Qualifiers = ()
    ) -> None:
        """Link `objects`, and create a link object if `association` is an association class."""
        cls = association.link_class
        if cls is None:
            self.editor.create_link(association, objects, keys)
        elif cls.abstract:
            raise EvaluationError(f"`{cls}` is abstract")
        else:
            self.create_object(cls, None, (objects, keys))

    def _invoke_operation(
        self, node: soil.Invocation, target: Value, arguments: list[Value]
    ) -> Value:
        if type(target) is not Object:
            raise EvaluationError(
                f"`{node.operation.name}` is called on an undefined object", node.location
            )
        if self.expressions.call_depth >= MAX_CALL_DEPTH:
            raise make_call_depth_error(node)
        if target in self._deferred:
            self._dispatch_initial_completions(target)
        if procedure := find_dispatch_procedure(target.cls, node.operation.name):
            self.run_as_call(procedure[1], bind_arguments(procedure[0], target, arguments))
            return None
        operation = self.expressions.resolve_override(target.cls, node.operation)
        env = bind_arguments(operation, target, arguments)
        if isinstance(operation.body, Ocl):
            return self.expressions.run_feature(operation, operation.body, env)
        try:
            self.run_as_call(self._lower_call(target.cls, operation), env)
        except EvaluationError as error:
            error.set_context(operation, target)
            raise
        if operation.result and isinstance(operation.body, Soil) and "result" not in env:
            raise EvaluationError(
                f"`{operation}` ended without setting `result`", operation.location
            )
        return env.get("result")

    def _lower_call(self, cls: Class, operation: Operation) -> Statement:
        """Return a whole call, with its conditions and state machines, as one statement."""
        if (cls, operation) not in self._lowered_calls:
            triggers = (machine.get_trigger_operations() for machine in cls.get_all_machines())
            is_trigger = any(operation.name in names for names in triggers)
            is_output = "Output" in operation.marks
            if not (operation.body or operation.postconditions or is_trigger or is_output):
                raise EvaluationError(f"`{operation}` has neither a body nor postconditions")
            diagnostics = Diagnostics()
            call = lower_call(cls, operation, diagnostics)
            diagnostics.raise_errors()
            self._lowered_calls[cls, operation] = soil.Block((*call.guards, call.effect))
        return self._lowered_calls[cls, operation]

    def _compile_value(self, node: Expression) -> CompiledNode:
        """Compile an expression that may be a `new` or a call with side effects."""
        if isinstance(node, soil.Invocation):
            source, *arguments = map(self._compile_value, (node.source, *node.arguments))
            return lambda env: self._invoke_operation(
                node, source(env), [argument(env) for argument in arguments]
            )
        if not isinstance(node, soil.New):
            return self.expressions.compile_expression(node)
        get_name = node.name and self._compile_value(node.name)
        get_participants = self._compile_participants(node)

        def run_new(env: Variables) -> Object:
            name = get_name(env) if get_name else None
            if name is not None and not IDENTIFIER_PATTERN.fullmatch(name):
                raise EvaluationError(f"'{name}' can't name an object: use letters, digits and `_`")
            return self.create_object(node.cls, name, get_participants(env))

        return run_new

    def _compile_participants(self, node: soil.New | soil.Insert | soil.Delete) -> CompiledNode:
        objects = list(map(self._compile_value, node.participants))
        keys = [list(map(self._compile_value, end_keys)) for end_keys in node.qualifiers]
        return lambda env: (
            tuple([get_object(env) for get_object in objects]),
            tuple([tuple([get_key(env) for get_key in end_keys]) for end_keys in keys]),
        )

    def compile_statement(self, node: Statement) -> CompiledNode:
        """Compile `node` to a closure that adds the node's location to errors that have none."""
        closure = self._compile_node(node)

        def run_with_location(env: Variables) -> None:
            try:
                closure(env)
            except EvaluationError as error:
                error.location = error.location if error.location.column else node.location
                raise

        return closure if isinstance(node, soil.Block) else run_with_location

    def _compile_node(self, node: Statement) -> CompiledNode:
        compile_value = self._compile_value
        match node:
            case soil.Block():
                return self._compile_block(node)
            case soil.Perform(action):
                return compile_value(action)
            case soil.Assign(variable, value):
                name, get_value = variable.name, compile_value(value)
                return lambda env: env.__setitem__(name, get_value(env))
            case soil.Pick(variable, count):
                return self._compile_pick(variable.name, compile_value(count))
            case soil.SetAttribute(source, attribute, value):
                get_source, get_value = compile_value(source), compile_value(value)
                return lambda env: self.graph.set_attribute(
                    _require_defined(get_source(env), attribute), attribute, get_value(env)
                )
            case soil.SetRole(source, end, value):
                get_source, get_value = compile_value(source), compile_value(value)
                return lambda env: self._set_role(
                    _require_defined(get_source(env), end), end, get_defined_items(get_value(env))
                )
            case soil.Insert(association) | soil.Delete(association):
                change_link = self.insert_link if type(node) is soil.Insert else self._delete_link
                get_participants = self._compile_participants(node)
                return lambda env: change_link(association, *get_participants(env))
            case soil.Destroy(target):
                get_target = compile_value(target)
                return lambda env: self._destroy_objects(get_target(env))
            case soil.Branch(condition, then, otherwise):
                is_true = compile_value(condition)
                run_then, run_else = map(self.compile_statement, (then, otherwise))
                return lambda env: run_then(env) if is_true(env) else run_else(env)
            case soil.For():
                return self._compile_for(node)
            case soil.While():
                return self._compile_while(node)
            case soil.Require(condition, reason):
                is_true = compile_value(condition)
                return lambda env: is_true(env) or _raise_error(EvaluationError(reason))
            case soil.Fault(message):
                return lambda _: _raise_error(InvalidModel.from_message(node.location, message))
            case soil.Satisfy(unknowns):
                names = ", ".join(f"`{unknown.attribute}`" for unknown in unknowns)
                reason = f"{names} must be sampled at random, which the interpreter can't do"
                return lambda _: _raise_error(EvaluationError(reason))
        raise TypeError(f"not a statement: {node}")

    def _compile_pick(self, name: str, count: CompiledNode) -> CompiledNode:
        def run_pick(env: Variables) -> None:
            candidate_count = count(env)
            env[name] = self.pick_index(candidate_count) if candidate_count > 1 else 0

        return run_pick

    def _compile_block(self, node: soil.Block) -> CompiledNode:
        closures = [self.compile_statement(statement) for statement in node.statements]
        names = [variable.name for variable in node.declared]

        def run_block(env: Variables) -> None:
            shadowed = {name: env[name] for name in names if name in env} if names else None
            for name in names:
                env[name] = None
            for closure in closures:
                closure(env)
            if shadowed:
                env.update(shadowed)

        return run_block

    def _compile_for(self, node: soil.For) -> CompiledNode:
        name = node.variable.name
        source, body = self._compile_value(node.source), self.compile_statement(node.body)

        def run_for(env: Variables) -> None:
            values = source(env)
            for env[name] in values.items if values else ():
                body(env)

        return run_for

    def _compile_while(self, node: soil.While) -> CompiledNode:
        condition, body = self._compile_value(node.condition), self.compile_statement(node.body)

        def run_while(env: Variables) -> None:
            while condition(env):
                self._iteration_count += 1
                if self._iteration_count > MAX_LOOP_ITERATIONS:
                    raise EvaluationError(
                        f"`while` has run {MAX_LOOP_ITERATIONS:,} iterations, and may never end"
                    )
                body(env)

        return run_while

    def _set_role(self, obj: Object, far: AssociationEnd, values: tuple[Object, ...]) -> None:
        graph, near, index = self.graph, far.opposite, far.index
        targets, links = dict.fromkeys(values), list(graph.get_links_at(obj, near))
        common = [link.participants[index] for link in links if link.participants[index] in targets]
        if far.ordered:
            # Links are ordered by insertion, so only a prefix in the right order can be retained.
            matches = [old is new for old, new in zip(common, targets, strict=False)]
            common = common[: [*matches, False].index(False)]
        retained = set(common)
        for link in links:
            if link.participants[index] not in retained:
                self.editor.remove_link(link)
        for target in filterfalse(retained.__contains__, targets):
            for link in (
                list(graph.get_links_at(target, far)) if near.multiplicity.is_to_one else ()
            ):
                self.editor.remove_link(link)
            self.insert_link(far.association, (obj, target) if index else (target, obj))
        self._clear_destroyed_variables()

    def _delete_link(
        self, association: Association, objects: tuple[Value, ...], keys: Qualifiers
    ) -> None:
        link = self.editor.get_link(association, objects, keys)
        self.editor.remove_link(link)
        if link.object:
            self._clear_destroyed_variables()

    def _destroy_objects(self, target: Value) -> None:
        if target is None:
            raise EvaluationError("the object to destroy is undefined")
        for obj in get_defined_items(target):
            if type(obj) is Object:
                self.editor.destroy_object(obj)
        self._clear_destroyed_variables()

    def _clear_destroyed_variables(self) -> None:
        for env in self.frames:
            for name, value in env.items():
                if type(value) is Object and not self.graph.has_object(value):
                    env[name] = None


def _require_defined(obj: Object | None, feature: Attribute | AssociationEnd) -> Object:
    if obj is None:
        raise EvaluationError(f"`{feature.name}` is assigned on an undefined object")
    return obj


def _raise_error(error: Exception) -> NoReturn:
    raise error
