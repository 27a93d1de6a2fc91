"""Run a compiled tabular learner in chunks, grow its buffers, and decide when to stop."""

from collections.abc import Mapping
from os import PathLike
from time import perf_counter

import numpy as np

from ..core.buffers import get_buffer
from ..core.plant import Plant
from ..core.variables import NONE, Value
from ..jit.engine import create_engine, seed_engine
from ..jit.loops import LOOP_DONE, LOOP_FULL, call_compiled, generate_chunk_sizes, reserve_buffers
from ..policies.matching import QValues, StoredTable, project_table
from ..policies.policy import PolicySource
from ..policies.table import TablePolicy, get_stored_table
from ..policies.training import StopReason, TrainingSummary
from ..state_space.graph import TransitionGraph
from ..state_space.key_layout import KeyLayout
from ..state_space.state_table import StateTable, find_row, pack_state
from ..storage.errors import TOO_LARGE_HINT, ModelError
from ..storage.memory import exceeds_memory_limit
from ..storage.progress import ProgressCallback, ignore_progress
from .out_of_memory import TrainingMemoryError
from .outcome_table import OutcomeTable, tabulate_plant
from .plateau import PlateauDetector
from .policy_gradient import run_reinforce
from .q_learning import clip_optimistic_values, run_q_learning
from .settings import MAX_COUNT, Settings
from .shaping import AdviceShaper
from .tabular_defaults import create_learner
from .trainer import Trainer
from .transition_batches import AdviceSource
from .transitions import get_max_nodes_per_step, initialize_all_nodes

MAX_STEPS = 300_000_000
"""The limit of a run with no length. It is lower for an untabulated model, whose steps are slow."""

NODE_BYTES, CHOICE_BYTES = 80, 64
"""The memory that the learner, and then its policy, need in addition to the graph."""

MAX_WARM_UPDATES = 10
"""A warm Q-value counts as at most this many updates, times the effective horizon."""


class TableFullError(TrainingMemoryError):
    """The Q-table reached the memory limit. `policy` is the policy so far."""

    policy: TablePolicy


