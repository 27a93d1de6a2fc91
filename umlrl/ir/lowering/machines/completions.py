"""Raise completion events during a step, and dispatch them one at a time after it."""

from collections.abc import Iterable, Iterator, Sequence

from umlrl.ir.lowering.expression_builders import (
    FALSE,
    TRUE,
    build_and,
    build_constant,
    build_extent,
    build_is_not_true,
    build_or,
    build_read,
)
from umlrl.ir.lowering.machines.activities import get_done_flag
from umlrl.ir.lowering.machines.attributes import build_set_busy, get_busy_flag, get_called_machines
from umlrl.ir.lowering.machines.compound_transitions import CompoundTransitionBuilder
from umlrl.ir.lowering.machines.cycles import CycleBreaker, summarize_firings
from umlrl.ir.lowering.machines.guards import MachineContext
from umlrl.ir.lowering.machines.selection import TransitionGroup, get_completion_groups
from umlrl.ir.lowering.machines.topology import (
    get_states,
    index_segments,
    is_concurrent,
    is_protocol,
)
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    LocalFrame,
    build_assign,
    build_block,
    build_branch,
    build_self,
    build_switch,
    unwrap_block,
)
from umlrl.ir.model.expressions import Expression, Loop, Variable
from umlrl.ir.model.metamodel import Class, Operation, Parameter, Region, StateMachine, Vertex
from umlrl.ir.model.statements import Assign, Invocation, Perform, Statement
from umlrl.ir.model.types import BOOLEAN, VOID


class PendingCompletions:
    """One local flag for each region in which a completion event may await dispatch.

    A machine without orthogonal regions has at most one such event, and so a single flag.
    """

    def __init__(self, machine: StateMachine, frame: LocalFrame) -> None:
        self._machine, self._frame = machine, frame
        self.flags: dict[Region, Variable] = {}

    def get_flag(self, region: Region) -> Variable:
        """Return the flag of `region`, declaring it on first use."""
        if region not in self.flags:
            name = f"{region.name}_completed" if is_concurrent(self._machine) else "completed"
            self.flags[region] = self._frame.declare_variable(name, BOOLEAN, region.location)
        return self.flags[region]

    def build_on_entry(self, state: Vertex) -> Statement:
        """Return the statement that raises the completion event caused by entering `state`."""
        if state.kind == "final":
            return self.build_raise(state.region.parent) if state.region.parent else EMPTY_BLOCK
        is_deferred = get_done_flag(state) or any(map(get_states, state.regions))
        return EMPTY_BLOCK if is_deferred else self.build_raise(state)

    def build_raise(self, state: Vertex) -> Statement:
        """Return the statement that raises the completion event of `state`."""
        firings = summarize_firings(self._machine)
        regions = dict.fromkeys(
            _get_flag_region(segment.sources[-1])
            for segment in index_segments(self._machine)[state]
            if segment in firings and segment.is_completion
        )
        return build_block(*(build_assign(self.get_flag(region), True) for region in regions))

    def build_dispatch(self, cls: Class, step: Statement) -> Statement:
        """Return `step`, followed by the dispatch of the completion events that it raises."""
        statements = list(unwrap_block(build_block(step)))
        pending: dict[Region, Expression] = dict(self.flags)
        assignments = [node for node in step.walk() if isinstance(node, Assign)]
        for region, flag in self.flags.items():
            # An event that is raised unconditionally needs no flag.
            writes = [node for node in assignments if node.variable is flag]
            if all(statement in statements for statement in writes):
                statements = [statement for statement in statements if statement not in writes]
                pending[region] = TRUE if writes else FALSE
            else:
                statements.insert(0, build_assign(flag, False))
        is_due = build_and([build_or(pending.values()), *_build_callees_are_idle(self._machine)])
        call = build_dispatch_call(cls, self._machine, pending) if pending else EMPTY_BLOCK
        return build_block(*statements, build_branch(is_due, call))


def build_dispatch_call(
    cls: Class, machine: StateMachine, pending: dict[Region, Expression] | None = None
) -> Statement:
    """Return a call that dispatches the completion events of the `pending` regions, or of all."""
    regions = _get_flag_regions(machine)
    flags = [TRUE if pending is None else pending.get(region, FALSE) for region in regions]
    location = machine.location
    arguments = tuple(
        flag if isinstance(flag, Variable) else build_constant(flag is TRUE, BOOLEAN, location)
        for flag in (flags if len(regions) > 1 else ())
    )
    call = Invocation(
        build_self(cls, location), _get_operation(machine), arguments, type=VOID, location=location
    )
    return Perform(call, location=location)


def _build_callees_are_idle(machine: StateMachine) -> Iterator[Expression]:
    """Yield, for each machine that completion transitions may call, that it is not in a step.

    Otherwise the events stay pending until the end of the tick, when that machine accepts calls.
    """
    firings = summarize_firings(machine)
    statements = (firings[segment].statement for segment in firings if segment.is_completion)
    for callee in get_called_machines(statements):
        if (flag := get_busy_flag(callee)) and not is_protocol(callee):
            location = callee.location
            other = Variable("other", type=callee.owner, location=location)
            objects, is_busy = build_extent(callee.owner, location), build_read(other, flag)
            is_any_busy = Loop(
                "exists", objects, (other,), is_busy, type=BOOLEAN, location=location
            )
            yield build_is_not_true(is_any_busy)


