"""Define the type checker's base class, which tracks scopes and reports errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import NoReturn

from umlrl.frontend.syntax.tree import SourceText, SyntaxNode, get_bare_path
from umlrl.frontend.typecheck.signatures import is_assignable
from umlrl.frontend.typecheck.symbols import SymbolTable, UnresolvedType
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.expressions import CollectionLiteral, Expression, Variable
from umlrl.ir.model.metamodel import Class, Model, Operation, Parameter
from umlrl.ir.model.sites import TextSite
from umlrl.ir.model.types import INTEGER, REAL, VOID, CollectionType, Type

_MAX_VARIABLES = 1000


@dataclass(frozen=True)
class NameScope:
    """Describe the names that a text can use."""

    model: Model
    context: Class | None = None
    """The class of `self`."""
    variables: Mapping[str, Type] = field(default_factory=dict)
    is_postcondition: bool = False
    """Whether the text is a postcondition, and so may use `@pre`."""
    symbols: SymbolTable | None = None
    """The model's symbol table, to share when many texts are checked."""

    @classmethod
    def from_site(cls, site: TextSite, symbols: SymbolTable) -> NameScope:
        """Return the scope of the text at `site`."""
        context = site.owner if site.has_self else None
        return cls(symbols.model, context, site.variables, site.role == "postcondition", symbols)


class CheckAborted(Exception):
    """Signal that an error has been reported, so that dependent checks are skipped."""


