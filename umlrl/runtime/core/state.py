"""Define the flat state on which generated functions operate, and those functions' protocol."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np

from ..storage.errors import ModelError, create_unknown_name_error, format_names
from .buffers import (
    CONSTANT,
    AliasOf,
    Float64Buffer,
    Int8Buffer,
    Int64Buffer,
    allocate_words,
    get_buffer,
    get_struct_fields,
)
from .collections import expand_collections
from .metadata import MdpMetadata
from .variables import INT64_MAX, NONE, StateVariable, Value, format_value

EPISODE_RUNNING, EPISODE_SUCCESS, EPISODE_FAILURE, EPISODE_TIMEOUT = range(4)
"""The termination status of a step. A timeout is `steps_left` reaching 0, and has no reward."""

RANGE_UNSPECIFIED, RANGE_BLOCK, RANGE_CLIP, RANGE_FAIL = range(4)
"""The out-of-range mode of a slot, which `@Range(edge=...)` sets."""

_RANGE_MODES = {
    None: RANGE_UNSPECIFIED,
    "block": RANGE_BLOCK,
    "clip": RANGE_CLIP,
    "fail": RANGE_FAIL,
}

# Buffer capacities. The operating system commits their memory only when it is written.
MAX_WRITES = 1 << 20
MAX_HEAP_WORDS = 1 << 23
MAX_DRAWS = 1 << 16
MAX_OUTCOME_WORDS = 1 << 23
MAX_ESTIMATE_INPUTS = 256
MAX_OUTPUTS = 1 << 16


class ModelValues:
    """The values of the model's variables and parameters, one 64-bit slot each, with their ranges.

    The variables' slots and `rng_state` are all that one step passes on to the next.
    """

    COLUMNS: ClassVar[dict[str, int]] = {}
    """The first slot of each column that a generated subclass declares."""

    ints: Int64Buffer
    reals: Annotated[Float64Buffer, AliasOf("ints")]
    variable_slot_count: Annotated[int, CONSTANT]
    steps_left_slot: Annotated[int, CONSTANT]
    """See `MdpMetadata.steps_left_slot`."""
    rng_state: int

    is_real: Annotated[Int64Buffer, CONSTANT]
    range_modes: Annotated[Int64Buffer, CONSTANT]
    low: Annotated[Int64Buffer, CONSTANT]
    high: Annotated[Int64Buffer, CONSTANT]
    real_low: Annotated[Float64Buffer, CONSTANT, AliasOf("low")]
    real_high: Annotated[Float64Buffer, CONSTANT, AliasOf("high")]

    def __init__(self, metadata: MdpMetadata) -> None:
        self.metadata, self.variable_slot_count = metadata, metadata.variable_slot_count
        self.steps_left_slot = metadata.steps_left_slot
        self.ints, self.reals = allocate_words(len(metadata.slots) + 1)
        for slot, value in enumerate(metadata.slots):
            if isinstance(value, float):
                self.reals[slot] = value
            else:
                self.ints[slot] = value
        self._instance_slots = np.array(self.ints[: self.variable_slot_count])
        for name, (base_name, first_slot) in self.locate_columns().items():
            setattr(self, name, getattr(self, base_name)[first_slot:])
        self._initialize_ranges()

    @classmethod
    def locate_columns(cls) -> dict[str, tuple[str, int]]:
        """Return the buffer field into which each column points, and the column's first slot."""
        struct_class: type = cls
        fields = get_struct_fields(struct_class)
        return {
            name: ("reals" if fields[name].dtype == "float64" else "ints", first_slot)
            for name, first_slot in cls.COLUMNS.items()
        }

    def _initialize_ranges(self) -> None:
        slot_count = len(self.ints)
        self.is_real, _ = allocate_words(slot_count)
        self.range_modes, _ = allocate_words(slot_count)
        self.low, self.real_low = allocate_words(slot_count)
        self.high, self.real_high = allocate_words(slot_count)
        np.asarray(self.low)[:], np.asarray(self.high)[:] = -INT64_MAX, INT64_MAX
        for variable in self.metadata.variables:
            domain, slots = variable.domain, variable.slots
            is_real = domain.kind == "real"
            buffers = (self.real_low, self.real_high) if is_real else (self.low, self.high)
            for buffer, bound in zip(buffers, domain.bounds, strict=True):
                np.asarray(buffer)[slots] = bound
            np.asarray(self.is_real)[slots] = is_real
            mode = RANGE_BLOCK if domain.names else _RANGE_MODES[domain.edge]
            np.asarray(self.range_modes)[slots] = mode
        for slot in self.metadata.spare_slots:
            self.low[slot], self.high[slot], self.range_modes[slot] = NONE, NONE, RANGE_BLOCK

    def read_values(self, variables: Sequence[StateVariable]) -> dict[str, Value]:
        """Return the values of `variables`, which may also be parameters, by name."""
        return {
            variable.name: variable.domain.decode(self._get_slots(variable))
            for variable in variables
        }

    def write_values(self, variables: Sequence[StateVariable], values: Mapping[str, Any]) -> None:
        """Set those of `variables`, which may also be parameters, that `values` names.

        Raises:
            ModelError: A name is unknown or a value is out of range. Nothing is changed.
        """
        values = expand_collections(self.metadata, values)
        by_name = {variable.name: variable for variable in variables}
        for name in values.keys() - by_name.keys():
            kind = "parameter" if variables is self.metadata.parameters else "variable"
            raise create_unknown_name_error(kind, name, by_name, self.metadata.name)
        encoded = [(by_name[name], by_name[name].encode(value)) for name, value in values.items()]
        for variable, slots in encoded:
            np.asarray(self._get_slots(variable))[:] = slots

    def _get_slots(self, variable: StateVariable) -> Int64Buffer | Float64Buffer:
        return (self.reals if variable.domain.kind == "real" else self.ints)[variable.slots]


