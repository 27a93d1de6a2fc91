"""Sample the transitions on which a tabular agent learns, between the nodes of its graph.

A small model is tabulated, and its steps are sampled from an `OutcomeTable` with the same
probabilities and rewards. Any other model runs on its kernel, and the graph gains a node for each
visited state, which caches its mask, state reward and termination status. An agent without a mask
also runs on the kernel, and has a choice `~action` for each invalid action.

In these functions `table` has the graph's states, and `warm_table` those of an earlier policy.
"""

from ..core.state import State
from ..core.stepper import (
    COMMAND_ADVANCE,
    COMMAND_EVALUATE_STATE,
    COMMAND_EVALUATE_STEP,
    COMMAND_RESET,
    run_command,
)
from ..core.variables import NONE
from ..state_space.graph import TransitionGraph, add_valid_choices, evaluate_node, finish_node
from ..state_space.state_table import StateTable, insert_key, pack_state, unpack_state
from .outcome_table import CELL_LABEL, CELL_NODE, CELL_SIZE, OutcomeTable, sample_outcome
from .tabular_learner import TabularLearner, initialize_node, update_greedy_choice


def start_episode(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    outcomes: OutcomeTable,
    learner: TabularLearner,
) -> int:
    """Start an episode, and return its first node."""
    if outcomes.row_count:
        if learner.start_node != NONE:
            return learner.start_node
        return sample_outcome(state, outcomes, outcomes.row_count - 1)
    run_command(state, COMMAND_RESET, 1 - table.is_binned)  # Only a binned key needs the mask.
    return _visit_state(state, table, warm_table, graph, learner)


def sample_transition(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    outcomes: OutcomeTable,
    learner: TabularLearner,
    choice: int,
) -> int:
    """Take `choice` and set `state.reward`. Return the next node, or `~status` at a termination."""
    if outcomes.row_count:
        return sample_outcome(state, outcomes, outcomes.row[choice])
    return _simulate_transition(state, table, warm_table, graph, learner, graph.action[choice])


def _simulate_transition(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    learner: TabularLearner,
    action: int,
) -> int:
    run_command(state, COMMAND_ADVANCE, action)
    if state.has_failed or table.is_binned:  # The node's cached evaluation does not apply.
        status = run_command(state, COMMAND_EVALUATE_STEP, 0)
        return ~status if status else _visit_state(state, table, warm_table, graph, learner)
    node = _visit_state(state, table, warm_table, graph, learner)
    state.reward += graph.state_reward[node]
    return ~int(graph.termination[node]) if graph.termination[node] else node


def _visit_state(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    learner: TabularLearner,
) -> int:
    """Return the node of `state`, which is created on the first visit."""
    pack_state(state, table)
    node = insert_key(table)
    if node == graph.node_count:
        evaluate_node(state, graph, 0)
        add_valid_choices(state, graph)
        if not learner.is_masked:
            for action in range(state.action_count):
                graph.action[graph.choice_count] = ~action
                graph.choice_count += not state.mask[action]
        finish_node(graph)
        initialize_node(state, warm_table, graph, learner, node)
    return node


def load_node(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    learner: TabularLearner,
    node: int,
) -> int:
    """Set `state` to that of `node`, and return the node that it is then in."""
    unpack_state(state, table, node)
    if not table.is_binned:
        return node
    # A point that is sampled in a bin may have another mask, and so another node.
    run_command(state, COMMAND_EVALUATE_STATE, 0)
    return _visit_state(state, table, warm_table, graph, learner)


def initialize_all_nodes(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    outcomes: OutcomeTable,
    learner: TabularLearner,
) -> int:
    """Set the initial Q-values of all nodes of a tabulated model."""
    for node in range(graph.node_count):
        unpack_state(state, table, node)
        initialize_node(state, warm_table, graph, learner, node)
        if learner.is_optimistic:
            _initialize_self_loops(graph, outcomes, learner, node)
    return 0


def _initialize_self_loops(
    graph: TransitionGraph, outcomes: OutcomeTable, learner: TabularLearner, node: int
) -> None:
    """Bound the choices that never leave `node`, whose optimism barely decays with gamma near 1."""
    for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
        row, is_self_loop, max_reward = outcomes.row[choice], True, -1e300
        for cell in range(outcomes.first_cell[row], outcomes.first_cell[row + 1]):
            is_self_loop &= outcomes.cells[CELL_SIZE * cell + CELL_NODE] == node
            label = outcomes.cells[CELL_SIZE * cell + CELL_LABEL]
            max_reward = max(max_reward, outcomes.reward[label])
        if is_self_loop:
            learner.q[choice] = max_reward / (1.0 - learner.gamma)
            update_greedy_choice(graph, learner, node)


def needs_maintenance(
    state: State,
    table: StateTable,
    graph: TransitionGraph,
    outcomes: OutcomeTable,
    learner: TabularLearner,
) -> bool:
    """Return whether the next step might overflow a buffer, or new nodes are due for advice."""
    if outcomes.row_count:
        return False
    node_count = get_max_nodes_per_step(learner)
    lacks_choices = graph.choice_count + node_count * state.action_count >= graph.choice_capacity
    is_full = lacks_choices or table.size + node_count > table.capacity
    return is_full or graph.node_count >= learner.next_shaping_node_count


def get_max_nodes_per_step(learner: TabularLearner) -> int:
    """Return how many nodes one step can add, including its planning steps."""
    return 2 * learner.planning_steps + 2
