"""Find the actions that rules may take instead of the policy's own: ties, and small losses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from umlrl.runtime.core.state import EPISODE_FAILURE, EPISODE_SUCCESS
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.decisions.table import DecisionTable
from umlrl.runtime.decisions.valuation import Valuation, split_values
from umlrl.runtime.decisions.verdicts import Status
from umlrl.runtime.solver.average_reward import solve_average_reward
from umlrl.runtime.solver.solution import Solution, create_solver
from umlrl.runtime.state_space.reachability import ReverseGraph
from umlrl.runtime.storage.arrays import BoolArray, FloatArray, IntArray

type Alternatives = tuple[IntArray, IntArray]
"""State indices, and for each an action that is acceptable in that state."""

NO_ALTERNATIVES: Alternatives = np.empty(0, int), np.empty(0, int)

TIE_TOLERANCE = 1e-7
"""The relative difference below which values tie, which is about the solver's precision."""
RISK_TOLERANCE = 1e-6
"""Just above the precision to which risks are computed."""
MAX_HALVINGS = 12


@dataclass(frozen=True)
class RuleQuality:
    """The exact value of a list of rules, relative to the policy that it approximates."""

    closeness: float
    """The fraction of the policy's mean value that the rules keep, up to 1."""
    largest_loss: float
    """The largest loss of value in any one state."""
    may_recover: bool
    """Whether the rules can reach a safe state from wherever the policy can."""

    @property
    def percent(self) -> str:
        """`closeness` as a percentage, rounded down."""
        return f"{int(self.closeness * 10_000) / 100:.2f}%"


class ValueSlack:
    """The loss of each choice, if the choices of `table` are followed afterwards."""

    def __init__(self, table: DecisionTable) -> None:
        graph, metadata = table.graph, table.plant.metadata
        self._table, self._graph, self._reverse_graph = table, graph, ReverseGraph(graph)
        nodes, actions = self._reverse_graph.choice_nodes, graph.choice_actions
        termination = graph.get_column("termination")
        is_safe = (graph.get_column("is_safe") != 0) & (termination != EPISODE_FAILURE)
        self._is_safe = graph.is_state & is_safe
        self._is_deciding = (table.actions != NONE) & (termination != EPISODE_SUCCESS)
        self._state_indices = (np.cumsum(graph.is_state) - 1)[nodes]
        values, q_values = self._evaluate_policy(table.chosen)
        self._baseline = Solution(table.plant, graph, values, table.chosen)
        self._chosen_values = q_values[table.chosen[nodes]]
        # A degraded state's action is selected by the goal weights, which values do not show.
        is_free = self._is_deciding & ~table.find_states("degraded")
        is_allowed = is_free[nodes] & (actions < graph.action_count) & ~_find_riskier_choices(table)
        if metadata.task.idle:
            # An action that is no better than waiting would only confuse a reader.
            waiting_values = q_values[graph.get_column("first_choice")[nodes]]
            is_idle = np.isclose(q_values, waiting_values, rtol=TIE_TOLERANCE, atol=0.0)
            is_allowed &= ~is_idle | (actions == 0)
        self._losses = np.where(is_allowed, self._chosen_values - q_values, np.inf)
        self._can_recover = self._find_recoverable(table.chosen)

    def generate_alternatives(self, within: float) -> Iterator[Alternatives]:
        """Yield shrinking sets of alternatives, down to the ties. `within` 0 gives only those."""
        # With discount=1, a policy that may never terminate has no value to stay close to.
        if not np.isfinite(self._baseline.values[self._is_deciding]).all():
            return
        tolerances, previous_count = TIE_TOLERANCE * abs(self._chosen_values), None
        largest_loss = self._losses.max(where=np.isfinite(self._losses), initial=0.0)
        limits = [largest_loss / 2**count for count in range(MAX_HALVINGS)] if within else []
        for limit in (*limits, 0.0):
            choices = np.flatnonzero(self._losses <= limit + tolerances)
            if len(choices) != previous_count:
                yield self._state_indices[choices], self._graph.choice_actions[choices]
            previous_count = len(choices)

    def evaluate_answers(self, answers: IntArray) -> RuleQuality:
        """Return the quality of the policy that takes `answers`, which has an action per state."""
        graph, is_deciding, nodes = self._graph, self._is_deciding, self._reverse_graph.choice_nodes
        is_taken = is_deciding[nodes] & (answers[self._state_indices] == graph.choice_actions)
        chosen, weights = self._table.chosen.copy(), graph.get_column("start_weight")
        chosen[nodes[is_taken]] = np.flatnonzero(is_taken)
        values, _ = self._evaluate_policy(chosen)
        losses = self._baseline.values[is_deciding] - values[is_deciding]
        return RuleQuality(
            self._baseline.compute_closeness(float(weights[weights > 0] @ values[weights > 0])),
            float(losses.max(initial=0.0)),
            bool((self._find_recoverable(chosen) >= self._can_recover)[is_deciding].all()),
        )

    def _evaluate_policy(self, chosen: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the nodes' values in the objective's terms, and values that rank the choices."""
        graph = self._graph
        if graph.metadata.task.objective != "average":
            return split_values(graph, create_solver(graph).evaluate_choices(chosen))
        # One deviation rarely changes a gain, so discounted values propose the alternatives.
        gains = solve_average_reward(graph, self._reverse_graph.create_policy_mask(chosen)).gains
        return gains, Valuation(graph).evaluate_policy(chosen)[1]

    def _find_recoverable(self, chosen: IntArray) -> BoolArray:
        policy_choices = self._reverse_graph.create_policy_mask(chosen)
        return self._reverse_graph.search_exists(self._is_safe, policy_choices).nodes


def _find_riskier_choices(table: DecisionTable) -> BoolArray:
    """Flag each choice that raises the risk of some hazard, if `table` is followed afterwards.

    A risk is the discounted number of visits to a hazard's states, past the end of an episode. If
    no choice of a policy raises it in one step, the whole policy does not raise it either.
    """
    graph, metadata = table.graph, table.plant.metadata
    statuses: list[Status] = ["stopped", "degraded"]
    if metadata.task.until == "horizon":
        # With until="safe" the time to recover is the value itself, which rules may trade.
        statuses.append("reconfiguring")
    is_failed = graph.get_column("termination") == EPISODE_FAILURE
    # The graph truncates the tail of an unbounded draw, so it does not show all of its risk.
    is_riskier = np.isin(graph.choice_actions, metadata.unbounded_actions)
    for is_hazard in (is_failed, *map(table.find_states, statuses)):
        if is_hazard.any():
            risks = Valuation(graph).with_state_rewards_only(-is_hazard.astype(float))
            values, q_values = risks.evaluate_policy(table.chosen)
            is_riskier |= q_values < values[graph.choice_nodes] - RISK_TOLERANCE
    return is_riskier
