"""Build a function for each invariant, and the entry points that evaluate them for each object."""

from functools import partial

from umlrl.codegen.builder.dispatch import IndexDispatch
from umlrl.codegen.builder.entry_points import define_entry_point, start_function
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.guards import emit_condition_return
from umlrl.codegen.builder.program import FunctionReference, ProgramBuilder
from umlrl.codegen.builder.runtime_checks import compile_checked_real
from umlrl.codegen.builder.specialization import quote_source
from umlrl.codegen.ir.constructors import build_binary, build_conditional, build_index
from umlrl.codegen.ir.expressions import FLOAT, Expr, NameExpr
from umlrl.codegen.ir.functions import KernelEffects
from umlrl.codegen.ir.statements import build_update
from umlrl.codegen.symbols import (
    ACTION_COUNT,
    CONSTANT_HEAP_SIZE,
    EVENT_COUNT,
    GOAL_WEIGHT,
    HEAP_TOP,
    INVARIANT_RESULTS,
    IS_SAFE,
    run_support,
)
from umlrl.ir.model.metamodel import Invariant
from umlrl.runtime.core.support.journal import begin_call

_CHECK = NameExpr("check")


class InvariantCompiler:
    """Build the functions for invariants and for the weights of soft goals."""

    def __init__(self, program: ProgramBuilder) -> None:
        self._program, self._spec = program, program.spec
        self._checks = IndexDispatch(_CHECK, [check.invariant for check in program.spec.checks])
        invariants = self._checks.indices
        self._conditions = {invariant: self._build_condition(invariant) for invariant in invariants}
        self._weights = {
            invariant: self._build_weight(invariant)
            for invariant in invariants
            if invariant in program.spec.goal_weights
        }

    def build_entry_points(self) -> None:
        """Add `evaluate_invariants`, and `check_invariant` if an action can violate one."""
        program = self._program
        docstring = "Record which invariants hold, and whether the state is safe."
        with define_entry_point(program, "evaluate_invariants", docstring) as builder:
            self._emit_evaluation(builder)
        if any(self._spec.affected_checks):
            docstring = "Evaluate one check of an invariant that is not a goal, during a call."
            with define_entry_point(program, "check_invariant", docstring, _CHECK) as builder:
                self._checks.emit_switch(builder, partial(self._emit_check, builder), True)

    def _start_function(
        self, invariant: Invariant, hint: str, docstring: list[str]
    ) -> FunctionBuilder:
        builder = start_function(self._program, hint, docstring)
        if not invariant.existential:
            builder.add_self_parameters(invariant.owner, {})
        return builder

    def _build_condition(self, invariant: Invariant) -> FunctionReference:
        label = f"{'goal' if 'Goal' in invariant.marks else 'inv'} {invariant}"
        builder = self._start_function(
            invariant, str(invariant), quote_source(label, invariant.condition)
        )
        emit_condition_return(builder, self._spec.conditions[invariant])
        return builder.finish_function()

    def _build_weight(self, invariant: Invariant) -> FunctionReference:
        weight, subject = self._spec.goal_weights[invariant], f"the weight of {invariant}"
        docstring = quote_source(f"weight {invariant}", weight)
        builder = self._start_function(invariant, f"{invariant} weight", docstring)
        builder.emit_return(
            compile_checked_real(builder, weight.expression, weight.location, subject, 0)
        )
        return builder.finish_function()

    def _build_call(
        self, builder: FunctionBuilder, function: FunctionReference, invariant: Invariant
    ) -> Expr:
        if invariant.existential:
            return function.build_call()
        return function.build_call(
            self._checks.look_up_target(builder, invariant, self._spec.checks, invariant.owner)
        )

    def _emit_evaluation(self, builder: FunctionBuilder) -> None:
        if not self._spec.checks:
            builder.emit_assign(IS_SAFE, 1)
            return
        is_safe = builder.create_local("is safe")
        builder.emit_assign(is_safe, 1)
        if self._weights:
            weight = builder.create_local("weight", FLOAT)
            mandatory_hold = builder.create_local("mandatory hold")
            builder.emit_assign(weight, 0.0)
            builder.emit_assign(mandatory_hold, 1)

        def call_function(function: FunctionReference, invariant: Invariant, check: Expr) -> Expr:
            if KernelEffects.USES_SCRATCH in function.effects:
                first_check = build_binary(ACTION_COUNT, "+", EVENT_COUNT)
                builder.emit(run_support(begin_call, build_binary(first_check, "+", check)))
            return self._build_call(builder, function, invariant)

        def record_result(invariant: Invariant, check: Expr) -> None:
            result = build_index(INVARIANT_RESULTS, check)
            builder.emit_assign(
                result, call_function(self._conditions[invariant], invariant, check)
            )
            builder.emit(build_update(is_safe, "&", result))
            if invariant in self._weights:
                with builder.open_if(result):
                    value = call_function(self._weights[invariant], invariant, check)
                    builder.emit(build_update(weight, "+", value))
            elif self._weights:
                builder.emit(build_update(mandatory_hold, "&", result))

        self._checks.emit_loop(builder, record_result)
        if self._weights:
            builder.emit_assign(GOAL_WEIGHT, build_conditional(mandatory_hold, weight, -1.0))
        builder.emit_assign(IS_SAFE, is_safe)

    def _emit_check(self, builder: FunctionBuilder, invariant: Invariant) -> None:
        if "Goal" not in invariant.marks:
            function = self._conditions[invariant]
            if KernelEffects.USES_SCRATCH in function.effects:
                # `begin_call` would also clear the journal, which the running call still needs.
                builder.emit_assign(HEAP_TOP, CONSTANT_HEAP_SIZE)
            builder.emit_return(self._build_call(builder, function, invariant))
