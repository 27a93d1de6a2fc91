"""Type-check the commands of USE's shell, whose variables need no declaration."""

from collections.abc import Mapping
from dataclasses import dataclass

from umlrl.frontend.syntax.tree import SourceText, SyntaxNode, get_bare_path
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.statements import StatementChecker
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import Constant, Expression, NamedObject, Variable
from umlrl.ir.model.metamodel import Class
from umlrl.ir.model.statements import Assign, Block, Invocation, New, Statement
from umlrl.ir.model.types import STRING, Type
from umlrl.runtime.storage.errors import suggest_name


@dataclass(frozen=True, eq=False)
class EnterOperation(Statement):
    """Start a call whose body is the commands that follow: `openter`."""

    call: Invocation


@dataclass(frozen=True, eq=False)
class ExitOperation(Statement):
    """End the innermost call that `openter` started: `opexit`."""

    result: Expression | None


class CommandChecker(StatementChecker):
    """Type-check a shell command, given the class of each existing object by name."""

    def __init__(
        self,
        scope: NameScope,
        source: SourceText,
        diagnostics: Diagnostics,
        objects: Mapping[str, Class],
    ) -> None:
        super().__init__(scope, source, diagnostics)
        self._existing_objects = objects
        self._created_objects: dict[str, Class] = {}
        self._in_block = False
        self.assigned_types: dict[str, Type] = {}
        """The types of the shell variables that the command assigns."""
        self.used_names: set[str] = set()

    def find_object_class(self, name: str) -> Class | None:
        """Return the class of the object `name`, which exists or which the command creates."""
        return self._created_objects.get(name) or self._existing_objects.get(name)

    def find_variable(self, token: SyntaxNode) -> Expression | None:
        """Resolve `token` to a local variable, a shell variable or an object, in that order."""
        name = token.value
        if name in self.assigned_types and name not in self.locals:
            return Variable(name, type=self.assigned_types[name], location=self.get_location(token))
        if variable := super().find_variable(token):
            self.used_names.add(name)
            return variable
        if cls := self.find_object_class(name):
            location = self.get_location(token)
            return NamedObject(self.make_constant(name, STRING, token), type=cls, location=location)
        return None

    def list_visible_names(self) -> list[str]:
        """Return the names of all variables and objects in scope."""
        object_names = self.symbols.limit_candidates(self._existing_objects)
        return [*super().list_visible_names(), *self.assigned_types, *object_names]

    def _bind_global(self, token: SyntaxNode, type_: Type) -> Variable:
        self.assigned_types[token.value] = type_
        return Variable(token.value, type=type_, location=self.get_location(token))

    def bind_loop_variable(self, token: SyntaxNode, element: Type) -> Variable:
        """Bind a loop variable, which outside a block is a shell variable."""
        if self._in_block or token.value in self.locals:
            return super().bind_loop_variable(token, element)
        return self._bind_global(token, element)

    def check_new(
        self,
        syntax: SyntaxNode,
        path: SyntaxNode,
        name: SyntaxNode | None,
        between: SyntaxNode | None,
    ) -> New:
        """Check a `new`, and record a constant object name for the rest of the command."""
        creation = super().check_new(syntax, path, name, between)
        if isinstance(creation.name, Constant):
            self._created_objects[str(creation.name.value)] = creation.cls
        return creation

    def _check_command(self, syntax: SyntaxNode) -> Statement:
        statements = self.check_each(self.check_statement, syntax.children)
        return statements[0] if len(statements) == 1 else Block(tuple(statements))

    def _check_block(self, syntax: SyntaxNode) -> Statement:
        was_in_block, self._in_block = self._in_block, True
        try:
            return super()._check_block(syntax)
        finally:
            self._in_block = was_in_block

    def _check_assignment(self, syntax: SyntaxNode) -> Statement:
        target, value_syntax = syntax.children
        match get_bare_path(target):
            case [token] if not self._in_block and token.value not in self.locals:
                value, location = self.check_value(value_syntax), self.get_location(syntax)
                return Assign(self._bind_global(token, value.type), value, location=location)
        return super()._check_assignment(syntax)

    def _check_create_objects(self, syntax: SyntaxNode) -> Statement:
        names, path, between = syntax.children
        statements = []
        for token in names.children:
            name = SyntaxNode("STRING", token.start, token.end, value=token.value)
            new = self.check_new(syntax, path, SyntaxNode("object_name", 0, 0, [name]), between)
            statements.append(Assign(self._bind_global(token, new.cls), new, location=new.location))
        return Block(tuple(statements))

    def _check_assign_objects(self, syntax: SyntaxNode) -> Statement:
        names, path = syntax.children
        new = self.check_new(syntax, path, None, None)
        return Block(
            tuple(Assign(self._bind_global(name, new.cls), new) for name in names.children)
        )

    def _check_let_variable(self, syntax: SyntaxNode) -> Statement:
        name, type_syntax, value_syntax = syntax.children[0].children
        value, declared = self.check_binding(name, type_syntax, value_syntax)
        return Assign(self._bind_global(name, declared), value, location=self.get_location(syntax))

    def _check_enter(self, syntax: SyntaxNode) -> Statement:
        source_syntax, token, listing = syntax.children
        source, location = self.check_expression(source_syntax), self.get_location(syntax)
        operations = source.type.get_all_operations() if isinstance(source.type, Class) else {}
        if (operation := operations.get(token.value)) is None:
            hint = suggest_name(token.value, operations)
            self.raise_error(token, f"{source.type} has no operation `{token.value}`", hint)
        arguments = self.check_call_arguments(operation, token, listing.children if listing else [])
        call = Invocation(source, operation, arguments, type=source.type, location=location)
        return EnterOperation(call, location=location)

    def _check_exit(self, syntax: SyntaxNode) -> Statement:
        result = syntax.children[0] and self.check_expression(syntax.children[0])
        return ExitOperation(result, location=self.get_location(syntax))
