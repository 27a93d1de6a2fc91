"""Train a deep agent on a plant, with periodic validation and early stopping."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import cast

from ..core.plant import Plant
from ..core.variables import Value
from ..deep.checkpoint import NetworkCheckpoint
from ..deep.learners import make_learner
from ..deep.learners.modules import NetworkModule, initialize_network
from ..deep.neighborhoods import build_neighborhood_layout
from ..deep.normalized_env import NormalizedVectorEnv, estimate_normalization
from ..deep.policy import DeepPolicy
from ..deep.storage import read_checkpoint
from ..policies.evaluation import sample_total_rewards
from ..policies.policy import Policy, PolicySource
from ..policies.training import StopReason, TrainingSummary
from ..storage.errors import ModelError
from ..storage.progress import ProgressCallback, ignore_progress
from .deep_defaults import create_deep_config
from .settings import MAX_COUNT, Settings
from .trainer import Trainer

MAX_STALLS, LEARNING_RATE_DECAY = 3, 0.3
"""A stall is 50% more rounds without improvement. It lowers the learning rate, or ends the run."""

GRACE_ROUNDS = 80
"""Until the first improvement, no stall is counted within this many rounds."""

MAX_ROUNDS, MAX_WARM_UP_STEPS = 5_000, 3_000_000
"""The limits of a run with no length: overall, and while it finds no informative transitions."""


class DeepTrainer(Trainer):
    """One run of a deep agent; see `make_trainer` for the arguments.

    Each validation run has the same seed, and scores the mean total reward. The trainer's policy
    is the checkpoint with the best score.
    """

    def __init__(
        self,
        plant: Plant,
        settings: Settings,
        start: Mapping[str, Value] | None = None,
        warm: PolicySource | None = None,
    ) -> None:
        start_time, metadata = perf_counter(), plant.metadata
        super().__init__(plant, settings, start)
        self._config = config = create_deep_config(settings, metadata, warm is not None)
        plant = self._training_plant
        initial = None if warm is None else _load_warm_checkpoint(warm, settings)
        normalization = estimate_normalization(plant, config.recipe["gamma"], settings.seed)
        if initial:
            initial = initial.adapt_to(metadata, normalization)
            normalization = initial.normalization
        self._normalization = normalization
        self._env = NormalizedVectorEnv(
            plant, config.environment_count, normalization, settings.mask
        )
        layout = build_neighborhood_layout(metadata) if config.is_large and not initial else None
        networks, input_count = iter(initial.networks if initial else ()), len(normalization.names)

        def create_module(output_count: int) -> NetworkModule:
            sizes = input_count, config.width, output_count
            return NetworkModule(next(networks, None) or initialize_network(*sizes, layout))

        # An edit may have made a small model large, but its networks keep their architecture.
        recipe = config.recipe | ({"shared": len(initial.networks) == 1} if initial else {})
        self.learner = make_learner(
            settings.agent, self._env, create_module, settings.seed, **recipe
        )
        if initial and "action" in initial.replay_sample:
            self.learner.import_replay_sample(initial.replay_sample)
        self._validation_seed = self.learner.generate_seed()
        self.best_checkpoint = self._create_checkpoint()
        self.best_score = self._score_checkpoint(self.best_checkpoint)
        self._initial_score = self._reference_score = self.best_score
        self._reference_round, self._stall_count, self._next_validation = 0, 0, 2
        self._seconds = perf_counter() - start_time

    def advise(self, advice: object) -> None:
        """Raise ModelError, since only tabular agents support advice."""
        raise ModelError(f"{self.settings.agent} takes no advice: only tabular agents do.")

    def train(self, progress: ProgressCallback[int, int] = ignore_progress) -> DeepPolicy:
        """Train as `Trainer.train` describes. Ctrl-C before the first update propagates."""
        try:
            for _ in self.generate_scores(progress):
                pass
        except KeyboardInterrupt:
            if not self.learner.rounds:
                raise  # Nothing was learned, so nothing should replace an older policy.
            return self.policy("interrupted")
        if self._has_length:
            return self.policy()
        return self.policy("plateau" if self._stall_count >= MAX_STALLS else "unsettled")

    def generate_scores(
        self, progress: ProgressCallback[int, int] = ignore_progress
    ) -> Iterator[float]:
        """Train as `train` does, and yield `best_score` after each validation run."""
        for score in self._run_rounds(self.settings.steps or MAX_COUNT, progress):
            yield score
            if self._stall_count >= MAX_STALLS and not self._has_length:
                return

    def run(self, stop: int, progress: ProgressCallback[int, int] = ignore_progress) -> bool:
        """Continue to at least `stop` steps. Return False if the episode limit is reached."""
        for _ in self._run_rounds(stop, progress):
            pass
        return self._has_episodes_left

    def policy(self, stopped: StopReason | None = None) -> DeepPolicy:
        """Return the best checkpoint as a policy, with a sample of the replay buffer."""
        sample, env = self.learner.export_replay_sample(self._config.saved_replay_size), self._env
        policy = DeepPolicy(self.plant, replace(self.best_checkpoint, replay_sample=sample))
        stopped = stopped or ("steps" if self._has_episodes_left else "episodes")
        totals = self.learner.steps, env.episodes, env.successes, env.failures, env.invalid_steps
        policy.training = TrainingSummary(stopped, *totals, env.total_reward, self._seconds)
        return policy

    @property
    def _has_length(self) -> bool:
        return bool(self.settings.steps or self.settings.episodes)

    @property
    def _has_episodes_left(self) -> bool:
        return self._env.episodes < (self.settings.episodes or MAX_COUNT)

    def _should_continue(self, stop: int) -> bool:
        rounds, steps = self.learner.rounds, self.learner.steps
        if stop == MAX_COUNT and not self._has_length:
            return rounds < MAX_ROUNDS if rounds else steps < MAX_WARM_UP_STEPS
        return steps < stop and self._has_episodes_left

    def _run_rounds(self, stop: int, progress: ProgressCallback[int, int]) -> Iterator[float]:
        while self._should_continue(stop):
            start_time = perf_counter()
            self.learner.learn()
            progress(self.learner.steps, self._env.episodes)
            is_due = self.learner.rounds >= self._next_validation or not self._should_continue(stop)
            if is_due:
                self._run_validation()
            self._seconds += perf_counter() - start_time
            if is_due:
                yield self.best_score

    def _create_checkpoint(self) -> NetworkCheckpoint:
        modules, actions = self.learner.get_networks(), self.plant.metadata.actions
        networks = [cast(NetworkModule, module).to_arrays() for module in modules]
        return NetworkCheckpoint(self.settings.agent, networks, self._normalization, actions)

    def _score_checkpoint(self, checkpoint: NetworkCheckpoint) -> float:
        policy = DeepPolicy(self._training_plant, checkpoint)
        episodes = self._config.validation_episodes
        return math.fsum(sample_total_rewards(policy, episodes, self._validation_seed)) / episodes

    def _run_validation(self) -> None:
        checkpoint, rounds, config = self._create_checkpoint(), self.learner.rounds, self._config
        if not checkpoint.is_finite():
            raise ModelError(f"{checkpoint.agent} has diverged. Use a smaller alpha.")
        if (score := self._score_checkpoint(checkpoint)) >= self.best_score:
            self.best_checkpoint, self.best_score = checkpoint, score
        self._next_validation = rounds + max(config.validation_interval, rounds // 10)
        if score > self._reference_score + config.min_improvement * abs(self._reference_score):
            self._reference_score, self._reference_round = score, rounds
        can_stall = self._reference_score > self._initial_score or rounds >= GRACE_ROUNDS
        stall_rounds = max(config.early_stopping_rounds, self._reference_round // 2)
        if can_stall and rounds - self._reference_round >= stall_rounds:
            self._reference_round, self._stall_count = rounds, self._stall_count + 1
            if self._stall_count < MAX_STALLS and self.settings.alpha is None:
                self.learner.scale_learning_rate(LEARNING_RATE_DECAY)


def _load_warm_checkpoint(warm: PolicySource, settings: Settings) -> NetworkCheckpoint:
    if isinstance(warm, Policy):
        checkpoint = warm.checkpoint if isinstance(warm, DeepPolicy) else None
    else:
        checkpoint, _ = read_checkpoint(Path(warm)) or (None, None)
    if checkpoint is None or checkpoint.agent != settings.agent:
        kind = f"was learned by {checkpoint.agent}" if checkpoint else "is a table"
        raise ModelError(f"{settings.agent} cannot warm-start from a policy that {kind}.")
    if settings.width not in (None, width := len(checkpoint.networks[0].biases[0])):
        raise ModelError(
            f"Invalid width={settings.width}: the warm-start policy has width {width}."
        )
    return checkpoint
