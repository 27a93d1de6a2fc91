"""Build `read_estimates`, which evaluates estimates for the observation and for training."""

from umlrl.analysis.tree_builders import build_constant_set
from umlrl.codegen.builder.conditions import compile_condition
from umlrl.codegen.builder.conversions import bind_variable
from umlrl.codegen.builder.entry_points import BEGIN_ANONYMOUS_CALL
from umlrl.codegen.builder.features import build_cell
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.intrinsics import compile_as_float
from umlrl.codegen.builder.streams import ItemStream, stream_bindings
from umlrl.codegen.builder.values import CompiledValue
from umlrl.codegen.ir.constructors import Operand, build_call, build_index, build_offset
from umlrl.codegen.ir.expressions import NameExpr
from umlrl.codegen.ir.statements import build_update
from umlrl.codegen.symbols import IS_TRAINING, REAL_OUTCOMES, call_support
from umlrl.ensembles.estimate_layout import BoundEstimate, get_bound_estimates
from umlrl.ir.lowering.expression_builders import build_and
from umlrl.ir.model import expressions as ocl
from umlrl.runtime.core.support.lists import get_items


def build_estimate_reader(builder: FunctionBuilder) -> None:
    """Emit the body of `read_estimates`. This is the `estimate_builder` of `compile_spec`."""
    estimates = [estimate for estimate in get_bound_estimates(builder.spec) if estimate.subjects]
    if not estimates:
        return
    with builder.capture_block() as observation_block:
        for estimate in estimates:
            _emit_observation(builder, estimate)
    with builder.capture_block() as training_block:
        row = builder.create_local("row")
        builder.emit_assign(row, 0)
        for estimate in estimates:
            _emit_examples(builder, estimate, row)
    builder.emit_if(IS_TRAINING, training_block, observation_block)


def _stream_subjects(
    builder: FunctionBuilder, bound: BoundEstimate
) -> tuple[ItemStream, ocl.Variable]:
    cls = bound.declaration.query.owner
    this = ocl.Variable("self", type=cls)
    subjects = build_constant_set(list(bound.subjects), cls)
    return stream_bindings(builder, subjects, [this], "order"), this


def _emit_observation(builder: FunctionBuilder, bound: BoundEstimate) -> None:
    """Emit the write of each subject's prediction to its observed slot, clipped to the domain."""
    if (column := bound.column) is None:
        return
    query, domain, pools = (
        bound.declaration.query,
        bound.metadata.result,
        builder.spec.objects.pools,
    )
    subjects, this = _stream_subjects(builder, bound)
    call = ocl.QueryCall(this, query, (), type=column.type, location=query.location)

    def emit_prediction(subject: CompiledValue) -> None:
        cell = build_cell(builder, column, subject)
        builder.emit(BEGIN_ANONYMOUS_CALL)
        if pools.flags:
            builder.emit_assign(cell, 0)
        with builder.open_if(compile_condition(builder, pools.build_exists_test(this))):
            value = builder.evaluate_once(builder.compile_value(call))
            if value.may_be_undefined:
                message = f"the estimate {query} is undefined, and so can't be observed"
                error = builder.program.build_error(query.location, message, str(query))
                builder.emit_if(value.build_undefined_test(), [error])
            word = value.expression
            if domain.high and domain.low is not None:
                word = build_call("max", cell.type, word, domain.low)
                word = build_call("min", cell.type, word, domain.high)
            builder.emit_assign(cell, word)

    subjects.emit_loop(emit_prediction)


def _emit_examples(builder: FunctionBuilder, bound: BoundEstimate, row: NameExpr) -> None:
    """Emit a row for each subject: whether the guard holds, the target, and if so the inputs."""
    estimate, pools = bound.declaration, builder.spec.objects.pools
    subjects, this = _stream_subjects(builder, bound)
    member, target = estimate.member, estimate.target
    exists = build_and([pools.build_exists_test(this), pools.build_exists_test(member or this)])
    if pools.flags:
        target = ocl.If(exists, target, ocl.Constant(None, type=target.type), type=target.type)

    def write_column(column: int, value: Operand) -> None:
        builder.emit_assign(build_index(REAL_OUTCOMES, build_offset(row, column)), value)

    def emit_row(_: CompiledValue) -> None:
        builder.emit(BEGIN_ANONYMOUS_CALL)
        write_column(0, 0.0)
        write_column(1, compile_as_float(builder, target).to_nullable())
        with builder.open_if(compile_condition(builder, build_and([exists, estimate.guard]))):
            write_column(0, 1.0)
            for column, node in enumerate(estimate.inputs, 2):
                write_column(column, compile_as_float(builder, node).to_nullable())
        builder.emit(build_update(row, "+", 2 + len(estimate.inputs)))

    def emit_member_rows(subject: CompiledValue) -> None:
        assert member is not None
        label = f"{estimate.query} members"
        handle = builder.constants.look_up_objects(bound.subjects, subject, label)
        members = call_support(get_items, handle)
        with (
            builder.open_for(builder.create_local(member.name), members) as item,
            bind_variable(builder, member, CompiledValue(item, member.type)),
        ):
            emit_row(subject)

    subjects.emit_loop(emit_member_rows if member else emit_row)
