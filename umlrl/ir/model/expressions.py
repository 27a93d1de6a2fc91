"""Define the nodes of typed OCL expressions.

The nodes contain no shorthand: an implicit `self` or iterator is a `Variable`, `xs.a` is a
`collect`, and `->` on a single object calls the standard operation `oclAsSet`.

The model hash covers the names of node classes and of their fields, so renaming one invalidates
stored policies.
"""

from dataclasses import dataclass

from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class, Operation, Vertex
from umlrl.ir.model.trees import Expression as Expression
from umlrl.ir.model.types import Type


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    """Represent a literal, or the result of constant folding."""

    value: object
    """None, a bool, int, float, str or `EnumLiteral`; after folding, any interpreter value."""


@dataclass(frozen=True, eq=False)
class Variable(Expression):
    """Read `self`, `result`, a parameter, or a name bound by `let`, an iterator or SOIL."""

    name: str


@dataclass(frozen=True, eq=False)
class NamedObject(Expression):
    """Look up `@name` or `C.byUseId(name)`; null unless an object of this type has the name."""

    name: Expression
    at_pre: bool = False


@dataclass(frozen=True, eq=False)
class AllInstances(Expression):
    """Evaluate `C.allInstances()`."""

    cls: Class
    at_pre: bool = False


@dataclass(frozen=True, eq=False)
class AttributeRead(Expression):
    """Read a stored or derived attribute of an object, or a field of a data type's value."""

    source: Expression
    attribute: Attribute
    at_pre: bool = False


@dataclass(frozen=True, eq=False)
class Navigation(Expression):
    """Navigate from an object at the end `near` to the objects at the end `far`.

    If `near` is None, the source is a link object. If `far` is None, the result is.
    """

    source: Expression
    near: AssociationEnd | None
    far: AssociationEnd | None
    qualifiers: tuple[Expression, ...] = ()
    at_pre: bool = False


@dataclass(frozen=True, eq=False)
class InState(Expression):
    """Evaluate `source.oclIsInState(state)`."""

    source: Expression
    state: Vertex
    at_pre: bool = False


@dataclass(frozen=True, eq=False)
class QueryCall(Expression):
    """Call a query that the model defines, with dynamic dispatch on the class of `source`."""

    source: Expression
    operation: Operation
    arguments: tuple[Expression, ...]
    at_pre: bool = False


@dataclass(frozen=True, eq=False)
class StandardCall(Expression):
    """Call an operation of the standard library, whose source is the first operand.

    Collection operations are named with their arrow (`->size`, and `->-` for set difference), all
    others without (`size`, `+`, `and`, `=`, `not`). Unary minus is `negate`. Synonyms are replaced
    by the standard name.
    """

    name: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class TypeCall(Expression):
    """Call `oclIsKindOf`, `oclIsTypeOf`, `oclAsType`, `selectByKind` or `selectByType`."""

    name: str
    source: Expression
    target: Type


@dataclass(frozen=True, eq=False)
class If(Expression):
    """Evaluate `if condition then ... else ... endif`, which is null if `condition` is."""

    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass(frozen=True, eq=False)
class Let(Expression):
    """Evaluate `let variable = value in body`."""

    variable: Variable
    value: Expression
    body: Expression


@dataclass(frozen=True, eq=False)
class Loop(Expression):
    """Run an iterator, such as `select`. Only `forAll` and `exists` have several variables."""

    name: str
    source: Expression
    variables: tuple[Variable, ...]
    body: Expression


@dataclass(frozen=True, eq=False)
class Iterate(Expression):
    """Evaluate `source->iterate(variables; accumulator = initial | body)`."""

    source: Expression
    variables: tuple[Variable, ...]
    accumulator: Variable
    initial: Expression
    body: Expression


@dataclass(frozen=True, eq=False)
class Span(Expression):
    """Represent the range `first..last` in a collection literal. Its type is Integer."""

    first: Expression
    last: Expression


@dataclass(frozen=True, eq=False)
class CollectionLiteral(Expression):
    """Construct a collection, such as `Set{1, 3..5}`."""

    items: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class TupleLiteral(Expression):
    """Construct a tuple or a data type's value, with its parts in the order of its type."""

    parts: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class TuplePart(Expression):
    """Read the part `name` of a tuple."""

    source: Expression
    name: str
