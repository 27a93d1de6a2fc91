"""The phases of a step of FlowLine, which the runtime's stepper calls in order.

Actions, events and checks are indexed as in README.md. These functions look up the
object and the arguments for an index, and call the model's own code in `dynamics` and
`rewards`.
"""

from umlrl.runtime.core.support.journal import (
    add_reward,
    begin_call,
    log_event,
    roll_back,
)
from umlrl.runtime.core.support.sampling import sample_bernoulli
from umlrl.runtime.core.variables import NONE

from .dynamics import (
    crew_repair,
    crew_repair_guard,
    crew_repair_probability,
    crew_send,
    crew_send_guard,
    station_fail,
    station_fail_guard,
    station_fail_probability,
    station_finish_set_up,
    station_finish_set_up_delay,
    station_finish_set_up_guard,
    station_produce,
    station_produce_draw_wears,
    station_produce_guard,
    station_produce_probability,
    station_set_up,
    station_set_up_guard,
)
from .rewards import (
    evaluate_termination,
    penalize_invalid_action,
    station_produce_reward,
)
from .spaces import ACTION_COUNT, CREW, REWARD_STATION_PRODUCE, TICK, State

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
    state.is_safe = 1


def perform_action(state: State, action: int, adds_reward: bool) -> int:
    """Execute an action whose guard holds; return a rejection code or 0."""
    if 1 <= action < 4:
        station = action - 1
        station_set_up(state, station)
        return 0
    if 4 <= action < 7:
        station_2 = action - 4
        crew_send(state, CREW, station_2)
        return 0
    return 0


def get_rejection_code(state: State, action: int) -> int:
    """Return the rejection code of an action in the last evaluated state, or 0."""
    if 1 <= action < 4:
        station = action - 1
        return station_set_up_guard(state, station)
    if 4 <= action < 7:
        station_2 = action - 4
        return crew_send_guard(state, CREW, station_2)
    return 0


def fill_mask(state: State) -> None:
    """Record which actions are valid."""
    state.mask[0] = 1
    valid_count = 1
    for action in range(1, 4):
        station = action - 1
        state.mask[action] = station_set_up_guard(state, station) == 0
        valid_count += state.mask[action]
    for action in range(4, 7):
        station_2 = action - 4
        state.mask[action] = crew_send_guard(state, CREW, station_2) == 0
        valid_count += state.mask[action]
    state.valid_action_count = valid_count


def station_finish_set_up_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Station::finishSetUp."""
    begin_call(state, ACTION_COUNT + stage)
    if rejection := station_finish_set_up_guard(state, stage):
        state.finish_set_up_elapsed[stage] = 0
        return rejection
    if not is_forced and (
        state.finish_set_up_elapsed[stage] + 1
    ) * TICK < station_finish_set_up_delay(state, stage) * (1 - 1e-12):
        state.finish_set_up_elapsed[stage] += 1
        return 0
    station_finish_set_up(state, stage)
    state.finish_set_up_elapsed[stage] = 0
    log_event(state, stage)
    return 0


def station_produce_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Station::produce."""
    begin_call(state, ACTION_COUNT + stage)
    station = stage - 3
    if rejection := station_produce_guard(state, station, False):
        return rejection
    if not (
        is_forced
        or sample_bernoulli(state, station_produce_probability(state, station))
    ):
        return 0
    wears = station_produce_draw_wears(state, station)
    reward = station_produce_reward(state, station)
    if rejection := station_produce(state, station, wears):
        roll_back(state, 0)
        return rejection
    add_reward(state, REWARD_STATION_PRODUCE, reward)
    log_event(state, stage)
    return 0


def station_fail_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Station::fail."""
    begin_call(state, ACTION_COUNT + stage)
    station = stage - 6
    if rejection := station_fail_guard(state, station):
        return rejection
    if not (
        is_forced or sample_bernoulli(state, station_fail_probability(state, station))
    ):
        return 0
    station_fail(state, station)
    log_event(state, stage)
    return 0


def crew_repair_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Crew::repair."""
    begin_call(state, ACTION_COUNT + stage)
    if rejection := crew_repair_guard(state, CREW):
        return rejection
    if not (is_forced or sample_bernoulli(state, crew_repair_probability(state, CREW))):
        return 0
    if rejection := crew_repair(state, CREW):
        roll_back(state, 0)
        return rejection
    log_event(state, stage)
    return 0


def run_stage(state: State, stage: int, is_forced: bool) -> int:
    """Sample one stage, or fire it if `is_forced`; return a rejection code or 0."""
    if 0 <= stage < 3:
        return station_finish_set_up_event(state, stage, is_forced)
    if 3 <= stage < 6:
        return station_produce_event(state, stage, is_forced)
    if 6 <= stage < 9:
        return station_fail_event(state, stage, is_forced)
    if stage == 9:
        return crew_repair_event(state, stage, is_forced)
    return 0


def run_tick(state: State) -> None:
    """Sample every stage in order, each in the state that the previous one left."""
    for stage in range(3):
        station_finish_set_up_event(state, stage, False)
    for stage in range(3, 6):
        station_produce_event(state, stage, False)
    for stage in range(6, 9):
        station_fail_event(state, stage, False)
    crew_repair_event(state, 9, False)


def run_start_operations(state: State) -> None:
    """Run the start operations."""


def read_estimates(state: State, is_training: bool) -> None:
    """Evaluate the observed estimates, or else a training example."""


def has_valid_links(state: State) -> bool:
    """Return whether links and nested states that were set from outside are valid."""
    begin_call(state, NONE)
    return True
