"""The flat state: a column of slots for each mutable feature, and the variables in those slots."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import chain

from umlrl.analysis.links import get_stored_end
from umlrl.analysis.objects import ObjectTable
from umlrl.interpreter.values import Object, Value
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.ir.model.metamodel import Association, AssociationEnd, Attribute, Class, EnumLiteral
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, Type
from umlrl.runtime.core.variables import NONE, UNDEFINED, Domain, StateVariable
from umlrl.runtime.storage.errors import ModelError

MAX_SLOT_COUNT = 10_000_000
_MAX_LISTED_COUNT = 4

type LinkCandidates = Mapping[AssociationEnd, Mapping[Object, list[Object]]]
"""For each end of an association, the objects that each object can ever be linked to there."""


@dataclass(eq=False)
class StateColumn:
    """The slots of one feature. Those of an object start at `first_slot + index * width`."""

    name: str
    cls: Class
    type: Type
    first_slot: int
    width: int
    location: SourceLocation
    domains: dict[Object, Domain] = field(default_factory=dict)
    """The domain for each object whose feature is a variable or a parameter."""
    constants: list[int | float] = field(default_factory=list)
    """The contents of the other objects' slots."""
    ranks: StateColumn | None = None
    """For a to-one link whose opposite end is ordered: each object's position at that end."""
    spare: StateColumn | None = None
    """For a to-one link that SOIL inserts: the link that it replaced, until that is deleted."""
    candidates: LinkCandidates | None = None

    def __str__(self) -> str:
        return f"{self.cls.name}::{self.name}"

    @cached_property
    def distinct_domains(self) -> set[Domain]:
        """The set of `domains`."""
        # Most objects share one domain, and hashing it takes time linear in its names.
        return set({id(domain): domain for domain in self.domains.values()}.values())


