"""Detect drift, retrain the policy, and keep the old one unless the new one is better."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Literal

import numpy as np

from ..agents import make_trainer
from ..agents.out_of_memory import TrainingMemoryError, recover_policy
from ..agents.settings import DEEP_AGENTS, Settings
from ..core.plant import Plant
from ..core.variables import Value
from ..deep.policy import DeepPolicy
from ..policies.evaluation import sample_total_rewards
from ..policies.intervals import IntervalEstimate, estimate_mean
from ..policies.policy import Policy
from ..storage.arrays import FloatArray
from ..storage.errors import ModelError
from ..storage.progress import ProgressCallback, ignore_progress
from .detection import FALSE_ALARMS, has_lower_mean, validate_false_alarms
from .forgetting import forget_minor_neurons
lazy from ..agents.deep_trainer import DeepTrainer
lazy from ..agents.trainer import Trainer

METHODS = ("fine-tuning", "forgetting")
EPISODES = 1000

RECOVERED_FRACTION = 0.95
"""Unless a goal is given, a policy is healed when it has recovered this fraction of the loss."""


@dataclass(frozen=True)
class RetrainingConfig:
    """How a policy is retrained. A table uses only the limits, and resumes from its Q-values."""

    method: str | None = None
    """One of METHODS; by default "fine-tuning"."""
    forget_rate: float = 0.1
    scale_rate: float = 1e-4
    replay: bool = True
    """Whether DQN and SAC start with the transitions that were saved before the drift."""
    steps: int | None = None
    episodes: int | None = None
    """The limits of one attempt. With neither, it stops at a plateau."""

    def __post_init__(self) -> None:
        if self.method not in (None, *METHODS):
            raise ModelError(f"There is no method `{self.method}`. Choose {' or '.join(METHODS)}.")
        for name in ("forget_rate", "scale_rate"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise ModelError(f"Invalid {name}={value}: expected a fraction from 0 to 1.")
        Settings(steps=self.steps, episodes=self.episodes)  # Validates both limits.

    @property
    def forget_rates(self) -> tuple[float, ...]:
        """The forget rate of each attempt. It backs off to 0, which is plain fine-tuning."""
        rate = self.forget_rate * (self.method == "forgetting")
        return (rate, rate / 2, 0.0) if rate else (0.0,)


@dataclass(frozen=True)
class HealingAttempt:
    """One retraining run. The field names are keys of `heal --json`."""

    method: str
    forget_rate: float
    steps: int
    episodes: int
    seconds: float
    total_reward: float
    """The mean over held-out episodes."""
    is_healed: bool


@dataclass(frozen=True)
class Healing:
    """The result of `heal`, with estimates of an episode's total reward. Fields are JSON keys."""

    outcome: Literal["no drift", "tolerated", "healed", "improved", "kept"]
    policy: Policy
    """The policy to use from now on, on the drifted plant."""
    changes: dict[str, tuple[Value, Value]]
    """Each parameter that has drifted, with its old and new value."""
    before: IntervalEstimate
    drifted: IntervalEstimate
    is_drift: bool
    false_alarms: float
    goal: float | None = None
    attempts: tuple[HealingAttempt, ...] = ()
    after: IntervalEstimate | None = None
    """For the best attempt's policy, on separate episodes."""

    @property
    def is_replaced(self) -> bool:
        """Whether `policy` is a retrained one."""
        return self.outcome in ("healed", "improved")


