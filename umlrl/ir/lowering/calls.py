"""Lower a complete operation call to its guards and its effect."""

from collections.abc import Iterator
from dataclasses import dataclass

from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.expression_builders import build_standard_call
from umlrl.ir.lowering.machines.reactions import lower_reaction
from umlrl.ir.lowering.postconditions.effects import lower_postconditions
from umlrl.ir.lowering.statement_builders import (
    build_block,
    build_branch,
    build_require,
    build_self,
    unwrap_block,
)
from umlrl.ir.model.metamodel import Class, Operation
from umlrl.ir.model.statements import Block, Destroy, Invocation, Require, Statement
from umlrl.ir.model.text import Soil


@dataclass(frozen=True)
class LoweredCall:
    """The lowered form of an operation call."""

    guards: tuple[Require, ...]
    """The side-effect-free checks that must pass for the call to be enabled."""
    effect: Statement


def lower_call(cls: Class, operation: Operation, diagnostics: Diagnostics) -> LoweredCall:
    """Lower a call of `operation`, including the state machine steps that it triggers.

    Args:
        cls: The concrete class of the receiver.
        operation: The implementation that runs on `cls`. Without a SOIL body, its
            postconditions define the effect.
        diagnostics: Receives errors about postconditions that cannot be lowered.
    """
    reaction = lower_reaction(cls, operation)
    if isinstance(operation.body, Soil):
        body = build_block(operation.body.statement, *lower_conditions(operation, "post"))
    else:
        body = lower_postconditions(operation, diagnostics)
    after = reaction.after
    if any(isinstance(node, Destroy | Invocation) for node in body.walk()):
        # An object that the call destroys takes no transition.
        is_alive = build_standard_call("isDefined", build_self(cls, operation.location))
        after = build_branch(is_alive, after)
    statements = unwrap_block(build_block(reaction.before, body, after))
    effect = Block(statements, reaction.local_variables, location=operation.location)
    return LoweredCall((*lower_conditions(operation, "pre"), *reaction.guards), effect)


def lower_conditions(operation: Operation, kind: str) -> Iterator[Require]:
    """Yield a check for each precondition (`kind="pre"`) or postcondition (`kind="post"`)."""
    for constraint in operation.get_conditions(kind):
        reason = f"{kind}condition {operation}::{constraint.name} is false"
        label = operation.get_condition_label(constraint)
        check = build_require(constraint.condition.expression, reason, constraint.location, label)
        if isinstance(check, Require):
            yield check
