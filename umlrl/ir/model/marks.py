"""Define and validate the marks, which are the same in every input format."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from textwrap import fill

from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.elements import Element, Mark
from umlrl.ir.model.metamodel import (
    AssociationEnd,
    Attribute,
    Class,
    Invariant,
    Model,
    Operation,
    Trigger,
)
from umlrl.runtime.storage.errors import format_names, suggest_name


@dataclass(frozen=True)
class MarkKind:
    """Describe the element types that a mark applies to, and the keys that it accepts."""

    targets: tuple[type[Element], ...]
    keys: tuple[str, ...] | None = ()
    """The accepted keys, or None if they are the names of the operation's parameters."""

    @property
    def target_hint(self) -> str:
        """A sentence that lists the element types in `targets`."""
        plurals: dict[type, str] = {Class: "classes", AssociationEnd: "association ends"}
        names = [plurals.get(target, f"{target.__name__.lower()}s") for target in self.targets]
        return f"It applies to {' and '.join(names)}."


_TASK_EPISODE_KEYS = ("start", "until", "objective", "horizon", "discount", "tick", "idle")
TASK_REWARD_KEYS = ("step", "invalid", "success", "failure", "unsafe")
TASK_INSTANCE_KEYS = ("objects", "links")
"""The keys of `@Task` that configure the default instance."""

MARK_KINDS = {
    "Task": MarkKind((Model,), (*_TASK_EPISODE_KEYS, *TASK_REWARD_KEYS, *TASK_INSTANCE_KEYS)),
    "Goal": MarkKind((Invariant,), ("weight",)),
    "Range": MarkKind((Attribute,), ("min", "max", "edge", "bins", "values", "nullable")),
    "Reconfigurable": MarkKind((Attribute, AssociationEnd), ("step",)),
    "Parameter": MarkKind((Attribute,)),
    "Input": MarkKind((Attribute,), ("values",)),
    "Pool": MarkKind((Class,), ("size",)),
    "Capacity": MarkKind((Attribute,), ("size",)),
    "Event": MarkKind((Operation, Trigger), ("probability", "rate", "after")),
    "Start": MarkKind((Operation,)),
    "Internal": MarkKind((Operation,)),
    "Output": MarkKind((Operation,)),
    "Choose": MarkKind((Operation,), None),
    "Draw": MarkKind((Operation,), None),
    "Modifies": MarkKind((Operation,), ("names",)),
    "Reward": MarkKind((Operation, Trigger), ("value",)),
    "Failure": MarkKind((Operation,)),
    "Coordinates": MarkKind((Operation,)),
    "Ensemble": MarkKind((Class,), ("situation", "priority", "within", "copies")),
    "Role": MarkKind(
        (AssociationEnd,),
        ("among", "where", "size", "min", "max", "utility", "heuristic", "position"),
    ),
    "Estimate": MarkKind(
        (Operation,), ("value", "until", "ahead", "inputs", "guard", "among", "observed")
    ),
}


_USE_ANNOTATIONS = ("View", "Monitor")
"""The annotations that USE's diagrams and its monitor plugin read."""
_MAX_WARNINGS = 5


def check_marks(
    model: Model, diagnostics: Diagnostics, unattached_marks: Iterable[Mark] = ()
) -> None:
    """Report unknown and misspelled marks, marks on the wrong element, and unknown keys.

    Args:
        model: The model whose elements are checked.
        diagnostics: Receives the errors, warnings and notes.
        unattached_marks: Marks in the input that belong to no element of `model`.
    """
    unknown_marks = list(unattached_marks)
    for element in _iter_elements(model):
        for mark in element.marks.values():
            if mark.name in MARK_KINDS:
                _check_mark(mark, element, diagnostics)
            elif suggestion := _find_similar_mark(mark.name, element):
                diagnostics.add_error(
                    mark.location, f"there is no mark @{mark.name}", f"Did you mean @{suggestion}?"
                )
            elif not _is_workflow_rule(mark, element):
                unknown_marks.append(mark)
    _report_unknown_marks(unknown_marks, diagnostics)


