"""Define the types and the expression nodes of the kernel IR.

Nodes are immutable and compare by structure. Every node has a `type` and a tuple of `operands`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Literal


class KernelType(Enum):
    """The machine type of an expression. Each value is the annotation in generated code."""

    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    NONE = "None"
    STATE = "State"
    INT_ARRAY = "Int64Buffer"
    FLOAT_ARRAY = "Float64Buffer"


BOOL, INT, FLOAT = KernelType.BOOL, KernelType.INT, KernelType.FLOAT

type Expr = (
    LiteralExpr
    | NameExpr
    | FieldExpr
    | IndexExpr
    | CallExpr
    | MinusExpr
    | BinaryExpr
    | CompareExpr
    | InRangeExpr
    | NotExpr
    | LogicalExpr
    | ConditionalExpr
    | AssignExpr
)


class ExprNode:
    """The base class of all expression nodes."""

    @property
    def operands(self) -> tuple[Expr, ...]:
        """The direct subexpressions, in the order in which they are printed."""
        return ()

    @cached_property
    def height(self) -> int:
        """The number of edges on the longest path to a leaf."""
        return max([operand.height for operand in self.operands], default=-1) + 1


@dataclass(frozen=True)
class LiteralExpr(ExprNode):
    """A number or a Boolean. NaN is not a literal, since it does not equal itself.

    The literals 0.0 and -0.0 are equal, as no OCL operation can tell them apart.
    """

    value: int | float
    type: KernelType


@dataclass(frozen=True)
class NameExpr(ExprNode):
    """A local variable, a parameter, or a global constant or table."""

    name: str
    type: KernelType = INT


@dataclass(frozen=True)
class FieldExpr(ExprNode):
    """`state.name`."""

    name: str
    type: KernelType = INT


@dataclass(frozen=True)
class IndexExpr(ExprNode):
    """`array[index]`."""

    array: Expr
    index: Expr

    @property
    def type(self) -> KernelType:
        return FLOAT if self.array.type is KernelType.FLOAT_ARRAY else INT

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.array, self.index


@dataclass(frozen=True)
class CallExpr(ExprNode):
    """A call of a generated function, a support function or a Python builtin."""

    function: str
    arguments: tuple[Expr, ...]
    type: KernelType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.arguments


@dataclass(frozen=True)
class MinusExpr(ExprNode):
    """`-operand`."""

    operand: Expr

    @property
    def type(self) -> KernelType:
        return self.operand.type

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class BinaryExpr(ExprNode):
    """Arithmetic without an overflow check. `operator` is one of `+ - * / // % &`."""

    left: Expr
    operator: str
    right: Expr
    type: KernelType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.left, self.right


@dataclass(frozen=True)
class CompareExpr(ExprNode):
    """A comparison. `operator` is one of `== != < <= > >=`."""

    left: Expr
    operator: str
    right: Expr
    type = BOOL

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.left, self.right


@dataclass(frozen=True)
class InRangeExpr(ExprNode):
    """`start <= value < stop`."""

    start: Expr
    value: Expr
    stop: Expr
    type = BOOL

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.start, self.value, self.stop


@dataclass(frozen=True)
class NotExpr(ExprNode):
    """`not operand`. Unlike an inverted comparison, it is exact where `operand` compares NaN."""

    operand: Expr
    type = BOOL

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class LogicalExpr(ExprNode):
    """A short-circuit chain. Over rejection codes, `or` yields the first that is not 0."""

    operator: Literal["and", "or"]
    terms: tuple[Expr, ...]

    @property
    def type(self) -> KernelType:
        return join_types(*self.terms)

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.terms


@dataclass(frozen=True)
class ConditionalExpr(ExprNode):
    """`then if condition else otherwise`."""

    condition: Expr
    then: Expr
    otherwise: Expr

    @property
    def type(self) -> KernelType:
        return join_types(self.then, self.otherwise)

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.then, self.condition, self.otherwise


@dataclass(frozen=True)
class AssignExpr(ExprNode):
    """`target := value`."""

    target: NameExpr
    value: Expr

    @property
    def type(self) -> KernelType:
        return self.target.type

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.target, self.value


STATE = NameExpr("state", KernelType.STATE)
"""The first parameter of every generated function."""
TRUE, FALSE = LiteralExpr(True, BOOL), LiteralExpr(False, BOOL)


def join_types(*expressions: Expr) -> KernelType:
    """Return the narrowest scalar type that holds the value of each of `expressions`."""
    types = [expression.type for expression in expressions]
    return FLOAT if FLOAT in types else INT if INT in types else BOOL


def walk_expressions(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Yield `roots` and all their subexpressions, in no particular order."""
    pending = list(roots)
    while pending:
        yield (expression := pending.pop())
        pending += expression.operands
