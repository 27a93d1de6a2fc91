"""Write a model's initial marks file, with its assumptions and with suggested marks."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from umlrl.frontend.readers.imported_model import ImportedModel, UnresolvedElement
from umlrl.frontend.readers.marks.marks_file import quote_toml
from umlrl.ir.diagnostics import Assumption, InvalidModel
from umlrl.ir.model.metamodel import Attribute, Class, Enumeration, Model
from umlrl.ir.model.types import ANY, BOOLEAN, INTEGER, REAL
from umlrl.writers.assumptions import add_assumptions

_HEADER = """\
Marks for {name}. They override those in the model.
Each table confirms what it states: check the assumed ones against the plant, and edit them.
To use a suggested table, remove the `#` from its lines and replace each <...>."""
_ARGUMENT_SAMPLES = {"Choose": "Sequence{<values>}", "Draw": "uniform(<low>, <high>)"}
_BARE_VALUE = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?|true|false")


def write_initial_marks(model: Model, assumptions: Sequence[Assumption] = ()) -> str:
    """Return a marks file that confirms `assumptions` and suggests more marks in comments.

    Raises:
        InvalidModel: If `model` has no class.
    """
    if not model.classes:
        raise InvalidModel.from_message(
            model.location, "the model has no class and no state machine to mark"
        )
    sections: dict[str, Callable[[Model], Iterable[str]]] = {
        "The task and its goals.": _suggest_task,
        "What can't be read. Supply each, or write `ignore = true` for it.": _suggest_replacements,
        "State machines that have no class. Each runs on its own.": _suggest_owners,
        "Actions. Mark as an event each one that the plant triggers.": _suggest_events,
        "Arguments. Each is chosen by the agent or sampled at random.": _suggest_arguments,
        "Attributes.": _suggest_attribute_marks,
        "Attributes that the agent may set directly. This is one example.": _suggest_reconfigurable,
    }
    blocks = [add_assumptions(_comment_out(_HEADER.format(name=model.name)), assumptions)]
    for title, suggest_tables in sections.items():
        if tables := dict.fromkeys(suggest_tables(model)):
            blocks += map(_comment_out, (f"--- {title}", *tables))
    return "\n".join(blocks)


def _comment_out(block: str) -> str:
    return "".join(f"# {line}\n" for line in block.splitlines())


def _format_table(name: str, mark: str = "", /, **values: object) -> str:
    lines = [_format_entry(key, value, isinstance(value, str)) for key, value in values.items()]
    return "\n".join([f"[{quote_toml(name)}{'.' if mark else ''}{mark}]", *lines])


def _format_entry(key: str, value: object, is_string: bool) -> str:
    key = key if key.isascii() and key.isidentifier() else quote_toml(key)
    return f"{key} = {quote_toml(str(value)) if is_string else value}"


def _suggest_task(model: Model) -> Iterator[str]:
    texts = {"horizon": "100", "discount": "0.99", "tick": "1"}
    if task := model.marks.get("Task"):
        if "objective" in task.values and task.values["objective"].text.strip() != "discounted":
            del texts["discount"]
        texts |= {key: value.text for key, value in task.values.items()}
    lines = [
        _format_entry(key, text, not _BARE_VALUE.fullmatch(text)) for key, text in texts.items()
    ]
    yield "\n".join(["[Task]", *lines])
    invariants = [invariant for cls in model.classes for invariant in cls.invariants]
    for invariant in invariants:
        if "Goal" not in invariant.marks:
            yield _format_table(str(invariant), "Goal")
    concrete = [cls for cls in model.classes if not cls.abstract]
    if concrete and not invariants:
        cls = next((cls for cls in concrete if cls.machines), concrete[0])
        sample = "self.oclIsInState(<state>)" if cls.machines else "<expression>"
        name = f"{cls}::Reached"
        yield f"{_format_table(name, invariant=sample)}\n{_format_table(name, 'Goal')}"


def _suggest_replacements(model: Model) -> Iterator[str]:
    elements_by_table: dict[str, UnresolvedElement] = {}
    for element in model.reported_elements if isinstance(model, ImportedModel) else []:
        elements_by_table.setdefault(element.table_name, element)
    for name, element in elements_by_table.items():
        lines = _format_table(name, **element.required_keys)
        lines += "" if element.required_keys else "\nignore = true"
        yield f"# {element.location.short_form}: {' '.join(element.message.split())}\n{lines}"


def _suggest_owners(model: Model) -> Iterator[str]:
    ownerless = model.ownerless_machines if isinstance(model, ImportedModel) else set()
    for machine in model.machines:
        if machine in ownerless and len(model.classes) > 1:
            yield _format_table(str(machine.owner), **{"class": "<the class that it belongs to>"})


def _suggest_events(model: Model) -> Iterator[str]:
    for operation in chain(*(cls.operations for cls in model.classes)):
        is_marked = operation.marks.keys() & {"Event", "Start", "Internal", "Output"}
        if operation.is_public and not operation.is_query and not is_marked:
            yield _format_table(str(operation), "Event", probability=0.1)


def _suggest_arguments(model: Model) -> Iterator[str]:
    """Suggest `@Choose` and `@Draw` for the numeric parameters that have neither."""
    for operation in chain(*(cls.operations for cls in model.classes)):
        marks = operation.marks
        bound = {key for name in marks.keys() & _ARGUMENT_SAMPLES for key in marks[name].values}
        names = [
            parameter.name
            for parameter in operation.parameters
            if parameter.type in (INTEGER, REAL) and parameter.name not in bound
        ]
        if names and not operation.is_query and marks.keys().isdisjoint({"Internal", "Output"}):
            for mark, sample in _ARGUMENT_SAMPLES.items():
                yield _format_table(str(operation), mark, **dict.fromkeys(names, sample))


def _suggest_attribute_marks(model: Model) -> Iterator[str]:
    opaque: set[Class] = model.opaque_types if isinstance(model, ImportedModel) else set()
    for attribute in chain(*(cls.attributes for cls in model.classes)):
        if attribute.type is ANY or attribute.type in opaque:
            yield _format_table(str(attribute), type="<type>")
        elif _needs_range(attribute):
            bins = {"bins": 10} if attribute.type is REAL else {}
            yield _format_table(str(attribute), "Range", min=0, max=10, **bins)


def _suggest_reconfigurable(model: Model) -> list[str]:
    candidates = filter(_can_be_reconfigured, chain(*(cls.attributes for cls in model.classes)))
    return [_format_table(str(attribute), "Reconfigurable") for attribute in islice(candidates, 1)]


def _can_be_reconfigured(attribute: Attribute) -> bool:
    is_discrete = attribute.type in (BOOLEAN, INTEGER) or isinstance(attribute.type, Enumeration)
    is_marked = attribute.marks.keys() & {"Reconfigurable", "Parameter", "Input"}
    return is_discrete and not attribute.derivation and not is_marked


def _needs_range(attribute: Attribute) -> bool:
    is_marked = attribute.marks.keys() & {"Range", "Parameter", "Input"}
    return attribute.type in (INTEGER, REAL) and not attribute.derivation and not is_marked
