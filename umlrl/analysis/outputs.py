"""`@Output`: an operation whose calls are reported to the environment's user."""

from dataclasses import dataclass

from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Operation
from umlrl.ir.model.statements import Statement


@dataclass(frozen=True, eq=False)
class Emit(Statement):
    """Report that `operation` is called on the object `source`. It changes no variable."""

    source: Expression
    operation: Operation


def format_output_name(object_name: str, operation: Operation) -> str:
    """Return a name like that of an action. A name that is a whole call or a text gets no `()`."""
    parentheses = "()" if operation.name.isidentifier() else ""
    return f"{object_name}.{operation.name}{parentheses}"
