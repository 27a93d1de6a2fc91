"""Deep agents on plants: what their defaults reach, and which settings they reject."""

import pytest
import torch
from paths import SAFETY_CASES
from runtime.agents.plants import get_plant, get_trained_policy

from umlrl import ModelError
from umlrl.api import load_plant
from umlrl.runtime.agents import Settings, deep_trainer, make_trainer, train
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.solver.scoring import score_policy


def test_deep_agent_learns_without_invalid_actions(policy):
    assert policy.training.invalid_steps == 0
    assert 6_000 <= policy.training.steps < 6_000 + 64 * 32
    assert evaluate(policy, 500).success_rate.mean > 0.8


def test_ppo_approaches_festo_optimum():
    assert score_policy(get_trained_policy("festo", "ppo", 60_000)).closeness > 0.95


def test_ppo_solves_cartpole():
    trainer = make_trainer(get_plant("drifting cartpole"), Settings(agent="ppo", steps=100_000))
    assert any(score == 200 for score in trainer.generate_scores())
    assert evaluate(trainer.policy(), 200).total_reward.mean >= 195


def test_run_without_length_stops_early(monkeypatch):
    monkeypatch.setattr(deep_trainer, "MAX_STALLS", 1)
    monkeypatch.setattr(deep_trainer, "GRACE_ROUNDS", 0)
    policy = train(get_plant("belt"), agent="ppo", width=8)
    assert policy.training.stopped == "settled"
    assert score_policy(policy).closeness == pytest.approx(1, 0.01)


def test_seed_determines_run_and_preserves_torch_state():
    before = torch.get_rng_state(), torch.get_num_threads()
    runs = [train(get_plant("belt"), seed, 1_500, agent="dqn") for seed in (1, 1, 2)]
    first, repeated, other = (policy.training.total_reward for policy in runs)
    assert first == repeated != other
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.get_num_threads()


def test_unmasked_invalid_actions_are_counted():
    policy = train(get_plant("festo"), agent="ppo", steps=1, mask=False)
    assert 0.2 < policy.training.invalid_steps / policy.training.steps < 1
    assert evaluate(policy, 100).invalid_steps == 0


def test_episodes_start_in_fixed_state():
    summary = train(
        get_plant("belt"), agent="ppo", episodes=100, start={"belt.position": 7}
    ).training
    assert summary.stopped == "episodes" and summary.steps < 1.1 * summary.episodes
    assert summary.successes == summary.episodes and summary.failures == 0


def test_interrupt_returns_best_checkpoint():
    def interrupt_training(steps, _):
        if steps > 4_000:
            raise KeyboardInterrupt

    policy = make_trainer(get_plant("belt"), Settings(agent="ppo")).train(interrupt_training)
    assert policy.training.stopped == "interrupted"
    assert evaluate(policy, 50).success_rate.mean == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "dqn", "planning": 5}, "dqn does not support `planning`"),
        ({"agent": "ppo", "epsilon": 0.1}, "ppo does not support `epsilon`"),
        ({"width": 32}, "q-learning does not support `width`"),
        (
            {"agent": "dqn", "warm": True},
            "dqn cannot warm-start from a policy that was learned by ppo",
        ),
        ({"agent": "ppo", "warm": True, "width": 9}, "the warm-start policy has width 64"),
        ({"warm": True}, "a table is needed here"),
    ],
)
def test_unsupported_setting_is_rejected(settings, message):
    warm = {"warm": get_trained_policy("festo", "ppo", 6_000)} if "warm" in settings else {}
    with pytest.raises(ModelError, match=message):
        train(get_plant("festo"), **settings | warm)


def test_network_missing_rare_failure_has_not_converged(monkeypatch):
    monkeypatch.setattr(deep_trainer, "MAX_ROUNDS", 6)
    rare = load_plant(SAFETY_CASES / "rare.use")
    result = train(rare, agent="ppo").training
    assert result.stopped == "unsettled"
    assert "A rare outcome" in result.cause
