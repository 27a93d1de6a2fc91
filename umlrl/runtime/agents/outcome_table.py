"""Build alias tables of a small model's transitions, so that a whole step takes one draw."""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from ..core.buffers import Float64Buffer, Int32Buffer, get_buffer
from ..core.plant import Plant
from ..core.state import EPISODE_RUNNING, State
from ..core.support.sampling import sample_unit_interval
from ..core.variables import NONE
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.exploration import explore_state_space
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..state_space.state_table import StateTable
from ..storage.arrays import FloatArray, IntArray
from ..storage.errors import StateSpaceTooLargeError

MAX_NODES = 500_000
MAX_OUTCOMES = 1_000_000
"""With more, tabulating takes as long as a short training run, and sampling misses the cache."""

CELL_THRESHOLD, CELL_NODE, CELL_LABEL, CELL_ALIAS_NODE, CELL_ALIAS_LABEL, CELL_SIZE = range(6)
"""The offsets of a cell's fields, and their count. They are adjacent: sampling is memory-bound."""
THRESHOLD_SCALE = 2**30


class OutcomeTable:
    """Walker's alias method: a row has equally likely cells, each split between two outcomes.

    Choices that have the same outcomes share a row. The last row is the start distribution.
    """

    row_count: int
    """0 if the model is not tabulated."""
    row: Int32Buffer
    """The row of each choice."""
    first_cell: Int32Buffer
    cells: Int32Buffer
    """With probability CELL_THRESHOLD / THRESHOLD_SCALE a cell yields its own node and label, and
    else its alias. A negative node is `~termination`."""
    reward: Float64Buffer
    """The reward of each label."""
    scaled_probability: Float64Buffer
    """The probability of each cell's own outcome, times the number of cells in its row."""

    def __init__(self) -> None:
        self.row_count = 0
        reserve_buffers(self, 0, "row", "first_cell", "cells", "reward", "scaled_probability")

    def get_column(self, offset: int) -> IntArray:
        """Return the field at `offset` of each cell, except those of the start distribution."""
        return np.asarray(self.cells)[offset::CELL_SIZE][: self.first_cell[self.row_count - 1]]

    def is_deterministic(self) -> bool:
        """Return whether the model is tabulated and each choice has at most one outcome."""
        return self.row_count > 0 and bool((np.diff(self.first_cell)[:-1] <= 1).all())

    def build_rows(
        self, count: int, rows: IntArray, nodes: IntArray, weights: FloatArray, rewards: FloatArray
    ) -> None:
        """Build `count` rows from outcomes in any order, merging the equal outcomes of a row."""
        distinct_rewards, labels = np.unique(rewards, return_inverse=True)
        shape = count, nodes.max() + CHANCE_NODE + 1, len(distinct_rewards)
        keys = np.ravel_multi_index((rows, nodes + CHANCE_NODE, labels), shape)
        keys, cell_indices = np.unique(keys, return_inverse=True)
        rows, nodes, labels = np.unravel_index(keys, shape)
        offsets = np.searchsorted(rows, np.arange(count + 1))
        self.row_count, self.reward = count, get_buffer(distinct_rewards)
        self.first_cell = offsets.astype(np.int32).data
        probabilities = np.bincount(cell_indices, weights)
        self.scaled_probability = get_buffer(probabilities * np.diff(offsets)[rows])
        columns = np.full(len(keys), THRESHOLD_SCALE), *(nodes - CHANCE_NODE, labels) * 2
        self.cells = np.column_stack(columns).astype(np.int32).ravel().data
        call_compiled(assign_aliases, self)


@lru_cache(maxsize=1)
def tabulate_plant(plant: Plant) -> tuple[TransitionGraph, OutcomeTable]:
    """Return the states of `plant` and their outcomes. Both are empty if that is infeasible.

    Training changes neither, so the runs on one plant share them.
    """
    metadata, states, outcomes = plant.metadata, TransitionGraph(plant.metadata), OutcomeTable()
    has_reals = any(variable.domain.kind == "real" for variable in metadata.variables)
    # An enumerated graph does not count `steps_left` down, and only the stepper does.
    if metadata.enumeration_obstacle or has_reals or metadata.steps_left_slot != NONE:
        return states, outcomes
    with suppress(StateSpaceTooLargeError):
        graph = explore_state_space(plant, MAX_NODES)
        is_state = graph.is_state
        choices = np.flatnonzero(np.repeat(is_state, graph.choice_counts))
        distinct, choice_rows = _deduplicate_choices(graph, choices)
        rows, nodes, probabilities, rewards = expand_chance_nodes(graph, distinct)
        indices, status = np.cumsum(is_state) - 1, graph.get_column("termination")[nodes]
        targets = np.where(status == EPISODE_RUNNING, indices[nodes], ~status)
        starts = np.flatnonzero(weights := graph.get_column("start_weight"))
        outcomes.build_rows(
            len(distinct) + 1,
            np.append(rows, np.full(len(starts), len(distinct))),
            np.append(targets, indices[starts]),
            np.append(probabilities, weights[starts]),
            np.append(rewards, np.zeros(len(starts))),
        )
        outcomes.row = choice_rows.astype(np.int32).data
        states.table = StateTable(graph.table.layout, graph.table.rows[is_state])
        states.node_count, states.choice_count = states.table.size, len(choices)
        counts = np.append(0, graph.choice_counts[is_state])
        states.first_choice = np.cumsum(counts, dtype=np.int32).data
        states.action = graph.choice_actions[choices].data
    return states, outcomes


