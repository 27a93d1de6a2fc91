"""Hold the state that all tabular agents share: a value for each choice, and counters."""

from ..core.buffers import Float64Buffer, Int32Buffer, Int64Buffer
from ..core.state import EPISODE_FAILURE, EPISODE_SUCCESS, State
from ..core.support.sampling import sample_unit_interval
from ..core.variables import INT64_MAX, NONE
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import StateTable, find_row, pack_state


class TabularLearner:
    """A Q-table, its hyperparameters, and the progress of its training."""

    gamma: float
    alpha: float
    """A constant learning rate, or 0 for k / (k + updates) with k = `alpha_decay_steps`."""
    alpha_decay_steps: float
    """`effective_horizon` while the values drift, and less once only sampling noise remains."""
    effective_horizon: float
    """1 / (1 - gamma), or the task's horizon if episodes terminate and that is less."""
    epsilon: float
    epsilon_decay_rate: float
    """How fast epsilon decays with the visits to a state, per valid action."""
    initial_value: float
    """The Q-value of an untried action."""
    restart_value: float
    """The value after an episode terminates: 0, or under "average" that of the next start."""
    restart_rate: float
    is_optimistic: int
    """Whether `initial_value` is meant as an upper bound."""
    next_clip_step: int
    """The step count at which `clip_optimistic_values` runs next."""
    value_range: float
    """The difference between the highest and the lowest possible value."""
    is_policy_gradient: int
    planning_steps: int
    is_masked: int
    horizon: int
    max_episodes: int
    start_node: int
    """The start of each episode of a tabulated model, or NONE for the task's start distribution."""

    q: Float64Buffer
    update_counts: Int64Buffer
    greedy_choice: Int32Buffer
    """For each node; NONE if it has no valid action."""
    value: Float64Buffer
    visit_counts: Int64Buffer
    visited_nodes: Int32Buffer
    """The nodes from which planning samples."""
    visited_count: int
    saved_slots: Int64Buffer
    """The real state, while the kernel runs planning steps."""

    trajectory: Int32Buffer
    """For policy gradient, the node and the choice of each step of the current episode."""
    returns: Float64Buffer

    probability: Float64Buffer
    """For each choice, its probability under the softmax policy or under advised exploration."""
    shaped_node_count: int
    """The number of nodes to which advice has been applied."""
    next_shaping_node_count: int
    """The node count at which advice is applied to the new nodes."""

    # The Q-values of a warm start, in compressed sparse rows that follow its state table.
    warm_offsets: Int64Buffer
    warm_actions: Int64Buffer
    warm_q: Float64Buffer
    warm_update_counts: Int64Buffer

    node: int
    """The current node, or NONE between episodes."""
    episode_step: int
    steps: int
    episodes: int
    successes: int
    failures: int
    invalid_steps: int
    total_reward: float
    absolute_reward_sum: float

    def __init__(self) -> None:
        self.node = self.start_node = NONE
        self.visited_count = self.shaped_node_count = self.episode_step = 0
        self.next_shaping_node_count = self.next_clip_step = INT64_MAX
        self.steps = self.episodes = self.successes = self.failures = self.invalid_steps = 0
        self.total_reward = self.absolute_reward_sum = self.restart_value = self.restart_rate = 0.0


def initialize_node(
    state: State, warm_table: StateTable, graph: TransitionGraph, learner: TabularLearner, node: int
) -> None:
    """Set the initial Q-values of `node`. Unless `warm_table` is empty, `state` must match it."""
    first, stop = graph.first_choice[node], graph.first_choice[node + 1]
    if first == stop:
        learner.greedy_choice[node] = NONE
        return
    # The jitter only breaks ties, which would otherwise all go to the first action.
    jitter = 1e-9 * abs(learner.initial_value)
    for choice in range(first, stop):
        learner.q[choice] = learner.initial_value + jitter * sample_unit_interval(state)
    if warm_table.size:
        pack_state(state, warm_table)
        if (row := find_row(warm_table)) != NONE:
            copy_warm_values(graph, learner, node, row)
    update_greedy_choice(graph, learner, node)


def copy_warm_values(graph: TransitionGraph, learner: TabularLearner, node: int, row: int) -> None:
    """Copy the warm start's Q-values in `row` to `node`. New actions get the lowest of them."""
    entry, stop = learner.warm_offsets[row], learner.warm_offsets[row + 1]
    lowest = learner.initial_value
    for index in range(entry, stop):
        lowest = min(lowest, learner.warm_q[index])
    for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
        while entry < stop and learner.warm_actions[entry] < graph.action[choice]:
            entry += 1
        learner.q[choice] = lowest
        if entry < stop and learner.warm_actions[entry] == graph.action[choice]:
            learner.q[choice] = learner.warm_q[entry]
            learner.update_counts[choice] = learner.warm_update_counts[entry]


def update_greedy_choice(graph: TransitionGraph, learner: TabularLearner, node: int) -> None:
    """Recompute the greedy choice and the value of `node`, which must have a choice."""
    greedy = graph.first_choice[node]
    value = learner.q[greedy]
    for choice in range(greedy + 1, graph.first_choice[node + 1]):
        greedy = choice if learner.q[choice] > value else greedy
        value = max(value, learner.q[choice])
    learner.greedy_choice[node], learner.value[node] = greedy, value


def sample_choice(state: State, graph: TransitionGraph, learner: TabularLearner, node: int) -> int:
    """Sample a choice of `node` from `learner.probability`."""
    sampled, remainder = graph.first_choice[node], sample_unit_interval(state)
    for choice in range(sampled, graph.first_choice[node + 1] - 1):
        remainder -= learner.probability[choice]
        sampled += remainder >= 0.0
    return sampled


def record_step(state: State, learner: TabularLearner, next_node: int) -> None:
    """Count a step to `next_node`, which is `~termination` if the episode has terminated."""
    learner.node = next_node
    learner.steps += 1
    learner.episode_step += 1
    learner.total_reward += state.reward
    learner.absolute_reward_sum += abs(state.reward)
    if next_node < 0 or learner.episode_step == learner.horizon:
        learner.node, learner.episode_step = NONE, 0
        learner.episodes += 1
        learner.successes += next_node == ~EPISODE_SUCCESS
        learner.failures += next_node == ~EPISODE_FAILURE
