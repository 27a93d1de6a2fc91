"""Derive a tabular learner's unspecified hyperparameters from the model."""

import numpy as np

from ..core.metadata import Task
from ..storage.errors import ModelError
from .outcome_table import CELL_LABEL, CELL_NODE, OutcomeTable
from .settings import DEEP_AGENTS, MAX_COUNT, Settings
from .tabular_learner import TabularLearner

EPSILON_DECAY_RATE = 0.04
"""Epsilon has halved after 75 visits to a state for each of its actions."""

MIN_OPTIMISM = 1e-6
"""As the initial value, this makes an agent with no reward yet prefer its least tried actions."""

FIRST_CLIP_STEP = 20_000

RESTART_RATE = 0.05
"""The weight of each new start in the moving average of the start states' values."""

GRADIENT_RATE = 0.2
"""The learning rate of policy gradient, for values that span a range of 1."""
GRADIENT_EPISODES = 100_000


def create_learner(
    settings: Settings, task: Task, outcomes: OutcomeTable, is_warm: bool
) -> TabularLearner:
    """Create a learner for `settings`. `outcomes` is empty if the model is not tabulated."""
    if settings.agent in DEEP_AGENTS:
        raise ValueError(f"agent={settings.agent!r} is not tabular: use make_trainer")
    is_average = task.objective == "average"
    if is_average and settings.agent == "policy-gradient":
        raise ModelError(
            'policy-gradient maximizes the return of an episode, and not objective="average". '
            "Use q-learning, dyna or a deep agent."
        )
    learner = TabularLearner()
    learner.gamma = settings.get_discount(task)
    horizon = 1.0 / (1.0 - learner.gamma) if learner.gamma < 1 else task.horizon
    if task.until == "safe" and not is_average:
        horizon = min(horizon, task.horizon)
    learner.effective_horizon = learner.alpha_decay_steps = horizon
    low, high = _estimate_value_bounds(task, outcomes, learner)
    optimistic_value, learner.value_range = high or MIN_OPTIMISM, high - low or MIN_OPTIMISM
    learner.is_optimistic = settings.initial is None
    learner.initial_value = optimistic_value if settings.initial is None else settings.initial
    if is_average:
        learner.restart_value, learner.restart_rate = learner.initial_value, RESTART_RATE
    # In a deterministic model one update is exact, and optimism alone explores every choice.
    is_deterministic = outcomes.is_deterministic()
    is_greedy = is_deterministic and not is_warm and learner.initial_value >= optimistic_value
    learner.alpha = float(is_deterministic) if settings.alpha is None else settings.alpha
    learner.epsilon = float(not is_greedy) if settings.epsilon is None else settings.epsilon
    learner.epsilon_decay_rate = EPSILON_DECAY_RATE * settings.decay
    learner.planning_steps = settings.planning * (settings.agent == "dyna")
    learner.is_masked = settings.mask
    learner.horizon, learner.max_episodes = task.horizon, settings.episodes or MAX_COUNT
    learner.is_policy_gradient = settings.agent == "policy-gradient"
    if learner.is_policy_gradient:
        learner.gamma = task.discount if settings.gamma is None else settings.gamma
        learner.initial_value, learner.is_optimistic = 0.0, False
        learner.alpha = settings.alpha or GRADIENT_RATE / (high - low or horizon)
        if not (settings.steps or settings.episodes):
            learner.max_episodes = GRADIENT_EPISODES
    # The upper bound assumes the highest reward at every step, which few plants come close to.
    is_continuing = task.until == "horizon" or is_average
    is_loose_bound = outcomes.row_count and is_continuing and not is_deterministic
    if learner.is_optimistic and is_loose_bound:
        learner.next_clip_step = FIRST_CLIP_STEP
    return learner


def _estimate_value_bounds(
    task: Task, outcomes: OutcomeTable, learner: TabularLearner
) -> tuple[float, float]:
    """Return bounds on the Q-values. They are a heuristic if the model is not tabulated."""
    if outcomes.row_count < 2:
        low = min(task.failure, task.step * learner.effective_horizon, task.success)
        return (low, task.success) if task.until == "safe" else (0.0, 0.0)
    rewards = np.asarray(outcomes.reward)[outcomes.get_column(CELL_LABEL)]
    is_final = (outcomes.get_column(CELL_NODE) < 0) & (task.objective != "average")
    values = np.where(is_final, rewards, rewards / (1.0 - learner.gamma))
    return float(values.min()), float(values.max())
