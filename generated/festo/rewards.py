"""The rewards and the termination conditions of Festo."""

from umlrl.runtime.core.state import EPISODE_FAILURE, EPISODE_RUNNING, EPISODE_SUCCESS
from umlrl.runtime.core.support.journal import add_reward

from .spaces import REWARD_FAILURE, REWARD_INVALID, REWARD_STEP, REWARD_SUCCESS, State


def penalize_invalid_action(state: State) -> None:
    """Add the reward for an invalid action."""
    add_reward(state, REWARD_INVALID, -10.0)


def evaluate_termination(state: State) -> int:
    """Add the rewards of the evaluated state, and return the termination status."""
    if state.has_failed:
        add_reward(state, REWARD_FAILURE, -10.0)
        return EPISODE_FAILURE
    if state.is_safe:
        add_reward(state, REWARD_SUCCESS, 10.0)
        return EPISODE_SUCCESS
    add_reward(state, REWARD_STEP, -1.0)
    return EPISODE_RUNNING
