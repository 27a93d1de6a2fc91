"""The solver against a Python reference, on random MDPs with every kind of termination."""

import numpy as np
import pytest
from runtime.solver.mazes import TASKS

from umlrl.runtime.policies.table import TablePolicy
from umlrl.runtime.solver import solve
from umlrl.runtime.solver.undiscounted import DivergenceError


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.start)
def test_solver_matches_reference_on_random_mdps(mazes, task):
    convergence_results = set()
    for maze, plant in mazes(task, 70):
        positions = maze.reachable
        optimal = maze.compute_optimal_values()[positions]
        convergence_results.add(converges := bool(np.isfinite(optimal).all()))
        if not converges:
            with pytest.raises(DivergenceError, match="discount=1"):
                solve(plant)
            continue
        solution = solve(plant)
        assert sorted(state["w.x"] for state in solution.states()) == positions
        assert solution.n_states == len(positions)
        assert solution.n_triggered == len(set(positions) - maze.safe)
        assert solution.n_pairs == sum(len(maze.steps[x]) for x in positions)
        assert [solution.value({"w.x": x}) for x in positions] == pytest.approx(optimal, abs=1e-6)
        actions = {x: solution.action({"w.x": x}) for x in positions}
        assert [x for x in positions if actions[x]] == [x for x in positions if maze.steps[x]]
        values = maze.evaluate_policy({x: action for x, action in actions.items() if action})
        assert values[positions] == pytest.approx(optimal, abs=1e-6)
        assert solution.mean_value == pytest.approx(values[maze.starts].mean(), abs=1e-6)
    assert convergence_results == {True, task.discount < 1}


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.start)
def test_empty_policy_has_value_of_first_valid_actions(mazes, task):
    for maze, plant in mazes(task, 40):
        try:
            solution = solve(plant)
        except DivergenceError:
            continue
        layout = solution.graph.table.layout
        empty_policy = TablePolicy(plant, layout, np.zeros((0, layout.word_count)), [], [])
        first_valid = maze.evaluate_policy(next(maze.generate_policies()))[maze.starts].mean()
        assert solution.mean_value_of(empty_policy) == pytest.approx(first_valid, abs=1e-6)
