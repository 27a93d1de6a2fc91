"""Define state variables and their domains, and convert between slots and Python values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from ..storage.errors import ModelError, suggest_name

NONE = -1
"""The encoding of no object, no literal, no collection, or an undefined Boolean."""
UNDEFINED = -(2**63)
"""An undefined Integer. An undefined Real is NaN."""
INT64_MAX = 2**63 - 1

type Value = bool | int | float | str | list[str] | None
RangeMode = Literal["block", "clip", "fail"]


@dataclass(frozen=True)
class Domain:
    """The values of a variable, and their encoding in slots.

    A `name` is one of `names`, stored as its code, or None if it is `optional`. A `names` value is
    a list of them. It has a slot for each code, which holds 0 if that name is absent, and otherwise
    1 or, if the list is `ordered`, its position from 1.
    """

    kind: Literal["boolean", "integer", "real", "name", "names"]
    low: int | float | None = None
    high: int | float | None = None
    edge: RangeMode | None = None
    bins: int | None = None
    names: tuple[str, ...] = ()
    codes: tuple[int, ...] = ()
    optional: bool = False
    ordered: bool = False

    def __str__(self) -> str:
        if self.kind == "boolean":
            return "false, true"
        if self.kind in ("integer", "real"):
            if self.low is None and self.high is None:
                return f"any {self.kind.title()}"
            return "..".join("*" if end is None else str(end) for end in (self.low, self.high))
        names = self.names if len(self.names) <= 12 else (*self.names[:10], "...", self.names[-1])
        text = ", ".join(names + ("none",) * self.optional)
        return text if self.kind == "name" else f"any of {text}"

    @property
    def width(self) -> int:
        """The number of slots of a value."""
        return max(self.codes, default=NONE) + 1 if self.kind == "names" else 1

    @cached_property
    def bounds(self) -> tuple[int | float, int | float]:
        """The lowest and the highest number that one of its slots can hold."""
        if self.kind == "name":
            return NONE if self.optional else min(self.codes), max(self.codes, default=NONE)
        if self.kind in ("boolean", "names"):
            return 0, len(self.names) if self.ordered else 1
        limit = math.inf if self.kind == "real" else INT64_MAX
        return -limit if self.low is None else self.low, limit if self.high is None else self.high

    @cached_property
    def _names(self) -> dict[int, str]:
        return dict(zip(self.codes, self.names, strict=True))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return dict(zip(self.names, self.codes, strict=True))

    def decode(self, slots: Sequence[Any]) -> Value:
        """Return the Python value that `width` `slots` encode."""
        if self.kind == "names":
            present = sorted((slots[code], code) for code in self.codes if slots[code])
            return [self._names[code] for _, code in present]
        if self.kind == "name":
            return self._names.get(slots[0])
        return bool(slots[0]) if self.kind == "boolean" else slots[0]

    def encode(self, value: Any) -> list[int | float]:
        """Return the `width` slots that encode `value`, or raise ValueError."""
        if self.kind == "names":
            if not isinstance(value, list | tuple) or len(set(map(str, value))) < len(value):
                raise ValueError
            slots: list[int | float] = [0] * self.width
            for position, name in enumerate(value, 1):
                slots[self._get_code(name)] = position if self.ordered else 1
            return slots
        if self.kind == "name":
            return [NONE if value is None and self.optional else self._get_code(value)]
        # Accept NumPy scalars, which users take from their own arrays.
        value = value.item() if hasattr(value, "item") else value
        low, high = self.bounds
        if isinstance(value, bool) != (self.kind == "boolean"):
            raise ValueError
        if not isinstance(value, int | float) or not low <= value <= high or math.isinf(value):
            raise ValueError
        if self.kind == "real":
            return [float(value)]
        if value != int(value):
            raise ValueError
        return [int(value)]

    def _get_code(self, name: Any) -> int:
        if not isinstance(name, str) or name not in self._codes:
            raise ValueError(suggest_name(str(name), self.names))
        return self._codes[name]


@dataclass(frozen=True)
class StateVariable:
    """An attribute, link or region of one object, and its first slot in the flat state."""

    name: str
    slot: int
    domain: Domain

    @cached_property
    def slots(self) -> slice:
        """The slots that the variable occupies."""
        return slice(self.slot, self.slot + self.domain.width)

    def encode(self, value: Any) -> list[int | float]:
        """Return the slots that encode `value`. Raise ModelError if it is not in the domain."""
        try:
            return self.domain.encode(value)
        except (ValueError, OverflowError) as error:
            hint = str(error) if self.domain.names else ""
            message = f"{self.name} can't be {value!r}: its range is {self.domain}. {hint}"
            raise ModelError(message.strip()) from None


def list_slots(variable: StateVariable) -> list[int]:
    """Return the slots of `variable` that can change."""
    offsets = variable.domain.codes if variable.domain.kind == "names" else (0,)
    return [variable.slot + offset for offset in offsets]


def format_value(value: Value, digits: int = 6) -> str:
    """Format `value` as users type it, with `digits` significant digits for a float."""
    if isinstance(value, list):
        return f"[{', '.join(value)}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
