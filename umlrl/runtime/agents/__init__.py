"""Train tabular and deep agents. The imports are lazy, since `--help` needs `Settings`."""

from collections.abc import Mapping

from .settings import DEEP_AGENTS, Settings
lazy from ..core.plant import Plant
lazy from ..core.variables import Value
lazy from ..policies.policy import Policy, PolicySource, get_provenance
lazy from .convergence import check_convergence
lazy from .deep_trainer import DeepTrainer
lazy from .out_of_memory import recover_policy
lazy from .tabular_trainer import TabularTrainer
lazy from .trainer import Trainer
lazy from .transition_batches import AdviceSource

__all__ = ["Settings", "make_trainer", "train"]


def make_trainer(
    plant: Plant,
    settings: Settings,
    start: Mapping[str, Value] | None = None,
    warm: PolicySource | None = None,
) -> Trainer:
    """Create a training run of the agent that `settings` names.

    Args:
        plant: The model, with its parameters.
        settings: The agent, its hyperparameters and the length of the run.
        start: The state in which every episode starts. Omitted variables are as in the instance.
        warm: A policy, or its file, to initialize the learner from. Its shield and the parameters
            that were set in its training apply too.

    Raises:
        ModelError: If `start` is malformed, `warm` is incompatible, the agent does not support a
            setting, or a deep agent lacks the `deep` extra.
    """
    if warm is not None:
        plant = get_provenance(warm).configure_plant(plant)
    if settings.agent in DEEP_AGENTS:
        return DeepTrainer(plant, settings, start, warm)
    return TabularTrainer(plant, settings, start, warm)


def train(
    plant: Plant,
    seed: int = 0,
    steps: int | None = None,
    start: Mapping[str, Value] | None = None,
    warm: PolicySource | None = None,
    advice: AdviceSource | None = None,
    use_solver: bool = True,
    **settings: object,
) -> Policy:
    """Train an agent, and return its policy. Ctrl-C stops the run and returns the policy so far.

    Args:
        plant: The model, with its parameters.
        seed: The same seed gives the same policy.
        steps: The length of the run. With no `episodes` either, it runs until a plateau.
        start: See `make_trainer`.
        warm: See `make_trainer`.
        advice: Advice that shapes the exploration of a tabular agent.
        use_solver: Whether to return the solver's optimal policy if a run with default settings
            does not converge.
        **settings: The other fields of `Settings`.

    Returns:
        The policy. `policy.training.stopped` holds the reason for which the run stopped.

    Raises:
        TrainingMemoryError: If memory runs out. Its `policy` is the policy so far.
        ModelError: If a setting is invalid, or as in `make_trainer`.
    """
    validated = Settings.from_keywords(seed=seed, steps=steps, **settings)
    trainer = make_trainer(plant, validated, start, warm)
    if advice:
        trainer.advise(advice)
    with recover_policy(trainer):
        policy = trainer.train()
    if start is not None:  # The optimum refers to the task's own start distribution.
        return policy
    return check_convergence(policy, validated, use_solver and not advice)
