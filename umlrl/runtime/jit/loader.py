"""Load a function as machine code, from the cache or else by compiling it."""

import inspect
import threading
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import llvmlite

from ..core.buffers import get_struct_fields
from ..core.plant import Plant
from ..core.stepper import KERNEL_ERROR
from ..storage.cache import compute_code_digest, compute_digest, load_or_compute
from ..storage.memory import pause_garbage_collection
from .linker import CompiledFunction, describe_host
from .structs import get_struct_class, read_constants
lazy from .compiler import compile_entry

_loaded: dict[tuple[str, Callable[..., int]], CompiledFunction] = {}
_lock = threading.Lock()


def load_function(plant: Plant | None, function: Callable[..., int]) -> CompiledFunction:
    """Return `function` as machine code, which returns `KERNEL_ERROR` in place of raising.

    Args:
        plant: The plant whose code and constants to inline, or None to compile for all plants.
        function: A function in the compilable subset, whose parameters are integers and structs.
    """

    def compile_function() -> bytes:
        with pause_garbage_collection():
            return compile_entry(plant, function)

    plant_key = plant.cache_key if plant else ""
    with _lock:
        if (plant_key, function) not in _loaded:
            key = compute_digest(plant_key, compute_function_key(plant, function))
            object_code = load_or_compute("kernels", key, compile_function)
            parameter_count = function.__code__.co_argcount
            _loaded[plant_key, function] = CompiledFunction(object_code, parameter_count)
        return _loaded[plant_key, function]


def compute_function_key(plant: Plant | None, function: Callable[..., int]) -> str:
    """Hash all that the object code of `function` depends on, other than `plant.cache_key`.

    That is the toolchain, the bytecode of the functions that it calls with the constants that they
    read, and the layout and inlined fields of its structs. Other runtime code is not included.
    """
    parts: list[str | bytes] = [
        _compute_toolchain_key(),
        compute_code_digest(function, KERNEL_ERROR),
    ]
    for annotation in inspect.get_annotations(function, eval_str=True).values():
        struct_class = get_struct_class(annotation)
        parts.append(repr(get_struct_fields(struct_class)))
        for value in read_constants(struct_class, plant).values() if plant else ():
            parts.append(value.tobytes() if isinstance(value, memoryview) else repr(value))
    return compute_digest(*parts)


@cache
def _compute_toolchain_key() -> str:
    sources = map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))
    return compute_digest(version("numba"), llvmlite.__version__, *describe_host(), *sources)
