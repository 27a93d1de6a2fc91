"""Provide the compiled loops that add a graph's initial nodes and expand its nodes in order."""

from ..core.state import EPISODE_SUCCESS, State
from ..core.stepper import (
    COMMAND_CHECK_LINKS,
    COMMAND_ENUMERATE_ACTION,
    COMMAND_ENUMERATE_STAGE,
    COMMAND_ENUMERATE_START,
    COMMAND_EVALUATE_STATE,
    OUTCOME_FAILED,
    OUTCOME_PROBABILITY,
    OUTCOME_REWARD,
    OUTCOME_SLOTS,
    run_command,
)
from ..core.support.start_sampling import select_start_combination
from ..core.variables import NONE
from ..jit.loops import LOOP_DONE, LOOP_FULL, LOOP_PAUSED
from .graph import (
    CHANCE_NODE,
    TransitionGraph,
    add_valid_choices,
    evaluate_node,
    finish_node,
    intern_label,
)
from .state_table import StateTable, insert_key, pack_key, unpack_state


class ExpansionCursor:
    """The options and the progress of an exploration."""

    keeps_safe_starts: int
    """Whether initial nodes include the safe states that a reset would reject."""
    adds_wait_actions: int
    """Whether a success state that lacks `noAction` gets the waiting action `action_count`."""
    has_no_action: int
    """Whether action 0 is `noAction`."""

    combination: int
    combination_count: int
    required_edge_count: int
    """The free edge capacity that the current node needs."""
    tag: int
    """The tag of the outcomes that were enumerated last."""
    accumulated_reward: float
    """The reward of the deterministic stages that preceded those outcomes."""

    def __init__(
        self, keeps_safe_starts: bool, adds_wait_actions: bool = False, has_no_action: bool = True
    ) -> None:
        self.keeps_safe_starts, self.adds_wait_actions = keeps_safe_starts, adds_wait_actions
        self.has_no_action, self.accumulated_reward = has_no_action, 0.0
        self.combination = self.combination_count = self.required_edge_count = self.tag = 0


def add_initial_nodes(
    state: State, table: StateTable, graph: TransitionGraph, cursor: ExpansionCursor, count: int
) -> int:
    """Add the weighted states of the next `count` combinations of `state.start_table`."""
    row_width = OUTCOME_SLOTS + state.variable_slot_count
    skips_safe = state.filters_starts != 0 and cursor.keeps_safe_starts == 0
    for _ in range(count):
        if cursor.combination == cursor.combination_count:
            return LOOP_DONE
        select_start_combination(state, cursor.combination)
        if state.filters_starts and not run_command(state, COMMAND_CHECK_LINKS, 0):
            outcome_count = 0
        elif state.runs_start_operations:
            outcome_count = run_command(state, COMMAND_ENUMERATE_START, 0)
        else:
            outcome_count = _write_identity_outcome(state)
        # Only the second pass adds weights, since the first is repeated if the table fills up.
        for weight_factor in range(2):
            for offset in range(0, outcome_count * row_width, row_width):
                load_outcome(state, offset)
                if skips_safe:
                    run_command(state, COMMAND_EVALUATE_STATE, 0)
                if not (skips_safe and state.is_safe):
                    pack_key(state, table, 0, NONE)
                    node = insert_key(table)
                    if node == NONE:
                        return LOOP_FULL
                    probability = state.real_outcomes[offset + OUTCOME_PROBABILITY]
                    graph.start_weight[node] += weight_factor * probability
        cursor.combination += 1
    return LOOP_PAUSED


def expand_nodes(
    state: State, table: StateTable, graph: TransitionGraph, cursor: ExpansionCursor, count: int
) -> int:
    """Expand the next `count` rows of `table`, which inserts their successors into it."""
    for _ in range(count):
        if graph.node_count == table.size:
            return LOOP_DONE
        choice_count, edge_count = graph.choice_count, graph.edge_count
        if choice_count + state.action_count >= graph.choice_capacity:
            return LOOP_FULL
        if not _expand_node(state, table, graph, cursor):
            cursor.required_edge_count += graph.edge_count - edge_count
            graph.choice_count, graph.edge_count = choice_count, edge_count
            return LOOP_FULL
        finish_node(graph)
    return LOOP_PAUSED


