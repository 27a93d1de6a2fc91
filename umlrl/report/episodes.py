"""Sample the episodes that the page's script steps through."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from umlrl.analysis.spec import MdpSpec
from umlrl.report.state_diagram import StateDiagram
from umlrl.runtime.core.stepper import COMMAND_EVALUATE_STATE, run_command
from umlrl.runtime.core.support.sampling import find_valid_action
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.decisions.table import DecisionTable
from umlrl.runtime.envs.trace import simulate_episode
from umlrl.runtime.policies.policy import Policy, UnknownStateError
from umlrl.runtime.policies.table import TablePolicy

MAX_EPISODES, MAX_STEPS, MAX_VALUES, MAX_ANIMATED_MACHINES = 5, 500, 100_000, 4


def can_halt(table: DecisionTable) -> bool:
    """Return whether the controller stops in a state where the environment cannot wait."""
    return bool((table.episode_choices != table.chosen).any())


def build_episode_policy(table: DecisionTable) -> TablePolicy:
    """Return the policy whose episodes `verify` analyzes: a stopped plant waits, if it can."""
    graph = table.graph
    nodes = np.flatnonzero(graph.is_state & (table.episode_choices != NONE))
    actions = graph.choice_actions[table.chosen[nodes]]
    # Waiting in a safe state may not be an action of the environment.
    is_action = actions < graph.action_count
    nodes, actions = nodes[is_action], actions[is_action]
    keys = graph.table.rows[nodes]
    return TablePolicy(table.plant, graph.table.layout, keys, actions, table.values[nodes])


class _FallbackPolicy:
    """Takes the first valid action where `policy` has none, as `evaluate` does, and records it."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self._state = policy, policy.plant.create_state()
        self.unknown: list[bool] = []

    def action(self, values: Mapping[str, Any]) -> str:
        """Return the name of the action for the state `values`."""
        try:
            name, is_unknown = self.policy.action(values), False
        except UnknownStateError:
            state = self._state
            state.set_variables(values, from_instance=True)
            run_command(state, COMMAND_EVALUATE_STATE, 0)
            action = find_valid_action(state, 0) if state.valid_action_count else 0
            name, is_unknown = state.metadata.actions[action], True
        self.unknown.append(is_unknown)
        return name


def sample_episodes(policy: Policy, first_seed: int, halts: bool) -> list[dict[str, Any]]:
    """Return the distinct episodes of a few seeds from `first_seed` on, within the size limits.

    If `halts`, an episode ends as `stopped` in the first state for which `policy` has no action.
    """
    metadata, episodes = policy.plant.metadata, {}
    remaining_steps = max(min(MAX_STEPS, MAX_VALUES // max(len(metadata.variables), 1)), 1)
    length = min(metadata.task.horizon, remaining_steps)
    for seed in range(first_seed, first_seed + MAX_EPISODES):
        fallback = _FallbackPolicy(policy)
        trace = simulate_episode(policy.plant, fallback, seed, length)
        if halts and any(fallback.unknown):
            stop_index = fallback.unknown.index(True)
            del trace.steps[stop_index:], fallback.unknown[stop_index:]
            trace.ending, trace.total_reward = "stopped", sum(step.reward for step in trace.steps)
        if len(trace.steps) > remaining_steps:
            break
        if str(trace) not in episodes:
            episodes[str(trace)] = asdict(trace) | {"seed": seed, "unknown": fallback.unknown}
            remaining_steps -= len(trace.steps)
    return list(episodes.values())


def map_active_vertices(spec: MdpSpec, diagrams: Sequence[StateDiagram]) -> list[dict[str, Any]]:
    """For the first few objects' machines, map each variable's values to the ids of vertices."""
    variable_names, entries = {variable.name for variable in spec.variables}, []
    for diagram in diagrams:
        machine = diagram.machine
        regions = [region for region in machine.iter_regions() if region.literals]
        for obj in spec.objects.get_instances(machine.owner):
            variables = [
                (name, [(state.name, diagram.ids[state]) for state in region.literals])
                for region in regions
                if (name := f"{obj.name}.{region.variable.name}") in variable_names
            ]
            if variables:
                title = f"{obj.name}.{machine.name}"
                entries.append({"title": title, "diagram": diagram.name, "variables": variables})
    return entries[:MAX_ANIMATED_MACHINES]
