"""Cache the mask and the safety of each visited state of a plant that has few states.

Computing a mask tries every action, and so takes most of the time of a step.
"""

from typing import Annotated

import numpy as np

from ..core.buffers import CONSTANT, Int8Buffer, Int64Buffer, get_buffer
from ..core.metadata import MdpMetadata
from ..core.state import State

MAX_MASK_CACHE_BYTES = 1 << 21
"""A table that exceeds the processor's cache costs more time than it saves."""

ROW_IS_FILLED, ROW_IS_SAFE, ROW_MASK = range(3)


class MaskCache:
    """A row for each combination of slot values. With too many, `row_width` is 0."""

    row_width: Annotated[int, CONSTANT]
    lows: Annotated[Int64Buffer, CONSTANT]
    value_counts: Annotated[Int64Buffer, CONSTANT]
    rows: Int8Buffer

    def __init__(self, metadata: MdpMetadata) -> None:
        self.row_width = size = ROW_MASK + len(metadata.actions)
        lows = metadata.slots[: metadata.variable_slot_count]
        value_counts = [1] * len(lows)
        for variable in metadata.variables:
            low, high = variable.domain.bounds
            is_real = variable.domain.kind == "real"
            for slot in range(variable.slot, variable.slots.stop):
                lows[slot] = low
                value_counts[slot] = MAX_MASK_CACHE_BYTES if is_real else int(high - low) + 1
                size = min(size * value_counts[slot], MAX_MASK_CACHE_BYTES)
        if size == MAX_MASK_CACHE_BYTES:
            self.row_width, size, lows, value_counts = 0, 0, [], []
        self.lows, self.value_counts = map(get_buffer, np.array([lows, value_counts], np.int64))
        self.rows = get_buffer(np.zeros(size, np.int8))


def evaluate_state_cached(state: State, cache: MaskCache) -> None:
    """Do the same as `steps.evaluate_state`, except that a hit leaves `invariant_results` stale."""
    offset = _find_row_offset(state, cache) if cache.row_width else -1
    if offset >= 0 and cache.rows[offset + ROW_IS_FILLED]:
        state.is_safe, state.valid_action_count = cache.rows[offset + ROW_IS_SAFE], 0
        for action in range(state.action_count):
            state.mask[action] = cache.rows[offset + ROW_MASK + action]
            state.valid_action_count += state.mask[action]
        return
    state.steps.evaluate_state(state)
    if offset >= 0:
        cache.rows[offset + ROW_IS_FILLED], cache.rows[offset + ROW_IS_SAFE] = 1, state.is_safe
        for action in range(state.action_count):
            cache.rows[offset + ROW_MASK + action] = state.mask[action]


def _find_row_offset(state: State, cache: MaskCache) -> int:
    """Return the offset of the state's row, or -1 if a slot is out of its range."""
    row = 0
    for slot in range(state.variable_slot_count):
        digit = state.ints[slot] - cache.lows[slot]
        if not 0 <= digit < cache.value_counts[slot]:
            return -1
        row = row * cache.value_counts[slot] + digit
    return row * cache.row_width
