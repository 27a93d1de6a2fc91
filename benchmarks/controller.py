"""How long the controller takes to answer, and to relearn after an edit of the model.

    python benchmarks/controller.py

Times are CPU time on one core, the least of a few rounds, with the compiled code in the cache.
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from timing import MODELS, use_one_core

import umlrl

ROUNDS = 3
FESTO = MODELS / "festo" / "festo.use"
BROKEN = {"dm1.Status": "broken", "dm2.Status": "idle", "line.mode": "Light1"}
BROKEN |= {"line.np": 3, "line.p": 6}

PUMP_COUNT = 20
PUMPS = """
@Task(start="instance", until="safe", discount="0.95")
model Pumps
enum Phase { tripped, primed, running }
class Pump
attributes
  phase : Phase init: Phase::running;
operations
  prime() begin self.phase := Phase::primed end pre: phase = Phase::tripped
  start() begin self.phase := Phase::running end pre: phase = Phase::primed
  @Event(probability="0.005")
  trip() begin self.phase := Phase::tripped end pre: phase = Phase::running
end
constraints
context Pump @Goal() inv Runs: phase = Phase::running
"""


def time_call(work: Callable[[], object]) -> tuple[float, object]:
    start_time = time.process_time()
    result = work()
    return time.process_time() - start_time, result


def time_first_answer(model: Path, state: dict, knowledge: Path | None) -> tuple[float, int]:
    """Return the time and the simulated steps for an unknown state, with a copy of `knowledge`."""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory) / "copy.db"
        if knowledge:
            shutil.copy(knowledge, file)
        with umlrl.Controller(model, file) as controller:
            seconds, decision = time_call(lambda: controller.decide(state))
    return seconds, decision.learning.steps


def print_relearning(edit: str, model: Path, state: dict, knowledge: Path) -> None:
    rounds = [
        [time_first_answer(model, state, source) for source in (None, knowledge)]
        for _ in range(ROUNDS)
    ]
    cold, warm = map(min, zip(*rounds, strict=True))
    cells = [f"{seconds * 1e3:.0f} ms, {steps:,} steps" for seconds, steps in (cold, warm)]
    print(f"| {edit} | {' | '.join(cells)} | {cold[0] / warm[0]:.1f}x |", flush=True)


def print_answering(knowledge: Path) -> None:
    solution = umlrl.solve(FESTO)
    states, rounds = list(solution.states()), []
    for _ in range(ROUNDS):
        with umlrl.Controller(FESTO, knowledge) as controller:
            rounds.append(
                [time_call(lambda c=controller: [*map(c.step, states)])[0] for _ in range(2)]
            )
    first, repeated = (min(times) / len(states) * 1e6 for times in zip(*rounds, strict=True))
    unknown = min(time_first_answer(FESTO, BROKEN, None) for _ in range(ROUNDS))[0]
    print("| a FESTO state that is | answered in |\n| --- | --- |")
    print(f"| known, and seen before | {repeated:.1f} µs |")
    print(f"| known, and read from the file | {first:.0f} µs |")
    print(f"| unknown; all {solution.n_triggered:,} are solved | {unknown * 1e3:.0f} ms |\n")


def main(directory: Path) -> None:
    knowledge = directory / "festo.db"
    umlrl.Controller(FESTO, knowledge).step(BROKEN)
    print_answering(knowledge)

    print("| edit | from scratch | carried over | speed |\n" + "| --- " * 4 + "|")
    knowledge, model = directory / "pumps.db", directory / "pumps.use"
    model.with_suffix(".soil").write_text(
        "".join(f"!new Pump('p{n}')\n" for n in range(PUMP_COUNT))
    )
    state = {f"p{n}.phase": "tripped" if n < 6 else "running" for n in range(PUMP_COUNT)}
    model.write_text(PUMPS)
    umlrl.Controller(model, knowledge).step(state)
    model.write_text(PUMPS.replace("0.005", "0.01"))
    print_relearning(
        f"{PUMP_COUNT} pumps, too many to enumerate: twice the trips", model, state, knowledge
    )


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
