"""SIGTERM and a lack of memory, in real processes, lose nothing that was learned."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import umlrl
from umlrl.studies.results import ResultsDatabase

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it uses signals and RLIMIT_AS"),
    pytest.mark.usefixtures("run_command"),
]

COUNTERS = """
@Task(until="horizon", horizon="1000")
model Counters
class Counter
attributes
  @Range(min="0", max="1000000000") first : Integer init: 0
  @Reconfigurable() on : Boolean init: false
operations
  @Event() @Draw(sample="uniform(0, 1000000000)") jump(sample : Integer) post: first = sample
  @Reward() gain() : Real = if on then 1 else 0 endif
end
"""

DRIVER = """
import os, resource, signal, sys
from contextlib import contextmanager
import psutil
from umlrl.runtime.cli import output
from umlrl.runtime.storage import memory

fault, trigger, *arguments = sys.argv[1:]
calls = []

def terminate():
    os.kill(os.getpid(), signal.SIGTERM)

def limit_memory():
    limit = psutil.Process().memory_info().vms + 2**27
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))

def limit_memory_undetected():
    memory._get_available_bytes = lambda: 2**40
    limit_memory()

def fail_tensor_allocation():
    sys.modules["torch"].empty(2**46)

@contextmanager
def inject_fault(*_):
    def show(text, done=0):
        if trigger in text:
            calls.append(text)
            if len(calls) == 5:
                globals()[fault]()
    yield show

output.progress_bar = inject_fault
from umlrl.cli import main
main(arguments)
"""


def run_with_fault(fault, command, trigger="steps"):
    """Run `command`, and call the driver's `fault` at the fifth progress text with `trigger`."""
    arguments = [sys.executable, "-c", DRIVER, fault, trigger, *command.split()]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=200, check=False)
    assert "Traceback" not in result.stderr, result.stderr
    assert not list(Path().glob(".*"))
    return result


@pytest.mark.parametrize("agent", ["q-learning", "ppo"])
def test_sigterm_during_train_saves_policy(agent):
    result = run_with_fault("terminate", f"train risky.use --steps 1e12 --agent {agent}")
    assert result.returncode == 143, result.stderr
    assert not umlrl.load_policy("risky.policy", "risky.use").is_stale


def test_sigterm_during_train_keeps_better_policy(run_command, models):
    model = models / "festo" / "festo.use"
    run_command(f"solve {model} -o festo.policy")
    optimal = Path("festo.policy").read_bytes()
    assert run_with_fault("terminate", f"train {model} --steps 1e12").returncode == 143
    assert Path("festo.policy").read_bytes() == optimal
    assert len(umlrl.load_policy("festo.candidate.policy", model))


@pytest.mark.parametrize("fault", ["limit_memory", "limit_memory_undetected"])
def test_table_is_saved_when_memory_runs_out(fault):
    Path("counters.use").write_text(COUNTERS)
    result = run_with_fault(fault, "train counters.use --steps 1e12")
    assert result.returncode == 1
    assert "What was learned is saved as counters.policy" in result.stderr
    assert len(umlrl.load_policy("counters.policy", "counters.use")) > 100_000


def test_network_is_saved_when_memory_runs_out():
    result = run_with_fault("fail_tensor_allocation", "train risky.use --steps 1e12 --agent ppo")
    assert (result.returncode, "ran out of memory" in result.stderr) == (1, True)
    assert umlrl.load_policy("risky.policy", "risky.use").checkpoint.agent == "ppo"


def test_sigterm_during_heal_saves_candidate(run_command):
    run_command("train risky.use")
    original = Path("risky.policy").read_bytes()
    result = run_with_fault("terminate", "heal risky.use --set p.risk=0.9 --steps 1e12")
    assert (result.returncode, Path("risky.policy").read_bytes()) == (143, original)
    assert umlrl.load_policy("risky.candidate.policy", "risky.use").parameters["p.risk"] == 0.9


@pytest.mark.parametrize("command", ["sweep", "compare"])
def test_sigterm_during_study_keeps_finished_trials(command):
    result = run_with_fault("terminate", f"{command} risky.use --steps 1000 -j 1", "trial")
    assert (result.returncode, "saved in risky.results" in result.stderr) == (143, True)
    with closing(ResultsDatabase(Path("risky.results"))) as results:
        assert results.connection.execute("SELECT count(*) FROM trials").fetchone()[0] >= 4
