"""Test the objective "average" against a linear program, closed forms and a published optimum."""

import math

import numpy as np
import pytest
from runtime.solver.mazes import POSITIONS, TASKS, MazeTask
from scipy.optimize import linprog

from umlrl.runtime.agents import train
from umlrl.runtime.deployment.loading import load_policy
from umlrl.runtime.policies.evaluation import evaluate, sample_total_rewards
from umlrl.runtime.solver import solve
from umlrl.runtime.storage.errors import ModelError

TASK = MazeTask("random", "horizon", idle=False, discount=None, objective="average")

# Stopping costs `scrapCost` and ends the episode. Running costs 1 in each step of a cycle, whose
# last step earns `bonus`. Rushing costs 0.5, but may jam the machine for good, at a cost of 3.
MACHINE = """
@Task(objective="average", horizon="50", idle="false", start="instance", step="0", failure="0")
model Machine
class Machine
attributes
  @Range(min="0", max="99") phase : Integer init: 0
  stopped : Boolean init: false
  jammed : Boolean init: false
  @Parameter() period : Integer init: 4
  @Parameter() bonus : Real init: 0
  @Parameter() scrapCost : Real init: 5
  @Parameter() jamChance : Real init: 0.01
operations
  @Reward(value="if phase = period - 1 then bonus - 1 else -1 endif")
  run() pre: not jammed  post: phase = (phase@pre + 1).mod(period)
  @Reward(value="-scrapCost") stop() pre: not jammed and phase = 0  post: stopped
  @Reward(value="-0.5") @Draw(jams="bernoulli(jamChance)")
  rush(jams : Boolean) pre: not jammed and phase = 0  post: jammed = jams
  @Reward(value="-3") wait() pre: jammed  post: jammed
  @Failure() isStopped() : Boolean = stopped
end
"""

DOCK = """
@Task(objective="average", until="horizon", horizon="100")
model Dock
class Dock
attributes
  @Range(min="0", max="5") waiting : Integer init: 0
operations
  @Reward(value="1") unload() pre: waiting > 0  post: waiting = waiting@pre - 1
  @Event(probability="0.05") arrive() pre: waiting < 5  post: waiting = waiting@pre + 1
end
"""

WALK = """
@Task(objective="average", until="horizon")
model Walk
class Walk
attributes
  @Range(min="0", max="500", edge="clip") n : Integer init: 0
  broken : Boolean init: false
operations
  @Event() @Draw(up="bernoulli(0.5)") @Reward(value="if broken then -1000 else -n endif")
  move(up : Boolean) post: n = if up then n@pre + 1 else n@pre - 1 endif
  @Event(probability="0.0000001") flip() post: broken = not broken@pre
end
"""


@pytest.fixture
def create_machine(compile_model):
    plant = compile_model(MACHINE)
    name = next(iter(plant.parameter_values)).partition(".")[0]
    return lambda **values: plant.with_parameters({f"{name}.{k}": v for k, v in values.items()})


def build_restart_distribution(maze):
    weights = np.array([x in maze.starts and bool(maze.steps[x]) for x in POSITIONS], float)
    return weights / weights.sum()


def build_transition_row(maze, x, action):
    row = np.zeros(len(POSITIONS))
    for (y, status), probability in maze.steps[x][action].items():
        row += probability * (build_restart_distribution(maze) if status else np.eye(len(row))[y])
    return row


def solve_linear_program(maze):
    """Minimize the gains g, subject to g >= P g and g + h >= r + P h (Puterman, section 9.3)."""
    count, rows, limits = len(POSITIONS), [], []
    for x in maze.reachable:
        for action, reward in maze.rewards[x].items():
            unit = np.eye(count)[x]
            change = build_transition_row(maze, x, action) - unit
            rows += [np.append(change, np.zeros(count)), np.append(-unit, change)]
            limits += [0.0, -reward]
    is_active = [x in maze.reachable and bool(maze.steps[x]) for x in POSITIONS]
    costs = np.append(is_active, np.zeros(count))
    return linprog(costs, rows, limits, bounds=(None, None)).x[:count] * is_active


def compute_policy_gains(maze, policy):
    """Return the Cesaro limit of the rewards, from a high power of the lazy chain."""
    matrix, rewards = np.eye(len(POSITIONS)), np.zeros(len(POSITIONS))
    for x, action in policy.items():
        matrix[x] = (matrix[x] + build_transition_row(maze, x, action)) / 2
        rewards[x] = maze.rewards[x][action]
    return np.linalg.matrix_power(matrix, 2**16) @ rewards


