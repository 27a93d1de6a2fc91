"""Define the attributes that store an object's state configuration, histories and timers."""

from collections.abc import Iterable, Iterator

from umlrl.ir.lowering.dispatch import get_implementations, get_triggered_machines
from umlrl.ir.lowering.machines.activities import get_activity_flags
from umlrl.ir.lowering.machines.topology import (
    HISTORY_KINDS,
    get_states,
    get_vertex_path,
    index_segments,
)
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.lowering.statement_builders import EMPTY_BLOCK, build_self_write
from umlrl.ir.model.graphs import find_reachable
from umlrl.ir.model.metamodel import Attribute, Class, Operation, Region, StateMachine, Vertex
from umlrl.ir.model.statements import Invocation, New, Statement
from umlrl.ir.model.text import Soil
from umlrl.ir.model.types import BOOLEAN, INTEGER

type CallGraphNode = Operation | StateMachine


@memoize_on_element
def get_machine_attributes(cls: Class) -> list[Attribute]:
    """Return the attributes of the machines that the type-checked class `cls` itself declares.

    They are the active state and the history of each region, the timer `<operation>.elapsed` of
    each time event, and flags. A flag whose name starts with `$` is false between calls.
    """
    attributes: list[Attribute | None] = []
    for machine in cls.machines:
        regions = [region for region in machine.iter_regions() if get_states(region)]
        attributes += [region.variable for region in regions]
        attributes += [get_history_attribute(region) for region in regions]
        attributes += [*get_machine_timers(machine), *get_activity_flags(machine)]
        attributes.append(get_busy_flag(machine))
    return [attribute for attribute in attributes if attribute]


@memoize_on_element
def get_history_attribute(region: Region) -> Attribute | None:
    """Return the attribute for the state last entered in `region`, if a history needs it.

    It is written on entry, so it equals the active state and distinguishes states of the plant
    only while `region` is inactive.
    """
    enclosing = get_vertex_path(region.parent) if region.parent else {}
    is_deep = any(vertex.kind == "deepHistory" for outer in enclosing for vertex in outer.vertices)
    if not (is_deep or any(vertex.kind in HISTORY_KINDS for vertex in region.vertices)):
        return None
    variable = region.variable
    name = f"{variable.name}.history"
    return Attribute(name, variable.owner, variable.type, optional=True, location=region.location)


@memoize_on_element
def _get_timer(operation: Operation) -> Attribute:
    return Attribute(
        f"{operation.name}.elapsed", operation.owner, INTEGER, location=operation.location
    )


def get_state_timers(state: Vertex) -> list[Attribute]:
    """Return the timers of the time events that are measured from the entry into `state`."""
    outgoing = index_segments(state.region.machine)[state]
    triggers = (trigger for segment in outgoing for trigger in segment.main.triggers)
    operations = [
        trigger.operation for trigger in triggers if trigger.kind == "time" and trigger.operation
    ]
    finish = state.finish_operation
    if finish and "Event" in finish.marks and "after" in finish.marks["Event"].values:
        operations.append(finish)
    return [*dict.fromkeys(map(_get_timer, operations))]


def get_machine_timers(machine: StateMachine) -> list[Attribute]:
    """Return the timers of all states of `machine`, without duplicates."""
    return list(dict.fromkeys([*get_state_timers(state) for state in machine.iter_vertices()]))


@memoize_on_element
def get_busy_flag(machine: StateMachine) -> Attribute | None:
    """Return the attribute that is true during a step, if a step can trigger `machine` again."""
    triggers = machine.get_trigger_operations().values()
    roots: list[CallGraphNode] = [machine, *{*get_implementations(trigger) for trigger in triggers}]
    callees = find_reachable([*_iter_successors(root) for root in roots], _iter_successors)
    operations = (callee for callee in callees if isinstance(callee, Operation))
    if not any(machine in get_triggered_machines(operation) for operation in operations):
        return None
    return Attribute(f"${machine.name}.busy", machine.owner, BOOLEAN, location=machine.location)


def _iter_successors(caller: CallGraphNode) -> Iterator[CallGraphNode]:
    if isinstance(caller, Operation):
        yield from get_triggered_machines(caller)
        texts = [caller.body] if isinstance(caller.body, Soil) else []
    else:
        texts = caller.list_behaviors()
    for text in texts:
        yield from _get_callees(text.statement)


def _get_callees(statement: Statement) -> Iterator[CallGraphNode]:
    for node in statement.walk():
        if isinstance(node, Invocation):
            yield from get_implementations(node.operation)
        elif isinstance(node, New):
            yield from node.cls.get_all_machines()


def get_called_machines(statements: Iterable[Statement]) -> list[StateMachine]:
    """Return the machines that `statements` may trigger, directly or transitively."""
    callees = find_reachable([*_get_callees(tree) for tree in statements], _iter_successors)
    machines = (callee for callee in callees if isinstance(callee, StateMachine))
    return sorted(machines, key=lambda machine: (machine.owner.name, machine.name))


def build_set_busy(cls: Class, machine: StateMachine, value: bool) -> Statement:
    """Return the statement that sets the busy flag of `machine`, if it has one, to `value`."""
    flag = get_busy_flag(machine)
    return build_self_write(cls, flag, value, machine.location) if flag else EMPTY_BLOCK
