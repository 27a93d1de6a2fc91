"""The learners on custom Gymnasium environments, with custom networks."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from umlrl.runtime.agents.settings import DEEP_AGENTS
from umlrl.runtime.deep.learners import make_learner

FAST_RECIPE = {"rollout": 8, "updates": 8, "batch": 64, "rate": 0.03, "gamma": 0.9}


class Corridor(gymnasium.Env):
    """Two steps. The first exits with reward 0.6, or continues with 0; the second rewards 1 or 0.

    Each has a third action, which is never valid.
    """

    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(3)
    MASKS = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 0]], np.int8)

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return self._get_observation(), {"action_mask": self.MASKS[0]}

    def step(self, action):
        assert self.MASKS[self.position, action], "an invalid action was taken"
        reward, self.position = {(0, 0): (0.6, 2), (0, 1): (0, 1), (1, 1): (0, 2), (1, 2): (1, 2)}[
            self.position, action
        ]
        info = {"action_mask": self.MASKS[self.position]}
        return self._get_observation(), reward, self.position == 2, False, info

    def _get_observation(self):
        return np.eye(3, dtype=np.float32)[self.position]


def create_biased_network(output_count):
    """Create a linear layer that values the invalid actions, and the terminal state, at 50."""
    layer = torch.nn.Linear(3, output_count, bias=False)
    values = 50.0 * (1 - Corridor.MASKS.T) if output_count == 3 else [[0, 0, 50.0]]
    layer.weight.data = torch.tensor(np.array(values), dtype=torch.float32)
    return layer


@pytest.mark.parametrize(
    ("agent", "lookahead"), [*((a, 1) for a in DEEP_AGENTS), ("dqn", 3), ("sac", 3)]
)
def test_masks_and_termination_apply_to_exploration_targets_and_prediction(agent, lookahead):
    recipe = FAST_RECIPE | {"lookahead": lookahead, "exploring": 2, "entropy": 0.05}
    learner = make_learner(agent, SyncVectorEnv([Corridor] * 8), create_biased_network, **recipe)
    learner.learn(900)
    observations = np.eye(3, dtype=np.float32)[:2]
    assert learner.act(observations, Corridor.MASKS[:2]).tolist() == [1, 2]
    values = learner.get_networks()[-1](torch.tensor(observations)).detach().numpy()
    best = values[:, 0] if agent == "ppo" else values[[0, 1], [1, 2]]
    assert best == pytest.approx([0.9, 1.0], abs=0.2)


class Treadmill(gymnasium.Env):
    """Rewards 1 at every step, and is truncated after three steps. It has no action mask."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        return (
            np.ones(1, np.float32),
            self.np_random.normal(1, 0.01),
            False,
            self.step_count == 3,
            {},
        )


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_truncated_episode_bootstraps(agent):
    envs, recipe = SyncVectorEnv([Treadmill] * 4), FAST_RECIPE | {"gamma": 0.8, "rate": 0.1}
    learner = make_learner(agent, envs, lambda n: torch.nn.Linear(1, n), **recipe)
    learner.learn(400)
    assert learner.get_networks()[-1](torch.ones(1)).tolist()[0] == pytest.approx(5, abs=0.2)


class Largest(gymnasium.Env):
    """Rewards the selection of the largest of three nodes."""

    observation_space = spaces.Dict({"nodes": spaces.Box(0, 1, (3, 1))})
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.nodes = self.np_random.random((3, 1), np.float32)
        return {"nodes": self.nodes}, {}

    def step(self, action):
        return {"nodes": self.nodes}, float(action == self.nodes.argmax()), True, False, {}


class PerNode(torch.nn.Module):
    def __init__(self, _):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.layer.weight.data.fill_(-0.5)

    def forward(self, observations):
        return self.layer(observations["nodes"])[..., 0]


@pytest.mark.parametrize("method", ["imitating", "learning"])
def test_dict_observations_work_with_custom_network(method):
    learner = make_learner("dqn", SyncVectorEnv([Largest] * 8), PerNode, **FAST_RECIPE)
    nodes, masks = np.random.default_rng(0).random((200, 3, 1), np.float32), np.ones((200, 3))
    expected = nodes.argmax(axis=1)[:, 0]
    assert not (learner.act({"nodes": nodes}, masks) == expected).any()
    if method == "imitating":
        assert learner.imitate({"nodes": nodes}, masks, expected, updates=40) == 1.0
    else:
        learner.learn(300)
    assert (learner.act({"nodes": nodes}, masks) == expected).all()


def test_other_autoreset_mode_is_rejected():
    envs = SyncVectorEnv([Corridor], autoreset_mode=AutoresetMode.SAME_STEP)
    with pytest.raises(ValueError, match="NEXT_STEP"):
        make_learner("dqn", envs, create_biased_network)
