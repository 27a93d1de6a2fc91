"""Derive a deep agent's unspecified hyperparameters from the model."""

from dataclasses import dataclass, fields

from ..core.metadata import MdpMetadata
from ..envs.observation import ObservationEncoder
from ..storage.errors import ModelError
from .settings import Settings

UNSUPPORTED_SETTINGS = ("decay", "initial", "planning")

LARGE_MODEL_SIZE = 64
"""A model is large if it has at least this many inputs and actions together."""

LARGE_MODEL_RECIPES: dict[str, dict[str, float]] = {
    "ppo": {"updates": 8, "batch": 1024, "trace": 0.6, "entropy": 0.07, "shared": True},
    "dqn": {"rate": 1e-3, "batch": 512, "lookahead": 2},
    "sac": {"rate": 1e-3, "batch": 512, "lookahead": 2},
}
"""In a large plant, the effect of one action is small beside the variance of a long return.

So batches are larger, and targets bootstrap earlier. PPO's actor shares the critic's layers, which
learn from every step and not only from those whose action mattered.
"""

MAX_REPLAY_SIZE, MAX_REPLAY_BYTES = 100_000, 2**30
MAX_SAVED_SIZE, MAX_SAVED_BYTES = 50_000, 2**23
"""The limits of the replay buffer, and of the sample of it that is saved with a policy."""

VALIDATION_STEPS = 100_000
"""The approximate length of a validation run, if no episode terminates early."""


@dataclass(frozen=True)
class DeepTrainingConfig:
    """The hyperparameters of a `DeepTrainer`."""

    recipe: dict[str, float]
    """Overrides of the learner's default `Recipe`."""
    environment_count: int
    width: int
    min_improvement: float
    """The relative increase at which a validation score counts as an improvement."""
    early_stopping_rounds: int
    """The minimum number of rounds without improvement that counts as a stall."""
    validation_interval: int
    """The minimum number of rounds between two validation runs."""
    validation_episodes: int
    saved_replay_size: int
    is_large: bool


def create_deep_config(
    settings: Settings, metadata: MdpMetadata, is_warm: bool
) -> DeepTrainingConfig:
    """Derive the hyperparameters. Raise ModelError for a setting that the agent would ignore."""
    unsupported = UNSUPPORTED_SETTINGS + ("epsilon",) * (settings.agent == "ppo")
    for field in fields(settings):
        if field.name in unsupported and getattr(settings, field.name) != field.default:
            raise ModelError(f"{settings.agent} does not support `{field.name}`: omit it.")
    input_count, action_count = ObservationEncoder(metadata).width, len(metadata.actions)
    is_large = input_count + action_count >= LARGE_MODEL_SIZE
    transition_bytes = 8 * input_count + 2 * action_count + 22
    overrides = {
        "gamma": settings.get_discount(metadata.task),
        "rate": settings.alpha,
        "epsilon": settings.epsilon,
        "first_epsilon": 0.3 if is_warm else None,
        "capacity": min(MAX_REPLAY_SIZE, MAX_REPLAY_BYTES // transition_bytes),
    }
    recipe = LARGE_MODEL_RECIPES[settings.agent] if is_large else {}
    episodes = VALIDATION_STEPS * (4 if is_large else 1) // metadata.task.horizon
    return DeepTrainingConfig(
        recipe=recipe | {name: value for name, value in overrides.items() if value is not None},
        environment_count=256 if is_large else 64,
        width=settings.width or 64,
        min_improvement=0.005 if is_large else 0.002,
        early_stopping_rounds=90 if is_large else 40,
        validation_interval=30 if is_large else 2,
        validation_episodes=min(max(episodes, 10), 2000),
        saved_replay_size=min(MAX_SAVED_SIZE, MAX_SAVED_BYTES // transition_bytes),
        is_large=is_large,
    )
