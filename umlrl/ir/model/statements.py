"""Define the nodes of typed SOIL statements, and the additional ones that lowering produces.

The model hash covers the names of node classes and of their fields, so renaming one invalidates
stored policies.
"""

from dataclasses import dataclass

from umlrl.ir.model.expressions import Expression, Variable
from umlrl.ir.model.metamodel import Association, AssociationEnd, Attribute, Class, Operation
from umlrl.ir.model.trees import Node
from umlrl.ir.model.trees import Statement as Statement


@dataclass(frozen=True, eq=False)
class Invocation(Expression):
    """Call an operation that is not a query. It is never part of a larger expression."""

    source: Expression
    operation: Operation
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class New(Expression):
    """Create an object: `new C(name) between (...)`. It is never part of a larger expression."""

    cls: Class
    name: Expression | None = None
    participants: tuple[Expression, ...] = ()
    qualifiers: tuple[tuple[Expression, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class Block(Statement):
    """Run statements in sequence."""

    statements: tuple[Statement, ...] = ()
    declared: tuple[Variable, ...] = ()
    """Its local variables, which start as null."""


@dataclass(frozen=True, eq=False)
class Perform(Statement):
    """Evaluate an `Invocation` or a `New`, and discard its result."""

    action: Expression


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    """Assign `value` to a local variable."""

    variable: Variable
    value: Expression


@dataclass(frozen=True, eq=False)
class SetAttribute(Statement):
    """Assign `value` to an attribute of the object `source`."""

    source: Expression
    attribute: Attribute
    value: Expression


@dataclass(frozen=True, eq=False)
class Insert(Statement):
    """Create a link: `insert (...) into association`."""

    association: Association
    participants: tuple[Expression, ...]
    qualifiers: tuple[tuple[Expression, ...], ...] = ()
    """The qualifier values of each end, or empty if no end has any."""


@dataclass(frozen=True, eq=False)
class Delete(Statement):
    """Remove a link: `delete (...) from association`."""

    association: Association
    participants: tuple[Expression, ...]
    qualifiers: tuple[tuple[Expression, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class Destroy(Statement):
    """Destroy an object, or each object of a collection."""

    target: Expression


@dataclass(frozen=True, eq=False)
class Branch(Statement):
    """Run `then` if `condition` is true, and `otherwise` if it is false or null."""

    condition: Expression
    then: Statement
    otherwise: Statement = Block()


@dataclass(frozen=True, eq=False)
class For(Statement):
    """Run `body` for each element of the collection `source`."""

    variable: Variable
    source: Expression
    body: Statement


@dataclass(frozen=True, eq=False)
class While(Statement):
    """Repeat `body` while `condition` is true."""

    condition: Expression
    body: Statement


@dataclass(frozen=True, eq=False)
class SetRole(Statement):
    """Replace the objects linked to `source` at a binary end by the object(s) in `value`.

    If the opposite end is to-one, each new object is unlinked from its previous partner.
    """

    source: Expression
    end: AssociationEnd
    value: Expression


@dataclass(frozen=True, eq=False)
class Require(Statement):
    """Reject the call unless `condition` is true. `@pre` refers to the state before the call."""

    condition: Expression
    reason: str
    """The rejection message, such as `precondition Line::load::hasRoom is false`."""
    label: str = ""
    """For a precondition or a postcondition, the result of `Operation.get_condition_label`."""


@dataclass(frozen=True, eq=False)
class Fault(Statement):
    """Raise a runtime error, which indicates a defect in the model rather than an invalid call."""

    message: str


@dataclass(frozen=True, eq=False)
class Pick(Statement):
    """Assign `variable` a uniform random index below `count`, or 0 if `count` is less than 2."""

    variable: Variable
    count: Expression


@dataclass(frozen=True, eq=False)
class Unknown(Node):
    """Identify an attribute that `Satisfy` samples, of one object or of each in a collection."""

    source: Expression
    attribute: Attribute


@dataclass(frozen=True, eq=False)
class Satisfy(Statement):
    """Sample `unknowns` jointly and uniformly among the values for which `body` succeeds.

    Then run `body`. If there are no such values, the call is rejected with `reason`.
    """

    unknowns: tuple[Unknown, ...]
    body: Statement
    reason: str
