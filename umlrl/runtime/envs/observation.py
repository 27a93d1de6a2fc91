"""Encode a state as an observation: numbers scaled by their range, and everything else one-hot."""

from typing import Annotated, NamedTuple

import numpy as np

from ..core.buffers import CONSTANT, Float32Buffer, Float64Buffer, Int64Buffer, get_buffer
from ..core.metadata import MdpMetadata
from ..core.state import State
from ..core.stepper import COMMAND_READ_ESTIMATES, run_command
from ..core.variables import NONE, Domain, StateVariable

FLOAT32_MAX = float(np.finfo(np.float32).max)
"""The bound of an unbounded number, since Gymnasium warns about an infinite one."""


class _ObservedSlot(NamedTuple):
    """One item of each of the encoder's buffers `slots`, `columns`, `origins`, `lows`, `scales`."""

    slot: int
    column: int
    origin: int = 0
    low: float = 0.0
    scale: float = 1.0


class ObservationEncoder:
    """The mapping from slots to observation columns, and the output `rows`.

    Attributes:
        names: The name of each column.
        bounds: The lowest and highest value of each column.
    """

    rows: Float32Buffer
    width: Annotated[int, CONSTANT]
    estimate_count: int

    # The sources of the columns, in this order: integers, reals, one-hot values.
    integer_count: Annotated[int, CONSTANT]
    number_count: Annotated[int, CONSTANT]
    source_count: Annotated[int, CONSTANT]
    slots: Annotated[Int64Buffer, CONSTANT]
    columns: Annotated[Int64Buffer, CONSTANT]
    """A number's column, or the offset that turns a code into an index of `hot_columns`."""
    hot_columns: Annotated[Int64Buffer, CONSTANT]
    origins: Annotated[Int64Buffer, CONSTANT]
    """Subtracted from an integer before its conversion to float, which is inexact above 2**53."""
    lows: Annotated[Float64Buffer, CONSTANT]
    scales: Annotated[Float64Buffer, CONSTANT]

    def __init__(self, metadata: MdpMetadata) -> None:
        self.names: list[str] = []
        self.bounds: list[tuple[float, float]] = []
        self._hot_columns: list[int] = []
        self._sources: dict[str, list[_ObservedSlot]] = {"integer": [], "real": [], "one-hot": []}
        for variable in metadata.variables + metadata.observed:
            self._add_variable(variable)
        self.estimate_count = len(metadata.observed)
        sources = [source for group in self._sources.values() for source in group]
        self.width, self.source_count = len(self.names), len(sources)
        self.integer_count = len(self._sources["integer"])
        self.number_count = self.integer_count + len(self._sources["real"])
        self.slots, self.columns, self.origins, self.lows, self.scales = (
            get_buffer(np.array([source[index] for source in sources], dtype))
            for index, dtype in enumerate("qqqdd")
        )
        self.hot_columns = get_buffer(np.array(self._hot_columns, np.int64))
        self.rows = get_buffer(np.zeros(self.width, np.float32))

    def _add_variable(self, variable: StateVariable) -> None:
        name, slot, domain = variable.name, variable.slot, variable.domain
        labels = dict(zip(domain.codes, domain.names, strict=True))
        if domain.kind == "boolean":
            self._add_one_hot(variable, {0: "false", 1: "true"})
        elif domain.kind == "name":
            self._add_one_hot(variable, labels | ({NONE: "none"} if domain.optional else {}))
        elif domain.kind == "names":
            for code, label in labels.items():
                self._add_number(f"{name}={label}", slot + code, Domain("integer", *domain.bounds))
        else:
            self._add_number(name, slot, domain)

    def _add_one_hot(self, variable: StateVariable, labels: dict[int, str]) -> None:
        offset = len(self._hot_columns) - min(labels)
        self._sources["one-hot"].append(_ObservedSlot(variable.slot, offset))
        self._hot_columns += [0] * (max(labels) - min(labels) + 1)
        for code, label in labels.items():
            self._hot_columns[offset + code] = len(self.names)
            self.names.append(f"{variable.name}={label}")
            self.bounds.append((0.0, 1.0))

    def _add_number(self, name: str, slot: int, domain: Domain) -> None:
        low, high, column = domain.low, domain.high, len(self.names)
        if low is None or high is None:
            source = _ObservedSlot(slot, column)
            bounds = -FLOAT32_MAX if low is None else low, FLOAT32_MAX if high is None else high
        else:
            # The origin is the value nearest to 0, so that no difference overflows.
            origin = int(min(max(0, low), high)) if domain.kind == "integer" else 0
            source = _ObservedSlot(slot, column, origin, low - origin, 1.0 / (high - low or 1.0))
            bounds = 0.0, 1.0
        self._sources[domain.kind].append(source)
        self.names.append(name)
        self.bounds.append(bounds)


def write_observation(state: State, encoder: ObservationEncoder, row: int) -> None:
    """Update the observed estimates, and write the observation to `row` of `encoder.rows`."""
    if encoder.estimate_count:
        run_command(state, COMMAND_READ_ESTIMATES, 0)
    encode_observation(state, encoder, row)


def encode_observation(state: State, encoder: ObservationEncoder, row: int) -> None:
    """Write the observation to `row` of `encoder.rows`. The estimates must be current."""
    offset = row * encoder.width
    if encoder.source_count > encoder.number_count:
        for column in range(encoder.width):
            encoder.rows[offset + column] = 0.0
    for i in range(encoder.integer_count):
        shifted = state.ints[encoder.slots[i]] - encoder.origins[i] - encoder.lows[i]
        encoder.rows[offset + encoder.columns[i]] = shifted * encoder.scales[i]
    for i in range(encoder.integer_count, encoder.number_count):
        scaled = (state.reals[encoder.slots[i]] - encoder.lows[i]) * encoder.scales[i]
        encoder.rows[offset + encoder.columns[i]] = min(max(scaled, -FLOAT32_MAX), FLOAT32_MAX)
    for i in range(encoder.number_count, encoder.source_count):
        code = state.ints[encoder.slots[i]]
        encoder.rows[offset + encoder.hot_columns[encoder.columns[i] + code]] = 1.0
