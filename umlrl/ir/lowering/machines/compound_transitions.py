"""Lower compound transitions: exit states, run effects, pass pseudostates and enter states."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from umlrl.ir.lowering.expression_builders import (
    FALSE,
    build_and,
    build_constant,
    build_or,
    build_standard_call,
)
from umlrl.ir.lowering.machines.accesses import is_read_during_transition
from umlrl.ir.lowering.machines.activities import build_abort, build_start
from umlrl.ir.lowering.machines.attributes import get_history_attribute, get_state_timers
from umlrl.ir.lowering.machines.guards import MachineContext, find_overlapping_segments
from umlrl.ir.lowering.machines.jumps import DecisionPoint, VertexJump, resolve_jumps
from umlrl.ir.lowering.machines.scopes import TransitionScope, get_scope
from umlrl.ir.lowering.machines.static_branches import (
    collect_static,
    get_static_entries,
    get_static_successors,
    is_exhaustive,
    select_static,
)
from umlrl.ir.lowering.machines.topology import (
    HISTORY_KINDS,
    JUNCTION_KINDS,
    TransitionSegment,
    VertexPath,
    find_containing_region,
    get_final_states,
    get_initial_pseudostate,
    get_point_owner,
    get_states,
    get_vertex_path,
    group_outgoing_segments,
    is_concurrent,
    is_terminating_vertex,
)
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    LocalFrame,
    build_assign,
    build_block,
    build_branch,
    build_if_chain,
    build_in_state,
    build_require,
    build_self_read,
    build_self_write,
    build_switch,
)
from umlrl.ir.lowering.variable_binding import substitute_variables
from umlrl.ir.model.expressions import Expression, Variable
from umlrl.ir.model.metamodel import Region, Transition, Vertex
from umlrl.ir.model.statements import Statement
from umlrl.ir.model.text import Soil
from umlrl.ir.model.types import BOOLEAN

type Cancellation = tuple[Sequence[Vertex], Callable[[], Statement]]
"""The sources of a transition that fires later in this step, and the builder that cancels it."""

type EffectsByState = Mapping[Vertex, Statement]
"""The effects of a fork or a join, by the composite state that contains it."""


@dataclass
class CompoundTransitionBuilder:
    """Builds the statements of one run-to-completion step of a machine."""

    context: MachineContext
    frame: LocalFrame
    inline_guards: bool
    """Whether nothing changes between the setup of `frame` and the first of these statements."""
    build_on_entry: Callable[[Vertex], Statement] = lambda _: EMPTY_BLOCK
    build_on_firing: Callable[[TransitionSegment], Statement] = lambda _: EMPTY_BLOCK
    cancellations: Sequence[Cancellation] = ()
    visited: dict[Vertex, None] = field(default_factory=dict)
    """The vertices that the statements built so far may enter or pass."""

    def __post_init__(self) -> None:
        self.cls, self.machine = self.context.cls, self.context.machine
        self._entered_flags: dict[Vertex, Variable] = {}
        self._decisions: dict[tuple[TransitionSegment, DecisionPoint], Expression] = {}
        self._lookaheads: dict[Vertex, Statement] = {}
        self._has_constant_guards = (
            self.inline_guards and self.machine.is_flat and not self.machine.list_behaviors()
        )
        """Whether each guard has the same value throughout the step."""

    def build_initial_transitions(self) -> Statement:
        """Return the statement that enters each top region through its initial pseudostate."""
        jumps = map(self._enter_by_default, self.machine.regions)
        return build_block(*map(self._resolve_jumps, jumps))

    def build_firing(self, segment: TransitionSegment) -> Statement:
        """Return the compound transition from `segment` to the next stable state configuration."""
        statement = self._resolve_jumps(self._build_segment(segment, decided_at=self.machine))
        return build_block(self.build_on_firing(segment), statement)

    def build_deferred_invariants(self) -> Statement:
        """Return the checks of the entered states' invariants that wait for the end of the step."""
        checks = []
        for state, flag in self._entered_flags.items():
            is_due = build_and([flag, build_in_state(self.cls, state)])
            checks.append(build_branch(is_due, self.context.build_invariant_check(state)))
        return build_block(*checks)

    def build_selection(
        self,
        segments: Sequence[TransitionSegment],
        conditions: Sequence[Expression],
        build_taken: Callable[[TransitionSegment], Statement],
        otherwise: Statement | None = None,
        decided_at: DecisionPoint | None = None,
    ) -> Statement:
        """Return a statement that takes one enabled segment, sampled uniformly if several are.

        Args:
            segments: The alternatives.
            conditions: The condition under which each of `segments` is enabled.
            build_taken: Returns the statement that takes a segment.
            otherwise: Runs if no segment is enabled. None asserts that one is.
            decided_at: When the conditions are evaluated and saved. None evaluates them inline.
        """
        overlapping = find_overlapping_segments(segments, conditions)
        cases = []
        for segment, condition in zip(segments, conditions, strict=True):
            is_implied = not overlapping and otherwise is None and segment is segments[-1]
            if decided_at and not is_implied:
                if (key := (segment, decided_at)) not in self._decisions:
                    self._decisions[key] = self.frame.save_condition(segment.name, condition)
                condition = self._decisions[key]
            cases.append((condition, build_taken(segment)))
        return (self.frame.build_uniform_choice if overlapping else build_if_chain)(
            cases, otherwise
        )

    def _resolve_jumps(self, statement: Statement) -> Statement:
        return resolve_jumps(statement, self._build_vertex, self.frame)

    def _build_segment(self, segment: TransitionSegment, *, decided_at: DecisionPoint) -> Statement:
        scope, target = get_scope(segment), segment.targets[0]
        if scope.kind == "regular":
            return self._build_regular_segment(segment, scope, decided_at)
        effects = self._build_effects(segment.transitions)
        if scope.kind == "internal":
            return effects
        exits = self._exit_regions(scope.regions, scope.source_path, {})
        if state := get_point_owner(target, "exitPoint"):
            return build_block(
                exits, effects, self._exit_state(state), _build_jump(target, decided_at)
            )
        return build_block(exits, effects, self._enter_substates(target, decided_at))

    def _build_regular_segment(
        self, segment: TransitionSegment, scope: TransitionScope, decided_at: DecisionPoint
    ) -> Statement:
        """Exit, run the effects, and enter. A fork or a join runs its effects in its own region."""
        (region,), main = scope.regions, segment.main
        index = segment.transitions.index(main)
        before, after = segment.transitions[:index], segment.transitions[index + 1 :]
        join_effects, fork_effects = {}, {}
        if before and (state := _find_container(main.source, scope.source_path, region)):
            join_effects[state], before = self._build_effects(before), ()
        if after and (state := _find_container(main.target, scope.target_path, region)):
            fork_effects[state], after = self._build_effects(after), ()
        return build_block(
            self._exit_region(region, scope.source_path, join_effects),
            self._deactivate_region(region) if is_read_during_transition(region) else EMPTY_BLOCK,
            self._build_effects([*before, main, *after]),
            self._enter_region(region, scope.target_path, decided_at, fork_effects),
        )

    def _build_effects(self, transitions: Iterable[Transition]) -> Statement:
        statements = []
        for transition in transitions:
            effect = _get_statement(transition.effect)
            statements.append(substitute_variables(effect, self.context.parameters))
            if transition.postcondition and transition.source.kind != "initial":
                statements.append(self.context.build_postcondition_check(transition))
        return build_block(*statements)

    def _exit_region(self, region: Region, path: VertexPath, effects: EffectsByState) -> Statement:
        """Exit the active state of `region`, which the source's `path` may determine statically."""

        def build_exit(state: Vertex) -> Statement:
            inner = self._exit_regions(state.regions, path, effects)
            return build_block(inner, effects.get(state, EMPTY_BLOCK), self._exit_state(state))

        if region in path:
            return build_exit(path[region]) if path[region].is_state else EMPTY_BLOCK
        cases = [
            (build_in_state(self.cls, state), build_exit(state)) for state in get_states(region)
        ]
        return build_switch(cases, is_exhaustive=True)

    def _exit_regions(
        self, regions: Sequence[Region], path: VertexPath, effects: EffectsByState
    ) -> Statement:
        statements = []
        for region in regions:
            statements += [
                self._exit_region(region, path, effects),
                self._deactivate_region(region),
            ]
        return build_block(*statements)

    def _deactivate_region(self, region: Region) -> Statement:
        if not get_states(region):
            return EMPTY_BLOCK
        return build_self_write(self.cls, region.variable, None, region.location)

    def _exit_state(self, state: Vertex) -> Statement:
        timers = get_state_timers(state)
        resets = (build_self_write(self.cls, timer, 0, state.location) for timer in timers)
        cancels = (cancel() for sources, cancel in self.cancellations if state in sources)
        return build_block(
            *cancels, build_abort(self.cls, state), _get_statement(state.exit), *resets
        )

    def _enter_region(
        self, region: Region, path: VertexPath, decided_at: DecisionPoint, effects: EffectsByState
    ) -> Statement:
        """Enter `region` along the target's `path`, or by default entry if it is not on it."""
        if region not in path:
            return self._enter_by_default(region, decided_at)
        vertex = path[region]
        if any(inner in path for inner in vertex.regions):
            # A path through a choice may exit the state again, so other regions are entered first.
            *_, end = path.values()
            is_stable = end.is_state or end.kind in HISTORY_KINDS
            last = None if is_stable else find_containing_region(vertex, end)
            enter = partial(self._enter_region, path=path, decided_at=decided_at, effects=effects)
            inside = self._enter_regions(vertex, enter, last)
        elif vertex in effects:
            inside = self._enter_substates(vertex, decided_at)
        else:
            return _build_jump(vertex, decided_at)
        return build_block(self._activate_state(vertex), effects.get(vertex, EMPTY_BLOCK), inside)

    def _enter_regions(
        self, state: Vertex, enter: Callable[[Region], Statement], last: Region | None = None
    ) -> Statement:
        if len(state.regions) == 1:
            return enter(state.regions[0])
        others = (enter(region) for region in state.regions if region is not last)
        return build_block(*map(self._resolve_jumps, others), enter(last) if last else EMPTY_BLOCK)

    def _enter_substates(self, state: Vertex, decided_at: DecisionPoint | None) -> Statement:
        return self._enter_regions(state, partial(self._enter_by_default, decided_at=decided_at))

    def _enter_by_default(
        self, region: Region, decided_at: DecisionPoint | None = None
    ) -> Statement:
        start = get_initial_pseudostate(region)
        return _build_jump(start, decided_at) if start else EMPTY_BLOCK

    def _activate_state(self, state: Vertex) -> Statement:
        writes = (
            build_self_write(self.cls, attribute, state.literal, state.location)
            for attribute in (state.region.variable, get_history_attribute(state.region))
            if attribute
        )
        return build_block(*writes, self._enter_state(state))

    def _enter_state(self, state: Vertex) -> Statement:
        self.visited[state] = None
        behaviors = build_block(_get_statement(state.entry), build_start(self.cls, state))
        return build_block(
            behaviors, self._build_invariant_on_entry(state), self.build_on_entry(state)
        )

    def _build_invariant_on_entry(self, state: Vertex) -> Statement:
        if not (state.invariant and (state.regions or is_concurrent(self.machine))):
            return self.context.build_invariant_check(state)
        if state not in self._entered_flags:
            flag = self.frame.declare_variable(f"entered_{state.name}", BOOLEAN, state.location)
            self.frame.setup.append(build_assign(flag, False))
            self._entered_flags[state] = flag
        return build_assign(self._entered_flags[state], True)

    def _build_vertex(self, vertex: Vertex, decided_at: DecisionPoint | None) -> Statement:
        """Return the code that continues a compound transition on arrival at `vertex`."""
        if vertex.is_state:
            inside = self._enter_substates(vertex, decided_at)
            return build_block(self._activate_state(vertex), inside)
        self.visited[vertex] = None
        if is_terminating_vertex(vertex):
            cancels = (cancel() for _, cancel in self.cancellations)
            aborts = (build_abort(self.cls, state) for state in self.machine.iter_vertices())
            deactivations = map(self._deactivate_region, self.machine.iter_regions())
            return build_block(*cancels, *aborts, *deactivations)
        leave_vertex = partial(self._leave_pseudostate, vertex, decided_at)
        if state := get_point_owner(vertex, "entryPoint"):
            return build_block(
                self._activate_state(state), self._enter_regions(state, leave_vertex)
            )
        region = vertex.region
        if vertex.kind not in HISTORY_KINDS:
            return leave_vertex(region)
        is_deep = vertex.kind == "deepHistory"
        return self._restore_history(
            region, is_deep, leave_vertex(region), get_final_states(region)
        )

    def _leave_pseudostate(
        self, vertex: Vertex, decided_at: DecisionPoint | None, region: Region
    ) -> Statement:
        """Take a segment from `vertex` into `region`, or enter that by default if there is none."""
        if not (segments := group_outgoing_segments(vertex).get(region)):
            return self._enter_by_default(region, decided_at)
        build_taken = partial(self._build_segment, decided_at=decided_at or vertex)
        if decided_at:
            return self._build_static_selection(segments, decided_at, build_taken)
        conditions = self.context.build_conditions(segments)
        message = f"in {self.context}, no transition from `{vertex.name}` is enabled"
        reject = None if is_exhaustive(segments) else build_require(FALSE, message, vertex.location)
        selection = self.build_selection(segments, conditions, build_taken, reject)
        return build_block(self._build_lookahead(vertex), selection)

    def _build_static_selection(
        self,
        segments: Sequence[TransitionSegment],
        decided_at: DecisionPoint,
        build_taken: Callable[[TransitionSegment], Statement],
    ) -> Statement:
        conditions = self.context.build_conditions(segments)
        saved_at = None if self._has_constant_guards else decided_at
        return self.build_selection(segments, conditions, build_taken, decided_at=saved_at)

    def _build_lookahead(self, vertex: Vertex) -> Statement:
        """Return the statement that saves the guards of the junctions after `vertex` on arrival."""
        if vertex not in self._lookaheads:
            pending = self.frame.take_setup()
            for junction in collect_static(get_static_successors(vertex)):
                for segments in group_outgoing_segments(junction).values():
                    self._build_static_selection(segments, vertex, lambda _: EMPTY_BLOCK)
            self._lookaheads[vertex] = self.frame.take_setup()
            self.frame.setup.append(pending)
        return self._lookaheads[vertex]

    def _restore_history(
        self,
        region: Region,
        is_deep: bool,
        default_entry: Statement | None,
        final_states: Sequence[Vertex] = (),
    ) -> Statement:
        """Enter the recorded state of `region`.

        `default_entry` runs instead if there is no history, or if it is one of `final_states`.
        """
        history = get_history_attribute(region) if get_states(region) else None
        if history is None:
            return default_entry or EMPTY_BLOCK
        location = region.location
        last_state = build_self_read(self.cls, history, location)
        enter_inner = self._restore_deep_history if is_deep else self._enter_by_default
        cases = []
        for state in get_states(region):
            if state not in final_states:
                entry = build_block(
                    self._enter_state(state), self._enter_regions(state, enter_inner)
                )
                cases.append((build_in_state(self.cls, state), entry))
        activation = build_self_write(self.cls, region.variable, last_state, location)
        resume = build_block(activation, build_switch(cases, is_exhaustive=True))
        if default_entry is None:
            return resume
        literals = (build_constant(state.literal, history.type, location) for state in final_states)
        is_final = (build_standard_call("=", last_state, literal) for literal in literals)
        is_undefined = build_standard_call("oclIsUndefined", last_state)
        return build_branch(build_or([is_undefined, *is_final]), default_entry, resume)

    def _restore_deep_history(self, region: Region) -> Statement:
        # A transition may have passed through the region without entering any of its states.
        has_branches = any(vertex.kind in ("choice", *JUNCTION_KINDS) for vertex in region.vertices)
        # The rule for a final state applies at every level of a deep history (UML 14.2.3.4.5).
        finals = get_final_states(region) if get_initial_pseudostate(region) else []
        default_entry = self._enter_by_default(region) if has_branches or finals else None
        return self._restore_history(region, True, default_entry, finals)


def _build_jump(vertex: Vertex, decided_at: DecisionPoint | None) -> Statement:
    is_decided = select_static([vertex]) or get_static_entries(vertex)
    return VertexJump(vertex, decided_at if is_decided else None, location=vertex.location)


def _find_container(vertex: Vertex, path: VertexPath, scope: Region) -> Vertex | None:
    """Return the innermost ancestor of `vertex` that is on `path` and inside `scope`."""
    for state in reversed(get_vertex_path(vertex).values()):
        if state in path.values() and scope in get_vertex_path(state):
            return state
    return None


def _get_statement(behavior: Soil | None) -> Statement:
    return build_block(behavior.statement) if behavior else EMPTY_BLOCK
