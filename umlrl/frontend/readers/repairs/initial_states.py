"""Ensure that each region has exactly one initial transition, without a trigger or a guard."""

from umlrl.frontend.readers.repairs.editor import (
    MachineEditor,
    get_ancestor_in_region,
    has_trigger_or_guard,
    is_always_true,
    is_guarded,
)
from umlrl.ir.lowering.machines.topology import HISTORY_KINDS, get_states
from umlrl.ir.model.metamodel import Region, Transition, Vertex, VertexKind
from umlrl.runtime.core.assumptions import AssumptionKind

_KIND_BY_NAME_PREFIX: dict[str, VertexKind] = {
    "choice": "choice",
    "junction": "junction",
    "fork": "fork",
    "join": "join",
    "terminate": "terminate",
    "entry": "entryPoint",
    "exit": "exitPoint",
    "history": "shallowHistory",
    "shallow": "shallowHistory",
    "deep": "deepHistory",
}


def repair_initial_pseudostates(editor: MachineEditor) -> None:
    """Leave each region at most one initial pseudostate, with one unconditional transition."""
    for vertex in editor.list_vertices("initial"):
        _infer_kind_from_name(editor, vertex)
    for region in editor.machine.iter_regions():
        initials = [vertex for vertex in region.vertices if vertex.kind == "initial"]
        outgoing = [transition for vertex in initials for transition in editor.get_outgoing(vertex)]
        for transition in outgoing:
            if transition.guard and is_always_true(transition.guard):
                transition.guard = None
        if not outgoing:
            for initial in initials:
                _repair_dead_end_initial(editor, initial)
            continue
        inner = [branch for branch in outgoing if get_ancestor_in_region(branch.target, region)]
        selected = min(inner or outgoing, key=lambda branch: _is_entered(editor, branch.target))
        for initial in initials:
            if initial is not selected.source:
                _remove_extra_initial(editor, initial, selected)
        _repair_initial_transition(editor, selected)


def infer_initial_state(editor: MachineEditor, region: Region) -> None:
    """Start `region` at the one vertex that nothing enters, or else in its first state."""
    first, reason = _select_first_vertex(editor, region)
    owner = editor.machine.owner
    names = [vertex.name for machine in owner.machines for vertex in machine.iter_vertices()]
    # `initial = true` applies to every state of that name, and before all other repairs.
    is_unique = first.is_state and first.name and names.count(first.name) == 1
    is_addressable = is_unique and not editor.is_restructured
    tables = {f"{owner.name}::{first.name}": {"initial": True}} if is_addressable else {}
    subject = f"a region of `{editor.get_label(region)}`" if region.parent else "the top region"
    message = f"{subject} has no initial state, and starts in `{editor.get_label(first)}`, {reason}"
    editor.add_assumption(region, message, AssumptionKind.INITIAL_STATE, tables)
    editor.add_initial_transition(region, first)


def add_history_default(editor: MachineEditor, history: Vertex) -> None:
    """Add a default transition from `history` to the vertex in which its region would start."""
    first, reason = _select_first_vertex(editor, history.region)
    message = f"`{editor.get_label(history)}` is empty at first, and leads to `{first}`, {reason}"
    editor.add_assumption(history, message, AssumptionKind.INITIAL_STATE)
    editor.add_transition(history, first)


def _infer_kind_from_name(editor: MachineEditor, vertex: Vertex) -> None:
    # Some tools export no kind for any pseudostate, and UML's default kind is initial.
    for prefix, kind in _KIND_BY_NAME_PREFIX.items():
        if vertex.name.lower().startswith(prefix) and editor.get_incoming(vertex):
            message = f"`{vertex}` is entered, so its kind is {kind}, not initial"
            editor.add_assumption(vertex, message)
            vertex.kind = kind


def _is_entered(editor: MachineEditor, vertex: Vertex) -> bool:
    """Return whether another vertex, which is not an initial pseudostate, leads to `vertex`."""
    sources = editor.list_sources(vertex)
    return any(source is not vertex and source.kind != "initial" for source in sources)


def _repair_dead_end_initial(editor: MachineEditor, initial: Vertex) -> None:
    cause = f"no transition leaves `{editor.get_label(initial)}`"
    if editor.get_incoming(initial):
        editor.assume_state(initial, cause)
    else:
        editor.assume_omission(initial, cause)
        editor.remove_pseudostate(initial)


def _remove_extra_initial(editor: MachineEditor, initial: Vertex, selected: Transition) -> None:
    target_label = editor.get_label(selected.target)
    message = f"a region has several initial pseudostates, and starts in `{target_label}`"
    editor.add_assumption(initial, message, AssumptionKind.INITIAL_STATE)
    if editor.get_incoming(initial):
        initial.kind = "junction"
    else:
        editor.remove_pseudostate(initial)


def _repair_initial_transition(editor: MachineEditor, selected: Transition) -> None:
    initial, outgoing = selected.source, editor.get_outgoing(selected.source)
    label, target_label = editor.get_label(initial), editor.get_label(selected.target)
    if any(map(has_trigger_or_guard if len(outgoing) > 1 else is_guarded, outgoing)):
        editor.convert_to_state(initial, "Start")
        message = f"`{label}` is a state, `{initial}`, that waits for a trigger or guard"
        editor.add_assumption(selected, message)
        editor.add_initial_transition(initial.region, initial)
        return
    if len(outgoing) > 1:
        message = f"several transitions leave `{label}`, and only the one to `{target_label}` fires"
        editor.add_assumption(initial, message, AssumptionKind.INITIAL_STATE)
        editor.remove_transitions(set(outgoing) - {selected})
    if editor.get_incoming(initial):
        editor.add_assumption(initial, f"a transition into `{label}` continues to `{target_label}`")
        initial.kind = "junction"
        editor.add_initial_transition(initial.region, initial)


def _select_first_vertex(editor: MachineEditor, region: Region) -> tuple[Vertex, str]:
    """Return the vertex in which `region` most probably starts, and the reason for messages."""
    entered = set()
    for transition in editor.machine.transitions:
        target = get_ancestor_in_region(transition.target, region)
        if get_ancestor_in_region(transition.source, region) not in (None, target):
            entered.add(target)
    # An entry point of a machine that is no submachine has no other purpose than to start it.
    kinds = ("state",) if region.parent else ("state", "entryPoint", *HISTORY_KINDS)
    candidates = (vertex for vertex in region.vertices if vertex.kind in kinds)
    roots = [
        vertex for vertex in candidates if vertex not in entered and editor.get_outgoing(vertex)
    ]
    if len(roots) == 1 and (roots[0].is_state or _leads_only_to_states(editor, roots[0])):
        return roots[0], "which nothing enters"

    def get_rank(state: Vertex) -> tuple[bool, bool]:
        is_isolated = not (state in entered or state.regions or editor.get_outgoing(state))
        return state.kind == "final", is_isolated

    return min(get_states(region), key=get_rank), "which is declared first"


def _leads_only_to_states(editor: MachineEditor, vertex: Vertex) -> bool:
    """Return whether all transitions from `vertex` are unguarded and end in its region's states."""
    return not any(map(is_guarded, editor.get_outgoing(vertex))) and all(
        target.is_state and get_ancestor_in_region(target, vertex.region)
        for target in editor.list_targets(vertex)
    )
