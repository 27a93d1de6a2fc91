"""Apply a marks file to a model: remove elements, declare members and set marks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from umlrl.frontend.readers.imported_model import ImportedModel, format_transition_ends
from umlrl.frontend.readers.marks.marks_file import MarksFile, MarksTable
from umlrl.frontend.readers.marks.pruning import ModelPruner
from umlrl.frontend.typecheck.driver import check_type
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.elements import Element
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.ir.model.metamodel import (
    AssociationEnd,
    Attribute,
    Class,
    Enumeration,
    Invariant,
    Model,
    Operation,
    Parameter,
    Transition,
    Trigger,
    Vertex,
)
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.text import Ocl, Soil, Text
from umlrl.ir.model.types import ANY, Type
from umlrl.runtime.core.assumptions import AssumptionKind
from umlrl.runtime.storage.errors import suggest_name

# Few models need it, and it compiles patterns as it is imported.
lazy from umlrl.frontend.readers.marks.constant_tables import read_constant_table

_OPERATION_KEYS = {"query", "body", "pre", "post"}
_ATTRIBUTE_KEYS = {"type", "init", "derive", "literals", "csv"}

type ElementIndex = dict[str, list[Element]]
"""Model elements by the name of their table. Several elements can have the same name."""


class MarksApplier:
    """Applies `marks_file` to a model in steps, which the loader calls in definition order."""

    def __init__(self, marks_file: MarksFile, model: Model, diagnostics: Diagnostics) -> None:
        self.marks_file, self._tables = marks_file, marks_file.tables
        self._model, self._diagnostics = model, diagnostics
        self._removed_names: set[str] = set()
        self._pruner = ModelPruner(model)

    def record_confirmations(self) -> None:
        """Move the `assume` keys into the model, since later stages make assumptions too."""
        for name, table in list(self._tables.items()):
            if (kinds := table.values.pop("assume", None)) is None:
                continue
            for kind in map(str.strip, kinds.text.split(",")):
                if kind in AssumptionKind:
                    self._model.confirmations[AssumptionKind(kind), name] = kinds.location
                else:
                    message = f"`{kind}` is no kind of assumption"
                    hint = suggest_name(kind, list(AssumptionKind))
                    self._diagnostics.add_error(kinds.location, message, hint)
            if not (table.values or table.marks or table.parameters):
                del self._tables[name]

    def assign_machine_owners(self) -> None:
        """Move each ownerless machine to the class that the key `class` of its table names."""
        model = self._model
        classes = {cls.name: cls for cls in model.classes}
        ownerless_machines = model.ownerless_machines if isinstance(model, ImportedModel) else ()
        for owner in (machine.owner for machine in model.machines if machine in ownerless_machines):
            if (name := self.marks_file.consume_value(owner.name, "class")) is None:
                continue
            if classes.get(name.text, owner) is owner:
                message = f"there is no other class `{name.text}`"
                hint = suggest_name(name.text, classes)
                self._diagnostics.add_error(name.location, message, hint)
                continue
            model.classifiers.remove(classes.pop(owner.name))
            for machine in owner.machines:
                machine.owner = classes[name.text]
                machine.owner.machines.append(machine)
            self._removed_names.add(owner.name)

    def remove_ignored_elements(self, uses_only_key: bool = True) -> None:
        """Remove the elements with `ignore = true`, and optionally the classes outside `only`."""
        index = self._index_elements()
        ignored: set[Element] = set()
        for name, table in self._tables.items():
            is_text_table = name in self.marks_file.text_table_names
            for element in index.get(name, ()):
                if _can_be_ignored(element, is_text_table) and table.consume_flag("ignore"):
                    ignored.add(_get_removal_target(element))
        if self.marks_file.only is not None and uses_only_key:
            names = self.marks_file.only
            selected = [cls for name in names for cls in self._find_classes(name, index)]
            required = {ancestor for cls in selected for ancestor in cls.get_linearization()}
            ignored |= set(self._model.classes) - required
        self._pruner.remove_elements(ignored)
        self._removed_names |= index.keys() - self._index_elements().keys()

    def declare_members(self) -> None:
        """Declare or change the attributes, operations and invariants that the tables describe."""
        classes = {cls.name: cls for cls in self._model.classifiers}
        for table in self._tables.values():
            class_name, _, name = table.name.partition("::")
            if class_name in classes and name and table.name not in self._removed_names:
                self._apply_member_table(table, classes[class_name], name)

    def set_initial_states(self) -> None:
        """Make each state with `initial = true` the initial state of its region."""
        index = self._index_elements()
        for name, table in self._tables.items():
            for element in index.get(name, ()):
                if isinstance(element, Vertex) and table.consume_flag("initial"):
                    _set_initial_state(element)

    def set_marks(self) -> None:
        """Set the marks. Each trigger must already have its operation, which holds its marks."""
        index = self._index_elements()
        for name, table in self._tables.items():
            _apply_marks(table, index.get(name, []))

    def report_unused_entries(self) -> None:
        """Report each table and key that had no effect, since it is probably misspelled."""
        index, text_names = self._index_elements(), self.marks_file.text_table_names
        for name, table in self._tables.items():
            is_text_table = name in text_names
            has_removed_owner = not is_text_table and self._has_removed_owner(name, index)
            if has_removed_owner or name in self._removed_names:
                continue
            if name not in index and (not is_text_table or table.marks):
                message = f"the model has nothing named `{name}`"
                hint = suggest_name(name, [*index, *text_names, "Task"])
                self._diagnostics.add_error(table.location, message, hint)
                continue
            for key, value in table.values.items():
                if key not in table.consumed_keys:
                    message = f"`{key}` doesn't apply to `{name}`"
                    hint = "A new attribute needs `type` or `literals`." if key == "init" else ""
                    self._diagnostics.add_error(value.location, message, hint)

    def declare_member(self, table: MarksTable, cls: Class, name: str) -> None:
        """Declare or change the member `name` of `cls`, as `table` would in the marks file."""
        self._apply_member_table(table, cls, name)
        members = (*cls.attributes, *cls.operations)
        _apply_marks(table, [member for member in members if member.name == name])

    def is_member_ignored(self, cls: Class, name: str) -> bool:
        """Return whether the marks file removed the member `name` of `cls` or of an ancestor."""
        names = (f"{ancestor}::{name}" for ancestor in cls.get_linearization())
        return any(map(self.marks_file.is_ignored, self._removed_names.intersection(names)))

    def _index_elements(self) -> ElementIndex:
        return _index_model(self._model) if self._tables or self.marks_file.only else {}

    def _has_removed_owner(self, name: str, index: ElementIndex) -> bool:
        """Return whether the class in the table `name` was removed, and not merged by `class`."""
        owner = name.partition("::")[0]
        is_merged = owner in self._tables and "class" in self._tables[owner].values
        return owner in self._removed_names and owner not in index and not is_merged

    def _find_classes(self, name: Text, index: ElementIndex) -> list[Class]:
        classes = [element for element in index.get(name.text, ()) if isinstance(element, Class)]
        if not classes:
            hint = suggest_name(name.text, [cls.name for cls in self._model.classes])
            self._diagnostics.add_error(name.location, f"there is no class `{name.text}`", hint)
        return classes

    def _apply_member_table(self, table: MarksTable, cls: Class, name: str) -> None:
        if condition := _consume_ocl(table, "invariant"):
            if invariant := find_named(cls.invariants, name):
                invariant.condition = condition
            else:
                cls.invariants.append(Invariant(name, cls, condition, location=table.location))
        if table.values.keys() & _OPERATION_KEYS or table.parameters or table.marks.get("Output"):
            self._declare_operation(table, cls, name)
        elif table.values.keys() & _ATTRIBUTE_KEYS:
            self._declare_attribute(table, cls, name)

    def _declare_attribute(self, table: MarksTable, cls: Class, name: str) -> None:
        if (attribute := find_named(cls.attributes, name)) is None:
            if table.values.keys().isdisjoint({"type", "literals", "csv"}):
                return
            cls.attributes.append(attribute := Attribute(name, cls, ANY, location=table.location))
        if type_text := table.consume_value("type"):
            attribute.type = self._resolve_type(type_text)
        elif literals := table.consume_value("literals"):
            attribute.type = self._get_enumeration(literals, name)
        if "csv" in table.values:
            with self._diagnostics.catch_errors():
                value = read_constant_table(table, attribute, self._model, self._diagnostics)
                attribute.initial, attribute.derivation = value, None
        elif initial_value := _consume_ocl(table, "init"):
            attribute.initial, attribute.derivation = initial_value, None
        elif derivation := _consume_ocl(table, "derive"):
            attribute.initial, attribute.derivation = None, derivation

    def _declare_operation(self, table: MarksTable, cls: Class, name: str) -> None:
        if (operation := find_named(cls.operations, name)) is None:
            cls.operations.append(operation := Operation(name, cls, location=table.location))
        if table.parameters:
            operation.parameters = [
                Parameter(key, self._resolve_type(type_text), location=type_text.location)
                for key, type_text in table.parameters.items()
            ]
        if result_type := table.consume_value("type"):
            operation.result = self._resolve_type(result_type)
        if query := _consume_ocl(table, "query"):
            if operation.result is None:
                hint = 'Add a key such as type = "Integer".'
                self._diagnostics.add_error(query.location, "a query needs a type", hint)
                operation.result = ANY
            operation.body, operation.is_query = query, True
        elif body := table.consume_value("body"):
            operation.body, operation.is_query = Soil(body.text, body.location), False
        for kind in ("pre", "post"):
            if condition := _consume_ocl(table, kind):
                operation.add_condition(kind, "", condition, condition.location)

    def _get_enumeration(self, literals: Text, attribute_name: str) -> Enumeration:
        """Return the enumeration that has exactly `literals`, adding it if there is none."""
        model, names = self._model, [*dict.fromkeys(map(str.strip, literals.text.split(",")))]
        for enumeration in model.enumerations:
            if [literal.name for literal in enumeration.literals] == names:
                return enumeration
        type_names = {type_.name for type_ in (*model.enumerations, *model.classifiers)}
        stem = "".join(word[0].upper() + word[1:] for word in re.findall(r"\w+", attribute_name))
        name = make_unique_name(f"{stem}Kind", type_names)
        model.enumerations.append(enumeration := Enumeration(name, location=literals.location))
        for name in names:
            enumeration.add_literal(name)
        return enumeration

    def _resolve_type(self, type_text: Text) -> Type:
        return check_type(type_text, self._model, self._diagnostics) or ANY


def find_named[E: Element](elements: Iterable[E], name: str) -> E | None:
    """Return the first of `elements` that is called `name`, or None."""
    return next((element for element in elements if element.name == name), None)


def _consume_ocl(table: MarksTable, key: str) -> Ocl | None:
    value = table.consume_value(key)
    return Ocl(value.text, value.location) if value else None


def _apply_marks(table: MarksTable, elements: Sequence[Element]) -> None:
    for name, mark in table.marks.items():
        # If the mark applies to none of them, the first one gets it, and `check_marks` reports it.
        targets = [element for element in elements if isinstance(element, MARK_KINDS[name].targets)]
        for element in targets or elements[:1]:
            if mark is None:
                element.marks.pop(name, None)
            elif name in element.marks and name != "Event":
                element.marks[name].values.update(mark.values)
            else:  # The keys of an event are mutually exclusive, so they are not merged.
                element.marks[name] = mark


def _can_be_ignored(element: Element, is_text_table: bool) -> bool:
    """Return whether `ignore` removes `element`, whose table may also be that of a text."""
    if not is_text_table:
        return not isinstance(element, Vertex | Model)
    if isinstance(element, Operation):
        # An operation's own method may be named after it, and is ignored separately.
        return not element.is_query and not (element.body and element.body.text == element.name)
    return isinstance(element, Trigger)


def _get_removal_target(element: Element) -> Element:
    return element.association if isinstance(element, AssociationEnd) else element


def _set_initial_state(state: Vertex) -> None:
    region, machine = state.region, state.region.machine
    previous = {vertex for vertex in region.vertices if vertex.kind == "initial"}
    initial = Vertex("", region, "initial", location=state.location)
    region.vertices = [*(vertex for vertex in region.vertices if vertex not in previous), initial]
    machine.transitions = [other for other in machine.transitions if other.source not in previous]
    machine.transitions.append(Transition("", initial, state, location=state.location))


def _index_model(model: Model) -> ElementIndex:
    index: ElementIndex = defaultdict(list, {"": [model], model.name: [model]})
    for association in model.associations:
        index[association.name].append(association)
    for cls in model.classifiers:
        index[cls.name].append(cls)
        for member in _iter_members(cls):
            if member.name:
                index[f"{cls}::{member.name}"].append(member)
        for machine in cls.machines:
            for transition in machine.transitions:
                index[f"{cls}::{machine}: {format_transition_ends(transition)}"].append(transition)
    return dict(index)


def _iter_members(cls: Class) -> Iterator[Element]:
    yield from (*cls.attributes, *cls.roles, *cls.operations, *cls.invariants)
    for machine in cls.machines:
        yield machine
        yield from (vertex for vertex in machine.iter_vertices() if vertex.is_state)
        yield from (trigger for trigger in machine.iter_triggers() if not trigger.operation)
