"""The rewards and the termination conditions of FlowLine."""

from umlrl.runtime.core.state import EPISODE_FAILURE, EPISODE_RUNNING
from umlrl.runtime.core.support.journal import add_reward
from umlrl.runtime.core.variables import NONE

from .spaces import REWARD_FAILURE, REWARD_INVALID, STATION_OUTPUT, State


def station_produce_reward(state: State, station: int) -> float:
    """The reward of Station::produce  (flowline.use:28)
    if self.output.oclIsUndefined() then 1 else 0 endif
    """
    return float(1 if STATION_OUTPUT[station] == NONE else 0)


def penalize_invalid_action(state: State) -> None:
    """Add the reward for an invalid action."""
    add_reward(state, REWARD_INVALID, -10.0)


def evaluate_termination(state: State) -> int:
    """Add the rewards of the evaluated state, and return the termination status."""
    if state.has_failed:
        add_reward(state, REWARD_FAILURE, -10.0)
        return EPISODE_FAILURE
    return EPISODE_RUNNING
