"""Resolves each line of advice to the actions or states of a model that it applies to."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from umlrl.advice.parser import AdviceLine, Advisor, parse_cell
from umlrl.analysis.spec import MdpSpec
from umlrl.frontend.syntax.parser import parse_source, quote_name
from umlrl.frontend.syntax.tree import SourceText
from umlrl.frontend.typecheck.checker import CheckAborted, NameScope
from umlrl.frontend.typecheck.commands import CommandChecker
from umlrl.frontend.typecheck.symbols import SymbolTable
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import Constant, Expression, NamedObject
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType, Type
from umlrl.runtime.storage.errors import suggest_name

MAX_PROBES = 2000

_COORDINATES_EXAMPLE = (
    "@Coordinates() place() : Sequence(Integer) = Sequence{tile.row, tile.column}"
)


@dataclass(frozen=True)
class AdviceRule:
    """A line of advice in terms of probes: numbers that compiled code reads from a state."""

    line: AdviceLine
    advisor: Advisor
    actions: tuple[int, ...]
    """The indices of the advised actions. It is empty for advice on states."""
    required_values: dict[int, float]
    """The rule applies to the states in which each probe, by index, has its value."""
    distance: int | None
    """The index of the probe that measures the advisor's distance."""


class AdviceBinder:
    """Turns advice lines into rules, and collects the expressions to probe in `probes`."""

    def __init__(self, spec: MdpSpec, diagnostics: Diagnostics) -> None:
        self.spec, self.diagnostics = spec, diagnostics
        self.probes: list[Expression] = []
        self._probe_indices: dict[tuple[str, Type], int] = {}
        self._scope = NameScope(spec.model, symbols=SymbolTable(spec.model))
        self._objects = {obj.name: obj for obj in spec.objects.all}
        self._classes = {name: obj.cls for name, obj in self._objects.items()}
        self._actions: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(spec.action_names):
            for spelling in {_normalize_action(name), _normalize_action(name).partition("(")[0]}:
                self._actions[spelling].append(index)

    def bind_rules(self, advisor: Advisor) -> list[AdviceRule]:
        """Return the rules of `advisor`, and report the lines that do not fit the model."""
        rules, distance = [], None
        with suppress(CheckAborted):
            distance = self._bind_distance(advisor.distance) if advisor.distance else None
        for line in advisor.lines:
            with suppress(CheckAborted):
                actions = self._find_actions(line)
                condition = line.when if actions else line.subject
                rules.append(
                    AdviceRule(line, advisor, actions, self._bind_condition(condition), distance)
                )
        return rules

    def _find_actions(self, line: AdviceLine) -> tuple[int, ...]:
        name, location = _normalize_action(line.subject.text), line.subject.location
        if name in self._actions:
            return tuple(self._actions[name])
        if line.when or (
            re.fullmatch(r"[^(]*\([^()]*\)", name) and name.split("(")[0] in self._actions
        ):
            hint = suggest_name(line.subject.text, self.spec.action_names)
            hint = hint or "`umlrl check` lists the actions."
            self.diagnostics.add_error(location, f"there is no action `{line.subject.text}`", hint)
            raise CheckAborted
        return ()

    def _bind_condition(self, text: Text | None) -> dict[int, float]:
        if text is None:
            return {}
        if (cell := parse_cell(text)) is None:
            return {self._add_probe(text, BOOLEAN, "a condition"): 1.0}
        query = self._get_coordinates_ocl(text)
        parts = [f"{query}->size()", *(f"{query}->at({i + 1})" for i in range(len(cell)))]
        probes = [
            self._add_probe(Text(part, text.location), REAL, "a coordinate") for part in parts
        ]
        return dict(zip(probes, map(float, [len(cell), *cell]), strict=True))

    def _bind_distance(self, text: Text) -> int:
        if cell := parse_cell(text):
            query = self._get_coordinates_ocl(text)
            parts = [
                f"({query}->at({i}) - ({coordinate})).abs()" for i, coordinate in enumerate(cell, 1)
            ]
            total = f"if {query}->size() = {len(cell)} then {' + '.join(parts)} else null endif"
            text = Text(total, text.location)
        return self._add_probe(text, REAL, "a distance")

    def _get_coordinates_ocl(self, text: Text) -> str:
        """Return the OCL expression for the coordinates of a state."""
        marked = [
            (obj, query)
            for obj in self.spec.objects.graph.objects
            for query in obj.cls.get_all_operations().values()
            if "Coordinates" in query.marks
        ]
        if len(marked) != 1:
            message = f"a cell needs one object with @Coordinates, and there are {len(marked)}"
            self.diagnostics.add_error(
                text.location, message, f"Mark a query, as in {_COORDINATES_EXAMPLE}"
            )
            raise CheckAborted
        [(owner, query)] = marked
        if query.parameters or query.result != CollectionType("Sequence", INTEGER):
            message = "@Coordinates marks a query with no parameters that gives a Sequence(Integer)"
            self.diagnostics.add_error(query.location, message)
            raise CheckAborted
        return f"{quote_name(owner.name)}.{quote_name(query.name)}()"

    def _add_probe(self, text: Text, type_: Type, role: str) -> int:
        """Type-check OCL that refers to objects by name, and return the index of its probe."""
        if (text.text, type_) not in self._probe_indices:
            if len(self.probes) == MAX_PROBES:
                self.diagnostics.add_error(
                    text.location, f"advice may have {MAX_PROBES:,} conditions at most"
                )
                self.diagnostics.raise_errors()
            source = SourceText(text.text, text.location)
            if (syntax := parse_source(source, "expression", self.diagnostics)) is None:
                raise CheckAborted
            with raise_recursion_limit():
                checker = CommandChecker(self._scope, source, self.diagnostics, self._classes)
                tree = self.spec.objects.pools.lower_tree(
                    checker.check_as_type(syntax, type_, role)
                )
                self.probes.append(self._resolve_objects(tree))
            self._probe_indices[text.text, type_] = len(self.probes) - 1
        return self._probe_indices[text.text, type_]

    def _resolve_objects(self, node: Expression) -> Expression:
        """Replace object names with constants, since only the interpreter can look up a name."""
        match node:
            case NamedObject(Constant(str(name))) if name in self._objects:
                named = self._objects[name]
                value = named if named.cls.conforms_to(node.type) else None
                return Constant(value, type=node.type, location=node.location)
        return node.map_children(self._resolve_objects)


def _normalize_action(action: str) -> str:
    """Remove spaces and the enumeration prefixes of literals."""
    return re.sub(r"\s+|\b\w+::|#", "", action)
