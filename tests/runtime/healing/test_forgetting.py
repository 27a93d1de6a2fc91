from collections import Counter

import numpy as np
import pytest
from runtime.agents.plants import get_trained_policy

from umlrl.runtime.deep.networks import PolicyNetwork
from umlrl.runtime.healing.forgetting import find_minor_neurons, forget_minor_neurons


def test_minor_neurons_are_most_often_least_active():
    rng = np.random.default_rng(0)
    weights = [rng.random(shape) for shape in [(10, 3), (20, 10), (2, 20)]]
    network = PolicyNetwork(weights, [np.zeros(len(matrix)) for matrix in weights])
    observations = rng.random((3000, 3))
    minor = find_minor_neurons(network, observations, 0.3, rng)
    hidden = [observations @ weights[0].T, observations @ weights[0].T @ weights[1].T]
    for neurons, outputs, count in zip(minor, hidden, (3, 6), strict=True):
        votes = Counter(neuron for row in outputs for neuron in np.argsort(row)[:count])
        assert set(neurons) == {neuron for neuron, _ in votes.most_common(count)}


def test_dead_neuron_ranks_below_intermittent_ones():
    network = PolicyNetwork(
        [np.array([[1.0], [-1], [1], [-1], [0]]), np.ones((1, 5))], [np.zeros(5), np.zeros(1)]
    )
    rng = np.random.default_rng(0)
    assert find_minor_neurons(network, rng.normal(size=(500, 1)), 0.2, rng)[0].tolist() == [4]


@pytest.mark.parametrize("agent", ["dqn", "ppo", "sac"])
def test_forgetting_reinitializes_only_actor_incoming_weights(agent):
    checkpoint = get_trained_policy("festo", agent, 6_000).checkpoint
    after = forget_minor_neurons(checkpoint, 0.25, 0.01, seed=0)
    old, new = checkpoint.networks[0], after.networks[0]
    for before, current, count in zip(old.weights, new.weights, (16, 16, 0), strict=True):
        reinitialized = current[(before != current).any(axis=1)]
        assert len(reinitialized) == count
        if count:
            assert abs(reinitialized).max() == pytest.approx(
                0.01 / current.shape[1] ** 0.5, rel=0.05
            )
    assert new.biases is old.biases and after.replay_sample is checkpoint.replay_sample
    assert all(a is b for a, b in zip(after.networks[1:], checkpoint.networks[1:], strict=True))
