"""Build the conditions under which transitions are enabled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import chain, combinations

from umlrl.ir.lowering.exclusivity import are_exclusive
from umlrl.ir.lowering.expression_builders import (
    build_and,
    build_is_not_true,
    build_is_true,
    build_or,
    is_constant,
)
from umlrl.ir.lowering.machines.static_branches import (
    collect_static,
    get_static_entries,
    get_static_successors,
    get_static_targets,
    has_else,
)
from umlrl.ir.lowering.machines.topology import TransitionSegment, group_outgoing_segments
from umlrl.ir.lowering.statement_builders import EMPTY_BLOCK, build_require
from umlrl.ir.lowering.variable_binding import substitute_variables
from umlrl.ir.model.expressions import Constant, Expression, Let, Variable
from umlrl.ir.model.metamodel import Class, StateMachine, Transition, Vertex
from umlrl.ir.model.statements import Statement
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.types import BOOLEAN


@dataclass(frozen=True)
class MachineContext:
    """A state machine, together with the concrete class and the call that it is lowered for."""

    cls: Class
    machine: StateMachine
    parameters: Mapping[str, Expression] = frozendict()
    """Maps the trigger's parameter names to an override's parameters, where the names differ."""

    def __str__(self) -> str:
        return f"{self.machine.owner}::{self.machine.name}"

    def build_condition(self, *texts: Ocl | None) -> Expression:
        """Return the conjunction of `texts`, with the override's parameters substituted."""
        return build_and(
            substitute_variables(text.expression, self.parameters) for text in texts if text
        )

    def build_invariant_check(self, state: Vertex) -> Statement:
        """Return a check of the invariant of `state`."""
        if state.invariant is None:
            return EMPTY_BLOCK
        reason = f"the invariant of state {self}::{state.name} is false"
        return build_require(state.invariant.expression, reason, state.invariant.location)

    def build_postcondition_check(self, transition: Transition) -> Statement:
        """Return a check of the postcondition of `transition`."""
        reason = f"the postcondition of transition {transition} of {self} is false"
        condition = self.build_condition(transition.postcondition)
        return build_require(condition, reason, transition.location)

    def build_conditions(self, segments: Sequence[TransitionSegment]) -> list[Expression]:
        """Return the condition under which each of the alternative `segments` is enabled."""
        return [self._build_is_enabled(segment, segments) for segment in segments]

    def _build_guard(
        self, segment: TransitionSegment, alternatives: Sequence[TransitionSegment]
    ) -> Expression:
        """Return the guard of `segment`. An `else` negates the guards of its `alternatives`."""
        guard = self.build_condition(*(transition.guard for transition in segment.transitions))
        if not segment.main.is_else:
            return guard
        others = (self._build_guard(other, ()) for other in alternatives if not other.main.is_else)
        return build_and([guard, build_is_not_true(build_or(others))])

    def _build_is_enabled(
        self, segment: TransitionSegment, alternatives: Sequence[TransitionSegment]
    ) -> Expression:
        """Return the condition that `segment` and a path through its junctions are enabled."""
        junctions = collect_static(get_static_targets(segment))
        graph = {junction: get_static_successors(junction) for junction in junctions}
        use_counts = Counter(chain.from_iterable(graph.values()))
        is_passable: dict[Vertex, Expression] = {}
        bindings: list[tuple[Variable, Expression]] = []

        def build_path(
            first: TransitionSegment, siblings: Sequence[TransitionSegment]
        ) -> Expression:
            downstream = (is_passable[target] for target in get_static_targets(first))
            return build_and([self._build_guard(first, siblings), *downstream])

        for junction in TopologicalSorter(graph).static_order():
            exits = (
                build_or(build_path(branch, branches) for branch in branches)
                for branches in group_outgoing_segments(junction).values()
                if not _is_always_enabled(branches, is_passable)
            )
            entries = (is_passable[initial] for initial in get_static_entries(junction))
            condition = build_and([*exits, *entries])
            if use_counts[junction] > 1 and not isinstance(condition, Constant):
                # A `let` keeps the tree's size linear where paths diverge and merge again.
                name = f"$open{len(bindings) + 1}_{junction.name}"
                variable = Variable(name, type=BOOLEAN, location=junction.location)
                bindings.append((variable, build_is_true(condition)))
                condition = variable
            is_passable[junction] = condition
        result = build_path(segment, alternatives)
        for variable, value in reversed(bindings):
            if not isinstance(result, Constant):
                result = Let(variable, value, result, type=BOOLEAN, location=variable.location)
        return result

    def find_overlaps(self, segments: Sequence[TransitionSegment]) -> list[TransitionSegment]:
        """Return those of a pseudostate's `segments` that may be enabled together with another."""
        return find_overlapping_segments(segments, self.build_conditions(segments))


def _is_always_enabled(
    segments: Sequence[TransitionSegment], is_passable: Mapping[Vertex, Expression]
) -> bool:
    targets = (target for segment in segments for target in get_static_targets(segment))
    return has_else(segments) and all(is_constant(is_passable[vertex], True) for vertex in targets)


def find_overlapping_segments(
    segments: Sequence[TransitionSegment], conditions: Sequence[Expression]
) -> list[TransitionSegment]:
    """Return the `segments` whose `conditions` cannot be shown to exclude all the others."""
    overlapping: set[TransitionSegment] = set()
    pairs = combinations(zip(segments, conditions, strict=True), 2)
    for (one, condition), (other, other_condition) in pairs:
        is_known = {one, other} <= overlapping or one.main.is_else != other.main.is_else
        if not is_known and not are_exclusive(condition, other_condition):
            overlapping |= {one, other}
    return [segment for segment in segments if segment in overlapping]
