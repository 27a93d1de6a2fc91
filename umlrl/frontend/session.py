"""Provide a shell like USE's, which runs SOIL statements and OCL queries on an object graph."""

from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from umlrl.frontend.syntax.parser import parse_source
from umlrl.frontend.syntax.tree import SourceText, SyntaxNode
from umlrl.frontend.typecheck.checker import CheckAborted, NameScope
from umlrl.frontend.typecheck.commands import CommandChecker, EnterOperation, ExitOperation
from umlrl.frontend.typecheck.signatures import is_assignable
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.interpreter.expressions import PreStateView, bind_arguments
from umlrl.interpreter.formatting import format_unqualified_type, format_value
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.operators import Variables
from umlrl.interpreter.values import EvaluationError, Object, Value, get_dynamic_type
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.calls import lower_conditions
from umlrl.ir.lowering.machines.reactions import MachineReaction, lower_reaction
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.metamodel import Invariant, Model, Operation
from umlrl.ir.model.statements import Block, Statement
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import Type


@dataclass(frozen=True)
class QueryResult:
    """Hold the value of a query. It prints as in USE: `2 : Integer`."""

    value: Value

    @property
    def type(self) -> Type:
        """The dynamic type of `value`."""
        return get_dynamic_type(self.value)

    def __str__(self) -> str:
        with raise_recursion_limit():
            return f"{format_value(self.value)} : {format_unqualified_type(self.type)}"

    __repr__ = __str__


@dataclass
class _ShellFrame:
    """Hold the shell's own variables, or those of a call between `openter` and `opexit`."""

    values: Variables = field(default_factory=dict)
    types: dict[str, Type] = field(default_factory=dict)
    operation: Operation | None = None
    reaction: MachineReaction | None = None
    journal_length: int = 0


