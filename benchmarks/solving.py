"""From a model's file to its values: models/plant6 beside the same process in Storm.

    python benchmarks/solving.py

Each run is a new process on one core, and all of its CPU time counts: starting Python, reading the
model, compiling, enumerating the states and solving. Memory is its peak resident size. Storm reads
../shared/models/plant6.prism, with its default settings.

At umlrl's first use its cache is empty, so it also compiles the solver. For a new model that is
cached, and only the model is compiled. Python's own bytecode is always cached, as it is in an
installed package.

A second table is for a finite horizon: QVBS's resource gathering within 200 steps. It times
enumerating and solving in this process, once the model is compiled or parsed.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from timing import MODELS, measure_rates, use_one_core

import umlrl
from umlrl.runtime.solver import solve

ROUNDS = 4
"""The best round is reported. The first one also writes the bytecode."""
PLANT6 = MODELS / "plant6" / "plant6.use"
PRISM = MODELS.parent.parent / "shared" / "models" / "plant6.prism"

GATHERING = MODELS.parent / "tests" / "cases" / "gathering.use"

UMLRL = """
import sys, umlrl
solution = umlrl.solve(sys.argv[1])
print(solution.n_states, solution.value(solution.plant.instance_state))
"""

STORM = """
import sys, stormpy
program = stormpy.parse_prism_program(sys.argv[1])
properties = stormpy.parse_properties("Rmax=? [ Cdiscount=0.95 ]", program)
model = stormpy.build_model(program, properties)
values = stormpy.model_checking(model, properties[0])
print(model.nr_states, values.get_value(model.initial_states[0]))
"""


GATHERING_PRISM = """
mdp
module robot
  x : [1..5] init 3;  y : [1..5] init 1;
  has_gold : bool;  has_gem : bool;  was_attacked : bool;
  gold_due : [0..15] init 15;  gems_due : [0..15] init 15;
%s
endmodule
label "delivered" = gold_due = 0 & gems_due = 0;
"""
PRISM_MOVE = """
  [] {x} >= 1 & {x} <= 5 & {y} >= 1 & {y} <= 5 ->
    {risk} : (x' = 3) & (y' = 1) & (has_gold' = false) & (has_gem' = false) & (was_attacked' = true)
    + 1 - {risk} : (x' = {x}) & (y' = {y}) & (was_attacked' = false)
      & (has_gold' = !{home} & (has_gold | {x} = 3 & {y} = 5))
      & (has_gem' = !{home} & (has_gem | {x} = 5 & {y} = 4))
      & (gold_due' = max(gold_due - ({home} & has_gold ? 1 : 0), 0))
      & (gems_due' = max(gems_due - ({home} & has_gem ? 1 : 0), 0));
"""


@dataclass(frozen=True, order=True)
class Measurement:
    seconds: float
    megabytes: float
    states: int
    value: float


def measure_process(script: str, model: Path, cache: str = "") -> Measurement:
    command, environment = (
        [sys.executable, "-c", script, model],
        os.environ | {"UMLRL_CACHE": cache},
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"The run on {model.name} failed.")
    states, value = output.split()[-2:]
    return Measurement(
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, int(states), float(value)
    )


def measure_round() -> Iterator[tuple[str, Measurement]]:
    yield "Storm", measure_process(STORM, PRISM)
    with tempfile.TemporaryDirectory() as cache:
        yield "umlrl, first use", measure_process(UMLRL, PLANT6, cache)
        yield "umlrl, same model again", measure_process(UMLRL, PLANT6, cache)
    with tempfile.TemporaryDirectory() as cache:
        measure_process(UMLRL, MODELS / "festo" / "festo.use", cache)
        yield "umlrl, new model", measure_process(UMLRL, PLANT6, cache)


def compare_finite_horizon() -> None:
    import stormpy

    moves = [
        PRISM_MOVE.format(
            x=x,
            y=y,
            home=f"({x} = 3 & {y} = 1)",
            risk=f"({x} = 4 & {y} = 5 | {x} = 3 & {y} = 4 ? 0.1 : 0)",
        )
        for x, y in (("x + 1", "y"), ("x - 1", "y"), ("x", "y + 1"), ("x", "y - 1"))
    ]
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "gathering.prism").write_text(GATHERING_PRISM % "".join(moves))
        program = stormpy.parse_prism_program(str(path))
    properties = stormpy.parse_properties('Pmax=? [ F<=200 "delivered" ]', program)
    plant, results = umlrl.load_plant(GATHERING), {}

    def run_storm() -> int:
        model = stormpy.build_model(program, properties)
        values = stormpy.model_checking(model, properties[0], only_initial_states=True)
        results["Storm"] = model.nr_states, values.get_value(model.initial_states[0])
        return 1

    def run_umlrl() -> int:
        solution = solve(plant)
        results["umlrl"] = solution.n_states, solution.mean_value
        return 1

    rates = measure_rates({"Storm": run_storm, "umlrl": run_umlrl}, rounds=5)
    print("Resource gathering within 200 steps. The target is 2x Storm's speed.\n")
    print("| solver | states | value | time | speed |\n" + "| --- " * 5 + "|")
    for name, (state_count, value) in results.items():
        time = f"{1 / rates[name]:.3f} s | {rates[name] / rates['Storm']:.1f}x"
        print(f"| {name} | {state_count:,} | {value:.7f} | {time} |")


def compare_discounted() -> None:
    best: dict[str, Measurement] = {}
    for _ in range(ROUNDS):
        for name, result in measure_round():
            best[name] = min(result, best.get(name, result))
    storm = best["Storm"]
    print("The target is 3x Storm's speed, compile time included, in half its memory.\n")
    print("| solver | states | value | time | speed | memory | share |\n" + "| --- " * 7 + "|")
    for name, result in best.items():
        time = f"{result.seconds:.1f} s | {storm.seconds / result.seconds:.1f}x"
        memory = f"{result.megabytes:,.0f} MiB | {result.megabytes / storm.megabytes:.0%}"
        print(f"| {name} | {result.states:,} | {result.value:.6f} | {time} | {memory} |")


if __name__ == "__main__":
    use_one_core()
    if not PRISM.exists():
        print(f"Skipped: {PRISM.name} is not beside this checkout.")
    else:
        with tempfile.TemporaryDirectory() as bytecode:
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
            os.environ["PYTHONPYCACHEPREFIX"] = bytecode
            compare_discounted()
        print()
    # This comes last, since a child's peak memory includes that of the process which starts it.
    compare_finite_horizon()
