"""Raise and describe the errors in a model that appear only when it runs."""

import math

from ...storage.errors import ModelError
from ..state import MAX_HEAP_WORDS, MAX_OUTPUTS, MAX_WRITES, State, format_state
from ..variables import NONE

# Negative codes are the runtime's own. A positive code indexes `MdpMetadata.error_messages`.
ERROR_INTEGER_OVERFLOW = -1
ERROR_TOO_MANY_WRITES = -2
ERROR_HEAP_FULL = -3
ERROR_CALL_DEPTH = -4
ERROR_TOO_MANY_OUTCOMES = -5
ERROR_CONTINUOUS_DRAW = -6
ERROR_OUT_OF_RANGE = -7
ERROR_REAL_OVERFLOW = -20
ERROR_HEURISTIC_FAILED = -21
ERROR_TOO_MANY_OUTPUTS = -22

MAX_CALL_DEPTH = 200
MAX_LOOP_ITERATIONS = 1_000_000

_MESSAGES = {
    ERROR_INTEGER_OVERFLOW: "an Integer does not fit in 64 bits",
    ERROR_REAL_OVERFLOW: "a Real has grown past 1e308",
    ERROR_HEURISTIC_FAILED: "a heuristic returned no result",
    ERROR_TOO_MANY_WRITES: f"one call writes more than {MAX_WRITES:,} times",
    ERROR_TOO_MANY_OUTPUTS: f"one step emits more than {MAX_OUTPUTS:,} outputs",
    ERROR_HEAP_FULL: f"the collections of one call hold more than {MAX_HEAP_WORDS:,} items",
    ERROR_CALL_DEPTH: f"calls are nested more than {MAX_CALL_DEPTH} deep",
    ERROR_TOO_MANY_OUTCOMES: "there are more than a million outcomes to enumerate",
    ERROR_CONTINUOUS_DRAW: "the outcomes of a continuous draw cannot be enumerated",
}


class KernelError(Exception):
    """Unwind generated code. A compiled exception carries no data, so that is in the state."""


def raise_error(state: State, code: int, value: float) -> None:
    """Store the error `code` and the `value` for its message, and raise `KernelError`."""
    state.error_code = code
    state.error_value = value
    raise KernelError


def enter_recursion(state: State) -> None:
    """Count a recursive call, since a stack overflow in compiled code would crash the process."""
    state.call_depth += 1
    if state.call_depth > MAX_CALL_DEPTH:
        raise_error(state, ERROR_CALL_DEPTH, 0.0)


def make_model_error(state: State) -> ModelError:
    """Roll back the call that raised `KernelError`, and return the error in the model's terms.

    The message names the cause, the action, event or check, and the values before the call.
    """
    metadata, code, value = state.metadata, state.error_code, state.error_value
    if code == ERROR_OUT_OF_RANGE:
        message = (
            f'{metadata.describe_rejection(~int(value))}, which has no edge: add edge="block", '
        )
        message += '"clip" or "fail" to its @Range, or a precondition to the event'
    elif code < 0:
        message = _MESSAGES[code]
    else:
        text = "undefined" if math.isnan(value) else f"{value:g}"
        message = metadata.error_messages[code].replace("{value}", text)
        if "{rejection}" in message:
            message = message.replace("{rejection}", metadata.describe_rejection(int(value)))
    if (index := state.element_index) != NONE:
        if code < 0 and metadata.source_locations:
            message = f"{metadata.source_locations[index]}: {message}"
        message += f"\n  in {[*metadata.actions, *metadata.events, *metadata.checks][index]}"
    for entry in reversed(range(state.journal_size)):
        state.ints[state.journal_slots[entry]] = state.journal_values[entry]
    state.journal_size = state.enumeration_index = 0
    return ModelError(f"{message}\n  with {format_state(state)}")
