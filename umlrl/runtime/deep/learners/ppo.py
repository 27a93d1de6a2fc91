"""Implement proximal policy optimization (Schulman and others, 2017)."""

from collections.abc import Sequence

import numpy as np
import torch
from tensordict import TensorDict
from torch import nn
from torchrl.modules import ValueOperator
from torchrl.objectives import ClipPPOLoss, LossModule
from torchrl.objectives.value.functional import generalized_advantage_estimate

from ...storage.arrays import FloatArray, IntArray
from ..networks import select_best_valid
from .base import DeepLearner, Recipe

NOISE_REUSE_STEPS = 20
"""With sparse rewards, the mean number of steps for which sampling noise is initially reused."""

SPARSE_REWARD_TRACE = 0.95
"""With sparse rewards, the minimum lambda, so that each reward is credited to earlier steps."""


class ActorCritic(nn.Module):
    """An actor and a critic, as two networks or as one."""

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, inputs: torch.Tensor | TensorDict) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the logits and the state values for a batch of `inputs`."""
        outputs = torch.cat([network(inputs) for network in self.networks], dim=-1)
        return outputs[..., :-1], outputs[..., -1:]


class PPO(DeepLearner):
    """PPO with the clipped objective and generalized advantage estimation."""

    DEFAULT_RECIPE = Recipe(rate=3e-3, rollout=32, updates=12, batch=512, entropy=0.15)

    @staticmethod
    def get_output_counts(action_count: int, recipe: Recipe) -> Sequence[int]:
        """Return the output counts of the shared network, or of the actor and the critic."""
        return (action_count + 1,) if recipe.shared else (action_count, 1)

    def _create_loss(self) -> LossModule:
        # The loss runs the actor first, so its critic only has to read the value.
        self._actor_critic = ActorCritic(self._networks)
        return ClipPPOLoss(
            self._create_stochastic_actor(self._actor_critic, "value"),
            ValueOperator(nn.Identity(), ["value"]),
            entropy_coeff=self.recipe.entropy,
            functional=False,
        )

    def _sample_actions(self, scores: FloatArray) -> IntArray:
        """Sample from the softmax. With sparse rewards, the Gumbel noise is reused across steps."""
        noise = self.rng.gumbel(size=scores.shape)
        if self._warm_up_rounds:
            resample_probability = 1 / (1 + NOISE_REUSE_STEPS * self._exploration_factor)
            is_reused = self.rng.random(len(noise)) > resample_probability
            noise[is_reused] = self._noise[is_reused]
        self._noise: FloatArray = noise
        return select_best_valid(scores + noise, self._masks)

    def _store_rollout(self, rollout: TensorDict) -> None:
        self.replay_buffer.extend(rollout.select("observation").reshape(-1))

    def _run_updates(self, rollout: TensorDict) -> None:
        steps, recipe = self._compute_advantages(rollout.to(self.device)), self.recipe
        if not len(steps):
            return
        size = min(recipe.batch, len(steps))
        # The use counts of any two steps differ by at most 1.
        order = np.resize(self.rng.permutation(len(steps)), recipe.updates * size)
        for batch in steps[order].split(size):
            self._train_on_batch(batch)

    @torch.no_grad()
    def _compute_advantages(self, rollout: TensorDict) -> TensorDict:
        """Return the real steps, each with its advantage, value target and log-probability."""
        successors, steps = rollout["next"], rollout.reshape(-1)
        # One batch at a time fits the CPU cache.
        parts = (self._actor_critic(part["observation"]) for part in steps.split(self.recipe.batch))
        logits, values = map(torch.cat, zip(*parts, strict=True))
        policy = self.loss.actor_network.build_dist_from_params(steps.copy().set("logits", logits))
        steps[self.loss.tensor_keys.sample_log_prob] = policy.log_prob(steps["action"])
        values = values.reshape(*rollout.shape, 1)
        _, last_values = self._actor_critic(successors[:, -1]["observation"])
        advantages, targets = generalized_advantage_estimate(
            self.recipe.gamma,
            max(self.recipe.trace, SPARSE_REWARD_TRACE * bool(self._warm_up_rounds)),
            values,
            torch.cat([values[:, 1:], last_values[:, None]], dim=1),
            successors["reward"],
            successors["done"],
            successors["terminated"],
        )
        steps["advantage"], steps["value_target"] = advantages.flatten(0, 1), targets.flatten(0, 1)
        steps = steps.exclude("next")[steps["real"]]
        advantages = steps["advantage"] - steps["advantage"].mean()
        return steps.set("advantage", advantages / (advantages.square().mean().sqrt() + 1e-8))
