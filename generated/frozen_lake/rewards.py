"""The rewards and the termination conditions of FrozenLake."""

from umlrl.runtime.core.state import EPISODE_FAILURE, EPISODE_RUNNING, EPISODE_SUCCESS
from umlrl.runtime.core.support.journal import add_reward, begin_call
from umlrl.runtime.core.variables import NONE

from .dynamics import agent_fell_in
from .spaces import REWARD_FAILURE, REWARD_INVALID, REWARD_SUCCESS, State


def has_failure(state: State) -> bool:
    """The failure condition of the @Failure queries."""
    begin_call(state, NONE)
    for agent in range(1):
        if agent_fell_in(state, agent):
            return True
    return False


def penalize_invalid_action(state: State) -> None:
    """Add the reward for an invalid action."""
    add_reward(state, REWARD_INVALID, -10.0)


def evaluate_termination(state: State) -> int:
    """Add the rewards of the evaluated state, and return the termination status."""
    if state.has_failed or has_failure(state):
        add_reward(state, REWARD_FAILURE, 0.0)
        return EPISODE_FAILURE
    if state.is_safe:
        add_reward(state, REWARD_SUCCESS, 1.0)
        return EPISODE_SUCCESS
    if state.valid_action_count == 0:
        add_reward(state, REWARD_FAILURE, 0.0)
        return EPISODE_FAILURE
    return EPISODE_RUNNING