def _deduplicate_choices(graph: TransitionGraph, choices: IntArray) -> tuple[IntArray, IntArray]:
    """Return one of each group of equivalent `choices`, and the group index of each choice.

    Most actions are deterministic, and many lead to the same node before the tick.
    """
    first_edge = np.asarray(graph.first_edge)
    first, stop = first_edge[choices], first_edge[choices + 1]
    targets, labels = np.asarray(graph.target)[first], np.asarray(graph.label)[first]
    keys = np.where(stop - first == 1, targets.astype(np.int64) << 32 | labels, ~choices)
    _, indices, groups = np.unique(keys, return_index=True, return_inverse=True)
    return choices[indices], groups


def expand_chance_nodes(graph: TransitionGraph, choices: IntArray) -> list[np.ndarray]:
    """Enumerate the paths from `choices` through the chance nodes to the next state.

    Returns:
        Four arrays with an item for each path: the index of its choice in `choices`, its last
        node, its probability and its reward.

    Raises:
        StateSpaceTooLargeError: If there are more than MAX_OUTCOMES paths.
    """
    status, first_edge = graph.get_column("termination"), np.asarray(graph.first_edge)
    sources = np.arange(len(choices))
    weights, rewards = np.ones(len(choices)), np.zeros(len(choices))
    parts = [(sources[:0], sources[:0], weights[:0], rewards[:0])]
    while len(choices):
        counts = first_edge[choices + 1] - first_edge[choices]
        if counts.sum() + sum(len(part[0]) for part in parts) > MAX_OUTCOMES:
            raise StateSpaceTooLargeError
        paths = np.repeat(np.arange(len(choices)), counts)
        edges = np.arange(len(paths)) + (first_edge[choices] - np.cumsum(counts) + counts)[paths]
        nodes, labels = np.asarray(graph.target)[edges], np.asarray(graph.label)[edges]
        sources, weights = sources[paths], weights[paths] * np.asarray(graph.probability)[labels]
        rewards = rewards[paths] + graph.rewards[labels] + graph.get_column("state_reward")[nodes]
        is_done = status[nodes] != CHANCE_NODE
        parts.append((sources[is_done], nodes[is_done], weights[is_done], rewards[is_done]))
        sources, weights, rewards = sources[~is_done], weights[~is_done], rewards[~is_done]
        choices = graph.get_column("first_choice")[nodes[~is_done]]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def assign_aliases(outcomes: OutcomeTable) -> int:
    """Fill each cell whose scaled probability is below 1 from a donor whose is at least 1."""
    scaled, cells = outcomes.scaled_probability, outcomes.cells
    for row in range(outcomes.row_count):
        first, stop = outcomes.first_cell[row], outcomes.first_cell[row + 1]
        donor = first
        for cell in range(first, stop):
            receiver = cell
            # A donor that drops below 1 is filled now if the loop has passed it, and else later.
            while receiver <= cell and scaled[receiver] < 1.0:
                while donor < stop and scaled[donor] < 1.0:
                    donor += 1
                if donor == stop:
                    break
                target, source = CELL_SIZE * receiver, CELL_SIZE * donor
                cells[target + CELL_THRESHOLD] = int(scaled[receiver] * THRESHOLD_SCALE)
                cells[target + CELL_ALIAS_NODE] = cells[source + CELL_NODE]
                cells[target + CELL_ALIAS_LABEL] = cells[source + CELL_LABEL]
                scaled[donor] -= 1.0 - scaled[receiver]
                receiver = donor
    return 0


def sample_outcome(state: State, outcomes: OutcomeTable, row: int) -> int:
    """Sample an outcome of `row`. Set `state.reward`, and return the node or `~termination`."""
    first = outcomes.first_cell[row]
    # In this fixed-point number, the integer part selects the cell and the fraction the outcome.
    sample = int(sample_unit_interval(state) * 2.0**40) * (outcomes.first_cell[row + 1] - first)
    offset, fraction = CELL_SIZE * (first + (sample >> 40)), sample >> 10 & THRESHOLD_SCALE - 1
    offset += (CELL_ALIAS_NODE - CELL_NODE) * (fraction >= outcomes.cells[offset + CELL_THRESHOLD])
    state.reward = outcomes.reward[outcomes.cells[offset + CELL_LABEL]]
    return outcomes.cells[offset + CELL_NODE]
