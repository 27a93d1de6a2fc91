"""Handle SIGTERM like Ctrl-C, and defer both while a file is written."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

SHUTDOWN_SECONDS = 10.0
"""How long further SIGTERMs are ignored. A supervisor may signal both a process and its group."""


class TerminationHandler:
    """A signal handler that raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self._raised_at = -math.inf

    @property
    def was_called(self) -> bool:
        """Whether the handler has raised."""
        return self._raised_at > -math.inf

    def __call__(self, *_: object) -> None:
        if monotonic() - self._raised_at > SHUTDOWN_SECONDS:
            self._raised_at = monotonic()
            raise KeyboardInterrupt


@contextmanager
def handle_signal(number: int, handler: Callable[..., None] | signal.Handlers) -> Iterator[None]:
    """Install `handler` for the block, if this thread can and the signal is not ignored."""
    previous = signal.getsignal(number)
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or previous in (None, signal.SIG_IGN):
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Deliver SIGINT and SIGTERM only after the block."""
    pending: list[int] = []

    def record_signal(number: int, _: object) -> None:
        pending.append(number)

    try:
        with (
            handle_signal(signal.SIGINT, record_signal),
            handle_signal(signal.SIGTERM, record_signal),
        ):
            yield
    finally:
        for number in pending:
            signal.raise_signal(number)
