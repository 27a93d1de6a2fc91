"""Find shortest paths through a graph, measured in steps, and replay them as traces."""

from collections.abc import Iterator

import numpy as np

from ..core.buffers import Int8Buffer, Int32Buffer
from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING, EPISODE_SUCCESS, State
from ..core.stepper import (
    COMMAND_APPLY_ACTION,
    COMMAND_EVALUATE_STATE,
    COMMAND_EVALUATE_STEP,
    COMMAND_RUN_STAGE,
    run_command,
)
from ..core.support.sampling import advance_enumeration, begin_enumeration
from ..core.variables import NONE
from ..decisions.verdicts import NO_ACTION
from ..envs.trace import Trace, TraceStep
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..state_space.state_table import StateTable, find_row, unpack_state
from ..storage.arrays import BoolArray, IntArray

UNVISITED = -2

type _ForcedCommand = tuple[int, int, int]
"""A command, its argument, and the index of the outcome that it must take."""


class ShortestPaths:
    """A breadth-first search from `origins` through the choices that are `is_allowed`.

    It expands the origins, and after them only the nodes that are `is_expandable`.
    """

    is_allowed: Int8Buffer
    is_expandable: Int8Buffer
    origin_count: int
    queue: Int32Buffer
    """The visited nodes in which a step ends, nearest first."""
    queue_size: int
    step_queue: Int32Buffer
    """The state that is being expanded, and the chance nodes of its step."""
    parent: Int32Buffer
    """NONE for an origin."""
    parent_edge: Int32Buffer
    """NONE if the parent is the same state, tagged as having failed at a range bound."""
    failure_source: int
    failure_edge: int
    """The first visited edge that ends in a failure, or NONE."""

    def __init__(
        self,
        graph: TransitionGraph,
        origins: IntArray,
        is_expandable: BoolArray,
        is_allowed: BoolArray | None = None,
    ) -> None:
        self.is_expandable = is_expandable.data
        self.is_allowed = (
            np.ones(graph.choice_count, bool) if is_allowed is None else is_allowed
        ).data
        self.origin_count = self.queue_size = len(origins)
        self.failure_source = self.failure_edge = NONE
        reserve_buffers(self, graph.node_count, "queue", "step_queue", "parent_edge")
        self.parent = np.full(graph.node_count, UNVISITED, np.int32).data
        np.asarray(self.queue)[: len(origins)], np.asarray(self.parent)[origins] = origins, NONE
        call_compiled(search_breadth_first, graph.table, graph, self)

    def find_nearest(self, is_target: BoolArray) -> int:
        """Return the nearest node that `is_target` flags, or NONE."""
        visited = np.asarray(self.queue)[: self.queue_size]
        return next(map(int, visited[is_target[visited]]), NONE)

    def get_path(self, node: int) -> tuple[int, list[int]]:
        """Return the origin and the edges of the path to `node`."""
        edges = []
        while self.parent[node] != NONE:
            edges.append(self.parent_edge[node])
            node = self.parent[node]
        return node, [edge for edge in reversed(edges) if edge != NONE]

    def get_failure_path(self) -> tuple[int, list[int]]:
        """Return the origin and the edges of a shortest nonempty path that ends in a failure."""
        origin, edges = self.get_path(self.failure_source)
        return origin, [*edges, self.failure_edge]


def search_breadth_first(table: StateTable, graph: TransitionGraph, paths: ShortestPaths) -> int:
    """Expand each queued state by one whole step, until the queue is exhausted."""
    index = 0
    while index < paths.queue_size:
        paths.step_queue[0], head, tail = paths.queue[index], 0, 1
        if index < paths.origin_count or paths.is_expandable[paths.queue[index]]:
            while head < tail:
                tail = visit_successors(table, graph, paths, paths.step_queue[head], tail)
                head += 1
        index += 1
    return 0


def visit_successors(
    table: StateTable, graph: TransitionGraph, paths: ShortestPaths, node: int, tail: int
) -> int:
    """Enqueue the successors of `node`, with chance nodes from `tail` on; return the new tail."""
    for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
        if not paths.is_allowed[choice]:
            continue
        for edge in range(graph.first_edge[choice], graph.first_edge[choice + 1]):
            target = graph.target[edge]
            if graph.termination[target] == EPISODE_FAILURE and paths.failure_edge == NONE:
                paths.failure_source, paths.failure_edge = node, edge
            if paths.parent[target] != UNVISITED:
                continue
            if graph.termination[target] == CHANCE_NODE:
                paths.parent[target], paths.parent_edge[target] = node, edge
                paths.step_queue[tail] = target
                tail += 1
                continue
            enqueue_state(paths, target, node, edge)
            # A failure at a range bound leaves the state that has the same key without the tag.
            key_offset = target * table.word_count
            if paths.is_expandable[target] and table.keys[key_offset] & table.tag_mask:
                for word in range(table.word_count):
                    table.key[word] = table.keys[key_offset + word]
                table.key[0] &= ~table.tag_mask
                if paths.parent[find_row(table)] == UNVISITED:
                    enqueue_state(paths, find_row(table), target, NONE)
    return tail


