"""Repair the transitions whose ends or labels UML does not allow."""

from umlrl.frontend.readers.repairs.editor import MachineEditor, has_trigger_or_guard
from umlrl.ir.lowering.machines.topology import get_point_owner, is_protocol, is_terminating_vertex
from umlrl.ir.model.metamodel import Transition
from umlrl.runtime.core.assumptions import AssumptionKind


def repair_transition_ends(editor: MachineEditor) -> None:
    """Correct the kind of a machine, transition or final state that its transitions contradict."""
    machine = editor.machine
    if is_protocol(machine) and machine.list_behaviors():
        message = "the protocol has behaviors, so it runs as a UML state machine"
        editor.add_assumption(machine, message)
        machine.protocol = False
        editor.clear_caches()
    for transition in machine.transitions:
        if transition.kind == "internal" and transition.source is not transition.target:
            cause = f"`{editor.get_label(transition)}` has two different ends"
            editor.add_assumption(transition, f"{cause}, so it is not internal")
            transition.kind = "external"
    for vertex in editor.list_vertices("final"):
        if editor.get_outgoing(vertex) and not is_protocol(machine):
            cause = f"a transition leaves `{editor.get_label(vertex)}`"
            editor.add_assumption(vertex, f"{cause}, so that state is not final")
            editor.convert_to_state(vertex)


def repair_dead_ends(editor: MachineEditor) -> None:
    """Convert to a state each pseudostate that is entered and has no outgoing transition."""
    for vertex in editor.list_vertices("choice", "junction", "fork", "join", "exitPoint"):
        is_dead_end = editor.get_incoming(vertex) and not editor.get_outgoing(vertex)
        if not is_dead_end or is_terminating_vertex(vertex):
            continue
        cause = f"no transition leaves `{editor.get_label(vertex)}`"
        if get_point_owner(vertex, "exitPoint"):
            editor.add_assumption(vertex, f"{cause}, so it is a final state")
            vertex.kind = "final"
        else:
            editor.assume_state(vertex, cause)


def repair_misplaced_labels(editor: MachineEditor) -> None:
    """Add a state to wait in wherever a trigger or a guard is on a segment that cannot wait."""
    for vertex in editor.list_vertices("choice", "junction"):
        outgoing = editor.get_outgoing(vertex)
        has_triggers = any(branch.triggers for branch in outgoing)
        if has_triggers and all(branch.triggers or branch.guard for branch in outgoing):
            cause = f"transitions from `{editor.get_label(vertex)}` have triggers"
            editor.assume_state(vertex, cause)
    for transition in list(editor.machine.transitions):
        source, target, label = transition.source, transition.target, editor.get_label(transition)
        if source.kind == "fork" and has_trigger_or_guard(transition):
            state = editor.add_vertex(target.region, "state", f"Before{target.name}", transition)
            message = f"`{label}` leaves a fork, so it waits in a new `{state}`"
            editor.add_assumption(transition, message)
            editor.add_transition(source, state)
            transition.source = state
        elif transition.triggers and not source.is_state and source.kind != "join":
            _remove_triggers(editor, transition)
        elif transition.triggers and target.kind == "join":
            state = editor.insert_state(transition, source.region, f"{source.name}Done")
            message = f"`{label}` has a trigger, so a new `{state}` awaits the join"
            editor.add_assumption(transition, message)


def _remove_triggers(editor: MachineEditor, transition: Transition) -> None:
    transition.triggers.clear()
    name = editor.get_table_name(transition, "trigger")
    if editor.marks_file.is_ignored(name):
        editor.marks_file.text_table_names.add(name)
    else:
        message = f"`{editor.get_label(transition)}` leaves a pseudostate, so it needs no trigger"
        tables = {name: {"ignore": True}}
        editor.add_assumption(transition, message, AssumptionKind.OMISSION, tables)
