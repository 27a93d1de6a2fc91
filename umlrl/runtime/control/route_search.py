"""Search for one route to a safe state, where the states are too many to enumerate.

The search is best first. It prefers few failing invariants, few steps and likely outcomes. It
eventually covers every outcome of every valid action and event, so an exhausted search proves that
there is no route.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..core.buffers import Int32Buffer
from ..core.metadata import MdpMetadata
from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, State
from ..core.stepper import (
    COMMAND_ENUMERATE_ACTION,
    COMMAND_ENUMERATE_STAGE,
    COMMAND_EVALUATE_STATE,
    COMMAND_EVALUATE_STEP,
    OUTCOME_FAILED,
    OUTCOME_PROBABILITY,
    OUTCOME_SLOTS,
    run_command,
)
from ..core.support.runtime_errors import ERROR_TOO_MANY_OUTCOMES
from ..core.variables import NONE
from ..jit.engine import create_engine
from ..jit.loops import (
    LOOP_DONE,
    LOOP_FULL,
    LOOP_PAUSED,
    call_compiled,
    generate_chunk_sizes,
    reserve_buffers,
)
from ..state_space.expansion import load_outcome
from ..state_space.state_table import StateTable, insert_key, pack_key, unpack_state
from ..storage.arrays import IntArray
from ..storage.errors import ModelError

STEP_COST = 4
FAILING_CHECK_COST = 40
"""The heuristic cost of making one more invariant hold."""

SEARCH_ROUNDS = ((400, 200_000), (12, 2_000_000))
"""For each round, the cost of an unlikely outcome and the node limit."""

PRIORITY_COUNT = 1 << 18


@dataclass(frozen=True)
class Route:
    """The variable slots of each state on a path, and the action to take there."""

    states: IntArray
    actions: IntArray
    is_degraded: bool = False
    """Whether it ends in the state of the greatest goal weight, because no safe one was found."""


class NoRouteError(Exception):
    """Every reachable state was searched, and none is safe."""


class SearchFrontier:
    """A bucket queue of entries, each a path to a node of a table. Entry 0 stands for none."""

    node: Int32Buffer
    parent: Int32Buffer
    action: Int32Buffer
    cost: Int32Buffer
    next_entry: Int32Buffer
    """The entry below this one in its bucket's stack."""
    entry_count: int
    capacity: int

    bucket_top: Int32Buffer
    min_priority: int
    best_entry: Int32Buffer
    """For each node, its cheapest entry, or NONE once it has been expanded."""
    unlikely_cost: int
    check_count: int
    stage_count: int
    safe_entry: int
    max_weight_entry: int
    """The first expanded entry that has the greatest goal weight."""
    max_weight: float

    def __init__(self, metadata: MdpMetadata, capacity: int, unlikely_cost: int) -> None:
        self.capacity, self.unlikely_cost = capacity, unlikely_cost
        self.check_count, self.stage_count = len(metadata.checks), metadata.stage_count
        reserve_buffers(self, capacity, "node", "parent", "action", "cost", "next_entry")
        reserve_buffers(self, capacity, "best_entry")
        reserve_buffers(self, PRIORITY_COUNT, "bucket_top")
        self.bucket_top[0] = self.best_entry[0] = 1
        self.entry_count, self.min_priority, self.safe_entry = 2, 0, 0
        self.max_weight_entry, self.max_weight = 0, -1.0