def enqueue_state(paths: ShortestPaths, node: int, parent: int, edge: int) -> None:
    """Record that `node` is reached from `parent` by `edge`."""
    paths.parent[node], paths.parent_edge[node], paths.queue[paths.queue_size] = parent, edge, node
    paths.queue_size += 1


def replay_path(plant: Plant, graph: TransitionGraph, origin: int, edges: list[int]) -> Trace:
    """Run the model from the node `origin`, forcing each draw to the outcome that `edges` take."""
    state, metadata = plant.create_state(), plant.metadata
    unpack_state(state, graph.table, origin)
    run_command(state, COMMAND_EVALUATE_STATE, 0)
    # A path ignores the horizon, so `steps_left` would show a count that never changes.
    variables = [
        variable for variable in metadata.variables if variable.slot != metadata.steps_left_slot
    ]
    trace = Trace(state.read_values(variables), state.list_failing_checks())
    before, termination, state.is_tracing = trace.start, EPISODE_RUNNING, 1
    for action, commands in _group_steps(graph, edges):
        np.asarray(state.reward_parts)[:] = state.reward = 0.0
        state.has_failed = state.fired_event_count = 0
        for command in commands:
            _force_outcome(state, *command)
        termination = run_command(state, COMMAND_EVALUATE_STEP, 0)
        after = state.read_values(variables)
        fired_events = state.fired_events[: state.fired_event_count]
        reward_parts = zip(metadata.reward_parts, state.reward_parts, strict=True)
        step = TraceStep(
            time=(len(trace.steps) + 1) * metadata.task.tick,
            action=[*metadata.actions, NO_ACTION][action],
            invalid="",
            events=tuple(metadata.events[event] for event in fired_events),
            changes={name: value for name, value in after.items() if value != before[name]},
            reward=state.reward,
            rewards={name: reward for name, reward in reward_parts if reward},
            failing=state.list_failing_checks(),
        )
        trace.steps.append(step)
        trace.total_reward, before = trace.total_reward + state.reward, after
    trace.ending = {EPISODE_SUCCESS: "success", EPISODE_FAILURE: "failure"}.get(termination, "")
    return trace


def _group_steps(
    graph: TransitionGraph, edges: list[int]
) -> Iterator[tuple[int, list[_ForcedCommand]]]:
    """Yield the action and the commands of each step along `edges`."""
    first_edges, stages_before = np.asarray(graph.first_edge)[: graph.choice_count + 1], 0
    for edge, choice in zip(edges, np.searchsorted(first_edges, edges, "right") - 1, strict=True):
        outcome = edge - int(first_edges[choice])
        stages_after = int(graph.table.rows[graph.target[edge], 0] & graph.table.tag_mask) >> 1
        if not stages_before:
            action = graph.action[choice]
            is_action = action < graph.action_count
            commands = [(COMMAND_APPLY_ACTION, action, outcome)] if is_action else []
        else:
            # Of the stages that one edge covers, only the last has several outcomes.
            stages = range(graph.stage_count - stages_before, graph.stage_count - stages_after)
            commands += [(COMMAND_RUN_STAGE, stage, 0) for stage in stages[:-1]]
            commands.append((COMMAND_RUN_STAGE, stages[-1], outcome))
        if not (stages_before := stages_after):
            yield action, commands


def _force_outcome(state: State, command: int, argument: int, outcome: int) -> None:
    """Run `command` so that it takes the outcome with the index `outcome`."""
    slots, reward_parts = np.array(state.ints), np.array(state.reward_parts)
    outputs = state.reward, state.has_failed, state.fired_event_count
    begin_enumeration(state)
    for _ in range(outcome + 1):
        np.asarray(state.ints)[:], np.asarray(state.reward_parts)[:] = slots, reward_parts
        state.reward, state.has_failed, state.fired_event_count = outputs
        run_command(state, command, argument)
        advance_enumeration(state)
    state.enumeration_index = 0
