import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from studies import probes

from umlrl import ModelError
from umlrl.api import load_plant
from umlrl.studies import Runner, Trial


def count_stored_trials(runner, plant, trials):
    """Count the trials that a run would take from the file, and run none."""

    def raise_count(done, total):
        raise StopIteration(done)

    with pytest.raises(StopIteration) as caught:
        Runner(runner.results, progress=raise_count).run(plant, trials)
    return caught.value.value


def test_only_missing_trials_run_and_order_is_preserved(plant, tmp_path):
    log, runner = tmp_path / "log", Runner(tmp_path / "r", jobs=2)

    def run(*numbers):
        trials = [Trial(probes.echo_arguments, {"number": n, "log": str(log)}) for n in numbers]
        return [result["number"] for result in runner.run(plant, trials)]

    assert run(3, 1, 3, 2) == [3, 1, 3, 2]
    assert run(*range(40, -1, -1)) == list(range(40, -1, -1))
    assert sorted(map(int, log.read_text().split())) == list(range(41))


def test_failed_trial_is_not_stored(plant, tmp_path):
    runner = Runner(tmp_path / "r", jobs=1)
    trials = [Trial(probes.echo_arguments, {"number": n}) for n in (-1, 1, 2)]
    with pytest.raises(ModelError, match="-1 is negative"):
        runner.run(plant, trials)
    assert count_stored_trials(runner, plant, trials) == 2


def test_stored_result_is_reused_only_for_identical_trial(plant, latch, tmp_path):
    runner, trial = Runner(tmp_path / "r", jobs=1), Trial(probes.echo_arguments, {"number": 1})
    other = Trial(probes.echo_arguments, {"number": 1}, {"latch.grade": "fine"})
    (result,) = runner.run(plant.with_parameters({"latch.probability": 0.25}), [other])
    assert result["parameters"] == {"latch.probability": 0.25, "latch.grade": "fine"}
    runner.run(plant, [trial])

    def load_edited_latch(old, new):
        assert old in latch.read_text()
        (tmp_path / "latch.use").write_text(latch.read_text().replace(old, new))
        return load_plant(tmp_path / "latch.use")

    same = Trial(probes.echo_arguments, {"number": 1}, {"latch.probability": 0.5})
    assert count_stored_trials(runner, load_edited_latch("Shut", "Shut"), [same]) == 1
    assert not count_stored_trials(runner, plant, [other])
    assert not count_stored_trials(runner, plant, [Trial(probes.echo_arguments, {"number": 2})])
    assert not count_stored_trials(runner, plant, [Trial(probes.double_number, {"number": 1})])
    for old, new in [(":= caught", ":= not caught"), ("init: 0.5", "init: 0.6"), ("0.9", "0.8")]:
        assert not count_stored_trials(runner, load_edited_latch(old, new), [trial])


def test_shield_is_sent_to_workers(plant, tmp_path):
    runner, trials = Runner(tmp_path / "r"), [Trial(probes.is_shielded)]
    assert runner.run(plant.with_shield(), trials) == [{"shield": True}]
    assert not count_stored_trials(runner, plant, trials)


def test_closure_is_rejected_as_trial_function(plant):
    with pytest.raises(TypeError, match="top level of a module"):
        Runner().run(plant, [Trial(lambda _: {"name": plant.metadata.name})])


def test_dead_local_worker_is_reported(plant):
    with pytest.raises(ModelError, match="worker process died"):
        Runner().run(plant, [Trial(probes.kill_worker)])


def test_unrelated_results_file_is_not_modified(plant, latch, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE orders (n)")
    for path in (latch, tmp_path / "other.db"):
        before = path.read_bytes()
        with pytest.raises(ModelError, match="was not modified"):
            Runner(path).run(plant, [])
        assert path.read_bytes() == before
    with pytest.raises(ModelError, match="Cannot write"):
        Runner(latch / "r").run(plant, [])
    assert Runner(tmp_path / "new" / "r").run(plant, []) == []


SCRIPT = """
import sys
from pathlib import Path
from studies.probes import wait_for_gate
from umlrl.api import load_plant
from umlrl.studies import Runner, Trial

trials = [Trial(wait_for_gate, {"number": n, "gate": sys.argv[2]}) for n in range(6)]
runner = Runner(Path("r"), jobs=1, progress=lambda done, total: print(done, flush=True))
runner.run(load_plant(sys.argv[1]), trials)
"""


def test_killed_study_leaves_no_worker_and_resumes(plant, latch, tmp_path, wait_until):
    gate = tmp_path / "gate"
    path = os.pathsep.join([str(Path(__file__).parent.parent), *sys.path])
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, latch, gate],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
    ) as study:
        assert [json.loads(study.stdout.readline()) for _ in range(4)] == [0, 1, 2, 3]
        (pid_file,) = wait_until(lambda: list(tmp_path.glob("*.pid")))
        worker = psutil.Process(int(pid_file.stem))
        study.send_signal(signal.SIGKILL)
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)

    gate.touch()
    done_counts = []
    runner = Runner(tmp_path / "r", jobs=1, progress=lambda done, total: done_counts.append(done))
    trials = [Trial(probes.wait_for_gate, {"number": n, "gate": str(gate)}) for n in range(6)]
    assert runner.run(plant, trials) == [{"number": n} for n in range(6)]
    assert done_counts == [3, 4, 5, 6]
