"""Build the entry points for what the plant does itself: events, completions, start operations."""

from collections.abc import Sequence
from functools import partial
from itertools import starmap

from umlrl.analysis.behaviors import Behavior, EventOccurrence
from umlrl.analysis.calls import BoundCall
from umlrl.codegen.builder.blocks import PROPAGATE_REJECTION
from umlrl.codegen.builder.conversions import build_append, emit_new_list
from umlrl.codegen.builder.dispatch import IndexDispatch, compile_lookup
from umlrl.codegen.builder.entry_points import BEGIN_ANONYMOUS_CALL, define_entry_point
from umlrl.codegen.builder.features import build_cell
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.program import ProgramBuilder
from umlrl.codegen.builder.statements import INTEGER_SEQUENCE, sample_list_item
from umlrl.codegen.builder.top_level_calls import TopLevelCall
from umlrl.codegen.builder.values import CompiledValue, make_unknown
from umlrl.codegen.ir.constructors import (
    build_and,
    build_binary,
    build_call,
    build_comparison,
    build_not,
    build_offset,
    build_or,
    build_range,
    to_expression,
)
from umlrl.codegen.ir.expressions import BOOL, FALSE, INT, STATE, TRUE, Expr, NameExpr
from umlrl.codegen.ir.statements import ExprStmt, Stmt, build_assign, build_return, build_update
from umlrl.codegen.symbols import ACTION_COUNT, NONE, REJECTION, TICK, call_support, run_support
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.types import INTEGER
from umlrl.runtime.core.support import journal, sampling

_STAGE = NameExpr("stage")
_IS_FORCED = NameExpr("is_forced", BOOL)
_ROLL_BACK = run_support(journal.roll_back, 0)

type _ArgumentRow = tuple[object, ...]


def build_event_entry_points(program: ProgramBuilder) -> None:
    """Add a function for each event and completion, and `run_stage` and `run_tick` to call them."""
    calls = program.spec.events + program.spec.completions
    stages = IndexDispatch(_STAGE, [call.behavior for call in calls])
    names = {
        behavior: _build_stage_function(program, stages, calls, behavior)
        for behavior in stages.indices
    }

    def call_stage(behavior: Behavior, stage: Expr, is_forced: Expr) -> Expr:
        return build_call(names[behavior], INT, STATE, stage, is_forced)

    docstring = "Sample one stage, or fire it if `is_forced`; return a rejection code or 0."
    with define_entry_point(program, "run_stage", docstring, _STAGE, _IS_FORCED) as builder:
        stages.emit_switch(
            builder, lambda kind: builder.emit_return(call_stage(kind, _STAGE, _IS_FORCED)), 0
        )
    docstring = "Sample every stage in order, each in the state that the previous one left."
    with define_entry_point(program, "run_tick", docstring) as builder:
        stages.emit_loop(
            builder, lambda kind, stage: builder.emit(ExprStmt(call_stage(kind, stage, FALSE)))
        )


def build_start_entry_point(program: ProgramBuilder) -> None:
    """Add `run_start_operations` to the program."""
    calls = program.spec.starts
    starts = IndexDispatch(NameExpr("index"), [call.behavior for call in calls])

    def emit_start(builder: FunctionBuilder, behavior: Behavior, _: Expr) -> None:
        builder.emit(BEGIN_ANONYMOUS_CALL)
        call = TopLevelCall(
            builder, behavior, starts.look_up_target(builder, behavior, calls, behavior.cls)
        )
        message = f"the start operation {behavior} fails: {{rejection}}"
        on_rejection = program.build_error(
            behavior.operation.location, message, str(behavior), REJECTION
        )
        if behavior.operation.implicit:
            # Completion events that cannot fire yet stay pending.
            on_rejection = _ROLL_BACK
        if guard := call.build_guard_call():
            builder.emit_checked_calls([guard], [on_rejection])
        call.emit_execution([on_rejection])

    name, docstring = "run_start_operations", "Run the start operations."
    with define_entry_point(program, name, docstring) as builder:
        starts.emit_loop(builder, partial(emit_start, builder))


