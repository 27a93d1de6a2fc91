"""The phases of a step of FrozenLake, which the runtime's stepper calls in order.

Actions, events and checks are indexed as in README.md. These functions look up the
object and the arguments for an index, and call the model's own code in `dynamics` and
`rewards`.
"""

from umlrl.runtime.core.support.journal import begin_call
from umlrl.runtime.core.variables import NONE

from .dynamics import agent_arrived, agent_move, agent_move_draw_taken
from .rewards import evaluate_termination, penalize_invalid_action
from .spaces import AGENT, State

__all__ = [
    "apply_action",
    "evaluate_state",
    "evaluate_termination",
    "get_rejection_code",
    "has_valid_links",
    "penalize_invalid_action",
    "read_estimates",
    "run_stage",
    "run_start_operations",
    "run_tick",
]


def apply_action(state: State, action: int) -> int:
    """Apply an action that the mask allows; return a rejection code or 0."""
    begin_call(state, action)
    return perform_action(state, action, True)


def evaluate_state(state: State) -> None:
    """Evaluate the invariants and the action mask."""
    evaluate_invariants(state)
    fill_mask(state)


def evaluate_invariants(state: State) -> None:
    """Record which invariants hold, and whether the state is safe."""
    is_safe = 1
    state.invariant_results[0] = agent_arrived(state, AGENT)
    is_safe &= state.invariant_results[0]
    state.is_safe = is_safe


def perform_action(state: State, action: int, adds_reward: bool) -> int:
    """Execute an action whose guard holds; return a rejection code or 0."""
    if 0 <= action < 4:
        taken = agent_move_draw_taken(state, AGENT, action)
        agent_move(state, AGENT, action, taken)
        return 0
    return 0


def get_rejection_code(state: State, action: int) -> int:
    """Return the rejection code of an action in the last evaluated state, or 0."""
    return 0


def fill_mask(state: State) -> None:
    """Record which actions are valid."""
    valid_count = 0
    for action in range(4):
        state.mask[action] = 1
        valid_count += state.mask[action]
    state.valid_action_count = valid_count


def run_stage(state: State, stage: int, is_forced: bool) -> int:
    """Sample one stage, or fire it if `is_forced`; return a rejection code or 0."""
    return 0


def run_tick(state: State) -> None:
    """Sample every stage in order, each in the state that the previous one left."""


def run_start_operations(state: State) -> None:
    """Run the start operations."""


def read_estimates(state: State, is_training: bool) -> None:
    """Evaluate the observed estimates, or else a training example."""


def has_valid_links(state: State) -> bool:
    """Return whether links and nested states that were set from outside are valid."""
    begin_call(state, NONE)
    return True
