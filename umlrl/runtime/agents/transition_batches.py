"""Enumerate or sample the transitions of choices, from which advice computes their support."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from ..core.buffers import Int64Buffer
from ..core.plant import Plant
from ..core.start_distribution import get_instance_row
from ..core.state import State
from ..core.stepper import COMMAND_ADVANCE, COMMAND_EVALUATE_STATE, run_command
from ..jit.engine import Engine
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.exploration import explore_state_space
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import StateTable, unpack_state
from ..storage.arrays import FloatArray, IntArray
from ..storage.errors import StateSpaceTooLargeError
from .outcome_table import MAX_NODES, expand_chance_nodes

SAMPLES_PER_CHOICE = 16
"""The number of sampled transitions of a choice whose outcomes are not tabulated."""


@dataclass(frozen=True)
class TransitionBatch:
    """The transitions of some choices. The last five arrays have an item for each transition."""

    choice_count: int
    is_complete: bool
    """Whether these are all the choices of the model."""
    states: IntArray
    """A row of variable slots for each state that `source_rows` or `target_rows` refers to."""
    choices: IntArray
    actions: IntArray
    probabilities: FloatArray
    source_rows: IntArray
    target_rows: IntArray


class AdviceSource(Hashable, Protocol):
    """What a trainer needs of advice; `umlrl.advice.Advice` implements it."""

    def compute_support(self, plant: Plant, transitions: TransitionBatch, /) -> FloatArray:
        """Return the support for each choice of `transitions`, from 0 to 1."""


@lru_cache(maxsize=1)
def compute_exact_support(advice: AdviceSource, plant: Plant) -> FloatArray | None:
    """Return the support for every choice of `plant`, or None if it has too many transitions."""
    graph = explore_state_space(plant, MAX_NODES)
    choices = np.flatnonzero(np.repeat(graph.is_state, graph.choice_counts))
    try:
        indices, targets, probabilities, _ = expand_chance_nodes(graph, choices)
    except StateSpaceTooLargeError:
        return None
    nodes, rows = np.unique([graph.choice_nodes[choices[indices]], targets], return_inverse=True)
    states = graph.table.layout.unpack_keys(
        graph.table.rows[nodes], get_instance_row(plant.metadata)
    )
    actions = graph.choice_actions[choices[indices]]
    columns = indices, actions, probabilities, *rows.reshape(2, -1)
    return advice.compute_support(plant, TransitionBatch(len(choices), True, states, *columns))


class TransitionSamples:
    """For each sampled transition, its choice, and the variable slots before and after it."""

    count: int
    choice: Int64Buffer
    slots: Int64Buffer


def estimate_support(
    advice: AdviceSource, plant: Plant, engine: Engine, graph: TransitionGraph, nodes: range
) -> FloatArray:
    """Return the support for the choices of `nodes`, from transitions that `engine` samples."""
    first, width = graph.first_choice[nodes.start], plant.metadata.variable_slot_count
    choice_count, samples = graph.first_choice[nodes.stop] - first, TransitionSamples()
    samples.count = 0
    reserve_buffers(samples, SAMPLES_PER_CHOICE * choice_count, "choice")
    reserve_buffers(samples, 2 * SAMPLES_PER_CHOICE * choice_count * width, "slots")
    call_compiled(sample_transitions, engine, graph.table, graph, samples, nodes.start, nodes.stop)
    if not samples.count * width:
        return np.full(choice_count, 0.5)
    states = np.asarray(samples.slots).reshape(-1, width)[: 2 * samples.count]
    choices = np.asarray(samples.choice)[: samples.count] - first
    actions = graph.choice_actions[first + choices]
    probabilities = 1 / np.bincount(choices)[choices]
    columns = choices, actions, probabilities, *np.arange(len(states)).reshape(-1, 2).T
    return advice.compute_support(plant, TransitionBatch(choice_count, False, states, *columns))


def sample_transitions(
    state: State,
    table: StateTable,
    graph: TransitionGraph,
    samples: TransitionSamples,
    first_node: int,
    stop_node: int,
) -> int:
    """Append transitions of each valid choice of the nodes in the given range to `samples`."""
    for node in range(first_node, stop_node):
        for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
            action = graph.action[choice]
            for _ in range(SAMPLES_PER_CHOICE * (action >= 0)):
                unpack_state(state, table, node)
                # A point that is sampled from a bin may have another mask.
                if table.is_binned:
                    run_command(state, COMMAND_EVALUATE_STATE, 0)
                if not table.is_binned or state.mask[action]:
                    copy_slots(state, samples, 2 * samples.count)
                    run_command(state, COMMAND_ADVANCE, action)
                    copy_slots(state, samples, 2 * samples.count + 1)
                    samples.choice[samples.count] = choice
                    samples.count += 1
    return 0


def copy_slots(state: State, samples: TransitionSamples, row: int) -> None:
    """Copy the variable slots of `state` to `row` of `samples.slots`."""
    for slot in range(state.variable_slot_count):
        samples.slots[row * state.variable_slot_count + slot] = state.ints[slot]
