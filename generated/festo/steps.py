"""The phases of a step of Festo, which the runtime's stepper calls in order.

Actions, events and checks are indexed as in README.md. These functions look up the
object and the arguments for an index, and call the model's own code in `dynamics` and
`rewards`.
"""

from umlrl.runtime.core.support.journal import (
    begin_call,
    enforce_ranges,
    log_event,
    roll_back,
)
from umlrl.runtime.core.support.lists import get_items
from umlrl.runtime.core.support.sampling import sample_bernoulli
from umlrl.runtime.core.variables import NONE

from .dynamics import (
    drill_fail,
    drill_fail_guard,
    drill_fail_probability,
    drill_repair,
    drill_repair_guard,
    drill_repair_probability,
    drill_start,
    drill_start_guard,
    drill_stop,
    drill_stop_guard,
    line_finish_piece,
    line_finish_piece_guard,
    line_finish_piece_probability,
    line_mode_fits_demand,
    line_mode_has_its_drills,
    line_no_drill_runs_for_nothing,
    line_one_drill_keeps_pace,
    line_order,
    line_order_probability,
    line_p_decrease,
    line_p_increase,
    line_rush,
    line_rush_guard,
    line_rush_probability,
    line_switch_to,
    line_switch_to_guard,
)
from .rewards import evaluate_termination, penalize_invalid_action
from .spaces import ACTION_COUNT, AFFECTED_CHECKS, EVENT_COUNT, LINE, State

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


def try_action(state: State, action: int) -> int:
    """Execute an action and roll it back; return a rejection code or 0."""
    has_failed = state.has_failed
    begin_call(state, action)
    rejection = perform_action(state, action, False) or find_violated_invariant(
        state, action
    )
    roll_back(state, 0)
    state.has_failed = has_failed
    return rejection


def find_violated_invariant(state: State, action: int) -> int:
    """Return the rejection code of an invariant that the action made false, or 0."""
    for check in get_items(state, AFFECTED_CHECKS[action]):
        if state.invariant_results[check] and not check_invariant(state, check):
            return 1 + check
    return 0


def evaluate_invariants(state: State) -> None:
    """Record which invariants hold, and whether the state is safe."""
    is_safe = 1
    state.invariant_results[0] = line_mode_has_its_drills(state, LINE)
    is_safe &= state.invariant_results[0]
    state.invariant_results[1] = line_one_drill_keeps_pace(state, LINE)
    is_safe &= state.invariant_results[1]
    state.invariant_results[2] = line_no_drill_runs_for_nothing(state, LINE)
    is_safe &= state.invariant_results[2]
    begin_call(state, ACTION_COUNT + EVENT_COUNT + 3)
    state.invariant_results[3] = line_mode_fits_demand(state, LINE)
    is_safe &= state.invariant_results[3]
    state.is_safe = is_safe


def check_invariant(state: State, check: int) -> bool:
    """Evaluate one check of an invariant that is not a goal, during a call."""
    if check == 0:
        return line_mode_has_its_drills(state, LINE)
    if check == 1:
        return line_one_drill_keeps_pace(state, LINE)
    return True


def perform_action(state: State, action: int, adds_reward: bool) -> int:
    """Execute an action whose guard holds; return a rejection code or 0."""
    if 1 <= action < 3:
        drill = action - 1
        drill_start(state, drill)
        return 0
    if 3 <= action < 5:
        drill = action - 3
        drill_stop(state, drill)
        return 0
    if 5 <= action < 10:
        target = action - 5
        line_switch_to(state, LINE, target)
        return 0
    if action == 10:
        if rejection := line_p_increase(state, LINE) or enforce_ranges(state, False):
            return rejection
        return 0
    if action == 11:
        if rejection := line_p_decrease(state, LINE) or enforce_ranges(state, False):
            return rejection
        return 0
    return 0


def get_rejection_code(state: State, action: int) -> int:
    """Return the rejection code of an action in the last evaluated state, or 0."""
    if 1 <= action < 3:
        drill = action - 1
        return drill_start_guard(state, drill) or try_action(state, action)
    if 3 <= action < 5:
        drill = action - 3
        return drill_stop_guard(state, drill) or try_action(state, action)
    if 5 <= action < 10:
        target = action - 5
        return line_switch_to_guard(state, LINE, target) or try_action(state, action)
    if action == 10:
        return try_action(state, action)
    if action == 11:
        return try_action(state, action)
    return 0


