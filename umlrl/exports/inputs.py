"""The inputs of an exported controller: one number for each slot of a state, and its levels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from umlrl.runtime.core.support.arithmetic import REAL_TOLERANCE
from umlrl.runtime.core.variables import NONE, StateVariable
from umlrl.runtime.state_space.key_layout import BitField
from umlrl.runtime.storage.arrays import FloatArray, IntArray

type InputKind = Literal["boolean", "integer", "real", "name", "member", "position", "permit"]
type Number = int | float


@dataclass(frozen=True, eq=False)
class ControllerInput:
    """A number, partitioned into levels: ordered closed intervals within which no answer changes.

    A `name` is an index into its domain's names, or NONE. A list has an input for each name that
    it may hold: a `member` is 0 or 1, and a `position` counts from 1, with 0 for absent. A `permit`
    is whether an action is valid, and has no variable.
    """

    kind: InputKind
    variable: StateVariable | None
    subject: str
    """The name that a list may hold, or the action that is permitted."""
    values: list[Number]
    """A representative number for each level."""
    lows: list[Number]
    highs: list[Number]

    def __str__(self) -> str:
        if self.variable is None:
            return f"whether {self.subject} is valid"
        if self.kind == "member":
            return f"whether {self.variable.name} holds {self.subject}"
        if self.kind == "position":
            return f"the position of {self.subject} in {self.variable.name}: from 1, or 0 if absent"
        return self.variable.name

    @property
    def is_boolean(self) -> bool:
        """Whether the input is 0 or 1."""
        return self.kind in ("boolean", "member", "permit")

    @property
    def is_ordered(self) -> bool:
        """Whether comparing the input with `<=` is meaningful."""
        return self.kind in ("integer", "real", "position")

    def get_name(self, level: int) -> str | None:
        """Return the name that `level` stands for, or None for no value."""
        assert self.variable
        index = int(self.lows[level])
        return None if index == NONE else self.variable.domain.names[index]

    def get_threshold(self, level: int) -> Number:
        """Return the number with the fewest digits that separates `level` from the next one."""
        high, next_low = self.highs[level], self.lows[level + 1]
        if self.kind != "real":
            return high
        rounded = (round(high / 2 + next_low / 2, digits) for digits in range(17))
        return next((number for number in rounded if high <= number < next_low), high)


def build_variable_inputs(
    variable: StateVariable, fields: list[BitField], rows: IntArray
) -> list[tuple[ControllerInput, IntArray]]:
    """Return the inputs of `variable`, each with its level in every state of the slot `rows`."""
    domain = variable.domain
    entries: list[tuple[ControllerInput, IntArray]] = []
    kind: InputKind = domain.kind if domain.kind != "names" else "member"
    subjects = domain.names if kind == "member" else [""]
    kind = "position" if domain.ordered else kind
    for subject, field, row in zip(subjects, fields, rows, strict=True):
        if kind == "name":
            indices = np.full(max(domain.codes, default=NONE) + 2, NONE)
            indices[list(domain.codes)] = range(len(domain.codes))
            row = indices[row]
        elif kind == "real" and not field.bins:
            row = row.astype(np.int64).view(np.float64)  # The slot holds the bits of the Real.
        values, levels = np.unique(row, return_inverse=True)
        lows = highs = values.tolist()
        if field.bins:
            lows, highs = _compute_bin_bounds(field, lows, float(domain.bounds[1]))
        elif kind == "real":
            lows, highs = _compute_tolerance_intervals(values, *domain.bounds)
        representatives = lows if field.bins else values.tolist()
        input_ = ControllerInput(kind, variable, subject, representatives, lows, highs)
        entries.append((input_, levels))
    return entries


def _compute_tolerance_intervals(
    values: FloatArray, low: float, high: float
) -> tuple[list[Number], list[Number]]:
    """Widen `values` by OCL's tolerance for equality, without overlap and within their range."""
    midpoints = np.minimum(values[:-1] / 2 + values[1:] / 2, np.nextafter(values[1:], -np.inf))
    lows = np.maximum(values - REAL_TOLERANCE, [low, *np.nextafter(midpoints, np.inf)])
    return lows.tolist(), np.minimum(values + REAL_TOLERANCE, [*midpoints, high]).tolist()


def _compute_bin_bounds(
    field: BitField, bin_indices: list[int], high: float
) -> tuple[list[Number], list[Number]]:
    """Return the first and last float of each bin, so that controllers only compare numbers."""

    def find_bin_start(bin_index: int) -> float:
        # This is the arithmetic of `pack_state`, and a test compares the two.
        low, scale = field.real_low, field.bins_per_unit
        return _bisect_floats(lambda x: int((x - low) * scale + 1e-9) >= bin_index, low, high)

    highs = (
        math.nextafter(find_bin_start(index + 1), -math.inf) if index + 1 < field.bins else high
        for index in bin_indices
    )
    return [find_bin_start(index) for index in bin_indices], [*highs]


def _bisect_floats(predicate: Callable[[float], bool], low: float, high: float) -> float:
    """Return the least float in `low..high` for which the monotonic `predicate` is true."""
    if predicate(low):
        return low
    while low < (middle := low / 2 + high / 2) < high:
        low, high = (low, middle) if predicate(middle) else (middle, high)
    return high
