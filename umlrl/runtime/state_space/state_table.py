"""Provide a hash table that numbers packed states from 0, in the order of their insertion."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.buffers import Float64Buffer, Int32Buffer, Int64Buffer
from ..core.metadata import MdpMetadata
from ..core.state import State
from ..core.support.sampling import SPLITMIX_GAMMA, SPLITMIX_MULTIPLIER_1, sample_unit_interval
from ..core.variables import INT64_MAX, NONE
from ..jit.loops import call_compiled, reserve_buffers
from ..storage.arrays import IntArray
from .key_layout import BITS_PER_WORD, KeyLayout

DIRECT_BITS = 22
"""Keys of up to this many bits are never hashed."""


class StateTable:
    """An array of keys, and an index into it with open addressing.

    Args:
        layout: The layout of a key.
        keys: The initial rows.
    """

    # The layout, as one buffer for each attribute of `BitField`.
    slot: Int64Buffer
    low: Int64Buffer
    shift: Int64Buffer
    mask: Int64Buffer
    bins: Int64Buffer
    real_low: Float64Buffer
    bins_per_unit: Float64Buffer
    first_field: Int64Buffer
    """The first field of each packed word, and then the field count."""
    packed_word_count: int
    word_count: int
    tag_mask: int
    is_binned: int

    key: Int64Buffer
    """The current key, which the `pack_*` functions write and the lookups read."""
    keys: Int64Buffer
    size: int
    capacity: int
    index: Int32Buffer
    """For each bucket, its row plus 1, or 0 if it is empty."""
    index_mask: int
    is_direct: int
    """Whether the index is so large that each key is its own bucket number."""

    def __init__(self, layout: KeyLayout, keys: ArrayLike = ()) -> None:
        self.layout = layout
        fields = list(layout.fields.values())
        for name in ("slot", "low", "shift", "mask", "bins", "real_low", "bins_per_unit"):
            reserve_buffers(self, len(fields), name)
            np.asarray(getattr(self, name))[:] = [getattr(field, name) for field in fields]
        words = [field.word for field in fields]
        self.first_field = np.searchsorted(words, np.arange(layout.packed_word_count + 1)).data
        self.packed_word_count, self.word_count = layout.packed_word_count, layout.word_count
        self.tag_mask, self.is_binned = (1 << layout.tag_bits) - 1, layout.is_binned
        reserve_buffers(self, self.word_count, "key")
        rows = np.array(keys, np.int64)
        self.keys, self.size, self.is_direct = rows.ravel().data, len(rows), 0
        self.grow(max(self.size, 16))

    @classmethod
    def from_metadata(cls, metadata: MdpMetadata, is_binned: bool = False) -> Self:
        """Create an empty table for the states of a model."""
        return cls(create_key_layout(metadata, is_binned))

    @property
    def rows(self) -> IntArray:
        """The keys, with a row for each."""
        return np.asarray(self.keys).reshape(-1, self.word_count)[: self.size]

    @property
    def byte_count(self) -> int:
        """The memory in use."""
        return self.size * self.word_count * 8 + self.index.nbytes

    def grow(self, capacity: int) -> None:
        """Increase the capacity to `capacity` keys, and rebuild the index if necessary."""
        reserve_buffers(self, capacity * self.word_count, "keys")
        self.capacity, index_bits = capacity, (2 * capacity - 1).bit_length()
        if self.is_direct:
            return
        self.is_direct = self.layout.bit_count <= max(index_bits + 3, DIRECT_BITS)
        bucket_count = 1 << (self.layout.bit_count if self.is_direct else index_bits)
        self.index, self.index_mask = np.zeros(bucket_count, np.int32).data, bucket_count - 1
        if self.size:
            call_compiled(_rebuild_index, self)


def create_key_layout(metadata: MdpMetadata, is_binned: bool) -> KeyLayout:
    """Lay out a model's keys, with enough bits for the tags of a `TransitionGraph`."""
    can_fail = any(variable.domain.edge == "fail" for variable in metadata.variables)
    tag_bits = (2 * metadata.stage_count + can_fail).bit_length()
    return KeyLayout(metadata.variables, len(metadata.actions), tag_bits, is_binned)


