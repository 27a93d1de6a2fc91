"""Format counts and names for the messages and identifiers of every layer."""

import re

_LOWERCASE_LETTER = r"[^\W_A-Z0-9]"
_WORD = re.compile(rf"[A-Z]+(?!{_LOWERCASE_LETTER})[0-9]*|[A-Z]?{_LOWERCASE_LETTER}+[0-9]*|[0-9]+")


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, in the plural unless `number` is 1."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def to_snake_case(name: str) -> str:
    """Convert `name` to snake case that is short enough for a file name. It may be empty."""
    return "_".join(_WORD.findall(name)).lower()[:60].rstrip("_")
