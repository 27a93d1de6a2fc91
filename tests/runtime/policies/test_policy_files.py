"""Saving and loading table policies."""

import errno
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.agents.plants import get_plant, load_edited_plant

from umlrl import ModelError
from umlrl.runtime.agents import train
from umlrl.runtime.deployment.loading import load_policy
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.solver import solve


@pytest.fixture
def policy_path(tmp_path):
    train(get_plant("lock")).save(tmp_path / "lock.policy")
    return tmp_path / "lock.policy"


def rewrite_arrays(path, **changes):
    arrays = dict(np.load(path))
    with path.open("wb") as file:
        np.savez(file, **arrays | {name: change(arrays[name]) for name, change in changes.items()})


@pytest.mark.parametrize("name", ["festo", "lake", "cartpole"])
def test_save_and_load_round_trip(tmp_path, name):
    policy = train(get_plant(name), steps=30_000)
    policy.save(tmp_path / "x")
    loaded = load_policy(tmp_path / "x", get_plant(name))
    assert evaluate(loaded, 200) == evaluate(policy, 200)
    assert np.array_equal(loaded.q_values.values, policy.q_values.values)
    assert not loaded.is_stale
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


def test_empty_policy_round_trip(tmp_path):
    policies = (train(get_plant("gambler"), seed, 1, mask=False) for seed in range(50))
    next(policy for policy in policies if not len(policy)).save(tmp_path / "x")
    assert len(load_policy(tmp_path / "x", get_plant("gambler"))) == 0
    assert len(train(get_plant("gambler"), steps=1, warm=tmp_path / "x")) == 1


def test_loading_matches_actions_and_values_by_name(policy_path, tmp_path):
    old = load_policy(policy_path, get_plant("lock"))
    new = load_policy(
        policy_path,
        load_edited_plant(tmp_path, "lock", {"{0..2}": "{2, 0, 1}", 'min="0"': 'min="-9"'}),
    )
    states = [{"lock.depth": depth} for depth in range(20)]
    assert list(map(new.action, states)) == list(map(old.action, states))
    assert new.is_stale


def test_file_for_another_model_is_rejected(policy_path):
    with pytest.raises(ModelError, match=r"a model Combination .* no variable gambler\.capital"):
        load_policy(policy_path, get_plant("gambler"))
    with pytest.raises(ModelError, match="none of its states and actions fit this Gamble"):
        train(get_plant("gambler"), warm=policy_path)


def test_policy_rejects_graph_and_plant_of_another_model(policy_path):
    policy, other = load_policy(policy_path, get_plant("lock")), solve(get_plant("stock"))
    assert repr(policy) == f"<TablePolicy of Combination, {len(policy)} states>"
    with pytest.raises(ModelError, match="other variables or actions than Stock"):
        policy.select_actions(other.graph)
    with pytest.raises(ModelError, match="other variables or actions than Stock"):
        policy.with_plant(other.plant)


def test_unknown_format_is_rejected(policy_path):
    def set_future_format(header):
        return np.frombuffer(json.dumps(json.loads(bytes(header)) | {"format": 9}).encode(), "u1")

    rewrite_arrays(policy_path, header=set_future_format)
    with pytest.raises(ModelError, match="has format 9"):
        load_policy(policy_path, get_plant("lock"))


@pytest.mark.parametrize(
    "change",
    [
        {"actions": lambda old: old + 3},
        {"counts": lambda old: old + 1},
        {"states": lambda old: old[:, 1:]},
        {"values": lambda old: old.astype(object)},
        {"header": lambda old: old[:-9]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_inconsistent_arrays_are_rejected(policy_path, change):
    rewrite_arrays(policy_path, **change)
    with pytest.raises(ModelError, match="damaged"):
        load_policy(policy_path, get_plant("lock"))


def test_corrupt_file_raises_or_loads_unchanged(policy_path):
    data, rng = policy_path.read_bytes(), random.Random(0)
    values = load_policy(policy_path, get_plant("lock")).values
    for _ in range(200):
        offset = rng.randrange(len(data))
        policy_path.write_bytes(
            data[:offset] + rng.choice([b"", rng.randbytes(1) + data[offset + 1 :]])
        )
        try:
            assert np.array_equal(load_policy(policy_path, get_plant("lock")).values, values)
        except ModelError as error:
            assert str(policy_path) in str(error)


@pytest.mark.parametrize("data", [b"PK\x05\x06" + bytes(18), b"model M"])
def test_unrelated_file_with_policy_suffix_is_neither_read_nor_replaced(policy_path, data):
    policy = load_policy(policy_path, get_plant("lock"))
    policy_path.write_bytes(data)
    for use in (lambda file: load_policy(file, get_plant("lock")), policy.save):
        with pytest.raises(ModelError, match="not a policy file"):
            use(policy_path)
    assert policy_path.read_bytes() == data


@pytest.mark.parametrize("data", [b"", bytes(4096)], ids=["empty", "zeroed"])
def test_empty_or_zeroed_file_is_rejected_and_replaceable(policy_path, data):
    policy = load_policy(policy_path, get_plant("lock"))
    policy_path.write_bytes(data)
    for use in (load_policy, lambda file, plant: train(plant, warm=file)):
        with pytest.raises(ModelError, match="not a policy file, or is damaged"):
            use(policy_path, get_plant("lock"))
    policy.save(policy_path)
    assert len(load_policy(policy_path, get_plant("lock"))) == len(policy)


def test_full_disk_preserves_existing_policy(policy_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before, policy = policy_path.read_bytes(), train(get_plant("lock"), steps=5)
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left.*lock\.policy"):
        policy.save(policy_path)
    assert [path.read_bytes() for path in policy_path.parent.iterdir()] == [before]


def test_concurrent_saves_are_atomic(policy_path):
    policies = [train(get_plant("lock"), steps=steps) for steps in (1, 10_000)]

    def save_and_load(policy):
        policy.save(policy_path)
        return len(load_policy(policy_path, get_plant("lock")))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, policies * 10)) <= set(map(len, policies))


def test_save_creates_missing_directories(policy_path):
    policy = load_policy(policy_path, get_plant("lock"))
    policy.save(nested_path := policy_path.parent / "a" / "b" / "x.policy")
    assert len(load_policy(nested_path, get_plant("lock"))) == len(policy)
    with pytest.raises(ModelError, match="not a writable directory"):
        policy.save(policy_path / "x.policy")


def test_save_does_not_overwrite_other_file_type(policy_path, tmp_path):
    (tmp_path / "model.use").write_text("model M")
    with pytest.raises(ModelError, match="Cannot overwrite"):
        load_policy(policy_path, get_plant("lock")).save(tmp_path / "model.use")
    assert (tmp_path / "model.use").read_text() == "model M"
