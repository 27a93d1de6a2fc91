"""Journal the writes of a call, so that rolling it back costs no more than the call itself."""

from ..state import MAX_WRITES, RANGE_CLIP, RANGE_FAIL, RANGE_UNSPECIFIED, State
from .runtime_errors import ERROR_OUT_OF_RANGE, ERROR_TOO_MANY_WRITES, raise_error


def begin_call(state: State, element_index: int) -> None:
    """Commit all earlier writes and reset the scratch memory, for an action, event or check."""
    state.element_index = element_index
    state.journal_size = 0
    state.call_depth = 0
    state.heap_top = state.constant_heap_size


def record_old_value(state: State, slot: int) -> None:
    """Append the current word of `slot` to the journal."""
    size = state.journal_size
    if size == MAX_WRITES:
        raise_error(state, ERROR_TOO_MANY_WRITES, 0.0)
    state.journal_slots[size] = slot
    state.journal_values[size] = state.ints[slot]
    state.journal_size = size + 1


def write_int(state: State, slot: int, value: int) -> None:
    """Write `value` to the integer `slot` through the journal."""
    record_old_value(state, slot)
    state.ints[slot] = value


def write_real(state: State, slot: int, value: float) -> None:
    """Write `value` to the Real `slot` through the journal."""
    record_old_value(state, slot)
    state.reals[slot] = value


def roll_back(state: State, checkpoint: int) -> None:
    """Undo the writes since the size of the journal was `checkpoint`."""
    size = state.journal_size
    while size > checkpoint:
        size -= 1
        state.ints[state.journal_slots[size]] = state.journal_values[size]
    state.journal_size = size


def rewind_journal(state: State, checkpoint: int) -> None:
    """Restore the values at `checkpoint` until `replay_journal`. Nothing may be written between."""
    entry = state.journal_size
    while entry > checkpoint:
        entry -= 1
        swap_entry(state, entry)


def replay_journal(state: State, checkpoint: int) -> None:
    """Reverse `rewind_journal`."""
    for entry in range(checkpoint, state.journal_size):
        swap_entry(state, entry)


def swap_entry(state: State, entry: int) -> None:
    """Exchange the word in the journal's `entry` with the word in its slot."""
    slot = state.journal_slots[entry]
    value = state.ints[slot]
    state.ints[slot] = state.journal_values[entry]
    state.journal_values[entry] = value


def enforce_ranges(state: State, is_event: bool) -> int:
    """Apply each written slot's out-of-range mode; return `~slot` if one blocks, else 0."""
    has_failed = state.has_failed
    for entry in range(state.journal_size):
        slot = state.journal_slots[entry]
        if state.is_real[slot]:
            is_below = state.reals[slot] < state.real_low[slot]
            is_above = state.reals[slot] > state.real_high[slot]
        else:
            is_below = state.ints[slot] < state.low[slot]
            is_above = state.ints[slot] > state.high[slot]
        if is_below or is_above:
            mode = state.range_modes[slot]
            if mode == RANGE_UNSPECIFIED and is_event:
                raise_error(state, ERROR_OUT_OF_RANGE, slot)
            if mode < RANGE_CLIP:
                return ~slot
            if mode == RANGE_FAIL:
                has_failed = 1
            # The bounds of a Real alias these words, so this clips a Real too.
            state.ints[slot] = state.low[slot] if is_below else state.high[slot]
    state.has_failed = has_failed
    return 0


def add_reward(state: State, part: int, reward: float) -> None:
    """Add `reward` to the reward of the step and, when tracing, to its `part`."""
    state.reward += reward
    if state.is_tracing:
        state.reward_parts[part] += reward


def log_event(state: State, event: int) -> None:
    """Record that `event` fired, when tracing."""
    if state.is_tracing:
        state.fired_events[state.fired_event_count] = event
        state.fired_event_count += 1
