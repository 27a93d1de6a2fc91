"""Encode distributions of initial states as the tables that `support.start_sampling` reads."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..storage.arrays import IntArray
from ..storage.errors import ModelError
from .metadata import MdpMetadata
from .variables import INT64_MAX, NONE, StateVariable, list_slots


class NoStartStateError(ModelError):
    """The task starts in a state that breaks an invariant, and there is no such state."""


def create_no_start_error(metadata: MdpMetadata) -> NoStartStateError:
    """Create the error for a model that has no initial state."""
    is_triggered = metadata.task.start == "triggered"
    candidate = "reachable state" if is_triggered else "combination of values"
    return NoStartStateError(
        f"{metadata.name} has no state to start from: no {candidate} was found that breaks an "
        'invariant. Add an invariant or an event, or set @Task(start="instance").'
    )


class SlotGroup(NamedTuple):
    """Adjacent slots that are sampled together, uniformly from `rows`.

    A group of `width` 0 is one integer with `row_count` values, of which `rows` is the lowest.
    """

    first_slot: int
    width: int
    row_count: int
    rows: ArrayLike


class StartDistribution:
    """A distribution of initial states. Later groups overwrite the slots of earlier ones.

    Attributes:
        combination_count: The number of ways to choose a row of each group.
        state_fields: The fields to set in a state before `COMMAND_RESET`.
    """

    def __init__(
        self, groups: Sequence[SlotGroup], filters_starts: bool, runs_start_operations: bool
    ) -> None:
        parts = [
            np.asarray(part, np.int64).ravel()
            for group in groups
            for part in (group[:3], group.rows)
        ]
        self.combination_count = math.prod(group.row_count for group in groups)
        self.state_fields = {
            "start_table": np.concatenate([[1 + sum(map(len, parts))], *parts]).data,
            "filters_starts": int(filters_starts),
            "runs_start_operations": int(runs_start_operations),
        }

    @classmethod
    def from_rows(cls, rows: IntArray, runs_start_operations: bool = False) -> Self:
        """Create the uniform distribution over `rows`, each of which has all variable slots."""
        return cls(_create_row_groups(rows), False, runs_start_operations)

    @classmethod
    def from_instance(cls, metadata: MdpMetadata) -> Self:
        """Create the distribution of `@Task(start="instance")`."""
        return cls.from_rows(get_instance_row(metadata), metadata.has_start_operations)

    @classmethod
    def from_random_values(cls, metadata: MdpMetadata) -> Self:
        """Create the distribution of `@Task(start="random")`."""
        return cls.from_combinations(metadata, metadata.has_start_operations)

    @classmethod
    def from_combinations(cls, metadata: MdpMetadata, runs_start_operations: bool = False) -> Self:
        """Sample each variable that has a finite range, and take the others from the instance."""
        groups = _create_row_groups(get_instance_row(metadata))
        for variable in metadata.variables:
            if variable.slot != metadata.steps_left_slot:
                groups += _create_variable_groups(variable)
        return cls(groups, True, runs_start_operations)


def get_instance_row(metadata: MdpMetadata) -> IntArray:
    """Return the variable slots of the instance, as an array with one row."""
    values = metadata.slots[: metadata.variable_slot_count]
    words = [np.float64(x).view(np.int64) if isinstance(x, float) else x for x in values]
    return np.array([words], np.int64)


def _create_row_groups(rows: IntArray) -> list[SlotGroup]:
    return [SlotGroup(0, rows.shape[1], len(rows), rows)] if rows.size else []


def _create_variable_groups(variable: StateVariable) -> Iterator[SlotGroup]:
    domain = variable.domain
    low, high = domain.bounds
    if domain.kind == "name":
        codes = [*domain.codes, *[NONE] * domain.optional]
        yield SlotGroup(variable.slot, 1, len(codes), codes)
    elif domain.kind != "real" and high - low < INT64_MAX // 2:
        for slot in list_slots(variable):
            yield SlotGroup(slot, 0, int(high - low) + 1, low)
