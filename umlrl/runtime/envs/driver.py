"""Drive one environment's state, in CPython or compiled, and collect the data for its `info`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np

from ..core.buffers import AliasOf, Float64Buffer, Int64Buffer, allocate_words, get_buffer
from ..core.metadata import MdpMetadata
from ..core.plant import Plant
from ..core.state import EPISODE_SUCCESS, State
from ..core.stepper import (
    COMMAND_APPLY_ACTION,
    COMMAND_EVALUATE_STATE,
    COMMAND_FINISH_STEP,
    COMMAND_FIRE_EVENT,
    COMMAND_GET_REJECTION,
    COMMAND_RESET,
    KERNEL_ERROR,
    call_interpreted,
    run_command,
)
from .observation import ObservationEncoder, write_observation
lazy from ..jit.engine import Engine

REQUEST_STEP, REQUEST_BEGIN_STEP, REQUEST_FINISH_STEP = range(3)
"""A whole step, or its parts before and after the clock runs."""
REQUEST_FIRE_EVENT = 3
REQUEST_RESET, REQUEST_RESET_IN_PLACE = range(4, 6)
"""Start an episode in a sampled state, or in the current one."""
REQUEST_REFRESH = 6
"""Update the mask and the observation after the variables were set."""

INPUT_REQUEST, INPUT_ARGUMENT, INPUT_IS_STALE = range(3)
"""Indices into `StepBuffer.request`. The outputs are stale if they belong to a finished step."""
RESULT_REWARD, RESULT_TERMINATION, RESULT_REJECTION, RESULT_EVENT_COUNT, RESULT_DETAILS = range(5)
"""Indices into `StepBuffer.words`."""

_INFO_CACHE_BYTES = 1 << 21

_PICKLED_FIELDS = ("rng_state", "reward", "has_failed", "fired_event_count")
"""The numbers of a state that carry over from one request to the next."""


class StepBuffer:
    """The next request, and all results of a step in one buffer that can be a cache key.

    Attributes:
        details: Slices of `words`, to install as the state's buffers of the same names.
    """

    request: Int64Buffer
    words: Int64Buffer
    real_words: Annotated[Float64Buffer, AliasOf("words")]
    reward_part_count: int

    def __init__(self, metadata: MdpMetadata) -> None:
        self.reward_part_count = len(metadata.reward_parts)
        first_check = RESULT_DETAILS + self.reward_part_count
        first_event = first_check + len(metadata.checks)
        self.request = get_buffer(np.array([0, 0, 1], np.int64))
        self.words, self.real_words = allocate_words(first_event + metadata.stage_count + 1)
        self.details: dict[str, Any] = {
            "reward_parts": self.real_words[RESULT_DETAILS:first_check],
            "invariant_results": self.words[first_check:first_event],
            "fired_events": self.words[first_event:],
        }


def handle_request(state: State, encoder: ObservationEncoder, buffer: StepBuffer) -> int:
    """Run `buffer.request`, and return a step's termination status or an event's rejection code."""
    request, argument, result = buffer.request[INPUT_REQUEST], buffer.request[INPUT_ARGUMENT], 0
    # The stepper does not clear the outputs here, since they include events fired between steps.
    if buffer.request[INPUT_IS_STALE] or REQUEST_RESET <= request <= REQUEST_RESET_IN_PLACE:
        clear_outputs(state, buffer)
    if request <= REQUEST_BEGIN_STEP:
        if state.mask[argument]:
            buffer.words[RESULT_REJECTION] = run_command(state, COMMAND_APPLY_ACTION, argument)
        else:
            buffer.words[RESULT_REJECTION] = run_command(state, COMMAND_GET_REJECTION, argument)
            run_command(state, COMMAND_APPLY_ACTION, ~argument)
    if request == REQUEST_BEGIN_STEP:
        return 0
    if request <= REQUEST_FINISH_STEP:
        result = buffer.words[RESULT_TERMINATION] = run_command(state, COMMAND_FINISH_STEP, 0)
        buffer.real_words[RESULT_REWARD] = state.reward
        buffer.words[RESULT_EVENT_COUNT] = state.fired_event_count
        buffer.request[INPUT_IS_STALE] = 1
    elif request == REQUEST_RESET:
        run_command(state, COMMAND_RESET, 0)
        clear_outputs(state, buffer)
    else:
        if request == REQUEST_FIRE_EVENT:
            result = run_command(state, COMMAND_FIRE_EVENT, argument)
            state.fired_event_count = 0  # The buffer holds one tick's, so the caller lists these.
        run_command(state, COMMAND_EVALUATE_STATE, 0)
    write_observation(state, encoder, 0)
    return result


def clear_outputs(state: State, buffer: StepBuffer) -> None:
    """Zero the rewards, events and outputs, so that equal steps leave equal `buffer.words`."""
    for index in range(state.fired_event_count):
        state.fired_events[index] = 0
    for index in range(buffer.reward_part_count):
        state.reward_parts[index] = 0.0
    for index in range(RESULT_DETAILS):
        buffer.words[index] = 0
    state.reward = 0.0
    state.has_failed = state.fired_event_count = state.ints[state.output_count_slot] = 0
    buffer.request[INPUT_IS_STALE] = 0


class StepDriver:
    """Runs requests on a state in CPython, until `compile` passes the same buffers to the kernel.

    Attributes:
        call: Runs `buffer.request`. Once compiled, it returns `KERNEL_ERROR` in place of raising.
        info_cache: The results of `build_info`, by its key.
    """

    def __init__(self, plant: Plant) -> None:
        self.plant, self.state = plant, plant.create_state()
        self.encoder, self.buffer = ObservationEncoder(plant.metadata), StepBuffer(plant.metadata)
        self.engine: Engine | None = None
        self.call: Callable[[], int] = partial(
            call_interpreted, handle_request, self.state, self.encoder, self.buffer
        )
        self.set_fields(is_tracing=1, **self.buffer.details)
        self.info_cache: dict[bytes, tuple[float, dict[str, Any]]] = {}

    def compile(self) -> None:
        """Run all further requests as machine code."""
        self.engine = Engine(self.plant, self.state)
        self.call = self.engine.bind_function(handle_request, self.encoder, self.buffer)

    def set_fields(self, **fields: object) -> None:
        """Set numbers or buffers of the state."""
        if self.engine:
            self.engine.set_fields(**fields)
        else:
            vars(self.state).update(fields)

    def __getstate__(self) -> tuple[Any, ...]:
        if self.engine:
            self.engine.read_back()
        numbers = {name: getattr(self.state, name) for name in _PICKLED_FIELDS}
        contents = [buffer.tolist() for buffer in self._pickled_buffers]
        return self.plant, bool(self.engine), numbers, contents

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        plant, is_compiled, numbers, contents = pickled
        StepDriver.__init__(self, plant)
        self.set_fields(**numbers)
        for buffer, words in zip(self._pickled_buffers, contents, strict=True):
            np.asarray(buffer)[:] = words
        if is_compiled:
            self.compile()
        self.run_request(REQUEST_REFRESH)

    @property
    def _pickled_buffers(self) -> list[Int64Buffer]:
        slots = self.state.ints[: self.state.variable_slot_count]
        return [slots, self.buffer.request, self.buffer.words]

    def run_request(self, request: int, argument: int = 0) -> int:
        """Run a `REQUEST_*` with its action or event, and return the result of `handle_request`.

        Raises:
            ModelError: The model has a runtime error.
        """
        inputs = self.buffer.request
        inputs[INPUT_REQUEST], inputs[INPUT_ARGUMENT] = request, argument
        if (result := self.call()) == KERNEL_ERROR:
            raise self.take_error()
        return result

    def take_error(self) -> BaseException:
        """Return the exception for which `call` returned `KERNEL_ERROR`."""
        assert self.engine
        return self.engine.take_error()

    def get_outputs(self) -> tuple[str, ...]:
        """Return the names of the outputs that the last step emitted, in order."""
        state, names = self.state, self.plant.metadata.outputs
        return tuple([names[i] for i in state.output_log[: state.ints[state.output_count_slot]]])

    def build_info(self, key: bytes) -> tuple[float, dict[str, Any]]:
        """Return the last step's reward and `info`, and cache them under `key`. Copy the `info`."""
        metadata, state, words = self.plant.metadata, self.state, self.buffer.words
        reward_parts = zip(metadata.reward_parts, state.reward_parts, strict=True)

        events, rejection = state.fired_events[: words[RESULT_EVENT_COUNT]], words[RESULT_REJECTION]
        info = {
            "action_mask": None,
            "rewards": {name: value for name, value in reward_parts if value},
            "events": tuple([metadata.events[event] for event in events]),
            "outputs": (),
            "failing": state.list_failing_checks(),
            "invalid": metadata.describe_rejection(rejection) if rejection else "",
            "is_success": words[RESULT_TERMINATION] == EPISODE_SUCCESS,
        }
        if len(self.info_cache) * max(len(key), 512) > _INFO_CACHE_BYTES:
            self.info_cache.clear()
        self.info_cache[key] = result = self.buffer.real_words[RESULT_REWARD], info
        return result
