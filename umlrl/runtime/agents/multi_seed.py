"""Train with several seeds, and select the run with the highest total reward."""

from dataclasses import dataclass, replace
from functools import partial

from ..core.plant import Plant
from ..policies.policy import Policy, PolicySource
from ..storage.progress import ProgressCallback, ignore_progress
from . import make_trainer
from .convergence import check_convergence
from .out_of_memory import TrainingMemoryError, recover_policy
from .settings import Settings
from .transition_batches import AdviceSource


@dataclass
class MultiSeedResult:
    """The result of `train_best_of`."""

    best_policy: Policy
    """The policy of the first run with the highest total reward."""
    total_rewards: list[float]
    """The reward that each run collected during training, in the order of the seeds."""
    is_interrupted: bool = False


def train_best_of(
    plant: Plant,
    settings: Settings,
    run_count: int,
    warm: PolicySource | None = None,
    advice: AdviceSource | None = None,
    progress: ProgressCallback[int, int, int] = ignore_progress,
) -> MultiSeedResult:
    """Train with `run_count` consecutive seeds, starting at `settings.seed`.

    `progress` receives the index of the run, its step count and its episode count. The other
    arguments are those of `train`.

    Raises:
        KeyboardInterrupt: On Ctrl-C, if nothing was learned. Otherwise Ctrl-C only ends the runs.
        TrainingMemoryError: If memory runs out. Its `policy` is the best one so far.
    """
    result: MultiSeedResult | None = None
    try:
        for run in range(run_count):
            trainer = make_trainer(plant, replace(settings, seed=settings.seed + run), warm=warm)
            if advice:
                trainer.advise(advice)
            with recover_policy(trainer):
                policy = trainer.train(partial(progress, run))
            assert policy.training
            total = policy.training.total_reward
            is_partial = policy.training.stopped == "interrupted"
            # An interrupted run counts only if there is no other.
            if result is None:
                result = MultiSeedResult(policy, [total]) if policy or not is_partial else None
            elif not is_partial:
                if total > max(result.total_rewards):
                    result.best_policy = policy
                result.total_rewards.append(total)
            if is_partial:
                raise KeyboardInterrupt
    except TrainingMemoryError as error:
        error.policy = result.best_policy if result else error.policy
        raise
    except KeyboardInterrupt:
        if result is None:
            raise
        result.is_interrupted = True
    assert result
    if not result.is_interrupted:
        result.best_policy = check_convergence(result.best_policy, settings, may_solve=not advice)
    return result
