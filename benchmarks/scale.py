"""The flow line with 10, 100 and 1,000 stations: its code, its compile time and its steps.

    python benchmarks/scale.py [STATIONS ...]

Each size is compiled with an empty cache, after a line of 3 has paid for the imports. Actions are
drawn beforehand. A vector environment holds about 40,000 stations in all, whatever the size.
"""

import os
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from environments import make_single_workload, make_vector_workload, sample_actions
from timing import MODELS, Workload, measure_rates, use_one_core

from umlrl.api import load_plant
from umlrl.runtime.envs.environment import Environment
from umlrl.runtime.envs.vector_environment import VectorEnvironment

MODEL_DIRECTORY = MODELS / "flowline"
TOTAL_STATION_COUNT = 40_000


def time_call(function: Callable[..., Any], *arguments: Any, **settings: Any) -> tuple[Any, str]:
    start_time = time.process_time()
    result = function(*arguments, **settings)
    return result, f"{time.process_time() - start_time:.2f} s"


def prepare_line(stations: int, scratch: Path) -> tuple[list[str], Workload, Workload]:
    """Compile a line, and return the first cells of its row and a workload for each environment."""
    commands = runpy.run_path(str(MODEL_DIRECTORY / "instance.py"))["generate_commands"]
    instance = scratch / "line.soil"
    instance.write_text("\n".join(commands(stations)))
    count = max(TOTAL_STATION_COUNT // stations, 1)
    plant, generate_time = time_call(load_plant, MODEL_DIRECTORY / "flowline.use", instance)
    env, compile_time = time_call(Environment, plant, compiled=True)
    envs, vector_compile_time = time_call(VectorEnvironment, plant, count)
    sources = Path(plant.steps.__file__).parent.glob("*.py")
    lines = sum(len(item.read_bytes().splitlines()) for item in sources)
    action_count = len(env.action_names)
    return (
        [f"{stations:,}", str(lines), generate_time, compile_time, vector_compile_time],
        make_single_workload(env, sample_actions(action_count, count).tolist()),
        make_vector_workload(envs, sample_actions(action_count, (20, count))),
    )


def main(sizes: list[int], scratch: Path) -> None:
    prepare_line(3, scratch)
    lines = {stations: prepare_line(stations, scratch) for stations in sizes}
    rates = measure_rates({f"{n} {i}": line[i] for n, line in lines.items() for i in (1, 2)})
    print("| stations | lines of code | generate | compile | compile, vector |", end=" ")
    print("step | per station | vector step | per station |\n" + "| --- " * 9 + "|")
    for stations, (cells, *_) in lines.items():
        for seconds in (1 / rates[f"{stations} {i}"] for i in (1, 2)):
            cells += [f"{seconds * 1e6:.3g} µs", f"{seconds * 1e9 / stations:.0f} ns"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["UMLRL_CACHE"] = directory
        main([int(item) for item in sys.argv[1:]] or [10, 100, 1000], Path(directory))
