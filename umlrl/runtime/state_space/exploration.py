"""Enumerate the reachable states and their transitions, breadth first and within limits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..core.plant import Plant
from ..core.start_distribution import StartDistribution, create_no_start_error, get_instance_row
from ..core.support.runtime_errors import ERROR_TOO_MANY_OUTCOMES
from ..core.variables import NONE
from ..jit.engine import create_engine
from ..jit.loops import LOOP_DONE, call_compiled, generate_chunk_sizes
from ..storage.arrays import IntArray
from ..storage.errors import TOO_LARGE_HINT, ModelError, StateSpaceTooLargeError, format_names
from ..storage.memory import exceeds_memory_limit
from ..storage.progress import ProgressCallback, ignore_progress
from .expansion import ExpansionCursor, add_initial_nodes, expand_nodes
from .graph import NODE_BYTES, TransitionGraph
from .size_estimation import estimate_lower_bounds
from .state_table import insert_key, pack_key

MAX_NODES = 50_000_000
MAX_SLOTS = 2_000_000_000
"""A node takes time in proportion to its slots, so wide states have a lower node limit."""

MIN_SAMPLED_NODES = 100_000
"""A graph's size is estimated when it reaches 1/32 of its limit, if that is at least this many."""

SOLVER_BYTES_PER_NODE = 130
"""The memory that solving needs in addition to the graph."""


def explore_state_space(
    plant: Plant,
    max_nodes: int = MAX_NODES,
    progress: ProgressCallback[int] = ignore_progress,
    includes_unreachable: bool = False,
    adds_wait_actions: bool = False,
) -> TransitionGraph:
    """Build the graph of all reachable states of `plant`.

    Args:
        plant: The plant to explore.
        max_nodes: The node limit. It also limits the slots to 64, and the edges to 32, times that.
        progress: Receives the number of nodes found so far.
        includes_unreachable: Whether to add every combination of values whose links are valid. The
            start weights are then meaningless.
        adds_wait_actions: Whether the plant can wait in every success state, as under a controller.

    Raises:
        StateSpaceTooLargeError: The graph exceeds a limit or the available memory.
        ModelError: The outcomes are not enumerable, there is no initial state, or the model has a
            runtime error.
    """
    metadata = plant.metadata
    if metadata.enumeration_obstacle:
        raise ModelError(
            f"The states of {metadata.name} cannot be enumerated: {metadata.enumeration_obstacle}. "
            "Use `train` and `evaluate`, which sample them."
        )
    cursor = ExpansionCursor(includes_unreachable, adds_wait_actions, metadata.task.idle)
    explorer = _StateSpaceExplorer(plant, max_nodes, progress, cursor)
    # Episodes start in the triggered states of the unmodified graph, from which this may differ.
    is_modified = plant.shield is not None or adds_wait_actions
    try:
        explorer.add_starts(StartDistribution.from_instance(metadata))
        if metadata.task.start == "random":
            explorer.add_starts(StartDistribution.from_random_values(metadata))
        elif metadata.task.start == "triggered" and is_modified:
            rows = enumerate_start_states(plant.with_shield(False), max_nodes)
            explorer.add_starts(StartDistribution.from_rows(rows))
        if includes_unreachable:
            explorer.add_starts(StartDistribution.from_combinations(metadata))
        graph = explorer.expand_all()
    except ModelError as error:
        if explorer.engine.struct["error_code"] == ERROR_TOO_MANY_OUTCOMES:
            raise _create_size_error(plant, str(error)) from None
        raise
    if includes_unreachable:
        return graph
    weights = graph.get_column("start_weight")
    if metadata.task.start == "triggered" and not is_modified:
        weights[:] = graph.is_state & (graph.get_column("is_safe") == 0)
    if not weights.any():
        raise create_no_start_error(metadata)
    weights /= weights.sum()
    return graph


