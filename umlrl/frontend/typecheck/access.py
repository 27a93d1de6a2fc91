"""Define the member access, which is the part of an expression from a name to its arguments."""

from dataclasses import dataclass
from typing import NoReturn

from umlrl.frontend.syntax.tree import SyntaxNode, get_last_name
from umlrl.frontend.typecheck.checker import TypeChecker
from umlrl.frontend.typecheck.signatures import ITERATORS
from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.types import TupleType, Type
from umlrl.runtime.storage.errors import suggest_name


@dataclass(slots=True)
class MemberAccess:
    """Hold `name[keys]@pre(arguments)`, whose suffixes are optional, and its checker."""

    checker: TypeChecker
    token: SyntaxNode
    location: SourceLocation
    """The location of the whole expression, including its source."""
    brackets: list[SyntaxNode]
    at_pre: bool
    call: SyntaxNode | None
    is_action: bool = False
    """Whether it is a whole SOIL statement or assigned value, and so may have side effects."""

    @classmethod
    def from_syntax(cls, checker: TypeChecker, syntax: SyntaxNode) -> MemberAccess:
        """Create the access from a `feature`, `dot` or `arrow` node."""
        feature = syntax if syntax.kind == "feature" else syntax.children[1]
        path, brackets, at_pre, call = feature.children
        if at_pre and not checker.scope.is_postcondition:
            checker.raise_error(at_pre, "`@pre` is only allowed in a postcondition")
        keys, location = brackets.children if brackets else [], checker.get_location(syntax)
        return cls(checker, get_last_name(path), location, keys, at_pre is not None, call)

    @property
    def name(self) -> str:
        """The member's name, without a qualifying path."""
        return self.token.value

    def raise_error(self, message: str, hint: str = "") -> NoReturn:
        """Report an error at the member's name, and raise `CheckAborted`."""
        self.checker.raise_error(self.token, message, hint)

    def is_feature_of(self, owner: Type) -> bool:
        """Return whether the model, rather than the library, gives `owner` this member."""
        if isinstance(owner, TupleType):
            return self.call is None and self.name in dict(owner.parts)
        if not isinstance(owner, Class):
            return False
        features = self.checker.symbols.get_features(owner)
        return self.name in features.operations if self.call else features.has_property(self.name)

    def get_arguments(self) -> list[SyntaxNode]:
        """Return the argument nodes, or report an error if they declare iterator variables."""
        if self.call is None or self.call.children[0] is None:
            return []
        if self.call.kind == "iteration":
            hint = suggest_name(self.name, ITERATORS)
            self.raise_error(f"`{self.name}` is not an iterator", hint)
        return list(self.call.children[0].children)

    def get_single_argument(self, subject: str) -> SyntaxNode:
        """Return the only argument node, which an error message calls `subject`."""
        arguments = self.get_arguments()
        if len(arguments) != 1:
            self.raise_error(f"`{self.name}` takes one argument, {subject}")
        return arguments[0]

    def check_arguments(self, operation: Operation) -> tuple[Expression, ...]:
        """Check the arguments against the parameters of `operation`."""
        return self.checker.check_call_arguments(operation, self.token, self.get_arguments())
