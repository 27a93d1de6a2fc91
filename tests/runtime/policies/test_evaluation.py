"""The episodes that `evaluate` samples, and its confidence intervals."""

import numpy as np
import pytest
from runtime.agents.plants import get_plant

from umlrl.runtime.agents import train
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.policies.intervals import compute_t_quantile, estimate_proportion
from umlrl.runtime.policies.policy import UnknownStateError
from umlrl.runtime.solver import solve


def test_evaluate_matches_environment_episodes():
    policy, env, totals = solve(get_plant("festo")).policy(), Environment(get_plant("festo")), []
    for episode in range(50):
        env.reset(seed=None if episode else 5)
        totals.append(0.0)
        terminated = False
        while not terminated:
            _, reward, terminated, _, _ = env.step(env.action_names.index(policy.action(env.state)))
            totals[-1] += reward
    assert evaluate(policy, 50, seed=5).total_reward.mean == pytest.approx(np.mean(totals))


def test_confidence_intervals_have_95_percent_coverage():
    solution = solve(get_plant("festo"))
    policy = solution.policy()
    estimates = [evaluate(policy, 200, seed).discounted_return for seed in range(200)]
    assert (
        180
        <= sum(estimate.low <= solution.mean_value <= estimate.high for estimate in estimates)
        <= 198
    )


def test_intervals_match_published_tables():
    quantiles = [round(compute_t_quantile(degrees), 3) for degrees in (1, 4, 29, 1000)]
    assert quantiles == [12.706, 2.776, 2.045, 1.962]
    assert f"{estimate_proportion(0, 10):.4f}" == "0.0000 (0.0000 to 0.2775)"


def test_evaluate_counts_unknown_states():
    policy = train(get_plant("festo"), steps=1)
    assert evaluate(policy, 10).unknown_steps > 0
    with pytest.raises(UnknownStateError):
        policy.action(policy.plant.instance_state | {"line.np": 12, "line.p": 1})