class ShellSession:
    """Parse, type-check and run SOIL and OCL texts on one object graph."""

    def __init__(
        self,
        model: Model | None = None,
        graph: ObjectGraph | None = None,
        *,
        defers_completions: bool = False,
    ) -> None:
        """Start a session.

        Args:
            model: A type-checked model. The default has no classes.
            graph: The initial state. The default has no objects.
            defers_completions: Whether to delay a new object's completion events until its first
                call.
        """
        self.model = model or Model("")
        self.graph = graph or ObjectGraph(self.model)
        self.interpreter = Interpreter(self.graph, defers_completions=defers_completions)
        self._is_use = model is None or model.location.file.endswith(".use")
        self._symbols = SymbolTable(self.model)
        self._frames = [_ShellFrame()]
        self.warnings = Diagnostics()
        """The warnings for the texts that were accepted."""

    def evaluate(self, expression: str | Text) -> QueryResult:
        """Evaluate an OCL expression, which may use object names and shell variables.

        Returns:
            The result, whose `value` is a Python value and which prints as in USE.

        Raises:
            ModelError: If `expression` has a syntax or type error, or its evaluation fails.
        """
        tree, checker = self._check_text(expression, "expression", CommandChecker.check_expression)
        env = self._get_variables(checker)
        try:
            return QueryResult(
                self.interpreter.run_atomically(lambda: self._evaluate_tree(tree, env))
            )
        except EvaluationError as error:
            error.location = error.location if error.location.column else tree.location
            raise

    def execute(self, command: str | Text) -> None:
        """Execute SOIL statements atomically, as after the `!` in a script.

        Raises:
            ModelError: If `command` has a syntax or type error, or fails. The state is then
                unchanged.
        """
        statement, checker = self._check_text(command, "command", CommandChecker.check_statement)
        env = self._get_variables(checker)
        shell, frame = self._frames[0], self._frames[-1]
        self.interpreter.run_atomically(lambda: self._run_statement(statement, env))
        for name in (*checker.used_names, *checker.assigned_types):
            owner = frame if name in checker.assigned_types or name in frame.types else shell
            value = owner.values[name] = env[name]
            if static_type := checker.assigned_types.get(name):
                owner.types[name] = value.cls if type(value) is Object else static_type

    def check(self) -> dict[str, bool]:
        """Return whether each invariant holds, by its name `Class::name`."""
        invariants = (invariant for cls in self.model.classifiers for invariant in cls.invariants)
        return {str(invariant): self._is_satisfied(invariant) for invariant in invariants}

    def _evaluate_tree(self, tree: Expression, env: Variables) -> Value:
        # Each tree is evaluated once, so caching its closure would only leak memory.
        return self.interpreter.expressions.compile_expression(tree)(env)

    def _is_satisfied(self, invariant: Invariant) -> bool:
        try:
            return self.interpreter.is_satisfied(invariant)
        except EvaluationError:
            return False

    def _check_text[T](
        self, text: str | Text, start: str, check: Callable[[CommandChecker, SyntaxNode], T]
    ) -> tuple[T, CommandChecker]:
        text = Text(text) if isinstance(text, str) else text
        source = SourceText(text.text, text.location, is_use=self._is_use)
        diagnostics = Diagnostics()
        if syntax := parse_source(source, start, diagnostics):
            frames = self._frames
            types = ChainMap(frames[-1].types, frames[0].types) if frames[1:] else frames[0].types
            scope = NameScope(self.model, variables=types, symbols=self._symbols)
            checker = CommandChecker(scope, source, diagnostics, self.graph.classes_by_name)
            with suppress(CheckAborted), raise_recursion_limit():
                checked = check(checker, syntax)
                self.warnings.extend(diagnostics)
                return checked, checker
        raise InvalidModel(diagnostics.errors)

    def _get_variables(self, checker: CommandChecker) -> Variables:
        env = {}
        for name in (*checker.used_names, *checker.assigned_types):
            value = self._frames[-1].values.get(name, self._frames[0].values.get(name))
            is_destroyed = type(value) is Object and not self.graph.has_object(value)
            env[name] = None if is_destroyed else value
        return env

    def _run_statement(self, statement: Statement, env: Variables) -> None:
        interpreter = self.interpreter
        if isinstance(statement, EnterOperation):
            self._enter_operation(statement, env)
        elif isinstance(statement, ExitOperation):
            self._exit_operation(statement, env)
        else:
            interpreter.frames.append(env)
            try:
                interpreter.compile_statement(statement)(env)
            finally:
                interpreter.frames.pop()

    def _enter_operation(self, statement: EnterOperation, env: Variables) -> None:
        call, expressions = statement.call, self.interpreter.expressions
        target = self._evaluate_tree(call.source, env)
        arguments = [self._evaluate_tree(argument, env) for argument in call.arguments]
        if type(target) is not Object:
            raise EvaluationError(
                f"`{call.operation.name}` is called on an undefined object", call.location
            )
        operation = expressions.resolve_override(target.cls, call.operation)
        reaction = lower_reaction(target.cls, operation)
        values = bind_arguments(operation, target, arguments)
        types = {"self": target.cls} | {item.name: item.type for item in operation.parameters}
        frame = _ShellFrame(values, types, operation, reaction, len(self.graph.journal))
        values.update(dict.fromkeys(item.name for item in reaction.local_variables))
        checks = lower_conditions(operation, "pre")
        self.interpreter.run_as_call(Block((*checks, *reaction.guards, reaction.before)), values)
        self._frames.append(frame)
        self.interpreter.frames.append(values)

    def _exit_operation(self, statement: ExitOperation, env: Variables) -> None:
        frame, expressions = self._frames[-1], self.interpreter.expressions
        operation, result = frame.operation, statement.result
        if operation is None or frame.reaction is None:
            raise EvaluationError("there is no open call to exit", statement.location)
        frame.values["result"] = result and self._evaluate_tree(result, env)
        self._frames.pop()
        self.interpreter.frames.pop()
        outer_pre_state = expressions.pre_state
        expressions.pre_state = pre_state = PreStateView(frame.journal_length)
        try:
            if operation.result and not (result and is_assignable(result.type, operation.result)):
                message = f"`{operation}` needs a result of type {operation.result}"
                raise EvaluationError(message, statement.location)
            epilogue = Block((*lower_conditions(operation, "post"), frame.reaction.after))
            self.interpreter.compile_statement(epilogue)(frame.values)
        except EvaluationError:
            # The call has ended regardless, so its machines must not stay in mid-transition.
            target = frame.values["self"]
            for attribute in getattr(target, "values", ()):
                if attribute.name.startswith("$"):
                    target.values[attribute] = pre_state.read_attribute(
                        self.graph, target, attribute
                    )
            raise
        finally:
            expressions.pre_state = outer_pre_state