def fill_mask(state: State) -> None:
    """Record which actions are valid."""
    state.mask[0] = 1
    valid_count = 1
    for action in range(1, 3):
        drill = action - 1
        state.mask[action] = (
            drill_start_guard(state, drill) == 0 and try_action(state, action) == 0
        )
        valid_count += state.mask[action]
    for action in range(3, 5):
        drill = action - 3
        state.mask[action] = (
            drill_stop_guard(state, drill) == 0 and try_action(state, action) == 0
        )
        valid_count += state.mask[action]
    for action in range(5, 10):
        target = action - 5
        state.mask[action] = (
            line_switch_to_guard(state, LINE, target) == 0
            and try_action(state, action) == 0
        )
        valid_count += state.mask[action]
    state.mask[10] = try_action(state, 10) == 0
    valid_count += state.mask[10]
    state.mask[11] = try_action(state, 11) == 0
    valid_count += state.mask[11]
    state.valid_action_count = valid_count


def drill_repair_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Drill::repair."""
    begin_call(state, ACTION_COUNT + stage)
    if rejection := drill_repair_guard(state, stage):
        return rejection
    if not (
        is_forced or sample_bernoulli(state, drill_repair_probability(state, stage))
    ):
        return 0
    drill_repair(state, stage)
    log_event(state, stage)
    return 0


def drill_fail_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Drill::fail."""
    begin_call(state, ACTION_COUNT + stage)
    drill = stage - 2
    if rejection := drill_fail_guard(state, drill):
        return rejection
    if not (is_forced or sample_bernoulli(state, drill_fail_probability(state, drill))):
        return 0
    drill_fail(state, drill)
    log_event(state, stage)
    return 0


def line_order_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Line::order."""
    begin_call(state, ACTION_COUNT + stage)
    if not (is_forced or sample_bernoulli(state, line_order_probability(state, LINE))):
        return 0
    if rejection := line_order(state, LINE) or enforce_ranges(state, True):
        roll_back(state, 0)
        return rejection
    log_event(state, stage)
    return 0


def line_finish_piece_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Line::finishPiece."""
    begin_call(state, ACTION_COUNT + stage)
    if rejection := line_finish_piece_guard(state, LINE):
        return rejection
    if not (
        is_forced or sample_bernoulli(state, line_finish_piece_probability(state, LINE))
    ):
        return 0
    if rejection := line_finish_piece(state, LINE) or enforce_ranges(state, True):
        roll_back(state, 0)
        return rejection
    log_event(state, stage)
    return 0


def line_rush_event(state: State, stage: int, is_forced: bool) -> int:
    """Sample the event Line::rush."""
    begin_call(state, ACTION_COUNT + stage)
    if rejection := line_rush_guard(state, LINE):
        return rejection
    if not (is_forced or sample_bernoulli(state, line_rush_probability(state, LINE))):
        return 0
    if rejection := line_rush(state, LINE) or enforce_ranges(state, True):
        roll_back(state, 0)
        return rejection
    log_event(state, stage)
    return 0


def run_stage(state: State, stage: int, is_forced: bool) -> int:
    """Sample one stage, or fire it if `is_forced`; return a rejection code or 0."""
    if 0 <= stage < 2:
        return drill_repair_event(state, stage, is_forced)
    if 2 <= stage < 4:
        return drill_fail_event(state, stage, is_forced)
    if stage == 4:
        return line_order_event(state, stage, is_forced)
    if stage == 5:
        return line_finish_piece_event(state, stage, is_forced)
    if stage == 6:
        return line_rush_event(state, stage, is_forced)
    return 0


def run_tick(state: State) -> None:
    """Sample every stage in order, each in the state that the previous one left."""
    for stage in range(2):
        drill_repair_event(state, stage, False)
    for stage in range(2, 4):
        drill_fail_event(state, stage, False)
    line_order_event(state, 4, False)
    line_finish_piece_event(state, 5, False)
    line_rush_event(state, 6, False)


def run_start_operations(state: State) -> None:
    """Run the start operations."""


def read_estimates(state: State, is_training: bool) -> None:
    """Evaluate the observed estimates, or else a training example."""


def has_valid_links(state: State) -> bool:
    """Return whether links and nested states that were set from outside are valid."""
    begin_call(state, NONE)
    return True
