"""Estimate the probability that an action with an unbounded draw violates a plain invariant.

A plain invariant is one that is not a goal. The action mask cannot test every outcome of such a
draw, and a real plant rolls none of them back.
"""

import numpy as np

from ..core.buffers import Int8Buffer, Int32Buffer, Int64Buffer
from ..core.metadata import MdpMetadata
from ..core.plant import Plant
from ..core.state import State
from ..core.stepper import COMMAND_APPLY_ACTION, COMMAND_EVALUATE_STATE, run_command
from ..jit.engine import create_engine
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.state_table import StateTable, unpack_state
from ..storage.arrays import BoolArray, IntArray

MAX_VIOLATION_PROBABILITY = 0.01
SAMPLE_COUNT = 2000


class ViolationSampler:
    """The buffers of `count_violations`."""

    check_count: int
    is_plain: Int8Buffer
    saved_slots: Int64Buffer
    is_monitored: Int64Buffer
    """For each check, whether it is plain and holds before the action."""

    def __init__(self, metadata: MdpMetadata) -> None:
        self.check_count = len(metadata.checks)
        reserve_buffers(self, self.check_count + 1, "is_plain", "is_monitored")
        reserve_buffers(self, metadata.variable_slot_count + 1, "saved_slots")
        np.asarray(self.is_plain)[metadata.exposed_checks] = 1


class ViolationQueries:
    """The choices to sample, and the number of violations that each had."""

    rows: Int32Buffer
    actions: Int32Buffer
    violation_counts: Int32Buffer
    size: int

    def __init__(self, rows: IntArray, actions: IntArray) -> None:
        self.rows, self.actions, self.size = rows.data, actions.data, len(rows)
        reserve_buffers(self, len(rows), "violation_counts")


def count_violations(state: State, sampler: ViolationSampler, action: int) -> int:
    """Count the samples in which `action` violates a plain invariant that holds in `state`."""
    run_command(state, COMMAND_EVALUATE_STATE, 0)
    for slot in range(state.variable_slot_count):
        sampler.saved_slots[slot] = state.ints[slot]
    for check in range(sampler.check_count):
        sampler.is_monitored[check] = state.invariant_results[check] & sampler.is_plain[check]
    # A fixed seed makes the result a function of the state.
    state.rng_state = state.enumeration_index = violation_count = 0
    for _ in range(SAMPLE_COUNT):
        run_command(state, COMMAND_APPLY_ACTION, action)
        run_command(state, COMMAND_EVALUATE_STATE, 0)
        is_violated = 0
        for check in range(sampler.check_count):
            is_violated |= sampler.is_monitored[check] & (1 - state.invariant_results[check])
        violation_count += is_violated
        for slot in range(state.variable_slot_count):
            state.ints[slot] = sampler.saved_slots[slot]
    return violation_count


def count_choice_violations(
    state: State, table: StateTable, sampler: ViolationSampler, queries: ViolationQueries
) -> int:
    """Fill `queries.violation_counts`."""
    for index in range(queries.size):
        unpack_state(state, table, queries.rows[index])
        queries.violation_counts[index] = count_violations(state, sampler, queries.actions[index])
    return 0


def estimate_violation_probability(plant: Plant, state: State, action: int) -> float:
    """Return the probability that `action` violates a plain invariant in `state`."""
    if action not in plant.metadata.unbounded_actions:
        return 0.0
    engine, slot_count = create_engine(plant), state.variable_slot_count
    engine.state.ints[:slot_count] = state.ints[:slot_count]
    sampler = ViolationSampler(plant.metadata)
    return call_compiled(count_violations, engine, sampler, action) / SAMPLE_COUNT


def find_violating_actions(
    plant: Plant, table: StateTable, rows: IntArray, actions: IntArray
) -> BoolArray:
    """Flag each of `actions` that exceeds MAX_VIOLATION_PROBABILITY in its row of `table`."""
    is_state = (table.rows[:, 0] & table.tag_mask) == 0
    is_violating: BoolArray = np.isin(actions, plant.metadata.unbounded_actions) & is_state[rows]
    if is_violating.any():
        queries = ViolationQueries(rows[is_violating], actions[is_violating])
        sampler = ViolationSampler(plant.metadata)
        call_compiled(count_choice_violations, create_engine(plant), table, sampler, queries)
        limit = MAX_VIOLATION_PROBABILITY * SAMPLE_COUNT
        is_violating[is_violating] = np.asarray(queries.violation_counts) > limit
    return is_violating
