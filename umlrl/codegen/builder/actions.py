"""Build the entry points that execute an action, explain its rejection, and fill the mask."""

from functools import partial

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.definedness import compute_weakest_precondition
from umlrl.codegen.builder.blocks import PROPAGATE_REJECTION
from umlrl.codegen.builder.dispatch import IndexDispatch
from umlrl.codegen.builder.entry_points import define_entry_point
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.program import ProgramBuilder
from umlrl.codegen.builder.top_level_calls import TopLevelCall
from umlrl.codegen.ir.constructors import (
    build_and,
    build_call,
    build_comparison,
    build_index,
    build_or,
)
from umlrl.codegen.ir.expressions import BOOL, INT, STATE, Expr, NameExpr
from umlrl.codegen.ir.functions import KernelEffects
from umlrl.codegen.ir.statements import build_update
from umlrl.codegen.symbols import MASK, VALID_ACTION_COUNT, run_support
from umlrl.ir.model.expressions import Expression
from umlrl.runtime.core.support.journal import begin_call

_ACTION = NameExpr("action")
_ADDS_REWARD = NameExpr("adds_reward", BOOL)


class ActionCompiler:
    """Build the entry points for actions, and record how the validity of each one is decided."""

    def __init__(self, program: ProgramBuilder) -> None:
        self._program, self._spec = program, program.spec
        behaviors = [action.behavior for action in program.spec.actions]
        self._dispatch = IndexDispatch(_ACTION, behaviors, int(program.spec.task.idle))
        self.trial_behaviors: set[Behavior] = set()
        """The behaviors that may be invalid although their guards hold."""
        self.preconditions: dict[Behavior, Expression] = {}
        """For some of those, a condition that replaces the trial execution in the mask."""
        self.has_random_trials = False
        """Whether a trial execution may sample, so that its outcomes must be enumerated."""

    def build_entry_points(self) -> None:
        """Add `perform_action`, `get_rejection_code` and `fill_mask` to the program."""
        program, dispatch, has_idle = self._program, self._dispatch, self._spec.task.idle
        docstring = "Execute an action whose guard holds; return a rejection code or 0."
        with define_entry_point(
            program, "perform_action", docstring, _ACTION, _ADDS_REWARD
        ) as builder:
            dispatch.emit_switch(builder, partial(self._emit_execution, builder), 0)
        docstring = "Return the rejection code of an action in the last evaluated state, or 0."
        with define_entry_point(program, "get_rejection_code", docstring, _ACTION) as builder:
            dispatch.emit_switch(builder, partial(self._emit_rejection_code, builder), 0)
        docstring = "Record which actions are valid."
        with define_entry_point(program, "fill_mask", docstring) as builder:
            valid_count = builder.create_local("valid count")
            if has_idle:
                builder.emit_assign(build_index(MASK, 0), 1)
            builder.emit_assign(valid_count, int(has_idle))
            dispatch.emit_loop(builder, partial(self._emit_mask_entry, builder, valid_count))
            builder.emit_assign(VALID_ACTION_COUNT, valid_count)

    def _look_up_call(self, builder: FunctionBuilder, behavior: Behavior) -> TopLevelCall:
        actions, dispatch = self._spec.actions, self._dispatch

        def get_argument(position: int, row: int) -> object:
            return actions[row].arguments[position]

        this = dispatch.look_up_target(builder, behavior, actions, behavior.cls)
        arguments = [
            dispatch.look_up_value(builder, behavior, partial(get_argument, position), parameter)
            for position, parameter in enumerate(behavior.chosen_parameters)
        ]
        return TopLevelCall(builder, behavior, this, arguments)

    def _emit_execution(self, builder: FunctionBuilder, behavior: Behavior) -> None:
        spec, dispatch = self._spec, self._dispatch
        call = self._look_up_call(builder, behavior)
        # The guard is not called here. Building it now prints it before the effect.
        call.build_guard_call()
        effects = call.emit_execution([PROPAGATE_REJECTION], _ADDS_REWARD)
        builder.emit_return(0)
        rows = (index - dispatch.first_index for index in dispatch.indices[behavior])
        affects_checks = any(spec.affected_checks[row] for row in rows)
        may_fail = affects_checks or effects & (KernelEffects.REJECTS | KernelEffects.BLOCKS)
        if behavior.has_unbounded_draw or not may_fail:
            return
        self.trial_behaviors.add(behavior)
        self.has_random_trials |= KernelEffects.SAMPLES in effects
        self._program.journaled_features.update(spec.call_graph.get_writes(behavior.effect))
        if affects_checks or KernelEffects.BLOCKS in effects:
            return
        if condition := compute_weakest_precondition(behavior, spec.objects, spec.call_graph):
            self.preconditions[behavior] = condition

    def _emit_rejection_code(self, builder: FunctionBuilder, behavior: Behavior) -> None:
        calls = []
        if behavior.guards:
            call = self._look_up_call(builder, behavior)
            calls.append(call.build_guard_call())
            _emit_begin_call(builder, call, _ACTION)
        if behavior in self.trial_behaviors:
            calls.append(build_call("try_action", INT, STATE, _ACTION))
        if calls:
            builder.emit_return(build_or(*filter(None, calls)))

    def _emit_mask_entry(
        self, builder: FunctionBuilder, valid_count: NameExpr, behavior: Behavior, action: Expr
    ) -> None:
        tests, precondition = [], self.preconditions.get(behavior)
        if behavior.guards or precondition:
            call = self._look_up_call(builder, behavior)
            if guard := call.build_guard_call():
                tests.append(build_comparison(guard, "==", 0))
            if precondition:
                tests.append(call.build_precondition_call(precondition))
            _emit_begin_call(builder, call, action)
        if behavior in self.trial_behaviors and not precondition:
            tests.append(build_comparison(build_call("try_action", INT, STATE, action), "==", 0))
        entry = build_index(MASK, action)
        builder.emit_assign(entry, build_and(*tests) if tests else 1)
        builder.emit(build_update(valid_count, "+", entry))


def _emit_begin_call(builder: FunctionBuilder, call: TopLevelCall, action: Expr) -> None:
    if KernelEffects.USES_SCRATCH in call.test_effects:
        builder.emit(run_support(begin_call, action))
