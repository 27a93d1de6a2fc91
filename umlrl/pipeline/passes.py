"""The stages of the compiler, and their passes, in the order in which they run.

`run_stages` reads, analyzes and compiles. Each pass takes what it needs as arguments and returns
its result. Only the passes that complete the model and its instance change their input. All report
to one `Diagnostics`, and `raise_errors` marks the points after which passes require valid input.

Passes are imported lazily because `umlrl eval` only reads a model, and would take twice as long.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from umlrl.frontend.readers.loader import read_model
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.values import EvaluationError
from umlrl.ir.diagnostics import Diagnostic, Diagnostics, SourceLocation
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.pipeline.artifacts import Build, ModelSource
from umlrl.pipeline.variants import ORIGINAL_VARIANT, ModelVariant
from umlrl.runtime.storage.memory import pause_garbage_collection
lazy from umlrl.analysis.behaviors import BehaviorTable
lazy from umlrl.analysis.calls import enumerate_arguments, list_behaviors
lazy from umlrl.analysis.checks import list_checks, lower_conditions, read_goal_weights
lazy from umlrl.analysis.constants import ConstantEvaluator
lazy from umlrl.analysis.dependencies import CallGraph
lazy from umlrl.analysis.footprints import FootprintAnalyzer, find_affected_checks
lazy from umlrl.analysis.goals import add_goals
lazy from umlrl.analysis.inference.arguments import infer_choices
lazy from umlrl.analysis.inference.omissions import apply_omissions
lazy from umlrl.analysis.inference.pool_sizes import assume_pool_sizes
lazy from umlrl.analysis.inference.reconfigurable import assume_reconfigurable
lazy from umlrl.analysis.inference.samples import ValueSampler
lazy from umlrl.analysis.inference.sensors import assume_sensors
lazy from umlrl.analysis.inference.undefined import assume_undefined_values
lazy from umlrl.analysis.inference.value_sets import assume_value_sets
lazy from umlrl.analysis.inventory import RoutineInventory
lazy from umlrl.analysis.lint import (
    check_confirmations,
    check_counters,
    check_hidden_roles,
    check_query_postconditions,
    check_undefined_constants,
)
lazy from umlrl.analysis.marks import list_marked_queries
lazy from umlrl.analysis.objects import ObjectTable
lazy from umlrl.analysis.pools import ObjectPools
lazy from umlrl.analysis.schedule import collect_calls, select_start_calls
lazy from umlrl.analysis.spec import MdpSpec
lazy from umlrl.analysis.task import (
    complete_task,
    has_reward,
    is_instance_triggered,
    read_task_settings,
)
lazy from umlrl.analysis.validation import (
    check_behaviors,
    check_collection_tails,
    check_initial_values,
    check_marked_features,
    check_sampled_attributes,
    check_task,
)
lazy from umlrl.analysis.variables import VariableAllocator
lazy from umlrl.codegen.compilation import compile_spec
lazy from umlrl.ensembles.declarations import instantiate_ensembles, read_ensembles
lazy from umlrl.ensembles.estimate_codegen import build_estimate_reader
lazy from umlrl.ensembles.estimate_layout import bind_estimates
lazy from umlrl.ensembles.estimates import lower_estimates, read_estimates
lazy from umlrl.ensembles.formation import lower_formation
lazy from umlrl.ensembles.integration import attach_estimates, extend_spec
lazy from umlrl.ensembles.memberships import (
    check_ensemble_writes,
    find_member_candidates,
    get_formation_writes,
)
lazy from umlrl.pipeline.default_task import compile_with_usable_task
lazy from umlrl.runtime.core.metadata import MdpMetadata, Task


def run_stages(
    source: ModelSource, variant: ModelVariant, omissions: Mapping[str, Diagnostic]
) -> Build:
    """Read, analyze and compile `source`. Errors are collected in the result instead of raised.

    Args:
        source: The files and options.
        variant: Assumptions about the instance and the actions.
        omissions: The operations to leave out, by qualified name, each with the error it caused.
    """
    build = load_model(source, variant)
    diagnostics = build.diagnostics
    if not build.instance or diagnostics.errors:
        return build
    with catch_compile_errors(SourceLocation(str(source.model)), diagnostics):
        graph = build.instance.graph
        add_goals(graph, source.reach, source.avoid, diagnostics)
        diagnostics.raise_errors()
        apply_omissions(graph.model, omissions, diagnostics)
        spec = analyze(graph, diagnostics, variant.is_reconfigurable)
        compile_ = partial(compile_spec, estimate_builder=build_estimate_reader)
        build.compilation = compile_with_usable_task(spec, compile_, diagnostics)
        build.compilation.metadata.collections = spec.collection_kinds
        _record_provenance(build, build.compilation.metadata)
        check_confirmations(graph.model, diagnostics)
        if source.loads_estimates and spec.estimated_queries and source.estimates_path.exists():
            attach_estimates(build.compilation, source.estimates_path, diagnostics)
    return build


def load_model(source: ModelSource, variant: ModelVariant = ORIGINAL_VARIANT) -> Build:
    """Run only the first stage: read and type-check a model, and create its instance."""
    diagnostics = Diagnostics()
    model = read_model(
        source.model,
        diagnostics,
        source.ocl,
        source.instance,
        use_marks_file=source.reads_marks_file,
    )
    if not model or diagnostics.errors:
        return Build(source, diagnostics, model)
    variant.assume_instance(model, diagnostics)
    return Build(source, diagnostics, model, source.load_instance(model, diagnostics))


def analyze(
    graph: ObjectGraph, diagnostics: Diagnostics, is_reconfigurable: bool = False
) -> MdpSpec:
    """Derive the MDP of an instance.

    Args:
        graph: The instance. Assumed marks, objects and values are added to it and to its model.
        diagnostics: Receives errors, warnings and assumptions.
        is_reconfigurable: Let the agent set all attributes and links, if no operation writes any.

    Raises:
        InvalidModel: With all errors up to the first step that has any.
    """
    # 1. Complete the model and its instance.
    model, ensembles = graph.model, read_ensembles(graph, diagnostics)
    added_objects = instantiate_ensembles(ensembles, graph)
    inventory = RoutineInventory(graph)
    assume_pool_sizes(inventory, diagnostics)
    objects = ObjectTable(graph, ObjectPools(graph, diagnostics))
    sampler = ValueSampler(inventory, objects)
    if is_reconfigurable and inventory.is_static:
        assume_reconfigurable(sampler, diagnostics)
    value_sets = assume_value_sets(sampler, diagnostics)
    assume_sensors(sampler, diagnostics)
    assume_undefined_values(sampler, diagnostics)
    objects.pools.encodings.encode_attributes(objects.all, value_sets, diagnostics)
    diagnostics.raise_errors()

    # 2. Lower operations, state machines and invariants, and bind them to objects.
    formation = lower_formation(ensembles, objects)
    estimates = read_estimates(objects, diagnostics)
    behavior_table = BehaviorTable(objects, formation.procedures, ensembles.flags, diagnostics)
    call_graph = CallGraph(behavior_table, lower_estimates(estimates))
    checks = list_checks(objects)
    conditions = lower_conditions(checks, objects.pools)
    check_marked_features(objects, diagnostics)
    check_hidden_roles(model, diagnostics)
    check_query_postconditions(sampler, diagnostics)
    calls, completions = collect_calls(
        behavior_table, call_graph, bool(ensembles.types), diagnostics
    )
    behaviors = list_behaviors(calls + completions)
    check_behaviors(behaviors, call_graph, diagnostics)
    check_collection_tails(behaviors, call_graph, diagnostics)
    check_ensemble_writes(behaviors, ensembles, call_graph, diagnostics)
    behaviors += list_behaviors(formation.events)

    # 3. Treat what no behavior writes as constant, and evaluate the marks that need constants.
    written = {f for behavior in behaviors for f in call_graph.get_writes(behavior.effect)}
    call_graph = call_graph.with_written_features(written)
    constants = ConstantEvaluator(call_graph)
    check_initial_values(call_graph, diagnostics)
    check_undefined_constants(conditions.values(), behaviors, call_graph, diagnostics)
    check_counters(behaviors, call_graph, diagnostics)
    settings = read_task_settings(constants, diagnostics)
    choices = infer_choices(calls, sampler, constants, diagnostics)
    actions, events = enumerate_arguments(calls, choices, constants, diagnostics)
    starts = select_start_calls(calls, graph)
    diagnostics.raise_errors()

    # 4. Find what each call can write, object by object, and allocate the state for that.
    footprints = FootprintAnalyzer(objects, call_graph, constants)
    writes = {
        call: footprints.find_writes(call.behavior, call.target, call.arguments)
        for call in actions + events + completions + starts
    }
    members = find_member_candidates(ensembles, objects, footprints)
    writes |= dict.fromkeys(formation.events, get_formation_writes(ensembles, objects, members))
    events = formation.events + events
    tick, horizon = settings.get("tick", Task.tick), settings.get("horizon", Task.horizon)
    allocator = VariableAllocator(constants, sampler, diagnostics)
    finite_horizon = horizon if settings.get("objective") == "horizon" else None
    state = allocator.allocate_state(
        written, writes, events, tick, ensembles.flags, members, finite_horizon
    )
    bound_estimates = bind_estimates(estimates, horizon, constants, state.layout, diagnostics)
    pool_conditions = behavior_table.lifecycle.build_conditions(state.layout)
    check_sampled_attributes(behaviors, state.layout, call_graph, diagnostics)
    diagnostics.raise_errors()

    # 5. Choose the defaults of the task, and assemble the result.
    is_rewarded = has_reward(model, behaviors)
    is_triggered = is_instance_triggered(checks, conditions, constants)
    action_writes = [writes[action] for action in actions]
    spec = MdpSpec(
        model=model,
        objects=objects,
        call_graph=call_graph,
        constants=constants,
        task=complete_task(settings, model, is_rewarded, is_triggered, events, starts),
        layout=state.layout,
        variables=state.variables,
        parameters=state.parameters,
        observed=state.appended_variables,
        mutable_slot_count=state.mutable_slot_count,
        actions=actions,
        events=events,
        completions=completions,
        starts=starts,
        checks=checks,
        conditions=conditions,
        goal_weights=read_goal_weights(objects, diagnostics),
        affected_checks=find_affected_checks(action_writes, checks, conditions, footprints),
        pool_conditions=pool_conditions,
        reward_queries=list_marked_queries(model, "Reward"),
        failure_queries=list_marked_queries(model, "Failure"),
    )
    check_task(spec, settings, is_rewarded, diagnostics)
    diagnostics.raise_errors()
    return extend_spec(spec, ensembles, added_objects, bound_estimates)


@contextmanager
def catch_compile_errors(location: SourceLocation, diagnostics: Diagnostics) -> Iterator[None]:
    """Run passes with a raised recursion limit, and report an error that ends them.

    `location` is used for an error that has no source location of its own.
    """
    try:
        with diagnostics.catch_errors(), raise_recursion_limit(), pause_garbage_collection():
            yield
    except EvaluationError as error:
        location = error.location if error.location.file else location
        diagnostics.add_error(location, error.reason, error.context)
    except RecursionError:
        diagnostics.add_error(location, "calls are nested too deeply to compile")


def _record_provenance(build: Build, metadata: MdpMetadata) -> None:
    # Only file names are stored, so that a package has the same bytes in any directory.
    records = build.assumption_records
    metadata.assumptions = [replace(record, file=Path(record.file).name) for record in records]
    metadata.reach, metadata.avoid = list(build.source.reach), list(build.source.avoid)
