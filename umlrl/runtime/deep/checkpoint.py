"""Hold a deep agent's networks, with the names and the normalization of their inputs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..core.metadata import MdpMetadata
from ..envs.observation import ObservationEncoder
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.errors import format_names
from .networks import PolicyNetwork

MIN_SCALE = 0.05
"""As a fraction of a variable's range. Random actions may visit little of what a policy visits."""

MAX_INPUT = 1e6
"""Inputs are clipped to this magnitude, so that an unbounded variable cannot overflow a layer."""


@dataclass(frozen=True)
class Normalization:
    """The scales of inputs and rewards. They are in the model's units, so ranges may be edited."""

    names: Sequence[str]
    means: FloatArray
    scales: FloatArray
    reward_scale: float

    @classmethod
    def from_sample(
        cls, encoder: ObservationEncoder, observations: FloatArray, reward_scale: float
    ) -> Self:
        """Fit the means and scales to `observations`, which `encoder` produced."""
        origins, units, is_number = _get_units(encoder)
        scales = observations.std(axis=0, dtype=float)
        has_range = np.array([bounds == (0.0, 1.0) for bounds in encoder.bounds], bool)
        scales = np.where(has_range, np.maximum(scales, MIN_SCALE), scales)
        scales[~is_number | (scales == 0)] = 1.0
        means = origins + units * observations.mean(axis=0, dtype=float)
        return cls(encoder.names, means, units * scales, reward_scale)

    def create_normalizer(self, encoder: ObservationEncoder) -> InputNormalizer:
        """Create the normalizer for `encoder`, whose columns must be `names`."""
        origins, units, _ = _get_units(encoder)
        return InputNormalizer(units / self.scales, (origins - self.means) / self.scales)


@dataclass(frozen=True)
class InputNormalizer:
    """The affine map from observations to network inputs."""

    factors: FloatArray
    offsets: FloatArray

    def __call__(self, observations: FloatArray) -> FloatArray:
        inputs = observations * self.factors
        inputs += self.offsets
        return inputs.clip(-MAX_INPUT, MAX_INPUT, out=inputs).astype(np.float32)


def _get_units(encoder: ObservationEncoder) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return each column's origin and unit in the model's terms, and whether it is a number."""
    origins, units, is_number = (np.full(encoder.width, value) for value in (0.0, 1.0, False))
    count = encoder.number_count
    columns = np.asarray(encoder.columns)[:count]
    origins[columns] = np.add(encoder.origins, encoder.lows)[:count]
    units[columns] = 1 / np.asarray(encoder.scales)[:count]
    is_number[columns] = True
    return origins, units, is_number


@dataclass(frozen=True)
class NetworkCheckpoint:
    """All that a deep agent needs to act, and to resume training."""

    agent: str
    networks: Sequence[PolicyNetwork]
    """The network that selects actions, and then any critics. PPO's last output is a value."""
    normalization: Normalization
    action_names: Sequence[str]
    replay_sample: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Normalized samples: `observation`, and for DQN and SAC the rest of each transition."""

    def is_finite(self) -> bool:
        """Return whether no weight is NaN or infinite."""
        return all(
            np.isfinite(array).all() for network in self.networks for array in network.arrays
        )

    def describe_incompatibility(self, metadata: MdpMetadata) -> str:
        """Return why the networks cannot act in the model of `metadata`, or "" if they can."""
        for noun, old, new in (
            ("input", self.normalization.names, ObservationEncoder(metadata).names),
            ("action", self.action_names, metadata.actions),
        ):
            if added := sorted(set(new) - set(old)):
                return f"it had no {noun} {format_names(added)}"
            if dropped := sorted(set(old) - set(new)):
                return f"it had the {noun} {format_names(dropped)}"
        return ""

    def adapt_to(self, metadata: MdpMetadata, defaults: Normalization | None = None) -> Self:
        """Reorder the inputs and actions by name to those of `metadata`.

        New ones get weights of 0. New inputs are normalized as in `defaults`.
        """
        names, old = ObservationEncoder(metadata).names, self.normalization
        if list(old.names) == names and list(self.action_names) == metadata.actions:
            return self
        inputs = _find_indices(names, old.names)
        actions = _find_indices(metadata.actions, self.action_names)
        networks = [
            _remap_network(network, inputs, self._map_outputs(network, actions))
            for network in self.networks
        ]
        means, scales = _take_columns(old.means, inputs), _take_columns(old.scales, inputs)
        if defaults:
            means = np.where(inputs < 0, defaults.means, means)
            scales = np.where(inputs < 0, defaults.scales, scales)
        # Only the observations are kept, since another model has other transitions.
        sample = self.replay_sample
        sample = {"observation": _take_columns(sample["observation"], inputs)} if sample else {}
        normalization = Normalization(names, means, scales, old.reward_scale)
        return type(self)(self.agent, networks, normalization, metadata.actions, sample)

    def _map_outputs(self, network: PolicyNetwork, actions: IntArray) -> IntArray:
        """Return the outputs of `network` for `actions`, followed by any state-value output."""
        if self.agent != "ppo":
            return actions
        is_actor, is_critic = network is self.networks[0], network is self.networks[-1]
        outputs = actions if is_actor else actions[:0]
        return np.append(outputs, len(network.biases[-1]) - 1) if is_critic else outputs


def _remap_network(network: PolicyNetwork, inputs: IntArray, outputs: IntArray) -> PolicyNetwork:
    weights, biases, objects = list(network.weights), list(network.biases), network.objects
    if objects:
        new_columns = _find_indices(range(weights[0].shape[1]), inputs)
        columns = _take_columns(new_columns, objects.columns, -1)
        score_indices = _take_columns(objects.score_indices, outputs, -1)
        objects = replace(objects, columns=columns, score_indices=score_indices)
    weights[0] = _take_columns(weights[0], inputs)
    weights[-1] = _take_columns(weights[-1].T, outputs).T
    biases[-1] = _take_columns(biases[-1], outputs)
    return PolicyNetwork(weights, biases, objects)


def _find_indices(items: Iterable[Hashable], sequence: Iterable[Hashable]) -> IntArray:
    """Return the index of each of `items` in `sequence`, or -1."""
    indices = {item: index for index, item in enumerate(sequence)}
    return np.array([indices.get(item, -1) for item in items], int)


def _take_columns(array: np.ndarray, indices: IntArray, fill_value: int = 0) -> np.ndarray:
    """Index the last axis of `array`, with `fill_value` for the index -1."""
    padding = [(0, 0)] * (array.ndim - 1) + [(0, 1)]
    return np.pad(array, padding, constant_values=fill_value)[..., indices]
