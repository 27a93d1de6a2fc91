"""Solve a model exactly: find each reachable state, its optimal value and an optimal action."""

import numpy as np

from ..core.plant import Plant
from ..state_space.exploration import MAX_NODES, explore_state_space, translate_memory_error
from ..state_space.graph import TransitionGraph
from ..storage.arrays import FloatArray
from ..storage.progress import ProgressCallback, ignore_progress
from .average_solution import AverageSolution
from .finite_horizon import solve_finite_horizon
from .policy_iteration import PolicyIteration
from .solution import Solution, create_solver

__all__ = ["enumerate_states", "solve", "solve_graph"]


def solve(
    plant: Plant, max_nodes: int = MAX_NODES, progress: ProgressCallback[str] = ignore_progress
) -> Solution:
    """Enumerate the reachable states of `plant`, and compute their optimal values.

    Args:
        plant: The model, with its parameters and shield.
        max_nodes: The limit on the nodes of the transition graph, including chance nodes.
        progress: Called periodically with a status line.

    Raises:
        StateSpaceTooLargeError: If the graph exceeds `max_nodes` or the available memory.
        DivergenceError: If the discount is 1 and some state has no finite optimal value.
        ModelError: If the outcomes are not enumerable, or the model raises a runtime error.
    """
    return solve_graph(plant, enumerate_states(plant, max_nodes, progress), progress)


def enumerate_states(
    plant: Plant, max_nodes: int, progress: ProgressCallback[str], waits: bool = False
) -> TransitionGraph:
    """Build the transition graph of `plant`. With `waits`, add wait actions where needed."""
    return explore_state_space(
        plant,
        max_nodes,
        lambda size: progress(f"enumerating: {size:,} nodes"),
        adds_wait_actions=waits,
    )


def solve_graph(
    plant: Plant,
    graph: TransitionGraph,
    progress: ProgressCallback[str],
    initial_values: FloatArray | None = None,
) -> Solution:
    """Compute the optimal values and choices of `graph`, the transition graph of `plant`.

    The task's objective selects the algorithm. With a discount below 1, the iteration starts from
    the node values `initial_values`.
    """
    with translate_memory_error(plant):
        if graph.metadata.task.objective == "average":
            return AverageSolution(plant, graph, progress)
        if graph.metadata.task.objective == "horizon":
            return solve_finite_horizon(plant, graph, progress)
        solver = create_solver(graph, progress)
        if initial_values is not None and isinstance(solver, PolicyIteration):
            solver.values.load_values(graph, initial_values)
        values = solver.optimize()
        return Solution(plant, graph, np.asarray(values.value), np.asarray(values.chosen))
