"""Prepare state machines for type checking, and resolve what UML leaves undefined after it."""

from collections.abc import Callable, Sequence

from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.lowering.dispatch import record_dispatch
from umlrl.ir.lowering.machines.activities import DEFAULT_FINISH_PROBABILITY
from umlrl.ir.lowering.machines.assumptions import find_assumptions
from umlrl.ir.lowering.machines.topology import (
    get_states,
    is_protocol,
    is_terminating_vertex,
    make_vertex_name,
)
from umlrl.ir.lowering.machines.validation import check_machine
from umlrl.ir.lowering.machines.wait_states import insert_wait_states
from umlrl.ir.lowering.memoization import clear_memoized
from umlrl.ir.model.elements import Element, Mark
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import (
    Class,
    Model,
    Operation,
    Region,
    StateMachine,
    Transition,
    Trigger,
    Vertex,
)
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.text import Text


def prepare_machines(model: Model, diagnostics: Diagnostics) -> None:
    """Make element names unique, bind triggers to operations, and validate each machine.

    Args:
        model: A model that is not yet type-checked. It is modified in place.
        diagnostics: Receives the errors and warnings about ill-formed machines.
    """
    feature_names: dict[Class, set[str]] = {}
    for subclass in model.classifiers:
        for cls in subclass.get_linearization():
            if cls.machines:
                names = feature_names.setdefault(cls, set())
                names.update(subclass.get_all_attributes(), subclass.get_all_roles())
    for cls, names in feature_names.items():
        names |= {machine.name for machine in cls.get_all_machines() if machine.owner is not cls}
        _assign_unique_names(cls.machines, lambda _: "state", names)
        for machine in cls.machines:
            _name_regions_and_vertices(machine)
            _bind_triggers(cls, machine, diagnostics)
            _bind_activities(cls, machine)
            check_machine(machine, diagnostics)
            if any(map(is_terminating_vertex, machine.iter_vertices())):
                for region in filter(get_states, machine.regions):
                    region.variable.optional = True
    record_dispatch(model)


def resolve_undefined_behavior(model: Model, diagnostics: Diagnostics) -> None:
    """Insert wait states, and record assumptions where UML leaves a machine's behavior undefined.

    Args:
        model: A type-checked model. It is modified in place.
        diagnostics: Receives the assumptions. If it has errors, this function does nothing.
    """
    if diagnostics.errors:
        return
    machines = [
        machine for cls in model.classifiers for machine in cls.machines if not is_protocol(machine)
    ]
    for machine in machines:
        clear_memoized(machine)  # A reader may have changed transitions since preparation.
        insert_wait_states(machine)
    for machine in machines:
        for assumption in find_assumptions(machine):
            diagnostics.add_assumption(assumption)


def _assign_unique_names[E: Element](
    elements: Sequence[E], get_default_name: Callable[[E], str], used_names: set[str]
) -> None:
    """Make the names of `elements` distinct and unused. The first to have a name keeps it."""
    unnamed = []
    for element in elements:
        if element.name and element.name not in used_names:
            used_names.add(element.name)
        else:
            unnamed.append(element)
    for element in unnamed:
        element.name = make_unique_name(get_default_name(element), used_names)
        used_names.add(element.name)


def _name_regions_and_vertices(machine: StateMachine) -> None:
    owners: list[StateMachine | Vertex] = [machine, *machine.iter_vertices()]
    for owner in owners:
        # Editors leave empty regions behind, which would make a simple state composite.
        owner.regions = [region for region in owner.regions if region.vertices]
    regions = list(machine.iter_regions())
    for region in regions:
        states_first = sorted(region.vertices, key=lambda vertex: not vertex.is_state)
        _assign_unique_names(states_first, lambda vertex: vertex.name or vertex.kind, set())
    _assign_unique_names(regions, _get_default_region_name, set())


def _get_default_region_name(region: Region) -> str:
    return region.parent.name if region.parent else "region"


def _bind_triggers(cls: Class, machine: StateMachine, diagnostics: Diagnostics) -> None:
    timers: dict[tuple[Vertex, str], Operation] = {}
    operations = cls.get_all_operations()
    for transition in machine.transitions:
        for trigger in transition.triggers:
            if trigger.operation is None and trigger.kind == "time" and trigger.when:
                # Transitions from one state with the same delay share one event.
                key = (transition.source, trigger.when.text.strip())
                if key not in timers:
                    name = make_vertex_name("after", transition.source, operations)
                    timers[key] = _add_operation(cls, name, trigger.location, after=trigger.when)
                    operations[name] = timers[key]
                trigger.operation = timers[key]
            elif trigger.operation is None and trigger.kind in ("named", "call") and trigger.name:
                if trigger.name not in operations:
                    operations[trigger.name] = _add_operation(cls, trigger.name, trigger.location)
                trigger.operation = operations[trigger.name]
            _check_trigger(trigger, transition, diagnostics)


def _add_operation(cls: Class, name: str, location: SourceLocation, **event: Text) -> Operation:
    """Add an implicit operation to `cls`, with an `@Event` mark if `event` has values."""
    marks = {"Event": Mark("Event", event, location)} if event else {}
    cls.operations.append(Operation(name, cls, implicit=True, location=location, marks=marks))
    return cls.operations[-1]


def _bind_activities(cls: Class, machine: StateMachine) -> None:
    """Add an event that completes each do-activity for which a transition waits."""
    awaited = {transition.source for transition in machine.transitions if not transition.triggers}
    for state in [] if is_protocol(machine) else machine.iter_vertices():
        if state.activity and state in awaited and state.finish_operation is None:
            name = make_vertex_name("finish", state, cls.get_all_operations())
            text = Text(str(DEFAULT_FINISH_PROBABILITY), state.location)
            state.finish_operation = _add_operation(cls, name, state.location, probability=text)


def _check_trigger(trigger: Trigger, transition: Transition, diagnostics: Diagnostics) -> None:
    operation = trigger.operation
    if operation is None:
        if trigger.kind != "change" or trigger.when is None:
            message = f"a trigger of transition {transition} has no event"
            diagnostics.add_error(trigger.location, message)
        elif mark := trigger.marks.get("Event") or trigger.marks.get("Reward"):
            target = f"the change trigger of transition {transition}"
            message = f"@{mark.name} does not apply to {target}"
            diagnostics.add_error(mark.location, message)
        return
    if operation.is_query:
        message = f"the query {operation} can't trigger transition {transition}"
        hint = "Use it in a guard, or name another operation."
        diagnostics.add_error(trigger.location, message, hint)
    for name, mark in trigger.marks.items():
        first_mark = operation.marks.setdefault(name, mark)
        # Another profile's stereotypes mean nothing here, so they may differ between triggers.
        if name in MARK_KINDS and _get_mark_texts(first_mark) != _get_mark_texts(mark):
            message = f"{operation.name}() is given two different @{name} marks"
            hint = "Triggers of one name are one event. Keep one mark."
            diagnostics.add_error(mark.location, message, hint)


def _get_mark_texts(mark: Mark) -> dict[str, str]:
    return {key: value.text.strip() for key, value in mark.values.items()}
