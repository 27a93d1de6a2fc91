"""Provide DQN, PPO and discrete SAC with action masks, on TorchRL's losses.

A learner takes any Gymnasium vector environment with discrete actions, and any PyTorch networks.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...storage.extras import require_extra

# ruff: noqa: E402
require_extra("deep", "A deep agent", "torch", "torchrl")

import torch

from .base import AnyVectorEnv, DeepLearner, Recipe, count_actions
from .off_policy import DQN, SAC
from .ppo import PPO

__all__ = ["Recipe", "make_learner"]

LEARNER_CLASSES: dict[str, type[DeepLearner]] = {"dqn": DQN, "ppo": PPO, "sac": SAC}


def make_learner(
    agent: str,
    envs: AnyVectorEnv,
    network: Callable[[int], torch.nn.Module],
    seed: int = 0,
    **recipe: Any,
) -> DeepLearner:
    """Create a learner with newly initialized networks.

    Args:
        agent: "dqn", "ppo" or "sac".
        envs: A vector environment with discrete actions and the default autoreset mode.
        network: Called with an output count, once for each network, to create a module that maps
            a batch of observations to that many outputs each.
        seed: The seed for the initial weights, the environments and the exploration.
        **recipe: Overrides of the agent's default `Recipe`.

    Raises:
        ValueError: If `envs` has another action space or autoreset mode.
    """
    learner_class = LEARNER_CLASSES[agent]
    merged = replace(learner_class.DEFAULT_RECIPE, **recipe)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        networks = list(map(network, learner_class.get_output_counts(count_actions(envs), merged)))
    return learner_class(envs, networks, merged, seed)
