"""Generate unique names for unnamed elements and for names that collide."""

import re
from collections.abc import Container, Iterable
from itertools import count

# Combining accents belong to a name, though Python does not count them as letters.
IDENTIFIER_REGEX = r"(?:[^\W\d]|\$)[\w\u0300-\u036f]*"
IDENTIFIER_PATTERN = re.compile(IDENTIFIER_REGEX)


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return `name` if it is not in `used_names`, or else the first unused `name2`, `name3`..."""
    return name if name not in used_names else make_numbered_name(name, used_names, 2)


def make_numbered_name(stem: str, used_names: Container[str], first: int = 1) -> str:
    """Return `stem` followed by the smallest number from `first` that makes it unused."""
    return next(name for number in count(first) if (name := f"{stem}{number}") not in used_names)


def get_default_role(name: str) -> str:
    """Return the default name of a role or an object of the class called `name`."""
    return name[:1].lower() + name[1:]


class Namespace:
    """Allocate unique names, in amortized constant time even if many share a stem."""

    def __init__(self, used_names: Iterable[str] = ()) -> None:
        self._used_names = set(used_names)
        self._counters: dict[str, count[int]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._used_names

    def claim_name(self, name: str) -> str:
        """Reserve and return `name`, or the first unused `name_2`, `name_3`... if it is used."""
        if name in self._used_names:
            return self.claim_numbered_name(f"{name}_", 2)
        self._used_names.add(name)
        return name

    def claim_numbered_name(self, stem: str, first: int = 1) -> str:
        """Reserve and return `stem` followed by the next unused number from `first`."""
        numbers = self._counters.setdefault(stem, count(first))
        return self.claim_name(
            next(name for number in numbers if (name := f"{stem}{number}") not in self._used_names)
        )
