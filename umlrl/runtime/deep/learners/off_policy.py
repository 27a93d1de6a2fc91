"""Implement the learners with a replay buffer: double DQN and discrete soft actor-critic."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.data import Categorical, MultiStep
from torchrl.modules import QValueActor
from torchrl.objectives import DiscreteSACLoss, DQNLoss, HardUpdate, LossModule

from ...storage.arrays import BoolArray, FloatArray, IntArray
from ..networks import select_best_valid
from .base import AnyVectorEnv, DeepLearner, Recipe

REPLAY_KEYS = (
    *("observation", "action_mask", "action", "steps_to_next_obs"),
    *(("next", key) for key in ("observation", "action_mask", "reward", "done", "terminated")),
)


class OffPolicyLearner(DeepLearner):
    """Explores with Dabney, Ostrovski and Barreto's temporally extended epsilon-greedy.

    A random action is repeated for a zeta-distributed number of steps, while it is valid. Single
    random steps cancel out, and so never reach a distant goal as in MountainCar.
    """

    def __init__(
        self, envs: AnyVectorEnv, networks: Sequence[nn.Module], recipe: Recipe, seed: int
    ) -> None:
        super().__init__(envs, networks, recipe, seed)
        self.loss.make_value_estimator(gamma=recipe.gamma)
        self._target_updater = HardUpdate(self.loss, value_network_update_interval=0)
        self._repeat_counts, self._random_actions = np.zeros((2, envs.num_envs), int)
        self._off_policy_flags: list[BoolArray] = []

    @abstractmethod
    def _select_policy_actions(self, scores: FloatArray) -> IntArray:
        """Return the actions of the target policy."""

    def _sample_actions(self, scores: FloatArray) -> IntArray:
        recipe, count, repeats = self.recipe, len(scores), self._repeat_counts
        extra_epsilon = (recipe.first_epsilon - recipe.epsilon) * self._exploration_factor
        epsilon = recipe.epsilon + extra_epsilon
        repeats[self._is_done | ~self._masks[np.arange(count), self._random_actions]] = 0
        starting = np.flatnonzero((repeats <= 0) & (self.rng.random(count) < epsilon))
        repeats[starting] = self.rng.zipf(2.0, len(starting))
        noise = self.rng.random((len(starting), scores.shape[1]))
        self._random_actions[starting] = select_best_valid(noise, self._masks[starting])
        repeats -= 1
        actions = self._select_policy_actions(scores)
        self._off_policy_flags.append((repeats >= 0) & (self._random_actions != actions))
        return np.where(self._off_policy_flags[-1], self._random_actions, actions)

    def _store_rollout(self, rollout: TensorDict) -> None:
        is_off_policy = torch.as_tensor(np.stack(self._off_policy_flags, axis=1))
        self._off_policy_flags = []
        if not self._warm_up_rounds:
            # An n-step return is cut before a random action, whose reward is not the policy's.
            # With sparse rewards it is not cut, since only random actions find them.
            rollout["next", "done"][:, :-1, 0] |= is_off_policy[:, 1:]
        # MultiStep shifts every key but `done` and `terminated`, so a copy of that is shifted.
        rollout["next", "is_final"] = rollout["next", "terminated"]
        rollout = MultiStep(max(self.recipe.gamma, 1e-30), self.recipe.lookahead)(rollout)
        rollout["next", "done"] = rollout["next", "terminated"] = rollout["next", "is_final"]
        rollout["steps_to_next_obs"] = rollout["steps_to_next_obs"][..., None]
        self.replay_buffer.extend(rollout.select(*REPLAY_KEYS)[rollout["real"]])

    def _run_updates(self, rollout: TensorDict) -> None:
        recipe = self.recipe
        self._target_updater.step()
        for batch in self.replay_buffer.sample(recipe.updates * recipe.batch).split(recipe.batch):
            self._train_on_batch(batch)


class DQN(OffPolicyLearner):
    """Double DQN with n-step returns."""

    DEFAULT_RECIPE = Recipe(
        rate=3e-3, rollout=16, updates=16, batch=256, lookahead=6, epsilon=0.02, exploring=10
    )

    @staticmethod
    def get_output_counts(action_count: int, recipe: Recipe) -> Sequence[int]:
        """Return the output count of the one Q-network."""
        return (action_count,)

    def _create_loss(self) -> LossModule:
        actions = Categorical(self.action_count)
        values = QValueActor(self.actor, spec=actions, action_mask_key="action_mask")
        return DQNLoss(values, double_dqn=True, action_space="categorical")

    def _select_policy_actions(self, scores: FloatArray) -> IntArray:
        return select_best_valid(scores, self._masks)


class SAC(OffPolicyLearner):
    """Discrete soft actor-critic with n-step returns and a tuned temperature."""

    DEFAULT_RECIPE = Recipe(
        rate=3e-3, rollout=16, updates=12, batch=256, lookahead=8, epsilon=0.02, entropy=0.2
    )

    @staticmethod
    def get_output_counts(action_count: int, recipe: Recipe) -> Sequence[int]:
        """Return the output counts of the actor and the two critics."""
        return action_count, action_count, action_count

    def get_networks(self) -> Sequence[nn.Module]:
        """Return the networks, after updating the critics from the copy that the loss trains."""
        for critic, weights in zip(
            self._critics, self.loss.qvalue_network_params.data, strict=True
        ):
            TensorDict.from_module(critic).data.update_(weights)
        return self._networks

    def _create_loss(self) -> LossModule:
        self._critics = [
            TensorDictModule(critic, ["observation"], ["action_value"])
            for critic in self._networks[1:]
        ]
        actor = self._create_stochastic_actor(self.actor)
        return DiscreteSACLoss(
            actor, self._critics, action_space="categorical", loss_function="l2", target_entropy=0.0
        )

    def _select_policy_actions(self, scores: FloatArray) -> IntArray:
        return select_best_valid(scores + self.rng.gumbel(size=scores.shape), self._masks)

    def _run_updates(self, rollout: TensorDict) -> None:
        if not self.rounds:
            # The temperature is tuned slowly, so it starts at the scale of a step's reward.
            reward_scale = float(rollout["next", "reward"].abs().mean())
            self.loss.log_alpha.data.fill_(math.log(max(0.3 * reward_scale, 1e-3)))
        super()._run_updates(rollout)

    def _train_on_batch(self, batch: TensorDict) -> None:
        # The maximum entropy depends on the number of valid actions.
        max_entropy = batch["action_mask"].sum(dim=-1).log().mean()
        self.loss.target_entropy.fill_(self.recipe.entropy * float(max_entropy))
        super()._train_on_batch(batch)
