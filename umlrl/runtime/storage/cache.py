"""Cache generated packages, object code and tables on disk, and compute their keys."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import platformdirs

from .files import write_atomically

MAX_ENTRIES, MAX_BYTES = 1000, 2**30
"""The limits for each kind of entry. The least recently used entries are evicted."""

_ENTRY_NAME = re.compile(r"(umlrl_)?[0-9a-f]{32}|\.[0-9a-f]{16}\.partial")
"""No file with another name is ever removed, whichever directory $UMLRL_CACHE names."""


def get_cache_directory() -> Path:
    """Return $UMLRL_CACHE, or else the user's cache directory. Deleting it loses only time."""
    return Path(os.environ.get("UMLRL_CACHE") or platformdirs.user_cache_dir("umlrl"))


def compute_digest(*parts: str | bytes) -> str:
    """Hash the sequence `parts` to 32 hexadecimal digits."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        hasher.update(b"%d:%b" % (len(data), data))
    return hasher.hexdigest()[:32]


def compute_code_digest(*roots: object) -> str:
    """Hash the functions and constants in `roots`, and all that those functions refer to.

    This reads bytecode and not files, since a package can be regenerated while it is imported.
    Docstrings, comments and the names of local variables do not count.
    """
    pending, visited, parts = list(roots), set(), []
    while pending:
        value = pending.pop()
        if isinstance(value, FunctionType) and value not in visited:
            visited.add(value)
            code = value.__code__
            # Compiled code has no strings or inner functions, and the latter show their address.
            constants = [x for x in code.co_consts if not isinstance(x, str | CodeType)]
            annotations = [getattr(x, "__name__", x) for x in value.__annotations__.values()]
            parts.append(repr((code.co_code, constants, code.co_names, annotations)))
            for referent in map(value.__globals__.get, code.co_names):
                is_module = isinstance(referent, ModuleType)
                pending += map(vars(referent).get, code.co_names) if is_module else [referent]
        elif isinstance(value, int | float | list | tuple):
            parts.append(repr(value))
    return compute_digest(*parts)


@cache
def compute_runtime_digest() -> str:
    """Hash every source file of the runtime, for results that interpreted code computes."""
    return compute_digest(*map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))


def load_or_compute(kind: str, key: str, compute: Callable[[], bytes]) -> bytes:
    """Return the entry `key` of this `kind`. If it is missing or damaged, store `compute()`."""
    path = get_cache_directory() / kind / key
    with suppress(OSError):
        checksum, _, data = path.read_bytes().partition(b"\n")
        if checksum == compute_digest(key, data).encode():
            touch_entry(path)
            return data
    data = compute()
    with suppress(OSError):  # If the cache is not writable, each process computes its own.
        write_atomically(path, compute_digest(key, data).encode() + b"\n" + data)
        evict_old_entries(path)
    return data


def touch_entry(entry: Path) -> None:
    """Mark `entry` as recently used, unless the cache is read-only."""
    with suppress(OSError):
        os.utime(entry)


def evict_old_entries(newest_entry: Path) -> None:
    """Remove the least recently used siblings of `newest_entry` that exceed the limits."""
    entries = []
    for entry in newest_entry.parent.iterdir():
        if entry != newest_entry and _ENTRY_NAME.fullmatch(entry.name):
            with suppress(FileNotFoundError):  # Another process is evicting too.
                status = entry.lstat()
                entries.append((status.st_mtime, status.st_size, entry))
    total_bytes = newest_entry.stat().st_size
    for entry_count, (_, size, entry) in enumerate(sorted(entries, reverse=True), 2):
        total_bytes += size
        if entry_count > MAX_ENTRIES or total_bytes > MAX_BYTES:
            shutil.rmtree(entry, ignore_errors=True) if entry.is_dir() else entry.unlink(True)
