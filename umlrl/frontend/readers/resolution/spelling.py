"""Distinguish a misspelled name from one that the model leaves undeclared."""

import re
from collections.abc import Iterable

_MIN_NAME_LENGTH = 3


def find_misspelling(name: str, declared_names: Iterable[str]) -> tuple[str, str] | None:
    """Return `name` and the first of `declared_names` that it is a misspelling of, if any."""
    return next(((name, other) for other in declared_names if _is_misspelling(name, other)), None)


def _is_misspelling(name: str, declared_name: str) -> bool:
    """Return whether the names differ only in case, or by one edit that is not to a number."""
    first, second = name.lower(), declared_name.lower()
    if first == second:
        return name != declared_name
    # `valve1` and `valve2`, or `x` and `y`, are different names.
    is_numbered = re.sub(r"\d", "", first) == re.sub(r"\d", "", second)
    if is_numbered or min(len(first), len(second)) < _MIN_NAME_LENGTH:
        return False
    while first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    is_transposition = first[:2] == second[:2][::-1] and first[2:] == second[2:]
    return is_transposition or first[1:] in (second, second[1:]) or first == second[1:]
