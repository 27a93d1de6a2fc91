"""Compute the return within a number of steps, on a graph that has no step counter."""

import math

from ..core.variables import NONE
from ..jit.loops import call_compiled, generate_chunk_ranges
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.progress import ProgressCallback, ignore_progress
from .sweeps import ValueFunction, compute_backup, get_discount


def induce_backward(
    graph: TransitionGraph, discount: float, progress: ProgressCallback[str] = ignore_progress
) -> ValueFunction:
    """Return each node's optimal value and choice with the task's whole horizon ahead.

    Args:
        graph: A complete transition graph.
        discount: The discount per step, which may be 1.
        progress: Called periodically with a status line.
    """
    function, horizon = ValueFunction(graph, discount), graph.metadata.task.horizon
    for start, stop in generate_chunk_ranges(horizon):
        if call_compiled(run_backward_sweeps, graph, function, True, stop - start):
            break
        progress(f"solving: {stop:,} of {horizon:,} steps")
    return function


def run_backward_sweeps(
    graph: TransitionGraph, function: ValueFunction, is_greedy: int, sweep_count: int
) -> int:
    """Add `sweep_count` steps to the horizon. Return 1 as soon as one changes no value.

    If `is_greedy`, each sweep also sets `function.chosen`. Otherwise it follows those choices.
    """
    for _ in range(sweep_count):
        for node in range(graph.node_count):
            future = get_discount(graph, function, node) * function.value[node]
            function.arrival_value[node] = graph.state_reward[node] + future
        is_fixed_point = True
        # Chance nodes come first, and belong to the current step: only they update in place.
        for row in range(graph.node_count):
            node = function.order[row]
            best_choice, value = function.chosen[node], -math.inf
            if best_choice == NONE:
                continue
            if is_greedy:
                for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
                    backup = compute_backup(graph, function, choice)
                    best_choice = choice if backup > value else best_choice
                    value = max(value, backup)
            else:
                value = compute_backup(graph, function, best_choice)
            is_fixed_point &= value == function.value[node]
            function.value[node], function.chosen[node] = value, best_choice
            if graph.termination[node] == CHANCE_NODE:
                function.arrival_value[node] = value
        if is_fixed_point:
            return 1
    return 0
