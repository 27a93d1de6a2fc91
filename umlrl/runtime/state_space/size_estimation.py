"""Estimate from random walks that a graph is too large, long before enumerating it would show it.

If f1 nodes were visited by exactly one of many independent walks, and f2 by exactly two, then at
least about f1**2 / (2 * f2) were visited by none, however uneven their probabilities (Chao, 1987).
The bound holds for any class of nodes that is fixed beforehand, and is tighter within a class of
similar probabilities.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..core.buffers import Int32Buffer
from ..core.state import State
from ..core.stepper import (
    COMMAND_EVALUATE_STATE,
    OUTCOME_FAILED,
    OUTCOME_PROBABILITY,
    OUTCOME_SLOTS,
    run_command,
)
from ..core.support.sampling import find_valid_action, sample_index, sample_unit_interval
from ..core.variables import NONE
from ..jit.engine import Engine
from ..jit.loops import call_compiled, generate_chunk_ranges, reserve_buffers
from ..storage.arrays import FloatArray
from .expansion import ExpansionCursor, enumerate_successors, load_outcome
from .graph import TransitionGraph
from .state_table import StateTable, insert_key, pack_key, unpack_state

WALK_LENGTH = 32
"""The node count of one walk."""
PILOT_NODE_COUNT = 1 << 15
"""The size of the sample that determines which values are frequent."""
CLASS_COUNT = 4


class NodeSample:
    """The nodes that random walks have visited, in `table`."""

    visit_counts: Int32Buffer
    """The number of walks that visited each node."""
    last_walks: Int32Buffer
    """The number of the last walk that visited each node."""
    walk_count: int

    def __init__(self, engine: Engine, graph: TransitionGraph) -> None:
        self.engine, self.graph, self.table = engine, graph, StateTable(graph.table.layout)
        self.walk_count = 0

    def extend(self, node_count: int) -> None:
        """Run walks until they have visited `node_count` nodes in total, including repeats."""
        self.table.grow(node_count)
        reserve_buffers(self, node_count, "visit_counts", "last_walks")
        structs = self.graph.table, self.table, self.graph, ExpansionCursor(False), self
        for start, stop in generate_chunk_ranges(node_count // WALK_LENGTH - self.walk_count):
            call_compiled(_run_random_walks, self.engine, *structs, stop - start)


def estimate_lower_bounds(
    engine: Engine, graph: TransitionGraph, sample_size: int
) -> Iterator[int]:
    """Yield node counts that a partly expanded `graph` almost surely exceeds once it is complete.

    The first comes from a sample of `sample_size` nodes, which doubles while it is far below that.
    """
    pilot, sample = NodeSample(engine, graph), NodeSample(engine, graph)
    pilot.extend(PILOT_NODE_COUNT)
    quantiles = np.arange(1, CLASS_COUNT) / CLASS_COUNT
    boundaries = np.quantile(_score_frequency(pilot.table, pilot.table), quantiles)
    while True:
        sample.extend(sample_size)
        visits = np.asarray(sample.visit_counts)[: sample.table.size]
        classes = np.searchsorted(boundaries, _score_frequency(sample.table, pilot.table))
        f1, f2 = (np.bincount(classes[visits == n], minlength=CLASS_COUNT) for n in (1, 2))
        # Two walks that meet may continue together, so repeats come in runs. Allow five deviations.
        max_f2 = f2 + 5 * np.sqrt(WALK_LENGTH * f2) + 15 * WALK_LENGTH
        yield (lower_bound := len(visits) + int((f1**2 / (2 * max_f2)).sum()))
        if lower_bound < 8 * sample_size:
            return
        sample_size *= 2


def _score_frequency(table: StateTable, pilot: StateTable) -> FloatArray:
    """Score each row of `table` by how frequent each of its values is in `pilot`."""
    scores = np.zeros(table.size)
    for field in table.layout.fields.values():
        counts = np.bincount(field.read(pilot.rows) & 63, minlength=64)
        scores += np.log1p(counts)[field.read(table.rows) & 63]
    return scores


def _run_random_walks(
    state: State,
    start_table: StateTable,
    table: StateTable,
    graph: TransitionGraph,
    cursor: ExpansionCursor,
    sample: NodeSample,
    walk_count: int,
) -> int:
    """Run walks of random valid actions, each from a random row of `start_table`."""
    for _ in range(walk_count):
        sample.walk_count += 1
        tag = unpack_state(state, start_table, sample_index(state, start_table.size))
        for _ in range(WALK_LENGTH):
            action = NONE
            if tag < 2:
                run_command(state, COMMAND_EVALUATE_STATE, 0)
                if not state.valid_action_count:
                    break
                action = find_valid_action(state, sample_index(state, state.valid_action_count))
            offset = _sample_outcome(state, enumerate_successors(state, graph, cursor, tag, action))
            load_outcome(state, offset)
            tag = cursor.tag | state.outcomes[offset + OUTCOME_FAILED]
            pack_key(state, table, tag, NONE)
            node = insert_key(table)
            sample.visit_counts[node] += sample.last_walks[node] != sample.walk_count
            sample.last_walks[node] = sample.walk_count
    return 0


def _sample_outcome(state: State, outcome_count: int) -> int:
    """Return the offset of an outcome that is sampled by the square root of its probability.

    The true probabilities would miss rare events, and uniform ones would make them all occur.
    """
    row_width, total_weight, selected_offset = OUTCOME_SLOTS + state.variable_slot_count, 0.0, 0
    for offset in range(0, outcome_count * row_width, row_width):
        weight = math.sqrt(state.real_outcomes[offset + OUTCOME_PROBABILITY])
        total_weight += weight
        if sample_unit_interval(state) * total_weight < weight:
            selected_offset = offset
    return selected_offset
