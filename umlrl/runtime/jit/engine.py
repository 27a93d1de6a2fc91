"""Run a plant's state with compiled code."""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np

from ..core.plant import Plant
from ..core.state import State, draw_rng_state
from ..core.stepper import KERNEL_ERROR, run_command
from ..core.support.runtime_errors import make_model_error
from .callback import HeuristicCallback
from .loader import load_function
from .structs import StructView


class Engine(StructView):
    """A state with the kernel that runs it, for use by one thread.

    The kernel shares the buffers of `state`. Its numbers are in `struct` until `read_back`.

    Args:
        plant: The plant to compile, unless its kernel is cached.
        state: A state of `plant`.
        entry: The function to compile with the plant's code inlined.
    """

    def __init__(self, plant: Plant, state: State, entry: Callable[..., int] = run_command) -> None:
        self.state = state
        self._kernel = load_function(plant, entry)
        self._callback = HeuristicCallback(state.heap)
        state.kernel_address, state.heuristic_address = self._kernel.address, self._callback.address
        self._bound_views: list[StructView] = []
        super().__init__(State, state)

    def run_command(self, command: int, argument: int = 0) -> int:
        """Run a command of `core.stepper`, and return its result."""
        return self.call_entry(command, argument)

    def call_entry(self, *words: int) -> int:
        """Call `entry` with the state and `words`, and return its result."""
        if (result := self._kernel.call(self.address, *words)) == KERNEL_ERROR:
            raise self.take_error()
        return result

    def bind_function(self, function: Callable[..., int], *structs: object) -> Callable[[], int]:
        """Return a fast call of `function(state, *structs)`, which may return `KERNEL_ERROR`.

        The numbers of `structs` are copied once, here.
        """
        views = [StructView(type(struct), struct) for struct in structs]
        self._bound_views += views
        # With no argument types to check and no GIL to release, ctypes takes a third of the time.
        call = ctypes.PYFUNCTYPE(ctypes.c_int64)(load_function(None, function).address)
        pointers = [ctypes.byref(ctypes.c_char.from_address(v.address)) for v in (self, *views)]
        return partial(call, *pointers)

    def take_error(self) -> BaseException:
        """Return the exception for a `KERNEL_ERROR`, and make the state usable again."""
        numbers = self.read_back()
        error = make_model_error(self.state)
        self.set_fields(**{name: getattr(self.state, name) for name in numbers})
        return self._callback.errors.pop() if self._callback.errors else error


def create_engine(plant: Plant) -> Engine:
    """Create an engine on a new state of `plant`.

    Raises:
        ModelError: The plant has hooks that change its behavior.
    """
    plant.require_no_hooks()
    return Engine(plant, plant.create_state())


def seed_engine(engine: Engine, seed: int) -> None:
    """Set the random stream of `engine` to that of an environment after `reset(seed=seed)`."""
    engine.set_fields(rng_state=draw_rng_state(np.random.default_rng(seed)))
