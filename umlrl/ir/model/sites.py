"""Enumerate the OCL and SOIL texts of a model, each with its scope and expected type."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from umlrl.ir.model.metamodel import (
    AssociationEnd,
    Class,
    Model,
    Operation,
    Parameter,
    StateMachine,
    Transition,
)
from umlrl.ir.model.text import Soil, Text
from umlrl.ir.model.types import BOOLEAN, REAL, CollectionType, Type


@dataclass(eq=False)
class TextSite:
    """Describe one OCL or SOIL text of a model, and the context in which it is type-checked."""

    text: Text
    remove: Callable[[], None]
    """A callback that removes the text from the model."""
    role: str
    """The kind of text, for messages: `guard`, `initial value` and so on."""
    owner: Class
    expected_type: Type | None = None
    variables: Mapping[str, Type] = field(default_factory=dict)
    feature: str = ""
    """The name of the attribute, role or operation whose value the text defines."""
    has_self: bool = True
    machine: StateMachine | None = None
    """The state machine that holds the text, if any."""

    def __str__(self) -> str:
        return f"the {self.role} of `{self.feature}`" if self.feature else f"the {self.role}"


def iter_text_sites(model: Model) -> Iterator[TextSite]:
    """Yield a site for each OCL or SOIL text of `model`, except the values of marks."""
    for cls in model.classifiers:
        for attribute in cls.attributes:
            for name in ("initial", "derivation"):
                yield from _find_site(attribute, name, cls, attribute.type, feature=attribute.name)
        for operation in cls.operations:
            yield from _iter_operation_sites(operation)
        for invariant in cls.invariants:
            text, remove = invariant.condition, partial(cls.invariants.remove, invariant)
            variables = dict.fromkeys(invariant.variables, cls)
            has_self = len(invariant.variables) < 2
            yield TextSite(text, remove, "invariant", cls, BOOLEAN, variables, has_self=has_self)
    for association in model.associations:
        for end in association.ends:
            yield from _iter_end_sites(end)
    for machine in model.machines:
        yield from _iter_machine_sites(machine)


_ROLES_BY_FIELD = {
    "initial": "initial value",
    "invariant": "state invariant",
    "entry": "entry behavior",
    "exit": "exit behavior",
    "activity": "do-activity",
}
"""The roles that differ from the name of the field that holds the text."""


def _find_site(element: object, name: str, *args: Any, **kwargs: Any) -> Iterator[TextSite]:
    """Yield the site of the field `name` of `element`, if that holds a text."""
    if text := getattr(element, name):
        remove = partial(setattr, element, name, None)
        yield TextSite(text, remove, _ROLES_BY_FIELD.get(name, name), *args, **kwargs)


def _get_parameter_types(parameters: list[Parameter]) -> dict[str, Type]:
    return {parameter.name: parameter.type for parameter in parameters}


def _iter_operation_sites(operation: Operation) -> Iterator[TextSite]:
    cls, result = operation.owner, operation.result
    inputs = _get_parameter_types(operation.parameters)
    with_result = inputs | {"result": result} if result else inputs
    variables = with_result if isinstance(operation.body, Soil) else inputs
    yield from _find_site(operation, "body", cls, result, variables, operation.name)
    for kind, variables in (("pre", inputs), ("post", with_result)):
        for constraint in (conditions := operation.get_conditions(kind)):
            text, remove = constraint.condition, partial(conditions.remove, constraint)
            yield TextSite(text, remove, f"{kind}condition", cls, BOOLEAN, variables)


def _iter_end_sites(end: AssociationEnd) -> Iterator[TextSite]:
    if end.derivation:
        near, *others = end.other_ends
        expected = end.get_navigation_type(near)
        if isinstance(expected, CollectionType):
            expected = CollectionType("Collection", expected.element)
        cls, variables = near.participant, _get_parameter_types(end.derivation_parameters)
        yield from _find_site(end, "derivation", cls, expected, variables, end.name, not others)


def _iter_machine_sites(machine: StateMachine) -> Iterator[TextSite]:
    cls = machine.owner
    for vertex in machine.iter_vertices():
        yield from _find_site(vertex, "invariant", cls, BOOLEAN, machine=machine)
        for name in ("entry", "exit", "activity"):
            yield from _find_site(vertex, name, cls, machine=machine)
    for transition in machine.transitions:
        variables = _find_common_parameters(transition)
        for name, expected in (("guard", BOOLEAN), ("effect", None), ("postcondition", BOOLEAN)):
            yield from _find_site(transition, name, cls, expected, variables, machine=machine)
        for trigger in transition.triggers:
            if trigger.when is not None:
                remove = partial(machine.remove_trigger, transition, trigger)
                role, type_ = ("delay", REAL) if trigger.kind == "time" else ("condition", BOOLEAN)
                yield TextSite(trigger.when, remove, role, cls, type_, machine=machine)


def _find_common_parameters(transition: Transition) -> dict[str, Type]:
    """Return the parameters that all triggers of `transition` have, with the same type."""
    first, *others = [
        _get_parameter_types(trigger.operation.parameters) if trigger.operation else {}
        for trigger in transition.triggers
    ] or [{}]
    return dict(item for item in first.items() if all(item in other.items() for other in others))
