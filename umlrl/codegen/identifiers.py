"""Derive Python identifiers from a model's names, which may be arbitrary text."""

import builtins
import keyword
import unicodedata
from collections.abc import Iterable

from umlrl.runtime.storage.text import to_snake_case

_AMBIGUOUS_NAMES = ("l", "O", "I")
_RESERVED = {
    *(*keyword.kwlist, *keyword.softkwlist, *dir(builtins)),
    *("math", "state", *_AMBIGUOUS_NAMES),
}


def make_identifier(name: str, fallback: str = "value") -> str:
    """Convert `name` to ASCII snake case, after `fallback` unless it starts with a letter."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    identifier = to_snake_case(ascii_name)
    return identifier if identifier[:1].isalpha() else f"{fallback}_{identifier}".rstrip("_")


class NameAllocator:
    """Allocate identifiers that are unique in one scope.

    A name of a nested scope never equals a name of its `parent`, whichever is allocated first.
    """

    def __init__(self, reserved: Iterable[str] = (), parent: NameAllocator | None = None) -> None:
        self._used_names = set(reserved)
        self._parent = parent
        self._nested_names: set[str] = set()
        self._suffixes: dict[str, int] = {}

    def allocate(self, hint: str, is_constant: bool = False) -> str:
        """Return an unused identifier derived from `hint`, in upper case if `is_constant`."""
        stem = make_identifier(hint).upper() if is_constant else make_identifier(hint)
        if stem in _RESERVED:
            stem += "_"
        other_names = self._parent._used_names if self._parent else self._nested_names
        name, suffix = stem, self._suffixes.get(stem, 1)
        while name in self._used_names or name in other_names:
            suffix += 1
            name = f"{stem.rstrip('_')}_{suffix}"
        self._used_names.add(name)
        self._suffixes[stem] = suffix
        if self._parent:
            self._parent._nested_names.add(name)
        return name