class StepOutputs:
    """The results that a step leaves for its caller."""

    action_count: Annotated[int, CONSTANT]

    reward: float
    has_failed: int
    """Whether this step took a variable with `edge="fail"` out of its range."""
    invariant_results: Int64Buffer
    is_safe: int
    goal_weight: float
    """The total weight of the soft goals that hold, or -1 if another invariant fails."""
    mask: Int8Buffer
    valid_action_count: int

    is_tracing: int
    """Whether to fill `reward_parts`, `fired_events` and `output_log`, which the caller clears."""
    reward_parts: Float64Buffer
    fired_events: Int64Buffer
    fired_event_count: int
    output_log: Int64Buffer
    output_count_slot: Annotated[int, CONSTANT]
    """The slot, after those of the model, that holds the length of `output_log`."""

    # The details of a `KernelError`, since an exception in compiled code carries no values.
    error_code: int
    error_value: float
    element_index: int
    """The running element's index in the concatenated actions, events and checks, or NONE."""

    def __init__(self, metadata: MdpMetadata) -> None:
        self.action_count, self.output_count_slot = len(metadata.actions), len(metadata.slots)
        self.invariant_results, _ = allocate_words(len(metadata.checks))
        self.mask = get_buffer(np.zeros(self.action_count, np.int8))
        _, self.reward_parts = allocate_words(len(metadata.reward_parts))
        self.fired_events, _ = allocate_words(len(metadata.events) + 1)
        self.output_log, _ = allocate_words(MAX_OUTPUTS if metadata.outputs else 0)
        self.element_index = NONE


class ScratchMemory:
    """The working memory of one command. Nothing in it carries over to the next command."""

    # The undo log of the current call; see `support.journal`.
    journal_size: int
    journal_slots: Int64Buffer
    journal_values: Int64Buffer

    # Collections, above the model's constant ones; see `support.lists`.
    heap: Int64Buffer
    real_heap: Annotated[Float64Buffer, AliasOf("heap")]
    constant_heap_size: Annotated[int, CONSTANT]
    heap_top: int

    call_depth: int
    result: int
    real_result: float

    # The enumeration of random outcomes; see `support.sampling`.
    enumeration_index: int
    """The number of the current outcome, from 1, or 0 if draws are sampled."""
    probability: float
    draw_count: int
    decided_draw_count: int
    branch_indices: Int64Buffer
    branch_counts: Int64Buffer
    outcomes: Int64Buffer
    real_outcomes: Annotated[Float64Buffer, AliasOf("outcomes")]

    def __init__(self, metadata: MdpMetadata) -> None:
        self.journal_slots, _ = allocate_words(MAX_WRITES)
        self.journal_values, _ = allocate_words(MAX_WRITES)
        self.branch_indices, _ = allocate_words(MAX_DRAWS)
        self.branch_counts, _ = allocate_words(MAX_DRAWS)
        self.outcomes, self.real_outcomes = allocate_words(MAX_OUTCOME_WORDS)
        self.heap_top = self.constant_heap_size = len(metadata.heap)
        self.heap, self.real_heap = allocate_words(self.heap_top + MAX_HEAP_WORDS)
        np.asarray(self.heap)[: self.heap_top] = metadata.heap


class ExtensionFields:
    """The tables and addresses that other layers of the runtime install."""

    # Set from `StartDistribution.state_fields`.
    start_table: Int64Buffer
    filters_starts: int
    """Whether a reset resamples until the links are valid and an invariant fails."""
    runs_start_operations: int

    shield_table: Int64Buffer
    """See `verification.shield`."""

    # See `support.predictions`.
    estimate_trees: Float64Buffer
    estimate_inputs: Float64Buffer

    # Set by `jit.engine.Engine`.
    kernel_address: int
    """The address of `run_command`, compiled for this model."""
    heuristic_address: int
    """The address of the callback through which compiled code calls the heuristics."""

    def __init__(self, metadata: MdpMetadata) -> None:
        self.start_table, _ = allocate_words(1)
        self.shield_table, _ = allocate_words(1)
        self.estimate_trees = get_buffer(np.full(len(metadata.estimates) + 1, float(NONE)))
        _, self.estimate_inputs = allocate_words(MAX_ESTIMATE_INPUTS)


