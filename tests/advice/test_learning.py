"""Agents that learn with advice."""

import json
import math
import re

import numpy as np
import pytest
from click.testing import CliRunner

import umlrl
from umlrl.cli import main
from umlrl.runtime.agents import Settings, train
from umlrl.runtime.agents.tabular_trainer import TabularTrainer
from umlrl.runtime.solver import solve

PAPER_SETTINGS = {"agent": "policy-gradient", "alpha": 0.9, "gamma": 1, "episodes": 10_000}
OPTIMAL_VALUE = 0.99**21


def count_failures(lake, advice):
    runs = [train(lake.plant, seed, episodes=10_000, advice=advice).training for seed in range(5)]
    return [10_000 - training.total_reward for training in runs]


def test_reinforce_is_the_textbook_update(festo):
    """Replay the first episode step by step, recomputing the softmax after each update."""
    trainer = TabularTrainer(festo.plant, Settings("policy-gradient", 1, episodes=1, alpha=0.05))
    learner, first, rewards = trainer.learner, trainer.graph.first_choice, []
    while not learner.episodes:
        before = learner.total_reward
        trainer.run(learner.steps + 1)
        rewards.append(learner.total_reward - before)
    nodes, theta = list(learner.trajectory[: 2 * len(rewards) : 2]), np.zeros(len(learner.q))
    assert len(set(nodes)) < len(nodes)
    for t, node in enumerate(nodes):
        discounted_return = sum(reward * 0.9**k for k, reward in enumerate(rewards[t:]))
        preferences = theta[first[node] : first[node + 1]]
        preferences -= 0.05 * discounted_return * np.exp(preferences) / np.exp(preferences).sum()
        theta[learner.trajectory[2 * t + 1]] += 0.05 * discounted_return
    assert np.asarray(learner.q) == pytest.approx(theta)


def test_settings_of_the_paper_reproduce_its_total_reward(models, tmp_path):
    options = [f"--{name}={value}" for name, value in (PAPER_SETTINGS | {"runs": 60}).items()]
    options += ["--advice", str(models / "lake" / "advice" / "human10.txt"), "--uncertainty=0.2"]
    model, output = str(models / "lake" / "lake.use"), str(tmp_path / "x")
    result = json.loads(
        CliRunner().invoke(main, ["train", model, *options, "--json", "-o", output]).stdout
    )
    totals = result["total_rewards"]
    assert abs(np.mean(totals) - 8538.3) < 3 * np.std(totals) * math.sqrt(1 / 30 + 1 / 60)
    assert (len(totals), result["total_reward"]) == (60, max(totals))


def test_q_learning_beats_the_paper_unadvised_and_advice_halves_its_failures(lake):
    unadvised = count_failures(lake, None)
    assert max(unadvised) < 10_000 - 9915
    assert (
        max(count_failures(lake, lake.read_example("oracle_holes_goal", 0.4))) < min(unadvised) / 2
    )
    assert max(count_failures(lake, lake.read_example("human5", 0.4))) < min(unadvised)


@pytest.mark.parametrize("uncertainty", [0.2, 0.8])
def test_wrong_advice_is_unlearned(lake, uncertainty):
    right = (lake.advice_directory / "oracle_all.txt").read_text()
    wrong = re.sub(r", ([-+]?\d)", lambda match: f", {-int(match[1])}", right)
    # The second sends the agent on a detour, which still reaches the goal.
    for text in (wrong, "[0,1], -2\n[1,1], -2\n[2,1], -2\n[3,1], -2", "[11,11], -2"):
        policy = train(lake.plant, advice=lake.read(text, uncertainty=uncertainty))
        assert solve(lake.plant).mean_value_of(policy) == pytest.approx(OPTIMAL_VALUE)


def test_advice_helps_on_festo(festo, models):
    file, model = (models / "festo" / name for name in ("festo.advice", "festo.use"))
    plain, guided = (umlrl.train(model, steps=100_000, advice=advice) for advice in (None, file))
    assert guided.training.total_reward > plain.training.total_reward + 20_000
    assert guided.training.invalid_steps == 0


@pytest.mark.parametrize("mask", [True, False], ids=["tabulated", "sampled"])
def test_advice_can_be_added_during_training(lake, mask):
    trainer = TabularTrainer(lake.plant, Settings(**PAPER_SETTINGS, mask=mask))
    trainer.run(5000)
    failures = trainer.learner.failures
    assert failures > 100
    trainer.advise(lake.read_example("oracle_holes_goal", 0))
    run = trainer.train().training
    assert (run.failures, run.successes > 9000) == (failures, True)


def test_warm_start_resumes_a_saved_policy_gradient(lake, tmp_path):
    train(lake.plant, advice=lake.read_example("oracle_all", 0.2), **PAPER_SETTINGS).save(
        tmp_path / "x"
    )
    resumed = train(lake.plant, warm=tmp_path / "x", **PAPER_SETTINGS | {"episodes": 100})
    assert resumed.training.successes > 95


def test_uncertainty_without_advice_is_rejected(models):
    model = str(models / "lake" / "lake.use")
    assert CliRunner().invoke(main, ["train", model, "--uncertainty=0.2"]).exit_code == 2
    with pytest.raises(umlrl.ModelError, match="`advice` is not given"):
        umlrl.train(model, uncertainty=0.2)
