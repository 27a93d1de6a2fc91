"""Call loops that are compiled once for all models, and allocate their buffers.

A loop stores all its progress in its structs. It can therefore return at any time, so that its
caller can grow a buffer, report progress or receive a KeyboardInterrupt.
"""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import numpy as np

from ..core.buffers import get_struct_fields
from ..core.stepper import KERNEL_ERROR
from .engine import Engine
from .loader import load_function
from .structs import StructView

LOOP_PAUSED, LOOP_FULL, LOOP_DONE = range(3)
"""Why a loop returned: its chunk of work is done, a buffer is full, or all work is done."""

_CHUNK_SECONDS = 0.05


def call_compiled(loop: Callable[..., int], *arguments: Any) -> int:
    """Run `loop` as machine code, and return its result.

    Args:
        loop: A function in the compilable subset.
        *arguments: Integers and struct objects. An `Engine`, which must come first, stands for
            its state. The numbers of the other structs are updated on return.

    Raises:
        ModelError: The model has a runtime error.
    """
    views = {
        id(argument): StructView(type(argument), argument)
        for argument in arguments
        if not isinstance(argument, int | Engine)
    }
    words = [x if isinstance(x, int) else views.get(id(x), x).address for x in arguments]
    function = load_function(None, loop)
    try:
        result = function.call(*words)
    finally:  # A KeyboardInterrupt arrives here, and the counts must still match the buffers.
        for view in views.values():
            view.read_back()
    if result == KERNEL_ERROR:
        raise arguments[0].take_error()
    return result


def generate_chunk_sizes() -> Iterator[int]:
    """Yield amounts of work, adapted so that the caller takes about 50 ms for each."""
    size = 16
    while True:
        start_time = perf_counter()
        yield size
        seconds = max(perf_counter() - start_time, 1e-6)
        size = min(size * 4, 1 << 40, int(size * _CHUNK_SECONDS / seconds) + 1)


def generate_chunk_ranges(total: int) -> Iterator[tuple[int, int]]:
    """Yield consecutive `(start, stop)` that cover `range(total)`, each for about 50 ms of work."""
    stop, sizes = 0, generate_chunk_sizes()
    while stop < total:
        start, stop = stop, min(stop + next(sizes), total)
        yield start, stop


def reserve_buffers(struct: object, size: int, *names: str, used_count: int | None = None) -> None:
    """Allocate or grow the buffer fields `names` of `struct` to `size` items.

    Existing items are copied, or only the first `used_count`. New items are 0, and take no memory
    until they are written.
    """
    struct_class: type = type(struct)
    for name in names:
        array = np.zeros(size, get_struct_fields(struct_class)[name].dtype)
        if hasattr(struct, name):
            old_items = getattr(struct, name)[:used_count]
            array[: len(old_items)] = old_items
        setattr(struct, name, array.data)