class TypeChecker(ABC):
    """Hold the variables in scope at one point of a text, and provide the shared checks.

    The `check_*` methods return a typed tree, or report an error and raise `CheckAborted`.
    """

    def __init__(self, scope: NameScope, source: SourceText, diagnostics: Diagnostics) -> None:
        self.scope = scope
        self.symbols = scope.symbols or SymbolTable(scope.model)
        self.source = source
        self.diagnostics = diagnostics
        self.get_location = source.get_location
        self.is_use = source.is_use
        self.locals: dict[str, Variable] = {}
        """The variables that the text binds, by their names in the source."""
        self.implicit_sources: list[Variable] = []
        """The variables whose features need no prefix, innermost last."""
        self._used_names: set[str] = set()
        if scope.context:
            self.locals["self"] = Variable("self", type=scope.context)
            self.implicit_sources.append(self.locals["self"])

    @abstractmethod
    def check_expression(self, syntax: SyntaxNode, type_hint: Type | None = None) -> Expression:
        """Check an expression. `type_hint` only selects the enumeration of a bare literal."""

    def check_as_type(self, syntax: SyntaxNode, expected: Type, subject: str) -> Expression:
        """Check an expression that must have the type `expected`; errors call it `subject`."""
        return self.require_type(self.check_expression(syntax, expected), expected, subject)

    def require_type(self, expression: Expression, expected: Type, subject: str) -> Expression:
        """Return `expression` if it is assignable to `expected`; errors call it `subject`."""
        if is_assignable(expression.type, expected):
            return expression
        message = f"{subject} must be {expected}, but is {expression.type}"
        hint = _suggest_conversion(expression.type, expected)
        self.diagnostics.add_error(expression.location, message, hint)
        raise CheckAborted

    def check_values(
        self, values: list[SyntaxNode], parameters: list[Parameter], noun: str
    ) -> tuple[Expression, ...]:
        """Check one of `values` against the type of each of `parameters`."""
        checks = [
            partial(self.check_as_type, value, parameter.type, f"the {noun} `{parameter}`")
            for value, parameter in zip(values, parameters, strict=True)
        ]
        return tuple(self.run_checks(*checks))

    def check_call_arguments(
        self, operation: Operation, token: SyntaxNode, arguments: list[SyntaxNode]
    ) -> tuple[Expression, ...]:
        """Check `arguments` against the parameters of `operation`, which `token` names."""
        if len(arguments) != (arity := len(operation.parameters)):
            expected = f"{arity} argument{'s' * (arity != 1)}"
            message = f"`{operation.name}` takes {expected}, not {len(arguments)}"
            self.raise_error(token, message, f"It is declared as `{operation.signature}`.")
        return self.check_values(arguments, operation.parameters, "argument")

    def check_binding(
        self, name: SyntaxNode, type_syntax: SyntaxNode | None, value: SyntaxNode
    ) -> tuple[Expression, Type]:
        """Check `name : Type = value`, whose type is optional, and return value and type."""
        if type_syntax is None:
            checked = self.check_expression(value)
            return checked, checked.type
        declared = self.resolve_type(type_syntax)
        return self.check_as_type(value, declared, f"the value of `{name.value}`"), declared

    def make_empty_collection(
        self, type_syntax: SyntaxNode, location: SourceLocation
    ) -> Expression:
        """Return an empty literal of the concrete collection type `type_syntax`."""
        declared = self.resolve_type(type_syntax)
        if not isinstance(declared, CollectionType) or declared.kind == "Collection":
            self.raise_error(type_syntax, "expected Set, Bag, Sequence or OrderedSet")
        return CollectionLiteral((), type=declared, location=location)

    def add_warning(self, syntax: SyntaxNode, message: str, hint: str = "") -> None:
        """Report a warning at `syntax`."""
        self.diagnostics.add_warning(self.get_location(syntax), message, hint)

    def raise_error(self, syntax: SyntaxNode, message: str, hint: str = "") -> NoReturn:
        """Report an error at `syntax`, and raise `CheckAborted`."""
        self.diagnostics.add_error(self.get_location(syntax), message, hint)
        raise CheckAborted

    def check_each[T, R](self, check: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply `check` to all `items`, even after one has failed, and return the results."""
        results, has_failed = [], False
        for item in items:
            try:
                results.append(check(item))
            except CheckAborted:
                has_failed = True
        if has_failed:
            raise CheckAborted
        return results

    def run_checks[R](self, *checks: Callable[[], R]) -> list[R]:
        """Run all `checks`, even after one has failed, and return their results."""
        return self.check_each(lambda check: check(), checks)

    def resolve_type(self, syntax: SyntaxNode) -> Type:
        """Resolve a type, which is parsed as an expression when it is an argument."""
        if tokens := get_bare_path(syntax):
            syntax = tokens[-1]
        if syntax.kind not in ("path", "NAME", "collection_type", "tuple_type"):
            self.raise_error(syntax, "expected a type")
        resolved = self.symbols.resolve_type(syntax, self.source, self.diagnostics)
        if isinstance(resolved, UnresolvedType):
            raise CheckAborted
        return resolved

    def find_variable(self, token: SyntaxNode) -> Expression | None:
        """Return a reference to the variable that `token` names, or None if there is none."""
        if bound := self.locals.get(token.value):
            return Variable(bound.name, type=bound.type, location=self.get_location(token))
        if declared := self.scope.variables.get(token.value):
            return Variable(token.value, type=declared, location=self.get_location(token))
        return None

    def list_visible_names(self) -> list[str]:
        """Return the names of all variables in scope."""
        return [*self.locals, *self.scope.variables]

    def make_variable(self, stem: str, type_: Type, syntax: SyntaxNode) -> Variable:
        """Return a variable named after `stem`, numbered so that it shadows no other."""
        if len(self._used_names) >= _MAX_VARIABLES:
            self.raise_error(syntax, f"more than {_MAX_VARIABLES:,} variables are in scope here")
        for number in count(1):
            name = f"{stem}{number}" if number > 1 else stem
            if not (name in self._used_names or name in self.scope.variables or name == "self"):
                break
        self._used_names.add(name)
        return Variable(name, type=type_, location=self.get_location(syntax))

    def bind_variable(self, token: SyntaxNode, type_: Type) -> Variable:
        """Declare the variable that `token` names in the current scope, and return it."""
        self.locals[token.value] = self.make_variable(token.value, type_, token)
        return self.locals[token.value]

    @contextmanager
    def open_scope(self) -> Iterator[None]:
        """Open a nested scope, whose variables are discarded on exit."""
        saved = dict(self.locals), list(self.implicit_sources), set(self._used_names)
        try:
            yield
        finally:
            self.locals, self.implicit_sources, self._used_names = saved


def _suggest_conversion(actual: Type, expected: Type) -> str:
    if actual is REAL and expected is INTEGER:
        return "Round it with `.floor()` or `.round()`, or divide with `div`."
    if isinstance(actual, CollectionType) and isinstance(expected, CollectionType):
        if expected.element is VOID:
            return f"An empty collection has no element type: declare the variable as {actual}."
        is_convertible = actual.element.conforms_to(expected.element)
        return f"Convert it with `->as{expected.kind}()`." if is_convertible else ""
    if isinstance(expected, Class) and expected.conforms_to(actual):
        return f"Cast it with `.oclAsType({expected})`."
    return ""
