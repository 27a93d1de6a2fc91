"""Represent a compiled OCL value: a kernel expression, and what is statically known about it."""

import math
import sys
from dataclasses import dataclass, replace

from umlrl.codegen.ir.constructors import (
    build_and,
    build_call,
    build_comparison,
    build_conditional,
    build_not,
    build_or,
    to_expression,
)
from umlrl.codegen.ir.expressions import (
    BOOL,
    FALSE,
    FLOAT,
    INT,
    TRUE,
    Expr,
    KernelType,
    LiteralExpr,
    MinusExpr,
    NameExpr,
)
from umlrl.codegen.symbols import NAN, NONE, UNDEFINED
from umlrl.ir.model.limits import MAX_EXACT_INTEGER
from umlrl.ir.model.types import (
    BOOLEAN,
    INTEGER,
    REAL,
    STRING,
    UNLIMITED_NATURAL,
    CollectionType,
    Type,
)
from umlrl.runtime.core.variables import INT64_MAX

type Number = int | float

UNBOUNDED = (-math.inf, math.inf)
MAX_ITEM_COUNT = 2**40
"""An upper bound on the iterations of any loop, which bounds counts and sums."""
PLACEHOLDER = NameExpr("<placeholder>")
"""The expression of a prototype: a `CompiledValue` that only describes a set of values."""


@dataclass(frozen=True, slots=True)
class CompiledValue:
    """A kernel expression for an OCL value.

    A Real is a float, a Boolean that is known to be defined is a bool, and everything else is an
    int: the index of an object, a literal or a string, or the handle of a list. An undefined value
    has two representations, `is_nullable` and `conditions`. Neither costs anything at run time
    where the value is known to be defined.
    """

    expression: Expr
    type: Type
    is_nullable: bool = False
    """Whether `expression` may evaluate to the null of `type`. A nullable Boolean is an int."""
    conditions: tuple[Expr, ...] = ()
    """Conditions to test first, in order. Unless all hold, the value is undefined."""
    low: Number = -math.inf
    high: Number = math.inf
    """Bounds on a number, or on the numbers in a collection."""
    has_null_items: bool = True
    """Whether a collection may contain undefined items."""
    item_range: range | None = None
    """The words of a constant collection, if they are consecutive."""
    strings: frozenset[str] | None = None
    """All values that a String can have, if they are known."""

    @property
    def may_be_undefined(self) -> bool:
        """Whether the value may be undefined, in either representation."""
        return self.is_nullable or bool(self.conditions)

    @property
    def guard(self) -> Expr:
        """The conjunction of `conditions`."""
        return build_and(*self.conditions)

    @property
    def is_atomic(self) -> bool:
        """Whether the value is an optionally negated name or literal, which is free to repeat."""
        expression = self.expression
        operand = expression.operand if isinstance(expression, MinusExpr) else expression
        return not self.conditions and isinstance(operand, NameExpr | LiteralExpr)

    @property
    def is_null_literal(self) -> bool:
        """Whether `expression` is the null constant of `type`."""
        return self.expression == _get_null_expression(self.type)

    @property
    def may_lose_precision(self) -> bool:
        """Whether a number may be so large that floats do not represent every integer."""
        return self.low <= -MAX_EXACT_INTEGER or self.high >= MAX_EXACT_INTEGER

    @property
    def kernel_type(self) -> KernelType:
        """The type of a variable that holds the value."""
        if self.type is BOOLEAN and not self.may_be_undefined:
            return BOOL
        return FLOAT if self.type is REAL else INT

    def with_expression(self, expression: Expr) -> CompiledValue:
        """Return the same description for another `expression`."""
        return replace(self, expression=expression)

    def without_conditions(self) -> CompiledValue:
        """Return the value for code that runs only where `conditions` hold."""
        return replace(self, conditions=()) if self.conditions else self

    def to_nullable(self) -> CompiledValue:
        """Fold the conditions into the expression, which is null where they fail."""
        if not self.conditions:
            return self
        return select_value(self.guard, self.without_conditions(), make_null(self.type))

    def build_null_test(self) -> Expr:
        """Test whether the expression is null, ignoring its conditions."""
        if not self.is_nullable:
            return FALSE
        if self.is_null_literal:
            return TRUE
        if self.type is REAL:
            return build_call("math.isnan", BOOL, self)
        return build_comparison(self, "==", _get_null_expression(self.type))

    def build_undefined_test(self) -> Expr:
        """Test whether the value is undefined, in either representation."""
        return build_or(*map(build_not, self.conditions), self.build_null_test())

    def build_truth_test(self, expected: bool) -> Expr:
        """Test whether a Boolean equals `expected`, which an undefined one never does."""
        if self.is_nullable:
            test = FALSE if self.is_null_literal else build_comparison(self, "==", int(expected))
        else:
            test = self.expression if expected else build_not(self.expression)
        return build_and(*self.conditions, test)


