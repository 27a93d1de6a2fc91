"""Lower what an object's state machines do at the end of each tick."""

from collections.abc import Sequence

from umlrl.ir.lowering.expression_builders import build_or
from umlrl.ir.lowering.machines import activities, completions, selection
from umlrl.ir.lowering.machines.compound_transitions import CompoundTransitionBuilder
from umlrl.ir.lowering.machines.cycles import CycleBreaker, summarize_firings
from umlrl.ir.lowering.machines.guards import MachineContext
from umlrl.ir.lowering.machines.topology import is_concurrent
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    LocalFrame,
    build_block,
    build_branch,
    is_empty,
)
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Class, StateMachine
from umlrl.ir.model.statements import Statement


@memoize_on_element
def lower_tick(cls: Class) -> Statement | None:
    """Return the end-of-tick statement for objects of `cls`, or None if it would be empty.

    It repeats the outputs of do-activities, and fires enabled completion and change transitions.
    """
    machines = [machine for machine in cls.get_all_machines() if summarize_firings(machine)]
    transitions = _build_transitions(cls, machines) if machines else EMPTY_BLOCK
    statement = build_block(
        activities.build_repeated_outputs(cls), transitions, activities.build_end_of_tick(cls)
    )
    return None if is_empty(statement) else statement


def _build_transitions(cls: Class, machines: Sequence[StateMachine]) -> Statement:
    first, *others = machines
    is_sequential = not (others or is_concurrent(first))
    if is_sequential and all(segment.is_completion for segment in summarize_firings(first)):
        return completions.build_dispatch_call(cls, first)
    frame, setup = LocalFrame(), []
    contexts = [MachineContext(cls, machine) for machine in machines]
    steps: list[tuple[Expression, Statement]] = []
    for context in contexts:
        breaker = CycleBreaker(context.machine, frame, with_changes=True)
        setup.append(breaker.build_setup())
        steps.append(_build_step(context, frame, breaker))
    successors = (firing.successors for firing in summarize_firings(first).values())
    if first.is_flat and not others and not any(successors):
        loop = build_branch(*steps[0])
    else:
        body = build_block(*(build_branch(*step) for step in steps)) if others else steps[0][1]
        is_any_enabled = build_or(condition for condition, _ in steps)
        loop = completions.build_dispatch_loop(contexts, is_any_enabled, body, frame)
    return build_block(*setup, loop, declared=frame.variables.values())


def _build_step(
    context: MachineContext, frame: LocalFrame, breaker: CycleBreaker
) -> tuple[Expression, Statement]:
    """Return when one machine is enabled, and its step. Completions precede change events."""
    completed = selection.get_completion_groups(context, breaker.build_is_allowed)
    changed = selection.get_change_groups(context, breaker.build_is_allowed)
    step = completions.build_completion_steps(context, completed, frame, breaker)
    if changed:
        builder = CompoundTransitionBuilder(
            context, frame, inline_guards=True, build_on_firing=breaker.build_record
        )
        firing = selection.build_run_to_completion_step(builder, changed)
        firing = build_block(frame.take_setup(), completions.wrap_with_busy_flag(context, firing))
        step = build_branch(selection.build_any_enabled(completed), step, firing)
    return selection.build_any_enabled([*completed, *changed]), step
