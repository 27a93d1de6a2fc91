"""Select the transitions that an event fires, by UML's conflict and priority rules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, product, starmap
from operator import attrgetter

from umlrl.ir.lowering.exclusivity import are_exclusive
from umlrl.ir.lowering.expression_builders import (
    TRUE,
    build_and,
    build_is_not_true,
    build_is_true,
    build_or,
    is_constant,
)
from umlrl.ir.lowering.machines.activities import build_is_done
from umlrl.ir.lowering.machines.compound_transitions import CompoundTransitionBuilder
from umlrl.ir.lowering.machines.guards import MachineContext
from umlrl.ir.lowering.machines.scopes import exits_state
from umlrl.ir.lowering.machines.static_branches import is_exhaustive
from umlrl.ir.lowering.machines.topology import (
    TransitionSegment,
    can_be_active_together,
    get_final_states,
    get_segments,
    get_states,
    get_vertex_path,
    is_ancestor,
)
from umlrl.ir.lowering.statement_builders import (
    build_assign,
    build_block,
    build_branch,
    build_if_chain,
    build_in_state,
    build_switch,
)
from umlrl.ir.model.expressions import Expression, Variable
from umlrl.ir.model.metamodel import Region, Vertex
from umlrl.ir.model.statements import Statement, While
from umlrl.ir.model.types import BOOLEAN

type SegmentCondition = Callable[[TransitionSegment], Expression]
type GroupPair = tuple[TransitionGroup, TransitionGroup]


@dataclass(eq=False)
class TransitionGroup:
    """The transitions that an event may fire from one state, or from the states of one join."""

    sources: tuple[Vertex, ...]
    segments: list[TransitionSegment] = field(default_factory=list)
    conditions: list[Expression] = field(default_factory=list)
    is_active: Expression = TRUE
    has_true_guard: Expression = TRUE
    """The condition that at least one of `conditions` is true."""

    @property
    def is_enabled(self) -> Expression:
        """The condition that the sources are active and some guard is true."""
        return build_and([self.is_active, self.has_true_guard])

    def is_inside(self, other: TransitionGroup) -> bool:
        """Return whether one of the sources is a substate of a source of `other`."""
        return any(is_ancestor(outer, inner) for outer in other.sources for inner in self.sources)

    def has_priority_over(self, other: TransitionGroup) -> bool:
        """Return whether this group is nested deeper than `other` (UML 14.2.3.9.4)."""
        return self.is_inside(other) and not other.is_inside(self)

    def can_coexist_with(self, other: TransitionGroup) -> bool:
        """Return whether the sources of both groups can be in one state configuration."""
        return all(starmap(can_be_active_together, product(self.sources, other.sources)))

    def split_by_segment(self) -> list[TransitionGroup]:
        """Return one group for each segment."""
        pairs = zip(self.segments, self.conditions, strict=True)
        return [
            TransitionGroup(self.sources, [segment], [guard], self.is_active, guard)
            for segment, guard in pairs
        ]


def get_call_groups(context: MachineContext, name: str) -> list[TransitionGroup]:
    """Return the transition groups that a call of the operation `name` may fire."""

    def build_is_joined(segment: TransitionSegment) -> Expression:
        joined = segment.sources if segment.main.source.kind == "join" else ()
        return build_and(build_is_done(context.cls, state) for state in joined)

    segments = get_segments(context.machine)
    triggered = (segment for segment in segments if segment.is_triggered_by(name))
    return _build_groups(context, triggered, build_is_joined)


def get_change_groups(
    context: MachineContext, is_allowed: SegmentCondition = lambda _: TRUE
) -> list[TransitionGroup]:
    """Return the transition groups that change events may fire, innermost first."""

    def build_has_changed(segment: TransitionSegment) -> Expression:
        changes = (trigger.when for trigger in segment.main.triggers if trigger.kind == "change")
        return build_and([build_or(map(context.build_condition, changes)), is_allowed(segment)])

    triggered = (segment for segment in get_segments(context.machine) if segment.has_change_trigger)
    groups = _build_groups(context, triggered, build_has_changed)
    groups = [group for group in groups if not is_constant(group.has_true_guard, False)]
    return sorted(groups, key=lambda group: -max(map(len, map(get_vertex_path, group.sources))))


def get_completion_groups(
    context: MachineContext, is_allowed: SegmentCondition = lambda _: TRUE
) -> list[TransitionGroup]:
    """Return one group for each state whose completion event may fire a transition.

    A join belongs to the group of its last source.
    """

    build_is_active = partial(build_in_state, context.cls)

    def build_is_complete(state: Vertex) -> Expression:
        regions = filter(get_states, state.regions)
        finals = (build_or(map(build_is_active, get_final_states(region))) for region in regions)
        return build_and([build_is_active(state), *finals, build_is_done(context.cls, state)])

    def build_is_enabled(segment: TransitionSegment) -> Expression:
        return build_and([*map(build_is_complete, segment.sources[:-1]), is_allowed(segment)])

    completions = (segment for segment in get_segments(context.machine) if segment.is_completion)
    groups = _build_groups(
        context, completions, build_is_enabled, lambda segment: segment.sources[-1:]
    )
    for group in groups:
        group.is_active = build_is_complete(group.sources[0])
    return [group for group in groups if not is_constant(group.is_enabled, False)]


def _build_groups(
    context: MachineContext,
    candidates: Iterable[TransitionSegment],
    has_occurred: SegmentCondition,
    get_sources: Callable[[TransitionSegment], tuple[Vertex, ...]] = attrgetter("sources"),
) -> list[TransitionGroup]:
    groups: dict[frozenset[Vertex], TransitionGroup] = {}
    for segment in candidates:
        sources = get_sources(segment)
        groups.setdefault(frozenset(sources), TransitionGroup(sources)).segments.append(segment)
    for group in groups.values():
        segments = group.segments
        group.is_active = build_and(build_in_state(context.cls, state) for state in group.sources)
        events = list(map(has_occurred, segments))
        guards = context.build_conditions(segments)
        group.conditions = list(map(build_and, zip(events, guards, strict=True)))
        is_always_enabled = all(event is TRUE for event in events) and is_exhaustive(segments)
        group.has_true_guard = TRUE if is_always_enabled else build_or(group.conditions)
    vertices = _iter_vertices_inner_first(context.machine.regions)
    order = {vertex: index for index, vertex in enumerate(vertices)}
    return sorted(groups.values(), key=lambda group: order[group.sources[0]])


def _iter_vertices_inner_first(regions: Sequence[Region]) -> Iterator[Vertex]:
    for region in regions:
        for vertex in region.vertices:
            yield from _iter_vertices_inner_first(vertex.regions)
            yield vertex


def build_any_enabled(groups: Iterable[TransitionGroup]) -> Expression:
    """Return the condition that at least one of `groups` is enabled."""
    return build_or(group.is_enabled for group in groups)


def find_ties(groups: Sequence[TransitionGroup]) -> list[GroupPair]:
    """Return the pairs of single transitions in different groups that conflict at one priority."""
    return [
        pair
        for one, other in _get_concurrent_pairs(groups)
        for pair in product(one.split_by_segment(), other.split_by_segment())
        if _is_tie(*pair)
    ]


def _is_tie(one: TransitionGroup, other: TransitionGroup) -> bool:
    has_priority = one.has_priority_over(other) or other.has_priority_over(one)
    return (
        not has_priority
        and _are_in_conflict(one, other)
        and not are_exclusive(one.has_true_guard, other.has_true_guard)
    )


def _are_in_conflict(one: TransitionGroup, other: TransitionGroup) -> bool:
    """Return whether each transition of `one` excludes each of `other` (UML 14.2.3.9.3)."""
    return not set(one.sources).isdisjoint(other.sources) or all(
        any(exits_state(segment, state) for state in other.sources)
        or any(exits_state(other_segment, state) for state in one.sources)
        for segment, other_segment in product(one.segments, other.segments)
    )


def _get_concurrent_pairs(groups: Sequence[TransitionGroup]) -> list[GroupPair]:
    if not groups or groups[0].sources[0].region.machine.is_flat:
        return []
    return [(one, other) for one, other in combinations(groups, 2) if one.can_coexist_with(other)]


def build_run_to_completion_step(
    builder: CompoundTransitionBuilder, groups: Sequence[TransitionGroup]
) -> Statement:
    """Return the step that fires the `groups` with priority, given that one is enabled.

    Guards are evaluated in the setup of `builder.frame`, unless `builder.inline_guards` is true.
    """
    pairs = _get_concurrent_pairs(groups)
    if all(
        len(one.sources + other.sources) == 2
        and one.has_priority_over(other)
        and _are_in_conflict(one, other)
        for one, other in pairs
    ):
        firing = _build_single_firing(builder, groups, has_priorities=bool(pairs))
    else:
        firing = _build_concurrent_firings(builder, _split_contested(groups, pairs))
    return build_block(firing, builder.build_deferred_invariants())


def _build_group_firing(
    builder: CompoundTransitionBuilder, group: TransitionGroup, *, inline_guards: bool
) -> Statement:
    decided_at = None if inline_guards else builder.machine
    return builder.build_selection(
        group.segments, group.conditions, builder.build_firing, decided_at=decided_at
    )


def _build_single_firing(
    builder: CompoundTransitionBuilder, groups: Sequence[TransitionGroup], *, has_priorities: bool
) -> Statement:
    firings = [
        _build_group_firing(builder, group, inline_guards=builder.inline_guards) for group in groups
    ]
    if not has_priorities:
        cases = zip((group.is_active for group in groups), firings, strict=True)
        return build_switch(cases, is_exhaustive=True)
    conditions = [
        group.is_enabled
        if builder.inline_guards or group.has_true_guard is TRUE
        else _save_is_enabled(builder, group)
        for group in groups[:-1]
    ]
    return build_if_chain(list(zip([*conditions, TRUE], firings, strict=True)), None)


def _save_is_enabled(builder: CompoundTransitionBuilder, group: TransitionGroup) -> Expression:
    return builder.frame.save_condition(f"from_{group.sources[0].name}", group.is_enabled)


def _split_contested(
    groups: Sequence[TransitionGroup], pairs: Sequence[GroupPair]
) -> list[TransitionGroup]:
    """Split the groups whose segments have different conflicts, and so are selected one by one."""
    contested = set()
    for one, other in pairs:
        singles = list(product(one.split_by_segment(), other.split_by_segment()))
        if len(set(starmap(_are_in_conflict, singles))) > 1 or any(starmap(_is_tie, singles)):
            contested |= {one, other}
    return [*(group.split_by_segment() if group in contested else [group]) for group in groups]


def _build_concurrent_firings(
    builder: CompoundTransitionBuilder, groups: Sequence[TransitionGroup]
) -> Statement:
    """Fire in several orthogonal regions. All guards are evaluated before the first effect."""
    is_enabled = {group: _save_is_enabled(builder, group) for group in groups}
    higher_priority: dict[TransitionGroup, list[TransitionGroup]] = {group: [] for group in groups}
    ties: dict[TransitionGroup, list[TransitionGroup]] = {group: [] for group in groups}
    later_groups: dict[TransitionGroup, list[TransitionGroup]] = {group: [] for group in groups}
    for one, other in _get_concurrent_pairs(groups):
        if not _are_in_conflict(one, other):
            later_groups[one].append(other)
        elif one.has_priority_over(other):
            higher_priority[other].append(one)
        elif other.has_priority_over(one):
            higher_priority[one].append(other)
        elif _is_tie(one, other):
            ties[one].append(other)
            ties[other].append(one)
    is_selected = {}
    for group in groups:
        is_preempted = build_or(is_enabled[other] for other in higher_priority[group])
        is_selected[group] = build_and([is_enabled[group], build_is_not_true(is_preempted)])
    flags: dict[TransitionGroup, Variable] = {}

    def build_cancel(group: TransitionGroup) -> Statement:
        if group not in flags:
            name, location = f"take_{group.segments[0].name}", group.segments[0].main.location
            flags[group] = builder.frame.declare_variable(name, BOOLEAN, location)
        return build_assign(flags[group], False)

    def get_decision(group: TransitionGroup) -> Expression:
        return build_is_true(flags[group]) if group in flags else is_selected[group]

    cancellations = {group: build_block(*map(build_cancel, ties[group])) for group in groups}
    conflicts = [
        (build_and([get_decision(group), build_or(map(get_decision, tied))]), cancellations[group])
        for group, tied in ties.items()
        if tied
    ]
    statements: list[Statement] = []
    if conflicts:
        has_conflict = build_or(condition for condition, _ in conflicts)
        pick = builder.frame.build_uniform_choice(conflicts, None)
        statements.append(While(has_conflict, pick, location=has_conflict.location))
    for group in groups:
        # A branch at a choice, or a terminate pseudostate, may exit a later group's source.
        builder.cancellations = [
            (later.sources, partial(build_cancel, later)) for later in later_groups[group]
        ]
        decision = get_decision(group)
        firing = _build_group_firing(builder, group, inline_guards=False)
        statements.append(build_branch(decision, firing))
    selection = (build_assign(flag, is_selected[group]) for group, flag in flags.items())
    return build_block(*selection, *statements)
