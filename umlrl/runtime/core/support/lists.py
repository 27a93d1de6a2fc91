"""Store collections and tuples as lists in the heap of the state.

The handle of a list is the index of its size. Its items follow, one word each. Before it are its
nesting mask, with a bit for each item that is itself a list, and its capacity. Sets and Bags are
sorted. A list is immutable once it is built, and `begin_call` frees all but the constant ones.
"""

import math

from ..buffers import Int64Buffer
from ..state import MAX_HEAP_WORDS, State
from ..variables import INT64_MAX, NONE, UNDEFINED
from .runtime_errors import ERROR_HEAP_FULL, raise_error

LIST_FLAT = 0
LIST_NESTED = -1
"""The nesting masks for a list without lists, and for a list of lists."""


def allocate_list(state: State, nesting_mask: int, capacity: int) -> int:
    """Allocate an empty list with room for `capacity` items, and return its handle."""
    handle = state.heap_top + 2
    state.heap_top = handle + 1 + capacity
    if state.heap_top >= state.constant_heap_size + MAX_HEAP_WORDS:
        raise_error(state, ERROR_HEAP_FULL, 0.0)
    state.heap[handle - 2] = nesting_mask
    state.heap[handle - 1] = capacity
    state.heap[handle] = 0
    return handle


def create_list(state: State, nesting_mask: int) -> int:
    """Allocate an empty list with the default capacity, and return its handle."""
    return allocate_list(state, nesting_mask, 4)


def append_item(state: State, handle: int, value: int) -> int:
    """Append `value` to a list that is being built, and return its possibly relocated handle."""
    count = state.heap[handle]
    if count == state.heap[handle - 1]:
        moved = allocate_list(state, state.heap[handle - 2], 2 * count + 4)
        for i in range(1, count + 1):
            state.heap[moved + i] = state.heap[handle + i]
        handle = moved
    state.heap[handle + 1 + count] = value
    state.heap[handle] = count + 1
    return handle


def pop_item(state: State, handle: int) -> int:
    """Remove and return the last item of a list that is being built."""
    state.heap[handle] -= 1
    return state.heap[handle + 1 + state.heap[handle]]


def get_size(state: State, handle: int) -> int:
    """Return the number of items."""
    return state.heap[handle]


def get_item(state: State, handle: int, index: int) -> int:
    """Return the word at `index`, counted from 0."""
    return state.heap[handle + 1 + index]


def get_items(state: State, handle: int) -> Int64Buffer:
    """Return the words of a list, to iterate over."""
    return state.heap[handle + 1 : handle + 1 + state.heap[handle]]


def copy_slots(state: State, first: int, count: int) -> int:
    """Copy `count` slots to a list, from which `@pre` reads with `get_item` or `get_real_item`."""
    copy = allocate_list(state, LIST_FLAT, count)
    for i in range(count):
        state.heap[copy + 1 + i] = state.ints[first + i]
    state.heap[copy] = count
    return copy


def get_real_item(state: State, handle: int, index: int) -> float:
    """Return the Real at `index` of a list from `copy_slots`."""
    return state.real_heap[handle + 1 + index]


def encode_real(state: State, value: float) -> int:
    """Convert a Real to a word, such that words sort in the order of their Reals."""
    if math.isnan(value):
        return UNDEFINED
    state.real_heap[state.heap_top] = value + 0.0  # This normalizes -0.0.
    word = state.heap[state.heap_top]
    return word if word >= 0 else word ^ INT64_MAX


def decode_real(state: State, word: int) -> float:
    """Reverse `encode_real`."""
    state.heap[state.heap_top] = word if word >= 0 else word ^ INT64_MAX
    return state.real_heap[state.heap_top]


def compare_words(state: State, a: int, b: int, nesting_mask: int) -> int:
    """Compare two words, or two lists by size and then item by item; return -1, 0 or 1."""
    if a == b:
        return 0
    if not nesting_mask or a == NONE or b == NONE:
        return -1 if a < b else 1
    if state.heap[a] != state.heap[b]:
        return -1 if state.heap[a] < state.heap[b] else 1
    for i in range(state.heap[a]):
        order = compare_words(
            state, get_item(state, a, i), get_item(state, b, i), state.heap[a - 2] >> min(i, 63) & 1
        )
        if order:
            return order
    return 0