class TabularTrainer(Trainer):
    """One run of a tabular agent; see `make_trainer` for the arguments.

    The Q-values of `warm` are matched by name, so they may be for another version of the model.
    """

    def __init__(
        self,
        plant: Plant,
        settings: Settings,
        start: Mapping[str, Value] | None = None,
        warm: PolicySource | StoredTable | None = None,
    ) -> None:
        super().__init__(plant, settings, start)
        plant, self.engine = self.plant, create_engine(self.plant)
        seed_engine(self.engine, settings.seed)
        self.graph, self.outcomes = tabulate_plant(plant)
        self.learner = create_learner(
            settings, plant.metadata.task, self.outcomes, warm is not None
        )
        self._warm_table = self._load_warm_start(warm)
        self._chunk_sizes, self._seconds = generate_chunk_sizes(), 0.0
        self._plateau = PlateauDetector(self.learner)
        self._shaper: AdviceShaper | None = None
        self._initialize_graph(has_start=start is not None)
        if plant.shield is not None and self.learner.planning_steps and self.graph.table.is_binned:
            raise ModelError(
                "dyna plans from any point in a Real's bin, but the shield covers only the "
                "reachable points. Use q-learning."
            )

    def advise(self, advice: AdviceSource) -> None:
        """Shape the agent's exploration with `advice` from now on."""
        if self._shaper is None:
            is_tabulated = self.outcomes.row_count > 0
            self._shaper = AdviceShaper(self.plant, self.graph, self.learner, is_tabulated)
        self._shaper.add_advice(advice)

    def train(self, progress: ProgressCallback[int, int] = ignore_progress) -> TablePolicy:
        """Train as `Trainer.train` describes. Raise TableFullError at the memory limit."""
        try:
            if self.settings.steps or self.learner.max_episodes < MAX_COUNT:
                self.run(self.settings.steps or MAX_COUNT, progress)
                return self.policy()
            return self.policy("plateau" if self._run_to_plateau(progress) else "unsettled")
        except KeyboardInterrupt:
            return self.policy("interrupted")
        except TableFullError as error:
            error.policy = self.policy("full")
            raise

    def run(self, stop: int, progress: ProgressCallback[int, int] = ignore_progress) -> bool:
        """Continue to `stop` steps in total. Return False if the episode limit comes first."""
        learner = self.learner
        loop = run_reinforce if learner.is_policy_gradient else run_q_learning
        while learner.steps < stop:
            start_time = perf_counter()
            pause = min(learner.next_clip_step, self._plateau.next_check)
            chunk_stop = min(int(stop), learner.steps + next(self._chunk_sizes), pause)
            status = call_compiled(loop, self.engine, *self._structs, chunk_stop)
            if learner.steps == learner.next_clip_step:
                call_compiled(clip_optimistic_values, self.graph, learner)
            if learner.steps == self._plateau.next_check:
                self._plateau.run_check(self.graph.node_count)
            self._seconds += perf_counter() - start_time
            progress(learner.steps, learner.episodes)
            if status == LOOP_DONE:
                return False
            self._check_memory()
            if status == LOOP_FULL:
                self._grow_buffers()
                if self._shaper:
                    self._shaper.shape_new_nodes()
        return True

    def policy(self, stopped: StopReason | None = None) -> TablePolicy:
        """Return the greedy policy over the valid actions that have been tried."""
        graph, learner = self.graph, self.learner
        buffers = graph.action, learner.q, learner.update_counts
        actions, q, update_counts = (np.asarray(buffer)[: graph.choice_count] for buffer in buffers)
        tried = np.flatnonzero((update_counts > 0) & (actions >= 0))
        choice_nodes = np.searchsorted(graph.get_column("first_choice"), tried, side="right") - 1
        nodes, counts = np.unique(choice_nodes, return_counts=True)
        q_values = QValues(counts, actions[tried], q[tried], update_counts[tried])
        if learner.is_policy_gradient:
            # A softmax is shift-invariant, so the highest preference can store the state's value.
            shifts = np.asarray(learner.value)[nodes] - q_values.find_greedy()[1]
            q_values.values[:] += np.repeat(shifts, counts)
        table = graph.table
        policy = TablePolicy.from_q_values(self.plant, table.layout, table.rows[nodes], q_values)
        stopped = stopped or ("episodes" if learner.episodes == learner.max_episodes else "steps")
        totals = learner.steps, learner.episodes, learner.successes, learner.failures
        policy.training = TrainingSummary(
            stopped,
            *totals,
            learner.invalid_steps,
            learner.total_reward,
            self._seconds,
            len(policy),
        )
        return policy

    @property
    def _structs(self) -> tuple[object, ...]:
        return self.graph.table, self._warm_table, self.graph, self.outcomes, self.learner

    def _load_warm_start(self, warm: PolicySource | StoredTable | None) -> StateTable:
        """Copy the Q-values of `warm` to the learner, and return the table of their states."""
        learner = self.learner
        if warm is None:
            reserve_buffers(
                learner, 0, "warm_offsets", "warm_actions", "warm_q", "warm_update_counts"
            )
            return StateTable(KeyLayout((), 0, 0, False))
        stored = warm if isinstance(warm, StoredTable) else get_stored_table(warm)
        table, q_values = project_table(stored, self.plant.metadata)
        if len(stored.q_values.counts) and not table.size and isinstance(warm, str | PathLike):
            raise ModelError(
                f"{warm} was made for a model {stored.provenance.model}, and none of its states "
                f"and actions fit this {self.plant.metadata.name}. Train without it."
            )
        max_updates = int(MAX_WARM_UPDATES * learner.effective_horizon)
        learner.warm_offsets = q_values.offsets.data
        learner.warm_actions = q_values.actions.astype(np.int64).data
        learner.warm_q = get_buffer(q_values.values.astype(float))
        learner.warm_update_counts = q_values.tries.astype(np.int64).clip(1, max_updates).data
        if len(q_values.values) and self.settings.initial is None:
            learner.initial_value = min(learner.initial_value, float(q_values.values.max()))
        return table

    def _initialize_graph(self, has_start: bool) -> None:
        """Select the tabulated model or the kernel, and set where episodes start."""
        metadata, learner = self.plant.metadata, self.learner
        if has_start and self.outcomes.row_count:
            pack_state(self._training_plant.create_state(), self.graph.table)
            learner.start_node = find_row(self.graph.table)
        is_unreachable = has_start and learner.start_node == NONE
        if is_unreachable or not (self.outcomes.row_count and learner.is_masked):
            self.graph, self.outcomes = TransitionGraph(metadata, is_binned=True), OutcomeTable()
            self.engine.set_fields(**self._training_plant.start_distribution.state_fields)
        reserve_buffers(learner, metadata.variable_slot_count, "saved_slots")
        trajectory_size = 2 * learner.horizon * learner.is_policy_gradient
        reserve_buffers(learner, trajectory_size, "trajectory", "returns")
        self._grow_buffers()
        call_compiled(initialize_all_nodes, self.engine, *self._structs)

    def _run_to_plateau(self, progress: ProgressCallback[int, int]) -> bool:
        """Train until a plateau, and return False if the internal step limit comes first."""
        learner = self.learner
        cost = 1 if self.outcomes.row_count else 4 + self.plant.metadata.variable_slot_count // 8
        max_steps = MAX_STEPS // (cost * (1 + learner.planning_steps))
        while learner.steps < max_steps:
            self.run(min(self._plateau.next_check, max_steps), progress)
            if self._plateau.has_plateaued:
                if learner.epsilon or self.settings.epsilon == 0.0 or not self._shaper:
                    return True
                # Advice has removed some of the optimism that replaced random exploration.
                learner.epsilon, self._plateau = 1.0, PlateauDetector(learner)
        return False

    def _grow_buffers(self) -> None:
        graph, learner = self.graph, self.learner
        node_capacity, choice_capacity = graph.node_count, graph.choice_count
        if not self.outcomes.row_count:
            graph.grow(node_count=get_max_nodes_per_step(learner))
            node_capacity, choice_capacity = graph.table.capacity, graph.choice_capacity
        if len(getattr(learner, "value", ())) < node_capacity:
            per_node = "greedy_choice", "value", "visit_counts", "visited_nodes"
            reserve_buffers(learner, node_capacity, *per_node, used_count=graph.node_count)
        if len(getattr(learner, "q", ())) <= choice_capacity:
            per_choice = "q", "update_counts", "probability"
            reserve_buffers(
                learner, choice_capacity + 1, *per_choice, used_count=graph.choice_count
            )

    def _check_memory(self) -> None:
        graph = self.graph
        size = graph.byte_count + NODE_BYTES * graph.node_count + CHOICE_BYTES * graph.choice_count
        if exceeds_memory_limit(size):
            raise TableFullError(
                f"The Q-table of {self.plant.metadata.name} is full: {graph.node_count:,} states "
                f"take {size / 2**30:.1f} GiB after {self.learner.steps:,} steps. {TOO_LARGE_HINT}"
            )
