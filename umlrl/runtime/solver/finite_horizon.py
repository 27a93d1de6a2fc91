"""Solve the objective "horizon", whose optimal policy depends on the variable `steps_left`.

The graph has no step counter: `steps_left` equals the horizon in each of its keys. Sweep number `t`
computes the values and choices for `t` steps left from those of the previous sweep.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property
from itertools import islice

import numpy as np

from ..core.metadata import STEPS_LEFT
from ..core.plant import Plant
from ..core.variables import NONE, Value
from ..jit.loops import call_compiled
from ..policies.partial_states import build_omission_error, list_omitted
from ..policies.policy import Policy
from ..policies.table import TablePolicy
from ..state_space.graph import TransitionGraph
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.errors import StateSpaceTooLargeError
from ..storage.memory import exceeds_memory_limit
from ..storage.progress import ProgressCallback, ignore_progress
from .backward_induction import induce_backward, run_backward_sweeps
from .solution import Solution, select_choices
from .sweeps import ValueFunction, evaluate_all_choices

POLICY_ROW_BYTES = 64
"""The memory for one row of a policy while it is built and saved, apart from its key."""

MAX_CACHED_NODES = 10_000_000
"""The limit on the node count times the number of step counts whose results queries share."""


class HorizonSolution(Solution):
    """The optimal value and an optimal action for each reachable state and value of `steps_left`.

    `values`, `chosen` and `states()` are for the full horizon. A query must include `steps_left`.
    """

    def value(self, state: Mapping[str, Value]) -> float:
        """Return the optimal expected total reward of the remaining steps; see `Solution.value`."""
        solution, full_state = self._select_step(state)
        return solution.value(full_state)

    def action(self, state: Mapping[str, Value]) -> str | None:
        """Return an optimal action, or None if none is valid or no step is left."""
        solution, full_state = self._select_step(state)
        return solution.action(full_state)

    def policy(self) -> TablePolicy:
        """Return the optimal policy, with a row for each state and positive `steps_left`.

        Raises:
            StateSpaceTooLargeError: That table would exceed the memory limit.
        """
        graph, horizon = self.graph, self.graph.metadata.task.horizon
        nodes = np.flatnonzero(graph.is_state & (self.chosen != NONE))
        row_bytes = POLICY_ROW_BYTES + 24 * graph.table.word_count
        if exceeds_memory_limit(len(nodes) * horizon * row_bytes):
            raise StateSpaceTooLargeError(
                f"The policy for {len(nodes):,} states and a horizon of {horizon:,} steps does not "
                "fit in memory. Shorten the horizon, or train a deep agent with --agent ppo."
            )
        keys, actions, values = [], [], []
        for steps_left, function in enumerate(_generate_sweeps(graph), 1):
            keys.append(_replace_steps_left(graph, graph.table.rows[nodes], steps_left))
            actions.append(graph.choice_actions[np.asarray(function.chosen)[nodes]])
            values.append(np.asarray(function.value)[nodes])
        columns = map(np.concatenate, (keys, actions, values))
        return TablePolicy(self.plant, graph.table.layout, *columns)

    def mean_value_of(self, policy: Policy) -> float:
        """Return the exact expected total reward of `policy` under the start distribution.

        Where the policy has no valid action, the first valid action is taken.
        """
        graph, function = self.graph, ValueFunction(self.graph, self.graph.metadata.task.discount)
        # A policy reads only the keys of a graph's table, so the index need not follow them.
        step_graph = copy(graph)
        step_graph.table = copy(graph.table)
        for steps_left in range(1, graph.metadata.task.horizon + 1):
            keys = _replace_steps_left(graph, graph.table.rows, steps_left)
            step_graph.table.keys = keys.ravel().data
            np.asarray(function.chosen)[:], _ = select_choices(policy, step_graph)
            call_compiled(run_backward_sweeps, graph, function, False, 1)
        return float((graph.get_column("start_weight") * np.asarray(function.value)).sum())

    def find_optimal_choices(self) -> BoolArray:
        """Return for each choice of the graph whether it is optimal for some `steps_left`."""
        graph = self.graph
        is_optimal, nodes = np.zeros(graph.choice_count, bool), graph.choice_nodes
        for function in _generate_sweeps(graph):
            optima = np.asarray(function.value)[nodes]
            is_optimal |= np.isclose(evaluate_all_choices(graph, function), optima, 1e-7, 1e-7)
        return is_optimal

    def _select_step(self, state: Mapping[str, Value]) -> tuple[Solution, Mapping[str, Value]]:
        """Return the solution for the `steps_left` in `state`, and `state` as the graph has it."""
        metadata = self.plant.metadata
        counter = metadata.variables[-1]
        if not isinstance(state, Mapping):
            self._state.set_variables(state, from_instance=True)  # Raises the usual error.
        if STEPS_LEFT not in state:
            raise build_omission_error(list_omitted(metadata, state))
        solution = copy(self._stationary_solution)
        if (steps_left := int(counter.encode(state[STEPS_LEFT])[0])) < metadata.task.horizon:
            solution.values, solution.chosen = self._get_step_result(steps_left)
        return solution, {**state, STEPS_LEFT: metadata.task.horizon}

    @cached_property
    def _stationary_solution(self) -> Solution:
        return Solution(self.plant, self.graph, self.values, self.chosen)

    @cached_property
    def _step_results(self) -> dict[int, tuple[FloatArray, IntArray]]:
        return {0: (np.zeros_like(self.values), np.full_like(self.chosen, NONE))}

    def _get_step_result(self, steps_left: int) -> tuple[FloatArray, IntArray]:
        """Return the values and choices for `steps_left`, and cache the next lower counts too."""
        results = self._step_results
        if steps_left not in results:
            # An episode asks for descending counts, so one induction serves many queries.
            cached_count = max(MAX_CACHED_NODES // self.graph.node_count, 1)
            for key in results.keys() - {0}:
                del results[key]
            for count, function in enumerate(islice(_generate_sweeps(self.graph), steps_left), 1):
                if count > steps_left - cached_count:
                    results[count] = np.array(function.value), np.array(function.chosen)
        return results[steps_left]


def solve_finite_horizon(
    plant: Plant, graph: TransitionGraph, progress: ProgressCallback[str] = ignore_progress
) -> HorizonSolution:
    """Solve `graph`, the transition graph of `plant`, whose objective is "horizon"."""
    function = induce_backward(graph, plant.metadata.task.discount, progress=progress)
    return HorizonSolution(plant, graph, np.asarray(function.value), np.asarray(function.chosen))


def _generate_sweeps(graph: TransitionGraph) -> Iterator[ValueFunction]:
    """Yield the same object with the optimal values and choices for 1, 2, ... steps left."""
    function = ValueFunction(graph, graph.metadata.task.discount)
    for _ in range(graph.metadata.task.horizon):
        call_compiled(run_backward_sweeps, graph, function, True, 1)
        yield function


def _replace_steps_left(graph: TransitionGraph, keys: IntArray, steps_left: int) -> IntArray:
    """Return a copy of `keys`, which are rows of the graph's table, with this `steps_left`."""
    field, keys = graph.table.layout.fields[graph.metadata.steps_left_slot], keys.copy()
    keys[:, field.word] -= graph.metadata.task.horizon - steps_left << field.shift
    return keys
