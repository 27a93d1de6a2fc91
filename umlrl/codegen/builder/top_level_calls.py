"""Compile calls by the agent or the plant, which unlike nested calls end with effect checks."""

from collections.abc import Sequence

from umlrl.analysis.behaviors import Behavior
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.guards import emit_condition_return
from umlrl.codegen.builder.marks import MarkCompiler
from umlrl.codegen.builder.multiplicities import needs_multiplicity_check
from umlrl.codegen.builder.operations import build_effect_function, build_guard_function
from umlrl.codegen.builder.values import CompiledValue
from umlrl.codegen.ir.constructors import build_call, build_conditional, to_expression
from umlrl.codegen.ir.expressions import FLOAT, INT, STATE, Expr
from umlrl.codegen.ir.functions import KernelEffects
from umlrl.codegen.ir.statements import ExprStmt, Stmt
from umlrl.codegen.symbols import call_support, run_support
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model.expressions import Expression
from umlrl.ir.model.types import BOOLEAN
from umlrl.runtime.core.support import journal


class TopLevelCall:
    """Compile one call of `behavior` on `this`: its guard, samples, reward, effect and checks."""

    def __init__(
        self,
        builder: FunctionBuilder,
        behavior: Behavior,
        this: CompiledValue,
        chosen_arguments: Sequence[CompiledValue] = (),
    ) -> None:
        self._builder, self._behavior, self._this = builder, behavior, this
        names = (parameter.name for parameter in behavior.chosen_parameters)
        self._arguments = dict(zip(names, chosen_arguments, strict=True))
        self.marks = MarkCompiler(builder, behavior, this, self._arguments)
        self.test_effects = KernelEffects.NONE
        """The effects of the guard and the precondition that have been built so far."""

    def build_guard_call(self) -> Expr | None:
        """Build the call that returns the rejection code of the guard, or None without a guard."""
        # No guard reads a random argument, so any value can stand for one.
        arguments = [
            self._arguments.get(parameter.name)
            or CompiledValue(
                to_expression(False if parameter.type is BOOLEAN else 0), parameter.type
            )
            for parameter in self._behavior.parameters
        ]
        function = build_guard_function(self._builder, self._behavior, arguments, is_exact=True)
        if function is None:
            return None
        self.test_effects |= function.effects
        return function.build_call(self._this, *arguments)

    def build_precondition_call(self, condition: Expression) -> Expr:
        """Build the call that tests `condition`, the weakest precondition of the effect checks."""
        behavior, used_names = self._behavior, collect_free_names(condition)
        arguments = {name: value for name, value in self._arguments.items() if name in used_names}
        docstring = [f"The condition under which {behavior} succeeds."]
        builder = self._builder.start_callee(f"{behavior} succeeds", docstring)
        builder.add_self_parameters(behavior.cls, arguments)
        emit_condition_return(builder, condition)
        function = builder.finish_function()
        self.test_effects |= function.effects
        return function.build_call(self._this, *arguments.values())

    def emit_execution(
        self, on_rejection: Sequence[Stmt], adds_reward: Expr | None = None
    ) -> KernelEffects:
        """Emit the call, and return its effects.

        Args:
            on_rejection: The statements for a call that its effect checks reject.
            adds_reward: The condition under which the reward is evaluated; by default, always.
        """
        builder, behavior, program = self._builder, self._behavior, self._builder.program
        for name, draw in behavior.draws.items():
            self._arguments[name] = builder.evaluate_once(self.marks.compile_draw(draw), name)
        if behavior.reward:
            reward = builder.create_local("reward", FLOAT)
            value = self.marks.compile_reward(behavior.reward)
            builder.emit_assign(
                reward, build_conditional(adds_reward, value, 0.0) if adds_reward else value
            )
        arguments = [self._arguments[parameter.name] for parameter in behavior.parameters]
        function = build_effect_function(builder, behavior, arguments, is_exact=True)
        effects = function.effects | KernelEffects.SAMPLES if behavior.draws else function.effects
        written = builder.spec.call_graph.get_writes(behavior.effect)
        calls = [function.build_call(self._this, *arguments)]
        if KernelEffects.WRITES_NULL in effects and not program.nulled_features.isdisjoint(written):
            calls.append(build_call("check_definedness", INT, STATE))
            effects |= KernelEffects.REJECTS
        if needs_multiplicity_check(builder.spec, written):
            calls.append(build_call("check_multiplicities", INT, STATE))
            effects |= KernelEffects.REJECTS
        if KernelEffects.LEAVES_RANGE in effects:
            calls.append(call_support(journal.enforce_ranges, behavior.role == "event"))
        if effects & (KernelEffects.REJECTS | KernelEffects.LEAVES_RANGE):
            program.journaled_features.update(written)
            builder.emit_checked_calls(calls, on_rejection)
        else:
            builder.emit(*map(ExprStmt, calls))
        if behavior.reward:
            builder.emit(
                run_support(journal.add_reward, program.define_reward_part(str(behavior)), reward)
            )
        return effects
