"""Compute the values of episodes that are truncated at the horizon, with few sweeps."""

import numpy as np

from ..core.state import EPISODE_RUNNING
from ..core.variables import NONE
from ..jit.loops import call_compiled
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.arrays import FloatArray, IntArray
from .backward_induction import run_backward_sweeps
from .sweeps import ValueFunction

PRECISION = 1e-7
"""The error allowed in a value, relative to the largest value, or to 1 if that is less."""

MAX_EDGES_PER_CALL = 50_000_000
"""Keeps each compiled call short enough for Ctrl-C."""


def compute_truncated_values(
    graph: TransitionGraph, discount: float, chosen: IntArray | None = None
) -> FloatArray:
    """Return each state's expected return within the horizon, optimally or with `chosen`.

    The changes in one sweep of backward induction bound those in all later sweeps (MacQueen, 1966).
    As soon as these bounds are tight, the remaining sweeps are summed as a geometric series.
    """
    function, remaining_count = ValueFunction(graph, discount), graph.metadata.task.horizon
    if chosen is not None:
        np.asarray(function.chosen)[:] = chosen
    values, status = np.asarray(function.value), graph.get_column("termination")
    has_choices = np.asarray(function.chosen) != NONE
    states = np.flatnonzero((status != CHANCE_NODE) & has_choices)
    can_end = not (np.isin(status, (EPISODE_RUNNING, CHANCE_NODE)) & has_choices).all()
    max_count = MAX_EDGES_PER_CALL // (graph.edge_count + 1)
    while True:
        done_count = graph.metadata.task.horizon - remaining_count
        count = min(done_count // 8, max_count, remaining_count - 1)
        call_compiled(run_backward_sweeps, graph, function, chosen is None, count)
        previous = values[states]
        call_compiled(run_backward_sweeps, graph, function, chosen is None, 1)
        remaining_count -= count + 1
        # The value after the end of an episode stays 0.
        changes = np.append(values[states] - previous, [0.0] * can_end)
        weight = float(remaining_count)
        if discount < 1:
            weight = discount * (1 - discount**remaining_count) / (1 - discount)
        low, high = weight * changes.min(), weight * changes.max()
        magnitude = float(np.abs(values[states]).max(initial=0))
        if high - low <= max(PRECISION * min(magnitude, 1.0), 1e-12 * max(-low, high)):
            values[states] += (low + high) / 2
            return values
