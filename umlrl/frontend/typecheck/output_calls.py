"""Lower USE's `Write` and `WriteLine` to calls of implicit operations marked `@Output`."""

from umlrl.frontend.syntax.tree import SyntaxNode
from umlrl.frontend.typecheck.access import MemberAccess
from umlrl.frontend.typecheck.checker import TypeChecker
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import Operation
from umlrl.ir.model.statements import Block, Invocation, Perform, Statement
from umlrl.ir.model.text import Soil
from umlrl.ir.model.types import VOID

_OUTPUT_NAMES = ("Write", "WriteLine")


def is_builtin_output(operation: Operation) -> bool:
    """Return whether `operation` represents a `Write` or `WriteLine` call, named by its text."""
    callee, parenthesis, _ = operation.name.partition("(")
    return operation.implicit and bool(parenthesis) and callee.strip() in _OUTPUT_NAMES


def check_output_call(checker: TypeChecker, syntax: SyntaxNode) -> Statement | None:
    """Check a `Write` or `WriteLine` call, or return None if `syntax` is not one.

    The argument is type-checked but never evaluated.
    """
    member, cls = MemberAccess.from_syntax(checker, syntax), checker.scope.context
    if member.name not in _OUTPUT_NAMES or member.call is None:
        return None
    if cls and member.is_feature_of(cls):
        return None
    checker.check_expression(member.get_single_argument("the text to write"))
    location = member.location
    if cls is None or cls.kind != "class":
        return Block(location=location)
    name = " ".join(map(str.strip, checker.source.get_text(syntax).splitlines()))
    if (operation := cls.get_all_operations().get(name)) is None:
        body = Soil("", location, tree=Block())
        operation = Operation(name, cls, body=body, implicit=True, location=location)
        operation.marks["Output"] = Mark("Output", location=location)
        cls.operations.append(operation)
    self_variable = Variable("self", type=cls, location=location)
    call = Invocation(self_variable, operation, (), type=VOID, location=location)
    return Perform(call, location=location)
