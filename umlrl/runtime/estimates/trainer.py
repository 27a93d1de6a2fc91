"""The training loop: simulate episodes, collect examples, and fit the estimates to them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.estimates import Estimates
from ..core.plant import Plant
from ..core.state import EPISODE_RUNNING
from ..core.stepper import (
    COMMAND_EVALUATE_STATE,
    COMMAND_READ_ESTIMATES,
    COMMAND_RESET,
    COMMAND_STEP,
)
from ..core.variables import Value
from ..envs.trace import SupportsAction
from ..jit.engine import create_engine, seed_engine
from ..policies.policy import UnknownStateError
from ..storage.arrays import IntArray
from ..storage.errors import ModelError, create_unknown_name_error
from ..storage.extras import import_ensembles_module
from ..storage.memory import exceeds_memory_limit
from ..storage.progress import ProgressCallback, ignore_progress
from .examples import FIRST_INPUT_COLUMN, ExampleReservoir
from .fitting import Estimator, fit_tree


@dataclass(frozen=True)
class EstimateRound:
    """The result of one round of simulation and fitting."""

    mean_return: float
    """The mean return of its episodes, which ran on the estimates of the previous round."""
    estimates: Estimates


class EstimateTrainer:
    """Train the estimates of a plant, starting from the baselines.

    Args:
        plant: A plant with at least one `@Estimate` query. Its trained estimates are ignored.
        seed: The seed of the episodes and of the default estimator.
        estimator: One estimator for all queries, or a mapping from query names to estimators.
        policy: Chooses the actions. Without it, and in states that it does not know, a valid
            action is sampled uniformly.

    Raises:
        ModelError: `plant` has no estimate, or `estimator` names an unknown one.
    """

    def __init__(
        self,
        plant: Plant,
        seed: int = 0,
        estimator: Estimator = None,
        policy: SupportsAction | None = None,
    ) -> None:
        queries = plant.metadata.estimates
        if not queries:
            raise ModelError(f"{plant.metadata.name} has no query that is marked @Estimate.")
        names = [query.name for query in queries]
        if not isinstance(estimator, Mapping):
            estimator = dict.fromkeys(names, estimator)
        for name in estimator.keys() - set(names):
            raise create_unknown_name_error("estimate", name, names, plant.metadata.name)
        import_ensembles_module("sklearn")
        self.plant = plant.with_estimates(None)
        self._model_hash = self.plant.model_hash
        self._estimators, self._policy, self._seed = estimator, policy, seed
        self._rng = np.random.default_rng([seed, 1])
        self.examples = [ExampleReservoir(query, self._rng) for query in queries]
        self._reading_shapes = [
            (query.subject_count, FIRST_INPUT_COLUMN + len(query.inputs)) for query in queries
        ]
        self._episode_count = 0
        self._engine = create_engine(self.plant)
        self._engine.set_fields(**self.plant.start_distribution.state_fields)
        seed_engine(self._engine, seed)

    @property
    def state(self) -> dict[str, Value]:
        """The state at the end of the last episode."""
        return self._engine.state.read_values(self.plant.metadata.variables)

    def run_episode(self, start: Mapping[str, Any] | None = None) -> float:
        """Collect the examples of one episode, from `start` or a reset, and return its return."""
        engine, horizon = self._engine, self.plant.metadata.task.horizon
        if start is not None:
            engine.state.set_variables(start, from_instance=True)
        engine.run_command(COMMAND_RESET if start is None else COMMAND_EVALUATE_STATE)
        offsets = np.cumsum(np.prod(self._reading_shapes, axis=1))
        reading = np.asarray(engine.state.real_outcomes)[: offsets[-1]]
        mask = np.asarray(engine.state.mask)
        rows, episode_return, terminated = [], 0.0, False
        while True:
            engine.run_command(COMMAND_READ_ESTIMATES, 1)
            rows.append(reading.copy())
            valid_actions = mask.nonzero()[0]
            terminated |= not len(valid_actions)
            if terminated or len(rows) > horizon:
                break
            if len(rows) % 1024 == 0 and exceeds_memory_limit(2 * reading.nbytes * len(rows)):
                raise ModelError("An episode's readings don't fit in memory: shorten the horizon.")
            status = engine.run_command(COMMAND_STEP, self._choose_action(valid_actions))
            terminated = status != EPISODE_RUNNING
            episode_return += engine.struct["reward"].item()
        blocks = np.split(np.array(rows), offsets[:-1], axis=1)
        for examples, block, shape in zip(self.examples, blocks, self._reading_shapes, strict=True):
            examples.add_episode(block.reshape(len(rows), *shape), self._episode_count, terminated)
        self._episode_count += 1
        return episode_return

    def fit_estimates(self) -> Estimates:
        """Fit each estimate on the examples of all episodes. Later episodes run on the result."""
        trees = {}
        for examples in self.examples:
            name = examples.query.name
            if tree := fit_tree(examples, self._estimators.get(name), self._seed):
                trees[name] = tree
        estimates = Estimates(trees, self._model_hash)
        self.plant = self.plant.with_estimates(estimates)
        self._engine.set_fields(
            estimate_trees=self.plant.estimate_trees, **self.plant.start_distribution.state_fields
        )
        return estimates

    def run_rounds(
        self,
        round_count: int,
        episode_count: int,
        progress: ProgressCallback[int] = ignore_progress,
    ) -> Iterator[EstimateRound]:
        """Alternate between `episode_count` episodes and a fit, and yield each round's result.

        `progress` is called after each episode, with the total number of episodes.
        """
        if round_count < 1 or episode_count < 1:
            counts = f"{round_count} and {episode_count}"
            raise ModelError(f"rounds and episodes must be at least 1, but are {counts}.")
        for _ in range(round_count):
            total_return = 0.0
            for _ in range(episode_count):
                total_return += self.run_episode()
                progress(self._episode_count)
            yield EstimateRound(total_return / episode_count, self.fit_estimates())

    def _choose_action(self, valid_actions: IntArray) -> int:
        if self._policy is not None:
            with suppress(UnknownStateError):
                return self.plant.metadata.actions.index(self._policy.action(self.state))
        return int(valid_actions[int(self._rng.random() * len(valid_actions))])