def _build_stage_function(
    program: ProgramBuilder,
    stages: IndexDispatch[Behavior],
    calls: list[BoundCall],
    behavior: Behavior,
) -> str:
    """Add the function that runs the stages of `behavior`, and return its name."""
    occurrence, name = behavior.occurrence, program.names.allocate(f"{behavior} event")
    docstring = (
        f"Sample the event {behavior}." if occurrence else f"Run {behavior.cls} to completion."
    )
    if behavior.input:
        docstring = f"Sample the input {behavior.input}."
    with define_entry_point(program, name, docstring, _STAGE, _IS_FORCED) as builder:
        element_index = build_offset(ACTION_COUNT, _STAGE) if occurrence else NONE
        builder.emit(run_support(journal.begin_call, element_index))
        this = stages.look_up_target(builder, behavior, calls, behavior.cls)
        timer = None
        if occurrence and occurrence.timer:
            timer = build_cell(builder, program.spec.layout.columns[occurrence.timer], this)
        reset_timer = [build_assign(timer, 0)] if timer else []
        if behavior.chosen_parameters:
            options = {stage: calls[stage].options for stage in stages.indices[behavior]}
            call = _sample_arguments(builder, behavior, this, options, reset_timer)
        else:
            call = TopLevelCall(builder, behavior, this)
            if guard := call.build_guard_call():
                builder.emit_checked_calls([guard], [*reset_timer, PROPAGATE_REJECTION])
        if occurrence:
            _emit_occurrence_test(builder, call, occurrence, timer)
        call.emit_execution([_ROLL_BACK, PROPAGATE_REJECTION])
        builder.emit(*reset_timer)
        if occurrence:
            builder.emit(run_support(journal.log_event, _STAGE))
        builder.emit_return(0)
    return name


def _emit_occurrence_test(
    builder: FunctionBuilder, call: TopLevelCall, occurrence: EventOccurrence, timer: Expr | None
) -> None:
    """Emit a return for where the event does not occur in this tick."""
    is_certain = occurrence.kind == "probability" and occurrence.value.text.strip() in ("1", "1.0")
    if timer:
        elapsed = build_binary(build_offset(timer, 1), "*", TICK)
        # The margin absorbs the rounding error in a delay that is a multiple of the tick.
        delay = build_binary(
            call.marks.compile_occurrence(occurrence), "*", build_binary(1, "-", 1e-12)
        )
        is_early = build_and(build_not(_IS_FORCED), build_comparison(elapsed, "<", delay))
        builder.emit_if(is_early, [build_update(timer, "+", 1), build_return(0)])
    elif not is_certain:
        occurs = call_support(sampling.sample_bernoulli, call.marks.compile_occurrence(occurrence))
        builder.emit_unless(build_or(_IS_FORCED, occurs), build_return(0))


def _sample_arguments(
    builder: FunctionBuilder,
    behavior: Behavior,
    this: CompiledValue,
    options: dict[int, list[_ArgumentRow]],
    on_disabled: Sequence[Stmt],
) -> TopLevelCall:
    """Sample an event's arguments uniformly from those of its stage's `options` that enable it."""
    rows, row_indices = _share_argument_rows(builder, behavior, options)
    option = builder.create_local("option")

    def look_up_argument(position: int, parameter: Variable) -> CompiledValue:
        if not rows:
            return make_unknown(parameter.type, to_expression(0), is_nullable=False)
        values = dict(enumerate(row[position] for row in rows))
        return compile_lookup(builder, option, values, behavior, parameter)

    def look_up_call() -> TopLevelCall:
        arguments = starmap(look_up_argument, enumerate(behavior.chosen_parameters))
        return TopLevelCall(builder, behavior, this, list(arguments))

    enabled = emit_new_list(builder, INTEGER_SEQUENCE, "enabled")
    with builder.open_for(option, row_indices):
        guard = look_up_call().build_guard_call() if behavior.guards else None
        builder.emit_if(
            build_comparison(guard, "==", 0) if guard else TRUE, [build_append(enabled, option)]
        )
    rejection = builder.program.build_rejection(f"no arguments enable {behavior}")
    builder.emit_assign(option, sample_list_item(builder, enabled, [*on_disabled, rejection]))
    return look_up_call()


def _share_argument_rows(
    builder: FunctionBuilder, behavior: Behavior, options: dict[int, list[_ArgumentRow]]
) -> tuple[list[_ArgumentRow], Expr]:
    """Concatenate the distinct `options`; return those rows, and the range of the current stage."""
    offsets: dict[tuple[_ArgumentRow, ...], int] = {}
    rows: list[_ArgumentRow] = []
    for stage_rows in dict.fromkeys(map(tuple, options.values())):
        offsets[stage_rows] = len(rows)
        rows += stage_rows
    starts = {stage: offsets[tuple(stage_rows)] for stage, stage_rows in options.items()}
    stops = {stage: starts[stage] + len(stage_rows) for stage, stage_rows in options.items()}
    start = compile_lookup(
        builder, _STAGE, starts, behavior, Variable("first option", type=INTEGER)
    )
    stop = compile_lookup(builder, _STAGE, stops, behavior, Variable("last option", type=INTEGER))
    return rows, build_range(start, stop)
