"""Enumerate the values of the variables that postconditions constrain but do not determine."""

from ..state import State
from .journal import write_int
from .lists import get_items
from .runtime_errors import ERROR_TOO_MANY_OUTCOMES, raise_error


def count_combinations(state: State, slots: int) -> int:
    """Count the ways to give each slot in the list `slots` a value in its range."""
    count = 1.0
    for slot in get_items(state, slots):
        count *= float(state.high[slot]) - float(state.low[slot]) + 1.0
    if count > 1e6:
        raise_error(state, ERROR_TOO_MANY_OUTCOMES, 0.0)
    return int(count)


def assign_combination(state: State, slots: int, index: int) -> None:
    """Write the combination with the given `index` to `slots`, through the journal."""
    for slot in get_items(state, slots):
        count = state.high[slot] - state.low[slot] + 1
        write_int(state, slot, state.low[slot] + index % count)
        index //= count
