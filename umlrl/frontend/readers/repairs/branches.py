"""Repair the pseudostates at which the next transition is undefined."""

from umlrl.frontend.readers.repairs.editor import MachineEditor
from umlrl.ir.lowering.machines.topology import HISTORY_KINDS, get_pseudostate_targets
from umlrl.ir.lowering.machines.validation import find_junction_cycle
from umlrl.ir.model.graphs import find_reachable


def merge_else_transitions(editor: MachineEditor) -> None:
    """Lead several `else` transitions of one vertex through a new choice without guards."""
    for vertex in list(editor.machine.iter_vertices()):
        outgoing = editor.get_outgoing(vertex)
        alternatives = [branch for branch in outgoing if branch.is_else and not branch.triggers]
        if len(alternatives) < 2 or vertex.kind == "entryPoint":
            continue
        message = f"`{editor.get_label(vertex)}` has several `else` transitions, as alternatives"
        editor.add_assumption(vertex, message)
        choice = editor.add_vertex(vertex.region, "choice", "", vertex)
        editor.add_transition(vertex, choice).is_else = True
        for transition in alternatives:
            transition.source, transition.is_else, transition.kind = choice, False, "external"


def repair_history_defaults(editor: MachineEditor) -> None:
    """Add a state where the default transition of a history may block or lead back to it."""
    for history in editor.list_vertices(*HISTORY_KINDS):
        outgoing, label = editor.get_outgoing(history), editor.get_label(history)
        reachable = find_reachable(get_pseudostate_targets(history), get_pseudostate_targets)
        if history in reachable or (len(outgoing) == 1 and outgoing[0].guard):
            state = editor.add_vertex(history.region, "state", "Start", history)
            editor.add_assumption(history, f"`{label}` first leads to a new `{state}`")
            for transition in outgoing:
                transition.source = state
            editor.add_transition(history, state)
            editor.clear_caches()


def break_junction_cycles(editor: MachineEditor) -> None:
    """Convert one vertex of each cycle of junctions into a state."""
    while vertex := find_junction_cycle(editor.machine):
        editor.assume_state(vertex, f"`{editor.get_label(vertex)}` leads back to itself")
        editor.clear_caches()
