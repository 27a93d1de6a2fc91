"""Sequence a step, and provide the command interface through which any model is run.

`execute_step` is the only place that orders the phases of a step. A caller that must act between
two phases, or that caches one, selects the others with `PHASE_*` flags. Another model of time would
change `PHASE_TIME` and its exact counterpart: the stages of a tick, which `COMMAND_RUN_STAGE`,
`COMMAND_ENUMERATE_STAGE` and `state_space.expansion` take one at a time.

Learners and solvers are compiled once for all models, and reach a model only by `run_command`:

    COMMAND_          argument            result
    STEP              action              termination status
    ADVANCE           action or ~action   rejection code
    APPLY_ACTION      action or ~action   rejection code
    FINISH_STEP                           termination status
    EVALUATE_STATE
    EVALUATE_STEP                         termination status
    START
    RUN_STAGE         stage               rejection code
    FIRE_EVENT        stage               rejection code
    GET_REJECTION     action              rejection code
    CHECK_LINKS                           0 or 1
    RESET             1 to skip the mask
    READ_ESTIMATES    1 for training
    ENUMERATE_START                       outcome count
    ENUMERATE_ACTION  action              outcome count
    ENUMERATE_STAGE   stage               outcome count

The first six are sets of phases, in which `~action` stands for an invalid action. All commands run
in CPython too. Where CPython raises `KernelError`, compiled code returns `KERNEL_ERROR`.
"""

from collections.abc import Callable
from typing import Concatenate

from .state import EPISODE_TIMEOUT, MAX_OUTCOME_WORDS, State
from .support.runtime_errors import (
    ERROR_TOO_MANY_OUTCOMES,
    KernelError,
    make_model_error,
    raise_error,
)
from .support.sampling import advance_enumeration, begin_enumeration
from .support.start_sampling import sample_start
from .variables import NONE

COMMAND_START, COMMAND_RUN_STAGE, COMMAND_FIRE_EVENT = range(3)
COMMAND_GET_REJECTION, COMMAND_CHECK_LINKS, COMMAND_RESET, COMMAND_READ_ESTIMATES = range(3, 7)
COMMAND_ENUMERATE_START, COMMAND_ENUMERATE_ACTION, COMMAND_ENUMERATE_STAGE = range(7, 10)

PHASE_CLEAR = 1 << 4
"""Clear the reward and the failure flag of the previous step."""
PHASE_VALIDATE = 1 << 5
"""Look the action up in the mask, which must be current."""
PHASE_ACTION = 1 << 6
"""Apply the action, or penalize it if it is invalid."""
PHASE_TIME = 1 << 7
"""Let time pass, in which the plant's events fire, and count `steps_left` down."""
PHASE_MASK = 1 << 8
"""Evaluate the invariants and the mask."""
PHASE_TERMINATION = 1 << 9
"""Add the reward of the new state, and determine the termination status."""

COMMAND_APPLY_ACTION = PHASE_ACTION
COMMAND_ADVANCE = PHASE_CLEAR | PHASE_ACTION | PHASE_TIME
COMMAND_EVALUATE_STATE = PHASE_MASK
COMMAND_EVALUATE_STEP = PHASE_MASK | PHASE_TERMINATION
COMMAND_FINISH_STEP = PHASE_TIME | COMMAND_EVALUATE_STEP
COMMAND_STEP = PHASE_VALIDATE | COMMAND_ADVANCE | COMMAND_EVALUATE_STEP

OUTCOME_PROBABILITY, OUTCOME_REWARD, OUTCOME_FAILED, OUTCOME_SLOTS = range(4)
"""The columns of a row of `State.outcomes`: two floats, a flag, and then the variables' slots."""

KERNEL_ERROR = -(2**63)


def execute_step(state: State, phases: int, action: int) -> int:
    """Run the selected `phases` of a step.

    Returns:
        The termination status if `PHASE_TERMINATION` is selected, else the action's rejection code.
    """
    result = 0
    if phases & PHASE_CLEAR:
        state.reward = 0.0
        state.has_failed = 0
    if phases & PHASE_VALIDATE and not state.mask[action]:
        action = ~action
    if phases & PHASE_ACTION:
        if action >= 0:
            result = state.steps.apply_action(state, action)
        else:
            state.steps.penalize_invalid_action(state)
    if phases & PHASE_TIME:
        state.steps.run_tick(state)
        if state.steps_left_slot != NONE and state.ints[state.steps_left_slot]:
            state.ints[state.steps_left_slot] -= 1
    if phases & PHASE_MASK:
        state.steps.evaluate_state(state)
    if phases & PHASE_TERMINATION:
        result = evaluate_termination(state)
    return result


