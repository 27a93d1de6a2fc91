"""Large plants, whose objects share layers."""

import pickle
import runpy
from functools import cache

import numpy as np
import pytest
import torch
from paths import MODELS
from runtime.agents.plants import get_plant
from threadpoolctl import ThreadpoolController

import umlrl
from umlrl.api import load_plant
from umlrl.runtime.agents import Settings, make_trainer, train
from umlrl.runtime.agents.settings import DEEP_AGENTS
from umlrl.runtime.deep.learners.modules import NetworkModule, initialize_network
from umlrl.runtime.deep.neighborhoods import build_neighborhood_layout
from umlrl.runtime.deep.networks import PolicyNetwork
from umlrl.runtime.deployment.loading import load_policy
from umlrl.runtime.envs.observation import ObservationEncoder
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.healing.forgetting import forget_minor_neurons
from umlrl.runtime.policies.evaluation import evaluate

LINE = MODELS / "flowline" / "flowline.use"
commands = runpy.run_path(LINE.with_name("instance.py"))["generate_commands"]


@pytest.fixture(scope="module")
def flow_line(tmp_path_factory):
    @cache
    def load_line(stations):
        instance = tmp_path_factory.mktemp("line") / "line.soil"
        instance.write_text("\n".join(commands(stations)))
        return load_plant(LINE, instance)

    return load_line


@pytest.fixture(scope="module")
def policy(flow_line):
    return train(flow_line(8), agent="ppo", steps=1)


def sample_states(plant, count=40):
    env = VectorEnvironment(plant, count)
    env.reset(seed=0)
    for _ in range(12):
        env.step(np.zeros(count, int))
    return env.states


def test_station_neighborhood_includes_crew_and_neighbors(flow_line):
    metadata = flow_line(8).metadata
    columns, score_indices = build_neighborhood_layout(metadata)
    names = [*ObservationEncoder(metadata).names, None]
    rows = [[names[column] for column in row] for row in columns]
    assert [f"s{n}.worn=true" for n in range(1, 9)] in rows
    assert [f"crew.job=s{n}" for n in range(1, 9)] in rows
    assert [None, *(f"b{n}.level" for n in range(1, 8))] in rows
    assert [*(f"s{n}.Status=broken" for n in range(3, 9)), None, None] in rows
    indices = dict(zip(metadata.actions, score_indices, strict=True))
    assert (indices["noAction"], indices["s3.setUp()"], indices["crew.send(s3)"]) == (-1, 2, 8 + 2)
    assert "job" not in metadata.links.get("crew", {})


def test_single_object_has_no_layout():
    assert build_neighborhood_layout(get_plant("belt").metadata) is None


def test_both_backends_match_loop_over_objects(flow_line):
    layout, rng = build_neighborhood_layout(flow_line(8).metadata), np.random.default_rng(0)
    network = initialize_network(64, 8, 18, layout)
    inputs = rng.normal(size=(3, 64)).astype(np.float32)
    (w1, w2, w3), (b1, b2, b3), o = network.weights, network.biases, network.objects
    expected = []
    for x in inputs:
        features = np.append(x, 0)[o.columns]
        encodings = [np.maximum(o.first @ features[:, n] + o.biases[:, n], 0) for n in range(8)]
        first = np.maximum(w1 @ x + b1 + o.upward @ np.column_stack(encodings).ravel(), 0)
        outputs = w3 @ np.maximum(w2 @ first + b2, 0) + b3
        for n in range(8):
            set_up, send = o.last @ np.maximum(o.second @ encodings[n] + o.downward @ first, 0)
            outputs[[1 + n, 9 + n]] = 0.3 * outputs[[1 + n, 9 + n]] + (set_up, send)
        expected.append(outputs)
    expected = pytest.approx(np.array(expected), abs=1e-5)
    assert network(inputs) == expected
    assert NetworkModule(network)(torch.tensor(inputs)).detach().numpy() == expected
    assert network(inputs[:0]).shape == (0, 18)


@pytest.mark.parametrize("agent", DEEP_AGENTS)
def test_training_updates_every_layer(flow_line, agent):
    policy = train(flow_line(8), agent=agent, steps=1, width=8)
    trainer = make_trainer(flow_line(8), Settings(agent=agent), warm=policy)
    trainer.learner.learn()
    assert policy.training.invalid_steps == 0
    for old, module in zip(policy.checkpoint.networks, trainer.learner.get_networks(), strict=True):
        for before, after in zip(old.arrays, module.to_arrays().arrays, strict=True):
            assert np.array_equal(before, after) == (before.dtype == np.int64)


def test_short_run_learns_flow_line(flow_line):
    # Doing nothing makes about 4 pieces, and a good rule 73.
    policy = train(flow_line(8), agent="ppo", steps=150_000)
    assert evaluate(policy, 200).total_reward.mean > 65


def test_object_layers_survive_save_and_pickle(policy, tmp_path):
    policy.save(tmp_path / "p")
    for copy in (load_policy(tmp_path / "p", policy.plant), pickle.loads(pickle.dumps(policy))):
        for state in sample_states(policy.plant, 5):
            assert copy.action(state) == policy.action(state)
            assert copy.value(state) == policy.value(state)


def test_batch_inference_uses_one_thread(policy, monkeypatch):
    # On a busy machine, the threads of BLAS spend far longer waiting for each other than working.
    def record_thread_counts(*arguments):
        counts.update(library["num_threads"] for library in numpy_threads.info())
        return compute_activations(*arguments)

    libraries, counts, compute_activations = (
        ThreadpoolController(),
        set(),
        PolicyNetwork.compute_activations,
    )
    numpy_threads = libraries.select(
        filepath=[
            library["filepath"] for library in libraries.info() if "numpy" in library["filepath"]
        ]
    )
    monkeypatch.setattr(PolicyNetwork, "compute_activations", record_thread_counts)
    with numpy_threads.limit(limits=2):
        evaluate(policy, 2)
        forget_minor_neurons(policy.checkpoint, 0.25, 0.0, 0)
    assert counts == {1}


def test_out_of_range_layout_is_rejected(policy, tmp_path):
    policy.save(tmp_path / "p")
    arrays = dict(np.load(tmp_path / "p"))
    with (tmp_path / "p").open("wb") as file:
        np.savez(file, **arrays | {"objects.0.columns": arrays["objects.0.columns"] + 64})
    with pytest.raises(umlrl.ModelError, match="is damaged"):
        load_policy(tmp_path / "p", policy.plant)


def test_adapted_checkpoint_preserves_old_outputs(policy, flow_line):
    old, longer = policy.checkpoint, flow_line(9).metadata
    new = old.adapt_to(longer)
    inputs = np.random.default_rng(0).normal(size=len(new.normalization.names)).astype(np.float32)
    old_columns = [new.normalization.names.index(name) for name in old.normalization.names]
    outputs = dict(zip([*longer.actions, "value"], new.networks[0](inputs), strict=True))
    expected = dict(
        zip([*old.action_names, "value"], old.networks[0](inputs[old_columns]), strict=True)
    )
    assert outputs == pytest.approx(expected | {"s9.setUp()": 0, "crew.send(s9)": 0}, abs=1e-5)


def test_forgetting_resets_weights_from_object_layers(policy):
    [old] = policy.checkpoint.networks
    [new] = forget_minor_neurons(policy.checkpoint, 0.25, 0.0, 0).networks
    forgotten = ~new.weights[0].any(axis=1)
    assert forgotten.sum() == 16
    assert np.array_equal(new.objects.upward, old.objects.upward * ~forgotten[:, None])
