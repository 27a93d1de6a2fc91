"""Learn by Q-learning where states cannot be enumerated, and validate the result by rollouts."""

from dataclasses import replace

import numpy as np

from ..agents import Settings
from ..agents.tabular_trainer import TabularTrainer
from ..core.buffers import Int8Buffer, Int32Buffer
from ..core.plant import Plant
from ..core.start_distribution import StartDistribution
from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING, State
from ..core.stepper import COMMAND_EVALUATE_STATE, COMMAND_RESET, COMMAND_STEP, run_command
from ..core.variables import NONE
from ..decisions.verdicts import NO_ACTION, Verdict
from ..jit.engine import create_engine, seed_engine
from ..jit.loops import call_compiled, reserve_buffers
from ..policies.matching import StoredTable, project_table
from ..policies.table import TablePolicy
from ..state_space.key_layout import KeyLayout
from ..state_space.state_table import StateTable, find_row, pack_state
from ..storage.arrays import FloatArray, IntArray
from .results import AnswerTable, LearningResult, OnlineLearningStatistics, StateAnswer
from .route_search import NoRouteError, Route, find_route

TRAINING_STEPS = 300_000
"""The simulated steps for one unknown state. It bounds the time for which the plant waits."""

HORIZON_STEP_FACTOR = 16
"""A task that runs to a horizon has no route to start from, so it trains this many times longer."""

WARM_START_STEP_DIVISOR = 10
"""The answers for another model version are first refined with this many times fewer steps."""

VALIDATION_ROLLOUT_COUNT = 100
MAX_ROLLOUT_STEPS = 2_000
ROUTE_EPSILON = 0.2


