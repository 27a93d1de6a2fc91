"""Repair delays inside guards, delays that are not numbers, and machines without time."""

import re

from umlrl.frontend.readers.imported_model import format_table_name
from umlrl.frontend.readers.notations.durations import (
    DEFAULT_DELAY_SECONDS,
    find_duration,
    parse_duration,
)
from umlrl.frontend.readers.notations.languages import is_ocl_or_soil
from umlrl.frontend.readers.repairs.editor import MachineEditor, find_identifiers
from umlrl.ir.model.metamodel import Trigger
from umlrl.ir.model.text import Ocl, Soil, Text
from umlrl.runtime.core.assumptions import AssumptionKind
from umlrl.runtime.storage.errors import suggest_name

_AND = r"\s*(?:\band\b|&&)\s*"
_DELAYED_GUARD = re.compile(rf"(?is)(?:(.+?){_AND})?after\s*\(([^()]+)\)(?:{_AND}(.+))?")
_DISJUNCTION = re.compile(r"(?i)\bx?or\b|\|\|")
_NUMERIC_EXPRESSION = re.compile(r"[\d\s.+*/()-]*\d[\s)]*")


def extract_delays_from_guards(editor: MachineEditor) -> None:
    """Read the guard `after(2 s) and x`, common in PLC models, as a time event with a guard."""
    for transition in editor.machine.transitions:
        guard = transition.guard
        if guard is None or transition.triggers or _is_strict(editor, guard):
            continue
        match = _DELAYED_GUARD.fullmatch(guard.text.strip("[] \n"))
        if not match or _DISJUNCTION.search(guard.text) or "after" in _get_feature_names(editor):
            continue
        delay = editor.copy_text(guard, parse_duration(match[2]) or match[2])
        transition.triggers.append(Trigger("", "time", when=delay, location=guard.location))
        condition = " AND ".join(filter(None, (match[1], match[3])))
        transition.guard = editor.copy_text(guard, condition) if condition else None


def replace_unknown_delays(editor: MachineEditor) -> None:
    """Assume a number of seconds for each delay that is neither numeric nor names a feature."""
    feature_names = _get_feature_names(editor)
    for transition in editor.machine.transitions:
        for trigger in transition.triggers:
            delay = trigger.when
            if trigger.kind != "time" or delay is None or _is_strict(editor, delay):
                continue
            text = delay.text
            is_typo = text.isidentifier() and suggest_name(text, feature_names)
            uses_feature = is_typo or find_identifiers(delay) & feature_names
            if uses_feature or _NUMERIC_EXPRESSION.fullmatch(text):
                continue
            name = format_table_name(editor.machine.owner, text)
            editor.marks_file.text_table_names.add(name)
            if replacement := editor.marks_file.consume_value(name, "ocl"):
                trigger.when = Ocl(replacement.text, replacement.location)
                continue
            seconds = find_duration(text) or DEFAULT_DELAY_SECONDS
            message = f"the delay `{text}` is not a number, and is taken as {seconds} s"
            tables = {name: {"ocl": seconds}}
            editor.add_assumption(transition, message, AssumptionKind.DELAY, tables)
            trigger.when = Ocl(seconds, delay.location)


def add_state_durations(editor: MachineEditor) -> None:
    """Add empty do-activities to states if the machine would otherwise end as it is created."""
    machine, behaviors = editor.machine, editor.machine.list_behaviors()
    texts = [*filter(None, (transition.guard for transition in machine.transitions)), *behaviors]
    # The declared language decides, since the marks file may replace every informal text.
    is_formal = any(is_ocl_or_soil(editor.model.text_languages.get(text, "")) for text in texts)
    can_wait = any(branch.source.is_state and branch.guard for branch in machine.transitions)
    has_activity = any(state.activity for state in machine.iter_vertices())
    has_dynamics = any(machine.iter_triggers()) or has_activity or (can_wait and behaviors)
    if machine.protocol or is_formal or has_dynamics:
        return
    transient_states = [
        state
        for state in editor.list_vertices("state")
        if not (state.regions or all(branch.guard for branch in editor.get_outgoing(state)))
    ]
    if len(transient_states) > 1:
        message = "no transition has a trigger, so each state takes time"
        editor.add_assumption(machine, message, aspect="durations")
        for state in transient_states:
            state.activity = Soil("", state.location)


def _is_strict(editor: MachineEditor, text: Text) -> bool:
    """Return whether `text` is declared as OCL or SOIL, or comes from the marks file."""
    return is_ocl_or_soil(editor.model.text_languages.get(text, "OCL"))


def _get_feature_names(editor: MachineEditor) -> set[str]:
    owner = editor.machine.owner
    return {*owner.get_all_attributes(), *owner.get_all_roles(), *owner.get_all_operations()}
