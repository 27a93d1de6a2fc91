"""Evaluates numeric OCL expressions on states, by compiling the model again with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from umlrl.analysis.footprints import FootprintAnalyzer
from umlrl.analysis.spec import MdpSpec
from umlrl.codegen.compilation import compile_spec
from umlrl.codegen.packaging.loader import import_plant
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.expressions import Expression
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.core.state import State
from umlrl.runtime.core.stepper import call_interpreted
from umlrl.runtime.storage.arrays import FloatArray, IntArray
from umlrl.runtime.storage.errors import ModelError

MAX_CACHED_VALUES = 1 << 22
"""The cache of probe values is cleared when it grows past this size."""


class Probes:
    """Evaluates probes once for each class of states that agree in all slots that they read."""

    def __init__(self, spec: MdpSpec, expressions: Sequence[Expression]) -> None:
        self._probe_plant = import_plant(
            compile_spec(replace(spec, probes=expressions), Diagnostics())
        )
        self._slots, self._probe_count = _find_read_slots(spec, expressions), len(expressions)
        self._plant, self._state = self._probe_plant, self._probe_plant.create_state()
        self._cache: dict[bytes, FloatArray] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Omit the attributes that the first `evaluate_states` recreates."""
        return vars(self) | {"_plant": None, "_state": None, "_cache": {}}

    def evaluate_states(self, plant: Plant, states: IntArray) -> tuple[FloatArray, IntArray]:
        """Return a row of probe values for each class among `states`, and each state's class."""
        if plant is not self._plant:
            expected, actual = self._probe_plant.metadata, plant.metadata
            if (expected.variables, expected.actions) != (actual.variables, actual.actions):
                raise ModelError("This advice was read for another model: read it again.")
            self._state = self._probe_plant.with_parameters(plant.parameters).create_state()
            self._plant, self._state.estimate_trees, self._cache = plant, plant.estimate_trees, {}
        if len(self._cache) * (self._probe_count + len(self._slots) + 20) > MAX_CACHED_VALUES:
            self._cache.clear()
        read_slots = np.zeros((len(states), max(len(self._slots), 1)), np.int64)
        read_slots[:, : len(self._slots)] = states[:, self._slots]
        rows = read_slots.view(f"V{8 * read_slots.shape[1]}")[:, 0]
        keys, samples, class_indices = np.unique(rows, return_index=True, return_inverse=True)
        for key, sample in zip(keys.tolist(), samples.tolist(), strict=True):
            if key not in self._cache:
                self._cache[key] = self._evaluate(states[sample])
        readings = np.array([self._cache[key] for key in keys.tolist()])
        return readings.reshape(len(keys), self._probe_count), class_indices

    def load_state(self, slots: IntArray) -> State:
        """Return the scratch state, with its variables set to `slots`."""
        np.asarray(self._state.ints)[: len(slots)] = slots
        return self._state

    def _evaluate(self, slots: IntArray) -> FloatArray:
        state: Any = self.load_state(slots)
        if self._probe_count:
            call_interpreted(state.steps.evaluate_probes, state)
        return np.array(state.real_outcomes[: self._probe_count])


def _find_read_slots(spec: MdpSpec, expressions: Sequence[Expression]) -> list[int]:
    footprints = FootprintAnalyzer(spec.objects, spec.call_graph, spec.constants)
    slots: set[int] = set()
    for expression in expressions:
        for feature, objects in footprints.find_reads(expression, None).items():
            main_column = spec.layout.columns[feature]
            for column in filter(None, (main_column, main_column.ranks)):
                for obj in objects & column.domains.keys():
                    first = spec.layout.get_slot(column, obj)
                    slots.update(range(first, first + column.width))
    return sorted(slot for slot in slots if slot < spec.mutable_slot_count)