def _is_workflow_rule(mark: Mark, element: Element) -> bool:
    """Return whether `mark` is one that a workflow domain reads, such as `@Rule(says="...")`."""
    return isinstance(element, Invariant) and (mark.name == "Structure" or "says" in mark.values)


def _report_unknown_marks(marks: list[Mark], diagnostics: Diagnostics) -> None:
    """Warn once for each name, and count other tools' marks in a single note."""
    # Copies of an element share its marks, and a stereotype may be recorded twice.
    distinct_marks = {(mark.name, mark.location): mark for mark in marks}.values()
    foreign_marks: list[Mark] = []
    marks_by_name: dict[str, list[Mark]] = {}
    for mark in sorted(distinct_marks, key=lambda mark: (mark.location.file, mark.location.line)):
        is_foreign = mark.is_foreign or mark.name in _USE_ANNOTATIONS
        (foreign_marks if is_foreign else marks_by_name.setdefault(mark.name, [])).append(mark)
    groups = list(marks_by_name.values())
    if len(groups) > _MAX_WARNINGS:
        groups[_MAX_WARNINGS - 1 :] = [list(chain(*groups[_MAX_WARNINGS - 1 :]))]
    for group in groups:
        message = f"unknown annotation, which has no effect: {_format_counts(group)}"
        hint = f"The marks are {', '.join(MARK_KINDS)}." if group is groups[-1] else ""
        diagnostics.add_warning(group[0].location, message, fill(hint, 92))
    if foreign_marks:
        message = f"other tools' annotations have no effect: {_format_counts(foreign_marks)}"
        diagnostics.add_note(
            SourceLocation(foreign_marks[0].location.file, foreign_marks[0].location.line), message
        )


def _format_counts(marks: list[Mark]) -> str:
    counts = Counter(mark.name for mark in marks).most_common()
    return format_names(
        [f"@{name}" + f" ({count:,} times)" * (count > 1) for name, count in counts]
    )


def _find_similar_mark(name: str, element: Element) -> str | None:
    # Only marks that apply to the element are candidates, to avoid matching other tools' marks.
    names = (key for key, kind in MARK_KINDS.items() if isinstance(element, kind.targets))
    applicable = {key.lower(): key for key in names}
    matches = get_close_matches(name.lower(), applicable, n=1, cutoff=0.75)
    return applicable[matches[0]] if matches and abs(len(matches[0]) - len(name)) <= 2 else None


def _check_mark(mark: Mark, element: Element, diagnostics: Diagnostics) -> None:
    kind = MARK_KINDS[mark.name]
    if not isinstance(element, kind.targets):
        diagnostics.add_error(
            mark.location, f"@{mark.name} does not apply to `{element}`", kind.target_hint
        )
        return
    keys = kind.keys
    if keys is None:
        assert isinstance(element, Operation)
        keys = tuple(parameter.name for parameter in element.parameters)
    for key, value in mark.values.items():
        if key not in keys:
            key_list = f"Its keys are {', '.join(keys)}." if keys else "It takes none."
            hint = suggest_name(key, keys) or key_list
            location = mark.key_locations.get(key, value.location)
            diagnostics.add_error(location, f"@{mark.name} has no key `{key}`", hint)


def _iter_elements(model: Model) -> Iterator[Element]:
    yield model
    yield from model.enumerations
    yield from model.classifiers
    for feature in model.iter_features():
        yield feature
        if isinstance(feature, Operation):
            yield from feature.preconditions
            yield from feature.postconditions
    for association in model.associations:
        yield association
        yield from association.ends
    for machine in model.machines:
        yield machine
        yield from machine.iter_vertices()
        yield from machine.transitions
        yield from machine.iter_triggers()
