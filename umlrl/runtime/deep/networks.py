"""Define the default network, which runs on NumPy arrays to act and on PyTorch's to learn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..storage.arrays import FloatArray, IntArray

type Tensor = Any
"""A NumPy array or a PyTorch tensor, according to the `ArrayBackend` in use."""

GLOBAL_OUTPUT_WEIGHT = 0.3
"""The weight of an action's own output, beside the score that it shares with its kind."""


class ArrayBackend(NamedTuple):
    """The operations that differ between NumPy and PyTorch. `relu` may work in place."""

    linear: Callable[[Tensor, Tensor, Tensor], Tensor]
    relu: Callable[[Tensor], Tensor]


NUMPY_BACKEND = ArrayBackend(
    lambda inputs, weights, biases: inputs @ weights.T + biases,
    lambda sums: np.maximum(sums, 0, out=sums),
)


@dataclass(frozen=True)
class ObjectLayers:
    """Two small layers that run for each object, with weights shared between the objects.

    What is learned about one station and its adjacent buffers thus generalizes to every station.
    Activations are indexed by neuron, object and observation, so each layer is one matrix product.
    The field names are keys of the policy file.
    """

    columns: Tensor
    """By feature and object, the index of the network input, or -1."""
    score_indices: Tensor
    """By network output, its action kind times the object count plus its object, or -1."""
    first: Tensor
    biases: Tensor
    """By neuron and object. These are the only parameters that are not shared."""
    upward: Tensor
    """The weights from every object's first layer to the first global layer."""
    second: Tensor
    downward: Tensor
    """The weights from the first global layer to each object's second layer."""
    last: Tensor
    """The weights from an object's second layer to its scores, with a row for each action kind."""

    def encode_objects(self, inputs: Tensor, backend: ArrayBackend) -> Tensor:
        """Return the activations of each object's first layer."""
        # Flattening copies, and gathering contiguous rows is far faster than gathering columns.
        features = inputs.T.flatten().reshape(inputs.T.shape)[self.columns]
        features *= (self.columns >= 0)[..., None]
        sums = _apply_shared_weights(self.first, features)
        sums += self.biases[..., None]
        return backend.relu(sums)

    def add_scores(
        self, encodings: Tensor, hidden: Tensor, outputs: Tensor, backend: ArrayBackend
    ) -> Tensor:
        """Combine the objects' scores for their actions with the global layers' `outputs`."""
        sums = _apply_shared_weights(self.second, encodings)
        sums += (self.downward @ hidden.T)[:, None]
        scores = _flatten_objects(_apply_shared_weights(self.last, backend.relu(sums)))
        corrections = scores[self.score_indices].T - (1 - GLOBAL_OUTPUT_WEIGHT) * outputs
        return outputs + (self.score_indices >= 0) * corrections


def _apply_shared_weights(weights: Tensor, inputs: Tensor) -> Tensor:
    input_count, object_count, batch_size = inputs.shape
    outputs = weights @ inputs.reshape(input_count, object_count * batch_size)
    return outputs.reshape(len(weights), object_count, batch_size)


def _flatten_objects(activations: Tensor) -> Tensor:
    neuron_count, object_count, batch_size = activations.shape
    return activations.reshape(neuron_count * object_count, batch_size)


@dataclass(frozen=True)
class PolicyNetwork:
    """A multilayer perceptron with ReLUs. A weight matrix has a row for each neuron."""

    weights: Sequence[Tensor]
    biases: Sequence[Tensor]
    objects: ObjectLayers | None = None

    def __call__(self, inputs: Tensor, backend: ArrayBackend = NUMPY_BACKEND) -> Tensor:
        """Return the outputs for one row of `inputs`, or for a batch of rows."""
        if inputs.ndim == 1:
            return self(inputs[None], backend)[0]
        return self.compute_activations(inputs, backend)[-1]

    def compute_activations(
        self, inputs: Tensor, backend: ArrayBackend = NUMPY_BACKEND
    ) -> list[Tensor]:
        """Return the activations of each global layer for a batch of `inputs`."""
        first, *others = zip(self.weights, self.biases, strict=True)
        hidden, sums = [], backend.linear(inputs, *first)
        if self.objects:
            encodings = self.objects.encode_objects(inputs, backend)
            sums = sums + (self.objects.upward @ _flatten_objects(encodings)).T
        for layer in others:
            hidden.append(backend.relu(sums))
            sums = backend.linear(hidden[-1], *layer)
        if self.objects:
            sums = self.objects.add_scores(encodings, hidden[0], sums, backend)
        return [*hidden, sums]

    @property
    def arrays(self) -> list[Tensor]:
        """All weights, biases and index arrays."""
        return [*self.weights, *self.biases, *(vars(self.objects).values() if self.objects else ())]

    @property
    def max_width(self) -> int:
        """The largest number of activations that one observation has in any layer."""
        sizes: list[int] = [size for matrix in self.weights for size in matrix.shape]
        if self.objects:
            feature_count, object_count = self.objects.columns.shape
            sizes.append(object_count * max(feature_count, *self.objects.last.shape))
        return max(sizes)


def select_best_valid(scores: FloatArray, masks: ArrayLike) -> IntArray:
    """Return the valid action with the highest score, or 0 where no action is valid."""
    # `fmax` replaces NaN and -inf, so that no valid action can lose to an invalid one.
    masked = np.where(masks, np.fmax(scores, np.finfo(np.float32).min), -np.inf)
    actions: IntArray = masked.argmax(axis=-1)
    return actions
