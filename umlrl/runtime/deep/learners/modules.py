"""Wrap the default network as a PyTorch module, and initialize its weights."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from ...core.variables import NONE
from ...storage.arrays import FloatArray
from ..neighborhoods import NeighborhoodLayout
from ..networks import ArrayBackend, ObjectLayers, PolicyNetwork, Tensor

TORCH_BACKEND = ArrayBackend(nn.functional.linear, torch.relu_)

OBJECT_WIDTH = 16


class NetworkModule(nn.Module):
    """A `PolicyNetwork` whose weights are PyTorch parameters."""

    def __init__(self, network: PolicyNetwork) -> None:
        super().__init__()
        self.weights = nn.ParameterList(map(torch.tensor, network.weights))
        self.biases = nn.ParameterList(map(torch.tensor, network.biases))
        arrays = vars(network.objects) if network.objects else {}
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        # Buffers would be stacked with SAC's critics, and copied to every target network.
        self._layout = {name: tensors.pop(name) for name in NeighborhoodLayout._fields if arrays}
        self.objects = nn.ParameterDict(tensors)

    def forward(self, inputs: torch.Tensor) -> Tensor:
        """Return the outputs for a batch of `inputs`."""
        return self._to_network(lambda tensor: tensor.to(inputs.device))(inputs, TORCH_BACKEND)

    def to_arrays(self) -> PolicyNetwork:
        """Return a copy of the network with NumPy arrays."""
        return self._to_network(lambda tensor: tensor.detach().cpu().numpy().copy())

    def _to_network(self, convert: Callable[[torch.Tensor], Tensor]) -> PolicyNetwork:
        objects = {key: convert(tensor) for key, tensor in {**self._layout, **self.objects}.items()}
        weights, biases = list(map(convert, self.weights)), list(map(convert, self.biases))
        return PolicyNetwork(weights, biases, ObjectLayers(**objects) if objects else None)


def initialize_network(
    input_count: int, width: int, output_count: int, layout: NeighborhoodLayout | None
) -> PolicyNetwork:
    """Initialize two hidden layers, and an output layer near 0 that prefers no action."""
    layers = [nn.Linear(*sizes) for sizes in pairwise((input_count, width, width, output_count))]
    weights = [layer.weight.detach().numpy() for layer in layers]
    biases = [layer.bias.detach().numpy() for layer in layers]
    weights[-1] *= 0.1
    biases[-1][:] = 0.0
    objects = _initialize_object_layers(layout, width, output_count) if layout else None
    return PolicyNetwork(weights, biases, objects)


def _initialize_object_layers(
    layout: NeighborhoodLayout, width: int, output_count: int
) -> ObjectLayers:
    def sample_weights(neuron_count: int, input_count: int) -> FloatArray:
        return nn.Linear(input_count, neuron_count).weight.detach().numpy()

    (columns, indices), size = layout, OBJECT_WIDTH
    feature_count, object_count = columns.shape
    # Objects that were created consecutively are often similar, as along a production line.
    positions = torch.randn(size, 1) * torch.linspace(-0.5, 0.5, object_count)
    return ObjectLayers(
        columns,
        np.pad(indices, (0, output_count - len(indices)), constant_values=NONE),
        first=sample_weights(size, feature_count),
        biases=(positions + 0.1 * torch.randn(size, object_count)).numpy(),
        upward=sample_weights(width, size * object_count),
        second=sample_weights(size, size),
        downward=sample_weights(size, width),
        last=0.1 * sample_weights(int(indices.max()) // object_count + 1, size),
    )
