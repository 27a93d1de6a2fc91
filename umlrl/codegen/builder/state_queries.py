"""Build the entry points that evaluate queries on a state: rewards, failures and probes."""

from umlrl.codegen.builder.conditions import compile_condition
from umlrl.codegen.builder.entry_points import BEGIN_ANONYMOUS_CALL, define_entry_point
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.operators import require_finite
from umlrl.codegen.builder.program import ProgramBuilder
from umlrl.codegen.builder.runtime_checks import compile_checked_real
from umlrl.codegen.builder.streams import Demand, ItemStream, stream_bindings
from umlrl.codegen.builder.values import CompiledValue, make_boolean
from umlrl.codegen.ir.constructors import build_call, build_index
from umlrl.codegen.ir.expressions import FLOAT
from umlrl.codegen.ir.statements import build_return
from umlrl.codegen.symbols import REAL_OUTCOMES, run_support
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model.metamodel import Operation
from umlrl.ir.model.types import BOOLEAN, REAL
from umlrl.runtime.core.support.journal import add_reward


def build_query_entry_points(program: ProgramBuilder) -> None:
    """Add `add_query_rewards`, `has_failure` and `evaluate_probes`, each if it has any query."""
    spec = program.spec
    if spec.reward_queries:
        name, docstring = "add_query_rewards", "The reward from the @Reward queries."
        with define_entry_point(program, name, docstring, module="rewards") as builder:
            builder.emit(BEGIN_ANONYMOUS_CALL)
            for query in spec.reward_queries:
                _emit_reward(builder, query)
    if spec.failure_queries:
        name, docstring = "has_failure", "The failure condition of the @Failure queries."
        with define_entry_point(program, name, docstring, module="rewards") as builder:
            builder.emit(BEGIN_ANONYMOUS_CALL)
            for query in spec.failure_queries:
                _emit_failure_test(builder, query)
            builder.emit_return(False)
    if spec.probes:
        name, docstring = "evaluate_probes", "Write the value of each probe to `real_outcomes`."
        with define_entry_point(program, name, docstring) as builder:
            builder.emit(BEGIN_ANONYMOUS_CALL)
            for index, probe in enumerate(spec.probes):
                if probe.type is BOOLEAN:
                    value = make_boolean(compile_condition(builder, probe))
                else:
                    value = builder.compile_value(probe, REAL).to_nullable()
                builder.emit_assign(
                    build_index(REAL_OUTCOMES, index), build_call("float", FLOAT, value)
                )


def _emit_reward(builder: FunctionBuilder, query: Operation) -> None:
    part = builder.program.define_reward_part(str(query))
    objects, call = _stream_calls(builder, query, "order")

    def emit_addition(_: CompiledValue) -> None:
        reward = compile_checked_real(builder, call, query.location, f"the reward {query}")
        builder.emit(run_support(add_reward, part, require_finite(reward)))

    objects.emit_loop(emit_addition)


def _emit_failure_test(builder: FunctionBuilder, query: Operation) -> None:
    objects, call = _stream_calls(builder, query, "membership")
    objects.emit_loop(
        lambda _: builder.emit_if(compile_condition(builder, call), [build_return(True)])
    )


def _stream_calls(
    builder: FunctionBuilder, query: Operation, demand: Demand
) -> tuple[ItemStream, ocl.Expression]:
    """Stream the objects that have `query`, and return its call on the current one."""
    this = ocl.Variable(query.owner.name, type=query.owner)
    assert query.result is not None
    instances = builder.spec.objects.pools.build_existing_instances(query.owner)
    call = ocl.QueryCall(this, query, (), type=query.result, location=query.location)
    return stream_bindings(builder, instances, [this], demand), call