def pack_key(state: State, table: StateTable, tag: int, offset: int) -> None:
    """Set the current key from the slots at `offset` in `state.outcomes`, or if NONE, `ints`."""
    word = tag
    for i in range(table.packed_word_count):
        for field in range(table.first_field[i], table.first_field[i + 1]):
            slot = table.slot[field]
            value = state.ints[slot] if offset == NONE else state.outcomes[offset + slot]
            word |= value - table.low[field] << table.shift[field]
        table.key[i] = word
        word = 0


def pack_state(state: State, table: StateTable) -> None:
    """Set the current key from `state`, whose mask must be current if the table is binned."""
    if not table.is_binned:
        pack_key(state, table, 0, NONE)
        return
    for i in range(table.packed_word_count):
        word = 0
        for field in range(table.first_field[i], table.first_field[i + 1]):
            slot = table.slot[field]
            value = state.ints[slot] - table.low[field]
            if table.bins[field]:
                position = (state.reals[slot] - table.real_low[field]) * table.bins_per_unit[field]
                # A value on a boundary belongs to the upper bin, whichever way it was rounded.
                value = min(int(position + 1e-9), table.bins[field] - 1)
            word |= value << table.shift[field]
        table.key[i] = word
    for i in range(table.word_count - table.packed_word_count):
        word = 0
        for bit in range(min(BITS_PER_WORD, state.action_count - i * BITS_PER_WORD)):
            word |= int(state.mask[i * BITS_PER_WORD + bit]) << bit
        table.key[table.packed_word_count + i] = word


def unpack_state(state: State, table: StateTable, row: int) -> int:
    """Load `row` into `state`, sampling each binned Real in its bin, and return the row's tag."""
    for i in range(table.packed_word_count):
        word = table.keys[row * table.word_count + i]
        for field in range(table.first_field[i], table.first_field[i + 1]):
            value = word >> table.shift[field] & table.mask[field]
            if table.bins[field]:
                offset = (value + sample_unit_interval(state)) / table.bins_per_unit[field]
                state.reals[table.slot[field]] = table.real_low[field] + offset
            else:
                state.ints[table.slot[field]] = value + table.low[field]
    return table.keys[row * table.word_count] & table.tag_mask


def find_row(table: StateTable) -> int:
    """Return the row of the current key, or NONE."""
    return table.index[_find_bucket(table)] - 1


def insert_key(table: StateTable) -> int:
    """Insert the current key if it is new, and return its row, or NONE if the table is full."""
    bucket = _find_bucket(table)
    if not table.index[bucket] and table.size < table.capacity:
        for i in range(table.word_count):
            table.keys[table.size * table.word_count + i] = table.key[i]
        table.size += 1
        table.index[bucket] = table.size
    return table.index[bucket] - 1


def _find_bucket(table: StateTable) -> int:
    """Return the bucket that holds the current key, or the empty one where it belongs."""
    if table.is_direct:
        return table.key[0]
    key_hash = 0
    for i in range(table.word_count):
        key_hash = (key_hash ^ table.key[i] ^ table.key[i] >> 32) * SPLITMIX_GAMMA & INT64_MAX
        key_hash ^= key_hash >> 29
    bucket = (key_hash * SPLITMIX_MULTIPLIER_1 & INT64_MAX) >> 31 & table.index_mask
    while table.index[bucket]:
        offset, difference = (table.index[bucket] - 1) * table.word_count, 0
        for i in range(table.word_count):
            difference |= table.keys[offset + i] ^ table.key[i]
        if not difference:
            break
        bucket = bucket + 1 & table.index_mask
    return bucket


def _rebuild_index(table: StateTable) -> int:
    for row in range(table.size):
        for i in range(table.word_count):
            table.key[i] = table.keys[row * table.word_count + i]
        table.index[_find_bucket(table)] = row + 1
    return 0
