"""The safety shield, which masks the actions that risk an avoidable failure.

A shielded plant has other `steps`, which look each state up in a table. So everything that runs a
plant, in CPython or compiled, runs it shielded too.

The table has a header, then a row for each state in sorted order, and then the masks that the rows
share. A row is the state's variable slots, followed by the offset of its mask.
"""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from ..core.plant import Plant, load_or_compute_words
from ..core.start_distribution import StartDistribution, get_instance_row
from ..core.state import State
from ..core.support.runtime_errors import raise_error
from ..core.variables import NONE
from ..state_space.exploration import (
    explore_state_space,
    needs_wait_actions,
    translate_memory_error,
)
from ..state_space.graph import TransitionGraph
from ..storage.arrays import Int64Array
from ..storage.errors import ModelError
from .reachability import ReachabilityAnalysis

MAX_COMBINATIONS = 200_000
"""Up to this many combinations of values, the shield also covers the unreachable states."""
MAX_COVERING_NODES = 2_000_000

SHIELD_ROW_COUNT, SHIELD_REJECTION_CODE, SHIELD_ERROR_CODE, SHIELD_HEADER_SIZE = range(4)
"""The words of the table's header."""

_REJECTION_MESSAGE = "the shield masks it, as it risks a failure that can be avoided"
_ERROR_MESSAGE = (
    "The shield covers only the states that valid actions lead to, and this is not one of them. "
    "Start from a reachable state, and take actions that the mask allows"
)


def add_shield(plant: Plant) -> Plant:
    """Return a shielded copy of `plant`, or raise ModelError if it cannot be enumerated."""
    metadata, shielded = plant.metadata, copy(plant)
    shielded.shield = load_or_compute_words("shields", plant.without_hooks(), _build_table).data
    shielded.metadata = replace(
        metadata,
        rejection_messages=[*metadata.rejection_messages, _REJECTION_MESSAGE],
        error_messages=[*metadata.error_messages, _ERROR_MESSAGE],
    )
    steps: Any = ModuleType("shielded_steps")
    vars(steps).update(vars(plant.steps), unshielded=plant.steps)
    for wrapper in (apply_action, get_rejection_code, evaluate_state):
        setattr(steps, f"unshielded_{wrapper.__name__}", getattr(plant.steps, wrapper.__name__))
        setattr(steps, wrapper.__name__, wrapper)
    shielded.steps = steps
    return shielded


def remove_shield(plant: Plant) -> Plant:
    """Return a copy of the shielded `plant` without its shield."""
    metadata, unshielded = plant.metadata, copy(plant)
    unshielded.shield, unshielded.steps = None, vars(plant.steps)["unshielded"]
    rejections, errors = metadata.rejection_messages[:-1], metadata.error_messages[:-1]
    unshielded.metadata = replace(metadata, rejection_messages=rejections, error_messages=errors)
    return unshielded


def _explore_covered_states(plant: Plant) -> TransitionGraph:
    waits = needs_wait_actions(plant)
    if StartDistribution.from_combinations(plant.metadata).combination_count <= MAX_COMBINATIONS:
        # A model need not be well defined, or finite, in states that it never reaches.
        with suppress(ModelError):
            return explore_state_space(
                plant, MAX_COVERING_NODES, includes_unreachable=True, adds_wait_actions=waits
            )
    try:
        return explore_state_space(plant, adds_wait_actions=waits)
    except ModelError as error:
        raise type(error)(f"The shield needs to enumerate the states. {error}") from None


def _build_table(plant: Plant) -> Int64Array:
    metadata, graph = plant.metadata, _explore_covered_states(plant)
    with translate_memory_error(plant):
        is_state, is_risky = graph.is_state, ReachabilityAnalysis(graph).risky_choices
        keys, action_count = graph.table.rows[is_state], len(metadata.actions)
        slots = graph.table.layout.unpack_keys(keys, get_instance_row(metadata))
        risky_rows = (np.cumsum(is_state) - 1)[graph.choice_nodes[is_risky]]
        is_allowed = np.ones((len(slots), action_count), np.int8)
        is_allowed[risky_rows, graph.choice_actions[is_risky]] = 0
        masks, indices = np.unique(is_allowed.view(f"V{action_count}")[:, 0], return_inverse=True)
        first_mask = SHIELD_HEADER_SIZE + slots.size + len(slots)
        rows = np.column_stack([slots, first_mask + indices * action_count])
        header = len(rows), len(metadata.rejection_messages), len(metadata.error_messages)
        return np.concatenate([header, rows[np.lexsort(rows.T[::-1])].ravel(), masks.view(np.int8)])


class ShieldedState(State):
    """A state of a shielded plant, whose `steps` also has the unshielded functions."""

    steps: Any


def find_mask(state: State) -> int:
    """Return the offset of the mask for `state` in the table, or NONE."""
    table, slot_count = state.shield_table, state.variable_slot_count
    # The mask holds for any number of steps left, which is the last slot if there is one.
    key_length = slot_count if state.steps_left_slot == NONE else state.steps_left_slot
    low, high = 0, table[SHIELD_ROW_COUNT]
    while low < high:
        middle = low + high >> 1
        row, slot = SHIELD_HEADER_SIZE + middle * (slot_count + 1), 0
        while slot < key_length and table[row + slot] == state.ints[slot]:
            slot += 1
        if slot == key_length:
            return table[row + slot_count]
        if table[row + slot] < state.ints[slot]:
            low = middle + 1
        else:
            high = middle
    return NONE


def is_covered_by_shield(state: State) -> bool:
    """Return whether the shield's table has a row for `state`."""
    return find_mask(state) != NONE


def apply_action(state: ShieldedState, action: int) -> int:
    """Apply `action`, or raise a runtime error if the shield does not cover `state`."""
    # `evaluate_state` cannot raise it, since start sampling evaluates states that it then rejects.
    if not is_covered_by_shield(state):
        state.element_index, state.journal_size = action, 0
        raise_error(state, state.shield_table[SHIELD_ERROR_CODE], 0.0)
    code: int = state.steps.unshielded_apply_action(state, action)
    return code


def get_rejection_code(state: ShieldedState, action: int) -> int:
    """Return the model's rejection code for `action`, or the shield's if only that masks it."""
    code: int = state.steps.unshielded_get_rejection_code(state, action)
    return code if code or state.mask[action] else state.shield_table[SHIELD_REJECTION_CODE]


def evaluate_state(state: ShieldedState) -> None:
    """Evaluate the invariants and the mask, and remove the risky actions from the mask."""
    state.steps.unshielded_evaluate_state(state)
    mask_offset = find_mask(state)
    if mask_offset != NONE:
        state.valid_action_count = 0
        for action in range(state.action_count):
            state.mask[action] &= state.shield_table[mask_offset + action]
            state.valid_action_count += state.mask[action]
