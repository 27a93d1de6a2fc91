"""The objective "horizon", against the closed-form solution of selling an asset by a deadline."""

from functools import cache

import numpy as np
import pytest
from paths import TESTS

import umlrl
from umlrl.runtime.deployment.loading import load_policy
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.envs.trace import simulate_episode
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.policies.table import TablePolicy
from umlrl.runtime.solver import finite_horizon, solve
from umlrl.runtime.solver.backward_induction import induce_backward
from umlrl.runtime.solver.finite_horizon import solve_finite_horizon
from umlrl.runtime.solver.truncated_values import compute_truncated_values
from umlrl.runtime.state_space.exploration import explore_state_space

HORIZON, OFFERS = 5, range(1, 7)
SALE = """
@Task(%s, horizon="5", step="0", success="0")
model Sale
class Seller
attributes
  @Range(min="1", max="6") offer : Integer init: 1
  sold : Boolean init: false
operations
  @Reward(value="self.offer")
  sell() post: sold
  @Event(probability="1") @Draw(amount="uniform(1, 6)")
  bid(amount : Integer) post: offer = amount
end
constraints context Seller @Goal() inv Sold: sold
"""


@cache
def compute_waiting_value(steps_left, discount=1.0):
    """Return the value of rejecting the current offer, with `steps_left` steps including this."""
    if steps_left == 1:
        return 0.0
    later_value = compute_waiting_value(steps_left - 1, discount)
    return discount * np.mean([max(offer, later_value) for offer in OFFERS])


def make_state(offer, steps_left):
    return {"seller.offer": offer, "seller.sold": False, "steps_left": steps_left}


def load_sale(directory, settings):
    (path := directory / "sale.use").write_text(SALE % settings)
    return umlrl.load_plant(path)


@pytest.fixture(scope="module")
def sale(tmp_path_factory):
    return load_sale(tmp_path_factory.mktemp("sale"), 'objective="horizon"')


@pytest.fixture(scope="module")
def solution(sale):
    return solve_finite_horizon(sale, explore_state_space(sale))


@pytest.mark.parametrize("cached_node_count", [1, 10_000])
def test_values_and_actions_match_the_closed_form(sale, monkeypatch, cached_node_count):
    monkeypatch.setattr(finite_horizon, "MAX_CACHED_NODES", cached_node_count)
    solution = solve_finite_horizon(sale, explore_state_space(sale))
    policy = solution.policy()
    for steps_left in (2, 5, 4, 1, 3):
        for offer in OFFERS:
            state, waiting_value = make_state(offer, steps_left), compute_waiting_value(steps_left)
            expected = "seller.sell()" if offer > waiting_value else "noAction"
            assert solution.action(state) == policy.action(state) == expected
            assert solution.value(state) == policy.value(state)
            assert solution.value(state) == pytest.approx(max(offer, waiting_value))
    assert (solution.value(make_state(6, 0)), solution.action(make_state(6, 0))) == (0, None)
    assert solution.mean_value == pytest.approx(compute_waiting_value(HORIZON))
    assert solution.n_states == 2 * len(OFFERS)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"seller.offer": 3, "seller.sold": False}, "omits steps_left"),
        (make_state(3, 6), r"steps_left can't be 6: its range is 0\.\.5"),
        ([3], "a state is a dict"),
    ],
)
def test_query_without_a_valid_steps_left_raises(solution, state, message):
    for source in (solution, solution.policy()):
        with pytest.raises(umlrl.ModelError, match=message):
            source.action(state)


def test_saved_policy_has_the_optimal_value_exactly_and_in_simulation(sale, solution, tmp_path):
    solution.policy().save(tmp_path / "sale.policy")
    policy = load_policy(tmp_path / "sale.policy", sale)
    assert solution.mean_value_of(policy) == pytest.approx(solution.mean_value)
    result = umlrl.evaluate(policy, 20_000)
    assert result.total_reward.mean == pytest.approx(solution.mean_value, abs=0.04)
    assert (result.unknown_steps, result.success_rate.mean) == (0, 1)


