"""Lay out a state as a key of a few words, with only as many bits for each slot as it needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.variables import StateVariable, list_slots
from ..storage.arrays import IntArray
from ..storage.errors import ModelError, format_names

BITS_PER_WORD = 63
"""The sign bit is unused, so that Python's integers and machine words agree."""


@dataclass(frozen=True)
class BitField:
    """The bits of a key that hold one slot: its value minus `low`, or the index of its bin."""

    slot: int
    low: int
    bits: int
    word: int
    shift: int
    bins: int = 0
    real_low: float = 0.0
    bins_per_unit: float = 0.0

    @property
    def mask(self) -> int:
        """The mask that extracts the field after it is shifted down."""
        return -1 if self.bits > BITS_PER_WORD else (1 << self.bits) - 1

    def read(self, keys: IntArray) -> IntArray:
        """Return this field's value in each row of `keys`."""
        return (keys[:, self.word] >> self.shift & self.mask) + self.low

    def write(self, keys: IntArray, values: ArrayLike) -> None:
        """Store `values` in this field of `keys`, whose bits must be 0."""
        keys[:, self.word] |= (np.asarray(values, np.int64) - self.low) << self.shift


class KeyLayout:
    """The fields of a key, which follow a tag in the low `tag_bits` bits of its first word.

    If `is_binned`, each Real is stored as its bin. States in one bin may differ in their valid
    actions, so the key then also has the mask, in the words from `packed_word_count` on.

    Raises:
        ModelError: `is_binned` is set, and a Real has no bins.
    """

    def __init__(
        self, variables: Sequence[StateVariable], action_count: int, tag_bits: int, is_binned: bool
    ) -> None:
        reals = [variable for variable in variables if variable.domain.kind == "real"]
        self.is_binned = is_binned and bool(reals)
        if self.is_binned:
            _require_bins(reals)
        self.tag_bits = self._used_bits = tag_bits
        self.packed_word_count = 1
        self.fields = {
            slot: self._allocate_field(variable, slot)
            for variable in variables
            for slot in list_slots(variable)
        }
        mask_word_count = -(-action_count // BITS_PER_WORD) if self.is_binned else 0
        self.word_count = self.packed_word_count + mask_word_count
        self.bit_count = (self.word_count - 1) * 64 + self._used_bits

    def unpack_keys(self, keys: IntArray, default_row: IntArray) -> IntArray:
        """Return the variable slots for each key. Slots with no field come from `default_row`."""
        rows = np.tile(default_row, (len(keys), 1))
        for slot, field in self.fields.items():
            rows[:, slot] = field.read(keys)
        return rows

    def _allocate_field(self, variable: StateVariable, slot: int) -> BitField:
        domain = variable.domain
        low, high = domain.bounds
        bins = (domain.bins or 0) if self.is_binned and domain.kind == "real" else 0
        binning = (bins, float(low), bins / ((high - low) or 1.0)) if bins else ()
        if bins:
            low, high = 0, bins - 1
        elif domain.kind == "real" or int(high - low).bit_length() >= BITS_PER_WORD:
            low, high = 0, 2**64 - 1
        bits = int(high - low).bit_length()
        if self._used_bits and self._used_bits + bits > BITS_PER_WORD:
            self.packed_word_count, self._used_bits = self.packed_word_count + 1, 0
        shift, self._used_bits = self._used_bits, self._used_bits + bits
        return BitField(slot, int(low), bits, self.packed_word_count - 1, shift, *binning)


def _require_bins(reals: Sequence[StateVariable]) -> None:
    names = [x.name for x in reals if not x.domain.bins or None in (x.domain.low, x.domain.high)]
    if names:
        raise ModelError(
            f"A tabular agent needs bins for each Real, but has none for {format_names(names)}. "
            'Mark the attribute, as in @Range(min="0", max="1", bins="10").'
        )
