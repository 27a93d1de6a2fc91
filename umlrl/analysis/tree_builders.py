"""Builders for the OCL and SOIL trees that pools, encodings and ensembles are lowered to."""

from collections.abc import Iterable

from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import Collection, Object, Value
from umlrl.ir.diagnostics import UNKNOWN_LOCATION, SourceLocation
from umlrl.ir.lowering.expression_builders import build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.metamodel import AssociationEnd, Class, Operation
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, INTEGER, VOID, CollectionType, Type, get_element_type

NULL = ocl.Constant(None, type=VOID)

_STATE_READS = ocl.AttributeRead | ocl.Navigation | ocl.QueryCall | ocl.InState | ocl.AllInstances


def is_closed(expression: Expression) -> bool:
    """Return whether `expression` reads nothing of any object, and so needs no instance."""
    return not any(isinstance(node, _STATE_READS | ocl.NamedObject) for node in expression.walk())


def evaluate_closed(expression: Expression, graph: ObjectGraph) -> Value:
    """Return the value of `expression` if it is closed, and None otherwise."""
    return Interpreter(graph).evaluate_expression(expression, {}) if is_closed(expression) else None


def declare_parameters(operation: Operation) -> list[ocl.Variable]:
    """Return a variable for each parameter of `operation`."""
    return [ocl.Variable(parameter.name, type=parameter.type) for parameter in operation.parameters]


def build_integer(value: int) -> Expression:
    """Build an Integer literal."""
    return ocl.Constant(value, type=INTEGER)


def build_not(condition: Expression) -> Expression:
    """Build `not condition`."""
    return build_standard_call("not", condition)


def build_is_defined(value: Expression) -> Expression:
    """Build `value.isDefined()`."""
    return build_standard_call("isDefined", value)


def build_null_or(value: Expression, condition: Expression) -> Expression:
    """Build `value.oclIsUndefined() or condition`."""
    return build_standard_call("or", build_standard_call("oclIsUndefined", value), condition)


def build_size(collection: Expression) -> Expression:
    """Build `collection->size()`."""
    return build_standard_call("->size", collection, type=INTEGER)


def build_at(sequence: Expression, position: Expression) -> Expression:
    """Build `sequence->at(position)`."""
    return build_standard_call("->at", sequence, position, type=get_element_type(sequence.type))


def build_for_all(source: Expression, variable: ocl.Variable, condition: Expression) -> Expression:
    """Build `source->forAll(variable | condition)`."""
    return ocl.Loop("forAll", source, (variable,), condition, type=BOOLEAN)


def build_all_instances(cls: Class) -> Expression:
    """Build `cls.allInstances()`."""
    return ocl.AllInstances(cls, type=CollectionType("Set", cls))


def build_constant_set(objects: Iterable[Object], cls: Class) -> Expression:
    """Build a constant of type `Set(cls)`."""
    return ocl.Constant(Collection("Set", tuple(objects)), type=CollectionType("Set", cls))


def build_constant_sequence(values: Iterable[Value], element_type: Type) -> Expression:
    """Build a constant of type `Sequence(element_type)`."""
    type_ = CollectionType("Sequence", element_type)
    return ocl.Constant(Collection("Sequence", tuple(values)), type=type_)


def build_navigation(source: Expression, end: AssociationEnd) -> Expression:
    """Build `source.end`, for a binary association."""
    return ocl.Navigation(source, end.opposite, end, type=end.get_navigation_type(end.opposite))


def build_unlinked_test(source: Expression, end: AssociationEnd) -> Expression:
    """Build the condition that `source` has no link to `end`."""
    test = "oclIsUndefined" if end.multiplicity.is_to_one else "->isEmpty"
    return build_standard_call(test, build_navigation(source, end))


def build_internal_call(
    target: Expression, name: str, location: SourceLocation = UNKNOWN_LOCATION
) -> soil.Statement:
    """Build a call of an undeclared operation, which `BehaviorTable` resolves by `name`."""
    assert isinstance(target.type, Class)
    operation = Operation(name, target.type, location=location)
    return soil.Perform(soil.Invocation(target, operation, (), type=VOID), location=location)