class _StateSpaceExplorer:
    """Runs the expansion loops in chunks, grows the graph, and enforces its limits."""

    def __init__(
        self, plant: Plant, max_nodes: int, progress: ProgressCallback[int], cursor: ExpansionCursor
    ) -> None:
        self.plant, self.progress, self.cursor = plant, progress, cursor
        self.engine, self.graph = create_engine(plant), TransitionGraph(plant.metadata)
        max_slots = min(MAX_SLOTS, 64 * max_nodes)
        self.max_nodes = min(max_nodes, max_slots // max(plant.metadata.variable_slot_count, 1))
        self.max_edges = 32 * max_nodes

    def add_starts(self, distribution: StartDistribution) -> None:
        """Add the states of `distribution`, whose weights replace all earlier start weights."""
        graph = self.graph
        if distribution.combination_count > 4 * self.max_nodes:
            raise _create_size_error(self.plant, "there are too many combinations to start from")
        np.asarray(graph.start_weight)[: graph.table.size] = 0.0
        self.cursor.combination, self.cursor.combination_count = 0, distribution.combination_count
        if graph.table.size or self.plant.metadata.has_start_operations:
            self.engine.set_fields(**distribution.state_fields)
            for _ in self._run_loop(add_initial_nodes):
                pass
        else:  # For the instance alone, that loop need not be compiled.
            pack_key(self.engine.state, graph.table, 0, NONE)
            graph.start_weight[insert_key(graph.table)] = 1.0
        graph.initial_node_count = graph.table.size

    def expand_all(self) -> TransitionGraph:
        """Expand all nodes, unless an early estimate shows that there are too many."""
        threshold = self.max_nodes // 32
        key_count = 1 << self.graph.table.layout.bit_count
        needs_estimate = threshold >= MIN_SAMPLED_NODES and key_count > 32 * threshold
        for node_count in self._run_loop(expand_nodes):
            if needs_estimate and node_count >= threshold:
                needs_estimate = False
                for lower_bound in estimate_lower_bounds(self.engine, self.graph, threshold // 4):
                    self._check_limits(lower_bound)
        return self.graph

    def _run_loop(self, loop: Callable[..., int]) -> Iterator[int]:
        """Run `loop` until it is done, and yield the node count at each pause."""
        graph = self.graph
        for chunk_size in generate_chunk_sizes():
            status = call_compiled(loop, self.engine, graph.table, graph, self.cursor, chunk_size)
            self._check_limits(graph.table.size)
            if status == LOOP_DONE:
                return
            yield graph.table.size
            with translate_memory_error(self.plant):
                graph.grow(edge_count=self.cursor.required_edge_count)

    def _check_limits(self, node_count: int) -> None:
        graph = self.graph
        if node_count > self.max_nodes or graph.edge_count > self.max_edges:
            limits = f"{self.max_nodes:,} nodes and {self.max_edges:,} edges"
            raise _create_size_error(self.plant, f"the limit is {limits}")
        future_bytes = NODE_BYTES * max(node_count - graph.table.size, 0)
        byte_count = graph.byte_count + future_bytes + SOLVER_BYTES_PER_NODE * node_count
        if exceeds_memory_limit(byte_count):
            reason = f"they would fill more than {byte_count / 2**30:.1f} GiB"
            raise _create_size_error(self.plant, reason)
        self.progress(graph.table.size)


def needs_wait_actions(plant: Plant) -> bool:
    """Return whether a controller may wait in a safe state in which `noAction` is invalid."""
    task = plant.metadata.task
    may_lack_no_action = not task.idle or plant.shield is not None
    return task.until == "safe" and plant.metadata.stage_count > 0 and may_lack_no_action


def enumerate_start_states(plant: Plant, max_nodes: int) -> IntArray:
    """Return the variable slots of each state in which an episode can start."""
    graph = explore_state_space(plant, max_nodes)
    keys = graph.table.rows[graph.get_column("start_weight") > 0.0]
    return graph.table.layout.unpack_keys(keys, get_instance_row(plant.metadata))


@contextmanager
def translate_memory_error(plant: Plant) -> Iterator[None]:
    """Turn a MemoryError in the block into a StateSpaceTooLargeError that names alternatives."""
    try:
        yield
    except MemoryError:
        raise _create_size_error(plant, "there is no more memory for them") from None


def _create_size_error(plant: Plant, reason: str) -> StateSpaceTooLargeError:
    message = f"{plant.metadata.name} has too many states to enumerate: {reason}."
    unbounded_names = [
        variable.name
        for variable in plant.metadata.variables
        if variable.domain.kind in ("integer", "real")
        and None in (variable.domain.low, variable.domain.high)
    ]
    if unbounded_names:
        message += f" No @Range bounds {format_names(unbounded_names)}."
    hint = f"`train` stores only the states that it visits. {TOO_LARGE_HINT}"
    return StateSpaceTooLargeError(f"{message}\n{hint}")
