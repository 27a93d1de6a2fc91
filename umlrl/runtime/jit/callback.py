"""Let compiled code call the heuristics, which run in Python."""

import ctypes
from collections.abc import Generator

from ..core.buffers import Int64Buffer
from ..core.support.heuristics import solve_request


class HeuristicCallback:
    """A C function that solves the request at a given index of `heap`.

    Attributes:
        address: The function's address.
        errors: The exceptions that it caught, since none can propagate through compiled code.
    """

    def __init__(self, heap: Int64Buffer) -> None:
        self.errors: list[BaseException] = []
        # A generator resumes inside its `try`. A function would receive a pending
        # KeyboardInterrupt before entering one, and ctypes would discard it.
        server = _serve_requests(heap, self.errors)
        next(server)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_int64)(server.send)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0


def _serve_requests(heap: Int64Buffer, errors: list[BaseException]) -> Generator[None, int]:
    while True:
        try:
            while True:
                solve_request(heap, (yield))
        except (Exception, KeyboardInterrupt) as error:
            errors.append(error)
