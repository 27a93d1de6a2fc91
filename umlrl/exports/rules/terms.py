"""The terms that rules can test, in OCL, and the names that they need."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from umlrl.analysis.capacities import CollectionStorage
from umlrl.exports.bindings import VariableLocation, locate_variables
from umlrl.exports.decision_matrix import DecisionMatrix
from umlrl.exports.inputs import ControllerInput
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.typecheck.states import get_state_path
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.interpreter.values import Object
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import (
    AssociationEnd,
    Attribute,
    Enumeration,
    Invariant,
    Region,
)
from umlrl.ir.model.naming import make_unique_name
from umlrl.ir.model.types import INTEGER, REAL
from umlrl.runtime.storage.arrays import BoolArray, IntArray
from umlrl.writers.objects import format_value_expression
from umlrl.writers.ocl import format_literal

type TermForm = Literal["boolean", "number", "real", "name", "state", "existence"]

COST_VARIABLE, COST_DERIVED, COST_PARAMETER = 1.0, 1.25, 20.0
"""The reading cost of a term. One that OCL cannot observe is a parameter, and a last resort."""


@dataclass(eq=False)
class RuleTerm:
    """An OCL expression, and the level that it has in each state."""

    text: str
    levels: IntArray
    values: list[str]
    """Each level as OCL: a literal, or for a state machine the whole condition."""
    form: TermForm
    cost: float = COST_VARIABLE
    thresholds: list[str] = field(default_factory=list)
    """For a Real, the threshold between each level and the next."""
    objects: list[list[Object]] = field(default_factory=list)
    """For each level, a list of the zero or one objects that its literal names."""
    owner: Object | None = None
    invariant: Invariant | None = None
    parameter_type: str = ""
    is_defined: BoolArray | bool = True
    """For each state, whether the owner exists. `guards` tests that in OCL."""
    guards: tuple[str, ...] = ()


class TermBuilder:
    """Builds the terms for one decision matrix, and allocates their names."""

    def __init__(
        self, matrix: DecisionMatrix, is_replaced: Callable[[Element], bool] = lambda _: False
    ) -> None:
        """`is_replaced` flags the features of an earlier export, whose names are free again."""
        spec, objects = matrix.compilation.spec, matrix.compilation.spec.objects
        self.matrix, self.spec = matrix, spec
        self.locations, self.symbols = locate_variables(spec), SymbolTable(spec.model)
        self.objects_by_name = {obj.name: obj for obj in objects.all}
        self.pooled_objects = {obj for obj in objects.all if obj.cls in objects.pools.flags}
        self._variable_names = {"self", *self.symbols.types}
        self.aliases = {obj: _allocate_name(obj.name, self._variable_names) for obj in objects.all}
        """For each object, the name of its `let` variable."""
        self._feature_names = {
            feature.name
            for cls in spec.model.classifiers
            for feature in (*cls.attributes, *cls.operations, *cls.roles)
            if not is_replaced(feature)
        }
        self.definitions: dict[Invariant, tuple[str, str]] = {}
        """For an invariant, the name and the body of the query that stands for it."""

    def allocate_feature_name(self, name: str) -> str:
        """Return an unused feature name that is based on `name`."""
        return _allocate_name(name, self._feature_names)

    def build_input_terms(self) -> list[RuleTerm]:
        """Return a term for each input of the matrix."""
        return [*map(self._build_input_term, self.matrix.inputs, self.matrix.levels, strict=True)]

    def add_existence_guards(self, terms: list[RuleTerm]) -> None:
        """Restrict each of `terms` whose owner is in a pool to the states in which it exists."""
        guards = {term.owner: term for term in terms if term.form == "existence"}
        for term in terms:
            if (guard := guards.get(term.owner)) and guard is not term:
                term.is_defined = exists = (np.array(guard.values) == "true")[guard.levels]
                term.guards = () if exists.all() else (f"{guard.text} <> null",)

    def _build_input_term(self, input_: ControllerInput, levels: IntArray) -> RuleTerm:
        form: TermForm = input_.kind if input_.kind in ("real", "name") else "number"
        term = RuleTerm("", levels, list(map(str, input_.lows)), form)
        indices = range(len(input_.lows))
        if input_.is_boolean:
            term.form = "boolean"
            term.values = [format_literal(bool(value)) for value in input_.values]
        elif input_.kind == "real":
            term.thresholds = [*map(format_literal, map(input_.get_threshold, indices[:-1]))]
        location = input_.variable and self.locations[input_.variable.name]
        names = [*map(input_.get_name, indices)] if input_.kind == "name" else []
        if location and location.is_existence:
            term.form, term.owner = "existence", location.owner
            term.text = self.aliases[location.owner]
        elif location and (region := _find_region(location)):
            term.form, term.owner = "state", location.owner
            term.values = [self._format_state_test(location.owner, region, name) for name in names]
        elif location and _has_expression(location):
            self._set_feature_expression(term, input_, location, names)
        else:
            description = input_.variable.name if input_.variable else f"valid {input_.subject}"
            words = re.findall(r"[^\W_]+", description)
            term.text = _allocate_name("_".join(words), self._variable_names)
            term.cost = COST_PARAMETER
            term.parameter_type = "String" if names else "Integer" if location else "Boolean"
            term.values = [*map(format_literal, names)] or term.values
        return term

    def _set_feature_expression(
        self,
        term: RuleTerm,
        input_: ControllerInput,
        location: VariableLocation,
        names: list[str | None],
    ) -> None:
        feature, objects_by_name = location.feature, self.objects_by_name
        owner = self.aliases[location.owner]
        term.owner, term.text = location.owner, f"{owner}.{quote_name(feature.name)}"
        if collection := location.collection:
            padding = location.owner.values[collection.padding]
            term.text = _format_collection_part(
                term.text, location.item_position, collection, padding
            )
            feature = collection.items[0]
        if input_.subject:
            term.objects = [[objects_by_name[input_.subject]]] * len(term.values)
            member = self.aliases[objects_by_name[input_.subject]]
            test, position = f"{term.text}->includes({member})", f"{term.text}->indexOf({member})"
            term.text = test if input_.is_boolean else f"if {test} then {position} else 0 endif"
        elif location.is_rank and isinstance(feature, AssociationEnd):
            position = f"{term.text}.{quote_name(feature.opposite.name)}->indexOf({owner})"
            term.text = f"if {term.text} = null then 0 else {position} endif"
        elif location.is_definedness:
            term.text = f"{term.text}.isDefined()"
        elif isinstance(feature, Attribute) and feature in self.spec.objects.pools.encodings.flags:
            default = format_literal(location.owner.values[feature])
            term.text = f"(if {term.text} = null then {default} else {term.text} endif)"
        elif location.value_set:
            term.values = [*map(format_value_expression, map(location.value_set.decode, names))]
        elif isinstance(feature, Attribute) and isinstance(feature.type, Enumeration):
            literals = {literal.name: literal for literal in feature.type.literals}
            self.set_values(term, [literals.get(name or "") for name in names])
        elif names:
            self.set_values(term, [objects_by_name.get(name or "") for name in names])

    def set_values(self, term: RuleTerm, values: list[Any]) -> None:
        """Set the literals of the levels of `term` to the interpreter's `values`."""
        term.objects = [[value] if isinstance(value, Object) else [] for value in values]
        term.values = [
            self.aliases[value] if isinstance(value, Object) else format_literal(value)
            for value in values
        ]

    def _format_state_test(self, owner: Object, region: Region, name: str | None) -> str:
        """Return the test for `region` being in the state `name` or, for None, being inactive."""
        if name is None:
            names = (state.name for state in region.literals)
            tests = (self._format_state_test(owner, region, name) for name in names)
            return f"not ({' or '.join(tests)})"
        state = next(vertex for vertex in region.literals if vertex.name == name)
        path = "::".join(map(quote_name, get_state_path(owner.cls, state)))
        return f"{self.aliases[owner]}.oclIsInState({path})"


def _has_expression(location: VariableLocation) -> bool:
    """Return whether OCL can read the variable at `location`. Otherwise it is a parameter."""
    cls, collection = location.owner.cls, location.collection
    if collection and location.item_position and not collection.type.is_ordered:
        # OCL defines no order for the items of a Set or a Bag, unless they are numbers.
        return collection.type.element in (INTEGER, REAL)
    return location.feature in (*cls.get_all_attributes().values(), *cls.get_all_roles().values())


def _format_collection_part(
    text: str, position: int, collection: CollectionStorage, padding: object
) -> str:
    """Return the OCL for the item at `position` of the collection `text`, or for 0 its size."""
    if not position:
        return f"{text}->size()"
    items = text if collection.type.is_ordered else f"{text}->sortedBy(item | item)"
    item, default = f"{items}->at({position})", format_literal(padding)
    return f"(if {text}->size() < {position} then {default} else {item} endif)"


def _find_region(location: VariableLocation) -> Region | None:
    for machine in location.owner.cls.get_all_machines():
        for region in machine.iter_regions():
            if region.literals and region.variable is location.feature:
                return region
    return None


def _allocate_name(name: str, used_names: set[str]) -> str:
    used_names.add(name := make_unique_name(name, used_names))
    return quote_name(name)
