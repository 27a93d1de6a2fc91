"""Lower the state machine steps that follow an object's creation and each operation call."""

from dataclasses import dataclass

from umlrl.ir.lowering.expression_builders import build_or
from umlrl.ir.lowering.machines import activities, selection
from umlrl.ir.lowering.machines.attributes import build_set_busy, get_busy_flag, get_machine_timers
from umlrl.ir.lowering.machines.completions import PendingCompletions, build_dispatch_call
from umlrl.ir.lowering.machines.compound_transitions import CompoundTransitionBuilder
from umlrl.ir.lowering.machines.guards import MachineContext
from umlrl.ir.lowering.machines.protocols import build_protocol_step
from umlrl.ir.lowering.machines.selection import build_any_enabled
from umlrl.ir.lowering.machines.topology import is_protocol
from umlrl.ir.lowering.memoization import memoize_on_element
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    LocalFrame,
    build_block,
    build_branch,
    build_require,
    build_self_read,
    build_self_write,
    is_empty,
)
from umlrl.ir.model.expressions import Expression, Variable
from umlrl.ir.model.metamodel import Class, Operation, StateMachine
from umlrl.ir.model.statements import Fault, Require, Statement
from umlrl.ir.model.text import Soil


@dataclass(frozen=True)
class MachineReaction:
    """The state machines' part of a call.

    A call runs its preconditions, `guards`, `before`, its body, its postconditions and `after`.
    """

    guards: tuple[Require, ...]
    """One check for each triggered machine, that it has an enabled transition."""
    before: Statement
    after: Statement
    local_variables: tuple[Variable, ...]
    """The variables that `before` and `after` share."""


@memoize_on_element
def lower_creation(cls: Class) -> Statement:
    """Return the statement that starts all state machines of a new object of `cls`."""
    return build_block(build_initial_transitions(cls), build_initial_completions(cls))


@memoize_on_element
def build_initial_transitions(cls: Class) -> Statement:
    """Return the first part of `lower_creation`, which leaves completion events pending."""
    frame, machines = LocalFrame(), cls.get_all_machines()
    timers = [*get_machine_timers(machine) for machine in machines]
    flags = [*activities.get_activity_flags(machine) for machine in machines]
    statements = [build_self_write(cls, timer, 0, timer.location) for timer in timers]
    statements += [build_self_write(cls, flag, False, flag.location) for flag in flags]
    statements += [build_set_busy(cls, machine, not is_protocol(machine)) for machine in machines]
    for machine in machines:
        builder = CompoundTransitionBuilder(MachineContext(cls, machine), frame, inline_guards=True)
        transitions = builder.build_initial_transitions()
        statements += [frame.take_setup(), transitions, builder.build_deferred_invariants()]
        if not is_protocol(machine):
            statements.append(build_set_busy(cls, machine, False))
    end_of_tick = activities.build_end_of_tick(cls)
    return build_block(*statements, end_of_tick, declared=frame.variables.values())


@memoize_on_element
def build_initial_completions(cls: Class) -> Statement:
    """Return the second part of `lower_creation`, which dispatches the completion events."""
    calls = []
    for machine in cls.get_all_machines():
        pending, context = PendingCompletions(machine, LocalFrame()), MachineContext(cls, machine)
        builder = CompoundTransitionBuilder(context, LocalFrame(), True, pending.build_on_entry)
        builder.build_initial_transitions()  # Only to find out which flags it raises.
        if pending.flags:
            calls.append(build_dispatch_call(cls, machine))
    return build_block(*calls, activities.build_end_of_tick(cls)) if calls else EMPTY_BLOCK


@memoize_on_element
def lower_reaction(cls: Class, operation: Operation) -> MachineReaction:
    """Return the run-to-completion steps that a call triggers in the machines of an object.

    Args:
        cls: The concrete class of the receiver.
        operation: The implementation that runs on `cls`.
    """
    frame = LocalFrame()
    guards, before, after = [], [], []
    is_first = True
    for machine in cls.get_all_machines():
        trigger = machine.get_trigger_operations().get(operation.name)
        if trigger is None:
            continue
        context = MachineContext(cls, machine, _map_renamed_parameters(trigger, operation))
        inline_guards = is_first and _has_no_effect(operation, machine)
        pending = PendingCompletions(machine, frame)
        is_enabled, step = _build_step(context, trigger, frame, pending, inline_guards)
        setup = frame.take_setup()
        if flag := get_busy_flag(machine):
            is_enabled = build_or([build_self_read(cls, flag, machine.location), is_enabled])
            setup, step = _guard_against_reentry(context, operation, setup, step, frame)
        reason = f"state machine {context} has no enabled transition for {operation.name}()"
        guards.append(build_require(is_enabled, reason, machine.location))
        before.append(setup)
        after.append(pending.build_dispatch(cls, step) if pending.flags else step)
        is_first = False
    checks = tuple(guard for guard in guards if isinstance(guard, Require))
    return MachineReaction(
        checks, build_block(*before), build_block(*after), tuple(frame.variables.values())
    )


def _build_step(
    context: MachineContext,
    trigger: Operation,
    frame: LocalFrame,
    pending: PendingCompletions,
    inline_guards: bool,
) -> tuple[Expression, Statement]:
    """Return the condition under which a machine accepts `trigger`, and the step that it takes."""
    cls, machine = context.cls, context.machine
    for state in machine.iter_vertices():
        if state.finish_operation is trigger:
            finish = build_block(activities.build_finish(cls, state), pending.build_raise(state))
            return activities.build_is_running(cls, state), finish
    groups = selection.get_call_groups(context, trigger.name)
    if is_protocol(machine):
        return build_any_enabled(groups), build_protocol_step(context, groups, frame, inline_guards)
    builder = CompoundTransitionBuilder(context, frame, inline_guards, pending.build_on_entry)
    return build_any_enabled(groups), selection.build_run_to_completion_step(builder, groups)


def _map_renamed_parameters(declared: Operation, override: Operation) -> dict[str, Expression]:
    return {
        old.name: Variable(new.name, type=new.type, location=new.location)
        for old, new in zip(declared.parameters, override.parameters, strict=False)
        if old.name != new.name
    }


def _has_no_effect(operation: Operation, machine: StateMachine) -> bool:
    if isinstance(operation.body, Soil):
        return is_empty(operation.body.statement)
    if operation.postconditions or "Modifies" in operation.marks:
        return False
    # In USE, anything may happen between `openter` and `opexit` of an operation with no body.
    return operation.implicit or not is_protocol(machine)


def _guard_against_reentry(
    context: MachineContext,
    operation: Operation,
    before: Statement,
    after: Statement,
    frame: LocalFrame,
) -> tuple[Statement, Statement]:
    """Make a protocol machine ignore a call during its step, and a behavioral machine fault."""
    cls, machine = context.cls, context.machine
    flag = get_busy_flag(machine)
    assert flag
    is_busy = build_self_read(cls, flag, machine.location)
    before = build_block(build_set_busy(cls, machine, True), before)
    after = build_block(after, build_set_busy(cls, machine, False))
    if is_protocol(machine):
        is_nested = frame.save_condition("nested", is_busy)
        before = build_block(frame.take_setup(), build_branch(is_nested, EMPTY_BLOCK, before))
        return before, build_branch(is_nested, EMPTY_BLOCK, after)
    message = f"{operation.name}() is called before {context} has run to completion"
    check = build_branch(is_busy, Fault(message, location=operation.location))
    return build_block(check, before), after
