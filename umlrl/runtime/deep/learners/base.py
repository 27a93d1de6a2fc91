"""Implement what the three learners share: rollouts, gradient steps and imitation learning."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import ArrayLike
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import LossModule

from ...storage.arrays import BoolArray, FloatArray, IntArray
from ..networks import select_best_valid

# TorchRL logs each buffer that it creates to standard output, which is reserved for results.
logging.getLogger("torchrl").setLevel(logging.WARNING)

type AnyVectorEnv = VectorEnv[Any, Any, Any]
type Observations = np.ndarray | Mapping[str, np.ndarray]

MASKED_LOGIT = -1e9
"""The logit of an invalid action. With -inf, probability 0 times its logarithm would be NaN."""

MIN_INFORMATIVE_STEPS = 8
"""Updates start after this many steps have terminated, or had another reward than the first step.

Until then the rewards carry no signal, and updates would only reduce exploration.
"""


@dataclass(frozen=True)
class Recipe:
    """A learner's hyperparameters. A round is one rollout in each environment, and its updates."""

    rate: float
    """The learning rate of Adam."""
    rollout: int
    """The steps of each environment in a round."""
    updates: int
    """The gradient steps in a round."""
    batch: int
    gamma: float = 0.99
    capacity: int = 100_000
    """The size of the replay buffer."""
    lookahead: int = 1
    """DQN and SAC: the n of n-step returns."""
    first_epsilon: float = 1.0
    epsilon: float = 0.05
    exploring: int = 20
    """The half-life, in rounds, of the extra exploration at the start."""
    entropy: float = 0.0
    """PPO: the entropy coefficient. SAC: the target entropy, as a fraction of the maximum."""
    trace: float = 0.9
    """PPO: the lambda of generalized advantage estimation."""
    shared: bool = False
    """PPO: whether one network is both actor and critic, with the value as its last output."""
    threads: int = 1
    """Small networks learn no faster on more threads, and far more slowly on a busy machine."""


