"""The cache only saves time: whatever happens to it, the model that runs is the one on disk."""

import errno
import importlib
import os
import pickle
import shutil
import subprocess
import sys
from operator import attrgetter

import pytest
from runtime.counter_model import get_compiled_reward, write_counter
from stored.files import STORED_DIRECTORY

from umlrl.api import load_plant
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.envs.vector_environment import VectorEnvironment
from umlrl.runtime.storage import cache
from umlrl.runtime.storage.cache import compute_digest, load_or_compute
from umlrl.studies.remote import PackagePayload, run_trial

STEP_SCRIPT = """
import sys, umlrl
envs = umlrl.make_vec(sys.argv[1], 1)
envs.reset()
print(envs.step([1])[1][0], "numba" in sys.modules)
"""


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Use an empty cache, and return the directory of its entries of the kind "entries"."""
    monkeypatch.setenv("UMLRL_CACHE", str(tmp_path))
    return tmp_path / "entries"


def load_entry(key, default):
    return load_or_compute("entries", key, lambda: default)


def test_model_edit_reaches_single_and_vector_kernels(tmp_path):
    for reward in (1, 2, 1):
        plant = load_plant(write_counter(tmp_path, reward))
        envs = VectorEnvironment(plant)
        envs.reset()
        assert get_compiled_reward(plant) == envs.step([1])[1][0] == reward


def test_stale_imported_code_is_not_cached_for_regenerated_files(tmp_path, monkeypatch):
    def generate_package(reward):
        command = [sys.executable, "-m", "umlrl", "generate", write_counter(tmp_path, reward)]
        subprocess.run([*command, "-o", tmp_path], check=True, capture_output=True)

    def unload_package():
        for name in [name for name in sys.modules if name.partition(".")[0] == "counter"]:
            del sys.modules[name]

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("gymnasium.register", lambda *_, **__: None)
    generate_package(3)
    package = importlib.import_module("counter")
    generate_package(4)
    # A reload does not reload the package's modules.
    assert get_compiled_reward(importlib.reload(package).PLANT) == 3
    unload_package()
    assert get_compiled_reward(importlib.import_module("counter").PLANT) == 4
    unload_package()


def test_processes_share_and_repair_the_cache(tmp_path):
    def run_concurrently(process_count):
        command = [sys.executable, "-c", STEP_SCRIPT, path]
        variables = {"UMLRL_CACHE": str(directory), "PYTHONDONTWRITEBYTECODE": ""}
        settings = {"env": os.environ | variables, "stdout": subprocess.PIPE}
        processes = [subprocess.Popen(command, text=True, **settings) for _ in range(process_count)]
        return [process.communicate(timeout=200)[0].split() for process in processes]

    path, directory = write_counter(tmp_path, 5), tmp_path / "cache"
    assert [reward for reward, _ in run_concurrently(2)] == ["5.0", "5.0"]
    assert run_concurrently(1) == [["5.0", "False"]]
    assert list(directory.rglob("*.pyc"))
    for file in directory.rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:-40])
    assert run_concurrently(1) == [["5.0", "True"]]


@pytest.mark.parametrize(("defect", "reward"), [("full", 14), ("unwritable", 20)])
def test_model_runs_without_a_writable_cache(tmp_path, monkeypatch, defect, reward):
    def replace_or_fail(source, target):
        if tmp_path in target.parents:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    path, replace = write_counter(tmp_path, reward), type(tmp_path).replace
    # Permissions do not stop root, but a file in place of a directory does.
    monkeypatch.setenv("UMLRL_CACHE", str(tmp_path / "cache" if defect == "full" else path / "x"))
    monkeypatch.setattr(type(tmp_path), "replace", replace_or_fail)
    assert get_compiled_reward(load_plant(path)) == reward
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_entry_renamed_to_another_key_is_recomputed(entries):
    assert load_entry("a", b"first") == load_entry("a", b"again")
    (entries / "a").rename(entries / "b")
    assert load_entry("b", b"second") == b"second"


def test_truncated_or_corrupted_entry_is_recomputed(entries, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    load_entry("a", b"old\ncode")
    intact = (entries / "a").read_bytes()
    damaged = [bytes(len(intact)), intact + b"\0"]
    for i, byte in enumerate(intact):
        damaged += [intact[:i], intact[:i] + bytes([byte ^ 1 << i % 8]) + intact[i + 1 :]]
    for data in damaged:
        (entries / "a").write_bytes(data)
        assert load_entry("a", b"new") == load_entry("a", b"") == b"new"
    (entries / "b").mkdir()
    assert load_entry("b", b"new") == b"new"


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 3), ("MAX_BYTES", 3500)])
def test_least_recently_used_entry_is_evicted(entries, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    first, second, third, fourth = map(compute_digest, "abcd")
    (entries / "notes").mkdir(parents=True)
    for timestamp, key in enumerate(["notes", first, second, third]):
        load_entry(key, bytes(1000))
        os.utime(entries / key, (timestamp, timestamp))
    for key in (first, fourth):
        load_entry(key, bytes(1000))
    assert {entry.name for entry in entries.iterdir()} == {"notes", first, third, fourth}


def test_plant_survives_cache_eviction(entries, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 1)
    evicted, _ = (load_plant(write_counter(tmp_path, reward)) for reward in (21, 22))
    assert len(list((tmp_path / "packages").iterdir())) == 1
    assert get_compiled_reward(evicted) == 21


def test_estimates_and_worker_package_survive_cache_eviction(entries, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 1)
    shutil.copy(STORED_DIRECTORY / "tank.estimates", tmp_path)
    model_text = (STORED_DIRECTORY / "tank.use").read_text()
    (tmp_path / "tank.use").write_text(model_text.replace("-10", "-17"))
    evicted, _ = load_plant(tmp_path / "tank.use"), load_plant(write_counter(tmp_path, 23))
    assert not evicted.directory.exists()
    assert Environment(evicted).reset()[0][-1] == pytest.approx(4, abs=0.01)
    payload, trial = PackagePayload.from_plant(evicted), pickle.dumps(attrgetter("model_hash"))
    assert run_trial(payload, "{}", trial) == f'"{evicted.model_hash}"'
