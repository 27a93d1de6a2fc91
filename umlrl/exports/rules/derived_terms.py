"""Derive rule terms from the model's own invariants, queries and navigations.

The reference interpreter evaluates them, so a term has the same values in the exported file.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from umlrl.analysis.checks import build_invariant_condition
from umlrl.analysis.footprints import Footprint, FootprintAnalyzer
from umlrl.analysis.objects import is_class
from umlrl.analysis.spec import MdpSpec
from umlrl.exports.bindings import GraphBinding, VariableLocation
from umlrl.exports.rules.terms import COST_DERIVED, RuleTerm, TermBuilder, TermForm
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import EvaluationError, Object
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.ir.model.metamodel import AssociationEnd, Class, Enumeration, Invariant
from umlrl.ir.model.text import Text
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import BOOLEAN, INTEGER, CollectionType, Type
from umlrl.runtime.storage.arrays import IntArray
from umlrl.writers.ocl import OclPrinter, format_standard_text

MAX_EVALUATIONS = 60_000
"""The budget for all candidates. Those that need the fewest evaluations come first."""
MAX_CANDIDATES = 500
MAX_LEVELS = 200

_ABSENT = object()
"""The value of a candidate whose owner does not exist."""

type InputIndices = tuple[int, ...]


@dataclass(frozen=True)
class _TermCandidate:
    text: str
    tree: ocl.Expression
    """The expression, in which `self` is `owner`."""
    owner: Object
    invariant: Invariant | None = None


def build_derived_terms(builder: TermBuilder) -> list[RuleTerm]:
    """Return the derived terms, evaluating each once per combination of the inputs it reads."""
    matrix, graph = builder.matrix, builder.spec.objects.graph
    candidates_by_rows = _group_candidates(builder)
    groupings = {rows: matrix.group_states(rows) for rows in candidates_by_rows}
    journal_length, budget = len(graph.journal), MAX_EVALUATIONS
    terms: list[RuleTerm | None] = []
    try:
        for spare in builder.spec.objects.pools.spares:
            graph.add_object(spare.name, spare.cls).values.update(spare.values)
        binding, interpreter = GraphBinding(builder.spec, graph), Interpreter(graph)
        binding.apply_edits(binding.list_edits(matrix.plant.parameters))
        for rows in sorted(groupings, key=lambda rows: (len(groupings[rows][0]), rows)):
            representatives, state_groups = groupings[rows]
            if group := candidates_by_rows[rows][: budget // len(representatives)]:
                budget -= len(group) * len(representatives)
                states = (matrix.read_variables(state, rows) for state in representatives)
                with raise_recursion_limit():
                    table = [
                        _evaluate_group(group, binding, interpreter, state) for state in states
                    ]
                for candidate, values in zip(group, zip(*table, strict=True), strict=True):
                    terms.append(_build_term(builder, candidate, values, state_groups))
    finally:
        graph.roll_back(journal_length)
    return [term for term in terms if term]


def _group_candidates(builder: TermBuilder) -> dict[InputIndices, list[_TermCandidate]]:
    """Group the candidates that are not constant by the inputs that they read."""
    spec, variables = builder.spec, enumerate(input_.variable for input_ in builder.matrix.inputs)
    locations = {row: builder.locations[variable.name] for row, variable in variables if variable}
    existence_rows = {row for row, location in locations.items() if location.is_existence}
    footprints = FootprintAnalyzer(spec.objects, spec.call_graph, spec.constants)
    groups: dict[InputIndices, list[_TermCandidate]] = defaultdict(list)
    for candidate in islice(_generate_candidates(builder), MAX_CANDIDATES):
        tree = spec.objects.pools.lower_tree(candidate.tree)
        # In a pool, the interpreter orders objects by creation, and a state by slot.
        if existence_rows and any(
            map(_is_order_dependent, spec.call_graph.walk_with_callees(tree))
        ):
            continue
        reads = footprints.find_reads(tree, candidate.owner)
        if rows := {row for row, location in locations.items() if _is_read(location, reads, spec)}:
            groups[tuple(sorted(rows | existence_rows))].append(candidate)
    return groups


def _is_order_dependent(node: Node) -> bool:
    match node:
        case ocl.Loop("any" | "sortedBy") | ocl.StandardCall("->asSequence" | "->asOrderedSet"):
            return True
    return isinstance(node, ocl.Iterate)


def _is_read(location: VariableLocation, reads: Footprint, spec: MdpSpec) -> bool:
    if isinstance(location.feature, AssociationEnd):  # An association's links are read as a whole.
        return bool(reads.get(location.feature.association))
    storage = spec.objects.pools.encodings.get_storage(location.feature)
    return any(location.owner in reads.get(attribute, ()) for attribute in storage)


def _evaluate_group(
    group: list[_TermCandidate],
    binding: GraphBinding,
    interpreter: Interpreter,
    state: dict[str, Any],
) -> list[Any]:
    """Evaluate `group` in `state`. Between calls, the graph has every object of every pool."""
    graph, evaluate = binding.graph, interpreter.expressions.run_expression
    binding.apply_edits(binding.list_edits(state))
    journal_length, values = len(graph.journal), []
    for name, exists in state.items():
        if binding.locations[name].is_existence and not exists:
            graph.remove_object(binding.objects[binding.locations[name].owner.name])
    for candidate in group:
        owner = graph.objects_by_name.get(candidate.owner.name)
        try:
            values.append(evaluate(candidate.tree, {"self": owner}) if owner else _ABSENT)
        except EvaluationError:
            values.append(EvaluationError)
    graph.roll_back(journal_length)
    return values


def _build_term(
    builder: TermBuilder, candidate: _TermCandidate, values: tuple[Any, ...], state_groups: IntArray
) -> RuleTerm | None:
    type_ = candidate.tree.type
    form: TermForm = "boolean" if type_ is BOOLEAN else "number" if type_ is INTEGER else "name"
    distinct = [value for value in dict.fromkeys(values) if value is not _ABSENT]
    is_undefined = None in distinct and form != "name"  # Only `=` is defined on null.
    if is_undefined or EvaluationError in distinct or len(distinct) > MAX_LEVELS:
        return None
    distinct = distinct if form == "name" else sorted(distinct)
    level_indices = {value: level for level, value in enumerate(distinct)}
    levels = np.array([level_indices.get(value, 0) for value in values], np.uint8)[state_groups]
    term = RuleTerm(candidate.text, levels, [], form, COST_DERIVED)
    term.owner, term.invariant = candidate.owner, candidate.invariant
    objects = builder.objects_by_name
    distinct = [objects[value.name] if isinstance(value, Object) else value for value in distinct]
    builder.set_values(term, distinct)
    return term


def _generate_candidates(builder: TermBuilder) -> Iterator[_TermCandidate]:
    spec, definitions = builder.spec, builder.definitions

    def parse_expression(text: str, cls: Class) -> ocl.Expression | None:
        """Type-check `text` as an OCL file would be, so the evaluated and written forms agree."""
        scope = NameScope(spec.model, cls, symbols=builder.symbols)
        return check_expression(Text(text), scope, Diagnostics())

    for check in spec.checks:
        invariant, body = check.invariant, _format_invariant(check.invariant)
        if check.target and (tree := parse_expression(body, invariant.owner)):
            if invariant not in definitions:
                definitions[invariant] = builder.allocate_feature_name(invariant.name), body
            text = f"{builder.aliases[check.target]}.{definitions[invariant][0]}"
            yield _TermCandidate(text, tree, check.target, invariant)
    for owner in sorted(spec.objects.all, key=lambda obj: len(spec.objects.get_instances(obj.cls))):
        for path in _generate_navigations(owner.cls, spec):
            if tree := parse_expression(f"self.{path}", owner.cls):
                yield _TermCandidate(f"{builder.aliases[owner]}.{path}", tree, owner)


def _format_invariant(invariant: Invariant) -> str:
    if not invariant.variables and not invariant.existential:
        return format_standard_text(invariant.condition)
    with raise_recursion_limit():
        return OclPrinter().format_expression(build_invariant_condition(invariant))


def _generate_navigations(cls: Class, spec: MdpSpec, depth: int = 0) -> Iterator[str]:
    """Yield the argumentless properties of `cls`, and of the objects that it is linked to.

    A navigation starts with a mutable link, since a fixed one only names another object.
    """
    mutable_features = spec.call_graph.mutable_features
    property_types: dict[str, Type] = {
        f"{quote_name(member.name)}()": member.result
        for member in cls.get_all_operations().values()
        if member.is_query and member.body and member.result and not member.parameters
    }
    for attribute in cls.get_all_attributes().values():
        is_mutable_link = attribute in mutable_features and is_class(attribute.type)
        if depth or attribute.derivation or is_mutable_link:
            property_types[quote_name(attribute.name)] = attribute.type
    for end in cls.get_all_roles().values():
        if len(end.association.ends) == 2 and (depth or end.association in mutable_features):
            property_types[quote_name(end.name)] = end.get_navigation_type(end.opposite)
    for text, type_ in property_types.items():
        if isinstance(type_, CollectionType):
            yield f"{text}->size()"
        elif type_ in (BOOLEAN, INTEGER) or isinstance(type_, Enumeration):
            yield text
        elif is_class(type_) and depth < 2:
            if depth == 0:
                yield text
            yield from (f"{text}.{path}" for path in _generate_navigations(type_, spec, depth + 1))
