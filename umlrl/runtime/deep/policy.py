"""Run a neural network as a policy, on NumPy alone."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.buffers import Int8Buffer, get_buffer
from ..core.plant import Plant
from ..core.state import State, format_state
from ..core.stepper import COMMAND_EVALUATE_STATE, run_command
from ..core.variables import NONE, Value
from ..envs.observation import ObservationEncoder, write_observation
from ..jit.engine import create_engine
from ..jit.loops import call_compiled
from ..policies.episodes import EpisodeResults
from ..policies.policy import Policy, UnknownStateError, validate_compatibility
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import StateTable, unpack_state
from ..storage.arrays import FloatArray, IntArray
from ..storage.extras import limit_to_one_thread
from ..storage.progress import ProgressCallback
from .checkpoint import NetworkCheckpoint
from .episode_batch import EpisodeBatch
from .networks import select_best_valid
from .storage import read_checkpoint, write_checkpoint

BATCH_ACTIVATIONS = 2**18
"""The approximate size of a layer's activations for one batch, which fits the CPU cache."""


class DeepPolicy(Policy):
    """Takes the valid action with the highest network output, in unvisited states too."""

    def __init__(self, plant: Plant, checkpoint: NetworkCheckpoint) -> None:
        super().__init__(plant)
        self.checkpoint, self._encoder = checkpoint, ObservationEncoder(plant.metadata)
        self._normalize = checkpoint.normalization.create_normalizer(self._encoder)
        self._batch_size = max(BATCH_ACTIVATIONS // checkpoint.networks[0].max_width, 16)

    def __reduce__(self) -> tuple[object, ...]:
        attributes = {"provenance": self.provenance, "training": self.training}
        return DeepPolicy, (self.plant, self.checkpoint), attributes

    def choose(self, observations: FloatArray, masks: ArrayLike) -> IntArray:
        """Return the index of the action to take.

        Args:
            observations: An observation of the plant's environment, or a batch of them.
            masks: The corresponding `info["action_mask"]`.
        """
        with limit_to_one_thread("numpy") if np.ndim(observations) > 1 else nullcontext():
            scores = self.checkpoint.networks[0](self._normalize(observations))
        return select_best_valid(scores[..., : len(self.checkpoint.action_names)], masks)

    def select_action(self, state: State) -> int:
        """Return the action index for an evaluated `state`, or raise UnknownStateError."""
        if not state.valid_action_count:
            raise UnknownStateError(f"No action is valid in the state {format_state(state)}.")
        write_observation(state, self._encoder, 0)
        return int(self.choose(np.asarray(self._encoder.rows), np.asarray(state.mask)))

    def select_actions(self, graph: TransitionGraph) -> IntArray:
        """Return the action index for each node of `graph`, or NONE if no action is valid."""
        self.validate_layout(graph.metadata)
        actions, engine = np.full(graph.node_count, NONE, np.int32), create_engine(self.plant)
        encoder, buffer = ObservationEncoder(self.plant.metadata), MaskBuffer()
        for first in range(0, graph.node_count, self._batch_size):
            count = min(self._batch_size, graph.node_count - first)
            observations = np.zeros((count, encoder.width), np.float32)
            masks = np.zeros((count, graph.action_count), np.int8)
            encoder.rows, buffer.masks = get_buffer(observations.ravel()), get_buffer(masks.ravel())
            call_compiled(observe_rows, engine, graph.table, encoder, buffer, first, count)
            rows = np.flatnonzero(masks.any(axis=1))
            actions[first + rows] = self.choose(observations[rows], masks[rows])
        return actions

    def run_episodes(
        self, results: EpisodeResults, seed: int, progress: ProgressCallback[int]
    ) -> None:
        """Run batches of episodes in lockstep, and record them in `results`."""
        size = min(results.episode_count, self._batch_size)
        batch = EpisodeBatch(self.plant, results, size, seed)
        for first in range(0, results.episode_count, size):
            batch.run_episodes(first, self.choose)
            progress(results.finished_count)

    def write(self, path: Path) -> None:
        """Write the checkpoint to `path`, without measuring its performance."""
        write_checkpoint(path, self.checkpoint, self.get_current_provenance())

    def _copy_for(self, plant: Plant) -> Self:
        incompatibility = self.checkpoint.describe_incompatibility(plant.metadata)
        validate_compatibility("The policy", self.provenance, plant, incompatibility)
        return type(self)(self.configure_plant(plant), self.checkpoint.adapt_to(plant.metadata))

    def _find_action(self, values: Mapping[str, Value]) -> str:
        return self.plant.metadata.actions[self.select_action(self._load_state(values))]

    def _find_value(self, values: Mapping[str, Value]) -> float:
        action, checkpoint = self.select_action(self._load_state(values)), self.checkpoint
        outputs = checkpoint.networks[-1](self._normalize(np.asarray(self._encoder.rows)))
        value = outputs[-1 if checkpoint.agent == "ppo" else action]
        return float(value) * checkpoint.normalization.reward_scale


def read_deep_policy(path: Path, plant: Plant) -> DeepPolicy | None:
    """Read the network in `path` as `read_policy` does, or return None if it holds a table."""
    if not (contents := read_checkpoint(path)):
        return None
    (checkpoint, provenance), metadata = contents, plant.metadata
    validate_compatibility(path, provenance, plant, checkpoint.describe_incompatibility(metadata))
    policy = DeepPolicy(provenance.configure_plant(plant), checkpoint.adapt_to(metadata))
    policy.provenance, policy.file = provenance, path
    return policy


class MaskBuffer:
    """The action masks that `observe_rows` writes, with a row for each state."""

    masks: Int8Buffer


def observe_rows(
    state: State,
    table: StateTable,
    encoder: ObservationEncoder,
    buffer: MaskBuffer,
    first: int,
    count: int,
) -> int:
    """Write the observations and masks of `count` rows of `table`. Chance nodes are skipped."""
    for row in range(count):
        if unpack_state(state, table, first + row) == 0:
            run_command(state, COMMAND_EVALUATE_STATE, 0)
            write_observation(state, encoder, row)
            for action in range(state.action_count):
                buffer.masks[row * state.action_count + action] = state.mask[action]
    return 0
