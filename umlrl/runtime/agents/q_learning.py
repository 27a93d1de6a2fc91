"""Run Q-learning (Watkins, 1989) over valid actions, and Dyna-Q (Sutton, 1990) on top of it."""

from ..core.state import EPISODE_FAILURE, State
from ..core.support.sampling import sample_unit_interval
from ..core.variables import NONE
from ..jit.loops import LOOP_DONE, LOOP_FULL, LOOP_PAUSED
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import StateTable
from .outcome_table import OutcomeTable
from .tabular_learner import TabularLearner, record_step, sample_choice, update_greedy_choice
from .transitions import load_node, needs_maintenance, sample_transition, start_episode


def run_q_learning(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    outcomes: OutcomeTable,
    learner: TabularLearner,
    stop: int,
) -> int:
    """Act and update the Q-table until `learner.steps` reaches `stop`."""
    while learner.steps < stop:
        if needs_maintenance(state, table, graph, outcomes, learner):
            return LOOP_FULL
        if learner.node == NONE:
            if learner.episodes == learner.max_episodes:
                return LOOP_DONE
            learner.node = start_episode(state, table, warm_table, graph, outcomes, learner)
            if learner.restart_rate and learner.greedy_choice[learner.node] != NONE:
                error = learner.value[learner.node] - learner.restart_value
                learner.restart_value += learner.restart_rate * error
            if not outcomes.row_count:
                continue
        node = learner.node
        if learner.greedy_choice[node] == NONE:
            # Only a start can have no valid action: any other such state has ended its episode.
            state.reward = 0.0
            record_step(state, learner, ~EPISODE_FAILURE)
            continue
        choice = select_epsilon_greedy(state, graph, learner, node)
        target = sample_transition(state, table, warm_table, graph, outcomes, learner, choice)
        update_q_value(graph, learner, node, choice, state.reward, target)
        record_step(state, learner, target)
        if not learner.is_masked:
            learner.invalid_steps += graph.action[choice] < 0
        if learner.planning_steps:
            run_planning(state, table, warm_table, graph, outcomes, learner)
    return LOOP_PAUSED


def select_epsilon_greedy(
    state: State, graph: TransitionGraph, learner: TabularLearner, node: int
) -> int:
    """Count a visit to `node`, and return a random choice or the greedy one.

    The probability of a random choice is epsilon / sqrt(1 + epsilon_decay_rate * visits / choices).
    """
    visits = learner.visit_counts[node]
    learner.visit_counts[node] = visits + 1
    if visits == 0:
        learner.visited_nodes[learner.visited_count] = node
        learner.visited_count += 1
    first, count = graph.first_choice[node], graph.first_choice[node + 1] - graph.first_choice[node]
    sample, epsilon = sample_unit_interval(state), learner.epsilon
    if sample * sample * (count + learner.epsilon_decay_rate * visits) < epsilon * epsilon * count:
        if node < learner.shaped_node_count:
            return sample_choice(state, graph, learner, node)
        return first + int(sample_unit_interval(state) * count)
    return learner.greedy_choice[node]


def update_q_value(
    graph: TransitionGraph,
    learner: TabularLearner,
    node: int,
    choice: int,
    reward: float,
    target: int,
) -> None:
    """Apply the temporal-difference update for a step from `node` to the node `target`.

    A self-loop bootstraps from its own Q-value (Bellemare and others, 2016). The optimal values
    stay the same, and estimation error cannot make waiting forever the greedy action.
    """
    # An episode that is truncated at the horizon has not terminated, so it bootstraps too.
    future = learner.restart_value if target < 0 else learner.value[target]
    future = learner.q[choice] if target == node else future
    decay_steps = learner.alpha_decay_steps
    alpha = learner.alpha or decay_steps / (decay_steps + learner.update_counts[choice])
    learner.q[choice] += alpha * (reward + learner.gamma * future - learner.q[choice])
    learner.update_counts[choice] += 1
    update_greedy_choice(graph, learner, node)


def run_planning(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    outcomes: OutcomeTable,
    learner: TabularLearner,
) -> None:
    """Learn from `planning_steps` steps of simulated rollouts that start in visited states."""
    for slot in range(state.variable_slot_count):
        learner.saved_slots[slot] = state.ints[slot]
    node = NONE
    for _ in range(learner.planning_steps):
        if node < 0:
            node = learner.visited_nodes[int(sample_unit_interval(state) * learner.visited_count)]
            if not outcomes.row_count:
                node = load_node(state, table, warm_table, graph, learner, node)
        target = NONE
        if learner.greedy_choice[node] != NONE:
            choice = select_epsilon_greedy(state, graph, learner, node)
            target = sample_transition(state, table, warm_table, graph, outcomes, learner, choice)
            update_q_value(graph, learner, node, choice, state.reward, target)
        node = target
    for slot in range(state.variable_slot_count):
        state.ints[slot] = learner.saved_slots[slot]


def clip_optimistic_values(graph: TransitionGraph, learner: TabularLearner) -> int:
    """Clip all Q-values to the value of the first start, or of the best well-sampled choice.

    Rarely tried choices remain attractive, but need far fewer updates to reach their true values.
    """
    limit = learner.value[learner.visited_nodes[0]]
    for choice in range(graph.choice_count):
        if learner.update_counts[choice] > learner.effective_horizon:
            limit = max(limit, learner.q[choice])
    for node in range(graph.node_count):
        for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
            learner.q[choice] = min(learner.q[choice], limit)
        if learner.greedy_choice[node] != NONE:
            update_greedy_choice(graph, learner, node)
    learner.next_clip_step += learner.next_clip_step // 4
    return 0
