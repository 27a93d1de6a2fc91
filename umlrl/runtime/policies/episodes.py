"""Run and record the steps of any policy's episodes, in compiled code."""

import numpy as np

from ..core.buffers import Float64Buffer, Int8Buffer, Int32Buffer, Int64Buffer
from ..core.metadata import MdpMetadata
from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING, State
from ..core.stepper import COMMAND_RESET, COMMAND_STEP, run_command
from ..jit.loops import reserve_buffers

# The indices of an episode's counters. One counter for each reward part follows, and then one for
# each invariant. A trigger starts a run of unsafe states, which is recovered, failed or truncated.
COUNTER_EPISODES, COUNTER_STEPS, COUNTER_TRIGGERS, COUNTER_RECOVERIES = range(4)
COUNTER_RECOVERY_STEPS, COUNTER_FAILED, COUNTER_TRUNCATED, COUNTER_FIRST_PART = range(4, 8)


class EpisodeResults:
    """The results of each episode, and the moments of the counters over all episodes.

    Episodes that run concurrently each have a lane, which holds their running totals.
    """

    total_rewards: Float64Buffer
    discounted_returns: Float64Buffer
    lengths: Int64Buffer
    terminations: Int8Buffer
    episode_count: int
    finished_count: int
    horizon: int
    discount: float
    unknown_steps: int
    invalid_steps: int

    weights: Float64Buffer
    """For each lane, the discount factor of the next reward."""
    unsafe_steps: Int64Buffer
    """For each lane, the number of steps since its last trigger."""
    counters: Float64Buffer
    """For each lane, a row of `counter_count` counters."""
    counter_count: int
    first_check: int

    denominators: Int32Buffer
    """For each counter, the index of the counter by which it is divided."""
    sums: Float64Buffer
    squares: Float64Buffer
    products: Float64Buffer
    """For each counter, the sum of its products with its denominator."""
    nonzero_counts: Int64Buffer
    longest_recovery: int

    def __init__(self, metadata: MdpMetadata, count: int) -> None:
        reserve_buffers(
            self, count, "total_rewards", "discounted_returns", "lengths", "terminations"
        )
        self.episode_count = count
        self.horizon, self.discount = metadata.task.horizon, metadata.task.discount
        self.finished_count = self.unknown_steps = self.invalid_steps = self.longest_recovery = 0
        self.first_check = COUNTER_FIRST_PART + len(metadata.reward_parts)
        self.counter_count = self.first_check + len(metadata.checks)
        reserve_buffers(self, self.counter_count, "sums", "squares", "products", "nonzero_counts")
        denominators = np.full(self.counter_count, COUNTER_STEPS, np.int32)
        denominators[COUNTER_TRIGGERS] = COUNTER_EPISODES
        denominators[COUNTER_RECOVERY_STEPS] = COUNTER_RECOVERIES
        denominators[[COUNTER_FAILED, COUNTER_TRUNCATED]] = COUNTER_TRIGGERS
        self.denominators = denominators.data
        self.reserve_lanes(1)

    def reserve_lanes(self, lane_count: int) -> None:
        """Allocate the running totals of `lane_count` concurrent episodes."""
        reserve_buffers(self, lane_count, "weights", "unsafe_steps")
        reserve_buffers(self, lane_count * self.counter_count, "counters")


def begin_episode(state: State, results: EpisodeResults, lane: int, episode: int) -> bool:
    """Reset `state`, and return whether the start state has a valid action."""
    run_command(state, COMMAND_RESET, 0)
    results.weights[lane], results.unsafe_steps[lane] = 1.0, 0
    results.counters[lane * results.counter_count + COUNTER_TRIGGERS] = 1 - state.is_safe
    if not state.valid_action_count:
        end_episode(results, lane, episode, EPISODE_FAILURE)
    return state.valid_action_count > 0


def take_step(state: State, results: EpisodeResults, lane: int, episode: int, action: int) -> bool:
    """Take a valid `action` in an evaluated `state`, and return whether the episode continues."""
    row, was_triggered = lane * results.counter_count, 1 - state.is_safe
    counters, first_check = results.counters, results.first_check
    begin_tracing(state, first_check - COUNTER_FIRST_PART)
    termination = run_command(state, COMMAND_STEP, action)
    state.is_tracing = 0
    results.total_rewards[episode] += state.reward
    results.discounted_returns[episode] += results.weights[lane] * state.reward
    results.weights[lane] *= results.discount
    results.lengths[episode] += 1
    for counter in range(COUNTER_FIRST_PART, first_check):
        counters[row + counter] += state.reward_parts[counter - COUNTER_FIRST_PART]
    results.unsafe_steps[lane] += was_triggered
    if not state.is_safe:
        counters[row + COUNTER_TRIGGERS] += 1 - was_triggered
        for counter in range(first_check, results.counter_count):
            counters[row + counter] += not state.invariant_results[counter - first_check]
    elif was_triggered and termination != EPISODE_FAILURE:
        counters[row + COUNTER_RECOVERIES] += 1
        counters[row + COUNTER_RECOVERY_STEPS] += results.unsafe_steps[lane]
        results.longest_recovery = max(results.longest_recovery, results.unsafe_steps[lane])
        results.unsafe_steps[lane] = 0
    if termination == EPISODE_RUNNING and results.lengths[episode] < results.horizon:
        return True
    end_episode(results, lane, episode, termination)
    return False


def begin_tracing(state: State, part_count: int) -> None:
    """Make the next command fill `state.reward_parts`, and clear the logs that it appends to."""
    for part in range(part_count):
        state.reward_parts[part] = 0.0
    state.fired_event_count = state.ints[state.output_count_slot] = 0
    state.is_tracing = 1


def end_episode(results: EpisodeResults, lane: int, episode: int, termination: int) -> None:
    """Record `termination`, add the counters of `lane` to the moments, and clear them."""
    row, counters = lane * results.counter_count, results.counters
    results.terminations[episode] = termination
    results.finished_count += 1
    counters[row + COUNTER_EPISODES], counters[row + COUNTER_STEPS] = 1.0, results.lengths[episode]
    unrecovered = counters[row + COUNTER_TRIGGERS] - counters[row + COUNTER_RECOVERIES]
    outcome = COUNTER_FAILED if termination == EPISODE_FAILURE else COUNTER_TRUNCATED
    counters[row + outcome] = unrecovered
    for counter in range(results.counter_count):
        if value := counters[row + counter]:
            results.sums[counter] += value
            results.squares[counter] += value * value
            results.products[counter] += value * counters[row + results.denominators[counter]]
            results.nonzero_counts[counter] += 1
    for counter in range(results.counter_count):
        counters[row + counter] = 0.0
