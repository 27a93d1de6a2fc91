"""Sweeps on a real scheduler, whose workers have separate directories and caches."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest
from studies import probes

from umlrl import ModelError
from umlrl.runtime.storage.cache import get_cache_directory
from umlrl.studies import Runner, Trial, remote, sweep, workers

pytest.importorskip("distributed", reason="the `cluster` extra is not installed")

LOOPBACK_OPTIONS = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, directory, stack, wait_until):
        self.directory, self.stack = directory, stack
        file = directory / "scheduler.json"
        listen = ["--host", "tcp://127.0.0.1", "--port", "0", "--scheduler-file", file]
        self.scheduler = self.start_process("scheduler", "dask_scheduler", *listen)
        # A sweep waits for workers forever, so a hung test is ended by killing the scheduler.
        deadline = threading.Timer(120, self.scheduler.kill)
        deadline.start()
        stack.callback(deadline.cancel)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start_process(self, name, program, *options):
        home = self.directory / name
        # The kernels are copied to save time; the package must arrive with the trials.
        shutil.copytree(get_cache_directory() / "kernels", home / "kernels")
        process = subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.{program}", *options, *LOOPBACK_OPTIONS],
            cwd=home,
            env=os.environ | {"UMLRL_CACHE": str(home), "DASK_TEMPORARY_DIRECTORY": str(home)},
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def add_worker(self, name):
        options = ["--host", "tcp://127.0.0.1", "--no-nanny", "--nthreads", "2"]
        return self.start_process(name, "dask_worker", self.address, *options)


def test_cluster_matches_local_results_and_survives_worker_loss(
    plant, tmp_path, wait_until, monkeypatch
):
    grid = {"steps": 3000, "alpha": [0.1, None]}, {"latch.probability": [0.2, 0.7]}, 8
    local_result = sweep(plant, *grid, Runner(jobs=1))
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_SECONDS", 3)
    with ExitStack() as stack:
        cluster, started = Cluster(tmp_path, stack, wait_until), []

        def replace_worker(done, total):
            if done == 1:
                started[0].kill()
                started.append(cluster.add_worker("second"))

        runner = Runner(
            scheduler=cluster.address,
            progress=replace_worker,
            notify=lambda _: started.append(cluster.add_worker("first")),
        )
        assert sweep(plant, *grid, runner).to_json() == local_result.to_json()
        for name in ("first", "second"):
            assert list(tmp_path.glob(f"{name}/packages/*/steps.py"))

        runner, trials = (
            Runner(scheduler=cluster.address),
            [Trial(probes.double_number, {"number": 2})],
        )
        assert runner.run(plant, trials) == [{"number": 4}]
        with monkeypatch.context() as patch, pytest.raises(ModelError, match="another version"):
            patch.setattr(remote, "hash_trial_code", lambda: "older")
            runner.run_catching_errors(plant, trials)

        gate = str(tmp_path / "gate")
        trials = [Trial(probes.wait_for_gate, {"number": n, "gate": gate}) for n in (0, 3)]
        runner = replace(runner, progress=lambda done, _: done and cluster.scheduler.kill())
        with pytest.raises(ModelError, match="Lost the connection"):
            runner.run(plant, trials)


def test_invalid_scheduler_address_is_reported(plant, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address, message in {
            f"tcp://127.0.0.1:{unused.getsockname()[1]}": "No Dask scheduler answers",
            "tcp://127.0.0.1:port": "Invalid scheduler address",
            " ": "empty",
        }.items():
            with pytest.raises(ModelError, match=message):
                Runner(scheduler=address).run(plant, [Trial(probes.double_number, {"number": 1})])
