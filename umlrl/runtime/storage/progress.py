"""Define the callback by which long computations report their progress."""

from collections.abc import Callable

type ProgressCallback[*Arguments] = Callable[[*Arguments], None]
"""A callback with these argument types, whose meanings the function that takes it documents."""


def ignore_progress(*_: object) -> None:
    """Do nothing. This is the default of every `ProgressCallback` parameter."""
