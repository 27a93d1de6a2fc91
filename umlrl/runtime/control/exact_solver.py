"""Compute exact answers, where the states that are reachable from a state can be enumerated."""

import numpy as np

from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, EPISODE_SUCCESS, State
from ..core.variables import NONE
from ..decisions.table import DecisionTable, build_decision_table
from ..decisions.verdicts import Verdict
from ..policies.policy import Policy
from ..solver.solution import find_node
from ..state_space.graph import TransitionGraph
from ..storage.arrays import BoolArray
from ..storage.errors import ModelError, StateSpaceTooLargeError
from .results import AnswerTable, LearningResult, OnlineLearningStatistics, StateAnswer


class ExactSolver:
    """Computes the decision function from a state on, and caches the last table."""

    def __init__(self, plant: Plant, policy: Policy | None) -> None:
        self._plant, self._policy = plant, policy
        self.has_reals = any(
            variable.domain.kind == "real" for variable in plant.metadata.variables
        )
        self.can_enumerate = not plant.metadata.enumeration_obstacle
        """False once another attempt is known to fail, or to give the same table."""
        self._table: DecisionTable | None = None

    def get_answer(self, state: State) -> StateAnswer | None:
        """Return the answer for the evaluated `state`, if the last table has one."""
        if self._table is None or (node := find_node(self._table.graph, state)) == NONE:
            return None
        return StateAnswer(self._table.get_action(node), Verdict(self._table.verdicts[node]))

    def solve_from(self, state: State) -> LearningResult | None:
        """Solve the evaluated `state` and its successors; return None if they are too many."""
        if not self.can_enumerate:
            return None
        try:
            self._table = table = self._build_table(state)
        except ModelError as error:
            if not (isinstance(error, StateSpaceTooLargeError) or self.has_reals):
                raise
            self.can_enumerate = False
            return None
        answer = self.get_answer(state)
        return self._build_result(table, answer) if answer else None

    def _build_table(self, state: State) -> DecisionTable:
        """Tabulate the states that follow `state` or, if that is invalid, the model's own."""
        # Nearly every reading of a Real is a new state.
        if not self.has_reals:
            plant = self._plant.with_instance(state)
            table = build_decision_table(plant, self._policy)
            # An average reward depends on where episodes restart, which `with_instance` changes.
            is_average = plant.metadata.task.objective == "average"
            if not (is_average and _find_terminal_nodes(table.graph).any()):
                return table
        self.can_enumerate = False
        return build_decision_table(self._plant, self._policy)

    def _build_result(self, table: DecisionTable, answer: StateAnswer) -> LearningResult:
        graph = table.graph
        needs_answer = graph.is_state & ~_find_terminal_nodes(graph)
        statistics = OnlineLearningStatistics(
            contexts=int(needs_answer.sum()),
            corrected=int(table.overruled.sum()),
            carried=self._policy is not None,
        )
        if self.has_reals:
            # The knowledge base stores bins, and one bin may hold states with different answers.
            return LearningResult(answer, statistics=statistics)
        is_stopped = needs_answer & (table.actions == NONE)
        is_running, keys = needs_answer & ~is_stopped, graph.table.rows
        answers = AnswerTable.from_actions(
            keys[is_running], table.actions[is_running], table.values[is_running]
        )
        verdicts = [*table.verdicts[is_stopped].tolist(), *table.verdicts[is_running].tolist()]
        return LearningResult(answer, answers, statistics, keys[is_stopped], verdicts)


def _find_terminal_nodes(graph: TransitionGraph) -> BoolArray:
    return np.isin(graph.get_column("termination"), (EPISODE_SUCCESS, EPISODE_FAILURE))
