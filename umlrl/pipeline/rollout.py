"""Short random rollouts in CPython, which find the errors that appear only when a model runs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace
from typing import Any

from umlrl.analysis.rates import RateEvent, list_rate_events, report_rate_errors
from umlrl.analysis.spec import MdpSpec
from umlrl.codegen.compilation import Compilation, compile_spec
from umlrl.codegen.packaging.loader import import_plant
from umlrl.ir.diagnostics import Diagnostics, SourceLocation
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.core.state import EPISODE_RUNNING, State
from umlrl.runtime.core.stepper import (
    COMMAND_ADVANCE,
    COMMAND_EVALUATE_STATE,
    COMMAND_FINISH_STEP,
    COMMAND_START,
    COMMAND_STEP,
    PHASE_CLEAR,
    call_interpreted,
    run_command,
)
from umlrl.runtime.core.support.sampling import sample_index
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.storage.errors import ModelError
lazy from umlrl.runtime.core.start_distribution import NoStartStateError, StartDistribution
lazy from umlrl.runtime.state_space.start_builder import INTERPRETED_TRIES, find_triggered_state

_WORK_BUDGET = 60_000
"""The actions, events and checks to evaluate. It is not a timeout, so results are reproducible."""
_TRIES_PER_ACTION = 50
"""An action that samples an attribute may sample its current value."""
_MAX_RATE_STEPS = 500


def run_validation_rollout(
    plant: Plant, compilation: Compilation, diagnostics: Diagnostics
) -> None:
    """Take random valid actions, and report the first runtime error or a missing start state.

    It also runs `check_event_rates`.

    Args:
        plant: The plant of `compilation`, with any parameter values.
        compilation: Provides the source locations of errors.
        diagnostics: Receives the error.
    """
    check_event_rates(plant, compilation.spec, diagnostics)
    state, start_count = plant.create_state(), None
    try:
        start_count = call_interpreted(lambda state: sum(_roll_out(state, plant)), state)
        if not start_count:
            _ = plant.start_distribution  # The last resort, since it may run Numba.
    except ModelError as error:
        location = compilation.spec.model.location
        if start_count is None:
            location = _locate_error(state, compilation)
        message, _, context = str(error).partition("\n")
        hint = "\n".join(line.strip() for line in context.splitlines())
        diagnostics.add_error(location, message.removeprefix(f"{location.short_form}: "), hint)


def check_event_rates(plant: Plant, spec: MdpSpec, diagnostics: Diagnostics) -> None:
    """Warn of each event whose rate is too high for the tick.

    Args:
        plant: The plant of `spec`, with any parameter values.
        spec: Provides the events. A rate that depends on the state is measured in a rollout.
        diagnostics: Receives the warnings.
    """
    max_rates, variable_events, call_graph = {}, [], spec.call_graph
    for event in list_rate_events(spec):
        reads = call_graph.get_reads(event.rate.expression) & call_graph.mutable_features
        # The instance has the default of each parameter.
        if any(plant.parameters or "Parameter" not in feature.marks for feature in reads):
            variable_events.append(event)
        else:
            max_rates[event] = event.evaluate_max_rate(spec.constants)
    if variable_events:
        max_rates |= _measure_rates(plant, spec, variable_events)
    report_rate_errors(max_rates, spec.task.tick, diagnostics)


def _measure_rates(plant: Plant, spec: MdpSpec, events: list[RateEvent]) -> dict[RateEvent, float]:
    """Return the highest rate that each of `events` has while it is enabled, in a rollout."""
    max_rates = dict.fromkeys(events, 0.0)
    first_stages = {event.first_stage for event in events}

    def run_tick(state: State) -> None:
        # An action or an earlier event may enable an event that fires within the same tick.
        for stage in range(plant.metadata.stage_count):
            if stage in first_stages:
                steps.evaluate_probes(state)
                for event, rate in zip(events, state.real_outcomes, strict=False):
                    max_rates[event] = max(max_rates[event], rate)  # This ignores NaN.
            steps.run_stage(state, stage, False)

    # A runtime error ends the measurement. Whatever runs the model next reports it.
    with suppress(ModelError):
        spec = replace(spec, probes=[event.build_probe() for event in events])
        probe_plant = import_plant(compile_spec(spec, Diagnostics()))
        state = probe_plant.with_parameters(plant.parameters).create_state()
        steps: Any = SimpleNamespace(vars(state.steps), run_tick=run_tick)
        state.steps, state.estimate_trees = steps, plant.estimate_trees
        call_interpreted(lambda state: sum(islice(_roll_out(state, plant), _MAX_RATE_STEPS)), state)
    return max_rates


def has_start_state(plant: Plant, exhaustive: bool) -> bool:
    """Return whether a rollout finds a start state or, if `exhaustive`, whether `reset` would.

    A runtime error counts as true, and is left for `run_validation_rollout` to report.
    """

    def find_start(state: State) -> bool:
        results = _roll_out(state, plant)
        return next(results) if plant.metadata.task.start == "random" else any(results)

    try:
        is_found = call_interpreted(find_start, plant.create_state())
        return is_found or (exhaustive and plant.start_distribution is not None)
    except ModelError as error:
        return not isinstance(error, NoStartStateError)


def can_leave_instance(plant: Plant) -> bool:
    """Return whether some step from the instance changes the state, before any runtime error."""

    def try_actions(state: State) -> bool:
        _start_episode(state)
        variables = state.ints[: plant.metadata.variable_slot_count]
        start = variables.tobytes()
        for action in _list_valid_actions(state) * _TRIES_PER_ACTION:
            run_command(state, COMMAND_ADVANCE, action)
            if variables.tobytes() != start:
                return True
        return False

    with suppress(ModelError):
        return call_interpreted(try_actions, plant.create_state())
    return False


def _roll_out(state: State, plant: Plant) -> Iterator[bool]:
    """Before each step, yield whether `reset` could have returned the current state."""
    metadata, task = plant.metadata, plant.metadata.task
    instance = memoryview(state.ints[: metadata.variable_slot_count].tobytes()).cast("q")
    step_cost = 10 + len(metadata.actions) + metadata.stage_count + len(metadata.checks)
    if is_random := task.start == "random":
        vars(state).update(StartDistribution.from_random_values(metadata).state_fields)
    needs_reset = True
    for step in range(1, max(3, _WORK_BUDGET // step_cost) + 1):
        if needs_reset and is_random:
            # If random starts are too rare to find in CPython, the instance is used instead.
            is_random = find_triggered_state(state, 0, 0, INTERPRETED_TRIES) > 0
        if needs_reset and not is_random:
            state.ints[: metadata.variable_slot_count] = instance
            _start_episode(state)
        is_triggered = task.start == "triggered" and not state.is_safe
        yield is_random or task.start == "instance" or is_triggered
        if actions := _list_valid_actions(state):
            status = run_command(state, COMMAND_STEP, actions[sample_index(state, len(actions))])
        else:
            status = run_command(state, PHASE_CLEAR | COMMAND_FINISH_STEP, 0)
        # A plant continues after it has become safe, but not after it has failed.
        has_failed = status != EPISODE_RUNNING and not (state.is_safe and task.until == "safe")
        needs_reset = has_failed or step % task.horizon == 0


def _start_episode(state: State) -> None:
    run_command(state, COMMAND_START, 0)
    run_command(state, COMMAND_EVALUATE_STATE, 0)


def _list_valid_actions(state: State) -> list[int]:
    return [action for action, is_valid in enumerate(state.mask) if is_valid]


def _locate_error(state: State, compilation: Compilation) -> SourceLocation:
    """Return the location of the runtime error or, if it has none, of the current element."""
    if state.error_code > 0 and (location := compilation.get_error_location(state.error_code)).file:
        return location
    spec, index = compilation.spec, state.element_index
    return spec.model.location if index == NONE else spec.locations[index]
