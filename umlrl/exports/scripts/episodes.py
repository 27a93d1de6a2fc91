"""Write episodes as SOIL scripts: a simulated trace, or a policy's calls from the instance."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from umlrl.exports.interventions import Interventions
from umlrl.exports.rendering import build_heading_lines
from umlrl.exports.scripts.builder import SoilScriptBuilder
from umlrl.exports.scripts.recorder import CallRecorder, RecordedCall, VariableValues
from umlrl.pipeline.artifacts import Build
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.core.state import (
    EPISODE_FAILURE,
    EPISODE_RUNNING,
    EPISODE_SUCCESS,
    draw_rng_state,
)
from umlrl.runtime.core.stepper import COMMAND_EVALUATE_STEP
from umlrl.runtime.core.support.sampling import advance_enumeration, begin_enumeration
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.decisions.table import DecisionTable
from umlrl.runtime.envs.trace import SupportsAction, Trace
from umlrl.runtime.state_space.state_table import find_row, pack_state
from umlrl.runtime.storage.errors import ModelError

MAX_SEARCH_CALLS = 30_000
"""The number of calls to try in the search for the machine states of a start."""
MAX_OUTCOMES = 16


@dataclass
class PolicyScript:
    """The SOIL text of a policy's episode, and its statistics."""

    text: str
    step_count: int
    is_stochastic: bool
    """Whether events or draws affected the episode, so that another seed may give another."""
    interventions: Interventions


def write_trace_script(
    build: Build,
    plant: Plant,
    trace: Trace,
    directory: Path,
    seed: int = 0,
    state: Mapping[str, Any] | None = None,
) -> str:
    """Write a simulated episode as a SOIL script.

    Args:
        build: The compiled model.
        plant: The plant that was simulated.
        trace: The episode.
        directory: The directory of the script, to which its paths are relative.
        seed: The seed with which `trace` was simulated.
        state: The start with which `trace` was simulated, if one was given.

    Raises:
        ModelError: `trace` does not match the other arguments, or SOIL cannot reproduce it.
    """
    episode = _EpisodeWriter(build, plant, directory, f"an episode with seed {seed}", seed)
    if state is None:
        episode.script.add_calls(episode.recorder.record_reset())
    else:
        episode.recorder.state.set_variables(state, from_instance=True)
        episode.recorder.evaluate_state()
    episode.write_start()
    expected = trace.start
    for step in trace.steps:
        episode.write_step(step.action)
        expected = expected | step.changes
    if any(expected.get(name) != value for name, value in episode.recorder.values.items()):
        raise ModelError("`trace` was not simulated with this `plant`, `seed` and `state`.")
    episode.script.add_comment(str(trace).splitlines()[-1], is_heading=True)
    return str(episode.script)


def write_policy_script(
    build: Build,
    plant: Plant,
    source: DecisionTable | SupportsAction,
    directory: Path,
    seed: int = 0,
) -> PolicyScript:
    """Write the calls by which `source` takes the instance to a safe state, or to the horizon.

    Raises:
        ModelError: The episode fails, stops or does not recover, or SOIL cannot reproduce it.
    """
    interventions = Interventions()
    if isinstance(source, DecisionTable):
        interventions = Interventions.from_table(source)
    title, heading = "a policy's calls from the instance", build_heading_lines(plant, interventions)
    episode = _EpisodeWriter(build, plant, directory, title, seed, heading)
    recorder, task = episode.recorder, plant.metadata.task
    rng_state = recorder.state.rng_state
    episode.script.add_calls(recorder.record_start())
    recorder.evaluate_state()
    is_success = task.until == "safe" and recorder.state.is_safe
    termination = EPISODE_SUCCESS if is_success else EPISODE_RUNNING
    errors = {EPISODE_FAILURE: "fails at"}
    if task.until == "safe":
        errors[EPISODE_RUNNING] = "has reached no safe state by"
    while termination == EPISODE_RUNNING and episode.step_count < task.horizon:
        if not (action := _select_action(source, recorder)):
            errors[EPISODE_RUNNING] = "stops the plant after"
            break
        termination = episode.write_step(action)
    is_stochastic = recorder.state.rng_state != rng_state
    if error := errors.get(termination):
        advice = "Try another --seed, or see" if is_stochastic else "See"
        raise ModelError(
            f"From the instance, the policy {error} step {episode.step_count}, so no script is "
            f"written. {advice} the episode with `simulate`, which takes --soil too."
        )
    if termination == EPISODE_SUCCESS:
        episode.script.add_comment("Every invariant holds.", is_heading=True)
    return PolicyScript(str(episode.script), episode.step_count, is_stochastic, interventions)


def _select_action(source: DecisionTable | SupportsAction, recorder: CallRecorder) -> str | None:
    """Return the action for the recorder's state, or None if the plant is to be stopped."""
    if not isinstance(source, DecisionTable):
        return source.action(recorder.values)
    pack_state(recorder.state, source.graph.table)
    node = find_row(source.graph.table)
    return None if node == NONE else source.get_action(node)


