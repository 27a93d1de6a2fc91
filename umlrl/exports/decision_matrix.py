"""The decision function as a matrix of inputs, from which rules and controllers are built."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from umlrl.codegen.compilation import Compilation
from umlrl.exports.inputs import ControllerInput, build_variable_inputs
from umlrl.exports.interventions import Interventions
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.core.variables import NONE, list_slots
from umlrl.runtime.decisions.table import DecisionTable
from umlrl.runtime.policies.matching import unpack_keys
from umlrl.runtime.state_space.key_layout import KeyLayout
from umlrl.runtime.storage.arrays import IntArray
from umlrl.runtime.storage.errors import ModelError


@dataclass
class DecisionMatrix:
    """The known states as levels of `inputs`, and the action and the status in each."""

    compilation: Compilation
    plant: Plant
    inputs: list[ControllerInput]
    levels: IntArray
    """A row for each input, and a column for each state."""
    actions: list[str]
    answers: IntArray
    """For each state, an index into `actions`, or NONE where the plant is stopped."""
    statuses: IntArray
    """For each state, an index into STATUSES."""
    interventions: Interventions
    table: DecisionTable | None = None
    """None if the states are only those that training visited."""
    is_optimal: bool = False
    caller_conditions: Sequence[str] = ()
    """Those of "safe" and "failed" that a Real's bin does not determine, so the caller supplies."""

    def __post_init__(self) -> None:
        if not self.answered_count:
            raise ModelError("No state has an action, so there is nothing to export.")

    @property
    def answered_count(self) -> int:
        """The number of states that have an action."""
        return int((self.answers != NONE).sum())

    def group_states(self, rows: Iterable[int]) -> tuple[IntArray, IntArray]:
        """Group states by the inputs `rows`; return a state of each group, and each one's group."""
        key = np.zeros(len(self.answers), np.int64)
        for row in rows:
            level_count = len(self.inputs[row].lows)
            if int(key.max()) * level_count > 2**61:
                key = np.unique(key, return_inverse=True)[1]
            key = key * level_count + self.levels[row]
        return np.unique(key, return_index=True, return_inverse=True)[1:]

    def read_variables(self, state: int, rows: Iterable[int]) -> dict[str, Any]:
        """Return the values in `state` of the variables that have the inputs `rows`."""
        values: dict[str, Any] = {}
        positions_by_name: dict[str, dict[str, float]] = {}
        for row in rows:
            input_, level = self.inputs[row], self.levels[row, state]
            assert input_.variable
            name, number = input_.variable.name, input_.values[level]
            if input_.kind in ("member", "position"):
                positions_by_name.setdefault(name, {})[input_.subject] = number
            elif input_.kind == "name":
                values[name] = input_.get_name(level)
            else:
                values[name] = bool(number) if input_.is_boolean else number
        for name, positions in positions_by_name.items():
            values[name] = sorted(filter(positions.get, positions), key=positions.__getitem__)
        return values


def read_decision_table(
    compilation: Compilation, table: DecisionTable, is_optimal: bool
) -> DecisionMatrix:
    """Return the states of `table` as a matrix. `is_optimal` means that it follows no policy."""
    is_state, layout = table.graph.is_state, table.graph.table.layout
    rows, _ = unpack_keys(layout, table.graph.table.rows[is_state], 0)
    inputs, levels = build_inputs(table.plant, layout, rows, [])
    return DecisionMatrix(
        compilation,
        table.plant,
        inputs,
        levels,
        table.action_names,
        table.actions[is_state],
        table.statuses[is_state],
        Interventions.from_table(table),
        table,
        is_optimal,
    )


def build_inputs(
    plant: Plant, layout: KeyLayout, rows: IntArray, permits: list[tuple[ControllerInput, IntArray]]
) -> tuple[list[ControllerInput], IntArray]:
    """Return the inputs and their levels, for the slot values in `rows` and then `permits`."""
    entries, offset = [], 0
    for variable in plant.metadata.variables:
        fields = [layout.fields[slot] for slot in list_slots(variable)]
        entries += build_variable_inputs(variable, fields, rows[offset : offset + len(fields)])
        offset += len(fields)
    if not entries:
        raise ModelError(f"{plant.metadata.name} has no variables, so an export has no inputs.")
    inputs, levels = zip(*entries, *permits, strict=True)
    max_level_count = max(len(input_.lows) for input_ in inputs)
    return list(inputs), np.array(levels, np.min_scalar_type(max_level_count))