def _expand_node(
    state: State, table: StateTable, graph: TransitionGraph, cursor: ExpansionCursor
) -> bool:
    """Add the choices and edges of the next node. Return False if a buffer is full."""
    tag, first_choice = unpack_state(state, table, graph.node_count), graph.choice_count
    if tag > 1:
        graph.termination[graph.node_count] = CHANCE_NODE
        graph.choice_count += 1
    else:
        evaluate_node(state, graph, tag)
        if tag:
            # The episode has failed, but the state in which it ends is reachable.
            pack_key(state, table, 0, NONE)
            return insert_key(table) != NONE
        add_valid_choices(state, graph)
        is_success = graph.termination[graph.node_count] == EPISODE_SUCCESS
        if cursor.adds_wait_actions and is_success and not (cursor.has_no_action and state.mask[0]):
            graph.action[graph.choice_count] = state.action_count
            graph.choice_count += 1
    for choice in range(first_choice, graph.choice_count):
        outcome_count = enumerate_successors(state, graph, cursor, tag, graph.action[choice])
        if not _add_edges(state, table, graph, cursor, outcome_count):
            return False
        graph.first_edge[choice + 1] = graph.edge_count
    return True


def enumerate_successors(
    state: State, graph: TransitionGraph, cursor: ExpansionCursor, tag: int, action: int
) -> int:
    """Enumerate the outcomes of a state's `action`, or of a chance node, and return their count.

    A chance node runs its stages up to the first one that has several outcomes.
    """
    cursor.accumulated_reward = 0.0
    if tag < 2:
        cursor.tag = 2 * graph.stage_count
        if action < state.action_count:
            return run_command(state, COMMAND_ENUMERATE_ACTION, action)
        return _write_identity_outcome(state)
    while True:
        outcome_count = run_command(state, COMMAND_ENUMERATE_STAGE, graph.stage_count - (tag >> 1))
        cursor.tag = tag = tag - 2
        if outcome_count > 1 or tag < 2:
            return outcome_count
        load_outcome(state, 0)
        cursor.accumulated_reward += state.real_outcomes[OUTCOME_REWARD]
        tag |= state.outcomes[OUTCOME_FAILED]


def _add_edges(
    state: State, table: StateTable, graph: TransitionGraph, cursor: ExpansionCursor, count: int
) -> bool:
    """Add an edge for each of the `count` enumerated outcomes. Return False if a buffer is full."""
    cursor.required_edge_count = count
    if graph.edge_count + count > graph.edge_capacity:
        return False
    if graph.label_count + count > graph.label_capacity:
        return False
    graph.max_out_degree = max(graph.max_out_degree, count)
    for outcome in range(count):
        offset = outcome * (OUTCOME_SLOTS + state.variable_slot_count)
        tag = cursor.tag | state.outcomes[offset + OUTCOME_FAILED]
        pack_key(state, table, tag, offset + OUTCOME_SLOTS)
        target = insert_key(table)
        if target == NONE:
            return False
        probability = state.real_outcomes[offset + OUTCOME_PROBABILITY]
        reward = cursor.accumulated_reward + state.real_outcomes[offset + OUTCOME_REWARD]
        graph.target[graph.edge_count + outcome] = target
        graph.label[graph.edge_count + outcome] = intern_label(graph, probability, reward)
    graph.edge_count += count
    return True


def _write_identity_outcome(state: State) -> int:
    """Write the unchanged state as the only outcome, and return the count, 1."""
    state.real_outcomes[OUTCOME_PROBABILITY], state.real_outcomes[OUTCOME_REWARD] = 1.0, 0.0
    state.outcomes[OUTCOME_FAILED] = 0
    for slot in range(state.variable_slot_count):
        state.outcomes[OUTCOME_SLOTS + slot] = state.ints[slot]
    return 1


def load_outcome(state: State, offset: int) -> None:
    """Set the variables from the row at `offset` in `state.outcomes`."""
    for slot in range(state.variable_slot_count):
        state.ints[slot] = state.outcomes[offset + OUTCOME_SLOTS + slot]
