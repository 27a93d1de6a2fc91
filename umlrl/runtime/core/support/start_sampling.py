"""Sample the variables of a start state from `State.start_table`.

The table holds its own length, and then groups of slots that are sampled together. A group has its
first slot, its number of slots, its number of rows to choose from, and those rows. A group of width
0 stands for one Integer, and has only the lowest value instead of rows.
"""

from ..state import State
from .sampling import sample_index

GROUP_FIRST_SLOT, GROUP_WIDTH, GROUP_ROW_COUNT, GROUP_ROWS = range(4)


def sample_start(state: State) -> None:
    """Write a uniformly sampled row of each group to its slots."""
    group = 1
    while group < state.start_table[0]:
        count = state.start_table[group + GROUP_ROW_COUNT]
        group = write_row(state, group, sample_index(state, count) if count > 1 else 0)


def select_start_combination(state: State, index: int) -> None:
    """Write the combination of rows with the given `index`; each combination has one index."""
    group = 1
    while group < state.start_table[0]:
        count = state.start_table[group + GROUP_ROW_COUNT]
        group = write_row(state, group, index % count)
        index //= count


def write_row(state: State, group: int, row: int) -> int:
    """Write one `row` of `group` to its slots, and return the offset of the next group."""
    first = state.start_table[group + GROUP_FIRST_SLOT]
    width = state.start_table[group + GROUP_WIDTH]
    if width == 0:
        state.ints[first] = state.start_table[group + GROUP_ROWS] + row
        return group + GROUP_ROWS + 1
    for i in range(width):
        state.ints[first + i] = state.start_table[group + GROUP_ROWS + row * width + i]
    return group + GROUP_ROWS + state.start_table[group + GROUP_ROW_COUNT] * width
