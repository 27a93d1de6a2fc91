"""Run a lookup table from states to actions as a policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np

from ..core.buffers import Int32Buffer
from ..core.plant import Plant
from ..core.state import State, format_state
from ..core.stepper import COMMAND_EVALUATE_STATE, run_command
from ..core.support.sampling import find_valid_action
from ..core.variables import NONE, Value
from ..jit.engine import create_engine, seed_engine
from ..jit.loops import LOOP_DONE, LOOP_PAUSED, call_compiled, generate_chunk_sizes
from ..state_space.graph import TransitionGraph
from ..state_space.key_layout import KeyLayout
from ..state_space.state_table import StateTable, find_row, pack_state, unpack_state
from ..storage.arrays import FloatArray, IntArray
from ..storage.errors import ModelError
from ..storage.progress import ProgressCallback
from ..storage.text import format_count
from .episodes import EpisodeResults, begin_episode, take_step
from .matching import QValues, StoredTable, describe_incompatibility, translate_table, unpack_keys
from .policy import Policy, PolicySource, UnknownStateError, validate_compatibility
from .storage import read_table, write_table


class TablePolicy(Policy):
    """The greedy action and its value for each state in a table."""

    actions: Int32Buffer
    """The action index for each row of `table`."""

    def __init__(
        self, plant: Plant, layout: KeyLayout, keys: IntArray, actions: IntArray, values: FloatArray
    ) -> None:
        super().__init__(plant)
        self.table = StateTable(layout, keys)
        self.actions = np.ascontiguousarray(actions, np.int32).data
        self.values = values
        self.q_values: QValues | None = None
        """The values of all tried actions, if the policy was learned."""

    @classmethod
    def from_q_values(
        cls, plant: Plant, layout: KeyLayout, keys: IntArray, q_values: QValues
    ) -> Self:
        """Create the greedy policy of `q_values`, whose states have these `keys`."""
        policy = cls(plant, layout, keys, *q_values.find_greedy())
        policy.q_values = q_values
        return policy

    @classmethod
    def from_stored(
        cls, stored: StoredTable, plant: Plant, source: Path | str = "The policy"
    ) -> Self:
        """Match `stored` with `plant` by name. Raise ModelError about `source` if incompatible."""
        incompatibility = describe_incompatibility(stored, plant.metadata)
        validate_compatibility(source, stored.provenance, plant, incompatibility)
        plant = stored.provenance.configure_plant(plant)
        policy = cls.from_q_values(plant, *translate_table(stored, plant.metadata))
        policy.provenance = stored.provenance
        policy.file = source if isinstance(source, Path) else None
        return policy

    def to_stored(self) -> StoredTable:
        """Return the table by the names of its variables and actions, as a file stores it."""
        metadata, layout, ones = self.plant.metadata, self.table.layout, np.ones(len(self), int)
        return StoredTable(
            self.get_current_provenance(),
            layout.is_binned,
            {variable.name: variable.domain for variable in metadata.variables},
            metadata.actions,
            *unpack_keys(layout, self.table.rows, len(metadata.actions)),
            self.q_values or QValues(ones, np.asarray(self.actions), self.values, ones),
        )

    def __reduce__(self) -> tuple[object, ...]:
        return TablePolicy.from_stored, (self.to_stored(), self.plant), {"training": self.training}

    def __repr__(self) -> str:
        return f"<TablePolicy of {self.plant.metadata.name}, {format_count(len(self), 'state')}>"

    def __len__(self) -> int:
        """Return the number of states in the table."""
        return self.table.size

    def write(self, path: Path) -> None:
        """Write the table to `path`, without measuring its performance."""
        write_table(path, self.to_stored())

    def select_actions(self, graph: TransitionGraph) -> IntArray:
        """Return the action index for each node of `graph`, or NONE if it is not in the table."""
        return np.append(self.actions, np.int32(NONE))[self.find_rows(graph)]

    def find_rows(self, graph: TransitionGraph) -> IntArray:
        """Return the table row for each node of `graph`, or NONE."""
        self.validate_layout(graph.metadata)
        result = RowIndices(graph.node_count)
        call_compiled(look_up_rows, create_engine(self.plant), graph.table, self.table, result)
        return np.asarray(result.rows)

    def run_episodes(
        self, results: EpisodeResults, seed: int, progress: ProgressCallback[int]
    ) -> None:
        """Run the same episodes as an environment with `seed`, and record them in `results`."""
        engine = create_engine(self.plant)
        engine.set_fields(**self.plant.start_distribution.state_fields)
        seed_engine(engine, seed)
        for size in generate_chunk_sizes():
            status = call_compiled(run_table_episodes, engine, self.table, self, results, size)
            if status == LOOP_DONE:
                return
            progress(results.finished_count)

    def _copy_for(self, plant: Plant) -> Self:
        self.validate_layout(plant.metadata)
        # `copy.copy` would go through `__reduce__`, and so rebuild the table.
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), plant=self.configure_plant(plant))
        vars(copy).pop("_state", None)
        return copy

    def _find_action(self, values: Mapping[str, Value]) -> str:
        """If the shield masks the action, return the first valid one, as `run_episodes` does."""
        state, action = self._state, self.actions[self._find_row(values)]
        return state.metadata.actions[action if state.mask[action] else find_valid_action(state, 0)]

    def _find_value(self, values: Mapping[str, Value]) -> float:
        return float(self.values[self._find_row(values)])

    def _find_row(self, values: Mapping[str, Value]) -> int:
        state = self._load_state(values)
        pack_state(state, self.table)
        row = find_row(self.table)
        if row == NONE:
            hint = "Train longer, or start there."
            if state.is_safe and state.metadata.task.until == "safe":
                hint = "It is safe, so episodes end there."
            raise UnknownStateError(
                f"The policy has never acted in the state {format_state(state)}. {hint}"
            )
        action = self.actions[row]
        if state.mask[action]:
            return row
        if self.plant.with_shield(False).steps.get_rejection_code(state, action):
            raise UnknownStateError(
                f"The policy's action {state.metadata.actions[action]} is no longer valid in the "
                f"state {format_state(state)}. The model or its parameters changed: train again."
            )
        return row


def get_stored_table(source: PolicySource) -> StoredTable:
    """Return the table of a policy or of its file. Raise ModelError if it is a network."""
    if isinstance(source, TablePolicy):
        return source.to_stored()
    if isinstance(source, Policy):
        raise ModelError("The policy is a deep agent's network, and a table is needed here.")
    return read_table(Path(source))


class RowIndices:
    """The output of `look_up_rows`."""

    rows: Int32Buffer

    def __init__(self, count: int) -> None:
        self.rows = np.full(count, NONE, np.int32).data


def look_up_action(state: State, table: StateTable, policy: TablePolicy) -> int:
    """Return the action of `policy` in an evaluated `state`, or NONE if it is not in `table`."""
    pack_state(state, table)
    row = find_row(table)
    return NONE if row == NONE else policy.actions[row]


def look_up_rows(state: State, queries: StateTable, table: StateTable, result: RowIndices) -> int:
    """Find the row of `table` for each row of `queries` that is a state and not a chance node."""
    for row in range(queries.size):
        if unpack_state(state, queries, row) == 0:
            if table.is_binned:
                run_command(state, COMMAND_EVALUATE_STATE, 0)
            pack_state(state, table)
            result.rows[row] = find_row(table)
    return 0


def run_table_episodes(
    state: State, table: StateTable, policy: TablePolicy, results: EpisodeResults, step_count: int
) -> int:
    """Follow `policy` for up to `step_count` steps. Return LOOP_DONE after the last episode."""
    for _ in range(step_count):
        episode = results.finished_count
        if results.lengths[episode] or begin_episode(state, results, 0, episode):
            action = look_up_action(state, table, policy)
            if action == NONE or not state.mask[action]:
                results.unknown_steps += action == NONE
                results.invalid_steps += action != NONE
                action = find_valid_action(state, 0)
            take_step(state, results, 0, episode, action)
        if results.finished_count == results.episode_count:
            return LOOP_DONE
    return LOOP_PAUSED
