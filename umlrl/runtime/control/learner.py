"""Learn the answer for an unknown state from the model, and store it in the knowledge base."""

from dataclasses import replace
from functools import cached_property
from time import perf_counter

from ..core.plant import Plant
from ..core.state import State
from ..deep.policy import DeepPolicy
from ..policies.matching import StoredTable, describe_incompatibility
from ..policies.policy import Policy
from ..policies.storage import hash_plant
from ..policies.table import TablePolicy
from ..storage.cache import compute_digest
from .exact_solver import ExactSolver
from .knowledge import KnowledgeBase, KnowledgeVersion
from .results import LearningResult
from .simulation_learner import SimulationLearner

MAX_TRANSFERRED_STATES = 200_000
"""The most answers of an earlier model version that learning starts from."""
MAX_LOADED_STATES = 20_000
"""The most answers of the current version that learning starts from."""


class OnlineLearner:
    """Selects how a state is learned. `policy` is followed, and `warm_start` only initializes."""

    def __init__(
        self,
        plant: Plant,
        knowledge_base: KnowledgeBase,
        policy: Policy | None,
        warm_start: StoredTable | None,
        seed: int,
    ) -> None:
        self._plant, self._policy, self._warm_start, self._seed = plant, policy, warm_start, seed
        self.exact_solver = ExactSolver(plant, policy)
        version_hash = _hash_version(plant, policy)
        self.knowledge = KnowledgeVersion(knowledge_base, plant.metadata, version_hash)

    def solve_exactly(self, state: State) -> LearningResult | None:
        """Solve the evaluated `state`; return None if its successors cannot be enumerated."""
        start_time = perf_counter()
        result = self.exact_solver.solve_from(state)
        return self._store_result(start_time, result) if result else None

    def learn_by_simulation(self, state: State) -> LearningResult:
        """Learn the action for the evaluated `state` from simulated episodes."""
        return self._store_result(perf_counter(), self._run_simulations(state))

    def _store_result(self, start_time: float, result: LearningResult) -> LearningResult:
        if result.answers or result.stopped_keys is not None:
            self.knowledge.store_result(result)
            vars(self).pop("_stored_policy", None)
        statistics = replace(result.statistics, seconds=perf_counter() - start_time)
        return replace(result, statistics=statistics)

    def _run_simulations(self, state: State) -> LearningResult:
        learner = SimulationLearner(self._plant, state, self.knowledge.layout, self._seed)
        if isinstance(self._policy, TablePolicy) and (
            result := learner.validate_policy(self._policy, is_carried=True)
        ):
            return result
        if self._stored_policy and (result := learner.validate_policy(self._stored_policy)):
            return replace(result, answers=None)
        return learner.learn_answer(self._earlier_table, self._stored_policy)

    @cached_property
    def _earlier_table(self) -> StoredTable | None:
        return self._warm_start or self.knowledge.load_earlier_table(MAX_TRANSFERRED_STATES)

    @cached_property
    def _stored_policy(self) -> TablePolicy | None:
        table = self.knowledge.load_table(MAX_LOADED_STATES)
        if table is None or describe_incompatibility(table, self._plant.metadata):
            return None
        return TablePolicy.from_stored(table, self._plant)


def _hash_version(plant: Plant, policy: Policy | None) -> str:
    """Hash everything that the answers depend on."""
    parts: list[str | bytes] = [hash_plant(plant), "shield" * (plant.shield is not None)]
    if isinstance(policy, TablePolicy):
        parts += [policy.table.rows.tobytes(), policy.actions.tobytes()]
    elif isinstance(policy, DeepPolicy):
        parts += [weights.tobytes() for weights in policy.checkpoint.networks[0].weights]
    return compute_digest(*parts)
