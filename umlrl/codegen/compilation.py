"""Compile a specification: build its kernel IR, run the passes, and assemble its metadata."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.spec import MdpSpec
from umlrl.codegen.builder import multiplicities
from umlrl.codegen.builder.actions import ActionCompiler
from umlrl.codegen.builder.entry_points import define_entry_point
from umlrl.codegen.builder.events import build_event_entry_points, build_start_entry_point
from umlrl.codegen.builder.function import FunctionBuilder
from umlrl.codegen.builder.invariants import InvariantCompiler
from umlrl.codegen.builder.program import FixpointState, ProgramBuilder, format_error
from umlrl.codegen.builder.state_queries import build_query_entry_points
from umlrl.codegen.builder.writes import emit_definedness_check
from umlrl.codegen.emitter import format_body
from umlrl.codegen.ir.expressions import NameExpr
from umlrl.codegen.ir.functions import KernelProgram
from umlrl.codegen.model_hash import compute_model_hash
from umlrl.codegen.passes.manager import run_program_passes
from umlrl.codegen.symbols import IS_TRAINING
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.runtime.core.metadata import MdpMetadata

type EstimateBuilder = Callable[[FunctionBuilder], None]


@dataclass
class Compilation:
    """The result of compiling a specification, which the templates print."""

    spec: MdpSpec
    kernel: KernelProgram
    metadata: MdpMetadata
    program: ProgramBuilder
    """The symbol tables, which map between the model's elements and the generated names."""
    actions: ActionCompiler
    affected_checks: NameExpr | None
    """The table of the checks that each action can violate, or None if no action can."""
    estimates_json: str = ""
    """The content of the file of trained estimates that goes with the model."""

    @property
    def has_unbounded_draws(self) -> bool:
        """Whether the mask cannot enumerate the outcomes of some action."""
        return any(action.behavior.has_unbounded_draw for action in self.spec.actions)

    def get_effect_function_names(self, behavior: Behavior) -> set[str]:
        """Return the names of the generated functions that execute the effect of `behavior`."""
        functions = self.program.specializations.get((behavior, "effect"), {})
        return {function.name for function in functions.values()}

    def get_error_location(self, error_code: int) -> SourceLocation:
        """Return the location in the model of the runtime error with a positive `error_code`."""
        return self.program.errors.entries[error_code].location

    def format_function(self, name: str) -> str:
        """Return the Python source of the body of the generated function `name`."""
        functions = {function.name: function for function in self.kernel.functions}
        return format_body(functions[name])


def compile_spec(
    spec: MdpSpec, diagnostics: Diagnostics, estimate_builder: EstimateBuilder | None = None
) -> Compilation:
    """Compile `spec` to kernel IR and metadata.

    Args:
        spec: The result of analysis.
        diagnostics: Receives an error for everything that cannot be compiled.
        estimate_builder: Emits the body of `read_estimates`, which is otherwise empty.

    Raises:
        InvalidModel: If `diagnostics` has any error.
    """

    fixpoint = FixpointState()
    while True:
        program = ProgramBuilder(spec, fixpoint, diagnostics)
        actions = _build_functions(program, estimate_builder)
        affected_checks = _define_affected_checks(program)
        strings, nulled_features = list(program.constants.strings), program.nulled_features
        is_stable = strings == sorted(strings) and nulled_features <= fixpoint.nulled_features
        if is_stable or diagnostics.errors:
            break
        nulled_features |= fixpoint.nulled_features
        fixpoint = replace(
            fixpoint, strings=sorted(strings), nulled_features=frozenset(nulled_features)
        )
    kernel = run_program_passes(
        program.build_program(),
        program.journaled_features,
        [affected_checks] if affected_checks else [],
        diagnostics,
    )
    diagnostics.raise_errors()
    return Compilation(
        spec, kernel, _build_metadata(program, kernel), program, actions, affected_checks
    )


def _build_functions(
    program: ProgramBuilder, estimate_builder: EstimateBuilder | None
) -> ActionCompiler:
    InvariantCompiler(program).build_entry_points()
    actions = ActionCompiler(program)
    actions.build_entry_points()
    build_event_entry_points(program)
    build_start_entry_point(program)
    build_query_entry_points(program)
    name = "read_estimates"
    docstring = "Evaluate the observed estimates, or else a training example."
    with define_entry_point(program, name, docstring, IS_TRAINING) as builder:
        if estimate_builder:
            estimate_builder(builder)
    # The functions above have recorded which effect checks they call.
    if program.nulled_features:
        docstring = "Return the rejection code for an attribute that the call left undefined, or 0."
        with define_entry_point(program, "check_definedness", docstring) as builder:
            emit_definedness_check(builder)
    if multiplicities.needs_multiplicity_check(program.spec, program.spec.layout.columns):
        docstring = "Return the rejection code for a multiplicity that the call violates, or 0."
        with define_entry_point(program, "check_multiplicities", docstring) as builder:
            multiplicities.emit_multiplicity_check(builder)
    docstring = "Return whether links and nested states that were set from outside are valid."
    with define_entry_point(program, "has_valid_links", docstring) as builder:
        multiplicities.emit_state_validation(builder)
    return actions


def _define_affected_checks(program: ProgramBuilder) -> NameExpr | None:
    spec, constants = program.spec, program.constants
    if not any(spec.affected_checks):
        return None
    rows = [list[int]()] * spec.task.idle + spec.affected_checks
    name, comment = "affected checks", "The checks that each action can violate"
    return constants.define_table(name, name, list(map(constants.add_list, rows)), comment)


def _build_metadata(program: ProgramBuilder, kernel: KernelProgram) -> MdpMetadata:
    spec = program.spec
    continuous_draws = (
        f"{behavior} draws `{name}` from {draw.source.text}"
        for behavior in spec.behaviors
        for name, draw in behavior.draws.items()
        if draw.is_continuous
    )
    checks_by_unbounded_action = {
        index + spec.task.idle: checks
        for index, checks in enumerate(spec.affected_checks)
        if checks and spec.actions[index].behavior.has_unbounded_draw
    }
    return MdpMetadata(
        name=spec.model.name,
        task=spec.task,
        variables=spec.variables,
        parameters=spec.parameters,
        slots=spec.layout.slots,
        variable_slot_count=spec.mutable_slot_count,
        actions=spec.action_names,
        events=[event.name for event in spec.events],
        stage_count=len(spec.events) + len(spec.completions),
        checks=[check.name for check in spec.checks],
        reward_parts=program.reward_parts.entries,
        rejection_messages=program.rejections.entries,
        error_messages=list(map(format_error, program.errors.entries)),
        has_start_operations=bool(spec.starts),
        enumeration_obstacle=next(continuous_draws, ""),
        spare_slots=spec.layout.spare_slots,
        tables={
            constant.symbol.name: constant.value
            for constant in kernel.constants
            if isinstance(constant.value, list)
        },
        heap=program.constants.heap,
        estimates=list(spec.estimated_queries),
        observed=spec.observed,
        links=spec.neighbors,
        source_locations=list(map(cache(lambda location: location.short_form), spec.locations)),
        outputs=program.outputs.entries,
        unbounded_actions=list(checks_by_unbounded_action),
        exposed_checks=sorted({*checks for checks in checks_by_unbounded_action.values()}),
        has_soft_goals=bool(spec.goal_weights),
        model_hash=compute_model_hash(spec),
    )
