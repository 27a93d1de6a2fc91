"""Step many environments in one compiled loop, which passes each through the same state."""

import numpy as np

from ..core.buffers import Float64Buffer, Int8Buffer, Int64Buffer, get_buffer
from ..core.metadata import MdpMetadata
from ..core.state import EPISODE_RUNNING, EPISODE_SUCCESS, EPISODE_TIMEOUT, State
from ..core.stepper import COMMAND_ADVANCE, evaluate_termination, execute_step, reset_state
from .mask_cache import MaskCache, evaluate_state_cached
from .observation import ObservationEncoder, encode_observation

ACTION_SKIP, ACTION_SAMPLE_START, ACTION_GIVEN_START = range(-3, 0)
"""The pseudo-actions by which a reset says what to do with each environment."""


class EnvironmentBatch:
    """The data of `env_count` environments, each with one row in every buffer."""

    horizon: int

    actions: Int64Buffer
    slots: Int64Buffer
    masks: Int8Buffer
    rng_states: Int64Buffer
    step_counts: Int64Buffer
    rewards: Float64Buffer
    terminated: Int8Buffer
    truncated: Int8Buffer
    succeeded: Int8Buffer
    pending_resets: Int64Buffer
    """Scratch memory for the environments that `run_batch` has yet to reset."""

    def __init__(self, metadata: MdpMetadata, env_count: int, horizon: int) -> None:
        self.horizon = horizon
        words, flags = np.zeros((4, env_count), np.int64), np.zeros((3, env_count), np.int8)
        self.actions, self.rng_states, self.step_counts, self.pending_resets = map(
            get_buffer, words
        )
        self.terminated, self.truncated, self.succeeded = map(get_buffer, flags)
        self.slots = get_buffer(np.zeros(env_count * metadata.variable_slot_count, np.int64))
        self.masks = get_buffer(np.zeros(env_count * len(metadata.actions), np.int8))
        self.rewards = get_buffer(np.zeros(env_count))

    def __getstate__(self) -> dict[str, object]:
        return {k: np.array(v) if isinstance(v, memoryview) else v for k, v in vars(self).items()}


def run_batch(
    state: State,
    encoder: ObservationEncoder,
    batch: EnvironmentBatch,
    cache: MaskCache,
    start: int,
    stop: int,
) -> int:
    """Step the environments from `start` to `stop`, or reset those whose episode has ended."""
    # Resets and observations have their own loops, so that the processor overlaps more steps.
    pending_stop = start
    for env in range(start, stop):
        if batch.actions[env] < 0 or batch.terminated[env] | batch.truncated[env]:
            batch.pending_resets[pending_stop] = env
            pending_stop += 1
        else:
            _load_environment(state, batch, env)
            _step_environment(state, batch, cache, env)
            _store_environment(state, batch, env)
    for index in range(start, pending_stop):
        env = batch.pending_resets[index]
        if batch.actions[env] != ACTION_SKIP:
            _load_environment(state, batch, env)
            _reset_environment(state, batch, env)
            _store_environment(state, batch, env)
    for env in range(start, stop):
        _load_environment(state, batch, env)
        state.steps.read_estimates(state, False)
        encode_observation(state, encoder, env)
    return 0


def _step_environment(state: State, batch: EnvironmentBatch, cache: MaskCache, env: int) -> None:
    action = batch.actions[env]
    is_valid = batch.masks[env * state.action_count + action]
    execute_step(state, COMMAND_ADVANCE, action if is_valid else ~action)
    # The cache replaces PHASE_MASK. With only one call of `execute_step`, LLVM always inlines it.
    evaluate_state_cached(state, cache)
    status = evaluate_termination(state)
    batch.step_counts[env] += 1
    batch.rewards[env] = state.reward
    batch.terminated[env] = status != EPISODE_RUNNING
    batch.succeeded[env] = status == EPISODE_SUCCESS
    is_cut_off = (status == EPISODE_RUNNING) & (batch.step_counts[env] >= batch.horizon)
    batch.truncated[env] = is_cut_off | (status == EPISODE_TIMEOUT)


def _reset_environment(state: State, batch: EnvironmentBatch, env: int) -> None:
    if batch.actions[env] == ACTION_GIVEN_START:
        state.steps.evaluate_state(state)
    else:
        reset_state(state, True)
    batch.rewards[env] = 0.0
    batch.step_counts[env] = batch.terminated[env] = batch.truncated[env] = batch.succeeded[env] = 0


def _load_environment(state: State, batch: EnvironmentBatch, env: int) -> None:
    state.rng_state = batch.rng_states[env]
    state.is_tracing = state.enumeration_index = 0  # Already 0, but now LLVM can fold their tests.
    for slot in range(state.variable_slot_count):
        state.ints[slot] = batch.slots[env * state.variable_slot_count + slot]


def _store_environment(state: State, batch: EnvironmentBatch, env: int) -> None:
    batch.rng_states[env] = state.rng_state
    for slot in range(state.variable_slot_count):
        batch.slots[env * state.variable_slot_count + slot] = state.ints[slot]
    for action in range(state.action_count):
        batch.masks[env * state.action_count + action] = state.mask[action]