class StateLayout:
    """The columns of a state, in the order added, which is also the order of the variables."""

    def __init__(self, objects: ObjectTable, diagnostics: Diagnostics) -> None:
        self._objects, self._graph, self._diagnostics = objects, objects.graph, diagnostics
        self.columns: dict[Attribute | Association, StateColumn] = {}
        self.slots: list[int | float] = []
        """The value of each slot in the instance."""
        self.variables: list[StateVariable] = []
        self.spare_slots: list[int] = []

    def list_columns(self) -> list[StateColumn]:
        """List `columns`, each followed by its rank column and its spare column."""
        groups = ((column, column.ranks, column.spare) for column in self.columns.values())
        return list(filter(None, chain.from_iterable(groups)))

    def get_slot(self, column: StateColumn, obj: Object) -> int:
        """Return the index of the first slot of `obj` in `column`."""
        return column.first_slot + self._objects.indices[obj] * column.width

    def get_domain(self, type_: Type, optional: bool = False) -> Domain:
        """Return the domain of all values of `type_`, with null if `optional`."""
        if type_ in (BOOLEAN, INTEGER, REAL):
            return Domain("boolean" if type_ is BOOLEAN else "real" if type_ is REAL else "integer")
        values = self._objects.list_values(type_) or []
        return self._restrict_domain(Domain("name", optional=optional), *values)

    def get_default_value(self, attribute: Attribute, obj: Object) -> Value:
        """Return the default of `attribute` in its domain for `obj`, or its constant value."""
        column = self.columns.get(attribute)
        if column is None or obj not in column.domains:
            return obj.values.get(attribute)
        return self._choose_default(attribute.type, column.domains[obj])

    def add_attribute(self, attribute: Attribute, domains: dict[Object, Domain]) -> StateColumn:
        """Add a column in which the objects in `domains` have variables, and the others constants.

        A variable that is undefined in the instance and cannot be null is set to its default.
        """
        name, cls, type_ = attribute.name, attribute.owner, attribute.type
        column = self.columns[attribute] = self._add_column(name, cls, type_, attribute.location)
        defaults = []
        is_padded = (
            attribute in self._objects.pools.encodings.flags or "Capacity" in attribute.marks
        )
        for obj in self._objects.get_instances(cls):
            value = obj.values.get(attribute)
            if (domain := domains.get(obj)) is None:
                self._add_constant(column, obj, value)
                continue
            if value is None and not domain.optional:
                value = obj.values[attribute] = self._choose_default(type_, domain)
                if self._graph.has_object(obj) and not is_padded:
                    defaults.append(f"{obj.name}.{name} = {_to_state_value(value)}")
            self._add_variable(column, obj, domain, _to_state_value(value))
        if defaults and "Input" not in attribute.marks:
            ellipsis = ", ..." * (len(defaults) > _MAX_LISTED_COUNT)
            values = ", ".join(defaults[:_MAX_LISTED_COUNT]) + ellipsis
            message = f"`{attribute}` is undefined in the instance, so it starts at {values}"
            self._diagnostics.add_note(attribute.location, message)
        return column

    def add_links(
        self,
        association: Association,
        written: set[Object],
        needs_spare: bool,
        candidates: LinkCandidates | None,
    ) -> None:
        """Add the column of the stored end of `association`.

        Args:
            association: A binary association whose links can change.
            written: The objects whose links are variables. Those of the others are constants.
            needs_spare: Whether SOIL inserts links, which may exceed a to-one bound during a call.
            candidates: The possible partners of each object, if they are restricted.
        """
        end = get_stored_end(association)
        cls, is_to_one = end.opposite.participant, end.multiplicity.is_to_one
        domain = self.get_domain(end.participant, 0 in self._objects.pools.get_multiplicity(end))
        if not is_to_one:
            domain = replace(domain, kind="names", optional=False, ordered=end.ordered)
        column = self._add_column(end.name, cls, end.participant, end.location, domain.width)
        self.columns[association], column.candidates = column, candidates
        restrict_domain = cache(partial(self._restrict_domain, domain))
        for obj in self._objects.get_instances(cls):
            names = [linked.name for linked in self._graph.get_linked_objects(obj, end)]
            value = next(iter(names), None) if is_to_one else names
            if value is None and not domain.optional:
                continue
            if obj in written:
                restricted = restrict_domain(*candidates[end][obj]) if candidates else domain
                self._add_variable(column, obj, restricted, value)
            else:
                column.constants += self._write_value(column, obj, domain, value)
        self._check_multiplicities(association)
        if is_to_one and end.opposite.ordered and not end.opposite.multiplicity.is_to_one:
            column.ranks = self._add_ranks(end)
        if is_to_one and needs_spare:
            column.spare = self._add_column(f"{end.name}.spare", cls, end.participant, end.location)
            for obj in self._objects.get_instances(cls):
                self._add_constant(column.spare, obj, None)
                self.spare_slots.append(self.get_slot(column.spare, obj))

    def _restrict_domain(self, domain: Domain, *values: Object | EnumLiteral) -> Domain:
        names, codes = tuple(value.name for value in values), tuple(map(self._encode_value, values))
        return replace(domain, names=names, codes=codes)

    def _check_multiplicities(self, association: Association) -> None:
        for end in association.ends:
            for obj in self._graph.get_instances(end.opposite.participant):
                if (count := len(self._graph.get_linked_objects(obj, end))) not in end.multiplicity:
                    message = f"in the instance, {obj.name}.{end.name} has {count} links"
                    message += f", but its multiplicity is {end.multiplicity}"
                    self._diagnostics.add_error(end.location, message)
                    break

    def _add_ranks(self, end: AssociationEnd) -> StateColumn:
        cls = end.opposite.participant
        column = self._add_column(f"{end.name}.position", cls, INTEGER, end.location)
        positions = {
            obj: position
            for target in self._objects.get_instances(end.participant)
            for position, obj in enumerate(self._graph.get_linked_objects(target, end.opposite), 1)
        }
        instances = self._objects.get_instances(cls)
        domain = Domain("integer", 0, len(instances))
        for obj in instances:
            self._add_variable(column, obj, domain, positions.get(obj, 0))
        return column

    def _add_column(
        self, name: str, cls: Class, type_: Type, location: SourceLocation, width: int = 1
    ) -> StateColumn:
        first_slot, slot_count = len(self.slots), self._objects.get_column_length(cls) * width
        if first_slot + slot_count > MAX_SLOT_COUNT:
            message = f"with `{name}`, a state needs over {MAX_SLOT_COUNT:,} numbers"
            raise ModelError(f"{location}: {message}")
        # The slots of objects that lack the feature must not look like links to object 0.
        self.slots += [NONE if isinstance(type_, Class) and width == 1 else 0] * slot_count
        return StateColumn(name, cls, type_, first_slot, width, location)

    def _add_variable(self, column: StateColumn, obj: Object, domain: Domain, value: Value) -> None:
        column.domains[obj] = domain
        name = f"{obj.name}.{column.name}"
        self.variables.append(StateVariable(name, self.get_slot(column, obj), domain))
        self._write_value(column, obj, domain, value)

    def _write_value(
        self, column: StateColumn, obj: Object, domain: Domain, value: Value
    ) -> Sequence[int | float]:
        slot = self.get_slot(column, obj)
        try:
            words = StateVariable(f"{obj.name}.{column.name}", slot, domain).encode(value)
        except ModelError as error:
            self._diagnostics.add_error(column.location, f"in the instance, {error}")
            return []
        self.slots[slot : slot + len(words)] = words
        return words

    def _add_constant(self, column: StateColumn, obj: Object, value: Value) -> None:
        if column.type is REAL:
            word = math.nan if value is None else float(value)
        elif value is None:
            word = UNDEFINED if column.type is INTEGER else NONE
        else:
            word = self._encode_value(value)
        self.slots[self.get_slot(column, obj)] = word
        column.constants.append(word)

    def _encode_value(self, value: Value) -> int:
        if isinstance(value, Object):
            return self._objects.indices[value]
        return value.index if isinstance(value, EnumLiteral) else int(value)

    def _choose_default(self, type_: Type, domain: Domain) -> Value:
        if values := self._objects.list_values(type_):
            return values[0]
        return domain.low if domain.low is not None else min(0, domain.bounds[1])


def is_infinite_domain(domain: Domain) -> bool:
    """Return whether `domain` is a Real, or an Integer that lacks a bound."""
    return domain.kind == "real" or (domain.kind == "integer" and None in (domain.low, domain.high))


def _to_state_value(value: Value) -> Value:
    return value.name if isinstance(value, Object | EnumLiteral) else value
