"""Write state machines as USE's protocol machines, which are flat and have no behaviors."""

from collections.abc import Iterator

from umlrl.frontend.syntax.parser import quote_name
from umlrl.ir.model.elements import Element
from umlrl.ir.model.expressions import InState
from umlrl.ir.model.metamodel import Operation, StateMachine, Transition
from umlrl.ir.model.statements import Invocation
from umlrl.ir.model.text import Ocl, Soil
from umlrl.writers.ocl import format_soil_lines, format_use_ocl, indent_lines


def format_protocol_machine(machine: StateMachine) -> Iterator[str]:
    """Yield the lines of the `psm` declaration of `machine`."""
    yield from (f"psm {quote_name(machine.name)}", "states")
    for vertex in machine.iter_vertices():
        kind = "" if vertex.kind == "state" else f":{vertex.kind}"
        yield f"  {quote_name(vertex.name)}{kind}{_format_condition(vertex.invariant)}"
    yield "transitions"
    for transition in machine.transitions:
        ends = f"{quote_name(transition.source.name)} -> {quote_name(transition.target.name)}"
        guard, postcondition = map(_format_condition, (transition.guard, transition.postcondition))
        operations = filter(None, (trigger.operation for trigger in transition.triggers))
        for event in [f"{quote_name(operation.name)}()" for operation in operations] or ["create"]:
            yield f"  {ends} {{{guard} {event}{postcondition} }}"
    yield "end"


def format_trigger_body(operation: Operation) -> list[str]:
    """Return a body for an implicit `operation` that runs the behaviors of its transitions."""
    lines: list[str] = []
    for machine in operation.owner.machines if operation.implicit else []:
        for transition in reversed(machine.transitions):
            behaviors = _list_behaviors(transition)
            if behaviors and any(trigger.operation is operation for trigger in transition.triggers):
                guard = f" and ({format_use_ocl(transition.guard)})" if transition.guard else ""
                head = f"if self.oclIsInState({quote_name(transition.source.name)}){guard} then"
                otherwise = ["else", *indent_lines(lines)] if lines else []
                lines = [head, *indent_lines(format_soil_lines(*behaviors)), *otherwise, "end"]
    return lines


def iter_unsupported_elements(machine: StateMachine) -> Iterator[tuple[Element, str]]:
    """Yield each element of `machine` that USE lacks, with a description of it."""
    for region in list(machine.iter_regions())[1:]:
        yield region, "composite states or regions"
    for vertex in machine.iter_vertices():
        if vertex.kind not in ("state", "final", "initial"):
            yield vertex, f"{vertex.kind} pseudostates"
        if vertex.activity:
            yield vertex, "do-activities"
    for transition in machine.transitions:
        if transition.is_else:
            yield transition, "`else` guards"
        if transition.source.is_state and not transition.triggers:
            yield transition, "completion transitions"
        for trigger in transition.triggers:
            if trigger.kind in ("time", "change"):
                yield trigger, f"{trigger.kind} events"
        if _list_behaviors(transition) and not _can_inline_behaviors(transition, machine):
            yield transition, "entry, exit or effect behaviors like this one"


def _list_behaviors(transition: Transition) -> list[Soil]:
    behaviors = [transition.source.exit, transition.effect, transition.target.entry]
    return list(filter(None, [transition.effect] if transition.kind == "internal" else behaviors))


def _can_inline_behaviors(transition: Transition, machine: StateMachine) -> bool:
    """Return whether the behaviors have the same effect when run before the state changes."""
    nodes = (node for text in _list_behaviors(transition) for node in text.statement.walk())
    operations = [trigger.operation for trigger in transition.triggers]
    return (
        machine.owner.get_all_machines() == [machine]
        and bool(operations)
        and all(event and event.implicit and event.owner is machine.owner for event in operations)
        and not any(isinstance(node, InState | Invocation) for node in nodes)
    )


def _format_condition(text: Ocl | None) -> str:
    return f" [{format_use_ocl(text)}]" if text else ""