class State(ModelValues, StepOutputs, ScratchMemory, ExtensionFields):
    """The struct that every generated function takes. Its bases group the fields by purpose.

    A generated subclass adds a column for each feature: a view of the slots, indexed by object.
    """

    steps: StepFunctions

    def __init__(self, metadata: MdpMetadata) -> None:
        for name, field in get_struct_fields(State).items():
            if not field.is_buffer:
                setattr(self, name, 0.0 if field.dtype == "float64" else 0)
        for base in (ModelValues, StepOutputs, ScratchMemory, ExtensionFields):
            base.__init__(self, metadata)

    def set_variables(self, values: Mapping[str, Any], from_instance: bool) -> None:
        """Set the variables that `values` names, and validate the resulting state.

        Args:
            values: The new values by variable name.
            from_instance: Whether to reset all other variables to their values in the instance.

        Raises:
            ModelError: A name, a value or the resulting state is invalid. Nothing is changed.
        """
        if not isinstance(values, Mapping):
            raise ModelError(f"a state is a dict from variable names to values, not {values!r}")
        slots = np.asarray(self.ints)[: self.variable_slot_count]
        previous_slots = slots.copy()
        try:
            if from_instance:
                slots[:] = self._instance_slots
            self.write_values(self.metadata.variables, values)
            if not self.steps.has_valid_links(self):
                links = [name for name, value in values.items() if not isinstance(value, Real)]
                raise ModelError(
                    "the given state breaks a multiplicity, or has a value for a region that is "
                    "not active or an object that does not exist, or has a collection whose items "
                    "do not fit its size and kind: "
                    f"check {', '.join(links or values)}"
                )
        except ModelError:
            slots[:] = previous_slots
            raise

    def list_failing_checks(self) -> tuple[str, ...]:
        """Return the names of the invariants that failed in the last evaluation."""
        checks = zip(self.metadata.checks, self.invariant_results, strict=False)
        return tuple([name for name, holds in checks if not holds])


def format_state(state: State, variables: Sequence[StateVariable] | None = None) -> str:
    """Format the values of `variables`, by default all of them, for a message."""
    values = state.read_values(variables or state.metadata.variables).items()
    return format_names([f"{name} = {format_value(value, 15)}" for name, value in values], 40)


def draw_rng_state(generator: np.random.Generator, size: int | None = None) -> Any:
    """Draw an initial value for the counter `State.rng_state`, or an array of `size` of them."""
    return generator.integers(2**62, size=size)


class StepFunctions(Protocol):
    """The `steps` module of a generated package, whose functions `stepper` calls in order.

    They run unchanged in CPython and as compiled code. They sample from `State.rng_state` or,
    during an enumeration, take the current outcome. An error in the model raises `KernelError`.
    The state is typed `Any` because each package narrows it to its own subclass.
    """

    def run_start_operations(self, state: Any, /) -> None:
        """Run the operations that are marked `@Start`."""

    def apply_action(self, state: Any, action: int, /) -> int:
        """Apply a valid `action`, adding to `reward` and possibly setting `has_failed`.

        Only an action with an unbounded draw can still fail its effect check. It is then undone
        and penalized, and its rejection code is returned instead of 0.
        """

    def penalize_invalid_action(self, state: Any, /) -> None:
        """Add the task's `invalid` reward."""

    def run_tick(self, state: Any, /) -> None:
        """Run every stage in order."""

    def run_stage(self, state: Any, stage: int, is_forced: bool, /) -> int:
        """Fire `stage` with its probability, or always if `is_forced`; return a rejection code."""

    def evaluate_state(self, state: Any, /) -> None:
        """Set `invariant_results`, `is_safe`, `mask` and `valid_action_count`, with no sampling."""

    def evaluate_termination(self, state: Any, /) -> int:
        """Add the reward of the evaluated state, and return the termination status.

        Both depend only on the slots and `has_failed`, so a caller may cache them.
        """

    def get_rejection_code(self, state: Any, action: int, /) -> int:
        """Return why `action` is invalid in the evaluated state, or 0 if it is valid."""

    def has_valid_links(self, state: Any, /) -> bool:
        """Return whether links that were set externally satisfy their multiplicities."""

    def read_estimates(self, state: Any, is_training: bool, /) -> None:
        """Write the observed estimates to their slots or, if `is_training`, to `real_outcomes`."""
