"""Reinitialize the least active neurons, after Haj Yahmed and others' Dr. DRL (2023)."""

from dataclasses import replace

import numpy as np

from ..deep.checkpoint import NetworkCheckpoint
from ..deep.networks import PolicyNetwork
from ..storage.arrays import FloatArray, IntArray
from ..storage.extras import limit_to_one_thread

BATCH_SIZE = 2048


def find_minor_neurons(
    network: PolicyNetwork, observations: FloatArray, rate: float, rng: np.random.Generator
) -> list[IntArray]:
    """Return for each hidden layer the fraction `rate` of neurons most often least active."""
    votes = [np.zeros(len(biases), int) for biases in network.biases[:-1]]
    counts = [round(rate * len(layer)) for layer in votes]
    for first in range(0, len(observations), BATCH_SIZE):
        with limit_to_one_thread("numpy"):
            activations = network.compute_activations(observations[first : first + BATCH_SIZE])
        for outputs, layer, count in zip(activations, votes, counts, strict=False):
            # A ReLU outputs many zeros, whose ties are broken at random and not by index.
            ranks = np.where(outputs > 0, outputs, -rng.random(outputs.shape, np.float32))
            lowest = np.argpartition(ranks, max(count - 1, 0), axis=1)[:, :count]
            layer += np.bincount(lowest.ravel(), minlength=len(layer))
    return [np.argsort(-layer, kind="stable")[:n] for layer, n in zip(votes, counts, strict=True)]


def forget_minor_neurons(
    checkpoint: NetworkCheckpoint, rate: float, scale: float, seed: int
) -> NetworkCheckpoint:
    """Reinitialize the incoming weights of the actor's minor neurons, multiplied by `scale`.

    The neurons are the fraction `rate` that is least active on the checkpoint's replay sample.
    """
    (network, *critics), rng = checkpoint.networks, np.random.default_rng(seed)
    observations = checkpoint.replay_sample.get("observation", np.zeros(0))
    minor = find_minor_neurons(network, observations, rate, rng)

    def reinitialize_rows(matrix: FloatArray, neurons: IntArray) -> FloatArray:
        bound = scale / matrix.shape[1] ** 0.5  # With scale=1, this is PyTorch's initialization.
        matrix = matrix.copy()
        matrix[neurons] = rng.uniform(-bound, bound, (len(neurons), matrix.shape[1]))
        return matrix

    weights = [
        *map(reinitialize_rows, network.weights[:-1], minor, strict=True),
        network.weights[-1],
    ]
    if objects := network.objects:
        objects = replace(objects, upward=reinitialize_rows(objects.upward, minor[0]))
    return replace(checkpoint, networks=[PolicyNetwork(weights, network.biases, objects), *critics])
