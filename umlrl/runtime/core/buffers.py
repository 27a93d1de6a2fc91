"""Declare the fields that Python and compiled code share.

A struct class is a plain class whose fields are annotated `int`, `float` or one of the buffer types
below. Compiled code sees each such field as one 64-bit word: the number, or the buffer's address.
Fields of any other type are invisible to it. The layout depends only on the annotations' values,
never on how an annotation or a field name is spelled.
"""

import mmap
from annotationlib import Format
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from numpy.typing import NDArray

type Int8Buffer = memoryview[int]
type Int32Buffer = memoryview[int]
type Int64Buffer = memoryview[int]
type Float32Buffer = memoryview[float]
type Float64Buffer = memoryview[float]

_DTYPES: dict[object, str] = {
    int: "int64",
    float: "float64",
    Int8Buffer: "int8",
    Int32Buffer: "int32",
    Int64Buffer: "int64",
    Float32Buffer: "float32",
    Float64Buffer: "float64",
}

CONSTANT = object()
"""An annotation for a field that depends only on the model, so a model's kernel can inline it.

A struct class with such a field must be constructible from an `MdpMetadata` alone.
"""


@dataclass(frozen=True)
class AliasOf:
    """An annotation for a buffer that reinterprets the memory of the buffer `field_name`.

    Compiled code assumes that any other two buffers do not overlap.
    """

    field_name: str


@dataclass(frozen=True)
class StructField:
    """A field that compiled code can access. `dtype` is that of the number or of the items."""

    dtype: str
    is_buffer: bool
    is_constant: bool
    alias_of: str | None


@cache
def get_struct_fields(struct_class: type) -> dict[str, StructField]:
    """Return the fields of `struct_class` and its bases by name, in the order of their words."""
    fields = {}
    hints = get_type_hints(struct_class, include_extras=True, format=Format.FORWARDREF)
    for name, hint in hints.items():
        field_type, *extras = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if dtype := _DTYPES.get(field_type):
            alias_of = next((x.field_name for x in extras if isinstance(x, AliasOf)), None)
            is_buffer = field_type not in (int, float)
            fields[name] = StructField(dtype, is_buffer, CONSTANT in extras, alias_of)
    return fields


def get_buffer(array: NDArray[Any]) -> memoryview[Any]:
    """Return the buffer of `array`, which CPython indexes twice as fast as the array."""
    return array.data


def allocate_words(word_count: int) -> tuple[Int64Buffer, Float64Buffer]:
    """Allocate zeroed memory of at least one word, and return an integer and a float view of it."""
    # NumPy would request huge pages, and so commit megabytes for the few words that are used.
    size = 8 * max(word_count, 1)
    is_small = size < mmap.PAGESIZE
    memory = bytearray(size) if is_small else mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    return memoryview(memory).cast("q"), memoryview(memory).cast("d")
