"""Run episodes in lockstep, so that a network selects the actions for a batch of states."""

from collections.abc import Callable

import numpy as np

from ..core.buffers import Int8Buffer, Int32Buffer, Int64Buffer, get_buffer
from ..core.plant import Plant
from ..core.state import State, draw_rng_state
from ..core.variables import NONE
from ..envs.observation import ObservationEncoder, write_observation
from ..jit.engine import create_engine
from ..jit.loops import call_compiled, reserve_buffers
from ..policies.episodes import EpisodeResults, begin_episode, take_step
from ..storage.arrays import FloatArray, IntArray


class EpisodeBatch:
    """The state of each lane. Observations, masks and actions have a row for each active lane."""

    slots: Int64Buffer
    rng_states: Int64Buffer
    is_safe: Int8Buffer
    active_lanes: Int32Buffer
    masks: Int8Buffer
    actions: Int64Buffer
    """NONE starts the lane's episode."""

    def __init__(self, plant: Plant, results: EpisodeResults, lane_count: int, seed: int) -> None:
        metadata, self._results, self._engine = plant.metadata, results, create_engine(plant)
        self._engine.set_fields(**plant.start_distribution.state_fields)
        results.reserve_lanes(lane_count)
        reserve_buffers(self, lane_count, "is_safe", "active_lanes", "actions")
        reserve_buffers(self, lane_count * metadata.variable_slot_count, "slots")
        self.rng_states = get_buffer(draw_rng_state(np.random.default_rng(seed), lane_count))
        self._encoder = ObservationEncoder(metadata)
        self._observations = np.zeros((lane_count, self._encoder.width), np.float32)
        self._masks = np.zeros((lane_count, len(metadata.actions)), np.int8)
        self._encoder.rows = get_buffer(self._observations.ravel())
        self.masks = get_buffer(self._masks.ravel())

    def run_episodes(self, first: int, choose: Callable[[FloatArray, IntArray], IntArray]) -> None:
        """Run an episode per lane, numbered from `first`, with `choose(observations, masks)`."""
        actions, structs = np.asarray(self.actions), (self._encoder, self._results, self)
        count = min(len(actions), self._results.episode_count - first)
        np.asarray(self.active_lanes)[:], actions[:] = np.arange(len(actions)), NONE
        while count := call_compiled(advance_lanes, self._engine, *structs, first, count):
            actions[:count] = choose(self._observations[:count], self._masks[:count])


def advance_lanes(
    state: State,
    encoder: ObservationEncoder,
    results: EpisodeResults,
    batch: EpisodeBatch,
    first_episode: int,
    count: int,
) -> int:
    """Advance the first `count` active lanes by one step, and return how many stay active."""
    active_count, slot_count, action_count = 0, state.variable_slot_count, state.action_count
    for row in range(count):
        lane, action = batch.active_lanes[row], batch.actions[row]
        state.rng_state = batch.rng_states[lane]
        if action == NONE:
            is_running = begin_episode(state, results, lane, first_episode + lane)
        else:
            for slot in range(slot_count):
                state.ints[slot] = batch.slots[lane * slot_count + slot]
            state.is_safe = batch.is_safe[lane]
            state.mask[action] = batch.masks[row * action_count + action]
            is_running = take_step(state, results, lane, first_episode + lane, action)
        batch.rng_states[lane] = state.rng_state
        if is_running:
            batch.active_lanes[active_count], batch.is_safe[lane] = lane, state.is_safe
            for slot in range(slot_count):
                batch.slots[lane * slot_count + slot] = state.ints[slot]
            for action in range(action_count):
                batch.masks[active_count * action_count + action] = state.mask[action]
            write_observation(state, encoder, active_count)
            active_count += 1
    return active_count
