"""Link the state machines that implement an operation, which only their name indicates.

PLC models name the machine of `Crane::pick` `Crane_pick`, and call it from a do-activity.
"""

import re

from umlrl.frontend.readers.repairs.editor import MachineEditor, find_identifiers
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.metamodel import Operation, Region, StateMachine, Trigger, Vertex

MAX_INLINED_VERTICES = 2000

_CALL = re.compile(r"\s*(?:self\.|this\.|this->)?(\w+)\s*\(\s*\)\s*;?\s*")


def link_method_machines(editors: list[MachineEditor]) -> set[MachineEditor]:
    """Run each method machine in the states that call it, or else on a call. Return them all."""
    editors_by_method = {
        (editor.machine.owner, name): editor
        for editor in editors
        if (name := editor.machine.name.removeprefix(f"{editor.machine.owner.name}_"))
    }
    inlined: set[MachineEditor] = set()

    def inline_callees(editor: MachineEditor, callers: tuple[MachineEditor, ...]) -> None:
        for state in editor.list_vertices("state"):
            call = _CALL.fullmatch(state.activity.text) if state.activity else None
            callee = editors_by_method.get((editor.machine.owner, name := call[1] if call else ""))
            if callee and callee not in (editor, *callers) and _is_method(callee.machine, name):
                inline_callees(callee, (*callers, editor))
                if len([*callee.machine.iter_vertices()]) <= MAX_INLINED_VERTICES:
                    _inline_machine(editor, state, callee.machine)
                    inlined.add(callee)

    for editor in editors:
        inline_callees(editor, ())
    behaviors = (text for editor in editors for text in editor.machine.list_behaviors())
    called_names, linked = find_identifiers(*behaviors), set(inlined)
    for (owner, name), editor in editors_by_method.items():
        operation = owner.get_all_operations().get(name)
        if editor in inlined and not (operation and name in called_names):
            editor.remove_machine()
            # As an action of the agent, the operation would do nothing.
            if operation and "Internal" not in operation.marks:
                operation.marks["Internal"] = Mark("Internal", location=operation.location)
        elif operation and _is_method(editor.machine, name):
            _start_on_call(editor, operation)
            linked.add(editor)
    return linked


def _is_method(machine: StateMachine, name: str) -> bool:
    """Return whether nothing but `machine` defines what a call of `name` does."""
    operation = machine.owner.get_all_operations().get(name)
    is_defined = operation and (operation.body or operation.postconditions or operation.is_query)
    machines = machine.owner.get_all_machines()
    is_trigger = any(name in map(str, other.iter_triggers()) for other in machines)
    return not (is_defined or is_trigger or machine.protocol or name == machine.owner.name)


def _inline_machine(editor: MachineEditor, state: Vertex, callee: StateMachine) -> None:
    editor.add_assumption(state, f"the do-activity of `{state}` runs the state machine `{callee}`")
    state.activity = None
    copies: dict[Vertex, Vertex] = {}

    def copy_regions(regions: list[Region], parent: Vertex) -> None:
        for original in regions:
            region = Region("", editor.machine, parent, location=original.location)
            parent.regions.append(region)
            for vertex in original.vertices:
                copies[vertex] = editor.copy_element(vertex, region=region, regions=[])
                region.vertices.append(copies[vertex])
                copy_regions(vertex.regions, copies[vertex])

    copy_regions(callee.regions, state)
    for original in callee.transitions:
        triggers = [editor.copy_element(trigger) for trigger in original.triggers]
        copy = editor.copy_element(original, triggers=triggers)
        copy.source, copy.target = copies[original.source], copies[original.target]
        editor.machine.transitions.append(copy)


def _start_on_call(editor: MachineEditor, operation: Operation) -> None:
    """Nest the machine in a running state, which a call of `operation` enters."""
    machine, name = editor.machine, operation.name
    running = editor.wrap_top_regions("Running")
    idle = editor.add_vertex(running.region, "state", "Idle", machine)
    editor.add_assumption(machine, f"a call of `{name}` starts it, and until then it is `{idle}`")
    editor.add_initial_transition(running.region, idle)
    start, restart = editor.add_transition(idle, running), editor.add_transition(running, running)
    # Callers do not know whether it is running, and a call with no transition would be invalid.
    restart.kind = "internal"
    for transition in (start, restart):
        transition.triggers.append(Trigger(name, "call", operation, location=machine.location))
    if all("final" in (vertex.kind for vertex in region.vertices) for region in running.regions):
        editor.add_transition(running, idle)