def test_mean_value_of_a_policy_that_ignores_the_deadline(sale, solution):
    optimal = solution.policy()
    keys, fields = optimal.table.rows, optimal.table.layout.fields
    sells = fields[sale.metadata.variables[0].slot].read(keys) == 6
    policy = TablePolicy(sale, optimal.table.layout, keys, sells.astype(int), optimal.values)
    assert solution.mean_value_of(policy) == pytest.approx(6 * (1 - (5 / 6) ** (HORIZON - 1)))


def test_choice_is_optimal_if_it_is_for_some_steps_left(solution):
    graph = solution.graph
    is_running = graph.is_state & (graph.get_column("termination") == 0)
    is_suboptimal = is_running[graph.choice_nodes] & ~solution.find_optimal_choices()
    assert graph.choice_actions[is_suboptimal].tolist() == [0, 0]  # Waiting with offers 5 and 6.


def test_horizon_value_of_a_discounted_task(tmp_path):
    discounted = solve(load_sale(tmp_path, 'discount="0.9"'))
    assert induce_backward(discounted.graph, 0.9).value[0] == pytest.approx(
        compute_waiting_value(5, 0.9)
    )
    # The stationary optimum accepts 5 and 6, from the second step on.
    expected = sum(0.9**step * (4 / 6) ** (step - 1) * 11 / 6 for step in range(1, HORIZON))
    assert compute_truncated_values(discounted.graph, 0.9, discounted.chosen)[0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("compiled", [False, True])
def test_environment_counts_down_and_terminates(sale, compiled):
    env = Environment(sale, compiled=compiled, horizon=float("inf"))
    observation, _ = env.reset(seed=0)
    assert (env.observation_names[-1], observation[-1]) == ("steps_left", 1)
    results = [env.step("noAction") for _ in range(HORIZON)]
    assert [result[0][-1] for result in results] == pytest.approx([0.8, 0.6, 0.4, 0.2, 0])
    assert [result[1:4] for result in results] == [(0, False, False)] * 4 + [(0, True, True)]
    assert not results[-1][4]["is_success"]
    env.reset(options={"state": make_state(2, 1)})
    assert env.step("seller.sell()")[1:4] == (2, True, False)


def test_vector_environment_terminates_and_restarts_with_the_full_horizon(sale):
    envs = VectorEnvironment(sale, 2)
    envs.reset(seed=0)
    results = [envs.step([0, int(step == HORIZON - 1)]) for step in range(HORIZON + 1)]
    assert [flags.tolist() for flags in results[-2][2:4]] == [[True, True], [True, False]]
    assert [state["steps_left"] for state in envs.states] == [HORIZON, HORIZON]


@pytest.mark.parametrize("env_class", [Environment, VectorEnvironment])
def test_horizon_above_the_models_raises(sale, env_class):
    with pytest.raises(umlrl.ModelError, match=r"horizon=6.*at most 5 steps"):
        env_class(sale, horizon=HORIZON + 1)


def test_trace_ends_as_truncated_at_the_horizon(sale):
    class WaitingPolicy:
        def action(self, state):
            return "noAction"

    trace = simulate_episode(sale, WaitingPolicy(), steps=99)
    assert (trace.ending, len(trace.steps)) == ("truncated", HORIZON)


@pytest.mark.parametrize("start", ["random", "triggered"])
def test_sampled_starts_have_the_full_horizon(tmp_path, monkeypatch, start):
    monkeypatch.setattr("umlrl.runtime.state_space.start_builder.MAX_ENUMERATED_NODES", 1)
    monkeypatch.setattr("umlrl.runtime.state_space.start_builder.MAX_SAMPLED_STATES", 100)
    env = Environment(load_sale(tmp_path, f'objective="horizon", start="{start}"'), compiled=False)
    observations = np.array([env.reset(seed=seed)[0] for seed in range(100)])
    assert len(np.unique(observations, axis=0)) > 1
    assert (observations[:, -1] == 1).all()


def test_resource_gathering_matches_qvbs():
    plant = umlrl.load_plant(TESTS / "cases" / "gathering.use")
    assert solve_finite_horizon(plant, explore_state_space(plant)).mean_value == pytest.approx(
        0.8080456, abs=1e-7
    )
