"""Run the repairs over the state machines of an imported model."""

from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.frontend.readers.marks.marks_file import MarksFile
from umlrl.frontend.readers.repairs import (
    branches,
    concurrency,
    initial_states,
    messages,
    methods,
    omissions,
    scan_cycle,
    timing,
    transitions,
)
from umlrl.frontend.readers.repairs.editor import MachineEditor
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.machines.validation import find_too_deep_vertex

# Each repair may rely on the well-formedness rules that the earlier ones establish.
_REPAIRS = (
    messages.expand_wildcards,
    timing.extract_delays_from_guards,
    timing.replace_unknown_delays,
    transitions.repair_transition_ends,
    initial_states.repair_initial_pseudostates,
    concurrency.wrap_crossed_regions,
    concurrency.repair_forks_and_joins,
    transitions.repair_dead_ends,
    transitions.repair_misplaced_labels,
    branches.merge_else_transitions,
    branches.repair_history_defaults,
    branches.break_junction_cycles,
    omissions.omit_invalid_elements,
    timing.add_state_durations,
)


def repair_machines(model: ImportedModel, marks_file: MarksFile, diagnostics: Diagnostics) -> None:
    """Repair the machines of `model` in place. `marks_file` can override single repairs."""
    machines = [machine for machine in model.machines if not find_too_deep_vertex(machine)]
    editors = [MachineEditor(machine, model, marks_file, diagnostics) for machine in machines]
    messages.declare_message_parameters(model, marks_file)
    for editor in editors:
        for repair in _REPAIRS:
            repair(editor)
            editor.clear_caches()
    editors = [editor for editor in editors if editor.machine in model.machines]
    method_editors = methods.link_method_machines(editors)
    # Only a model with method machines is taken to be a PLC program with a scan cycle.
    for editor in editors:
        if method_editors and editor.machine in model.machines:
            editor.clear_caches()
            if editor in method_editors:
                scan_cycle.end_activities_by_guards(editor)
            else:
                scan_cycle.repeat_cyclic_body(editor)
            editor.clear_caches()
