"""Define the limits on OCL numbers and on the depth of trees, which all stages share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

MAX_INTEGER = 2**63 - 1
MAX_EXACT_INTEGER = 2**53
"""The magnitude up to which a Real represents every Integer exactly."""
MAX_NESTING = 400
"""The maximum depth of a syntax tree or of a nested value."""

_RECURSION_LIMIT = 20_000


class Unlimited(float):
    """Represent the UnlimitedNatural `*`, which compares like infinity."""


UNLIMITED = Unlimited("inf")


@contextmanager
def raise_recursion_limit() -> Iterator[None]:
    """Let a `with` block recurse over trees that are `MAX_NESTING` levels deep."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