def test_gains_and_policies_of_random_mazes_match_a_linear_program(mazes):
    multichain_count = 0
    for maze, plant in mazes(TASK, 90, lambda maze: any(maze.steps[x] for x in maze.starts)):
        solution, expected = solve(plant), solve_linear_program(maze)
        active = [x for x in maze.reachable if maze.steps[x]]
        gains = [solution.value({"w.x": x}) for x in active]
        assert gains == pytest.approx(expected[active], abs=1e-6), maze.seed
        policy = {x: solution.action({"w.x": x}) for x in active}
        assert compute_policy_gains(maze, policy) == pytest.approx(expected, abs=1e-6), maze.seed
        mean_value = pytest.approx(build_restart_distribution(maze) @ expected, abs=1e-6)
        assert solution.mean_value == mean_value
        assert solution.mean_value_of(solution.policy()) == mean_value
        multichain_count += np.ptp(gains) > 1e-3
    assert multichain_count >= 4


@pytest.mark.parametrize(
    ("parameters", "expected_gain", "expected_action"),
    [
        ({"bonus": 2.0}, -0.5, "run()"),
        ({"period": 97, "bonus": 970.0}, 9.0, "run()"),
        ({"jamChance": 1e-9}, -1.0, "run()"),
        ({"jamChance": 0.0}, -0.5, "rush()"),
        ({"scrapCost": 0.75}, -0.75, "stop()"),
    ],
)
def test_periodic_and_multichain_gains(create_machine, parameters, expected_gain, expected_action):
    plant = create_machine(**parameters)
    solution = solve(plant)
    assert solution.mean_value == pytest.approx(expected_gain, abs=1e-7)
    assert solution.action(plant.instance_state).endswith(expected_action)


def test_slowly_mixing_chain_has_the_gain_of_its_uniform_distribution(compile_model):
    assert solve(compile_model(WALK)).mean_value == pytest.approx((-250 - 1000) / 2)


def test_ties_are_broken_toward_earlier_rewards(compile_model):
    # Any policy that unloads a full dock has the optimal gain.
    solution = solve(compile_model(DOCK))
    assert solution.mean_value == pytest.approx(0.05)
    assert solution.mean_value_within_horizon == pytest.approx(0.05 * 99 / 100)
    assert [solution.action(state) for state in solution.states()].count("noAction") == 1


def test_value_within_horizon_is_what_evaluate_estimates(create_machine):
    solution = solve(plant := create_machine(bonus=8.0))
    result = evaluate(solution.policy(), 3)
    # 50 steps complete 12 cycles.
    expected = pytest.approx((12 * 8 - 50) / 50)
    assert solution.mean_value == pytest.approx(1.0) and solution.horizon_matters
    assert solution.mean_value_within_horizon == expected
    assert solution.value_within_horizon(plant.instance_state) == expected
    assert (result.objective, result.mean_value.mean) == ("average", expected)


@pytest.mark.parametrize("task", TASKS[:2])
def test_discounted_value_within_horizon_matches_backward_induction(mazes, task):
    for maze, plant in mazes(task, 15):
        solution, values = solve(plant), np.zeros(len(POSITIONS))
        for _ in range(plant.metadata.task.horizon):
            values = np.array(
                [max(maze.compute_q_values(x, values), default=0.0) for x in POSITIONS]
            )
        expected = values[maze.starts].mean()
        assert solution.mean_value_within_horizon == pytest.approx(expected, abs=1e-6), maze.seed
        is_close = math.isclose(solution.mean_value, expected, rel_tol=0.01, abs_tol=1e-6)
        assert solution.horizon_matters != is_close, maze.seed


def test_short_episodes_are_scored_per_step(create_machine, tmp_path):
    policy = solve(plant := create_machine(scrapCost=0.75)).policy()
    assert sample_total_rewards(policy, 2, 0) == pytest.approx([-0.75 * 50] * 2)
    policy.save(tmp_path / "machine.policy")
    recorded = load_policy(tmp_path / "machine.policy", plant).provenance.performance
    assert str(recorded).startswith("a reward per step of -0.75")


@pytest.mark.parametrize("agent", ["q-learning", "dyna"])
def test_agent_does_not_end_an_episode_to_avoid_costs(create_machine, agent):
    plant = create_machine(jamChance=0.5)
    policy = train(plant, agent=agent, use_solver=False)
    assert policy.training.stopped == "settled"
    assert policy.action(plant.instance_state).endswith("run()")


def test_policy_gradient_is_refused(create_machine):
    with pytest.raises(ModelError, match='not objective="average"'):
        train(create_machine(), agent="policy-gradient")
