"""Run the compiled sweeps of modified policy iteration, in place (Gauss-Seidel)."""

import math

import numpy as np

from ..core.buffers import Float64Buffer, Int32Buffer
from ..core.state import EPISODE_RUNNING
from ..core.variables import NONE
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.arrays import FloatArray


class ValueFunction:
    """A policy on a graph, the values of the nodes under it, and its sparse transition matrix."""

    node_count: int
    discount: float
    order: Int32Buffer
    """Later stages precede earlier ones, so that one sweep propagates a value through a tick."""
    chosen: Int32Buffer
    """The policy's choice at each node, or NONE, which has the value 0."""
    value: Float64Buffer
    """The expected return on leaving each node."""
    arrival_value: Float64Buffer
    """The expected return on reaching each node: its state reward plus its discounted `value`."""
    residual: float
    """The largest change in the last sweep."""
    margin: float
    """The smallest significant difference: between two choices, or between two sweeps."""

    # For each node in `order`: arrival_value = constant + sum(coefficient * arrival_value[column]).
    constant: Float64Buffer
    entry_counts: Int32Buffer
    column: Int32Buffer
    coefficient: Float64Buffer
    fixed_row_count: int
    fixed_entry_count: int
    """Chance nodes come first and have one choice each, so their rows are built only once."""

    def __init__(self, graph: TransitionGraph, discount: float) -> None:
        self.node_count, self.discount = graph.node_count, discount
        self.residual = self.margin = 0.0
        self.fixed_row_count = self.fixed_entry_count = 0
        self.order = graph.sweep_order.data
        self.chosen = np.where(graph.choice_counts > 0, graph.get_column("first_choice"), NONE).data
        reserve_buffers(self, self.node_count, "value", "arrival_value", "constant", "entry_counts")
        max_entries = min(graph.edge_count, graph.max_out_degree * graph.node_count)
        reserve_buffers(self, max_entries, "column", "coefficient")

    def load_values(self, graph: TransitionGraph, node_values: FloatArray) -> None:
        """Set `arrival_value` from `node_values`, the expected return on leaving each node."""
        status = graph.get_column("termination")
        factors = np.select(
            [status == CHANCE_NODE, status == EPISODE_RUNNING], [1.0, self.discount]
        )
        np.asarray(self.arrival_value)[:] = graph.get_column("state_reward") + factors * node_values


class QValueBuffer:
    """The output of `compute_choice_values`."""

    q_values: Float64Buffer

    def __init__(self, graph: TransitionGraph) -> None:
        reserve_buffers(self, graph.choice_count, "q_values")


def evaluate_all_choices(graph: TransitionGraph, values: ValueFunction) -> FloatArray:
    """Return the Q-value of each choice of `graph` under `values`."""
    call_compiled(compute_choice_values, graph, values, result := QValueBuffer(graph))
    return np.asarray(result.q_values)


def compute_choice_values(
    graph: TransitionGraph, values: ValueFunction, result: QValueBuffer
) -> int:
    """Write the Q-value of each choice to `result`."""
    for choice in range(graph.choice_count):
        result.q_values[choice] = compute_backup(graph, values, choice)
    return 0


def get_discount(graph: TransitionGraph, values: ValueFunction, node: int) -> float:
    """Return the factor by which the value of `node` counts for a transition into it."""
    status = graph.termination[node]
    return 1.0 if status == CHANCE_NODE else values.discount if status == EPISODE_RUNNING else 0.0


def compute_backup(graph: TransitionGraph, values: ValueFunction, choice: int) -> float:
    """Return the Bellman backup of `choice`."""
    total = 0.0
    for edge in range(graph.first_edge[choice], graph.first_edge[choice + 1]):
        label, future = graph.label[edge], values.arrival_value[graph.target[edge]]
        total += graph.probability[label] * (graph.reward[label] + future)
    return total


def improve_choices(graph: TransitionGraph, values: ValueFunction) -> int:
    """Update each node's value, and switch to the greedy choice if it gains more than `margin`.

    Returns:
        The number of nodes whose choice changed.
    """
    residual, changed_count = 0.0, 0
    for row in range(values.node_count):
        node = values.order[row]
        current = greedy = values.chosen[node]
        node_value, max_value = 0.0, 0.0 if current == NONE else -math.inf
        for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
            value = compute_backup(graph, values, choice)
            node_value = value if choice == current else node_value
            greedy = choice if value > max_value else greedy
            max_value = max(max_value, value)
        if max_value > node_value + values.margin:
            values.chosen[node] = greedy
            node_value = max_value
            changed_count += 1
        arrival_value = graph.state_reward[node] + get_discount(graph, values, node) * node_value
        residual = max(residual, abs(arrival_value - values.arrival_value[node]))
        values.value[node], values.arrival_value[node] = node_value, arrival_value
    values.residual = residual
    return changed_count


def build_policy_matrix(graph: TransitionGraph, values: ValueFunction) -> int:
    """Copy the edges of the chosen choices into the matrix, which is far smaller than the graph."""
    entry = values.fixed_entry_count
    for row in range(values.fixed_row_count, values.node_count):
        node, first_entry = values.order[row], entry
        choice, discount = values.chosen[node], get_discount(graph, values, node)
        constant, loop_weight = graph.state_reward[node], 0.0
        if choice != NONE and discount > 0.0:
            for edge in range(graph.first_edge[choice], graph.first_edge[choice + 1]):
                weight = discount * graph.probability[graph.label[edge]]
                constant += weight * graph.reward[graph.label[edge]]
                # A self-loop is summed in closed form, as a geometric series.
                if graph.target[edge] == node and loop_weight + weight < 1.0 - 1e-9:
                    loop_weight += weight
                else:
                    values.column[entry], values.coefficient[entry] = graph.target[edge], weight
                    entry += 1
        for index in range(first_entry, entry):
            values.coefficient[index] /= 1.0 - loop_weight
        values.constant[row] = constant / (1.0 - loop_weight)
        values.entry_counts[row] = entry - first_entry
        if graph.termination[node] == CHANCE_NODE:
            values.fixed_row_count, values.fixed_entry_count = row + 1, entry
    return 0


def run_sweeps(values: ValueFunction, max_count: int) -> int:
    """Sweep up to `max_count` times. Return 1 as soon as the residual is within `margin`."""
    for _ in range(max_count):
        run_sweep(values)
        if values.residual <= values.margin:
            return 1
    return 0


def run_sweep(values: ValueFunction) -> None:
    """Apply the policy matrix once, and record the residual."""
    entry, residual = 0, 0.0
    for row in range(values.node_count):
        value, stop = values.constant[row], entry + values.entry_counts[row]
        while entry < stop:
            value += values.coefficient[entry] * values.arrival_value[values.column[entry]]
            entry += 1
        residual = max(residual, abs(value - values.arrival_value[values.order[row]]))
        values.arrival_value[values.order[row]] = value
    values.residual = residual
