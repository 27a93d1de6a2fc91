"""Complete the regions, and omit what still violates a well-formedness rule after all repairs."""

from umlrl.frontend.readers.repairs.editor import MachineEditor
from umlrl.frontend.readers.repairs.initial_states import add_history_default, infer_initial_state
from umlrl.frontend.readers.repairs.transitions import repair_dead_ends
from umlrl.ir.lowering.machines.topology import HISTORY_KINDS, get_states
from umlrl.ir.lowering.machines.validation import find_machine_violations, find_too_deep_vertex
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import Region, StateMachine, Transition, Vertex
from umlrl.runtime.core.assumptions import AssumptionKind


def omit_invalid_elements(editor: MachineEditor) -> None:
    """Remove one invalid element at a time, until the machine is well formed."""
    machine = editor.machine
    while not find_too_deep_vertex(machine):
        owners: list[StateMachine | Vertex] = [machine, *machine.iter_vertices()]
        for owner in owners:
            owner.regions = [region for region in owner.regions if region.vertices]
        messages = {element: message for element, message, _ in find_machine_violations(machine)}
        if not messages:
            break
        # An omission changes which regions are entered by default, so regions come last.
        regions = [element for element in messages if isinstance(element, Region)]
        if element := next((key for key in messages if not isinstance(key, Region)), None):
            _omit_element(editor, element, messages[element])
        else:
            for region in regions:
                infer_initial_state(editor, region)
        editor.clear_caches()
        repair_dead_ends(editor)
        editor.clear_caches()
    if not any(map(get_states, machine.regions)):
        editor.assume_omission(machine, "there is no state")
        editor.remove_machine()


def _omit_element(editor: MachineEditor, element: Element, cause: str) -> None:
    if isinstance(element, Transition):
        editor.assume_omission(element, cause)
        editor.remove_transitions([element])
        return
    assert isinstance(element, Vertex)
    lacks_default = element.kind in HISTORY_KINDS and not editor.get_outgoing(element)
    if lacks_default and get_states(element.region):
        add_history_default(editor, element)
    else:
        message = f"{cause}, so `{editor.get_label(element)}` is left out with its transitions"
        editor.add_assumption(element, message, AssumptionKind.OMISSION)
        editor.remove_pseudostate(element)
