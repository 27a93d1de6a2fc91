"""Log the outputs that a step emits."""

from ..state import MAX_OUTPUTS, State
from .journal import write_int
from .runtime_errors import ERROR_TOO_MANY_OUTPUTS, raise_error


def emit_output(state: State, output: int) -> None:
    """Log the index `output`. The count is journaled, so `roll_back` retracts the output."""
    if state.is_tracing:
        count = state.ints[state.output_count_slot]
        if count == MAX_OUTPUTS:
            raise_error(state, ERROR_TOO_MANY_OUTPUTS, 0.0)
        state.output_log[count] = output
        write_int(state, state.output_count_slot, count + 1)
