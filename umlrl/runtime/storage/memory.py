"""Limit the memory of large tables, and pause the garbage collector."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy import psutil

MAX_TABLE_BYTES = 8 * 2**30
"""The maximum size of one table or graph."""

CONTAINER_LIMIT_FILE = Path("/sys/fs/cgroup/memory.max")


def exceeds_memory_limit(byte_count: int) -> bool:
    """Return whether a table of `byte_count` bytes is too large, or has no memory to double."""
    _ = psutil.Process  # Resolve the lazy import at the first check, while memory is available.
    return byte_count > 2**25 and byte_count > min(MAX_TABLE_BYTES, _get_available_bytes())


def _get_available_bytes() -> int:
    available: int = psutil.virtual_memory().available
    process = psutil.Process()
    if sys.platform == "linux":
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            available = min(available, limit - process.memory_info().vms)
    with suppress(OSError, ValueError):  # There is no container, or its limit is "max".
        return min(available, int(CONTAINER_LIMIT_FILE.read_text()) - process.memory_info().rss)
    return available


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector, whose scans of a growing tree take up to a quarter of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