def heal(
    policy: Policy,
    plant: Plant,
    treatment: RetrainingConfig | None = None,
    *,
    goal: float | None = None,
    episodes: int = EPISODES,
    false_alarms: float = FALSE_ALARMS,
    force: bool = False,
    seed: int = 0,
    progress: ProgressCallback[str] = ignore_progress,
    on_abort: Callable[[Policy], None] = lambda _: None,
) -> Healing:
    """Retrain a policy if its mean return has dropped on a plant with changed parameters.

    Args:
        policy: The policy, with the parameters that it was trained for.
        plant: The plant with the current parameters.
        treatment: The retraining method and its limits.
        goal: The mean total reward to reach. By default, RECOVERED_FRACTION of the loss.
        episodes: The size of each sample of returns.
        false_alarms: The significance level of the tests for drift and for improvement.
        force: Whether to retrain even if the mean return has not dropped.
        seed: The seed for sampling and retraining.
        progress: Called periodically with a status line.
        on_abort: Receives the unverified new policy on Ctrl-C, or if memory runs out.

    Raises:
        ModelError: If an argument is invalid, or `policy` is incompatible with `plant`.
    """
    config = treatment or RetrainingConfig()
    validate_false_alarms(false_alarms)
    if goal is not None and not math.isfinite(goal):
        raise ModelError(f"Invalid goal={goal}: expected a finite number.")
    if config.method == "forgetting" and not isinstance(policy, DeepPolicy):
        raise ModelError("The method `forgetting` needs a network, and this policy is a table.")
    if episodes < 1 or math.comb(2 * min(episodes, 20), min(episodes, 20)) * false_alarms < 1:
        raise ModelError(f"Invalid episodes={episodes}: too few to detect a drift.")
    seeds, policy = _generate_seeds(Settings(seed=seed).seed), policy.with_plant(plant)
    new = policy.plant.parameter_values
    changes = {k: (old, new[k]) for k, old in policy.parameters.items() if new.get(k, old) != old}
    original = policy.plant.with_parameters({name: old for name, (old, _) in changes.items()})

    progress("measuring returns")
    before = _sample_returns(policy.with_plant(original), episodes, seeds)
    drifted = _sample_returns(policy, episodes, seeds)
    is_drift = bool(changes) and has_lower_mean(drifted, before, false_alarms, next(seeds))
    means = estimate_mean(before), estimate_mean(drifted)
    result = Healing("no drift", policy, changes, *means, is_drift, false_alarms)
    if not (is_drift or force):
        return result
    if goal is not None and result.drifted.mean >= goal and not force:
        return replace(result, outcome="tolerated", goal=goal)
    if goal is None and is_drift:
        goal = result.drifted.mean + RECOVERED_FRACTION * (result.before.mean - result.drifted.mean)

    runs: list[tuple[HealingAttempt, Policy]] = []

    def get_best_run() -> tuple[HealingAttempt, Policy]:
        return max(runs, key=lambda run: run[0].total_reward)

    def handle_abort(unfinished: Policy) -> None:
        on_abort(get_best_run()[1] if runs else unfinished)

    for rate in config.forget_rates:
        arguments = rate, math.inf if goal is None else goal, episodes, next(seeds)
        runs.append(retrain_policy(policy, config, *arguments, progress, handle_abort))
        if runs[-1][0].is_healed:
            break
    best, candidate = get_best_run()

    # The earlier samples of both policies have a selection bias, so both are sampled again.
    try:
        progress("verifying")
        drifted, after = (_sample_returns(p, episodes, seeds) for p in (policy, candidate))
    except KeyboardInterrupt, MemoryError:
        on_abort(candidate)
        raise
    attempts = tuple(attempt for attempt, _ in runs)
    result = replace(result, goal=goal, attempts=attempts, after=estimate_mean(after))
    if not has_lower_mean(drifted, after, false_alarms, next(seeds)):
        return replace(result, outcome="kept")
    return replace(result, outcome="healed" if best.is_healed else "improved", policy=candidate)


def retrain_policy(
    policy: Policy,
    config: RetrainingConfig,
    forget_rate: float,
    goal: float,
    episodes: int,
    seed: int,
    progress: ProgressCallback[str] = ignore_progress,
    on_abort: Callable[[Policy], None] = lambda _: None,
) -> tuple[HealingAttempt, Policy]:
    """Retrain `policy` on its plant, until it meets `goal` in `episodes` held-out episodes."""
    start_time, seeds = perf_counter(), _generate_seeds(seed)
    settings = Settings(seed=next(seeds), steps=config.steps, episodes=config.episodes)
    method = "relearning"
    if isinstance(policy, DeepPolicy):
        method, checkpoint = "forgetting" if forget_rate else "fine-tuning", policy.checkpoint
        if forget_rate:
            checkpoint = forget_minor_neurons(checkpoint, forget_rate, config.scale_rate, seed)
        if not config.replay:
            checkpoint = replace(checkpoint, replay_sample={})
        policy = DeepPolicy(policy.plant, checkpoint)
        settings = replace(settings, agent=checkpoint.agent)
    trainer = make_trainer(policy.plant, settings, warm=policy)
    candidates = _generate_candidates(
        trainer, goal, lambda n, _: progress(f"{method}: {n:,} steps")
    )
    try:
        with recover_policy(trainer):
            for candidate in candidates:
                assert candidate.training
                if candidate.training.stopped == "interrupted":
                    raise KeyboardInterrupt
                if (mean := float(_sample_returns(candidate, episodes, seeds).mean())) >= goal:
                    break
    except TrainingMemoryError as error:
        on_abort(error.policy)
        raise
    except KeyboardInterrupt:
        on_abort(trainer.policy("interrupted"))
        raise
    assert candidate.training
    costs = candidate.training.steps, candidate.training.episodes, perf_counter() - start_time
    return HealingAttempt(method, forget_rate, *costs, mean, mean >= goal), candidate


def _generate_candidates(
    trainer: Trainer, goal: float, progress: ProgressCallback[int, int]
) -> Iterator[Policy]:
    """Yield each new best network whose validation score meets `goal`, then the final policy."""
    if trainer.settings.agent not in DEEP_AGENTS:  # `isinstance` would import PyTorch.
        yield trainer.train(progress)
        return
    assert isinstance(trainer, DeepTrainer)
    previous = None
    for score in trainer.generate_scores(progress):
        if score >= goal and trainer.best_checkpoint is not previous:
            previous = trainer.best_checkpoint
            yield trainer.policy()
    yield trainer.policy()


def _sample_returns(policy: Policy, episodes: int, seeds: Iterator[int]) -> FloatArray:
    return sample_total_rewards(policy, episodes, next(seeds))


def _generate_seeds(seed: int) -> Iterator[int]:
    rng = np.random.default_rng(seed)
    while True:
        yield int(rng.integers(2**62))