def find_position(state: State, handle: int, value: int) -> int:
    """Return the first position of `value`, counted from 1, or UNDEFINED."""
    for i in range(get_size(state, handle)):
        if compare_words(state, get_item(state, handle, i), value, state.heap[handle - 2]) == 0:
            return i + 1
    return UNDEFINED


def contains_word(state: State, handle: int, value: int) -> bool:
    """Return whether a list without nested lists contains `value`."""
    for word in get_items(state, handle):  # noqa: SIM110 (Numba has no generator expressions)
        if word == value:
            return True
    return False


def count_item(state: State, handle: int, value: int) -> int:
    """Count the occurrences of `value`."""
    count = 0
    for word in get_items(state, handle):
        count += compare_words(state, word, value, state.heap[handle - 2]) == 0
    return count


def sort_by_keys(state: State, handle: int, keys: int) -> int:
    """Return a list sorted by the parallel list `keys`, with a stable merge sort of the indices."""
    count = get_size(state, handle)
    order = allocate_list(state, LIST_FLAT, count) + 1
    merged = allocate_list(state, LIST_FLAT, count) + 1
    for i in range(count):
        state.heap[order + i] = i
    width = 1
    while width < count:
        for first in range(0, count, 2 * width):
            middle, end = min(first + width, count), min(first + 2 * width, count)
            left, right = first, middle
            for i in range(first, end):
                from_left = right == end
                if left < middle and right < end:
                    a = get_item(state, keys, state.heap[order + left])
                    b = get_item(state, keys, state.heap[order + right])
                    from_left = compare_words(state, a, b, state.heap[keys - 2]) <= 0
                state.heap[merged + i] = state.heap[order + (left if from_left else right)]
                left += from_left
                right += not from_left
        order, merged = merged, order
        width *= 2
    result = allocate_list(state, state.heap[handle - 2], count)
    for i in range(count):
        append_item(state, result, get_item(state, handle, state.heap[order + i]))
    return result


def to_bag(state: State, handle: int) -> int:
    """Return a sorted copy of a list."""
    return sort_by_keys(state, handle, handle)


def to_set(state: State, handle: int) -> int:
    """Return a sorted copy of a list, without duplicates."""
    bag = to_bag(state, handle)
    size = 0
    for word in get_items(state, bag):
        if size == 0 or compare_words(
            state, word, get_item(state, bag, size - 1), state.heap[bag - 2]
        ):
            size += 1
            state.heap[bag + size] = word
    state.heap[bag] = size
    return bag


def to_ordered_set(state: State, handle: int) -> int:
    """Return a copy of a list with only the first occurrence of each value."""
    result = allocate_list(state, state.heap[handle - 2], get_size(state, handle))
    for word in get_items(state, handle):
        if find_position(state, result, word) == UNDEFINED:
            append_item(state, result, word)
    return result


def intersect_lists(state: State, handle: int, other: int) -> int:
    """Return a list that has each value as often as both lists have it."""
    result = allocate_list(state, state.heap[handle - 2], get_size(state, handle))
    for word in get_items(state, handle):
        if count_item(state, result, word) < count_item(state, other, word):
            append_item(state, result, word)
    return result


def reverse_list(state: State, handle: int) -> int:
    """Return a reversed copy of a list."""
    result = allocate_list(state, state.heap[handle - 2], get_size(state, handle))
    for i in range(get_size(state, handle)):
        append_item(state, result, state.heap[handle + get_size(state, handle) - i])
    return result


def slice_list(state: State, handle: int, first: int, last: int) -> int:
    """Return the items from `first` to `last`, counted from 1, or NONE if any is out of range."""
    if not 1 <= first <= last <= get_size(state, handle):
        return NONE
    result = allocate_list(state, state.heap[handle - 2], last - first + 1)
    for i in range(first, last + 1):
        append_item(state, result, state.heap[handle + i])
    return result


def insert_item(state: State, handle: int, position: int, value: int) -> int:
    """Return a copy of a list with `value` at `position`, or NONE if that is out of range."""
    if not 1 <= position <= get_size(state, handle) + 1:
        return NONE
    result = allocate_list(state, state.heap[handle - 2], get_size(state, handle) + 1)
    for i in range(1, get_size(state, handle) + 2):
        append_item(
            state, result, value if i == position else state.heap[handle + i - (i > position)]
        )
    return result
