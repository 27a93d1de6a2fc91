"""Normalize the observations and rewards of a plant's vector environment for a deep learner."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorWrapper

from ..core.plant import Plant
from ..envs.observation import ObservationEncoder
from ..envs.vector_environment import VectorEnvironment
from ..storage.arrays import BoolArray, FloatArray, IntArray
from .checkpoint import Normalization
from .networks import select_best_valid

SAMPLED_ENVIRONMENTS, SAMPLED_STEPS = 32, 128


class NormalizedVectorEnv(VectorWrapper):
    """Normalizes observations and rewards, optionally hides the masks, and counts episodes.

    Under the objective "average" it also hides the ends of episodes: the last step of one leads to
    the start of the next.
    """

    def __init__(
        self, plant: Plant, count: int, normalization: Normalization, has_masks: bool
    ) -> None:
        self._is_continuing = plant.metadata.task.objective == "average"
        mode = AutoresetMode.SAME_STEP if self._is_continuing else AutoresetMode.NEXT_STEP
        super().__init__(VectorEnvironment(plant, count, autoreset_mode=mode, threads=1))
        self.metadata = self.env.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self._normalize = normalization.create_normalizer(ObservationEncoder(plant.metadata))
        self._reward_scale, self._has_masks = normalization.reward_scale, has_masks
        self._indices = np.arange(count)
        self.episodes = self.successes = self.failures = self.invalid_steps = 0
        self.total_reward = 0.0

    def reset(self, **arguments: Any) -> tuple[FloatArray, dict[str, Any]]:
        """Reset the environments, and return their normalized observations."""
        observations, info = self.env.reset(**arguments)
        self._masks, self._is_done = info["action_mask"], np.zeros(self.num_envs, bool)
        return self._normalize(observations), info if self._has_masks else {}

    def step(
        self, actions: IntArray
    ) -> tuple[FloatArray, FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        """Step the environments. The counters get the unnormalized rewards."""
        is_invalid = ~self._is_done & (self._masks[self._indices, actions] == 0)
        self.invalid_steps += int(np.count_nonzero(is_invalid))
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._masks, self._is_done = info["action_mask"], terminated | truncated
        successes = int(np.count_nonzero(info.get("final_info", info)["is_success"]))
        self.episodes += int(np.count_nonzero(self._is_done))
        self.successes += successes
        self.failures += int(np.count_nonzero(terminated & ~truncated)) - successes
        self.total_reward += float(rewards.sum())
        if self._is_continuing:
            terminated = truncated = self._is_done = np.zeros(self.num_envs, bool)
        inputs, info = self._normalize(observations), info if self._has_masks else {}
        return inputs, rewards / self._reward_scale, terminated, truncated, info


def estimate_normalization(plant: Plant, gamma: float, seed: int) -> Normalization:
    """Estimate the scales of observations and discounted returns under random valid actions."""
    envs = VectorEnvironment(plant, SAMPLED_ENVIRONMENTS, threads=1)
    envs.np_random = rng = np.random.default_rng(seed)
    observations, info = envs.reset()
    batches, square_sum, returns = [observations], 0.0, np.zeros(envs.num_envs)
    for _ in range(SAMPLED_STEPS):
        masks = info["action_mask"]
        actions = select_best_valid(rng.random(masks.shape), masks)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        batches.append(observations)
        returns = gamma * returns + rewards
        square_sum += float(np.square(returns).mean())
        returns[terminated | truncated] = 0.0
    encoder, reward_scale = ObservationEncoder(plant.metadata), (square_sum / SAMPLED_STEPS) ** 0.5
    return Normalization.from_sample(encoder, np.concatenate(batches), reward_scale or 1.0)