def find_route(plant: Plant, state: State) -> Route | None:
    """Return a route from `state` to a safe state, or None if the search is inconclusive.

    Raises:
        NoRouteError: No safe state is reachable.
    """
    metadata = plant.metadata
    for unlikely_cost, max_nodes in () if metadata.enumeration_obstacle else SEARCH_ROUNDS:
        capacity = min(max_nodes, 64 * max_nodes // max(metadata.variable_slot_count, 1))
        engine, table = create_engine(plant), StateTable.from_metadata(metadata)
        frontier = SearchFrontier(metadata, capacity, unlikely_cost)
        table.grow(capacity)
        pack_key(state, table, 0, NONE)
        insert_key(table)
        status, chunk_sizes = LOOP_PAUSED, generate_chunk_sizes()
        try:
            while status == LOOP_PAUSED:
                status = call_compiled(
                    search_best_first, engine, table, frontier, next(chunk_sizes)
                )
        except ModelError:
            if engine.struct["error_code"] == ERROR_TOO_MANY_OUTCOMES:
                return None
            raise
        if frontier.safe_entry:
            return _trace_route(table, frontier, frontier.safe_entry, state)
        if metadata.has_soft_goals and frontier.max_weight_entry:
            route = _trace_route(table, frontier, frontier.max_weight_entry, state)
            return replace(route, is_degraded=True)
        if status == LOOP_DONE:
            raise NoRouteError
    return None


def _trace_route(table: StateTable, frontier: SearchFrontier, entry: int, start: State) -> Route:
    nodes, actions = [], []
    while parent := frontier.parent[entry]:
        if frontier.action[entry] != NONE:
            nodes.append(frontier.node[parent])
            actions.append(frontier.action[entry])
        entry = parent
    start_slots = np.asarray(start.ints)[: start.variable_slot_count]
    states = table.layout.unpack_keys(table.rows[nodes[::-1]], start_slots)
    return Route(states, np.array(actions[::-1]))


def search_best_first(
    state: State, table: StateTable, frontier: SearchFrontier, expansion_count: int
) -> int:
    """Expand up to `expansion_count` entries, and return a loop status."""
    for _ in range(expansion_count):
        entry = pop_entry(frontier)
        if not entry:
            return LOOP_DONE
        tag = unpack_state(state, table, frontier.node[entry])
        if tag > 1:
            count = run_command(state, COMMAND_ENUMERATE_STAGE, frontier.stage_count - (tag >> 1))
            if not push_outcomes(state, table, frontier, entry, NONE, count, tag - 2):
                return LOOP_FULL
            continue
        state.has_failed = 0
        if run_command(state, COMMAND_EVALUATE_STEP, 0) == EPISODE_FAILURE:
            continue
        if state.is_safe:
            frontier.safe_entry = entry
            return LOOP_DONE
        if state.goal_weight > frontier.max_weight:
            frontier.max_weight_entry, frontier.max_weight = entry, state.goal_weight
        tag = 2 * frontier.stage_count
        # In reverse, so that `noAction` is popped first among entries of equal priority.
        for action in range(state.action_count - 1, -1, -1):
            if state.mask[action]:
                count = run_command(state, COMMAND_ENUMERATE_ACTION, action)
                if not push_outcomes(state, table, frontier, entry, action, count, tag):
                    return LOOP_FULL
                unpack_state(state, table, frontier.node[entry])
                run_command(state, COMMAND_EVALUATE_STATE, 0)
    return LOOP_PAUSED


def pop_entry(frontier: SearchFrontier) -> int:
    """Remove and return the best entry that no cheaper entry for its node has superseded."""
    while frontier.min_priority < PRIORITY_COUNT:
        entry = frontier.bucket_top[frontier.min_priority]
        if not entry:
            frontier.min_priority += 1
            continue
        frontier.bucket_top[frontier.min_priority] = frontier.next_entry[entry]
        if frontier.best_entry[frontier.node[entry]] == entry:
            frontier.best_entry[frontier.node[entry]] = NONE
            return entry
    return 0


def push_outcomes(
    state: State,
    table: StateTable,
    frontier: SearchFrontier,
    parent: int,
    action: int,
    outcome_count: int,
    tag: int,
) -> bool:
    """Add the enumerated outcomes that do not fail; return False if the frontier is full."""
    width, max_probability = OUTCOME_SLOTS + state.variable_slot_count, 1e-300
    if frontier.entry_count + outcome_count > frontier.capacity:
        return False
    for row in range(0, outcome_count * width, width):
        max_probability = max(max_probability, state.real_outcomes[row + OUTCOME_PROBABILITY])
    for row in range(0, outcome_count * width, width):
        if state.outcomes[row + OUTCOME_FAILED]:
            continue
        likelihood = state.real_outcomes[row + OUTCOME_PROBABILITY] / max_probability
        cost = frontier.cost[parent] + int(frontier.unlikely_cost * (1.0 - likelihood))
        cost += STEP_COST * (action != NONE)
        pack_key(state, table, tag, row + OUTCOME_SLOTS)
        node = insert_key(table)
        best_entry = frontier.best_entry[node]
        if best_entry == NONE or (best_entry and frontier.cost[best_entry] <= cost):
            continue
        load_outcome(state, row)
        run_command(state, COMMAND_EVALUATE_STATE, 0)
        priority = cost
        for check in range(frontier.check_count):
            priority += FAILING_CHECK_COST * (1 - state.invariant_results[check])
        priority, entry = min(priority, PRIORITY_COUNT - 1), frontier.entry_count
        frontier.node[entry], frontier.parent[entry] = node, parent
        frontier.action[entry], frontier.cost[entry] = action, cost
        frontier.next_entry[entry] = frontier.bucket_top[priority]
        frontier.bucket_top[priority] = frontier.best_entry[node] = entry
        frontier.min_priority = min(frontier.min_priority, priority)
        frontier.entry_count += 1
    return True
