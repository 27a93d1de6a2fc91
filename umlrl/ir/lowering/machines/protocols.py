"""Lower protocol machines as USE runs them: guards admit a call, its outcome selects a target."""

from collections.abc import Sequence
from functools import cache

from umlrl.ir.lowering.exclusivity import are_exclusive
from umlrl.ir.lowering.expression_builders import TRUE, build_and, build_is_not_true, build_or
from umlrl.ir.lowering.machines.guards import MachineContext
from umlrl.ir.lowering.machines.selection import TransitionGroup
from umlrl.ir.lowering.statement_builders import (
    EMPTY_BLOCK,
    LocalFrame,
    build_block,
    build_if_chain,
    build_require,
    build_self_write,
    build_switch,
)
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.metamodel import Class, Transition
from umlrl.ir.model.statements import Statement


def build_protocol_step(
    context: MachineContext,
    groups: Sequence[TransitionGroup],
    frame: LocalFrame,
    inline_guards: bool,
) -> Statement:
    """Return the step that takes the one transition whose guard and outcome are both true.

    The outcome is the postcondition and the target's invariant. Guards are evaluated in the
    setup of `frame`, before the operation's body, unless `inline_guards` is true.
    """
    cases = [
        (group.is_active, _build_outgoing(context, group, frame, inline_guards)) for group in groups
    ]
    return build_switch(cases, is_exhaustive=True)


def _build_outgoing(
    context: MachineContext, group: TransitionGroup, frame: LocalFrame, inline_guards: bool
) -> Statement:
    segments, guards = group.segments, group.conditions
    changes = [_build_state_change(context.cls, segment.main) for segment in segments]
    if len(segments) == 1:
        main = segments[0].main
        check = context.build_postcondition_check(main)
        return build_block(check, context.build_invariant_check(main.target), changes[0])
    outcomes = [_build_outcome(context, segment.main) for segment in segments]

    @cache
    def get_guard(index: int) -> Expression:
        guard = guards[index]
        return guard if inline_guards else frame.save_condition(segments[index].name, guard)

    def build_matches(index: int) -> Expression:
        return build_and([get_guard(index), outcomes[index]])

    def build_checked_change(index: int, condition: Expression, quantity: str) -> Statement:
        reason = f"{quantity} transition from {context}::{group.sources[0].name} fits the outcome"
        check = build_require(condition, reason, segments[index].main.location)
        return build_block(check, changes[index])

    last, cases = len(segments) - 1, []
    for index in range(last):
        conflicts = [
            build_matches(later)
            for later in range(index + 1, len(segments))
            if not are_exclusive(guards[index], guards[later])
            and not are_exclusive(outcomes[index], outcomes[later])
        ]
        is_unique = build_is_not_true(build_or(conflicts))
        cases.append(
            (build_matches(index), build_checked_change(index, is_unique, "more than one"))
        )
    # The call was admitted, so without outcomes the last guard is true if no other is.
    matches_last = TRUE if all(outcome is TRUE for outcome in outcomes) else build_matches(last)
    return build_if_chain(cases, build_checked_change(last, matches_last, "no"))


def _build_outcome(context: MachineContext, transition: Transition) -> Expression:
    invariant = transition.target.invariant
    postcondition = context.build_condition(transition.postcondition)
    return build_and([postcondition, invariant.expression if invariant else TRUE])


def _build_state_change(cls: Class, transition: Transition) -> Statement:
    target = transition.target
    if target is transition.source:
        return EMPTY_BLOCK
    return build_self_write(cls, target.region.variable, target.literal, transition.location)