def find_dispatch_procedure(cls: Class, name: str) -> tuple[Operation, Statement] | None:
    """Return the generated completion dispatcher called `name` and its body, if `cls` has one."""
    for machine in cls.get_all_machines():
        if name == _get_operation_name(machine):
            return _get_operation(machine), _build_procedure(machine)
    return None


def _get_operation_name(machine: StateMachine) -> str:
    return f"«complete {machine.name}»"


@memoize_on_element
def _get_operation(machine: StateMachine) -> Operation:
    name, regions = _get_operation_name(machine), _get_flag_regions(machine)
    parameters = [
        Parameter(f"$in {region.name}", BOOLEAN) for region in regions if len(regions) > 1
    ]
    return Operation(name, machine.owner, parameters, implicit=True, location=machine.location)


@memoize_on_element
def _build_procedure(machine: StateMachine) -> Statement:
    frame, location = LocalFrame(), machine.location
    context = MachineContext(machine.owner, machine)
    breaker = CycleBreaker(machine, frame, with_changes=False)
    by_region = _group_by_flag(get_completion_groups(context, breaker.build_is_allowed))
    names = [parameter.name for parameter in _get_operation(machine).parameters]
    raised: list[Expression] = [Variable(name, type=BOOLEAN, location=location) for name in names]
    raised = raised or [build_constant(True, BOOLEAN, location)]
    pending = PendingCompletions(machine, frame)
    steps = [_build_step(context, groups, frame, breaker, pending) for groups in by_region.values()]
    if not pending.flags:
        statements = list(map(build_branch, raised, steps, strict=True))
    else:
        flags = list(map(pending.get_flag, by_region))
        statements, body = [], []
        for flag, is_raised, step in zip(flags, raised, steps, strict=True):
            statements.append(Assign(flag, is_raised, location=location))
            step = build_block(build_assign(flag, False), step)
            body.append(build_branch(flag, step) if len(flags) > 1 else step)
        statements.append(
            build_dispatch_loop([context], build_or(flags), build_block(*body), frame)
        )
    return build_block(breaker.build_setup(), *statements, declared=frame.variables.values())


def build_completion_steps(
    context: MachineContext,
    groups: Sequence[TransitionGroup],
    frame: LocalFrame,
    breaker: CycleBreaker,
) -> Statement:
    """Return a statement that fires the enabled completion transitions, region by region."""
    by_region = _group_by_flag(groups).values()
    return build_block(
        *(_build_step(context, exclusive, frame, breaker) for exclusive in by_region)
    )


def _build_step(
    context: MachineContext,
    groups: Sequence[TransitionGroup],
    frame: LocalFrame,
    breaker: CycleBreaker,
    pending: PendingCompletions | None = None,
) -> Statement:
    """Dispatch the completion event of whichever of the mutually exclusive `groups` is active."""
    cases = []
    for group in groups:
        builder = CompoundTransitionBuilder(
            context, frame, inline_guards=True, build_on_firing=breaker.build_record
        )
        if pending:
            builder.build_on_entry = pending.build_on_entry
        otherwise = None if group.has_true_guard is TRUE else EMPTY_BLOCK
        firing = builder.build_selection(
            group.segments, group.conditions, builder.build_firing, otherwise
        )
        step = build_block(frame.take_setup(), firing, builder.build_deferred_invariants())
        cases.append((group.is_active, step))
    return wrap_with_busy_flag(context, build_switch(cases, is_exhaustive=False))


def wrap_with_busy_flag(context: MachineContext, step: Statement) -> Statement:
    """Return `step` with the machine's busy flag set around it, to detect reentrant calls."""
    cls, machine = context.cls, context.machine
    if not machine.list_behaviors():
        return step
    return build_block(
        build_set_busy(cls, machine, True), step, build_set_busy(cls, machine, False)
    )


def build_dispatch_loop(
    contexts: Sequence[MachineContext], condition: Expression, body: Statement, frame: LocalFrame
) -> Statement:
    """Return a loop that repeats `body` while `condition` is true, with an iteration limit."""
    names = " and ".join(map(str, contexts))
    message = f"the change and completion transitions of {names} never end"
    return frame.build_bounded_loop(condition, body, message, contexts[0].machine.location)


@memoize_on_element
def _get_flag_regions(machine: StateMachine) -> list[Region]:
    return list(_group_by_flag(get_completion_groups(MachineContext(machine.owner, machine))))


def _get_flag_region(state: Vertex) -> Region:
    machine = state.region.machine
    return state.region if is_concurrent(machine) else machine.regions[0]


def _group_by_flag(groups: Iterable[TransitionGroup]) -> dict[Region, list[TransitionGroup]]:
    """Group by flag region, in dispatch order: inner regions first, then in declaration order."""
    groups_by_region: dict[Region, list[TransitionGroup]] = {}
    for group in groups:
        groups_by_region.setdefault(_get_flag_region(group.sources[0]), []).append(group)
    machines = {region.machine for region in groups_by_region}
    order = (region for machine in machines for region in _sort_inner_first(machine.regions))
    return {region: groups_by_region[region] for region in order if region in groups_by_region}


def _sort_inner_first(regions: Iterable[Region]) -> Iterator[Region]:
    for region in regions:
        yield from _sort_inner_first([*vertex.regions for vertex in region.vertices])
        yield region
