"""Build OCL expression trees, folding constant conditions. Undefined counts as false."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import batched

from umlrl.ir.diagnostics import SourceLocation
from umlrl.ir.lowering.variable_binding import compute_tree_key
from umlrl.ir.model.expressions import (
    AllInstances,
    AttributeRead,
    Constant,
    Expression,
    InState,
    StandardCall,
    Variable,
)
from umlrl.ir.model.metamodel import Attribute, Class
from umlrl.ir.model.types import BOOLEAN, INTEGER, CollectionType, Type

TRUE = Constant(True, type=BOOLEAN)
FALSE = Constant(False, type=BOOLEAN)

_MAX_CHAINED_OPERANDS = 8


def build_standard_call(name: str, *operands: Expression, type: Type = BOOLEAN) -> Expression:
    """Return a call of the standard library operation `name`, at the first operand's location."""
    return StandardCall(name, operands, type=type, location=operands[0].location)


def build_constant(value: object, type: Type, location: SourceLocation) -> Constant:
    """Return the literal `value` with the static type `type`."""
    return Constant(value, type=type, location=location)


def build_integer(value: int, location: SourceLocation) -> Constant:
    """Return the Integer literal `value`."""
    return Constant(value, type=INTEGER, location=location)


def build_sum(left: Expression, right: Expression) -> Expression:
    """Return the Integer expression `left + right`."""
    return build_standard_call("+", left, right, type=INTEGER)


def build_read(source: Expression, attribute: Attribute) -> Expression:
    """Return the expression `source.<attribute>`."""
    return AttributeRead(source, attribute, type=attribute.type, location=source.location)


def build_extent(cls: Class, location: SourceLocation) -> Expression:
    """Return the expression `cls.allInstances()`."""
    return AllInstances(cls, type=CollectionType("Set", cls), location=location)


def is_constant(expression: Expression, value: bool) -> bool:
    """Return whether `expression` is the Boolean literal `value`."""
    return isinstance(expression, Constant) and expression.value is value


def build_and(conditions: Iterable[Expression]) -> Expression:
    """Return the conjunction of `conditions` without constants and duplicates; TRUE if empty."""
    return _join_conditions("and", conditions, TRUE, FALSE)


def iter_conjuncts(condition: Expression) -> Iterator[Expression]:
    """Yield the operands of the top-level `and` operations of `condition`, from left to right."""
    if isinstance(condition, StandardCall) and condition.name == "and":
        for operand in condition.operands:
            yield from iter_conjuncts(operand)
    else:
        yield condition


def build_or(conditions: Iterable[Expression]) -> Expression:
    """Return the disjunction of `conditions` without constants and duplicates; FALSE if empty."""
    return _join_conditions("or", conditions, FALSE, TRUE)


def _join_conditions(
    operator: str, conditions: Iterable[Expression], identity: Constant, absorbing: Constant
) -> Expression:
    operands = [operand for operand in conditions if not is_constant(operand, identity is TRUE)]
    if any(is_constant(operand, absorbing is TRUE) for operand in operands):
        return absorbing
    if len(operands) > 1:
        operands = list({compute_tree_key(operand): operand for operand in operands}.values())
    join = partial(build_standard_call, operator)
    # Grouping keeps the tree shallow however many states a machine has.
    while len(operands) > _MAX_CHAINED_OPERANDS:
        batches = batched(operands, _MAX_CHAINED_OPERANDS, strict=False)
        operands = [reduce(join, batch) for batch in batches]
    return reduce(join, operands) if operands else identity


def build_is_true(condition: Expression) -> Expression:
    """Return a condition that is true if `condition` is, and false if it is false or undefined."""
    if _is_total(condition):
        return condition
    return build_standard_call("=", condition, build_constant(True, BOOLEAN, condition.location))


def build_is_not_true(condition: Expression) -> Expression:
    """Return a condition that is true if `condition` is false or undefined."""
    if isinstance(condition, Constant):
        return FALSE if condition.value else TRUE
    if _is_total(condition):
        return build_standard_call("not", condition)
    return build_standard_call("<>", condition, build_constant(True, BOOLEAN, condition.location))


def _is_total(condition: Expression) -> bool:
    """Return whether `condition` is provably never undefined."""
    match condition:
        case Constant(value=bool()) | InState(source=Variable(name="self")):
            return True
        case Variable():
            return condition.name.startswith("$")
        case StandardCall(name="and" | "or" | "not"):
            return all(map(_is_total, condition.operands))
    return isinstance(condition, StandardCall) and condition.name in ("=", "<>", "oclIsUndefined")
