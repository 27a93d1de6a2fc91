"""Expand wildcard triggers, and declare the parameters of signals and of names like `set(t)`."""

import re
from collections import defaultdict
from itertools import chain

from umlrl.frontend.readers.imported_model import ImportedModel
from umlrl.frontend.readers.marks.marks_file import MarksFile
from umlrl.frontend.readers.repairs.editor import MachineEditor, find_identifiers
from umlrl.ir.model.metamodel import Class, Operation, Parameter, Trigger
from umlrl.ir.model.sites import iter_text_sites
from umlrl.ir.model.types import ANY, INTEGER

_PARAMETERIZED_NAME = re.compile(r"(\w+)\s*\(\s*[^\W\d][\w\s,:]*\)")


def expand_wildcards(editor: MachineEditor) -> None:
    """Replace each wildcard by the machine's messages that no transition from its vertex names.

    A wildcard that matches none of them keeps its own name, and represents all other messages.
    """
    wildcards, transitions = editor.model.wildcard_triggers, editor.machine.transitions
    messages = {
        trigger.name: trigger
        for trigger in editor.machine.iter_triggers()
        if trigger.kind in ("named", "call") and trigger not in wildcards
    }
    explicit = {(other.source, trigger.name) for other in transitions for trigger in other.triggers}
    for transition in transitions:
        if wildcards.isdisjoint(transition.triggers):
            continue
        matches = [
            Trigger(name, message.kind, message.operation, location=transition.location)
            for name, message in messages.items()
            if (transition.source, name) not in explicit
        ]
        if matches:
            others = [trigger for trigger in transition.triggers if trigger not in wildcards]
            transition.triggers = others + matches


def declare_message_parameters(model: ImportedModel, marks_file: MarksFile) -> None:
    """Declare the message parameters that the actions and texts of `model` need."""
    for cls in model.classes:
        _strip_parameter_lists(cls, marks_file)
        _declare_signal_operations(cls, model)
    _assign_unread_parameter_types(model)


def _assign_unread_parameter_types(model: ImportedModel) -> None:
    """Make an Integer of each untyped parameter that no text reads or passes.

    Its value cannot matter, but an action needs a type from which its arguments are inferred.
    """
    untyped = [
        (operation, parameter)
        for cls in model.classifiers
        for operation in cls.operations
        for parameter in operation.parameters
        if parameter.type is ANY
    ]
    names = find_identifiers(*(site.text for site in iter_text_sites(model))) if untyped else set()
    for operation, parameter in untyped:
        if names.isdisjoint([operation.name, parameter.name]):
            parameter.type = INTEGER


def _strip_parameter_lists(cls: Class, marks_file: MarksFile) -> None:
    """Rename the trigger `set(t)` to `set`, unless arguments distinguish several triggers."""
    triggers_by_stem: dict[str, list[Trigger]] = defaultdict(list)
    for trigger in (trigger for machine in cls.machines for trigger in machine.iter_triggers()):
        if trigger.kind == "named" and (match := _PARAMETERIZED_NAME.fullmatch(trigger.name)):
            triggers_by_stem[match[1]].append(trigger)
    for stem, triggers in triggers_by_stem.items():
        spellings = {"".join(trigger.name.split()) for trigger in triggers}
        if len(spellings) == 1 and f"{cls.name}::{triggers[0].name}" not in marks_file.tables:
            for trigger in triggers:
                trigger.name = stem


def _declare_signal_operations(cls: Class, model: ImportedModel) -> None:
    """Make parameters of the attributes of a signal that its transitions read."""
    parameters_by_signal: dict[str, dict[str, Parameter]] = defaultdict(dict)
    property_names = {*cls.get_all_attributes(), *cls.get_all_roles()}
    for transition in chain.from_iterable(machine.transitions for machine in cls.machines):
        read_names = find_identifiers(transition.guard, transition.effect) - property_names
        for trigger in transition.triggers:
            signal = model.trigger_signals.get(trigger)
            for name, attribute in signal.get_all_attributes().items() if signal else ():
                if name in read_names:
                    parameter = Parameter(name, attribute.type, location=attribute.location)
                    parameters_by_signal[trigger.name].setdefault(name, parameter)
    for name, parameters_by_name in parameters_by_signal.items():
        if name not in cls.get_all_operations():
            parameters = list(parameters_by_name.values())
            location = parameters[0].location
            operation = Operation(name, cls, parameters, implicit=True, location=location)
            cls.operations.append(operation)
