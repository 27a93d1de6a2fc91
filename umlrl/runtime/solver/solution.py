"""Query the solver's result, and evaluate other policies exactly against it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..core.plant import Plant
from ..core.state import State, format_state
from ..core.support.arithmetic import REAL_TOLERANCE
from ..core.variables import NONE, StateVariable, Value, list_slots
from ..policies.partial_states import build_omission_error, list_omitted
from ..policies.policy import Policy, UnknownStateError
from ..policies.table import TablePolicy
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import find_row, pack_state, unpack_state
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.progress import ProgressCallback, ignore_progress
from ..storage.text import format_count
from .policy_iteration import PolicyIteration
from .sweeps import ValueFunction, evaluate_all_choices
from .truncated_values import compute_truncated_values
from .undiscounted import UndiscountedPolicyIteration

HORIZON_TOLERANCE = 0.01
"""The horizon matters if it changes a value by more than this fraction."""


class Solution:
    """The optimal value and an optimal action for each reachable state.

    A state is a dict of values by variable name. It may omit variables if all the reachable states
    that match it have the same answer.
    """

    def __init__(
        self, plant: Plant, graph: TransitionGraph, values: FloatArray, chosen: IntArray
    ) -> None:
        self.plant, self.graph, self.values, self.chosen = plant, graph, values, chosen
        """For each node, `values` holds its value, and `chosen` an optimal choice or NONE."""
        self._state = plant.create_state()
        self._is_state = graph.is_state
        self.n_states = int(self._is_state.sum())
        self.n_triggered = int((self._is_state & (graph.get_column("is_safe") == 0)).sum())
        self.n_pairs = int(graph.choice_counts.sum(where=self._is_state))
        """The number of pairs of a reachable state and an action that is valid in it."""
        self.mean_value = self._compute_start_value(values)
        """The expected optimal value under the start distribution, by the task's objective."""

    def __repr__(self) -> str:
        return f"<Solution of {self.plant.metadata.name}, {format_count(self.n_states, 'state')}>"

    def value(self, state: Mapping[str, Value]) -> float:
        """Return the optimal value of `state`: by default, its expected discounted return.

        Raises:
            UnknownStateError: If `state` is unreachable.
            ModelError: If `state` is malformed, or omits a variable that matters.
        """
        return self._select_value(self.values, state)

    def value_within_horizon(self, state: Mapping[str, Value]) -> float:
        """Return what `mean_value_within_horizon` is for a start in `state`. Raises as `value`."""
        if self.plant.metadata.task.objective == "horizon":
            return self.value(state)
        return self._select_value(self._values_within_horizon, state)

    @cached_property
    def mean_value_within_horizon(self) -> float:
        """The optimal mean value if only the steps up to the task's horizon count."""
        if self.plant.metadata.task.objective == "horizon":
            return self.mean_value
        return self._compute_start_value(self._values_within_horizon)

    @cached_property
    def horizon_matters(self) -> bool:
        """Whether `mean_value_within_horizon` differs significantly from `mean_value`."""
        task, mean_value = self.plant.metadata.task, self.mean_value
        if task.objective == "discounted":
            # Bounds usually decide this, and following one policy is much faster than optimizing.
            policy_values = compute_truncated_values(self.graph, task.discount, self.chosen)
            worst_remainder = task.discount**task.horizon * float(self.values.min(initial=0.0))
            bounds = self._compute_start_value(policy_values), mean_value - worst_remainder
            if not any(differs_within_horizon(mean_value, bound) for bound in bounds):
                return False
        return differs_within_horizon(mean_value, self.mean_value_within_horizon)

    def action(self, state: Mapping[str, Value]) -> str | None:
        """Return the name of an optimal action, or None if none is valid. Raises as `value`."""
        choices = self.chosen[self._find_nodes(state)]
        actions = np.where(choices == NONE, NONE, np.asarray(self.graph.action)[choices])
        if (actions != actions[0]).any():
            raise build_omission_error(list_omitted(self.plant.metadata, state))
        return None if actions[0] == NONE else self.plant.metadata.actions[actions[0]]

    def states(self) -> Iterator[dict[str, Value]]:
        """Yield the reachable states in the order of their discovery from the instance."""
        state = self.plant.create_state()
        for node in self._state_nodes:
            unpack_state(state, self.graph.table, int(node))
            yield state.read_values(state.metadata.variables)

    def policy(self) -> TablePolicy:
        """Return the optimal actions as a policy, which can be saved, evaluated and simulated."""
        nodes = np.flatnonzero(self._is_state & (self.chosen != NONE))
        actions = self.graph.choice_actions[self.chosen[nodes]]
        table = self.graph.table
        return TablePolicy(self.plant, table.layout, table.rows[nodes], actions, self.values[nodes])

    def mean_value_of(self, policy: Policy) -> float:
        """Return the exact expected value of `policy` under the start distribution.

        Where the policy has no valid action, the first valid action is taken. With discount=1, a
        policy under which nonzero rewards may continue forever has the value -inf.
        """
        chosen, _ = select_choices(policy, self.graph)
        values = create_solver(self.graph).evaluate_choices(chosen)
        return self._compute_start_value(np.asarray(values.value))

    def find_optimal_choices(self) -> BoolArray:
        """Return for each choice of the graph whether some optimal policy takes it."""
        graph, values = self.graph, ValueFunction(self.graph, self.plant.metadata.task.discount)
        values.load_values(graph, self.values)
        optima: FloatArray = self.values[graph.choice_nodes]
        return np.isclose(evaluate_all_choices(graph, values), optima, rtol=1e-7, atol=1e-7)

    def compute_closeness(self, mean_value: float) -> float:
        """Return 1 minus the shortfall of `mean_value` relative to the optimum, and at least 0."""
        shortfall = self.mean_value - mean_value
        if shortfall <= 1e-7 * max(1.0, abs(self.mean_value)):
            return 1.0
        return max(0.0, 1.0 - shortfall / abs(self.mean_value)) if self.mean_value else 0.0

    @cached_property
    def _state_nodes(self) -> IntArray:
        return np.flatnonzero(self._is_state)

    @cached_property
    def _values_within_horizon(self) -> FloatArray:
        return compute_truncated_values(self.graph, self.plant.metadata.task.discount)

    def _compute_start_value(self, values: FloatArray) -> float:
        starts = np.flatnonzero(weights := self.graph.get_column("start_weight"))
        return float((weights[starts] * values[starts]).sum())

    def _select_value(self, node_values: FloatArray, state: Mapping[str, Value]) -> float:
        values = node_values[self._find_nodes(state)]
        if not np.allclose(values, values[0], rtol=1e-7, atol=1e-7):
            raise build_omission_error(list_omitted(self.plant.metadata, state))
        return float(values[0])

    def _find_nodes(self, values: Mapping[str, Value]) -> IntArray:
        """Return the state nodes that match `values`, or raise UnknownStateError."""
        state, metadata = self._state, self.plant.metadata
        if omitted := list_omitted(metadata, values):
            state.write_values(metadata.variables, values)
            nodes = _match_nodes(self.graph, self._state_nodes, state, omitted)
        else:
            state.set_variables(values, from_instance=True)
            nodes = np.array([] if (node := find_node(self.graph, state)) == NONE else [node], int)
        if not len(nodes):
            specified = [variable for variable in metadata.variables if variable.name in values]
            raise UnknownStateError(
                f"No actions and events lead from the start of {metadata.name} "
                f"to {format_state(state, specified)}."
            )
        return nodes


