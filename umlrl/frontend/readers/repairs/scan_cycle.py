"""Emulate a PLC's scan cycle, for models whose state machines are function blocks' methods."""

from umlrl.frontend.readers.repairs.editor import (
    MachineEditor,
    has_trigger_or_guard,
    is_always_true,
)
from umlrl.ir.model.metamodel import Transition


def repeat_cyclic_body(editor: MachineEditor) -> None:
    """Run in every tick the one activity of a machine that is the body of a function block."""
    match editor.list_vertices("state"), editor.machine.transitions:
        case [state], [_, _] if state.activity and not state.entry:
            for transition in editor.get_outgoing(state):
                if not has_trigger_or_guard(transition) and transition.target.kind == "final":
                    message = f"`{state}` is a cyclic body, which runs in every tick"
                    editor.add_assumption(state, message)
                    state.entry, state.activity = state.activity, None
                    transition.target = state


def end_activities_by_guards(editor: MachineEditor) -> None:
    """Run a do-activity on entry if guards report its end, so that it has no duration of its own.

    Otherwise a timeout beside such a guard would expire although the guard holds.
    """
    guarded_states = [
        state
        for state in editor.list_vertices("state")
        if state.activity and not state.entry and _are_conditional(editor.get_outgoing(state))
    ]
    for state in guarded_states:
        state.entry, state.activity = state.activity, None
    if guarded_states:
        message = "a do-activity that only guarded transitions await ends when a guard holds"
        editor.add_assumption(editor.machine, message, aspect="activities")


def _are_conditional(transitions: list[Transition]) -> bool:
    """Return whether `transitions` include completion transitions, all of them guarded."""
    guards = [transition.guard for transition in transitions if not transition.triggers]
    return bool(guards) and all(guard and not is_always_true(guard) for guard in guards)
