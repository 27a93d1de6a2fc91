"""Read, write and validate mutable links.

An association with a to-one end is a column: each of `count` objects has a slot for its partner.
If the other end is ordered, a column of `ranks` holds each object's position there, from 1.
Any other association is a matrix, with a row of `width` slots for each object.
A multiplicity is a list of alternating lower and upper bounds.
"""

from ..state import State
from ..variables import NONE
from .journal import write_int
from .lists import LIST_FLAT, append_item, create_list, get_item, get_size, sort_by_keys


def count_partners(state: State, column: int, count: int, target: int) -> int:
    """Count the objects that are linked to `target`."""
    partner_count = 0
    for slot in range(column, column + count):
        partner_count += state.ints[slot] == target
    return partner_count


def move_link(state: State, column: int, ranks: int, count: int, source: int, target: int) -> None:
    """Move `source` to the end of the ordered partners of `target`, or unlink it for NONE."""
    previous, rank = state.ints[column + source], state.ints[ranks + source]
    for other in range(count):
        if state.ints[column + other] == previous and state.ints[ranks + other] > rank:
            write_int(state, ranks + other, state.ints[ranks + other] - 1)
    write_int(state, column + source, target)
    write_int(
        state, ranks + source, 0 if target == NONE else count_partners(state, column, count, target)
    )


def list_ranked_partners(state: State, column: int, ranks: int, count: int, target: int) -> int:
    """List the objects that are linked to `target`, in their order."""
    partners, keys = create_list(state, LIST_FLAT), create_list(state, LIST_FLAT)
    for source in range(count):
        if state.ints[column + source] == target:
            partners = append_item(state, partners, source)
            keys = append_item(state, keys, state.ints[ranks + source])
    return sort_by_keys(state, partners, keys)


def has_valid_ranks(state: State, column: int, ranks: int, count: int) -> bool:
    """Return whether the partners of each target are ranked from 1, with no gap or tie."""
    for source in range(count):
        target, rank, predecessor_count = state.ints[column + source], state.ints[ranks + source], 0
        for other in range(count):
            predecessor_count += (
                state.ints[column + other] == target and state.ints[ranks + other] < rank
            )
        if rank != (0 if target == NONE else predecessor_count + 1):
            return False
    return True


def count_links(state: State, first: int, stride: int, count: int) -> int:
    """Count the links in a row or a column of a matrix."""
    link_count = 0
    for i in range(count):
        link_count += state.ints[first + i * stride] != 0
    return link_count


def list_ordered_row(state: State, row: int, width: int) -> int:
    """List the objects that are linked in an ordered `row`, in their order."""
    targets, keys = create_list(state, LIST_FLAT), create_list(state, LIST_FLAT)
    for target in range(width):
        if state.ints[row + target]:
            targets = append_item(state, targets, target)
            keys = append_item(state, keys, state.ints[row + target])
    return sort_by_keys(state, targets, keys)


def is_row_valid(state: State, row: int, width: int) -> bool:
    """Return whether an ordered `row` is ranked from 1, with no gap or tie."""
    for rank in range(1, count_links(state, row, 1, width) + 1):
        if count_partners(state, row, width, rank) != 1:
            return False
    return True


def remove_from_row(state: State, row: int, width: int, target: int) -> None:
    """Remove the link to `target` from an ordered `row`, and close the gap in the ranks."""
    rank = state.ints[row + target]
    for slot in range(row, row + width):
        if state.ints[slot] >= rank:
            write_int(state, slot, 0 if slot == row + target else state.ints[slot] - 1)


def is_in_multiplicity(state: State, multiplicity: int, count: int) -> bool:
    """Return whether `count` is within one of the ranges of `multiplicity`."""
    for i in range(0, get_size(state, multiplicity), 2):
        if get_item(state, multiplicity, i) <= count <= get_item(state, multiplicity, i + 1):
            return True
    return False


def is_column_valid(state: State, column: int, count: int, multiplicity: int) -> bool:
    """Return whether each target that the call linked or unlinked satisfies `multiplicity`."""
    for entry in range(state.journal_size):
        slot = state.journal_slots[entry]
        if column <= slot < column + count:
            for is_new in range(2):
                target = state.ints[slot] if is_new else state.journal_values[entry]
                partner_count = count_partners(state, column, count, target)
                if target != NONE and not is_in_multiplicity(state, multiplicity, partner_count):
                    return False
    return True


def is_matrix_valid(
    state: State,
    matrix: int,
    count: int,
    width: int,
    row_multiplicity: int,
    column_multiplicity: int,
) -> bool:
    """Return whether each row and column that the call wrote satisfies its multiplicity."""
    for entry in range(state.journal_size):
        cell = state.journal_slots[entry] - matrix
        if 0 <= cell < count * width:
            row, column = matrix + cell - cell % width, matrix + cell % width
            if not is_in_multiplicity(state, row_multiplicity, count_links(state, row, 1, width)):
                return False
            if not is_in_multiplicity(
                state, column_multiplicity, count_links(state, column, width, count)
            ):
                return False
    return True