def create_solver(
    graph: TransitionGraph, progress: ProgressCallback[str] = ignore_progress
) -> PolicyIteration | UndiscountedPolicyIteration:
    """Create the policy iteration that suits the discount of the task of `graph`."""
    if (discount := graph.metadata.task.discount) < 1:
        return PolicyIteration(graph, discount, progress)
    return UndiscountedPolicyIteration(graph, progress)


def select_choices(policy: Policy, graph: TransitionGraph) -> tuple[IntArray, BoolArray]:
    """Map the actions of `policy` to choices of `graph`.

    Returns:
        For each node, the policy's choice, or else the first choice, or else NONE; and for each
        node, whether the choice is the policy's.
    """
    nodes, is_own = graph.choice_nodes, np.zeros(graph.node_count, bool)
    is_taken = policy.select_actions(graph)[nodes] == graph.choice_actions
    chosen = np.where(graph.choice_counts > 0, graph.get_column("first_choice"), NONE)
    chosen[nodes[is_taken]], is_own[nodes[is_taken]] = np.flatnonzero(is_taken), True
    return chosen, is_own


def find_node(graph: TransitionGraph, state: State) -> int:
    """Return the node of `state`, or NONE. Reals may differ by rounding, as 0.1 + 0.2 does."""
    pack_state(state, graph.table)
    node = find_row(graph.table)
    if node != NONE or not any(state.is_real[: state.variable_slot_count]):
        return node
    return int(next(iter(_match_nodes(graph, np.flatnonzero(graph.is_state), state)), NONE))


def differs_within_horizon(value: float, value_within_horizon: float) -> bool:
    """Return whether the two values differ by more than HORIZON_TOLERANCE."""
    return not math.isclose(value, value_within_horizon, rel_tol=HORIZON_TOLERANCE, abs_tol=1e-6)


def _match_nodes(
    graph: TransitionGraph, nodes: IntArray, state: State, omitted: Sequence[StateVariable] = ()
) -> IntArray:
    """Return the `nodes` that differ from `state` only in `omitted`, or by rounding of Reals."""
    table, rows = graph.table, graph.table.rows
    ignored = {slot for variable in omitted for slot in list_slots(variable)}
    for slot, field in table.layout.fields.items():
        if slot in ignored:
            continue
        column = field.read(rows[nodes])
        if state.is_real[slot]:
            nodes = nodes[abs(column.view(np.float64) - state.reals[slot]) < REAL_TOLERANCE]
        else:
            nodes = nodes[column == state.ints[slot]]
    return nodes
