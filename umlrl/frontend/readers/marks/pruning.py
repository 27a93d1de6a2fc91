"""Remove elements from a model, together with the elements that depend on them."""

from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import AssociationEnd, Class, Model, StateMachine
from umlrl.ir.model.types import CollectionType, TupleType, Type


class ModelPruner:
    """Remembers what it removed, since later steps may add triggers of the same names."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._removed: set[Element] = set()
        self._removed_calls: set[tuple[Class, str]] = set()
        """The names of removed operations and triggers, which subclasses lose too."""

    def remove_elements(self, elements: set[Element]) -> None:
        """Remove `elements`, and whatever depends on them or on elements removed earlier."""
        model, removed = self._model, self._removed
        removed |= elements
        if not removed:
            return
        self._remove_classifiers()
        for cls in model.classifiers:
            self._record_calls(cls)
        for cls in model.classifiers:
            self._prune_class(cls)
        removed.update(machine for machine in model.machines if machine.owner in removed)
        model.machines = self._drop_removed(model.machines)
        signals = {cls.name for cls in removed if isinstance(cls, Class) and cls.kind == "signal"}
        for machine in model.machines:
            self._prune_machine(machine, signals)

    def _drop_removed[E: Element](self, elements: list[E]) -> list[E]:
        return [element for element in elements if element not in self._removed]

    def _drop_removed_ends(self, ends: list[AssociationEnd]) -> list[AssociationEnd]:
        return [end for end in ends if end.association not in self._removed]

    def _remove_classifiers(self) -> None:
        model, removed, previous_count = self._model, self._removed, None
        # An association class may have subclasses and associations of its own.
        while previous_count != len(removed):
            previous_count = len(removed)
            removed |= {cls for cls in model.classifiers if removed & {*cls.get_linearization()}}
            for association in model.associations:
                parts = {association, association.link_class or association}
                if not removed.isdisjoint([*parts, *(end.participant for end in association.ends)]):
                    removed |= parts
        model.associations = self._drop_removed(model.associations)
        model.classifiers = self._drop_removed(model.classifiers)

    def _record_calls(self, cls: Class) -> None:
        for operation in cls.operations:
            types = [operation.result, *(parameter.type for parameter in operation.parameters)]
            if any(map(self._contains_removed_type, types)):
                self._removed.add(operation)
        triggers = (trigger for machine in cls.machines for trigger in machine.iter_triggers())
        removed_calls = self._removed & {*cls.operations, *triggers}
        self._removed_calls.update((cls, call.name) for call in removed_calls)

    def _is_removed_call(self, cls: Class, name: str) -> bool:
        return any((ancestor, name) in self._removed_calls for ancestor in cls.get_linearization())

    def _contains_removed_type(self, type_: Type | None) -> bool:
        if isinstance(type_, CollectionType):
            return self._contains_removed_type(type_.element)
        if isinstance(type_, TupleType):
            return any(self._contains_removed_type(part_type) for _, part_type in type_.parts)
        return isinstance(type_, Element) and type_ in self._removed

    def _prune_class(self, cls: Class) -> None:
        removed = self._removed
        removed |= {member for member in cls.attributes if self._contains_removed_type(member.type)}
        removed |= {member for member in cls.operations if self._is_removed_call(cls, member.name)}
        cls.attributes = self._drop_removed(cls.attributes)
        cls.operations = self._drop_removed(cls.operations)
        cls.invariants = self._drop_removed(cls.invariants)
        cls.machines = self._drop_removed(cls.machines)
        cls.roles = self._drop_removed_ends(cls.roles)
        for role in cls.roles:
            role.subsets = self._drop_removed_ends(role.subsets)
            role.redefines = self._drop_removed_ends(role.redefines)

    def _prune_machine(self, machine: StateMachine, removed_signals: set[str]) -> None:
        machine.transitions = self._drop_removed(machine.transitions)
        for transition in list(machine.transitions):
            for trigger in list(transition.triggers):
                if (
                    trigger.operation in self._removed
                    or self._is_removed_call(machine.owner, trigger.name)
                    or (trigger.kind == "named" and trigger.name in removed_signals)
                ):
                    machine.remove_trigger(transition, trigger)
