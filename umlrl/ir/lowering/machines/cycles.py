"""Detect and break cycles of completion and change transitions, which UML would never leave.

A transition on a cycle is suspended until the next tick if it has already fired and nothing that
the cycle's guards depend on has changed since. A loop that makes progress is not affected.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from umlrl.ir.lowering.exclusivity import is_satisfiable
from umlrl.ir.lowering.expression_builders import (
    TRUE,
    build_and,
    build_extent,
    build_integer,
    build_is_not_true,
    build_or,
    build_read,
    build_standard_call,
    build_sum,
)
from umlrl.ir.lowering.machines.accesses import AccessedFeature, FeatureWrites, collect_reads
from umlrl.ir.lowering.machines.activities import get_done_flag
from umlrl.ir.lowering.machines.compound_transitions import CompoundTransitionBuilder
from umlrl.ir.lowering.machines.guards import MachineContext
from umlrl.ir.lowering.machines.scopes import get_scope
from umlrl.ir.lowering.machines.selection import get_change_groups, get_completion_groups
from umlrl.ir.lowering.machines.topology import (
    TransitionSegment,
    get_states,
    get_vertex_path,
    index_segments,
    is_protocol,
)
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    LocalFrame,
    build_assign,
    build_block,
    build_branch,
    build_self_read,
)
from umlrl.ir.model.expressions import Expression, Loop, Variable
from umlrl.ir.model.graphs import find_cyclic_components
from umlrl.ir.model.metamodel import Attribute, Class, StateMachine
from umlrl.ir.model.statements import Statement
from umlrl.ir.model.types import BOOLEAN, INTEGER, CollectionType

_MAX_SEARCH_STEPS = 2_000


@dataclass(frozen=True)
class FiringSummary:
    """The guards, statement and successors of one completion or change transition."""

    condition: Expression
    guards: list[Expression]
    """`condition`, and the guards of the branches that follow."""
    statement: Statement
    successors: list[TransitionSegment]
    """The completion and change transitions that it may enable by entering their sources."""
    has_branches: bool


@dataclass(frozen=True)
class TransitionCycle:
    """A strongly connected component of completion and change transitions."""

    segments: list[TransitionSegment]
    written_dependencies: list[AccessedFeature]
    """The features that their guards depend on and that completion or change transitions write."""
    infinite_loop: list[TransitionSegment]
    """A loop among them that stays enabled once it is enabled; empty if none was found."""


@memoize_on_element
def summarize_firings(machine: StateMachine) -> dict[TransitionSegment, FiringSummary]:
    """Return a summary of each completion and change transition of `machine`."""
    context = MachineContext(machine.owner, machine)
    groups = [*get_completion_groups(context), *get_change_groups(context)]
    conditions = {
        segment: condition
        for group in ([] if is_protocol(machine) else groups)
        for segment, condition in zip(group.segments, group.conditions, strict=True)
    }
    firings = {}
    for segment, condition in conditions.items():
        builder = CompoundTransitionBuilder(context, LocalFrame(), inline_guards=True)
        statement = builder.build_firing(segment)
        pseudostates = [vertex for vertex in builder.visited if not vertex.is_state]
        branches = [*index_segments(machine)[vertex] for vertex in pseudostates]
        guards = [condition, *(guard for branch in branches for guard in branch.guards)]
        successors = list(filter(conditions.__contains__, _get_successors(segment, builder)))
        has_branches = len(branches) > sum(vertex.kind == "initial" for vertex in pseudostates)
        firings[segment] = FiringSummary(condition, guards, statement, successors, has_branches)
    return firings


def _get_successors(
    segment: TransitionSegment, builder: CompoundTransitionBuilder
) -> Iterator[TransitionSegment]:
    scope, outgoing = get_scope(segment), index_segments(builder.machine)
    source_regions = get_vertex_path(segment.sources[0]).keys()
    if scope.kind != "exitPoint" and source_regions.isdisjoint(scope.regions):
        yield segment  # Its source stays active.
    for state in filter(lambda vertex: vertex.is_state, builder.visited):
        yield from (successor for successor in outgoing[state] if successor.has_change_trigger)
        completed = state.region.parent if state.kind == "final" else state
        has_restarted = completed in builder.visited and completed and get_done_flag(completed)
        if completed and not has_restarted and not any(map(get_states, state.regions)):
            yield from (successor for successor in outgoing[completed] if successor.is_completion)


@memoize_on_element
def find_cycles(machine: StateMachine) -> list[TransitionCycle]:
    """Return the components of `machine` that may be traversed more than once in a tick."""
    firings, writes = summarize_firings(machine), FeatureWrites()
    graph = {segment: firing.successors for segment, firing in firings.items()}
    components = find_cyclic_components(graph)
    for other in machine.owner.get_all_machines() if components else ():
        for firing in summarize_firings(other).values():
            writes.add_statement(firing.statement)
    cycles = []
    for segments in components:
        guards = [*firings[segment].guards for segment in segments]
        dependencies = writes.find_written_dependencies(guards)
        constant_segments = [
            segment for segment in segments if not _reads_any(firings[segment].guards, dependencies)
        ]
        infinite_loop = _find_enabled_loop(constant_segments, firings)
        if infinite_loop or dependencies:
            cycles.append(TransitionCycle(segments, dependencies, infinite_loop))
    return cycles


def _reads_any(guards: Sequence[Expression], features: Sequence[AccessedFeature]) -> bool:
    return not collect_reads(guards).keys().isdisjoint(features)


def _find_enabled_loop(
    segments: Sequence[TransitionSegment], firings: dict[TransitionSegment, FiringSummary]
) -> list[TransitionSegment]:
    """Return a loop of `segments` whose conditions can hold together, or an empty list."""
    graph = {
        segment: [successor for successor in firings[segment].successors if successor in segments]
        for segment in segments
    }
    for component in find_cyclic_components(graph):
        rank = {segment: index for index, segment in enumerate(component)}
        paths = [[segment] for segment in reversed(component)]
        for _ in range(_MAX_SEARCH_STEPS):
            if not paths:
                break
            loop = paths.pop()
            if is_satisfiable(firings[segment].condition for segment in loop):
                if loop[0] in graph[loop[-1]]:
                    return loop
                for successor in graph[loop[-1]]:
                    if rank.get(successor, -1) > rank[loop[0]] and successor not in loop:
                        paths.append([*loop, successor])
        else:
            return component
    return []


class CycleBreaker:
    """The local variables and conditions that suspend the cycles of one machine."""

    def __init__(self, machine: StateMachine, frame: LocalFrame, *, with_changes: bool) -> None:
        self._machine, self._frame = machine, frame
        self._setup: list[Statement] = []
        self._suspended: dict[TransitionSegment, Expression] = {}
        self._records: dict[TransitionSegment, Statement] = {}
        for cycle in find_cycles(machine):
            segments = [edge for edge in cycle.segments if with_changes or edge.is_completion]
            attributes = [feature for feature in cycle.written_dependencies if feature]
            if not cycle.written_dependencies:
                self._add_flags(segments)
            elif attributes == cycle.written_dependencies:
                for segment in segments:
                    self._add_snapshot(segment, attributes)

    def build_setup(self) -> Statement:
        """Return the statement that initializes the local variables."""
        return build_block(*self._setup)

    def build_is_allowed(self, segment: TransitionSegment) -> Expression:
        """Return the condition that `segment` is not suspended."""
        return build_is_not_true(self._suspended[segment]) if segment in self._suspended else TRUE

    def build_record(self, segment: TransitionSegment) -> Statement:
        """Return the statement that records a firing of `segment`."""
        return self._records.get(segment, EMPTY_BLOCK)

    def _add_flags(self, segments: Sequence[TransitionSegment]) -> None:
        flags = {
            segment: self._frame.declare_variable(
                f"took_{segment.name}", BOOLEAN, segment.main.location
            )
            for segment in segments
        }
        for segment, flag in flags.items():
            self._setup.append(build_assign(flag, False))
            self._records[segment] = build_assign(flag, True)
            # Stopping before the cycle closes makes each of its states active for one tick.
            firing = summarize_firings(self._machine)[segment]
            closing = [] if firing.has_branches else firing.successors
            self._suspended[segment] = build_or([flag, *filter(None, map(flags.get, closing))])

    def _add_snapshot(self, segment: TransitionSegment, attributes: Sequence[Attribute]) -> None:
        """Detect repeated values by Brent's method, which saves them at doubling intervals."""
        location = segment.main.location
        declare = partial(self._frame.declare_variable, location=location)
        count = declare(f"count_{segment.name}", INTEGER)
        limit = declare(f"save_{segment.name}_at", INTEGER)
        is_repeated, saves = [build_standard_call("<>", count, build_integer(0, location))], []
        for attribute in attributes:
            value = _build_snapshot(self._machine.owner, attribute)
            saved = declare(f"{attribute.name}_at_{segment.name}", value.type)
            is_repeated.append(build_standard_call("=", saved, value))
            saves.append(build_assign(saved, value))
        save = build_block(*saves, build_assign(limit, build_sum(count, count)))
        self._setup += [build_assign(count, 0), build_assign(limit, 1)]
        self._suspended[segment] = build_and(is_repeated)
        self._records[segment] = build_block(
            build_assign(count, build_sum(count, build_integer(1, location))),
            build_branch(build_standard_call("=", count, limit), save),
        )


def _build_snapshot(cls: Class, attribute: Attribute) -> Expression:
    """Return the value of `attribute` in `self`, or else in every object that has it."""
    owner, location = attribute.owner, attribute.location
    if cls.conforms_to(owner):
        return build_self_read(cls, attribute, location)
    objects = build_extent(owner, location)
    ordered = build_standard_call("->asSequence", objects, type=CollectionType("Sequence", owner))
    holder = Variable("holder", type=owner, location=location)
    value = build_read(holder, attribute)
    values = CollectionType("Sequence", attribute.type)
    return Loop("collect", ordered, (holder,), value, type=values, location=location)