class SimulationLearner:
    """Learns the action for the evaluated state `start` from episodes that begin there."""

    def __init__(self, plant: Plant, start: State, layout: KeyLayout, seed: int) -> None:
        self._plant, self._start, self._layout, self._seed = plant, start, layout, seed
        self._start_slots = np.array([start.ints[: start.variable_slot_count]])
        self._step_count, self._has_reached_safety = 0, False

    def validate_policy(
        self, policy: TablePolicy, is_carried: bool = False
    ) -> LearningResult | None:
        """Return the answers of `policy` that lead to safety in rollouts, if the start's does."""
        if (row := self._find_start_row(policy.table)) == NONE:
            return None
        engine, rollout = create_engine(self._plant), ValidationRollout(policy)
        engine.set_fields(**StartDistribution.from_rows(self._start_slots).state_fields)
        seed_engine(engine, self._seed)
        for _ in range(VALIDATION_ROLLOUT_COUNT):
            call_compiled(run_validation_rollout, engine, policy.table, policy, rollout)
        if not rollout.is_validated[row]:
            return None
        answers = AnswerTable.from_policy(policy, np.asarray(rollout.is_validated) != 0)
        # A policy that was solved exactly for Reals has no bins, and the knowledge base has.
        is_storable = policy.table.layout.is_binned == self._layout.is_binned
        return LearningResult(
            self._build_answer(policy.actions[row]),
            answers if is_storable else None,
            OnlineLearningStatistics(self._step_count, len(answers.keys), carried=is_carried),
        )

    def learn_answer(
        self, earlier_table: StoredTable | None, stored_policy: TablePolicy | None
    ) -> LearningResult:
        """Train from `earlier_table` if it has the start, or from `stored_policy` and a route."""
        start, one_state = self._start, OnlineLearningStatistics(contexts=1)
        try:
            route = None if start.is_safe else find_route(self._plant, start)
        except NoRouteError:
            # Another state in the same bins may have a route.
            stopped_keys = None if self._layout.is_binned else self._pack_keys(self._start_slots)
            answer = StateAnswer(None, Verdict.UNRECOVERABLE)
            return LearningResult(answer, None, one_state, stopped_keys, [Verdict.UNRECOVERABLE])
        if route and route.is_degraded:
            action = start.metadata.actions[route.actions[0]] if len(route.actions) else NO_ACTION
            return LearningResult(StateAnswer(action, is_degraded=True), statistics=one_state)
        guiding_route, step_count = route, TRAINING_STEPS
        if start.metadata.task.until == "horizon":
            guiding_route = None
            step_count *= max(HORIZON_STEP_FACTOR // (1 + start.variable_slot_count // 16), 1)
        if earlier_table and self._has_start(earlier_table):
            refining_steps = step_count // WARM_START_STEP_DIVISOR
            policy = self._train_policy(earlier_table, guiding_route, refining_steps)
            if result := self.validate_policy(policy, is_carried=True):
                return result
        warm_start = self._build_warm_start(stored_policy, guiding_route)
        policy = self._train_policy(warm_start, guiding_route, step_count)
        return self.validate_policy(policy) or self._build_fallback(policy, route)

    def _build_fallback(self, policy: TablePolicy, route: Route | None) -> LearningResult:
        """Return the best available answer, when the trained `policy` fails validation."""
        statistics = OnlineLearningStatistics(self._step_count)
        if route:
            answers = None if self._layout.is_binned else self._tabulate_route(route)
            statistics = replace(
                statistics, contexts=len(route.actions), corrected=len(route.actions)
            )
            return LearningResult(self._build_answer(route.actions[0]), answers, statistics)
        # Exploration may have found a path that the greedy actions do not take.
        if self._has_reached_safety:
            answer = self._build_answer(policy.actions[self._find_start_row(policy.table)])
            return LearningResult(answer, statistics=replace(statistics, contexts=1))
        return LearningResult(StateAnswer(None), statistics=statistics)

    def _build_answer(self, action: int) -> StateAnswer:
        return StateAnswer(self._plant.metadata.actions[action])

    def _train_policy(
        self, warm_start: StoredTable | None, route: Route | None, step_count: int
    ) -> TablePolicy:
        settings = Settings(seed=self._seed)
        if route:
            # Optimistic values would send the learner to every state, and they are too many.
            initial_value = float(self._estimate_values(np.inf))
            settings = replace(settings, initial=initial_value, epsilon=ROUTE_EPSILON)
        start_values = self._start.read_values(self._plant.metadata.variables)
        trainer = TabularTrainer(self._plant, settings, start_values, warm_start)
        if route:
            trainer.learner.horizon = 2 * len(route.actions) + 5
        trainer.run(step_count)
        self._step_count += step_count
        is_failed = trainer.graph.get_column("termination") == EPISODE_FAILURE
        is_safe = (trainer.graph.get_column("is_safe") != 0) & ~is_failed
        self._has_reached_safety |= bool(trainer.learner.successes or is_safe.any())
        return trainer.policy()

    def _build_warm_start(
        self, policy: TablePolicy | None, route: Route | None
    ) -> StoredTable | None:
        tables = [self._tabulate_route(route)] if route else []
        tables += [AnswerTable.from_policy(policy, np.ones(len(policy), bool))] if policy else []
        if not tables:
            return None
        table = sum(tables[1:], tables[0])
        merged = TablePolicy.from_q_values(self._plant, self._layout, table.keys, table.q_values)
        return merged.to_stored()

    def _tabulate_route(self, route: Route) -> AnswerTable:
        values = self._estimate_values(np.arange(len(route.actions))[::-1])
        return AnswerTable.from_actions(self._pack_keys(route.states), route.actions, values)

    def _estimate_values(self, remaining_steps: IntArray | float) -> FloatArray:
        """Return the value of taking `remaining_steps` steps and then one that succeeds."""
        task = self._plant.metadata.task
        discount = task.get_learning_discount()
        decay = discount**remaining_steps
        return np.asarray(task.step * (1.0 - decay) / (1.0 - discount) + decay * task.success)

    def _pack_keys(self, slot_rows: IntArray) -> IntArray:
        state, table, keys = self._plant.create_state(), StateTable(self._layout), []
        for slots in slot_rows:
            np.asarray(state.ints)[: state.variable_slot_count] = slots
            if self._layout.is_binned:
                run_command(state, COMMAND_EVALUATE_STATE, 0)
            pack_state(state, table)
            keys.append(list(table.key))
        return np.array(keys, np.int64)

    def _has_start(self, stored_table: StoredTable) -> bool:
        return self._find_start_row(project_table(stored_table, self._plant.metadata)[0]) != NONE

    def _find_start_row(self, table: StateTable) -> int:
        pack_state(self._start, table)
        return find_row(table)


class ValidationRollout:
    """The buffers of `run_validation_rollout`."""

    is_validated: Int8Buffer
    """For each row of the policy, whether it is safe or was followed to a safe state."""
    pending_rows: Int32Buffer
    """The rows visited since the last safe state."""
    max_steps: int

    def __init__(self, policy: TablePolicy) -> None:
        self.max_steps = min(policy.plant.metadata.task.horizon, MAX_ROLLOUT_STEPS)
        reserve_buffers(self, len(policy), "is_validated")
        reserve_buffers(self, self.max_steps, "pending_rows")


def run_validation_rollout(
    state: State, table: StateTable, policy: TablePolicy, rollout: ValidationRollout
) -> int:
    """Run one episode, for as long as `policy` has valid actions."""
    run_command(state, COMMAND_RESET, 0)
    pending_count = 0
    for _ in range(rollout.max_steps):
        pack_state(state, table)
        row = find_row(table)
        if row == NONE or not state.mask[policy.actions[row]]:
            break
        if state.is_safe:
            rollout.is_validated[row] = 1
        rollout.pending_rows[pending_count] = row
        pending_count += 1
        termination = run_command(state, COMMAND_STEP, policy.actions[row])
        if state.is_safe and termination != EPISODE_FAILURE:
            for index in range(pending_count):
                rollout.is_validated[rollout.pending_rows[index]] = 1
            pending_count = 0
        if termination != EPISODE_RUNNING:
            break
    return 0