def evaluate_termination(state: State) -> int:
    """Run `PHASE_TERMINATION`. A success or a failure in the last step precedes the timeout."""
    status = state.steps.evaluate_termination(state)
    if state.steps_left_slot != NONE and not (status or state.ints[state.steps_left_slot]):
        return EPISODE_TIMEOUT
    return status


def run_command(state: State, command: int, argument: int) -> int:
    """Run one of the commands in the module's table, and return its result.

    In code that is compiled for all models, a call of this goes to `state.kernel_address`.
    """
    if command >= PHASE_CLEAR:
        return execute_step(state, command, argument)
    if command >= COMMAND_ENUMERATE_START:
        return enumerate_outcomes(state, command, argument)
    if COMMAND_RUN_STAGE <= command <= COMMAND_FIRE_EVENT:
        return state.steps.run_stage(state, argument, command == COMMAND_FIRE_EVENT)
    if command == COMMAND_GET_REJECTION:
        return state.steps.get_rejection_code(state, argument)
    if command == COMMAND_CHECK_LINKS:
        return state.steps.has_valid_links(state)
    if command == COMMAND_RESET:
        reset_state(state, argument == 0)
    elif command == COMMAND_START:
        state.steps.run_start_operations(state)
    else:
        state.steps.read_estimates(state, argument != 0)
    return 0


def reset_state(state: State, needs_mask: bool) -> None:
    """Sample an initial state from `state.start_table`, and evaluate it if `needs_mask`."""
    while True:
        sample_start(state)
        if not state.filters_starts or state.steps.has_valid_links(state):
            if state.runs_start_operations:
                state.steps.run_start_operations(state)
            if needs_mask or state.filters_starts:
                state.steps.evaluate_state(state)
            if not (state.filters_starts and state.is_safe):
                return


def enumerate_outcomes(state: State, command: int, argument: int) -> int:
    """Write a row to `state.outcomes` for each outcome of a command, and return their count.

    The variables keep their values.
    """
    row_width = OUTCOME_SLOTS + state.variable_slot_count
    saved_offset = MAX_OUTCOME_WORDS - row_width
    for slot in range(state.variable_slot_count):
        state.outcomes[saved_offset + slot] = state.ints[slot]
    outcome_count = 0
    begin_enumeration(state)
    while True:
        offset = outcome_count * row_width
        if offset + row_width > saved_offset:
            raise_error(state, ERROR_TOO_MANY_OUTCOMES, 0.0)
        state.reward = 0.0
        state.has_failed = 0
        if command == COMMAND_ENUMERATE_ACTION:
            state.steps.apply_action(state, argument)
        elif command == COMMAND_ENUMERATE_STAGE:
            state.steps.run_stage(state, argument, False)
        else:
            state.steps.run_start_operations(state)
        state.real_outcomes[offset + OUTCOME_PROBABILITY] = state.probability
        state.real_outcomes[offset + OUTCOME_REWARD] = state.reward
        state.outcomes[offset + OUTCOME_FAILED] = state.has_failed
        for slot in range(state.variable_slot_count):
            state.outcomes[offset + OUTCOME_SLOTS + slot] = state.ints[slot]
            state.ints[slot] = state.outcomes[saved_offset + slot]
        state.journal_size = 0
        outcome_count += 1
        if not advance_enumeration(state):
            return outcome_count


def call_interpreted[**P, R](
    function: Callable[Concatenate[State, P], R], state: State, *args: P.args, **kwargs: P.kwargs
) -> R:
    """Call `function(state, ...)`, which runs generated code, in CPython.

    Raises:
        ModelError: The model has a runtime error. `state.element_index` identifies the element.
    """
    try:
        return function(state, *args, **kwargs)
    except KernelError:
        raise make_model_error(state) from None