class _EpisodeWriter:
    """Runs the plant, and adds each of its calls to a script."""

    def __init__(
        self,
        build: Build,
        plant: Plant,
        directory: Path,
        title: str,
        seed: int,
        heading: Sequence[str] = (),
    ) -> None:
        self.recorder, self.metadata = CallRecorder(build.get_compilation(), plant), plant.metadata
        self.recorder.state.rng_state = int(draw_rng_state(np.random.default_rng(seed)))
        self.script, self.step_count = SoilScriptBuilder(build, directory, title, heading), 0
        self._instance = self.recorder.values
        self.script.assign_values(self._instance, "Values that the instance leaves undefined")
        parameters = self.recorder.state.read_values(self.metadata.parameters)
        self.script.assign_values(parameters, "Parameters")

    def write_start(self) -> None:
        """Lead the script to the recorder's state. Only calls move machines and create objects."""
        script, start = self.script, self.recorder.values
        if not (differing := script.list_differences(start)):
            return
        script.add_comment("The start", is_heading=True)
        if script.unassignable.intersection(differing):
            searcher = CallRecorder(self.recorder.compilation, self.recorder.plant)
            machine_variables = script.unassignable - script.timers
            machine_states = {name: start[name] for name in start if name in machine_variables}
            assigned_start = start | {name: self._instance[name] for name in script.unassignable}
            origins = [self._instance] + [assigned_start] * (not script.spec.objects.pools.flags)
            origin, calls = _find_call_sequence(searcher, origins, machine_states)
            script.assign_values(origin)
            script.add_calls(calls)
        script.assign_values(start)

    def write_step(self, action: str) -> int:
        """Run one step with `action`, and return its termination status."""
        recorder, script, state = self.recorder, self.script, self.recorder.state
        self.step_count += 1
        script.add_comment(f"Step {self.step_count}: {action}", is_heading=True)
        state.has_failed = 0
        # A controller may wait even where `idle="false"` leaves the model without that action.
        actions = self.metadata.actions
        if action in actions and state.mask[index := actions.index(action)]:
            script.add_calls(recorder.record_action(index))
        for stage in range(self.metadata.stage_count):
            if calls := recorder.record_stage(stage):
                script.add_comment(f"Event: {calls[0].call.name}")
                script.add_calls(calls)
        return recorder.run_command(COMMAND_EVALUATE_STEP)


def _find_call_sequence(
    recorder: CallRecorder, origins: list[VariableValues], targets: VariableValues
) -> tuple[VariableValues, list[RecordedCall]]:
    """Return one of `origins`, and calls from it after which variables have the values `targets`.

    The search prefers the states with the fewest mismatches, and then those with a new value.
    """
    paths: list[tuple[VariableValues, list[RecordedCall]]] = [(origin, []) for origin in origins]
    queue, call_count = [(0, False, index) for index in range(len(paths))], 0
    visited: set[str] = set()
    visited_values: set[tuple[str, str]] = set()
    while queue and call_count < MAX_SEARCH_CALLS:
        origin, calls = paths[heapq.heappop(queue)[-1]]
        values = calls[-1].after if calls else origin
        for next_calls in _enumerate_calls(recorder, values, is_first=not calls):
            call_count += 1
            if next_calls and (key := repr(after := next_calls[-1].after)) not in visited:
                mismatch_count = sum(after[name] != value for name, value in targets.items())
                if not mismatch_count:
                    return origin, calls + next_calls
                pairs = {(name, repr(value)) for name, value in after.items()}
                heapq.heappush(queue, (mismatch_count, pairs <= visited_values, len(paths)))
                paths.append((origin, calls + next_calls))
                visited.add(key)
                visited_values |= pairs
    states = ", ".join(f"{name} = {value}" for name, value in targets.items())
    raise ModelError(
        "A script moves state machines and creates objects by calls, and none were found from the "
        f"instance to {states}. Start elsewhere, with --state or another --seed."
    )


def _enumerate_calls(
    recorder: CallRecorder, values: VariableValues, is_first: bool
) -> Iterator[list[RecordedCall]]:
    """Yield the calls of each outcome of each valid action and enabled event in `values`."""
    state, metadata = recorder.state, recorder.plant.metadata
    state.write_values(metadata.variables, values)
    recorder.evaluate_state()
    slots = state.ints[: metadata.variable_slot_count].tobytes()
    commands: list[Callable[[], list[RecordedCall]]] = [
        *[recorder.record_start] * is_first,
        *(partial(recorder.record_action, int(action)) for action in np.flatnonzero(state.mask)),
        *(partial(recorder.record_stage, stage, True) for stage in range(len(metadata.events))),
    ]
    can_enumerate = not metadata.enumeration_obstacle
    for command in commands:
        if can_enumerate:
            begin_enumeration(state)
        for _ in range(MAX_OUTCOMES):
            state.ints[: metadata.variable_slot_count] = memoryview(slots).cast("q")
            rng_state = state.rng_state
            yield command()
            if not (advance_enumeration(state) if can_enumerate else state.rng_state != rng_state):
                break
        state.enumeration_index = 0
