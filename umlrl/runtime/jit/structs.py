"""Mirror the fields of a Python object in the struct that compiled code accesses."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from ..core.buffers import StructField, get_struct_fields
from ..core.plant import Plant
from ..core.state import State


@cache
def get_stored_fields(struct_class: type) -> dict[str, StructField]:
    """Return the fields that have a word in the struct. An alias uses the word of its base."""
    fields = get_struct_fields(struct_class).items()
    return {name: field for name, field in fields if not field.alias_of}


def read_constants(struct_class: type, plant: Plant) -> dict[str, Any]:
    """Return the values that the `CONSTANT` fields of `struct_class` have for `plant`."""
    names = [name for name, field in get_struct_fields(struct_class).items() if field.is_constant]
    sample = struct_class(plant.metadata) if names else None
    return {name: getattr(sample, name) for name in names}


def get_struct_class(annotation: type) -> type:
    """Return the class whose layout a parameter has. A subclass of `State` adds only columns."""
    return State if issubclass(annotation, State) else annotation


@cache
def _get_struct_dtype(struct_class: type) -> np.dtype[np.void]:
    fields = get_stored_fields(struct_class).items()
    return np.dtype([(name, "int64" if f.is_buffer else f.dtype) for name, f in fields])


class StructView:
    """An object together with its struct, which holds its numbers and its buffers' addresses.

    Attributes:
        struct: A zero-dimensional structured array.
        address: The address of `struct`, to pass to compiled code.
    """

    def __init__(self, struct_class: type, owner: object) -> None:
        self._owner, self._fields = owner, get_stored_fields(struct_class)
        words = tuple([_to_word(getattr(owner, name)) for name in self._fields])
        self.struct = np.array(words, _get_struct_dtype(struct_class))
        self.address: int = self.struct.ctypes.data

    def read_back(self) -> dict[str, int | float]:
        """Copy the struct's numbers to the object, and return them."""
        words = zip(self._fields.items(), self.struct.item(), strict=True)
        numbers = {name: word for (name, field), word in words if not field.is_buffer}
        vars(self._owner).update(numbers)
        return numbers

    def set_fields(self, **fields: object) -> None:
        """Set numbers or buffers in both the object and the struct."""
        for name, value in fields.items():
            setattr(self._owner, name, value)
            self.struct[name] = _to_word(value)


def _to_word(value: Any) -> Any:
    """Return the address of a buffer, and a number unchanged."""
    if not isinstance(value, (np.ndarray, memoryview)):
        return value
    try:  # This is four times as fast as NumPy, but needs a writable buffer that is not empty.
        return ctypes.addressof(ctypes.c_char.from_buffer(value))
    except TypeError, ValueError:
        return np.asarray(value).ctypes.data
