"""Build the start distribution that a model's task specifies."""

from contextlib import suppress

from ..core.plant import Plant, load_or_compute_words
from ..core.start_distribution import StartDistribution, create_no_start_error, get_instance_row
from ..core.state import State
from ..core.stepper import (
    COMMAND_CHECK_LINKS,
    COMMAND_EVALUATE_STATE,
    COMMAND_RESET,
    COMMAND_START,
    COMMAND_STEP,
    call_interpreted,
    run_command,
)
from ..core.support.sampling import find_valid_action, sample_index, sample_unit_interval
from ..core.support.start_sampling import sample_start, select_start_combination
from ..core.variables import NONE
from ..jit.engine import create_engine
from ..jit.loops import call_compiled, generate_chunk_ranges
from ..storage.arrays import IntArray
from ..storage.errors import StateSpaceTooLargeError
from .exploration import enumerate_start_states
from .state_table import StateTable, insert_key, pack_state

MAX_ENUMERATED_NODES = 1_000_000
"""Above this node count, triggered states are sampled by random walks."""

MAX_SAMPLED_STATES = 1 << 16
MAX_SAMPLED_SLOTS = 1 << 22
MAX_TRIES = 1 << 20
"""If this many random combinations are all safe or invalid, every combination is assumed to be."""

INTERPRETED_TRIES = 20
MAX_INTERPRETED_COMBINATIONS = 4096
"""Up to this count, trying all combinations in CPython is faster than compiling the model."""


def build_start_distribution(plant: Plant) -> StartDistribution:
    """Return the distribution of the initial states of `plant`, which ignores any shield.

    Raises:
        NoStartStateError: The task starts in a state that breaks an invariant, and none was found.
    """
    plant, metadata = plant.with_shield(False), plant.metadata
    if metadata.task.start == "instance":
        return StartDistribution.from_instance(metadata)
    if metadata.task.start == "triggered":
        words = load_or_compute_words("starts", plant, _collect_triggered_states)
        rows = words.reshape(-1, metadata.variable_slot_count) if len(words) else words
        return StartDistribution.from_rows(rows)
    distribution = StartDistribution.from_random_values(metadata)
    # Without a triggered combination, the rejection sampling of a reset would never end.
    if not _has_triggered_state(plant, distribution):
        raise create_no_start_error(metadata)
    return distribution


def _has_triggered_state(plant: Plant, distribution: StartDistribution) -> bool:
    state, combination_count = plant.create_state(), distribution.combination_count
    vars(state).update(distribution.state_fields)
    # Most combinations are usually triggered, and then nothing needs to be compiled.
    if call_interpreted(find_triggered_state, state, 0, 0, INTERPRETED_TRIES):
        return True
    is_exhaustive = combination_count <= MAX_TRIES and not plant.metadata.has_start_operations
    if is_exhaustive and combination_count <= MAX_INTERPRETED_COMBINATIONS:
        return bool(call_interpreted(find_triggered_state, state, 1, 0, combination_count))
    engine = create_engine(plant)
    engine.set_fields(**distribution.state_fields)
    chunks = generate_chunk_ranges(combination_count if is_exhaustive else MAX_TRIES)
    return any(call_compiled(find_triggered_state, engine, is_exhaustive, *x) for x in chunks)


def find_triggered_state(state: State, is_exhaustive: int, start: int, stop: int) -> int:
    """Return 1 if a combination of `state.start_table` breaks an invariant, and else 0.

    It tries the combinations from `start` to `stop` if `is_exhaustive`, or as many random ones.
    """
    for combination in range(start, stop):
        if is_exhaustive:
            select_start_combination(state, combination)
        else:
            sample_start(state)
        if run_command(state, COMMAND_CHECK_LINKS, 0):
            run_command(state, COMMAND_START, 0)
            run_command(state, COMMAND_EVALUATE_STATE, 0)
            if not state.is_safe:
                return 1
    return 0


def _collect_triggered_states(plant: Plant) -> IntArray:
    metadata = plant.metadata
    if not metadata.enumeration_obstacle:
        with suppress(StateSpaceTooLargeError):
            return enumerate_start_states(plant, MAX_ENUMERATED_NODES)
    engine, table = create_engine(plant), StateTable.from_metadata(metadata)
    engine.set_fields(**StartDistribution.from_instance(metadata).state_fields)
    slot_count = max(metadata.variable_slot_count, 1)
    table.grow(min(MAX_SAMPLED_STATES, MAX_SAMPLED_SLOTS // slot_count + 1))
    walk_length = min(max(10 * metadata.task.horizon, 1000), 10_000)
    for _ in range(40 * table.capacity // walk_length + 1):
        if table.size < table.capacity:
            call_compiled(_run_random_walk, engine, table, walk_length)
    if not table.size:
        raise create_no_start_error(metadata)
    return table.layout.unpack_keys(table.rows, get_instance_row(metadata))


def _run_random_walk(state: State, table: StateTable, walk_length: int) -> int:
    """Take random valid actions from the instance, and insert some triggered states."""
    run_command(state, COMMAND_RESET, 0)
    for _ in range(walk_length):
        if state.steps_left_slot != NONE:  # Every episode starts with the full horizon.
            state.ints[state.steps_left_slot] = state.high[state.steps_left_slot]
        # Keeping one state in ten spreads a sample of limited size over more of the state space.
        if not state.is_safe and (sample_unit_interval(state) < 0.1 or not table.size):
            pack_state(state, table)
            insert_key(table)
        if state.valid_action_count:
            action = find_valid_action(state, sample_index(state, state.valid_action_count))
            run_command(state, COMMAND_STEP, action)
        else:
            run_command(state, COMMAND_RESET, 0)
    return 0
