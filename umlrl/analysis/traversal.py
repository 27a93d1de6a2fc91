"""Iteration over the elements of a model, in declaration order."""

from collections.abc import Iterator
from itertools import chain

from umlrl.ir.lowering.expression_builders import iter_conjuncts
from umlrl.ir.lowering.machines.attributes import get_machine_attributes
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class, Invariant, Model, Operation
from umlrl.ir.model.trees import Expression


def iter_attributes(model: Model) -> Iterator[Attribute]:
    """Yield the attributes of all classes, without those of data types and interfaces."""
    return (attribute for cls in model.classes for attribute in cls.attributes)


def iter_operations(model: Model) -> Iterator[Operation]:
    """Yield the operations of all classes."""
    return (operation for cls in model.classes for operation in cls.operations)


def iter_invariants(model: Model) -> Iterator[Invariant]:
    """Yield the invariants of all classes."""
    return (invariant for cls in model.classes for invariant in cls.invariants)


def iter_ends(model: Model) -> Iterator[AssociationEnd]:
    """Yield the ends of all associations."""
    return (end for association in model.associations for end in association.ends)


def iter_declarations(cls: Class, name: str) -> Iterator[Operation]:
    """Yield each declaration of the operation `name` that `cls` has, the most general first."""
    operations = (operation for owner in cls.get_linearization() for operation in owner.operations)
    return (operation for operation in operations if operation.name == name)


def list_inherited_invariants(cls: Class) -> list[Invariant]:
    """List the invariants of `cls` and its superclasses."""
    return [invariant for owner in cls.get_linearization() for invariant in owner.invariants]


def list_stored_attributes(cls: Class) -> list[Attribute]:
    """List the attributes of `cls` and its superclasses that are not derived."""
    attributes = (attribute for owner in cls.get_linearization() for attribute in owner.attributes)
    return [attribute for attribute in attributes if not attribute.derivation]


def list_machine_attributes(cls: Class) -> list[Attribute]:
    """List the attributes that the state machines of `cls` and its superclasses are lowered to."""
    return list(chain.from_iterable(map(get_machine_attributes, cls.get_linearization())))


def iter_precondition_clauses(operation: Operation) -> Iterator[Expression]:
    """Yield the conjuncts of the preconditions of `operation`."""
    for constraint in operation.preconditions:
        yield from iter_conjuncts(constraint.condition.expression)