class DeepLearner(ABC):
    """A learner on environments that reset on the step after an episode ends, as is the default.

    Masks come from `info["action_mask"]`. An observation is an array or a dict of arrays, which a
    network receives as a tensor or a TensorDict. The first network selects the actions.
    """

    DEFAULT_RECIPE: ClassVar[Recipe]

    def __init__(
        self, envs: AnyVectorEnv, networks: Sequence[nn.Module], recipe: Recipe, seed: int
    ) -> None:
        if (mode := envs.metadata.get("autoreset_mode")) is not AutoresetMode.NEXT_STEP:
            raise ValueError(f"envs must have autoreset_mode=NEXT_STEP, not {mode}")
        self.envs, self.recipe, self.rng = envs, recipe, np.random.default_rng(seed)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.action_count, self.steps, self._informative_steps = count_actions(envs), 0, 0
        self.rounds = self._warm_up_rounds = 0
        """The rounds with updates, and those without, before MIN_INFORMATIVE_STEPS was reached."""
        self._first_reward = None
        self._networks = [network.to(self.device) for network in networks]
        self.actor = self._networks[0]
        self.loss = self._create_loss()
        self.optimizer = torch.optim.Adam(self.loss.parameters(), recipe.rate, fused=True)
        self.replay_buffer = ReplayBuffer(
            storage=LazyTensorStorage(recipe.capacity),
            generator=torch.Generator().manual_seed(self.generate_seed()),
        )
        self._observations, info = envs.reset(seed=self.generate_seed())
        self._masks, self._is_done = self._read_masks(info), np.zeros(envs.num_envs, bool)

    @staticmethod
    @abstractmethod
    def get_output_counts(action_count: int, recipe: Recipe) -> Sequence[int]:
        """Return the number of outputs of each network."""

    @abstractmethod
    def _create_loss(self) -> LossModule: ...

    @abstractmethod
    def _sample_actions(self, scores: FloatArray) -> IntArray:
        """Sample valid actions from the behavior policy, given the first network's `scores`."""

    @abstractmethod
    def _store_rollout(self, rollout: TensorDict) -> None: ...

    @abstractmethod
    def _run_updates(self, rollout: TensorDict) -> None: ...

    def get_networks(self) -> Sequence[nn.Module]:
        """Return the networks with their current weights."""
        return self._networks

    def learn(self, steps: int = 1) -> None:
        """Train for at least `steps` more environment steps, in whole rounds."""
        stop = self.steps + steps
        with self._limit_threads():
            while self.steps < stop:
                rollout = self._collect_rollout()
                self._store_rollout(rollout)
                if self._informative_steps < MIN_INFORMATIVE_STEPS:
                    self._warm_up_rounds += 1
                else:
                    self._run_updates(rollout)
                    self.rounds += 1

    def act(self, observations: Observations, masks: ArrayLike) -> IntArray:
        """Return the greedy action for each of a batch of `observations`, among its `masks`."""
        return select_best_valid(self._compute_scores(observations), masks)

    def imitate(
        self, observations: Observations, masks: ArrayLike, actions: IntArray, updates: int
    ) -> float:
        """Train the first network on demonstrations, with a cross-entropy loss.

        Args:
            observations: A batch of observations.
            masks: The valid actions for each.
            actions: The demonstrated action for each.
            updates: The number of gradient steps.

        Returns:
            The fraction of the demonstrations whose action it then selects.
        """
        examples = TensorDict(
            {"observation": observations, "mask": np.asarray(masks, bool), "action": actions},
            [len(actions)],
        )
        optimizer = torch.optim.Adam(self.actor.parameters(), self.recipe.rate, fused=True)
        with self._limit_threads():
            for _ in range(updates):
                batch = examples[self.rng.integers(len(actions), size=self.recipe.batch)]
                batch = batch.to(self.device)
                logits = self._compute_logits(batch["observation"])
                logits = logits.masked_fill(~batch["mask"], MASKED_LOGIT)
                _step_optimizer(
                    optimizer, nn.functional.cross_entropy(logits, batch["action"].long())
                )
            correct_count = sum(
                (self.act(batch["observation"], batch["mask"]) == batch["action"].numpy()).sum()
                for batch in examples.split(self.recipe.batch)
            )
        return float(correct_count / len(actions))

    def generate_seed(self) -> int:
        """Draw a seed from the learner's random generator."""
        return int(self.rng.integers(2**62))

    def scale_learning_rate(self, factor: float) -> None:
        """Multiply the learning rate by `factor`."""
        for group in self.optimizer.param_groups:
            group["lr"] *= factor

    def export_replay_sample(self, max_count: int) -> dict[str, np.ndarray]:
        """Return up to `max_count` items of the replay buffer, as arrays with dotted keys."""
        # They are evenly spaced, since a random sample would change the subsequent training.
        size = len(self.replay_buffer)
        indices = np.linspace(0, size - 1, min(max_count, size)).astype(int)
        sample = self.replay_buffer[torch.as_tensor(indices)].flatten_keys() if len(indices) else {}
        return {name: tensor.numpy() for name, tensor in sample.items()}

    def import_replay_sample(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Add transitions from `export_replay_sample` to the replay buffer of DQN or SAC."""
        sample = TensorDict(dict(arrays), [len(next(iter(arrays.values())))])
        self.replay_buffer.extend(sample.unflatten_keys())
        self._informative_steps += MIN_INFORMATIVE_STEPS

    def _collect_rollout(self) -> TensorDict:
        """Return a row of steps for each environment. Autoreset steps have `real` false."""
        observations, masks, steps = [self._observations], [self._masks], []
        for _ in range(self.recipe.rollout):
            actions = self._sample_actions(self._compute_scores(self._observations))
            is_real = ~self._is_done
            self._observations, rewards, terminated, truncated, info = self.envs.step(actions)
            self._masks, self._is_done = self._read_masks(info), terminated | truncated
            observations.append(self._observations)
            masks.append(self._masks)
            steps.append((actions, is_real, rewards, terminated, self._is_done))
        actions, is_real, rewards, terminated, is_done = map(_stack_steps, zip(*steps, strict=True))
        self.steps += int(is_real.sum())
        if self._first_reward is None:
            self._first_reward = rewards[0, 0]
        is_informative = is_real & (terminated | (rewards != self._first_reward))
        self._informative_steps += int(is_informative.sum())
        states = TensorDict(
            {"observation": _stack_steps(observations), "action_mask": _stack_steps(masks)},
            [len(actions), len(observations)],
        )
        outcomes = {"reward": rewards.astype(np.float32), "terminated": terminated, "done": is_done}
        successors = states[:, 1:].update(
            {key: array[..., None] for key, array in outcomes.items()}
        )
        return states[:, :-1].update({"action": actions, "real": is_real, "next": successors})

    def _read_masks(self, info: Mapping[str, Any]) -> BoolArray:
        """Return the masks in `info`. An empty mask ends its episode, so it allows any action."""
        shape = self.envs.num_envs, self.action_count
        masks = np.broadcast_to(np.asarray(info.get("action_mask", True), bool), shape)
        return np.asarray(masks | ~masks.any(axis=1, keepdims=True))

    def _compute_scores(self, observations: Observations) -> FloatArray:
        if isinstance(observations, Mapping):
            inputs = TensorDict(dict(observations)).auto_batch_size_(1).to(self.device)
        else:
            inputs = torch.as_tensor(observations, device=self.device)
        with torch.no_grad():
            return self._compute_logits(inputs).cpu().numpy()

    def _compute_logits(self, inputs: torch.Tensor | TensorDict) -> torch.Tensor:
        outputs: torch.Tensor = self.actor(inputs)
        return outputs[..., : self.action_count]

    @property
    def _exploration_factor(self) -> float:
        """The remaining fraction of the extra exploration at the start, from 1 toward 0."""
        return float(0.5 ** (self.rounds / self.recipe.exploring))

    @staticmethod
    def _create_stochastic_actor(actor: nn.Module, *other_outputs: str) -> ProbabilisticActor:
        return ProbabilisticActor(
            TensorDictModule(actor, ["observation"], ["logits", *other_outputs]),
            in_keys={"logits": "logits", "mask": "action_mask"},
            distribution_class=MaskedCategorical,
            distribution_kwargs={"neg_inf": MASKED_LOGIT},
            return_log_prob=True,
        )

    def _train_on_batch(self, batch: TensorDict) -> None:
        outputs = self.loss(batch.to(self.device))
        loss = sum(value for key, value in outputs.items() if key.startswith("loss"))
        _step_optimizer(self.optimizer, loss)

    @contextmanager
    def _limit_threads(self) -> Iterator[None]:
        previous = torch.get_num_threads()
        torch.set_num_threads(self.recipe.threads)
        try:
            yield
        finally:
            torch.set_num_threads(previous)


def count_actions(envs: AnyVectorEnv) -> int:
    """Return the size of the action space. Raise ValueError unless it is Discrete from 0."""
    space = envs.single_action_space
    if not isinstance(space, Discrete) or space.start:
        raise ValueError(f"envs must have discrete actions that are numbered from 0, not {space}")
    return int(space.n)


def _step_optimizer(optimizer: torch.optim.Optimizer, loss: Any) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _stack_steps(steps: Sequence[Any]) -> Any:
    """Stack arrays, or nested dicts of arrays, along a time axis after the environment axis."""
    if isinstance(steps[0], Mapping):
        return {name: _stack_steps([step[name] for step in steps]) for name in steps[0]}
    return np.stack(steps, axis=1)
