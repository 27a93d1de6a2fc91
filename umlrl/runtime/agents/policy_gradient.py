"""Run REINFORCE (Williams, 1992) with no baseline, over a softmax of each state's preferences.

In the learner, `q` holds the preferences, `probability` their softmax and `value` the mean return.
"""

import math

from ..core.state import EPISODE_FAILURE, State
from ..core.variables import NONE
from ..jit.loops import LOOP_DONE, LOOP_FULL, LOOP_PAUSED
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import StateTable
from .outcome_table import OutcomeTable
from .tabular_learner import TabularLearner, record_step, sample_choice
from .transitions import needs_maintenance, sample_transition, start_episode


def run_reinforce(
    state: State,
    table: StateTable,
    warm_table: StateTable,
    graph: TransitionGraph,
    outcomes: OutcomeTable,
    learner: TabularLearner,
    stop: int,
) -> int:
    """Act until `learner.steps` reaches `stop`, and update at the end of each episode."""
    while learner.steps < stop:
        if needs_maintenance(state, table, graph, outcomes, learner):
            return LOOP_FULL
        node, step = learner.node, learner.episode_step
        if node == NONE:
            if learner.episodes == learner.max_episodes:
                return LOOP_DONE
            learner.node = start_episode(state, table, warm_table, graph, outcomes, learner)
        elif learner.greedy_choice[node] == NONE:
            state.reward = 0.0
            record_step(state, learner, ~EPISODE_FAILURE)
        else:
            if not learner.visit_counts[node]:
                update_softmax(graph, learner, node)
            choice = sample_choice(state, graph, learner, node)
            target = sample_transition(state, table, warm_table, graph, outcomes, learner, choice)
            record_step(state, learner, target)
            learner.invalid_steps += graph.action[choice] < 0
            learner.trajectory[2 * step], learner.trajectory[2 * step + 1] = node, choice
            learner.returns[step] = state.reward
            if learner.node == NONE:
                update_preferences(graph, learner, step + 1)
    return LOOP_PAUSED


def update_preferences(graph: TransitionGraph, learner: TabularLearner, length: int) -> None:
    """Apply the gradient of each of an episode's `length` steps in order, to the latest softmax."""
    for step in range(length - 2, -1, -1):
        learner.returns[step] += learner.gamma * learner.returns[step + 1]
    for step in range(length):
        node, taken = learner.trajectory[2 * step], learner.trajectory[2 * step + 1]
        step_return = learner.returns[step]
        learner.visit_counts[node] += 1
        # Later returns have more weight, since they come from a better policy.
        error = step_return - learner.value[node]
        learner.value[node] += error * 5.0 / (4 + learner.visit_counts[node])
        if step_return != 0.0:
            for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
                gradient = (choice == taken) - learner.probability[choice]
                learner.q[choice] += learner.alpha * step_return * gradient
                learner.update_counts[choice] += 1
            update_softmax(graph, learner, node)


def update_softmax(graph: TransitionGraph, learner: TabularLearner, node: int) -> None:
    """Compute the probabilities of the choices of `node` from their preferences."""
    first, stop = graph.first_choice[node], graph.first_choice[node + 1]
    highest, total = learner.q[first], 0.0
    for choice in range(first + 1, stop):
        highest = max(highest, learner.q[choice])
    for choice in range(first, stop):
        learner.probability[choice] = math.exp(learner.q[choice] - highest)
        total += learner.probability[choice]
    for choice in range(first, stop):
        learner.probability[choice] /= total