def is_integer(type_: Type) -> bool:
    """Return whether `type_` is Integer or UnlimitedNatural."""
    return type_ in (INTEGER, UNLIMITED_NATURAL)


def get_max_value(type_: Type) -> Number:
    """Return the greatest number that a variable of `type_`, or an item of it, can hold."""
    if isinstance(type_, CollectionType):
        return get_max_value(type_.element)
    return sys.float_info.max if type_ is REAL else INT64_MAX


def make_boolean(condition: Expr) -> CompiledValue:
    """Wrap `condition` as a defined Boolean."""
    return CompiledValue(condition, BOOLEAN)


def make_number(number: Number, type_: Type) -> CompiledValue:
    """Make a literal of the numeric `type_`."""
    number = float(number) if type_ is REAL else number
    return CompiledValue(to_expression(number), type_, low=number, high=number)


def make_unknown(
    type_: Type, expression: Expr = PLACEHOLDER, is_nullable: bool = True
) -> CompiledValue:
    """Describe an `expression` of which only the type is known."""
    bound = math.inf if type_ is REAL else get_max_value(type_)
    return CompiledValue(expression, type_, is_nullable, low=-bound, high=bound)


def make_null(type_: Type) -> CompiledValue:
    """Make the undefined value of `type_`. Its bounds are empty, so merging it widens nothing."""
    return CompiledValue(
        _get_null_expression(type_),
        type_,
        is_nullable=True,
        low=math.inf,
        high=-math.inf,
        has_null_items=False,
        strings=frozenset() if type_ is STRING else None,
    )


def _get_null_expression(type_: Type) -> Expr:
    return NAN if type_ is REAL else UNDEFINED if is_integer(type_) else NONE


def merge_values(*values: CompiledValue, expression: Expr = PLACEHOLDER) -> CompiledValue:
    """Describe an `expression` that equals one of `values`, none of which has conditions."""
    strings = [value.strings for value in values if value.strings is not None]
    return CompiledValue(
        expression,
        values[0].type,
        is_nullable=any(value.is_nullable for value in values),
        low=min(value.low for value in values),
        high=max(value.high for value in values),
        has_null_items=any(value.has_null_items for value in values),
        strings=frozenset().union(*strings) if len(strings) == len(values) else None,
    )


def select_value(condition: Expr, then: CompiledValue, otherwise: CompiledValue) -> CompiledValue:
    """Return the value that is `then` where `condition` holds, and `otherwise` elsewhere."""
    if isinstance(condition, LiteralExpr):
        return then if condition.value else otherwise
    then, otherwise = then.to_nullable(), otherwise.to_nullable()
    return merge_values(then, otherwise, expression=build_conditional(condition, then, otherwise))


def decode_word(word: Expr, prototype: CompiledValue) -> CompiledValue:
    """Read a value like `prototype` from the int or float that a slot, table or list stores."""
    if prototype.type is BOOLEAN and not prototype.is_nullable:
        return make_boolean(build_comparison(word, "==", 1))
    return replace(prototype, expression=word, conditions=())


def negate_value(value: CompiledValue) -> CompiledValue:
    """Negate a defined Boolean."""
    return make_boolean(build_not(value.expression))
